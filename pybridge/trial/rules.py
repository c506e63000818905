"""A spec's rules as those of a trial's variables, and back again.

A spec names columns. In a long table, a rule on repeated columns holds at each visit, and
`score@12`, `score@baseline` and `score@previous` are the values at other visits.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from pybridge.base.errors import InputError, located, suggest
from pybridge.table.column import Rule
from pybridge.table.expressions import parse, quote
from pybridge.table.labels import key, matcher
from pybridge.table.reading_log import ReadingLog
from pybridge.table.rules import Form, all_rules, holder, parents_of, with_rule
from pybridge.table.spec import Label
from pybridge.table.stated_rules import counting_slips
from pybridge.trial.schema import Schema, Variable
from pybridge.trial.spec import Spec


class SpecRule(NamedTuple):
    """A rule as a spec states it."""

    form: Form
    column: str  # empty for a row rule
    text: str
    slips: int  # the real rows that break it


class VisitNames:
    """The variables that an expression's names stand for, at each visit of a long table."""

    def __init__(self, variables: Sequence[Variable], schedule: Sequence[Label]) -> None:
        self.schedule = schedule
        self.visits: dict[str, dict[int, str]] = {}  # per repeated column, its variable by slot
        for v in variables:
            if v.slot is not None:
                self.visits.setdefault(v.column, {})[v.slot] = v.name
        self.single = {v.name for v in variables if v.slot is None}

    def varies(self, text: str) -> bool:
        """Whether an expression has a value per visit."""
        return any(n in self.visits or n.endswith("@previous") for n in parse(text).names)

    def at(self, text: str, slot: int | None) -> str | None:
        """The expression at one visit, or None if a column that it names is not measured there."""
        names = {name: self._variable(name, slot) for name in parse(text).names}
        found = {name: variable for name, variable in names.items() if variable is not None}
        return parse(text).renamed(found) if len(found) == len(names) else None

    def _variable(self, name: str, slot: int | None) -> str | None:
        if name in self.visits:
            if slot is None:
                example = quote(self.visits[name][max(self.visits[name])])
                raise InputError(f"{name!r} has a value per visit. Name one, as in {example}.")
            return self.visits[name].get(slot)
        column, _, visit = name.rpartition("@")
        if name in self.single or column not in self.visits:
            return name
        slots = self.visits[column]
        if (stated := matcher(self.schedule)(visit)) is not None:
            return slots.get(stated)
        if key(visit) == "baseline":
            return slots[min(slots)]
        if key(visit) == "previous":
            return slots.get(max((s for s in slots if s < (slot or 0)), default=-1))
        choices = [*self.schedule, "baseline", "previous"]
        raise InputError(f"{name!r} names no visit. {suggest(visit, choices)}")


def with_stated_rules(schema: Schema, values: np.ndarray, spec: Spec, log: ReadingLog) -> Schema:
    """The schema with the spec's formulas, conditions and row rules, each with its slips."""
    variables = list(schema.variables)
    names = VisitNames(variables, schema.layout.schedule)
    for where, form, column, text in spec.stated_rules():
        with log.collecting(), located(where):
            for j, rule in instances(variables, names, form, column, text):
                _check(variables, j, form, rule)
                variables[j] = with_rule(variables[j], form, rule)
    log.raise_problems()
    for j, variable in enumerate(variables):
        if (k := _preceding(schema, values, j, spec)) is not None:
            rule = Rule(f"{quote(variables[k].name)} <= {quote(variable.name)}")
            variables[j] = replace(variable, rules=(rule, *variable.rules))
    return replace(schema, variables=counting_slips(variables, values, log))


def instances(
    variables: Sequence[Variable], names: VisitNames, form: Form, column: str, text: str
) -> Iterator[tuple[int, Rule]]:
    """A stated rule at each visit where it applies, with the variable that holds it."""
    if form != "rule":
        places = [(j, v.slot) for j, v in enumerate(variables) if v.column == column]
    else:
        slots = range(len(names.schedule)) if names.varies(text) else [None]
        places = [(-1, slot) for slot in slots]
    texts = [(j, found) for j, slot in places if (found := names.at(text, slot)) is not None]
    if not texts:
        raise InputError(f'In "{text}": no visit has all the columns that it names.')
    for j, found in texts:
        parse(found).check(variables, condition=form != "derived")
        yield (holder(variables, Rule(found)) if j < 0 else j), Rule(found)


def _check(variables: Sequence[Variable], j: int, form: Form, rule: Rule) -> None:
    variable = variables[j]
    if form == "derived":
        rule.expression.cells(variable, variables, np.empty((0, len(variables))))
    later = [variables[k].name for k in parents_of(variables, rule) if variables[k].follow_up]
    if form != "rule" and later and variable.role == "baseline":
        raise InputError(
            f"{variable.name!r} is a baseline value, but {later[0]!r} is measured after the arm "
            "is given. Move one of them."
        )


def _preceding(schema: Schema, values: np.ndarray, j: int, spec: Spec) -> int | None:
    """The variable that this one is never below: its `after`, or the previous visit's time."""
    variable = schema.variables[j]
    stated = spec.column(variable.column).after
    clock = spec.long and variable.column == spec.long.time and not variable.discrete
    if stated is None and not clock:
        return None
    k = max((k for k in schema.of_column(stated or variable.column) if k < j), default=None)
    if stated is None or (k is None and stated == variable.column):
        return None if k is None or (values[:, j] < values[:, k]).any() else k
    if k is None or variable.discrete or schema.variables[k].discrete:
        raise InputError(
            f"[columns] {variable.column}: `after` needs two columns of numbers or dates, with "
            f"{stated!r} named earlier in the spec."
        )
    return k


def as_spec_keys(schema: Schema) -> list[SpecRule]:
    """A schema's found rules as a spec would state them, in the names of the user's columns.

    One that holds at every visit of a long table is stated once. A formula or a condition that
    holds only at some cannot be stated, and is left out.
    """
    return [rule for rule, statable in generalized(schema) if statable][::-1]


def generalized(schema: Schema) -> Iterator[tuple[SpecRule, bool]]:
    """Each found rule in its most general form, and whether a spec states it.

    The last visits come first, as at the first one a value and its baseline are the same.
    """
    variables = schema.variables
    names = VisitNames(variables, schema.layout.schedule)
    left = {(j, form, r.text): r.slips for j, form, r in all_rules(variables) if r.found}
    while left:
        j, form, text = first = next(reversed(left))
        column = "" if form == "rule" else variables[j].column
        slots = [variables[k].slot for k in (j, *parents_of(variables, Rule(text)))]
        slot = max((s for s in slots if s is not None), default=None)
        for general in _generalizations(variables, names, slot, text):
            if column and variables[j].slot is None and general != text:
                continue
            held = [
                (k, form, r.text) for k, r in instances(variables, names, form, column, general)
            ]
            if first in held and all(each in left for each in held):
                yield SpecRule(form, column, general, sum(map(left.pop, held))), True
                break
        else:
            yield SpecRule(form, variables[j].name, text, left.pop(first)), False


def _generalizations(
    variables: Sequence[Variable], names: VisitNames, slot: int | None, text: str
) -> Iterator[str]:
    """The ways to write a variable's rule in terms of columns, the most general first."""
    expression = parse(text)
    repeated = [v for v in variables if v.name in expression.names and v.slot is not None]
    own = {v.name: v.column for v in repeated if v.slot == slot}
    for other in ("baseline", "previous") if own else ():
        relative = {v.name: f"{v.column}@{other}" for v in repeated}
        general = expression.renamed(relative | own)
        if names.at(general, slot) == text:
            yield general
    yield expression.renamed(own)
    yield text
