"""Which columns predict which, in chained equations: all the others, wherever the data allow."""

from dataclasses import dataclass

import numpy as np

from pybridge.base import matrices
from pybridge.base.disclosure_policy import DisclosurePolicy
from pybridge.base.errors import listing
from pybridge.base.notes import Note
from pybridge.engines.predictors import independent
from pybridge.engines.protocol import LEFT_OUT
from pybridge.imputation import screening as restraint
from pybridge.missingness.response_models import time_points
from pybridge.trial.schema import Schema

_COPY = 0.999  # the correlation from which mice takes one column for a copy of another
_WITNESSES = 8  # the people with both values who must bear that out


@dataclass
class PreparedColumn:
    """One column of the prepared table."""

    variable: int  # the trial's variable that it is, or is made from
    cells: np.ndarray
    levels: int = 0
    ordered: bool = False
    imputer: str = ""
    predicts: bool = True
    only_for: int | None = None  # the one column that it may predict
    marks: bool = False  # it says where its variable is absent, and is left out without a note


def select_predictors(
    columns: list[PreparedColumn],
    values: np.ndarray,
    absent: np.ndarray,
    schema: Schema,
    sparing: bool,
    policy: DisclosurePolicy,
) -> tuple[np.ndarray, list[Note]]:
    """The matrix whose [j, k] says that column k predicts column j, and a note of each omission."""
    seen, names = ~np.isnan(values) & ~absent, schema.names
    known, have = np.where(seen, values, np.nan).T, seen.astype(float)
    correlations, pairs = np.nan_to_num(matrices.correlations(known, known)), have.T @ have
    copies = _copies(columns, correlations, pairs)
    notes = [
        Note(
            "impute",
            names[columns[k].variable],
            f"nearly copies {names[columns[original].variable]!r}, which predicts in its place",
        )
        for k, original in copies.items()
    ]
    complete = ~np.isnan(values).any(axis=0)
    terms = np.array([max(column.levels - 1, 1) for column in columns])
    arm = np.array([column.variable == schema.arm for column in columns])
    levels = np.array([column.levels for column in columns])
    owners = np.array([column.variable for column in columns])
    rank = np.lexsort((owners, -pairs.diagonal(), time_points(schema)[owners])).argsort()
    predictors = np.zeros((len(columns), len(columns)), dtype=bool)
    for j in (j for j, column in enumerate(columns) if column.imputer):
        allowed = predictors[j]
        allowed[:] = [column.predicts and column.only_for in (None, j) for column in columns]
        for k, original in copies.items():  # a copy helps only where its original is missing
            allowed[k] &= original == j and seen[~seen[:, j], k].mean() >= 0.5
        allowed[j] = False

        name, donors = names[columns[j].variable], values[seen[:, j]]
        if sparing:
            restraint.drop_later_companions(allowed, j, seen, rank)
            closeness = np.where(arm, np.inf, np.abs(correlations[j]))
            if restraint.select_if_thin(allowed, j, donors, terms, closeness, columns[j].levels):
                message = "has too few values for every predictor; it uses those that clearly help"
                notes.append(Note("impute", name, message))
        room = _room(int(pairs[j, j]), terms[allowed].sum())
        if terms[allowed].sum() > room:
            strength = np.where(arm, np.inf, np.abs(correlations[j]) * np.sqrt(pairs[j]))
            _keep_strongest(allowed, strength, terms, room)
            message = f"has too few values for every predictor; it uses the {allowed.sum()} closest"
            notes.append(Note("impute", name, message))
        if policy.enabled and restraint.drop_telling(allowed, donors, levels, arm):
            notes.append(Note("impute", name, "left out predictors that rest on one or two people"))

        # Rounding would decide which of several dependent columns goes, differently in each engine.
        fixed = np.flatnonzero(allowed & complete)
        donors = values.T[fixed][:, seen[:, j]]
        donors -= donors.mean(axis=1, keepdims=True)
        dependent = np.delete(fixed, independent(donors @ donors.T / (pairs[j, j] - 1)))
        allowed[dependent] = False
        expected = arm & (schema.variables[columns[j].variable].arms is not None)
        worth_a_note = [k for k in dependent if not columns[k].marks and not expected[k]]
        if lost := dict.fromkeys(names[columns[k].variable] for k in worth_a_note):
            notes.append(Note("impute", name, f"{LEFT_OUT} {listing(lost)}"))
    return predictors, notes


def _room(donors: int, wanted: int) -> int:
    """How many design columns a model may have.

    Each needs two donors. A model of over 100, with under ten donors for each, is also slow and
    nearly collinear, so it is cut to 40, or one per twenty donors.
    """
    wide = wanted > max(100, donors // 10)
    return min(donors // 2, max(40, donors // 20) if wide else wanted)


def _copies(
    columns: list[PreparedColumn], correlations: np.ndarray, pairs: np.ndarray
) -> dict[int, int]:
    """Each column that nearly copies a better observed one, with that one."""
    counts = pairs.diagonal()
    enough = pairs >= np.maximum(np.minimum.outer(counts, counts) / 2, _WITNESSES)
    eligible = np.array([c.predicts and not c.marks and c.only_for is None for c in columns])
    alike = (np.abs(correlations) >= _COPY) & enough & np.outer(eligible, eligible)
    np.fill_diagonal(alike, False)
    copies: dict[int, int] = {}
    originals: list[int] = []
    for k in sorted(np.flatnonzero(alike.any(axis=0)).tolist(), key=lambda k: -counts[k]):
        if earlier := [original for original in originals if alike[k, original]]:
            copies[k] = earlier[0]
        else:
            originals.append(k)
    return copies


def _keep_strongest(
    allowed: np.ndarray, strength: np.ndarray, terms: np.ndarray, room: int
) -> None:
    for k in matrices.strongest_first(strength):
        allowed[k] &= terms[k] <= room
        room -= terms[k] * allowed[k]
