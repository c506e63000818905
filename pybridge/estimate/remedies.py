"""The missing-data methods. Each turns a question into the samples that any estimator takes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
import pandas as pd

from pybridge.base.errors import MethodError
from pybridge.engines.regression import Regressor
from pybridge.estimate.question import Question, Remedy, Sample
from pybridge.missing.evidence import evidence
from pybridge.missing.imputation import Imputations, impute
from pybridge.missing.imputers import Imputers
from pybridge.missing.observation import Observation, fit_observation, observation_order
from pybridge.missing.weights import inverse_probability
from pybridge.trial.design import MOST_LEVELS, design, main_effects
from pybridge.trial.trial import Trial

_FEWEST_TABLES = 20  # by default; fewer, and the seed would show in a p-value
_MOST_AUXILIARY = 20
_HEAVY = 10  # times the mean weight
_HOPELESS, _MANY = 20, 0.05


def samples(question: Question, tables: Iterable[np.ndarray], rows: np.ndarray) -> Iterator[Sample]:
    """These rows of each table. A covariate's empty cells get its mean and an indicator."""
    trial, schema = question.trial, question.trial.schema
    rows = rows & ~trial.absent[:, question.outcomes].any(axis=1)
    rows &= ~np.isnan(trial.values[:, schema.arm])
    if not rows.any():
        raise MethodError("Nobody has every value that this analysis needs.")
    terms = None
    for table in tables:
        values = table if rows.all() else np.asfortranarray(table[rows])
        if terms is None:
            terms = main_effects(schema.variables, values, question.covariates)
        outcome = question.endpoint.columns(Trial.from_values(schema, values))
        arm = values[:, schema.arm].astype(int)
        yield Sample(rows, values, arm, outcome, design(terms, values))
    for variable in (schema.variables[j] for j in question.covariates):
        if len(variable.levels) > MOST_LEVELS:
            question.note(f"only its {MOST_LEVELS} commonest levels are told apart", variable.name)


def complete_cases(question: Question) -> Iterator[Sample]:
    """The people who have every variable of the analysis."""
    trial = question.trial
    return samples(question, [trial.values], ~trial.missing[:, question.needed].any(axis=1))


def indicator(question: Question) -> Iterator[Sample]:
    """The people who have the outcome, with an indicator for each incomplete covariate."""
    trial = question.trial
    return samples(question, [trial.values], ~trial.missing[:, question.outcomes].any(axis=1))


def ipw(question: Question) -> Iterator[Sample]:
    """The complete cases, each weighted by one over their chance of being one."""
    (sample,) = complete_cases(question)
    seen = evidence(question.trial, _allowed(question))
    models = _observation_models(question, seen)
    weights = inverse_probability(seen, models, [model.variable for model in models])
    if np.mean(weights > _HOPELESS) > _MANY:
        question.note(
            f"over {_MANY:.0%} of people had under one chance in {_HOPELESS} of being observed; "
            "weights cannot stand in for them, so expect bias"
        )
    weights = weights[sample.rows] / weights[sample.rows].mean()
    if weights.max() > _HEAVY:
        question.note(f"a weight is over {_HEAVY} times the mean; the interval may be too narrow")
    scores = [_scores(seen, model) for model in models if model.regression is not None]
    yield sample.weighted(weights, np.hstack(scores)) if scores else sample


def imputed(question: Question, imputer: str | None = None) -> Iterator[Sample]:
    """Everyone, in each of m completed tables."""
    return completed(question, imputations(question, imputer))


def missforest(question: Question) -> Iterator[Sample]:
    """Everyone, in one table of random forests' predictions."""
    from pybridge.missing.missforest import MissForest

    approach = msgspec.structs.replace(question.approach, m=1, imputers=None)
    return imputed(replace(question, approach=approach, engine=MissForest()))


def imputations(
    question: Question, imputers: Imputers, shifts: Mapping[int, float] | None = None
) -> Imputations:
    """Chained equations on what the question shows of the trial."""
    approach, seen = question.approach, shown_to_imputers(question, shifts or ())
    alone = seen.missing.any(axis=0).sum() == 1  # then no round depends on the one before
    drawn = impute(
        seen,
        question.engine,
        m=tables_wanted(question, seen),
        iterations=1 if alone else approach.iterations,
        seed=question.seed,
        imputers=imputers or approach.imputers,
        shifts=shifts,
    )
    question.notes += drawn.notes
    return replace(drawn, trial=question.trial)


def tables_wanted(question: Question, seen: Trial) -> int:
    """How many tables to impute."""
    incomplete = float(seen.missing[:, question.needed].any(axis=1).mean())
    return question.approach.m or max(round(100 * incomplete), _FEWEST_TABLES)


def flagged(question: Question, filled: Iterable[Sample]) -> Iterator[Sample]:
    """Completed samples, with an indicator of the gaps that each covariate had."""
    gaps = question.trial.missing[:, question.covariates].T
    gaps = gaps[gaps.any(axis=1)]
    for sample in filled:
        yield replace(sample, covariates=np.vstack([sample.covariates.T, gaps[:, sample.rows]]).T)


def completed(question: Question, drawn: Imputations) -> Iterator[Sample]:
    """The samples of completed tables. An outcome that the imputers did not see is not filled."""
    rows = ~np.isnan(drawn.table(0)[:, question.outcomes]).any(axis=1)
    return samples(question, map(drawn.table, range(drawn.m)), rows)


def shown_to_imputers(question: Question, also: Iterable[int] = ()) -> Trial:
    """Of many auxiliary variables, only the closest to what must be imputed, and those in `also`.

    With all of a long table's visits, chained equations are slow and impute mostly noise.
    """
    trial, variables = question.trial, _allowed(question)
    spare = sorted(variables - {trial.schema.arm, *question.needed, *also})
    if len(spare) > _MOST_AUXILIARY:
        table = pd.DataFrame(trial.values)
        targets = [j for j in question.needed if trial.missing[:, j].any()]
        closeness = table.corr(min_periods=10).loc[spare, targets].abs().max(axis=1).fillna(0)
        variables -= set(spare) - set(closeness.nlargest(_MOST_AUXILIARY).index)
        question.note(
            f"of the columns outside the model, imputed from the {_MOST_AUXILIARY} closest"
        )
    return evidence(trial, variables)


def _allowed(question: Question) -> set[int]:
    """The variables that weights and imputations may draw on."""
    trial, approach, schema = question.trial, question.approach, question.trial.schema
    empty = np.isnan(trial.values).all(axis=0)
    variables = {schema.arm, *question.needed}
    if approach.auxiliary:
        variables |= set(np.flatnonzero(~empty).tolist())
    if not approach.use_outcome:
        variables -= {j for j in variables if schema.variables[j].follow_up}
    return variables


def _observation_models(question: Question, seen: Trial) -> list[Observation]:
    """The models of the analysis's incomplete variables, and of the gaps that imply theirs.

    Each sees the variables that everybody has, and those whose gaps arise before its own. A weak
    prior keeps the weights finite where those separate the observed from the rest.
    """
    incomplete = seen.missing.any(axis=0)
    regressor = Regressor(seen.schema, question.engine, penalize=True)
    if (question.trial.missing.any(axis=0) & ~incomplete)[question.outcomes].any():
        raise MethodError("The outcome has gaps, so the weights must use the outcome.")
    order = sorted(observation_order(seen), key=lambda j: incomplete[j])
    wanted, models = set(question.needed), []
    for rank, j in reversed(list(enumerate(order))):
        if j in wanted and incomplete[j]:
            history = [k for k in sorted(order[:rank]) if not _constant(seen.values[:, k])]
            models.append(fit_observation(regressor, seen, j, history, "weights"))
            wanted |= set(models[-1].gates)
    question.notes += regressor.notes
    return models


def _constant(cells: np.ndarray) -> bool:
    return bool((cells == cells[0]).all())


def _scores(trial: Trial, model: Observation) -> np.ndarray:
    """Each person's share of a model's score."""
    assert model.regression is not None
    asked = model.open(trial.missing) & ~trial.absent[:, model.variable]
    residuals = asked * (~trial.missing[:, model.variable] - model.chance(trial.values))
    x = design(model.regression.terms, trial.values)
    x[:, 1:] -= x[asked, 1:].mean(axis=0)
    return x * residuals[:, None]


_AT_RANDOM = "given what was observed, a gap does not depend on the value behind it (MAR)"
_BY_TREES = f"{_AT_RANDOM}, and trees capture it; they weaken small and linear effects"

REMEDIES = {
    "complete_cases": Remedy(
        complete_cases,
        "complete cases",
        "given the arm and the covariates, having a gap does not depend on the outcome",
    ),
    "indicator": Remedy(
        indicator,
        "missing indicator",
        "the arm is randomized, or a covariate confounds only where it was observed; people "
        "without the outcome are left out, as in complete cases",
    ),
    "ipw": Remedy(
        ipw,
        "inverse-probability weights",
        "a gap depends only on what everybody has and on earlier observed values, as a logistic "
        "model has it, and everybody could have been observed",
    ),
    "mi": Remedy(imputed, "multiple imputation", f"{_AT_RANDOM}, and main effects predict it"),
    "mi_indicator": Remedy(
        lambda question: flagged(question, imputed(question)),
        "multiple imputation, with indicators",
        f"{_AT_RANDOM}, or a covariate's gaps shift it by a constant",
    ),
    "mi_norm": Remedy(
        partial(imputed, imputer="norm"),
        "multiple imputation, normal",
        f"{_AT_RANDOM}, and numbers are normal around a linear prediction",
    ),
    "mi_cart": Remedy(partial(imputed, imputer="cart"), "multiple imputation, CART", _BY_TREES),
    "mi_rf": Remedy(partial(imputed, imputer="rf"), "multiple imputation, forest", _BY_TREES),
    "missforest": Remedy(
        missforest,
        "missForest",
        f"{_AT_RANDOM}, and its one guess is right, so the interval is too narrow",
    ),
}
