"""Repeated measures in a wide table, recognized by names such as score_w4 and score_w8."""

import re
from collections.abc import Iterator, Sequence

from pybridge.trial.schema import Schema, Variable

# Which digits of a name give the time: all of them; or, where some name the measurement, the last
# number (il6_w4), the first (V3.IL6), or all but the first digit (cd420); or none.
_TIME_DIGITS = (r"\d+", r"\d+(?=\D*$)", r"^(\D*)\d+", r"(?<=\d)\d+", r"^$")
_UNIT = "(?:visit|week|wk|month|mo|day|year|[vwmdyt])s?"
_TIME = rf"(?:(?<![a-z]){_UNIT}[\W_]?)?\d+(?:{_UNIT}(?![a-z]))?"
_START = r"(?<![a-z])(?:pre|bl|base|baseline)(?![a-z])"


def find_series(schema: Schema, free: Sequence[int], baseline: bool) -> dict[str, list[int]]:
    """The variables of each repeated measure, among those that are `free`.

    A series may start with a baseline variable if the `baseline` has a time of its own.
    """
    variables = schema.variables
    later = [j for j in free if variables[j].visit is not None]
    early = [j for j in free if not variables[j].follow_up] * baseline
    if schema.layout.long:
        columns = dict.fromkeys(variables[j].column for j in later)
        return {c: [j for j in early + later if variables[j].column == c] for c in columns}
    series = {}
    for members, digits in _alike(variables, later):
        first = baseline_of(variables, members[0], early, digits)
        early, members = [j for j in early if j not in first], first + members
        name = variables[members[0]].name
        if len(members) > 1:
            name += f"…{variables[members[-1]].name}"
        series[name] = members
    return series


def _alike(variables: Sequence[Variable], later: list[int]) -> Iterator[tuple[list[int], str]]:
    """Columns of one type, no two at one visit, whose names differ only in these digits."""

    def split(members: list[int], digits: str) -> list[list[int]]:
        groups: dict[tuple[str, str], list[int]] = {}
        for j in members:
            groups.setdefault(_stem(variables[j], digits), []).append(j)
        return list(groups.values())

    for members in split(later, _TIME_DIGITS[0]):
        for digits in _TIME_DIGITS:
            groups = split(members, digits)
            if all(len({variables[j].visit for j in group}) == len(group) for group in groups):
                yield from ((group, digits) for group in groups)
                break


def baseline_of(
    variables: Sequence[Variable], j: int, early: list[int], digits: str = _TIME_DIGITS[0]
) -> list[int]:
    """The one baseline variable that is named like variable j, as cd40 or bdi.pre is, or none."""
    ways = _TIME_DIGITS[_TIME_DIGITS.index(digits) : -1]
    for way in ways:
        alike = [k for k in early if _stem(variables[k], way) == _stem(variables[j], way)]
        if len(alike) == 1:
            return alike
    bare = _bare(variables[j], _TIME)
    alike = [k for k in early if _bare(variables[k], _START) == bare and bare[0]]
    return alike if len(alike) == 1 and digits == _TIME_DIGITS[0] else []


def _stem(variable: Variable, digits: str) -> tuple[str, str]:
    stem = re.sub(digits, lambda found: "".join(found.groups()) + "#", variable.column)
    return stem, _type(variable)


def _bare(variable: Variable, mark: str) -> tuple[str, str]:
    return re.sub(rf"{mark}|[\W_]", "", variable.column.lower()), _type(variable)


def _type(variable: Variable) -> str:
    return "category" if variable.discrete else "date" if variable.kind == "date" else "number"
