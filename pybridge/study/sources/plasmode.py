"""Plasmodes (Franklin et al. 2014): a real cohort's people, with outcomes from Cox models.

The missingness that is imposed on them is here too.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.errors import MethodError
from pybridge.base.roots import find_root
from pybridge.base.seeds import derive
from pybridge.engines.python.cox import cox
from pybridge.missingness.mechanisms import Mechanism
from pybridge.missingness.scenario import Scenario
from pybridge.study.design import FixedTable
from pybridge.study.estimation import select_variables
from pybridge.table.design import design, main_effects
from pybridge.trial.trial import Trial

Effects = dict[str, float | dict[str, float]]
_CALIBRATION_DRAWS = 50_000  # censoring times, over which the share of events is matched


class CohortHazard(NamedTuple):
    """A Cox model on the cohort, with Breslow's baseline."""

    times: np.ndarray  # the distinct times, in order
    cumulative: np.ndarray  # the baseline hazard up to each
    risk: np.ndarray  # per person

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Inverse-transform sampling: each person's index in `times`, past its end for no event."""
        return np.searchsorted(self.cumulative, rng.exponential(size=len(rows)) / self.risk[rows])


@dataclass(frozen=True)
class Plasmode:
    """The source that resamples a cohort, in which the exposure has no effect of its own."""

    cohort: Trial
    events: CohortHazard
    censoring: CohortHazard
    strata: np.ndarray  # per person; each stratum keeps its share of every table
    people: int
    settings: dict[str, Any]
    fixed = False

    def draw(self, seed: int) -> Trial:
        """People drawn with replacement, with new outcomes. A tie counts as an event."""
        rng, schema = np.random.default_rng(seed), self.cohort.schema
        order = np.argsort(self.strata, kind="stable")
        ranked = self.strata[order]
        spaced = (np.arange(self.people) + rng.random()) * len(order) / self.people
        chosen = ranked[spaced.astype(int)]
        ends = (np.searchsorted(ranked, chosen, side) for side in ("left", "right"))
        rows = rng.permutation(order[rng.integers(*ends)])
        event = self.events.draw(rows, rng)
        censored = np.minimum(self.censoring.draw(rows, rng), len(self.events.times) - 1)
        values = np.asfortranarray(self.cohort.values[rows])
        values[:, schema.having("time")[0]] = self.events.times[np.minimum(event, censored)]
        values[:, schema.having("event")[0]] = event <= censored
        return Trial.from_values(schema, values)

    def identity(self) -> dict[str, Any]:
        """See `TableSource`."""
        return {"cohort": FixedTable(self.cohort).identity(), "people": self.people} | self.settings


@dataclass(frozen=True)
class MissingExposureOrOutcome:
    """A scenario that may delete the exposure, or else the event's flag and with it the time."""

    scenario: Scenario

    def __call__(self, complete: Trial, seed: int) -> Trial:
        """See `StudyScenario.mechanism`."""
        mechanism = Mechanism(self.scenario, complete, hide_arm=True)
        schema, values = complete.schema, mechanism.impose(derive(seed, "gaps")).values.copy()
        (time,), (event,) = schema.having("time"), schema.having("event")
        values[np.isnan(values[:, event]), time] = np.nan
        return Trial.from_values(schema, values)


def plasmode(
    cohort: Trial, confounder: int, covariates: list[int], people: int, modification: float
) -> Plasmode:
    """Fit a `complete_cohort` cohort's events and censoring on the exposure and the covariates.

    Exposure multiplies the simulated hazard by exp(modification × the standardized confounder),
    and the baseline is scaled so that the share of events stays the cohort's.
    """
    schema, values = cohort.schema, cohort.values
    terms = main_effects(schema.variables, values, [schema.arm, *covariates])
    x, exposure = design(terms, values)[:, 1:], np.array([t.variable == schema.arm for t in terms])
    x -= x.mean(axis=0)
    time, event = values[:, schema.having("time")[0]], schema.happened(values)
    events, beta = _fit(x, time, event, "events")
    censoring = _fit(x, time, 1 - event, "censoring")[0]

    cells, exposed = values[:, confounder], values[:, schema.arm] != schema.control
    modified = modification * exposed * (cells - cells.mean()) / cells.std(ddof=1)
    risk = np.exp(x @ np.where(exposure, 0, beta) + modified)
    rows = np.tile(np.arange(len(x)), -(-_CALIBRATION_DRAWS // len(x)))
    reached = events.cumulative.take(censoring.draw(rows, np.random.default_rng(0)), mode="clip")
    cumulative_hazard = reached * risk[rows]
    share = min(event.mean(), 0.999 * (cumulative_hazard > 0).mean())
    scale = find_root(
        lambda log: -np.expm1(-np.exp(log) * cumulative_hazard).mean() - share, -50, 50
    )

    strata = np.zeros(len(x), dtype=int)
    if schema.variables[confounder].discrete:
        strata = np.unique(values[:, [schema.arm, confounder]], axis=0, return_inverse=True)[1]
    settings = {"covariates": covariates, "confounder": confounder, "modification": modification}
    events = events._replace(risk=risk * np.exp(scale))
    return Plasmode(cohort, events, censoring, strata.ravel(), people, settings)


def complete_cohort(trial: Trial) -> Trial:
    """The baseline, exposure and 0/1 outcome of the people who have them all."""
    kept = select_variables(trial, trial.schema.having("baseline", "arm", "time", "event"))
    schema, (flag,) = kept.schema, kept.schema.having("event")
    values = kept.values.copy()
    values[:, flag] = schema.happened(values)
    variables = list(schema.variables)
    variables[flag] = replace(variables[flag], kind="binary", levels=(0, 1))
    schema = replace(schema, variables=tuple(variables), events=(1,), randomized=False)
    return Trial.from_values(schema, values[~np.isnan(values).any(axis=1)])


def missingness_effects(cohort: Trial, drivers: list[str], slope: float) -> Effects:
    """Logistic coefficients: the log odds of missingness rise by `slope` per SD of their sum."""
    columns = {name: cohort.values[:, cohort.schema.index(name)] for name in drivers}
    spreads = {name: float(cells.std(ddof=1)) for name, cells in columns.items() if np.ptp(cells)}
    total = float(np.std(sum(columns[name] / spread for name, spread in spreads.items()))) or 1
    effects: Effects = {}
    for name, spread in spreads.items():
        levels = cohort.schema.variables[cohort.schema.index(name)].levels
        effects[name] = step = round(-slope / total / (spread if levels else 1), 6)
        if len(levels) > 2:  # a rare label stays out of the manifest
            common = np.flatnonzero(np.bincount(columns[name].astype(int)) >= MIN_CELL_SIZE)
            effects[name] = {str(levels[code]): step * int(code) for code in common}
    return effects


def _fit(
    x: np.ndarray, time: np.ndarray, flag: np.ndarray, what: str
) -> tuple[CohortHazard, np.ndarray]:
    fit = cox(x, time, flag)
    if not fit.converged:
        raise MethodError(
            f"The cohort's Cox model of {what} did not converge. List its rare covariates as "
            "`auxiliary`, or leave them out of the spec."
        )
    beta = np.nan_to_num(fit.coefficients)
    risk = np.exp(x @ beta)
    times, at = np.unique(time, return_inverse=True)
    at_risk = np.cumsum(np.bincount(at, risk)[::-1])[::-1]
    return CohortHazard(times, np.cumsum(np.bincount(at, flag) / at_risk), risk), beta
