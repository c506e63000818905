"""The predictor matrix of chained equations: which columns predict which.

As in mice, every column predicts every other, less those that these screens take out, in this
order. Each answers a different failure, which is why each has its own threshold.

| Screen | Runs | Guards against |
|---|---|---|
| `_near_copies` | always | Two columns that only copy each other's imputations. mice's 0.999 |
| `drop_jointly_missing` | with `screen` | A chain that stays near its random start |
| `select_if_sparse` | with `screen` | Overfitted draws, under `ROWS_PER_TERM` rows a term |
| `_most_terms` | always | A model that cannot be fitted. Lenient, so that results equal mice's |
| `drop_high_leverage` | under a policy | Disclosure. It follows from the minimum cell size |
| `independent` | always | Collinearity: exact here, and by mice's tolerance at each iteration |
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Flag

import numpy as np

from pybridge.base import matrices
from pybridge.base.disclosure_policy import NO_CONTROL, DisclosurePolicy
from pybridge.base.errors import listing
from pybridge.base.notes import Note
from pybridge.engines.predictors import independent
from pybridge.engines.protocol import LEFT_OUT, Imputer
from pybridge.imputation.screening import (
    ROWS_PER_TERM,
    drop_high_leverage,
    drop_jointly_missing,
    select_if_sparse,
)

COPY = 0.999  # the correlation from which mice takes one column for a copy of another
_FEWEST_PAIRS = 8  # the rows with both values that must bear that out


@dataclass(frozen=True)
class PredictorOptions:
    """How the imputation models are set up. Columns are given by their indices in the table."""

    order: Sequence[int] | None = None  # the visit sequence, and the order of terms in each model
    include: Collection[int] = ()  # the last predictors to be screened out, as a trial's arm is
    times: Sequence[int] | None = None  # per column, when it was measured; by default all at once
    screen: bool = False  # keep only the predictors that the data can support
    policy: DisclosurePolicy = NO_CONTROL  # for imputed values that will shape a released model
    monotone: bool = False  # an incomplete column predicts only those that are visited after it


AS_MICE = PredictorOptions()


@dataclass
class PreparedColumn:
    """One column of the table that the engines get."""

    source: int  # the table's column that it is, or is made from
    cells: np.ndarray
    levels: int = 0
    ordered: bool = False
    imputer: Imputer | None = None
    predicts: bool = True
    only_for: int | None = None  # the one column that it may predict
    indicator: bool = False  # of where its source is absent; it is left out without a note


class Dropped(Flag):
    """The kinds of redundant predictor that any model went without."""

    NONE = 0
    COPY = 1  # nearly another column, which predicts in its place
    COLLINEAR = 2  # constant, or determined by others, in one model's rows


def select_predictors(
    columns: list[PreparedColumn],
    values: np.ndarray,
    absent: np.ndarray,
    names: Sequence[str],
    options: PredictorOptions,
) -> tuple[np.ndarray, list[Note], Dropped]:
    """The matrix whose [j, k] says that column k predicts column j, and a note of each omission."""
    seen, sources = ~np.isnan(values) & ~absent, np.array([column.source for column in columns])
    names = [names[source] for source in sources]
    known, have = np.where(seen, values, np.nan).T, seen.astype(float)
    correlations, pairs = np.nan_to_num(matrices.correlations(known, known)), have.T @ have
    copies = _near_copies(columns, correlations, pairs)
    notes = [
        Note("impute", names[k], f"nearly copies {names[original]!r}, which predicts in its place")
        for k, original in copies.items()
    ]
    dropped = Dropped.COPY if copies else Dropped.NONE
    complete = ~np.isnan(values).any(axis=0)
    levels = np.array([column.levels for column in columns])
    terms = np.maximum(levels - 1, 1)
    included = np.array([column.source in options.include for column in columns])
    times = np.zeros(len(columns)) if options.times is None else np.take(options.times, sources)
    rank = np.lexsort((sources, -pairs.diagonal(), times)).argsort()
    predictors = np.zeros((len(columns), len(columns)), dtype=bool)
    for j in (j for j, column in enumerate(columns) if column.imputer):
        allowed, said = predictors[j], []
        allowed[:] = [column.predicts and column.only_for in (None, j) for column in columns]
        for k, original in copies.items():  # a copy helps only where its original is missing
            allowed[k] &= original == j and seen[~seen[:, j], k].mean() >= 0.5
        allowed[j] = False
        if options.monotone:
            allowed[j:] &= complete[j:]

        strength = np.where(included, np.inf, np.abs(correlations[j]))
        if options.screen or options.policy.enabled:
            observed = values.T.compress(seen[:, j], axis=1).T
        if options.screen:
            drop_jointly_missing(allowed, j, seen, rank)
            if select_if_sparse(allowed, j, observed, terms, strength, columns[j].levels):
                said.append(
                    "has too few values for every predictor; it uses those that clearly help"
                )
        most = _most_terms(int(pairs[j, j]), terms[allowed].sum())
        if terms[allowed].sum() > most:
            z_scores = np.where(included, np.inf, np.abs(correlations[j]) * np.sqrt(pairs[j]))
            keep_most_correlated(allowed, z_scores, terms, most)
            said.append(
                f"has too few values for every predictor; it uses the {allowed.sum()} closest"
            )
        if options.policy.enabled and drop_high_leverage(allowed, observed, levels, included):
            said.append("left out predictors that rest on one or two people")

        # Rounding would decide which of several collinear columns goes, differently in each engine.
        collinear = _collinear(values, seen[:, j], allowed & complete)
        allowed[collinear] = False
        # A column that exists in some arms only cannot use every arm's term, which needs no note.
        if included[collinear].any() and len(
            _collinear(values, ~absent[:, j], included & complete)
        ):
            collinear = collinear[~included[collinear]]
        if lost := dict.fromkeys(names[k] for k in collinear if not columns[k].indicator):
            said.append(f"{LEFT_OUT} {listing(lost)}")
            dropped |= Dropped.COLLINEAR
        notes += [Note("impute", names[j], message) for message in said]
    return predictors, notes, dropped


def _collinear(values: np.ndarray, rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The indices of the candidates that are constant on these rows, or that others determine."""
    indices = np.flatnonzero(candidates)
    x = values.T[indices].compress(rows, axis=1)
    x -= x.mean(axis=1, keepdims=True)
    return np.delete(indices, independent(x @ x.T / (x.shape[1] - 1)))


def _most_terms(rows: int, wanted: int) -> int:
    """How many terms a model may have, when it is fitted to this many rows.

    Each term needs two rows. A model of over 100 terms, with under ten rows for each, is also slow
    and nearly collinear, so it is cut to 40, or to one per twenty rows.
    """
    wide = wanted > max(100, rows // ROWS_PER_TERM)
    return min(rows // 2, max(40, rows // (2 * ROWS_PER_TERM)) if wide else wanted)


def _near_copies(
    columns: list[PreparedColumn], correlations: np.ndarray, pairs: np.ndarray
) -> dict[int, int]:
    """Each column that nearly copies a better observed one, with that one."""
    counts = pairs.diagonal()
    enough = pairs >= np.maximum(np.minimum.outer(counts, counts) / 2, _FEWEST_PAIRS)
    eligible = np.array([c.predicts and not c.indicator and c.only_for is None for c in columns])
    alike = (np.abs(correlations) >= COPY) & enough & np.outer(eligible, eligible)
    np.fill_diagonal(alike, False)
    copies: dict[int, int] = {}
    originals: list[int] = []
    for k in sorted(np.flatnonzero(alike.any(axis=0)).tolist(), key=lambda k: -counts[k]):
        if earlier := [original for original in originals if alike[k, original]]:
            copies[k] = earlier[0]
        else:
            originals.append(k)
    return copies


def keep_most_correlated(
    allowed: np.ndarray, strength: np.ndarray, terms: np.ndarray, most: int
) -> None:
    """Screen by marginal correlation, in place: keep the strongest that fit into `most` terms."""
    for k in matrices.descending_order(strength):
        allowed[k] &= terms[k] <= most
        most -= terms[k] * allowed[k]
