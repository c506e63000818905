"""Amputation: a missingness mechanism (Rubin 1976) imposed on a trial, as a scenario states it."""

import math
import statistics
from collections.abc import Iterator

import numpy as np
import pandas as pd

from pybridge.base.errors import refuse, suggest
from pybridge.base.notes import Note
from pybridge.base.seeds import settle
from pybridge.engines.python.stream import Stream
from pybridge.missingness.rates import shift_for_rate
from pybridge.missingness.scenario import Assumption, MissingnessModel, Scenario
from pybridge.trial.schema import Schema, Variable
from pybridge.trial.trial import Trial

_LARGEST_LOG_ODDS = 700.0  # exp overflows a little beyond


class Mechanism:
    """A scenario bound to one trial. Its probabilities are computed once; each `impose` draws."""

    def __init__(
        self, scenario: Scenario, trial: Trial, source: str = "scenario", hide_arm: bool = False
    ) -> None:
        """`hide_arm` lets the scenario delete the arm, as a study of a missing exposure does."""
        self.scenario, self.trial = scenario, trial
        schema = trial.schema
        refuse(list(_name_problems(scenario, schema, hide_arm)), source)
        self.models = {
            j: scenario.gaps[name] for j, name in enumerate(schema.names) if name in scenario.gaps
        }
        self.hides = {j: _hides(j, schema, scenario.pattern) for j in self.models}
        refuse(list(self._label_problems()), source)

        self.probabilities: dict[int, np.ndarray] = {}  # of being observed, for those still at risk
        self.intercepts: dict[int, float] = {}
        self._scores: dict[str, np.ndarray] = {}
        at_risk = np.ones(trial.values.shape)
        for j, model in self.models.items():
            self._calibrate(j, model, at_risk[:, j], source)
            at_risk[:, self.hides[j]] *= self.probabilities[j][:, None]
        self.expected = np.where(np.isnan(trial.values), np.nan, 1 - at_risk)

    def impose(self, seed: int | None = None) -> Trial:
        """The trial with missing values. `seed` defaults to the scenario's.

        Each column in time order takes one R `rbinom` over all rows, so an R script that does the
        same gets the same mask.
        """
        stream = Stream(settle(self.scenario.seed if seed is None else seed))
        values = self.trial.values.copy()
        for j, probabilities in self.probabilities.items():
            values[np.ix_(~_bernoulli(stream, probabilities), self.hides[j])] = np.nan
        values.flags.writeable = False
        masked = self.trial.recoded(self.trial.schema, values)
        masked.absent, masked.notes = self.trial.absent, tuple(self._notes())
        return masked

    def assumption(self, j: int) -> Assumption:
        """Whether the model of variable `j` is MCAR, MAR or MNAR."""
        if self._unobserved_causes(j):
            return "MNAR"
        return "MAR" if self.models[j].observed else "MCAR"

    def rates(self, amputed: Trial) -> pd.DataFrame:
        """Per variable that it deletes from, the rate expected and the one in `amputed`."""
        rows = []
        for j in sorted({j for hides in self.hides.values() for j in hides}):
            if (held := ~np.isnan(self.trial.values[:, j])).any():
                hidden = amputed.missing[held, j]
                kind = self.assumption(j) if j in self.models else "follows"
                rates = self.expected[held, j].mean(), hidden.mean(), hidden.sum(), (~hidden).sum()
                rows.append((amputed.schema.names[j], kind, self.intercepts.get(j), *rates))
        names = ["variable", "mechanism", "intercept", "expected", "reached", "hidden", "observed"]
        return pd.DataFrame(rows, columns=names)

    def _unobserved_causes(self, j: int) -> list[str]:
        """The predictors of `j`'s missingness that can be missing in a row where they matter."""
        unseen = {
            hidden
            for k, hides in self.hides.items()
            if k >= j
            or j not in hides  # an earlier loss that takes `j` with it leaves nothing to decide
            for hidden in hides
        }
        schema = self.trial.schema
        return [name for name in self.models[j].observed if schema.index(name) in unseen]

    def _label_problems(self) -> Iterator[str]:
        for j, model in self.models.items():
            found = self.assumption(j)
            if model.mechanism not in (None, found):
                reason = {
                    "MCAR": "they depend on nothing",
                    "MAR": "they depend on values that stay observed",
                    "MNAR": f"they depend on {', '.join(self._unobserved_causes(j))}, "
                    "which can be hidden",
                }[found]
                yield (
                    f"the gaps in {self.trial.schema.names[j]!r} are called {model.mechanism}, but "
                    f"they are {found}: {reason}. Change `mechanism` or `observed`."
                )

    def _calibrate(self, j: int, model: MissingnessModel, at_risk: np.ndarray, source: str) -> None:
        """Find the intercept and the probabilities of one variable."""
        terms = list(self._terms(model))
        if model.rate is None:
            intercept = float(model.intercept or 0)
        else:
            name, observed = self.trial.schema.names[j], ~np.isnan(self.trial.values[:, j])
            refuse([] if observed.any() else [f"{name!r} has no values to hide."], source)
            left = at_risk[observed].mean()
            if 1 - model.rate > left + 1e-9:
                problem = (
                    f"`gaps.{name}.rate` is {model.rate:g}, but earlier gaps already hide "
                    f"{1 - left:.3g} of it. A rate includes those: raise it."
                )
                refuse([problem], source)
            intercept, share = math.inf, (1 - model.rate) / left
            if share < 1 - 1e-9:
                offset = sum(terms, np.zeros(len(observed)))
                intercept = shift_for_rate(offset[observed], at_risk[observed], share)
        self.intercepts[j] = intercept
        self.probabilities[j] = _expit(sum(terms, np.full(len(self.trial), intercept)))

    def _terms(self, model: MissingnessModel) -> Iterator[np.ndarray]:
        """Each effect's share of the log odds, in the file's order. An empty cell adds nothing."""
        schema = self.trial.schema
        for name, effect in model.observed.items():
            variable = schema.variables[schema.index(name)]
            cells = self.trial.values[:, schema.index(name)]
            if isinstance(effect, dict):
                codes = _codes(variable)
                yield from (size * (cells == codes[label]) for label, size in effect.items())
            elif variable.discrete or not self.scenario.standardize:
                yield effect * np.nan_to_num(cells)
            else:
                yield effect * self._standardized(name)

    def _standardized(self, name: str) -> np.ndarray:
        if name not in self._scores:
            self._scores[name] = _standardized(self.trial.values[:, self.trial.schema.index(name)])
        return self._scores[name]

    def _notes(self) -> Iterator[Note]:
        schema = self.trial.schema
        for name in dict.fromkeys(
            name for model in self.models.values() for name in model.observed
        ):
            if empty := np.isnan(self.trial.values[:, schema.index(name)]).sum():
                yield Note(
                    "ampute", name, f"its {empty} empty cells add nothing to the odds of a gap"
                )


def _name_problems(scenario: Scenario, schema: Schema, hide_arm: bool) -> Iterator[str]:
    variables = dict(zip(schema.names, schema.variables, strict=True))
    for name, model in scenario.gaps.items():
        if name not in variables:
            yield f"`gaps.{name}`: the trial has no {name!r}. {suggest(name, variables)}"
        elif variables[name].role == "arm" and not hide_arm:
            yield f"`gaps.{name}`: the arm cannot have gaps. Remove it."
        for cause, effect in model.observed.items():
            key = f"`gaps.{name}.observed.{cause}`"
            if cause not in variables:
                yield f"{key}: the trial has no {cause!r}. {suggest(cause, variables)}"
            else:
                yield from (
                    f"{key}: {fault}" for fault in _effect_problems(variables[cause], effect)
                )


def _effect_problems(cause: Variable, effect: float | dict[str, float]) -> Iterator[str]:
    codes = _codes(cause)
    if not isinstance(effect, dict):
        if len(codes) > 2:
            yield f'this is a category. Give an effect per level: {{ "{cause.levels[1]}" = 1 }}.'
    elif not cause.discrete:
        yield "this is a number, without levels. Give it one effect."
    else:
        for label in effect:
            if label not in codes:
                yield f"there is no level {label!r}. {suggest(label, codes)}"


def _codes(variable: Variable) -> dict[str, int]:
    return {str(label): code for code, label in enumerate(variable.levels)}


def _hides(j: int, schema: Schema, pattern: str) -> list[int]:
    """The variables that go missing with `j`, and the computed ones that would reveal it.

    A change from baseline goes with either of its parts, and takes the later one with it.
    """
    hidden = set(_hidden_with(j, schema, pattern))
    if relation := schema.variables[j].derived:
        latest = max(map(schema.index, relation.parents))
        if not schema.variables[latest].discrete:
            hidden.update(_hidden_with(latest, schema, pattern))
    names = {schema.names[k] for k in hidden}
    return [
        k
        for k, variable in enumerate(schema.variables)
        if k in hidden or (variable.derived and names.intersection(variable.derived.parents))
    ]


def _hidden_with(j: int, schema: Schema, pattern: str) -> list[int]:
    """The variables that are not measured if `j` is not.

    Dropout takes the rest of the visit, later visits and the outcome. It leaves a time to an
    event, which has its own censoring. That time and its flag are hidden together.
    """
    start = schema.variables[j]
    if start.role in ("time", "event"):
        return schema.having("time", "event")
    if pattern != "dropout" or start.visit is None:
        return [j]
    return [
        k
        for k, later in enumerate(schema.variables)
        if later.role == "outcome" or (later.visit is not None and later.visit >= start.visit)
    ]


def _standardized(cells: np.ndarray) -> np.ndarray:
    """With exact sums, to equal R's `mean` and `sd`: see `_expit` for why that matters."""
    observed = cells[~np.isnan(cells)]
    if len(observed) < 2 or np.ptp(observed) == 0:
        return np.zeros(len(cells))
    spread = math.sqrt(statistics.variance(observed.tolist()))
    return np.nan_to_num((cells - statistics.fmean(observed)) / spread)


def _expit(log_odds: np.ndarray) -> np.ndarray:
    """With the C library's `exp`, as in R. Its last bit decides which results are exactly 1."""
    odds = np.array([*map(math.exp, np.minimum(log_odds, _LARGEST_LOG_ODDS).tolist())])
    return odds / (1 + odds)


def _bernoulli(stream: Stream, probabilities: np.ndarray) -> np.ndarray:
    """R's `rbinom` of size 1, where a probability of 0 or 1 takes no draw."""
    drawn = probabilities == 1
    uncertain = (probabilities > 0) & ~drawn
    p, u = probabilities[uncertain], stream.uniform(int(uncertain.sum()))
    drawn[uncertain] = np.where(p > 0.5, u < p, u >= 1 - p)
    return drawn
