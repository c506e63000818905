"""The repeated measurements of an endpoint: which variables they are, and which visit counts."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.covariates import baseline_by_name
from pybridge.analysis.longitudinal.results import AVERAGE
from pybridge.base.errors import InputError, choose, listing
from pybridge.table.labels import matcher, words
from pybridge.table.rules import linear_form
from pybridge.trial.schema import Schema, Variable
from pybridge.trial.series import baseline_of, find_series

_BASELINE = ("base", "basval", "baseline")
_CHANGE = {"change", "chg", "pchg"}
SCORES = ("continuous", "count", "ordinal")  # the kinds of variable that an MMRM takes


def series_of(context: AnalysisContext) -> list[int]:
    """The endpoint's variable at each visit after baseline, in time order."""
    schema, j = context.trial.schema, context.endpoint.variable
    later = [k for k in schema.having("visit") if schema.variables[k].visit is not None]
    later += schema.having("outcome")
    if j not in later:
        return [j]
    if context.options.visits:
        return sorted({j, *named_visits(schema, context.options.visits, later)})
    if schema.layout.long:
        return [k for k in later if schema.variables[k].column == schema.variables[j].column]
    # By names alone: a score with few values may be ordinal at one visit and not at the next.
    variables = [
        replace(v, visit=schema.visit_of(k), kind="continuous" if v.numbered else v.kind)
        for k, v in enumerate(schema.variables)
    ]
    named = find_series(replace(schema, variables=tuple(variables)), later, baseline=False)
    series = next(members for members in named.values() if j in members)
    numbers = [k for k in later if _is_score(schema, k)]
    if len(series) == 1 and j in numbers and len(numbers) > 1:
        if len({schema.visit_of(k) for k in numbers}) == len(numbers):
            names = listing(schema.names[k] for k in numbers)
            context.note(f"took {names} for one measure; name the visits if they are not")
            return numbers
        context.note("no other visit is named like it; name the visits", schema.names[j])
    return series


def named_visits(schema: Schema, names: Sequence[str], among: Sequence[int]) -> list[int]:
    """Variables by their names or, in a long table, by the labels of their visits."""
    known = {schema.variables[j].name: j for j in among}
    find = matcher([visit_label(schema, j) for j in among])
    columns = len({schema.variables[j].column for j in among})
    return [
        among[k] if columns == 1 and (k := find(name)) is not None else choose("visit", name, known)
        for name in names
    ]


def visit_label(schema: Schema, j: int) -> str:
    """A long table's label of the visit, or a wide table's column."""
    variable, long = schema.variables[j], schema.layout.long
    return variable.name if variable.slot is None or not long else str(long.schedule[variable.slot])


def primary_visits(context: AnalysisContext, series: Sequence[int]) -> list[int]:
    """The variables whose mean is the primary outcome: the endpoint's alone, or an average's."""
    average = context.options.average
    if isinstance(average, bool):
        return list(series) if average else [context.endpoint.variable]
    return sorted(set(named_visits(context.trial.schema, average, series)))


def primary_label(context: AnalysisContext) -> str:
    """The label of the primary visit, or of an average."""
    primary = primary_visits(context, series_of(context))
    return AVERAGE if len(primary) > 1 else visit_label(context.trial.schema, primary[0])


def baseline_variable(context: AnalysisContext, series: Sequence[int]) -> int:
    """The measure at baseline: the column that `change` names, or the one named like the series."""
    schema, change = context.trial.schema, context.options.change
    baseline, first = schema.having("baseline"), schema.variables[series[0]]
    if isinstance(change, str):
        found = [choose("baseline column", change, baseline_by_name(schema))]
    else:
        found = [j for j in baseline if schema.variables[j].column == first.column]
        found = found or baseline_of(schema.variables, series[0], baseline)
        found = found or [j for j in baseline if schema.variables[j].column.lower() in _BASELINE]
    if not found or not _is_score(schema, found[0]):
        raise InputError(
            f"It is not plain which number is {first.column!r} at baseline. Name that column as "
            "`change`."
        )
    return found[0]


def is_change(schema: Schema, j: int, baseline: int) -> bool:
    """Whether a variable is itself the change from that baseline: by its formula, or its name."""
    names = [{*words(schema.variables[k].column)} & _CHANGE for k in (j, baseline)]
    if form := linear_form(schema.variables, j):
        return sorted(form[1].values()) == [-1, 1] and baseline in form[1]
    return bool(names[0] and not names[1])


def scores(schema: Schema, values: np.ndarray, variables: Sequence[int]) -> np.ndarray:
    """These variables as numbers on one scale: (people, variables)."""
    return np.column_stack([schema.variables[j].numbers(values[:, j]) for j in variables])


def as_cells(variable: Variable, numbers: np.ndarray) -> np.ndarray:
    """The inverse of `scores`, which takes the nearest level of a variable that has levels."""
    if not variable.discrete:
        return numbers
    return np.abs(numbers[:, None] - variable.numbers(np.arange(len(variable.levels)))).argmin(
        axis=1
    )


def check_scale(context: AnalysisContext, series: Sequence[int]) -> None:
    """Refuse visits that are not one number, or levels that are not one apart."""
    schema = context.trial.schema
    own = schema.variables[context.endpoint.variable]
    for variable in (schema.variables[j] for j in series):
        labelled = any(v.discrete and not v.numbered for v in (own, variable))
        if variable.kind in ("categorical", "date") or (labelled and variable.levels != own.levels):
            raise InputError(
                f"{variable.name!r} is not a score on the scale of {own.name!r}. State their "
                "`type` and `levels` in the spec, or name other visits."
            )
    if own.numbered and (np.diff(np.array(own.levels, float)) != 1).any():
        raise InputError(
            f"The levels of {own.name!r} are not one apart. To analyse them as numbers, give it "
            'type = "continuous" in the spec.'
        )


def _is_score(schema: Schema, j: int) -> bool:
    return schema.variables[j].kind in SCORES
