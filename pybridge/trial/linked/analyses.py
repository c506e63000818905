"""The comparisons of the arms in linked tables, each flattened to one row per person."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.base.errors import located
from pybridge.table.cleaning import levels_of, numbers_of
from pybridge.table.expressions import literal, parse, quote
from pybridge.table.labels import matcher
from pybridge.table.spec import ColumnSpec, Label
from pybridge.trial.linked.spec import Events, LinkedSpec, TableAnalysis, Tables, TableSpec, Times
from pybridge.trial.linked.table_rows import TableRows
from pybridge.trial.protocol import plain_events
from pybridge.trial.spec import AnalysisSpec, Spec, TimeToEvent, several
from pybridge.trial.trial import Trial

OUTCOME, EVENT, EXPOSURE, BASELINE = "outcome", "event", "time at risk", "baseline value"
COMMONEST = 10  # terms that are primary, with any that tie with the last
_COMMON_SHARE = 0.05  # of the people; a rarer term gets no comparison


class Comparison(Document):
    """One analysis, which any trial with the same spec can be given."""

    name: str
    table: str
    kind: Literal["mean", "time", "share", "count"]
    analysis: TableAnalysis
    primary: bool = False
    label: Label | None = None  # of a share: people with this label, and not with any row

    def columns(self, spec: LinkedSpec) -> set[str]:
        """The columns that it reads, of its table or of the people's."""
        stated, analysis = spec.tables[self.table], self.analysis
        conditions = map(parse, filter(None, (analysis.where, analysis.baseline, analysis.event)))
        names = {analysis.outcome, *analysis.adjust, *(x for one in conditions for x in one.names)}
        return names | set(stated.structure if isinstance(stated, Events) else ())

    def frame(self, tables: Tables, spec: LinkedSpec) -> pd.DataFrame:
        """A row per person: `outcome`, any `event` or `time at risk`, and the covariates.

        It is empty for those who are not analysed. Of several rows, a person's last counts.
        """
        rows, analysis = TableRows(tables, spec, self.table), self.analysis
        stated, picked = spec.tables[self.table], rows.where(analysis.where)
        if isinstance(stated, Events):
            columns = self._events(rows, stated, picked)
            adjust = {name: rows.people[name].array for name in analysis.adjust}
            return pd.DataFrame(columns | adjust)
        outcome = rows.cells(analysis.outcome)
        picked &= outcome.notna().to_numpy()
        columns = {OUTCOME: rows.last(outcome, picked)}
        if analysis.event:
            columns[EVENT] = rows.last(pd.Series(rows.truth(analysis.event)), picked)
            if outcome.dtype.kind == "M" and (
                start := getattr(spec.tables[spec.people], "start", 0)
            ):
                columns[OUTCOME] = np.maximum(columns[OUTCOME] - numbers_of(rows.people[start]), 0)
        if analysis.baseline:
            early = rows.where(analysis.baseline) & outcome.notna().to_numpy()
            columns[BASELINE] = rows.last(outcome, early)
        columns |= {name: rows.last(rows.cells(name), picked) for name in analysis.adjust}
        frame = pd.DataFrame(columns)
        return frame[frame.notna().all(axis=1)].reindex(frame.index)

    def _events(self, rows: TableRows, stated: Events, picked: np.ndarray) -> dict[str, Any]:
        if self.label is not None:
            levels, codes = levels_of(rows.cells(self.analysis.outcome))
            picked &= codes == matcher(levels)(self.label)
        if not (stated.event and stated.end):
            count = rows.total(picked)
            return {OUTCOME: count if self.kind == "count" else np.minimum(count, 1)}
        stop = numbers_of(rows.cells(stated.end))
        start = numbers_of(rows.cells(stated.start)) if stated.start else 0 * stop
        happened = picked & rows.where(self.analysis.event)
        entry, first = rows.least(start, picked), rows.least(stop, happened)
        at_risk = -rows.least(-stop, picked) - entry
        if self.kind == "count":
            return {OUTCOME: rows.total(happened) + 0 * at_risk, EXPOSURE: at_risk}
        return {OUTCOME: np.fmin(first - entry, at_risk), EVENT: ~np.isnan(first) + 0 * at_risk}

    def trial(self, tables: Tables, spec: LinkedSpec) -> Trial:
        """The analysed people as a trial of one table, whose spec plans this analysis."""
        frame = self.frame(tables, spec)
        adjust = tuple(name for name in frame if name not in (OUTCOME, EVENT, EXPOSURE))
        columns = self.types(frame, spec)
        frame[spec.arm] = tables[spec.people][spec.arm]
        plan = AnalysisSpec(adjust)
        if EXPOSURE in frame:
            frame = frame[frame[EXPOSURE] > 0]
            plan = AnalysisSpec(adjust, estimator="negative_binomial", exposure=EXPOSURE)
        keys = Spec(
            spec.arm,
            control=spec.control,
            baseline=adjust,
            secondary=(EXPOSURE,) * (EXPOSURE in frame),
            outcome=TimeToEvent(OUTCOME, EVENT, 1) if self.kind == "time" else OUTCOME,
            columns=columns,
            analysis=plan,
            find_rules=False,
        )
        return Trial(frame[frame[OUTCOME].notna()], keys)

    def types(self, frame: pd.DataFrame, spec: LinkedSpec) -> dict[str, ColumnSpec]:
        """The types of its frame's numbers: measures, unless the spec makes them labels."""
        stated = spec.tables[spec.people].columns | spec.tables[self.table].columns
        types = {
            name: ColumnSpec("categorical" if labels else "continuous")
            for name in frame.select_dtypes(float)
            for labels in [stated.get(name, ColumnSpec()).type == "categorical"]
            if name != EVENT
        }
        if self.kind in ("share", "count"):
            types[OUTCOME] = ColumnSpec("binary" if self.kind == "share" else "count")
        return types


def comparisons(tables: Tables, spec: LinkedSpec) -> tuple[Comparison, ...]:
    """A real trial's comparisons. Each table's first is primary, as are all times to events.

    Without `analyses`, a times table has each parameter's, an events table its terms', and a
    further table of people each column's.
    """
    found: list[Comparison] = []
    planned = any(isinstance(x, Events) and x.analyses for x in spec.tables.values())
    for name, stated in spec.tables.items():
        rows = TableRows(tables, spec, name)
        for k, analysis in enumerate(stated.analyses or _usual(rows, stated)):
            with located(f"[[tables.{name}.analyses]]"):
                rows.check(analysis, of_people=isinstance(stated, Events))
            title = _title(name, analysis.outcome, analysis)
            analysis = replace(analysis, event=analysis.event or _event(rows, stated))
            if isinstance(stated, Events):
                primary = not k and bool(stated.analyses or stated.event or not planned)
                found += _of_events(rows, stated, analysis, primary, first=not k)
            elif analysis.event:
                found.append(Comparison(title, name, "time", analysis, True))
            else:
                primary = not k and bool(stated.analyses)
                found.append(Comparison(title, name, "mean", analysis, primary))
    return tuple({x.name: x for x in found}.values())


def _usual(rows: TableRows, stated: TableSpec) -> Iterator[TableAnalysis]:
    if isinstance(stated, Events):
        columns = [stated.event] if stated.event else stated.terms[-1:] + stated.terms[:-1][:1]
        yield from map(TableAnalysis, columns or [rows.spec.id])
    elif isinstance(stated, Times) and not stated.parameter:
        yield TableAnalysis(stated.time)
    elif isinstance(stated, Times) and stated.parameter:
        for label, people in rows.people_by_label(stated.parameter, rows.where(None)).items():
            if people >= MIN_CELL_SIZE:
                yield TableAnalysis(stated.time, f"{quote(stated.parameter)} == {literal(label)}")
    elif stated.kind == "people" and rows.name != rows.spec.people:
        for name, cells in rows.table[list(stated.modelled)].items():
            if cells.dtype == float or (cells.dtype.kind == "O" and cells.nunique() == 2):
                yield TableAnalysis(str(name))


def _event(rows: TableRows, stated: TableSpec) -> str | None:
    """The condition that a time or a start-stop row ends in an event: of several codes, 1."""
    if isinstance(stated, Times):
        labels = several(stated.event_value)
    elif isinstance(stated, Events) and stated.event and stated.end:
        levels = tuple(levels_of(rows.cells(stated.event))[0])
        labels = plain_events(stated.event, levels) or levels[1:2] or levels
    else:
        return None
    return f"{quote(str(stated.event))} in [{', '.join(map(literal, labels))}]"


def _of_events(
    rows: TableRows, stated: Events, analysis: TableAnalysis, primary: bool, first: bool
) -> Iterator[Comparison]:
    table = rows.name
    if stated.event and stated.end:
        yield Comparison(_title(table, "first event", analysis), table, "time", analysis, primary)
        yield Comparison(_title(table, "events", analysis), table, "count", analysis, primary)
        return
    if first:
        yield Comparison(_title(table, "any event", analysis), table, "share", analysis, primary)
        yield Comparison(_title(table, "events", analysis), table, "count", analysis)
    if analysis.outcome not in rows.spec.ids:
        counts = rows.people_by_label(analysis.outcome, rows.where(analysis.where))
        ranked = sorted(counts, key=lambda label: -counts[label])
        for k, label in enumerate(ranked):
            top = primary and k < 2 * COMMONEST and counts[label] >= counts[ranked[:COMMONEST][-1]]
            if counts[label] >= max(
                2 * MIN_CELL_SIZE, _COMMON_SHARE * len(rows.people) * (not top)
            ):
                title = _title(table, f"{analysis.outcome} {label}", analysis)
                yield Comparison(title, table, "share", analysis, top, label)


def _title(table: str, what: str, analysis: TableAnalysis) -> str:
    where = f" where {analysis.where}" if analysis.where else ""
    where += f" until {analysis.event}" if analysis.event and what == analysis.outcome else ""
    adjusted = ", ".join([BASELINE] * bool(analysis.baseline) + list(analysis.adjust))
    return f"{table}: {what}{where}" + f", adjusted for {adjusted}" * bool(adjusted)
