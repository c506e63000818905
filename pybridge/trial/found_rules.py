"""The search for rules in a trial: what its design allows, and a long table's pooled visits."""

from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from pybridge.base.errors import InputError
from pybridge.base.notes import Note
from pybridge.table.column import Rule
from pybridge.table.rule_search import Roles, find_rules
from pybridge.table.rules import (
    Form,
    all_rules,
    broken,
    check_no_cycle,
    found_note,
    with_rule,
    without_rules,
)
from pybridge.trial.rules import VisitNames, generalized, instances
from pybridge.trial.schema import Schema, Variable
from pybridge.trial.spec import Spec

_MAX_ROWS = 50_000  # of pooled visits; of a longer table, a sample of people is searched


def with_found_rules(
    schema: Schema, values: np.ndarray, spec: Spec, collinear: bool = False
) -> Schema:
    """The schema with its stated rules and those that a new search finds."""
    schema = replace(schema, variables=tuple(map(_stated_only, schema.variables)))
    variables = schema.variables
    excluded = {j for j, v in enumerate(variables) if not spec.column(v.column).find_rules}
    measures = {variables[j].column for j in schema.having("outcome", "time", "event")}
    timed = {k for pair in schema.times_to_event.items() for k in pair}

    def admits(form: Form, own: Collection[int]) -> bool:
        """What holds within one visit is judged on all visits together, unless it is planned."""
        slots = {variables[j].slot for j in own} - {None}
        return form == "derived" or len(slots) != 1 or all(variables[j].kind == "date" for j in own)

    roles = Roles(
        times=[_time(schema, v) for v in variables],
        arm=schema.arm,
        modelled={*timed, *schema.having("cluster"), *schema.of_column(spec.arm)},
        outcomes={*timed, *(j for j, v in enumerate(variables) if v.column in measures)},
        excluded=excluded,
        absent=np.isnan(values) & schema.impossible(values),
        admits=admits,
    )
    if schema.layout.long:
        variables = _with_rules_of_every_visit(schema, values, roles, collinear)
    return replace(schema, variables=find_rules(variables, values, roles, collinear))


def notes_on_found_rules(schema: Schema) -> tuple[Note, ...]:
    """A note for each found rule; one for all the visits at which it holds."""
    return tuple(found_note(*rule) for rule, _ in generalized(schema))[::-1]


def _stated_only(variable: Variable) -> Variable:
    stated = without_rules(variable)
    for _, form, rule in all_rules([variable]):
        stated = stated if rule.found else with_rule(stated, form, rule)
    return stated


def _time(schema: Schema, variable: Variable) -> float:
    if not variable.follow_up:
        return 0
    return 1 + (len(schema.variables) if variable.visit is None else variable.visit)


def _with_rules_of_every_visit(
    schema: Schema, values: np.ndarray, roles: Roles, collinear: bool
) -> tuple[Variable, ...]:
    """The variables with the rules of a table that has a row per person and visit."""
    variables = list(schema.variables)
    names = VisitNames(variables, schema.layout.schedule)
    columns, cells, stacked = _stacked(schema, values, roles, names)
    for c, form, rule in all_rules(find_rules(columns, cells, stacked, collinear)):
        if not rule.found:
            continue
        trying = list(variables)
        try:
            for j, own in instances(trying, names, form, columns[c].column, rule.text):
                slips = int(broken(trying, values, j, form, own).sum())
                if own.text not in (other.text for other in trying[j].rules):
                    trying[j] = with_rule(trying[j], form, Rule(own.text, True, slips))
            check_no_cycle(trying)
        except InputError:  # it would go round in a circle with a stated rule
            continue
        variables = trying
    return tuple(variables)


def _stacked(
    schema: Schema, values: np.ndarray, roles: Roles, names: VisitNames
) -> tuple[list[Variable], np.ndarray, Roles]:
    """The attended visits as rows: the repeated columns, and each person's baseline beside them."""
    variables = schema.variables
    attended = schema.attendance(values)[0]
    attended[np.random.default_rng(0).random(len(values)) * attended.sum() > _MAX_ROWS] = False
    person, slot = np.nonzero(attended)
    sources, columns, cells, absent = [], [], [], []
    for j, variable in enumerate(variables):
        if not variable.follow_up:
            name = variable.name if variable.slot is None else f"{variable.column}@baseline"
            sources.append(j)
            columns.append(replace(without_rules(variable), name=name))
            cells.append(values[person, j])
            absent.append(np.zeros(len(person), bool))
    static = len(columns)
    taken = set()
    for name in names.visits:
        own = schema.of_column(name)
        grid, lacking = np.full((2, len(values), len(names.schedule)), np.nan)
        for j in own:
            grid[:, variables[j].slot] = values[:, j]
            lacking[:, variables[j].slot] = schema.impossible(values, j)
        if all(np.fmin.reduce(values[:, j]) == np.fmax.reduce(values[:, j]) for j in own):
            continue  # it describes the visit, and not the person
        if any(variables[j].derived or variables[j].when for j in own):
            taken.add(len(columns))
        sources.append(own[-1])
        columns.append(replace(without_rules(variables[own[-1]]), name=name))
        cells.append(grid[person, slot])
        absent.append(lacking[person, slot] != 0)

    def among(chosen: Collection[int]) -> set[int]:
        return {k for k, j in enumerate(sources) if j in chosen}

    def admits(form: Form, own: Collection[int]) -> bool:
        """A row rule between a column and its own baseline holds trivially at the first visit."""
        measures = {columns[k].column for k in own}
        return max(own) >= static and (form == "derived" or len(measures) == len(own))

    stacked = Roles(
        times=[float(k >= static) for k in range(len(columns))],
        arm=next(iter(among([schema.arm])), None),
        modelled={*range(static), *among(roles.modelled), *taken},
        outcomes={*range(static), *among(roles.outcomes), *taken},
        excluded=among(roles.excluded),
        absent=np.column_stack(absent) & np.isnan(table := np.column_stack(cells)),
        person=person,
        admits=admits,
    )
    return columns, table, stacked
