"""From a user's table and its spec to a schema and an array."""

import numpy as np
import pandas as pd
from msgspec.structs import asdict, replace

from pybridge.base.errors import InputError, listing, located, refuse
from pybridge.table.column import Column
from pybridge.table.encoding import encode_as, encode_column
from pybridge.table.expressions import parse
from pybridge.table.reading_log import ReadingLog
from pybridge.table.rules import in_dependency_order
from pybridge.table.size_limits import check_limit
from pybridge.table.spec import ColumnSpec
from pybridge.table.stated_rules import computed_column
from pybridge.trial.constants import read_constant
from pybridge.trial.intercurrent import with_arm_labels
from pybridge.trial.people import PeopleRows
from pybridge.trial.protocol import with_protocol
from pybridge.trial.rules import VisitNames, with_stated_rules
from pybridge.trial.schema import Layout, Role, Schema, Variable
from pybridge.trial.spec import Spec, TimeToEvent, several
from pybridge.trial.spec_parsing import contradictions

Encoded = tuple[Variable, np.ndarray]
_TIME_ORDER: list[Role] = ["baseline", "arm", "cluster", "visit", "outcome", "event", "time"]


def encode(
    table: pd.DataFrame, spec: Spec, log: ReadingLog
) -> tuple[Schema, np.ndarray, PeopleRows]:
    """The schema, the values and the people of a table. Every problem is raised at once."""
    refuse(list(contradictions(spec)), "spec")
    people = PeopleRows(table, spec, log, real=True)
    count = len(spec.modelled) + len(spec.measured) * max(len(people.schedule) - 1, 0)
    check_limit("variables", count, "Name fewer columns or visits.", "The spec")
    check_limit("visits", 0 if spec.long else len(spec.visits), "Name fewer.", "The spec")
    parts: list[Encoded] = []
    empty, needed = list[str](), _needed(spec)
    for name in (name for name in spec.modelled if name in people.table):
        with log.collecting():
            found = _variables(people, name, name in needed)
            parts, empty = parts + found, empty + [name] * (not found)
    if empty and len(parts) == 1:
        log.problems.append(f"Every column but the arm is empty: {listing(empty)}.")
    constants = []
    for name in (name for name in (*spec.constants, *empty) if name in people.table):
        with log.collecting():
            constants.append(read_constant(people, name))
    log.raise_problems()
    formulas = {name: parse(text).names for name, text in spec.derived.items()}
    for name in (name for name in in_dependency_order(formulas) if name not in people.table):
        with log.collecting(stop=True):
            parts += _computed(people, name, parts)
    parts.sort(key=lambda part: _time_order(part[0]))
    values = np.column_stack([cells for _, cells in parts])
    layout = replace(_layout(people), constants=tuple(constants))
    schema = Schema(_positioned([v for v, _ in parts]), layout, 0, spec.randomized)
    modifiers = tuple(schema.of_column(name)[0] for name in spec.interactions)
    schema = replace(schema, modifiers=modifiers, analysis=spec.analysis)
    schema = replace(schema, estimand=with_arm_labels(spec.estimand, schema))
    schema = with_stated_rules(with_protocol(schema, values, spec, log), values, spec, log)
    for text in spec.analysis.formulas:
        schema.formula(text)  # refuses one that cannot be read
    if spec.long:
        schema = replace(schema, layout=_with_empty_rows(schema, values, people))
    return schema, values, people


def _time_order(variable: Variable) -> tuple[int, bool, int]:
    secondary = variable.role == "visit" and variable.visit is None
    return _TIME_ORDER.index(variable.role), secondary, variable.visit or 0


def _needed(spec: Spec) -> set[str]:
    """The columns that the design, an analysis or a rule rests on, and that must have values."""
    plan, long = spec.analysis, spec.long
    names = [spec.arm, spec.cluster, long and long.time, *spec.ids, *spec.outcomes]
    names += [*spec.interactions, *plan.subgroups, plan.exposure, *several(plan.stratify)]
    names += [*several(plan.adjust), *(stated.after for stated in spec.columns.values())]
    names += [name for other in spec.secondary_times for name in (other.time, other.event)]
    names += [n for _, _, column, text in spec.stated_rules() for n in (column, *spec.reads(text))]
    return {name for name in names if isinstance(name, str)}


def _variables(people: PeopleRows, name: str, needed: bool) -> list[Encoded]:
    """The variables of one column: one, or one per visit. An empty one has none, unless needed."""
    spec = people.spec
    role = _role(spec, name)
    timed = spec.secondary_times
    flag = next((other.event for other in timed if other.time == name), None)
    part: Role = "time" if flag else "event" if any(x.event == name for x in timed) else role
    cells = people.cells(name, stated := _stated(spec, name, part))
    if not needed and pd.isna(cells.array).all():
        people.log.note(name, "nobody has it, so it stays empty")
        return []
    if part in ("arm", "event") and stated.type is None:
        distinct = cells.nunique()
        stated = replace(stated, type="binary" if distinct == 2 else "categorical")
        if role == "arm":
            check_limit("arms", distinct, "Is this the arm?", f"Column {name!r}")
    if role == "cluster":
        column, values = encode_as(Column(name, "categorical"), cells, limited=False)
    else:
        column, values = encode_column(people.cleaner, cells, stated)
    position = people.table.columns.get_loc(name)
    variable = Variable(**asdict(column), column=name, position=position, role=role)
    variable = replace(variable, flag=flag)
    if people.repeated(name):
        slots = range(len(people.schedule))
        return _per_visit(people, variable, {slot: people.at(values, slot) for slot in slots})
    return [(replace(variable, visit=_visit(spec, name)), people.once(name, values))]


def _computed(people: PeopleRows, name: str, parts: list[Encoded]) -> list[Encoded]:
    """The variables of a derived column that the table lacks, from its formula."""
    spec, variables = people.spec, [variable for variable, _ in parts]
    names, text = VisitNames(variables, people.schedule), spec.derived[name]
    slots = {variable.name: variable.slot or 0 for variable in variables}
    with located(f"[derived] {name}"):
        if people.repeated(name):  # at each visit by which its parents are known
            at = {slot: names.at(text, slot) for slot in range(len(people.schedule))}
            texts = {
                slot: found
                for slot, found in at.items()
                if found and all(slots.get(parent, 0) <= slot for parent in parse(found).names)
            }
        else:
            texts = {0: found} if (found := names.at(text, None)) else {}
        if not texts:
            raise InputError("no visit has all the columns that it names.")
        values = np.column_stack([cells for _, cells in parts])
        formulas = [parse(found) for found in texts.values()]
        column, cells = computed_column(
            name, formulas, variables, values, spec.column(name), people.cleaner
        )
    position = people.table.shape[1] + list(spec.derived).index(name)
    variable = Variable(**asdict(column), column=name, position=position, role=_role(spec, name))
    if people.repeated(name):
        return _per_visit(people, variable, dict(zip(texts, cells, strict=True)))
    return [(replace(variable, visit=_visit(spec, name)), cells[0])]


def _visit(spec: Spec, name: str) -> int | None:
    return next((k for k, names in enumerate(spec.visits) if name in several(names)), None)


def _role(spec: Spec, name: str) -> Role:
    if isinstance(spec.outcome, TimeToEvent) and name in spec.outcomes:
        return "time" if name == spec.outcome.time else "event"
    if name == spec.cluster:
        return "cluster"
    if name in (spec.outcome, spec.arm):
        return "arm" if name == spec.arm else "outcome"
    return "visit" if name in (*spec.measured, *spec.secondary_columns) else "baseline"


def _stated(spec: Spec, name: str, role: Role) -> ColumnSpec:
    """What the user states about a column, with what its role implies."""
    stated = spec.column(name)
    if role in ("arm", "event") and stated.type in ("continuous", "count", "date", "time"):
        raise InputError(f"Column {name!r} is the {role}, so it cannot be {stated.type}.")
    if role == "time":
        if stated.type not in (None, "continuous", "count"):
            raise InputError(
                f"Column {name!r} is the time to the event, so it cannot be {stated.type}. "
                "Give it as a number, such as days since randomization."
            )
        return replace(stated, type="continuous", min=max(stated.bounds[0] or 0.0, 0.0))
    if role == "cluster" or (name in spec.ids and stated.type is None):
        return replace(stated, type="categorical")
    return stated


def _per_visit(
    people: PeopleRows, column: Variable, by_slot: dict[int, np.ndarray]
) -> list[Encoded]:
    """A repeated column at each visit that measured it. At the last, it may be the outcome."""
    spec = people.spec
    parts: list[Encoded] = []
    for slot, cells in by_slot.items():
        label, visit = people.schedule[slot], slot - spec.starts_at_baseline
        if np.isnan(cells).all():
            people.log.note(column.name, f"nobody has it at visit {label}, so it stays empty")
            continue
        variable = replace(column, name=f"{column.name}@{label}", slot=slot)
        if column.role == "arm" and not parts:
            parts.append((variable, cells))
        elif visit < 0:
            parts.append((replace(variable, role="baseline"), cells))
        else:
            parts.append((replace(variable, role="visit", visit=visit), cells))
    if column.role == "outcome":
        last, cells = parts[-1]
        if last.role == "baseline":
            raise InputError(f"The outcome {column.name!r} has no value after the first visit.")
        parts[-1] = replace(last, role="outcome"), cells
    return parts


def _positioned(variables: list[Variable]) -> tuple[Variable, ...]:
    """The variables with their ranks in the table: the visits of a long one follow each other."""
    places = [(-1 if v.slot is None else v.slot, v.position) for v in variables]
    rank = {place: k for k, place in enumerate(sorted(places))}
    return tuple(replace(v, position=rank[at]) for v, at in zip(variables, places, strict=True))


def _layout(people: PeopleRows) -> Layout:
    spec = people.spec
    columns = tuple(name for name in people.table.columns if name in spec.named)
    columns += tuple(name for name in spec.derived if name not in columns)
    labels = people.cleaner.attrs.get("labels", {})
    layout = Layout(columns, spec.ids, {name: labels[name] for name in columns if labels.get(name)})
    if spec.long is None:
        return layout
    codes = people.cleaner.codes(spec.long.column, people.schedule)
    long = replace(spec.long, schedule=people.schedule)
    return replace(layout, long=long, visit_codes=tuple(codes))


def _with_empty_rows(schema: Schema, values: np.ndarray, people: PeopleRows) -> Layout:
    """The layout, which keeps a row for a missed visit if the table does so for most of them."""
    seen, possible = schema.attendance(values)
    has_row = people.row_at >= 0
    # Somebody who came to no visit has an empty row in any table.
    missed = possible & ~seen & seen.any(axis=1, keepdims=True)
    return replace(schema.layout, empty_rows=bool(has_row[missed].sum() > missed.sum() / 2))
