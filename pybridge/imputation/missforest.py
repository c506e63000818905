"""missForest (Stekhoven and Bühlmann 2012): one table of random forests' best guesses.

It runs in Python on either engine.
"""

import numpy as np

from pybridge.engines.protocol import Chains, Draws
from pybridge.engines.python import PythonEngine
from pybridge.engines.python.trees import Forest

_TREES = 100


class MissForest(PythonEngine):
    """The Python engine, with missForest in place of chained equations."""

    def impute(self, chains: Chains, m: int, iterations: int, seed: int) -> Draws:
        """One table, m times over."""
        cells = _fill(chains, iterations, seed)
        return Draws({j: np.tile(guesses, (m, 1)) for j, guesses in cells.items()})


def _fill(chains: Chains, rounds: int, seed: int) -> dict[int, np.ndarray]:
    """From means and modes, predict each column in turn, until a round moves more than the last."""
    rng, gaps = np.random.default_rng(seed), np.isnan(chains.values)
    targets = sorted(np.flatnonzero(gaps.any(axis=0)).tolist(), key=lambda j: gaps[:, j].sum())
    table = chains.values.copy(order="F")
    for j in targets:
        seen = table[~gaps[:, j] & ~chains.absent[:, j], j]
        commonest = np.bincount(seen.astype(int)).argmax() if chains.levels[j] else None
        table[gaps[:, j], j] = seen.mean() if commonest is None else commonest

    moved = np.full(2, np.inf)
    for _ in range(rounds):
        before, earlier = table.copy(order="F"), moved
        for j in targets:
            table[gaps[:, j], j] = _predict(chains, table, j, gaps[:, j], rng)
        moved = _movement(chains, targets, before, table)
        if not (moved < earlier).any():
            table = before
            break
    return {j: table[gaps[:, j], j] for j in targets}


def _predict(
    chains: Chains, table: np.ndarray, j: int, gaps: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The forest's mean, or its trees' commonest vote."""
    donors, levels = np.flatnonzero(~gaps & ~chains.absent[:, j]), chains.levels[j]
    x = [np.empty((0, len(table)))]
    for k in np.flatnonzero(chains.predictors[j]):
        unordered = chains.levels[k] > 2 and not chains.ordered[k]
        x.append(table[:, k] == np.arange(chains.levels[k])[:, None] if unordered else table.T[[k]])
    values = table[donors, j]
    responses = values == np.arange(levels)[:, None] if levels else values[None]
    grove = Forest(np.concatenate(x), donors, values, levels)
    total = grove.votes(responses, np.flatnonzero(gaps), _TREES, rng)
    return total.argmax(axis=0) if levels else total[0] / _TREES


def _movement(
    chains: Chains, targets: list[int], before: np.ndarray, after: np.ndarray
) -> np.ndarray:
    """How far a round moved the numbers, in the engines' common scale, and the categories."""
    moved = np.zeros(2)
    for j in targets:
        change = after[:, j] - before[:, j]
        if chains.levels[j]:
            moved[1] += np.count_nonzero(change)
        else:
            moved[0] += change @ change
    return moved
