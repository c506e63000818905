"""Disclosure control: what makes a model, and so its samples, fit to share.

Every method goes through it. Rare labels and extreme values are replaced *before* the fit, so that
they cannot reach a model even through its coefficients.
"""

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE, MIN_TRIAL_SIZE
from pybridge.base.errors import MethodError, listing
from pybridge.base.notes import Note
from pybridge.privacy.extremes import replace_extremes
from pybridge.table.column_types import count_like
from pybridge.table.grid import common_grid, on_grid, recompute_related
from pybridge.trial.schema import Variable
from pybridge.trial.trial import Trial

CROWD = MIN_CELL_SIZE


def winsorize(trial: Trial) -> Trial:
    """The trial without any label or extreme value that fewer than three people have."""
    schema, values = trial.schema, trial.values.copy(order="F")
    _check_size(trial)
    variables, notes, numbers = list(schema.variables), [], []
    for j, variable in enumerate(schema.variables):
        seen = ~np.isnan(values[:, j])
        cells = values[seen, j]
        counts = np.unique(cells, return_counts=True)[1]
        if counts.max(initial=0) < MIN_CELL_SIZE and (
            variable.discrete or counts.sum() < 2 * MIN_CELL_SIZE
        ):
            variables[j] = replace(
                variable, levels=(), codes=(), arms=(), relation=None, after=None, limits=()
            )
            if not variable.discrete and variable.kind != "date" and not variable.notation:
                variables[j] = replace(variables[j], kind="continuous", minimum=None, decimals=0)
            values[:, j] = np.nan
            notes.append(Note("release", variable.name, "left empty: no value is common enough"))
        elif variable.discrete:
            variables[j], values[seen, j] = _merge_rare(variable, cells.astype(int))
            if counts.min() < MIN_CELL_SIZE:
                notes.append(Note("release", variable.name, _merged(variables[j])))
        elif variable.relation is None:
            numbers.append(j)
    guessed = _guessed_counts(trial, variables, numbers)
    _coarsen(variables, values, numbers)
    flags = [variables[j].levels for j in schema.having("event", "outcome")]
    events = tuple(label for label in schema.events if any(label in levels for levels in flags))
    schema = replace(schema, variables=tuple(variables), events=events)
    replace_extremes(schema, values, numbers)
    recompute_related(schema, values)  # or else a derived number would keep an extreme
    for visits in guessed:
        cells = values[:, visits]
        if not variables[visits[0]].decimals and count_like(cells[~np.isnan(cells)]):
            for j in visits:
                floor = max(variables[j].minimum or 0.0, 0.0)
                variables[j] = replace(variables[j], kind="count", minimum=floor)
    schema = replace(schema, variables=tuple(variables))
    released = Trial.from_values(schema, values, tuple(notes))
    released.times = trial.times  # a network trains on them; no model holds them
    return released


def rare_labels(trial: Trial) -> np.ndarray:
    """The baseline cells whose unordered label `winsorize` merges into another."""
    rare = np.zeros(trial.values.shape, dtype=bool)
    for j in trial.schema.having("baseline"):
        if trial.schema.variables[j].kind == "categorical":
            codes = np.nan_to_num(trial.values[:, j], nan=-1).astype(int) + 1
            rare[:, j] = (np.bincount(codes)[codes] < MIN_CELL_SIZE) & (codes > 0)
    return rare


def _guessed_counts(trial: Trial, variables: list[Variable], numbers: list[int]) -> list[list[int]]:
    """The columns that may be counts, made continuous until their extremes have no say in that."""
    columns: dict[str, list[int]] = {}
    if (spec := trial.spec) is None:
        return []
    for j in numbers:
        variable, stated = variables[j], spec.column(variables[j].column)
        if (
            not (stated.type or stated.decimals or variable.notation or variable.role == "time")
            and variable.kind != "date"
        ):
            variables[j] = replace(variable, kind="continuous", minimum=stated.bounds[0])
            columns.setdefault(variable.column, []).append(j)
    return list(columns.values())


def _coarsen(variables: list[Variable], values: np.ndarray, numbers: list[int]) -> None:
    """Give each column of numbers the precision and the detection limits that many people have."""
    columns: dict[str, list[int]] = {}
    for j in numbers:
        columns.setdefault(variables[j].column, []).append(j)
    for visits in columns.values():
        cells, first = values[:, visits], variables[visits[0]]
        limits = tuple(
            x for x in first.limits if (cells == x.substitute).any(axis=1).sum() >= MIN_CELL_SIZE
        )
        decimals, step = common_grid(cells[~np.isnan(cells) & ~first.censored(cells)], first)
        for j in visits:
            variables[j] = replace(variables[j], decimals=decimals, step=step, limits=limits or ())
            values[:, j] = on_grid(values[:, j], variables[j])
    by_name = {variable.name: variable for variable in variables}
    for j, variable in enumerate(variables):
        if variable.relation is not None and not variable.discrete:
            parents = [by_name[name] for name in variable.relation.parents]
            whole = all(float(x).is_integer() for x in variable.relation.numbers)
            if whole and not any(parent.discrete or parent.limits for parent in parents):
                needed = max(parent.decimals for parent in parents)
                variables[j] = replace(variable, decimals=min(variable.decimals, needed))


def _merged(variable: Variable) -> str:
    if len(variable.levels) == 1:
        return "under 3 people differ from the rest, so every synthetic person gets one value"
    return "labels that under 3 people have were merged"


def _check_size(trial: Trial) -> None:
    arm = trial.schema.variables[trial.schema.arm]
    if len(trial) < MIN_TRIAL_SIZE:
        raise MethodError(
            f"The trial has {len(trial)} people. A synthetic version of fewer than "
            f"{MIN_TRIAL_SIZE} would give their records away."
        )
    sizes = np.bincount(trial.values[:, trial.schema.arm].astype(int), minlength=len(arm.levels))
    if small := [
        label for label, size in zip(arm.levels, sizes, strict=True) if size < MIN_CELL_SIZE
    ]:
        raise MethodError(
            f"Column {arm.column!r}: under {MIN_CELL_SIZE} people are in arm {listing(small)}, "
            "so a synthetic version would give their records away. Leave them out, or merge arms."
        )


def _merge_rare(variable: Variable, codes: np.ndarray) -> tuple[Variable, np.ndarray]:
    """Give people with a rare label the nearest common one or, without an order, typical ones."""
    counts = np.bincount(codes, minlength=len(variable.levels))
    kept = np.flatnonzero(counts >= MIN_CELL_SIZE)
    nearest = np.abs(np.arange(len(counts))[:, None] - kept).argmin(axis=1)
    merged, rare = nearest[codes], counts[codes] < MIN_CELL_SIZE
    if variable.kind != "ordinal" and isinstance(variable.levels[0], str):
        commonest = np.argsort(-counts[kept], kind="stable")
        shares = np.cumsum(counts[kept][commonest]) / counts[kept].sum()
        merged[rare] = commonest[np.searchsorted(shares, np.linspace(0, 1, rare.sum(), False))]
    variable = variable.keeping(kept)
    if variable.relation is not None:
        numbers = tuple(float(nearest[int(code)]) for code in variable.relation.numbers)
        variable = replace(variable, relation=replace(variable.relation, numbers=numbers))
    return variable, merged
