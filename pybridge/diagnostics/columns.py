"""The three groups of missingness diagnostics for one column."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pybridge.analysis.causal.balance import standardized_difference
from pybridge.analysis.estimates import Z
from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.diagnostics.groups import MissingnessGroups, missingness_groups
from pybridge.diagnostics.hotelling import (
    HotellingTest,
    hotelling_t2,
    whitened,
)
from pybridge.diagnostics.mechanism import MechanismTests, assess_mechanism
from pybridge.diagnostics.outcome import OutcomeAssociation, OutcomeModel, later_endpoint
from pybridge.diagnostics.random_forest import ForestPerformance, predict_missingness
from pybridge.engines.protocol import Engine
from pybridge.table.design import Term, design
from pybridge.trial.schema import Variable
from pybridge.trial.trial import Trial

_ASMD = ("asmd_median", "asmd_min", "asmd_max")
_ESTIMATE = ("estimate", "standard_error", "lower", "upper", "p", "reason")

ForestCache = dict[object, tuple[list[Term], ForestPerformance]]


@dataclass(frozen=True)
class ColumnDiagnosis:
    """The diagnostics of one variable's missingness. No figure rests on under five people."""

    variable: Variable
    missing: int
    people: int  # for whom it can exist
    compared: tuple[int, int]  # missing and observed, among those seen at the previous visit
    reason: str = ""  # why there are no diagnostics
    jointly_missing: tuple[str, ...] = ()  # the columns that go missing with it
    differences: dict[str, float] = field(default_factory=dict)  # standardized mean differences
    hotelling: HotellingTest = field(default_factory=HotellingTest)
    auc: float = math.nan
    class_auc: float = math.nan
    importance: dict[str, float] = field(default_factory=dict)  # permutation, largest first
    outcome: OutcomeAssociation = field(default_factory=OutcomeAssociation)
    mechanism: MechanismTests = field(default_factory=MechanismTests)

    @property
    def asmd(self) -> tuple[float, float, float]:
        """The median, least and greatest absolute standardized mean difference (ASMD)."""
        sizes = np.abs([*self.differences.values()] or [math.nan])
        return float(np.median(sizes)), float(sizes.min()), float(sizes.max())

    @property
    def null_difference(self) -> float:
        """The 95% limit of a standardized mean difference between random groups of these sizes."""
        return Z * math.sqrt(sum(1 / people for people in self.compared))

    @property
    def auc_significant(self) -> bool:
        """Whether the forest does better than chance would, at about the 5% level."""
        # An AUC's SD is 1/√12 of a standardized difference's, and cross-validated up to √2 more.
        return self.auc > 0.5 + self.null_difference / math.sqrt(6)

    def statistics(self) -> dict[str, Any]:
        """The figures behind the verdict, under the names of the result's columns."""
        outcome, mechanism = self.outcome, self.mechanism
        row: dict[str, Any] = dict(zip(_ASMD, self.asmd, strict=True))
        row |= {"auc": self.auc, "class_auc": self.class_auc}
        row |= {"top_predictor": next(iter(self.importance), None), "outcome": outcome.name}
        row |= {"measure": outcome.measure.scale if outcome.measure else ""}
        row |= {f"hotelling_{name}": value for name, value in self.hotelling._asdict().items()}
        for kind, one in (("crude", outcome.crude), ("adjusted", outcome.adjusted)):
            values = one.estimate, one.standard_error, *one.limits(), one.p, one.reason
            row |= {f"{kind}_{name}": x for name, x in zip(_ESTIMATE, values, strict=True)}
        row |= {name: getattr(mechanism, name) for name in ("recorded_p", "own_value_p", "shift")}
        return row | {"reason": self.reason}


def diagnose_column(
    trial: Trial, j: int, engine: Engine, trees: int, seed: int, cache: ForestCache | None = None
) -> ColumnDiagnosis:
    """Diagnose variable j. With no trees there is no forest.

    A trial's columns that the same people miss share a forest, through `cache`.
    """
    groups, names = missingness_groups(trial, j), trial.schema.names
    count, missing = int(groups.is_missing.sum()), int(trial.missing[:, j].sum())
    people = len(trial) - int(trial.absent[:, j].sum())
    column = ColumnDiagnosis(
        trial.schema.variables[j], missing, people, (count, len(groups.is_missing) - count)
    )
    if not groups.large_enough:
        return replace(column, reason=_too_few(column))
    terms = groups.terms(groups.covariates)
    endpoint = later_endpoint(groups)
    model = None if endpoint is None else OutcomeModel(groups, endpoint, engine)
    outcome = (
        model.association() if model else OutcomeAssociation.untested("no outcome comes after it")
    )
    column = replace(
        column,
        jointly_missing=tuple(names[k] for k in groups.jointly_missing),
        differences=standardized_mean_differences(groups),
        hotelling=hotelling_t2(whitened(design(terms, groups.values)), groups.is_missing),
        outcome=outcome,
    )
    informative = None
    if trees and terms:
        cache = {} if cache is None else cache
        key = tuple(terms), groups.is_missing.tobytes(), trial.absent[:, j].tobytes()
        if key not in cache:
            cache[key] = _forest(groups, terms, trees, seed)
        features, forest = cache[key]
        order = np.argsort(-forest.importance, kind="stable")
        labels = [f"gap in {names[t.variable]}" if t.seen else names[t.variable] for t in features]
        importance = {labels[k]: float(forest.importance[k]) for k in order}
        column = replace(column, auc=forest.auc, class_auc=forest.class_auc, importance=importance)
        best = features[order[0]]
        if best.variable in groups.predictors and not _carries_missingness(groups, best):
            informative = forest
    return replace(column, mechanism=assess_mechanism(groups, model, outcome.adjusted, informative))


def _too_few(column: ColumnDiagnosis) -> str:
    if column.missing == column.people:
        return "nobody has a value"
    if column.missing < MIN_SUMMARY_SIZE:
        return f"under {MIN_SUMMARY_SIZE} people have a gap"
    if column.compared[0] < MIN_SUMMARY_SIZE:
        return f"under {MIN_SUMMARY_SIZE} people with a gap were seen at the visit before"
    return f"under {MIN_SUMMARY_SIZE} of the people compared have a value"


def standardized_mean_differences(groups: MissingnessGroups) -> dict[str, float]:
    """Per covariate, the standardized mean difference (SMD): missing less observed."""
    found = {}
    for k in groups.covariates:
        variable, cells = groups.schema.variables[k], groups.values[:, k]
        seen = ~np.isnan(cells)
        first, second = cells[seen & groups.is_missing], cells[seen & ~groups.is_missing]
        if min(len(first), len(second)) >= MIN_SUMMARY_SIZE and np.ptp(cells[seen]) > 0:
            # As in smdi, an exposure and an event flag of two values count as numbers.
            flag = variable.role in ("arm", "event") and len(variable.levels) == 2
            discrete = variable.kind in ("binary", "categorical") and not flag
            found[variable.name] = standardized_difference(first, second, discrete)
    return found


def _forest(
    groups: MissingnessGroups, terms: list[Term], trees: int, seed: int
) -> tuple[list[Term], ForestPerformance]:
    """Fit the forest. Each variable enters once: as its values or else as its missingness."""
    valued = {term.variable for term in terms if not term.seen}
    features = [Term(k, seen=k not in valued) for k in sorted({term.variable for term in terms})]
    columns = groups.values[:, [term.variable for term in features]].T
    flags = np.array([term.seen for term in features])
    columns[flags] = np.isnan(columns[flags])
    kinds = np.array([groups.schema.variables[term.variable].kind for term in features])
    nominal = (kinds == "categorical") & ~flags
    return features, predict_missingness(columns, nominal, groups.is_missing, trees, seed)


def _carries_missingness(groups: MissingnessGroups, feature: Term) -> bool:
    """Whether it can predict through its own missingness, which MCAR does not rule out."""
    return feature.seen or bool(np.isnan(groups.values[:, feature.variable]).any())
