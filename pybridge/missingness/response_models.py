"""Response models: the probability that a value is observed, given the person's history.

They give inverse-probability weights (Robins, Rotnitzky and Zhao 1995), and the missing values of a
synthetic trial. The history is every earlier variable, with an incomplete V entered as seen(V) and
seen(V)·V. A variable's *monotone parents* are the earlier variables without which it is never
observed. Its model is a logistic regression on the history, among those who have all its monotone
parents. Under dropout every earlier variable is one, which gives the usual conditional models; with
intermittent missingness none is, which gives the missing-indicator models.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import field
from scipy.special import expit

from pybridge.base.documents import Document, VariableIndex
from pybridge.missingness.rules import forced_response
from pybridge.regression.likelihoods import Binomial
from pybridge.regression.regressor import Regression, Regressor
from pybridge.regression.stepwise import Stepwise, forward_selection
from pybridge.table.cases import Cases
from pybridge.table.dependencies import Dependencies
from pybridge.table.design import design
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

_FEWEST_MISSING, _MOST_LATER = 10, 6  # people, for later variables to be searched; and their terms


class ResponseModel(Document):
    """A logistic model for one variable being observed."""

    variable: VariableIndex
    monotone_parents: tuple[VariableIndex, ...] = field(default=(), name="gates")
    regression: Regression | None = None  # None: it is observed whenever its parents are

    def at_risk(self, missing: np.ndarray) -> np.ndarray:
        """The people whom the model is about: those whose monotone parents are all observed."""
        return ~missing[:, list(self.monotone_parents)].any(axis=1)

    def risk_set(self, trial: Trial) -> np.ndarray:
        """The people whom it is fitted to: those at risk, for whom the value can exist."""
        return self.at_risk(trial.missing) & ~trial.absent[:, self.variable]

    def probability(self, values: np.ndarray) -> np.ndarray:
        """Each person's probability of being observed, given that they are at risk."""
        if self.regression is None:
            return np.ones(len(values))
        return expit(self.regression.predict(values))

    def hide(
        self,
        values: np.ndarray,
        missing: np.ndarray,
        uniform: np.ndarray,
        forced: tuple[np.ndarray, np.ndarray],
    ) -> None:
        """Draw who misses this variable, emptying `values` and marking `missing` in place.

        `forced` holds the rows that a rule needs observed, and those that one needs missing.
        """
        lost = (
            ~self.at_risk(missing) | forced[1] | (uniform >= self.probability(values)) & ~forced[0]
        )
        missing[:, self.variable] = lost & ~np.isnan(values[:, self.variable])
        values[lost, self.variable] = np.nan


def fit_response_model(
    regressor: Regressor,
    trial: Trial,
    j: int,
    history: Sequence[int],
    step: str = "observe",
    by_arm: bool = False,
    everyone: Cases | None = None,
) -> ResponseModel:
    """Model whether variable j is observed, from the variables in `history`.

    With `by_arm`, the best predictor of the variable's value has a slope in each arm. Models that
    are given the same cases of `everyone` share the work on their terms.
    """
    variables, missing = trial.schema.variables, trial.missing
    seen = ~np.isnan(trial.values[:, j])
    implies = missing[missing[:, j]].any(axis=0) & ~missing[seen].any(axis=0)
    model = ResponseModel(j, tuple(k for k in history if implies[k]))
    rows = model.risk_set(trial)
    if seen[rows].all():
        return model
    y = seen[rows].astype(float)
    predictors = [k for k in history if variables[k].derived is None]
    cases = (Cases.of(trial.values) if everyone is None else everyone).where(rows)
    place = step, variables[j].name
    if by_arm:  # unlike `copy`, this shares the list of notes
        regressor = replace(regressor, modifiers=_best_predictor(regressor, cases, j, predictors))
    regression, _ = regressor.fit(cases, lambda _: y, predictors, "binomial", place)
    return ResponseModel(j, model.monotone_parents, regression)


def _best_predictor(
    regressor: Regressor, cases: Cases, j: int, predictors: Sequence[int]
) -> tuple[int, ...]:
    """The predictor that best explains variable j within the arms, if one clearly does.

    Dropout moves the completers' mean through what predicts the value. So that slope is fitted by
    arm untested: one too weak for a search to find can still double the difference between arms.
    There is none where an arm's slope would rest on fewer dropouts than the minimum cell size.
    """
    columns, arm, least = regressor.columns, regressor.treatment, regressor.policy.min_cell_size
    if arm is None or arm not in predictors or columns[j].kind == "categorical":
        return ()
    seen = ~np.isnan(cases.values[:, j])
    lost = np.unique(cases.values[~seen, arm], return_counts=True)[1]
    if len(lost) < 2 or min(lost.min(), seen.sum()) < max(least, 2):
        return ()
    terms = [
        term
        for k in predictors
        if k == arm or columns[k].kind != "categorical"
        for term in cases.effects(columns, k, least, trends=True)
        if not term.seen
    ]
    arms = [k for k, term in enumerate(terms) if term.variable == arm]
    if len(arms) == len(terms):
        return ()
    values = cases.values.T.compress(seen, axis=1).T
    chosen = forward_selection(design(terms, values)[:, 1:], values[:, j], arms, max_terms=1)
    return tuple(terms[k].variable for k in chosen if k not in arms)


def observation_order(trial: Trial) -> list[int]:
    """The variables in the order in which they go missing.

    That is time order. Within the baseline or a visit, the better observed come first. A derived
    variable is no earlier than its inputs, so that it can go missing with them.
    """
    variables, counts = trial.schema.variables, trial.missing.sum(axis=0)
    times, graph = time_points(trial.schema), Dependencies(variables)
    times = np.array([times[[j, *graph.inputs(j)]].max() for j in range(len(variables))])
    return sorted(
        range(len(variables)), key=lambda j: (times[j], counts[j], bool(variables[j].derived))
    )


def time_points(schema: Schema) -> np.ndarray:
    """A number per variable that rises with time and is shared by one visit's measurements."""
    moments = [
        ("outcome" if v.role in ("time", "event") else v.role, v.visit) for v in schema.variables
    ]
    return np.array([moments.index(moment) for moment in moments])


def fit_response_models(
    regressor: Regressor, trial: Trial, completed: Cases | None = None
) -> tuple[ResponseModel, ...]:
    """One model for each incomplete variable, in `observation_order`.

    With the `completed` table, the models are the default generator's. Later variables that nobody
    misses join the history, as a visit is often missed because of an outcome that is known for
    everyone. So do the `_telling` incomplete ones, with their imputed values: a synthetic person
    still has those when the model is applied. The best predictor has a slope in each arm.
    """
    order, incomplete = observation_order(trial), trial.missing.any(axis=0)
    variables = trial.schema.variables
    by_arm, everyone, models = completed is not None, Cases.of(trial.values), []
    whole = {k for k in order if by_arm and variables[k].follow_up and not incomplete[k]}
    for rank, j in enumerate(order):
        if not incomplete[j]:
            continue
        history, own = sorted({*order[:rank], *whole}), regressor.copy()
        model = fit_response_model(own, trial, j, history, by_arm=by_arm, everyone=everyone)
        later = [k for k in order[rank + 1 :] if incomplete[k] and not variables[k].derived]
        if completed is not None and (added := _telling(own, trial, completed, model, later)):
            for _ in range(2):  # the first fit chooses the imputations for the second
                filled, own = _filled(trial, completed, model, added), regressor.copy()
                model = fit_response_model(
                    own, trial, j, sorted(history + added), by_arm=True, everyone=filled
                )
        regressor.notes += own.notes
        models.append(model)
    return tuple(models)


def _filled(trial: Trial, completed: Cases, model: ResponseModel, variables: list[int]) -> Cases:
    """The trial with these variables imputed, given who misses the model's variable.

    The imputations did not know that, and would weaken the slopes. So each person's is drawn from
    among them by the model's likelihood (sampling importance resampling).
    """
    values, cells, weights = trial.values.copy(order="F"), [], []
    for table in completed.versions():
        cells.append(table[:, variables])
        values[:, variables] = cells[-1]
        weights.append(np.abs(model.probability(values) - trial.missing[:, model.variable]))
    totals = np.cumsum(weights, axis=0)
    chosen = (totals < np.random.default_rng(0).random(len(values)) * totals[-1]).sum(axis=0)
    values[:, variables] = np.array(cells)[chosen, np.arange(len(values))]
    return Cases.of(values)


def _telling(
    regressor: Regressor, trial: Trial, completed: Cases, model: ResponseModel, later: list[int]
) -> list[int]:
    """The `later` variables that say who misses a value beyond its model, by the extended BIC.

    Most of those who miss it must have the variable, so what dropout takes with it is never one.
    """
    j = model.variable
    rows, lacking = model.risk_set(trial), trial.missing[:, j]
    if model.regression is None or (rows & lacking).sum() < _FEWEST_MISSING:
        return []
    unknown, known = (
        x[rows & lacking].sum(axis=0) for x in (trial.missing, ~np.isnan(trial.values))
    )
    terms = [
        term
        for k in later
        if known[k] > unknown[k]
        for term in completed.effects(regressor.columns, k, regressor.policy.min_cell_size, True)
        if not term.seen
    ]
    if not terms:
        return []
    columns = design(terms, completed.values)[rows, 1:].T
    ranks = [np.sort(x).searchsorted(x) for x in columns]
    x = np.column_stack([model.regression.predict(trial.values)[rows], *ranks])
    search = Stepwise(Binomial(1.0 * ~lacking[rows], ones := np.ones(len(x))), ones, x[:, :1])
    return sorted({terms[k].variable for k in search.forward(x[:, 1:], _MOST_LATER)})


def impose(
    schema: Schema, models: Sequence[ResponseModel], complete: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A copy of a complete table with missing values drawn from the models, one after another."""
    values = complete.copy(order="F")
    missing = np.zeros_like(values, dtype=bool)
    for model in models:
        forced = forced_response(schema, models, model.variable, values)
        model.hide(values, missing, rng.random(len(values)), forced)
    return values
