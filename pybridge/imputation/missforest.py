"""missForest (Stekhoven and Bühlmann 2012): single imputation by random forests' predictions.

It runs in Python, whichever engine fits the analysis.
"""

import numpy as np

from pybridge.engines.protocol import Chains, Draws
from pybridge.engines.python.trees import Forest
from pybridge.imputation.chained_equations import Imputations, run_sampler
from pybridge.imputation.predictor_selection import AS_MICE, PredictorOptions
from pybridge.table.table import Table

_TREES = 100


def missforest(
    table: Table, *, iterations: int = 10, seed: int, options: PredictorOptions = AS_MICE
) -> Imputations:
    """One completed table, after at most `iterations` passes over the incomplete columns."""
    if table.missing.any(axis=0).sum() == 1:  # then no pass depends on the one before
        iterations = 1
    return run_sampler(table, _iterate, 1, iterations, seed, None, options)


def _iterate(chains: Chains, m: int, iterations: int, seed: int) -> Draws:
    """From means and modes, predict each column in turn, until the changes stop shrinking."""
    rng, missing = np.random.default_rng(seed), np.isnan(chains.values)
    targets = sorted(
        np.flatnonzero(missing.any(axis=0)).tolist(), key=lambda j: missing[:, j].sum()
    )
    table = chains.values.copy(order="F")
    for j in targets:
        seen = table[~missing[:, j] & ~chains.absent[:, j], j]
        mode = np.bincount(seen.astype(int)).argmax() if chains.levels[j] else None
        table[missing[:, j], j] = seen.mean() if mode is None else mode

    change = np.full(2, np.inf)
    for _ in range(iterations):
        before, earlier = table.copy(order="F"), change
        for j in targets:
            table[missing[:, j], j] = _predict(chains, table, j, missing[:, j], rng)
        change = _change(chains, targets, before, table)
        if not (change < earlier).any():
            table = before
            break
    return Draws({j: np.tile(table[missing[:, j], j], (m, 1)) for j in targets})


def _predict(
    chains: Chains, table: np.ndarray, j: int, missing: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The forest's mean, or its trees' majority vote."""
    donors, levels = np.flatnonzero(~missing & ~chains.absent[:, j]), chains.levels[j]
    x = [np.empty((0, len(table)))]
    for k in np.flatnonzero(chains.predictors[j]):
        unordered = chains.levels[k] > 2 and not chains.ordered[k]
        x.append(table[:, k] == np.arange(chains.levels[k])[:, None] if unordered else table.T[[k]])
    values = table[donors, j]
    responses = values == np.arange(levels)[:, None] if levels else values[None]
    forest = Forest(np.concatenate(x), donors, values, levels)
    total = forest.votes(responses, np.flatnonzero(missing), _TREES, rng)
    return total.argmax(axis=0) if levels else total[0] / _TREES


def _change(
    chains: Chains, targets: list[int], before: np.ndarray, after: np.ndarray
) -> np.ndarray:
    """For the stopping rule: the numbers' squared changes, and the count of changed categories."""
    moved = np.zeros(2)
    for j in targets:
        change = after[:, j] - before[:, j]
        if chains.levels[j]:
            moved[1] += np.count_nonzero(change)
        else:
            moved[0] += change @ change
    return moved
