"""Imputation under mice's controls: by group, continued from an earlier run, or of new rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import or_
from typing import Any

import numpy as np

from pybridge.base.errors import InputError, MethodError, listing
from pybridge.base.notes import Note, distinct
from pybridge.base.seeds import derive
from pybridge.engines.protocol import Engine
from pybridge.imputation.chained_equations import Imputations, check_size, draw_imputations
from pybridge.imputation.controls import Controls
from pybridge.imputation.imputers import Imputers
from pybridge.imputation.mice_chains import set_up
from pybridge.imputation.predictor_selection import PredictorOptions
from pybridge.imputation.preparation import prepare
from pybridge.imputation.prepared_table import PreparedTable
from pybridge.table.column import Column
from pybridge.table.plain_table import DIFFERS
from pybridge.table.rules import all_rules, linear_form
from pybridge.table.table import Table


@dataclass(frozen=True)
class Group:
    """Rows that are imputed apart from the others."""

    label: str  # as in "sex = 'F'"; empty for the whole table
    rows: np.ndarray
    table: Table
    controls: Controls


@dataclass(frozen=True, eq=False)
class ImputationPlan:
    """A table and how to impute it. With `options` it has a trial's set-up, and else mice's."""

    table: Table
    order: Sequence[int]  # the columns from left to right
    imputers: Imputers
    controls: Controls
    options: PredictorOptions | None = None
    find_rules: bool = False
    _finished: dict[Any, Any] = field(default_factory=dict)  # the models that new rows have needed

    @cached_property
    def groups(self) -> list[Group]:
        """The groups, in the order of their levels."""
        table, by = self.table, self.controls.by
        if by is None:
            return [Group("", np.arange(len(table)), table, self.controls)]
        column, groups = table.columns[by], []
        for code in np.unique(table.values[:, by]).tolist():
            rows = np.flatnonzero(table.values[:, by] == code)
            part = Table(table.columns, np.asfortranarray(table.values[rows]), table.absent[rows])
            label = repr(column.levels[int(code)]) if column.discrete else f"{code:g}"
            groups.append(
                Group(f"{column.name} = {label}", rows, part, self.controls.of_rows(rows))
            )
        return groups

    def prepared(self, group: Group) -> PreparedTable:
        """A group as the engines take it."""
        controls = group.controls
        if self.options is None:
            prepared = set_up(group.table, self.imputers, controls, self.order)
        else:
            prepared = prepare(group.table, self.imputers, self.options)
        if prepared.chains is None:
            return prepared
        bounds = {
            k: tuple(coding.encode(np.array(controls.bounds[coding.source])).tolist())
            for k, coding in prepared.codings.items()
            if coding.source in controls.bounds
        }
        draws: dict[str, Any] = {"donors": controls.donors, "matchtype": controls.matchtype}
        return replace(prepared, chains=replace(prepared.chains, bounds=bounds, **draws))

    def run(
        self, engine: Engine, m: int, iterations: int, seed: int, after: Sequence[Imputations] = ()
    ) -> list[Imputations]:
        """Each group's imputations, on one random stream. With `after`, its chains go on."""
        check_size(self.table, m, iterations)
        self._refuse_empty_groups()
        parts, stream = [], None
        for g, group in enumerate(self.groups):
            prepared = self.prepared(group)
            if prepared.chains is not None and after:
                start = {k: c.encode(after[g].cells[c.source]) for k, c in prepared.codings.items()}
                chains = replace(prepared.chains, stream=after[g].stream, start=start)
                prepared = replace(prepared, chains=chains)
            elif prepared.chains is not None and stream is not None:
                prepared = replace(prepared, chains=replace(prepared.chains, stream=stream))
            left = self.order if self.controls.plain else self.controls.passive
            part = draw_imputations(group.table, prepared, engine.impute, m, iterations, seed, left)
            parts.append(_continued(after[g], part) if after else part)
            stream = stream if part.stream is None else part.stream
        return parts

    def joined(self, parts: Sequence[Imputations]) -> Imputations:
        """The groups' imputations as those of the whole table, which keep its rules."""
        return self._keeping_rules(parts[0] if self.controls.by is None else self._stacked(parts))

    @cached_property
    def _ruled(self) -> Table:
        """The table with its rules. Those of a table with no spec are found, but shape no model."""
        return self.table.with_found_rules() if self.find_rules else self.table

    def _keeping_rules(self, drawn: Imputations) -> Imputations:
        """Found rules are kept if asked, or where mice fails on one; only then are they sought."""
        if self.controls.plain:
            return replace(drawn, plain=True)
        optional = self.find_rules and not self.controls.keep_rules
        if optional and not drawn.dropped:
            return drawn
        kept = self._with_rules(drawn)
        if optional and not _has_imputed_sum(kept):
            return drawn
        if not (any(all_rules(kept.data.columns)) or any(map(_bounded, kept.data.columns))):
            return kept
        broken = kept.rule_notes(f", {DIFFERS}")
        return replace(kept, notes=(*kept.notes, *self._ruled.notes * bool(broken), *broken))

    def _with_rules(self, drawn: Imputations) -> Imputations:
        """No rule moves a column that the user has bounded, or that a passive formula involves."""
        controls = self.controls
        read = [self.table.index(name) for one in controls.passive.values() for name in one.names]
        data = replace(drawn.data, columns=self._ruled.columns)
        return replace(drawn, data=data, fixed=(*controls.bounds, *controls.passive, *read))

    def rule_warnings(self, joined: Imputations) -> tuple[Note, ...]:
        """Notes on the found rules that `joined` was left to break. This runs the search."""
        if not self.find_rules or joined.plain or any(all_rules(joined.data.columns)):
            return ()
        kept = self._with_rules(joined)
        if not (any(all_rules(kept.data.columns)) and (rows := kept.rows_that_break_rules())):
            return ()
        message = (
            f"{rows:,} rows of the {kept.m} tables break a rule that the observed rows keep, as "
            "mice's do. To keep it, use --keep-rules (keep_rules=True) or passive imputation"
        )
        return (*self._ruled.notes, Note("impute", "", message))

    def _stacked(self, parts: Sequence[Imputations]) -> Imputations:
        where, m = np.zeros_like(self.table.missing), parts[0].m
        pairs = list(zip(self.groups, parts, strict=True))
        for group, part in pairs:
            where[group.rows] = part.imputed
        cells, moments = {}, {}
        for j in sorted({j for part in parts for j in part.cells}):
            cells[j] = np.full((m, where[:, j].sum()), np.nan)
            places = where[:, j].cumsum() - 1
            for group, part in pairs:
                if j in part.cells:
                    cells[j][:, places[group.rows[part.imputed[:, j]]]] = part.cells[j]
            if own := [(p.cells[j].shape[1], p.moments[j]) for p in parts if j in p.moments]:
                moments[j] = _joined_moments(own)
        used = [item for part in parts for item in part.imputers.items()]
        imputers = dict(sorted(used, key=lambda item: item[1] != "constant"))
        rounded = tuple({j for part in parts for j in part.rounded})
        notes = distinct(_group_notes(pairs))
        dropped = reduce(or_, (part.dropped for part in parts))
        found = (self.table, m, cells, imputers, notes, rounded, moments)
        return Imputations(*found, where=where, dropped=dropped)

    def impute_new(
        self, parts: Sequence[Imputations], new: Table, iterations: int, seeds: tuple[int, int]
    ) -> Imputations:
        """Impute other rows by the finished chains' models. `seeds` are the run's and theirs."""
        by, m = self.controls.by, parts[0].m
        tables, used = np.repeat(new.values[None], m, axis=0), dict[int, str]()
        placed = np.zeros(len(new), dtype=bool)
        for g, group in enumerate(self.groups):
            rows = ~placed if by is None else new.values[:, by] == group.table.values[0, by]
            placed |= rows
            if not new.missing[rows].any():
                continue
            if g not in self._finished:
                self._finished[g] = self._finish(group, parts[g], derive(seeds[0], g))
            prepared, chains = self._finished[g]
            used |= dict.fromkeys(prepared.constants, "constant")
            used |= {j: imputer.name for j, imputer in prepared.imputers.items()}
            for i in range(m):
                values = tables[i, rows]
                for j, value in prepared.constants.items():
                    values[np.isnan(values[:, j]), j] = value
                if chains:
                    seed = derive(seeds[1], g, i)
                    drawn = chains[i].impute(prepared.encode(values), iterations, seed)
                    for k, coding in prepared.codings.items():
                        values[:, coding.source] = coding.decode(drawn[:, k])
                tables[i, rows] = values
        if by is not None and not placed.all():
            raise InputError(f"Each new row needs one of the run's groups in {new.names[by]!r}.")
        where = new.missing & ~np.isnan(tables).all(axis=0)
        cells = {j: tables[:, where[:, j], j] for j in np.flatnonzero(where.any(axis=0)).tolist()}
        left = [new.names[j] for j in np.flatnonzero((new.missing & ~where).any(axis=0))]
        notes = tuple(
            Note("impute", name, "is not imputed: its missing values stay") for name in left
        )
        return Imputations(
            new, m, cells, {j: used[j] for j in cells}, notes, where=where, plain=True
        )

    def _finish(
        self, group: Group, part: Imputations, seed: int
    ) -> tuple[PreparedTable, list[Any]]:
        """The set-up under which any column can be imputed, and each chain's models for it."""
        from pybridge.engines.python.new_rows import FinishedChain

        table, controls = group.table, group.controls
        matrix, complete = controls.predictors, ~part.imputed.any(axis=0)
        if matrix is not None:  # `quickpred` chooses none for a complete column
            anyone = 1 - np.eye(len(matrix), dtype=int)
            matrix = np.where((complete & ~matrix.any(axis=1))[:, None], anyone, matrix)
        unvisited = [j for j in self.order if complete[j] and not table.missing[:, j].any()]
        everywhere = np.ones_like(table.missing)
        everywhere[:, complete] = ~table.missing[:, complete].any(axis=0)
        visit = controls.visit and (*controls.visit, *unvisited)
        controls = replace(controls, where=everywhere, predictors=matrix, visit=visit, plain=False)
        prepared = self.prepared(replace(group, controls=controls))
        if prepared.chains is None:
            return prepared, []
        completed = (np.where(table.missing, part.drawn(i), table.values) for i in range(part.m))
        return prepared, [
            FinishedChain(prepared.chains, prepared.encode(values), derive(seed, i))
            for i, values in enumerate(completed)
        ]

    def _refuse_empty_groups(self) -> None:
        if self.controls.by is None or self.controls.plain:
            return
        modelled = ~np.isnan(self.table.values).all(axis=0)
        modelled[[*self.controls.left, *self.controls.passive]] = False
        for group in self.groups:
            empty = np.isnan(group.table.values).all(axis=0) & group.table.missing.any(axis=0)
            if names := [self.table.names[j] for j in np.flatnonzero(empty & modelled)]:
                raise MethodError(
                    f"Where {group.label}, nobody has a value in {listing(names)}. Use larger "
                    "groups, or leave that column out."
                )


def _has_imputed_sum(drawn: Imputations) -> bool:
    """Whether a found linear formula involves imputed cells."""
    columns, imputed = drawn.data.columns, drawn.imputed.any(axis=0)
    forms = ((j, linear_form(columns, j)) for j, column in enumerate(columns) if column.derived)
    return any(form and imputed[[j, *form[1]]].any() for j, form in forms)


def _bounded(column: Column) -> bool:
    return column.minimum is not None or column.maximum is not None


def _continued(before: Imputations, more: Imputations) -> Imputations:
    moments = {j: np.concatenate([before.moments[j], x], axis=1) for j, x in more.moments.items()}
    notes = distinct((*before.notes, *more.notes))
    return replace(more, moments=moments, notes=notes, dropped=before.dropped | more.dropped)


def _joined_moments(groups: list[tuple[int, np.ndarray]]) -> np.ndarray:
    """The mean and variance of all the groups' cells, from each one's count and its own."""
    total = sum(count for count, _ in groups)
    mean = sum(count * own[0] for count, own in groups) / total
    squares = sum(
        (count - 1) * np.nan_to_num(own[1]) + count * (own[0] - mean) ** 2 for count, own in groups
    )
    return np.array([mean, squares / (total - 1 or np.nan)])


def _group_notes(pairs: list[tuple[Group, Imputations]]) -> Iterator[Note]:
    for group, part in pairs:
        for note in part.notes:
            everywhere = all(note in other.notes for _, other in pairs)
            lead = "" if everywhere else f"where {group.label}, "
            yield Note(note.step, note.column, lead + note.message, note.kind)
