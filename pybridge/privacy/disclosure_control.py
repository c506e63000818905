"""Disclosure control: what makes a model, and so its samples, fit to share.

Every method goes through it. Rare labels and extreme values are replaced *before* the fit, so that
they cannot reach a model even through its coefficients.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE, MIN_TRIAL_SIZE
from pybridge.base.errors import MethodError, listing
from pybridge.base.notes import Note
from pybridge.privacy.digit_preference import heaped_share
from pybridge.privacy.rule_text import without_lost_labels
from pybridge.privacy.suppression import count_levels, merge_rare_labels
from pybridge.privacy.tails import ranges
from pybridge.privacy.winsorizing import replace_extremes
from pybridge.table.column_types import count_like
from pybridge.table.dependencies import Dependencies, forgetting, refresh
from pybridge.table.grid import common_grid, on_grid
from pybridge.table.precision import significant_digits
from pybridge.table.rules import linear_form
from pybridge.trial.schema import Variable
from pybridge.trial.trial import Trial


def apply_disclosure_control(trial: Trial) -> Trial:
    """The trial with rare labels merged, numbers rounded and extremes winsorized.

    A column in which no value reaches the minimum cell size is suppressed whole. The notes say
    what was done. A trial or an arm that is too small to protect is refused.
    """
    schema, values = trial.schema, trial.values.copy(order="F")
    _check_size(trial)
    withheld = {
        v.name for v, cells in zip(schema.variables, values.T, strict=True) if _thin(v, cells)
    }
    variables, notes, numbers = list(forgetting(schema.variables, withheld)), [], []
    for j, variable in enumerate(tuple(variables)):
        seen = ~np.isnan(values[:, j])
        cells = values[seen, j]
        if variable.name in withheld:
            variables[j] = replace(variable, levels=(), codes=(), arms=(), limits=())
            if not variable.discrete and variable.kind != "date" and not variable.notation:
                variables[j] = replace(variables[j], kind="continuous", minimum=None, decimals=0)
            values[:, j] = np.nan
            notes.append(Note("release", variable.name, "left empty: no value is common enough"))
        elif variable.discrete:
            variables[j], values[seen, j] = merge_rare_labels(variable, cells.astype(int))
            if np.unique(cells, return_counts=True)[1].min() < MIN_CELL_SIZE:
                notes.append(Note("release", variable.name, _merging_message(variables[j])))
        elif variable.derived is None:
            numbers.append(j)
    variables = without_lost_labels(schema.variables, variables)
    guessed = _possible_counts(trial, variables, numbers)
    _round_to_common_precision(variables, values, numbers)
    flags = [variables[j].levels for j in schema.having("event", "outcome")]
    events = tuple(label for label in schema.events if any(label in levels for levels in flags))
    schema = replace(schema, variables=tuple(variables), events=events)
    replace_extremes(schema, values, numbers)
    _derive_again(schema.variables, values)
    for visits in guessed:
        cells = values[:, visits]
        if not variables[visits[0]].decimals and count_like(cells[~np.isnan(cells)]):
            for j in visits:
                floor = max(variables[j].minimum or 0.0, 0.0)
                variables[j] = replace(variables[j], kind="count", minimum=floor)
    schema = replace(schema, variables=tuple(variables))
    # A network trains on the actual times; no model holds them.
    return Trial.from_values(schema, values, tuple(notes), trial.times)


def _thin(variable: Variable, cells: np.ndarray) -> bool:
    """Whether no value is common enough to be released."""
    counts = np.unique(cells[~np.isnan(cells)], return_counts=True)[1]
    few = variable.discrete or counts.sum() < 2 * MIN_CELL_SIZE
    return bool(few and counts.max(initial=0) < MIN_CELL_SIZE)


def _derive_again(variables: Sequence[Variable], values: np.ndarray) -> None:
    """Compute derived values from their released parents, or they would keep the extremes.

    One that lacks a parent is kept within the range of the others.
    """
    for j in Dependencies(variables).ruled():
        variable, cells = variables[j], values[:, j]
        if variable.derived is None:
            continue
        computed = variable.derived.expression.cells(variable, variables, values)
        known = ~np.isnan(cells + computed)
        if not variable.discrete and (~np.isnan(cells) & ~known).any():
            ends = computed[known] if known.any() else ranges(cells[~np.isnan(cells)], variable)[0]
            cells[:] = np.clip(cells, np.min(ends), np.max(ends))
        cells[known] = computed[known]
    refresh(variables, values)


def _possible_counts(
    trial: Trial, variables: list[Variable], numbers: list[int]
) -> list[list[int]]:
    """The columns whose type was inferred, which are made continuous in place.

    Whether they are counts is decided again once their extremes can no longer sway that.
    """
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


def _round_to_common_precision(
    variables: list[Variable], values: np.ndarray, numbers: list[int]
) -> None:
    """Give each column of numbers the precision and the detection limits that many people have."""
    columns: dict[str, list[int]] = {}

    def others(j: int) -> np.ndarray:
        return values[:, [k for k in numbers if k != j and variables[k].derived is None]]

    for j in numbers:
        columns.setdefault(variables[j].column, []).append(j)
    for visits in columns.values():
        cells, first = values[:, visits], variables[visits[0]]
        limits = tuple(
            x for x in first.limits if (cells == x.substitute).any(axis=1).sum() >= MIN_CELL_SIZE
        )
        measured = cells[~np.isnan(cells) & ~first.censored(cells)]
        decimals, step = common_grid(measured, first)
        digits = significant_digits(measured, decimals) if first.kind != "date" else 0
        for j in visits:
            variables[j] = replace(
                variables[j], decimals=decimals, step=step, digits=digits, limits=limits or ()
            )
            values[:, j] = on_grid(values[:, j], variables[j])
            share = heaped_share(values[:, j], variables[j], partial(others, j))
            variables[j] = replace(variables[j], heaped=share)
    for j, variable in enumerate(variables):
        if linear := linear_form(variables, j):
            parents = [variables[k] for k in linear[1]]
            whole = all(float(x).is_integer() for x in (linear[0], *linear[1].values()))
            if whole and not any(parent.limits for parent in parents):
                needed = max(parent.decimals for parent in parents)
                variables[j] = replace(variable, decimals=min(variable.decimals, needed))


def _merging_message(variable: Variable) -> str:
    if len(variable.levels) == 1:
        return (
            f"under {MIN_CELL_SIZE} people differ from the rest, "
            "so every synthetic person gets one value"
        )
    return f"labels that under {MIN_CELL_SIZE} people have were merged"


def _check_size(trial: Trial) -> None:
    arm = trial.schema.variables[trial.schema.arm]
    if len(trial) < MIN_TRIAL_SIZE:
        raise MethodError(
            f"The trial has {len(trial)} people. A synthetic version of fewer than "
            f"{MIN_TRIAL_SIZE} would give their records away."
        )
    sizes = count_levels(arm, trial.values[:, trial.schema.arm])
    if small := [
        label for label, size in zip(arm.levels, sizes, strict=True) if size < MIN_CELL_SIZE
    ]:
        raise MethodError(
            f"Column {arm.column!r}: under {MIN_CELL_SIZE} people are in arm {listing(small)}, "
            "so a synthetic version would give their records away. Leave them out, or merge arms."
        )
