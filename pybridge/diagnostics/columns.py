"""The three groups of diagnostics for one column, and Little's test for the table."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from pybridge.analysis.causal.balance import standardized_difference
from pybridge.analysis.measures import Z
from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.diagnostics.groups import MissingnessGroups, split, with_gaps
from pybridge.diagnostics.mechanism import Evidence, weigh
from pybridge.diagnostics.multivariate import Hotelling, Little, hotelling, little, whitened
from pybridge.diagnostics.outcome import OutcomeModel, Prognosis, later_endpoint
from pybridge.diagnostics.random_forest import ForestSkill, predict_gaps
from pybridge.engines.protocol import Engine
from pybridge.table.design import Term, design, main_effects
from pybridge.trial.schema import Variable
from pybridge.trial.trial import Trial

_MOST_COLUMNS = 120  # of Little's test, whose work grows with their cube

Forests = dict[object, tuple[list[Term], ForestSkill]]


@dataclass(frozen=True)
class ColumnDiagnosis:
    """What was found about one variable's gaps. No figure rests on under five people."""

    variable: Variable
    missing: int
    people: int  # for whom it can exist
    compared: tuple[int, int]  # with and without a gap, among those seen at the visit before
    reason: str = ""  # why there are no diagnostics
    together: tuple[str, ...] = ()  # the columns that go missing with it
    differences: dict[str, float] = field(default_factory=dict)  # with the gap less without
    hotelling: Hotelling = field(default_factory=Hotelling)
    auc: float = math.nan
    class_auc: float = math.nan
    importance: dict[str, float] = field(default_factory=dict)  # the largest first
    prognosis: Prognosis = field(default_factory=Prognosis)
    evidence: Evidence = field(default_factory=Evidence)

    @property
    def asmd(self) -> tuple[float, float, float]:
        """The median, least and greatest absolute standardized difference."""
        sizes = np.abs([*self.differences.values()] or [math.nan])
        return float(np.median(sizes)), float(sizes.min()), float(sizes.max())

    @property
    def noise(self) -> float:
        """The standardized difference that chance stays within 95% of the time."""
        return Z * math.sqrt(sum(1 / people for people in self.compared))


def diagnose_column(
    trial: Trial, j: int, engine: Engine, trees: int, seed: int, grown: Forests | None = None
) -> ColumnDiagnosis:
    """Diagnose variable j. With no trees there is no forest.

    A trial's columns with the very same gaps share a forest, through `grown`.
    """
    groups, names = split(trial, j), trial.schema.names
    gaps, missing = int(groups.gap.sum()), int(trial.missing[:, j].sum())
    people = len(trial) - int(trial.absent[:, j].sum())
    column = ColumnDiagnosis(
        trial.schema.variables[j], missing, people, (gaps, len(groups.gap) - gaps)
    )
    if not groups.enough:
        return replace(column, reason=_too_few(column))
    terms = groups.terms(groups.others)
    endpoint = later_endpoint(groups)
    model = None if endpoint is None else OutcomeModel(groups, endpoint, engine)
    prognosis = model.prognosis() if model else Prognosis.untested("no outcome comes after it")
    column = replace(
        column,
        together=tuple(names[k] for k in groups.together),
        differences=_differences(groups),
        hotelling=hotelling(whitened(design(terms, groups.values)), groups.gap),
        prognosis=prognosis,
    )
    telling = None
    if trees and terms:
        grown = {} if grown is None else grown
        key = tuple(terms), groups.gap.tobytes(), trial.absent[:, j].tobytes()
        if key not in grown:
            grown[key] = _forest(groups, terms, trees, seed)
        features, forest = grown[key]
        order = np.argsort(-forest.importance, kind="stable")
        labels = [f"gap in {names[t.variable]}" if t.seen else names[t.variable] for t in features]
        importance = {labels[k]: float(forest.importance[k]) for k in order}
        column = replace(column, auc=forest.auc, class_auc=forest.class_auc, importance=importance)
        best = features[order[0]]
        if best.variable in groups.before and not _tells_by_its_gaps(groups, best):
            telling = forest
    return replace(column, evidence=weigh(groups, model, prognosis.adjusted, telling))


def little_test(trial: Trial) -> Little:
    """Little's test on the columns that can exist for everyone and do not follow from others."""
    variables = trial.schema.variables
    usable = [j for j, v in enumerate(variables) if not (v.relation or trial.absent[:, j].any())]
    terms = [
        t for t in main_effects(variables, trial.values, usable, MIN_SUMMARY_SIZE) if not t.seen
    ]
    if len(terms) > _MOST_COLUMNS:
        return Little(reason=f"it would compare over {_MOST_COLUMNS} columns and levels")
    if trial.missing.any(axis=1).sum() < MIN_SUMMARY_SIZE:
        return Little(reason=f"under {MIN_SUMMARY_SIZE} people have a gap")
    return little(with_gaps(terms, trial.values))


def _too_few(column: ColumnDiagnosis) -> str:
    if column.missing == column.people:
        return "nobody has a value"
    if column.missing < MIN_SUMMARY_SIZE:
        return f"under {MIN_SUMMARY_SIZE} people have a gap"
    if column.compared[0] < MIN_SUMMARY_SIZE:
        return f"all but under {MIN_SUMMARY_SIZE} of its gaps continue those of the visit before"
    return f"under {MIN_SUMMARY_SIZE} of the people compared have a value"


def _differences(groups: MissingnessGroups) -> dict[str, float]:
    found = {}
    for k in groups.others:
        variable, cells = groups.schema.variables[k], groups.values[:, k]
        seen = ~np.isnan(cells)
        first, second = cells[seen & groups.gap], cells[seen & ~groups.gap]
        if min(len(first), len(second)) >= MIN_SUMMARY_SIZE and np.ptp(cells[seen]) > 0:
            # As in smdi, an exposure and an event flag of two values count as numbers.
            flag = variable.role in ("arm", "event") and len(variable.levels) == 2
            discrete = variable.kind in ("binary", "categorical") and not flag
            found[variable.name] = standardized_difference(first, second, discrete)
    return found


def _forest(
    groups: MissingnessGroups, terms: list[Term], trees: int, seed: int
) -> tuple[list[Term], ForestSkill]:
    """The forest sees each variable once: as its values or, failing those, as its gaps."""
    valued = {term.variable for term in terms if not term.seen}
    features = [Term(k, seen=k not in valued) for k in sorted({term.variable for term in terms})]
    columns = groups.values[:, [term.variable for term in features]].T
    flags = np.array([term.seen for term in features])
    columns[flags] = np.isnan(columns[flags])
    kinds = np.array([groups.schema.variables[term.variable].kind for term in features])
    nominal = (kinds == "categorical") & ~flags
    return features, predict_gaps(columns, nominal, groups.gap, trees, seed)


def _tells_by_its_gaps(groups: MissingnessGroups, feature: Term) -> bool:
    """Gaps that come together can all be completely at random."""
    return feature.seen or bool(np.isnan(groups.values[:, feature.variable]).any())
