"""The replica of linked tables: statistics of completed tables, flattened to a row per person.

Whole people are then chosen from a pool, as in the replica of one table.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.base.notes import Note
from pybridge.privacy.disclosure_control import apply_disclosure_control
from pybridge.privacy.suppression import is_small_cell, rare_labels
from pybridge.synth.linked.candidates import LinkedCandidates, flat_name
from pybridge.synth.linked.person_row import LENGTH, with_blank_level
from pybridge.synth.replica.distortion import distortion
from pybridge.synth.replica.regressions import fit_target
from pybridge.synth.replica.result import Replica
from pybridge.synth.replica.sampling import balanced_sample
from pybridge.synth.replica.selection import MAX_STATISTICS, PEOPLE_PER_STATISTIC, select
from pybridge.synth.replica.targets import (
    Group,
    Targets,
)
from pybridge.table.cases import Cases
from pybridge.table.design import MOST_LEVELS
from pybridge.table.encoding import encode_as
from pybridge.table.spec import ColumnSpec
from pybridge.trial.linked.analyses import EVENT, EXPOSURE, OUTCOME, Comparison, comparisons
from pybridge.trial.linked.spec import LinkedSpec, People, Tables
from pybridge.trial.schema import Schema
from pybridge.trial.spec import Spec, TimeToEvent
from pybridge.trial.trial import Trial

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

    def distortion_notes(self, real: Tables, spec: LinkedSpec) -> Iterator[Note]:
        """A note on each primary effect that disclosure control moved. No saved model holds it."""
        people, contrasts = len(real[spec.people]), len(self.targets.arm_sizes) - 1
        schema, values = self._encoded(real, np.zeros(people), spec)
        stored = {x.analysis.name: x for x in self.targets.analyses[::-1]}
        for x in (x for x in self.comparisons if x.primary and x.name in stored):
            before = fit_target(stored[x.name].analysis, schema, values, np.ones(people))
            if message := distortion(before, stored[x.name], contrasts):
                yield Note("release", f"{x.table}.{x.analysis.outcome}", message)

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
    planned = list(_releasable(tables, spec))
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
        types |= {flat_name(x, part): kind for part, kind in x.types(frame, spec).items()}
        covariates += [
            flat_name(x, part) for part in frame if part not in (OUTCOME, EVENT, EXPOSURE)
        ]
        outcomes += [TimeToEvent(x.name, flat_name(x, EVENT), 1) if x.kind == "time" else x.name]
        outcomes += [flat_name(x, EXPOSURE)] * (EXPOSURE in frame)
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
    candidates = LinkedCandidates(
        trial, Cases.of(trial.values), rare_labels(real), min(limit, MAX_STATISTICS)
    )
    candidates.planned, candidates.described = planned, described
    return LinkedTargets(
        tuple(planned), trial.schema, candidates.with_small_cells(select(candidates))
    )


def _releasable(tables: Tables, spec: LinkedSpec) -> Iterator[Comparison]:
    """The comparisons that rest on enough people, and differ from the others in enough people."""
    earlier: list[np.ndarray] = []
    for comparison in comparisons(tables, spec):
        frame = comparison.frame(tables, spec)
        counts = frame[OUTCOME].value_counts().to_numpy()
        events = frame[EVENT].sum() if comparison.kind == "time" else np.inf
        if min(counts.sum() / 2, counts[1:].sum(), events) < MIN_CELL_SIZE:
            continue
        if comparison.kind != "share" and frame[OUTCOME].dtype == float:
            cells = frame[OUTCOME].fillna(np.inf).to_numpy()
            if any(is_small_cell(np.sum(cells != other)) for other in earlier):
                continue
            earlier.append(cells)
        yield comparison


def _flattened(
    tables: Tables, length: np.ndarray, spec: LinkedSpec, planned: Sequence[Comparison]
) -> pd.DataFrame:
    people = tables[spec.people]
    parts = [people, pd.DataFrame({LENGTH: np.nan_to_num(length, posinf=0)})]
    for x in planned:
        frame = x.frame(tables, spec)
        parts.append(frame.set_axis([flat_name(x, part) for part in frame], axis=1))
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
