"""The replica of linked tables: statistics of completed tables, flattened to a row per person.

Whole people are then chosen from a pool, as in the replica of one table.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE, MIN_TRIAL_SIZE
from pybridge.base.documents import Document
from pybridge.privacy.disclosure_control import apply_disclosure_control
from pybridge.privacy.suppression import count_levels, rare_labels
from pybridge.synth.linked.people import LENGTH, with_blank_level
from pybridge.synth.replica.candidates import Candidates
from pybridge.synth.replica.regressions import Family, MatchedRegression
from pybridge.synth.replica.result import Replica
from pybridge.synth.replica.sampling import balanced_sample
from pybridge.synth.replica.selection import MAX_STATISTICS, PEOPLE_PER_STATISTIC, select
from pybridge.synth.replica.targets import (
    Coefficient,
    Group,
    Moment,
    MomentFactor,
    Statistic,
    Targets,
)
from pybridge.table.cases import Cases
from pybridge.table.design import MOST_LEVELS
from pybridge.table.encoding import encode_as
from pybridge.table.expressions import parse
from pybridge.table.formula import Factor, Formula
from pybridge.table.spec import ColumnSpec
from pybridge.trial.linked.analyses import EVENT, EXPOSURE, OUTCOME, Comparison, comparisons
from pybridge.trial.linked.spec import LinkedSpec, People, Tables
from pybridge.trial.schema import Schema
from pybridge.trial.spec import Spec, TimeToEvent
from pybridge.trial.trial import Trial

_FAMILIES: dict[str, Family] = {"mean": "linear", "time": "cox", "count": "poisson"}
_MOST_TABLES = 3  # that each add a single table's number of statistics to the limit
_MANY_LEVELS = 8  # a baseline category with more, such as the site, is not matched


class LinkedTargets(Document):
    """All that a replica knows of the real trial, beyond its model."""

    comparisons: tuple[Comparison, ...]
    schema: Schema  # of the flattened table, after disclosure control
    targets: Targets

    def columns(self, spec: LinkedSpec) -> dict[str, set[str]]:
        """The columns that the comparisons read, by the table that has them."""
        found: dict[str, set[str]] = {}
        for x in self.comparisons:
            own = found.setdefault(x.table, set())
            for name in x.columns(spec) - set(spec.ids):
                having = name in spec.tables[x.table].named
                (own if having else found.setdefault(spec.people, set())).add(name)
        return found

    def choose(
        self,
        pool: Tables,
        length: np.ndarray,
        spec: LinkedSpec,
        sizes: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The people of a completed pool who make a replica. `length` is their follow-up's."""
        return balanced_sample(self.targets, *self._encoded(pool, length, spec), sizes, rng)

    def matched(self, tables: Tables, length: np.ndarray, spec: LinkedSpec) -> Replica:
        """Each statistic's real value beside its value in these tables."""
        schema, values = self._encoded(tables, length, spec)
        return Replica(schema, self.targets, values, values, False)

    def _encoded(
        self, tables: Tables, length: np.ndarray, spec: LinkedSpec
    ) -> tuple[Schema, np.ndarray]:
        flat, variables = _flattened(tables, length, spec, self.comparisons), []
        values = np.full((len(flat), len(self.schema.variables)), np.nan, order="F")
        for j, variable in enumerate(self.schema.variables):
            if variable.name in flat and flat[variable.name].notna().any():
                variable, values[:, j] = encode_as(variable, flat[variable.name], limited=False)
            if variable.name in flat and "" in variable.levels:
                values[np.isnan(values[:, j]), j] = variable.levels.index("")
            variables.append(variable)
        return replace(self.schema, variables=tuple(variables)), values


def choose_linked_targets(tables: Tables, length: np.ndarray, spec: LinkedSpec) -> LinkedTargets:
    """The statistics of the real tables that matter most."""
    planned = [x for x in comparisons(tables, spec) if _enough(x, x.frame(tables, spec))]
    flat, people = _flattened(tables, length, spec, planned), tables[spec.people]
    described, stated = _described(people, spec), spec.tables[spec.people].columns
    types = {
        name: with_blank_level(flat[name], ColumnSpec())
        if flat[name].dtype.kind == "O"
        else ColumnSpec(stated.get(name, ColumnSpec()).type)
        for name in described
    }
    covariates, outcomes = list[str](), list[str | TimeToEvent]([*described, LENGTH])
    for x in planned:
        frame = x.frame(tables, spec)
        types |= {_name(x, part): kind for part, kind in x.types(frame, spec).items()}
        covariates += [_name(x, part) for part in frame if part not in (OUTCOME, EVENT, EXPOSURE)]
        outcomes += [TimeToEvent(x.name, _name(x, EVENT), 1) if x.kind == "time" else x.name]
        outcomes += [_name(x, EXPOSURE)] * (EXPOSURE in frame)
    keys = Spec(
        spec.arm,
        control=spec.control,
        baseline=tuple(covariates),
        secondary=tuple(outcomes),
        columns=types,
        find_rules=False,
    )
    real = Trial(flat, keys)
    trial = apply_disclosure_control(real)
    limit = len(trial) // PEOPLE_PER_STATISTIC * min(len(tables), _MOST_TABLES)
    candidates = _LinkedCandidates(
        trial, Cases.of(trial.values), rare_labels(real), min(limit, MAX_STATISTICS)
    )
    candidates.planned, candidates.described = planned, described
    return LinkedTargets(
        tuple(planned), trial.schema, candidates.with_small_cells(select(candidates))
    )


def _enough(comparison: Comparison, frame: pd.DataFrame) -> bool:
    """Whether enough people differ from the commonest outcome, and have an event."""
    counts = frame[OUTCOME].value_counts().to_numpy()
    events = frame[EVENT].sum() if comparison.kind == "time" else np.inf
    return bool(min(counts.sum() / 2, counts[1:].sum(), events) >= MIN_CELL_SIZE)


def _name(comparison: Comparison, part: str) -> str:
    return comparison.name if part == OUTCOME else f"{part} of {comparison.name}"


def _flattened(
    tables: Tables, length: np.ndarray, spec: LinkedSpec, planned: Sequence[Comparison]
) -> pd.DataFrame:
    people = tables[spec.people]
    parts = [people, pd.DataFrame({LENGTH: np.nan_to_num(length, posinf=0)})]
    for x in planned:
        frame = x.frame(tables, spec)
        parts.append(frame.set_axis([_name(x, part) for part in frame], axis=1))
    return pd.concat(parts, axis=1)


def _described(people: pd.DataFrame, spec: LinkedSpec) -> dict[str, Group]:
    """The columns of the disposition and of Table 1, in order of priority, with their groups."""
    stated = spec.tables[spec.people]
    assert isinstance(stated, People)
    ranked: list[tuple[int, str, Group]] = []
    for name in (x for x in people if x not in (*spec.ids, *stated.empty, *stated.looked_up)):
        cells, labels = people[name], people[name].dtype.kind == "O"
        if cells.count() < MIN_CELL_SIZE or not (labels or cells.dtype == float):
            continue
        if cells.groupby(people[spec.arm], observed=True).nunique(dropna=False).max() == 1:
            continue
        if labels and cells.nunique() <= MOST_LEVELS and name in stated.modelled:
            ranked.append((0, name, "disposition"))
        elif not labels or cells.nunique() <= _MANY_LEVELS:
            ranked.append((1 + (labels and name in stated.derived), name, "arm difference"))
    return {name: group for _, name, group in sorted(ranked, key=lambda x: x[0])}


@dataclass
class _LinkedCandidates(Candidates):
    """The primary analyses first; then common events, disposition, Table 1 and the rest."""

    planned: Sequence[Comparison] = ()
    described: dict[str, Group] = field(default_factory=dict)
    _small: list[Moment] = field(default_factory=list)

    def in_order(self) -> Iterator[Statistic]:
        index = self.trial.schema.index
        shares = [x for x in self.planned if x.kind == "share"]
        primary = [x for x in self.planned if x.primary and x not in shares]
        other = [x for x in self.planned if not x.primary and x not in shares]
        yield from self._effects("effect", self._regressions(primary))
        yield from self._dispersions("effect", self._regressions(primary))
        for x in primary:
            yield from self._by_arm("effect", self._outcome_means(x))
        for x in (x for x in shares if x.primary):
            yield from self._by_arm("common event", self._outcome_means(x))
        yield from self._effects("planned analysis", self._regressions(other))

        yield from self._by_arm("disposition", self._means(index(LENGTH)))
        for x in primary:
            yield from self._by_arm("disposition", [self._share_missing(index(x.name))])
        yield from self._by_arm("disposition", self._survival())
        for name, group in self.described.items():
            yield from self._description(group, index(name))
        for j in (j for x in primary for j in self._covariates(x) if self._is_number(j)):
            yield from self._by_arm("arm difference", self._means(j))

        regressed = {x.name for x in self._regressions(other)}
        for x in (x for x in self.planned if not (x.primary or x.name in regressed)):
            yield from self._by_arm("event", self._outcome_means(x))
        yield from self._prognosis(primary)
        for j in filter(self._is_number, map(index, [*(x.name for x in primary), *self.described])):
            yield from self._variances(j, by_arm=False)

    def _description(self, group: Group, j: int) -> Iterator[Moment]:
        """A mean by arm, or each level's share: by arm, or overall where the arms have too few."""
        variable, cells = self.trial.schema.variables[j], self.trial.values[:, j]
        if self._is_number(j):
            yield from self._by_arm(group, self._means(j))
            return
        counts = count_levels(variable, cells)
        for k in np.argsort(-counts, kind="stable")[:-1].tolist():
            name = f"share with {variable.name}={variable.levels[k]}"
            if counts[k] >= MIN_CELL_SIZE * len(self._arms):
                yield from self._by_arm(group, [(name, (MomentFactor(j, k),))])
            else:
                yield from self._with_real_value(Moment(group, name, (MomentFactor(j, k),), 0.0))

    def _covariates(self, comparison: Comparison) -> list[int]:
        schema, suffix = self.trial.schema, _name(comparison, "")
        return [j for j in schema.having("baseline") if schema.names[j].endswith(suffix)]

    def _regressions(self, planned: Sequence[Comparison]) -> list[MatchedRegression]:
        """Least squares or Cox's model. A count is matched through its mean and time at risk."""
        schema = self.trial.schema
        numbers = (x for x in planned if not schema.variables[schema.index(x.name)].discrete)
        return [self._regression(x, self._covariates(x)) for x in numbers if x.kind != "count"]

    def _regression(self, comparison: Comparison, covariates: list[int]) -> MatchedRegression:
        schema, name = self.trial.schema, comparison.name
        response = Factor(name, schema.index(name), False)
        terms = tuple(
            (Factor(v.name.removesuffix(_name(comparison, "")), k, labels),)
            for k in (schema.arm, *covariates)
            for v in [schema.variables[k]]
            for labels in [k == schema.arm or v.kind in ("binary", "categorical")]
        )
        formula = Formula("", response, terms)
        columns = formula.expand(schema.variables, self.trial.values, schema.references)
        return MatchedRegression(name, _FAMILIES[comparison.kind], response, tuple(columns))

    def _prognosis(self, primary: Sequence[Comparison]) -> Iterator[Coefficient]:
        """The slope of each primary outcome on each complete column of Table 1, given the arm."""
        schema, values = self.trial.schema, self._analysed.values
        for j, x in itertools.product(map(schema.index, self.described), primary):
            event = parse(x.analysis.event).names if x.analysis.event else ()
            own = {*x.analysis.adjust, x.analysis.outcome, *event}
            if np.isnan(values[:, j]).any() or schema.names[j] in own:
                continue
            if not schema.variables[schema.index(x.name)].discrete:
                for k, fitted in self._fit([self._regression(x, [j])]):
                    for c, column in enumerate(fitted.columns, 1):
                        cells = column.cells(schema.variables, values)
                        fewer = min(np.sum(cells != 0), np.sum(cells != 1))
                        if j in column.variables and fewer >= MIN_TRIAL_SIZE:
                            yield Coefficient("prognosis", k, c)

    def _outcome_means(self, comparison: Comparison) -> list[tuple[str, tuple[MomentFactor, ...]]]:
        schema = self.trial.schema
        parts = [name for part in (OUTCOME, EXPOSURE) if (name := _name(comparison, part))]
        own = [schema.index(name) for name in parts if name in schema.names]
        return [mean for j in own for mean in self._endpoint_mean(j)]

    @cached_property
    def _differencing_risks(self) -> set[tuple[int, int]]:
        """None: an analysis has one set of people for its outcome and all its covariates."""
        return set()

    def _with_real_value(self, moment: Moment, min_people: int = MIN_CELL_SIZE) -> Iterator[Moment]:
        """A share of one or two people is set aside, and becomes that of one and a half."""
        for found in super()._with_real_value(moment, min_people):
            cells = found.cells(self.trial.schema, self.trial.values, self._factor_cache)
            cells = cells[~np.isnan(cells)]
            fewer = min(cells.sum(), len(cells) - cells.sum())
            if fewer >= MIN_CELL_SIZE or not np.isin(cells, (0, 1)).all():
                yield found
            else:
                share = MIN_CELL_SIZE / 2 / len(cells) * bool(fewer)
                self._small.append(replace(found, value=1 - share if found.value > 0.5 else share))

    def with_small_cells(self, targets: Targets) -> Targets:
        """The targets with the small shares of what they match in another arm."""
        matched = {x.factors for x in targets.statistics if isinstance(x, Moment)}
        small = [x for x in self._small if x.factors in matched or x.group == "common event"]
        spread = float(np.sqrt(MIN_CELL_SIZE / len(self.trial)))
        both = [
            *zip(targets.statistics, targets.spreads, strict=True),
            *((x, spread) for x in small),
        ]
        both = sorted(both, key=lambda pair: get_args(Group).index(pair[0].group))[: self.limit]
        statistics, spreads = tuple(x for x, _ in both), np.array([x for _, x in both])
        return replace(targets, statistics=statistics, spreads=spreads)
