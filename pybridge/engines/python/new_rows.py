"""Imputation of new rows by the models of a finished chain, which the new rows never change."""

from dataclasses import replace

import numpy as np
from pandas.util import hash_array

from pybridge.base.seeds import derive
from pybridge.engines.protocol import Chains
from pybridge.engines.python.chained import fitter
from pybridge.engines.python.collinearity import usable
from pybridge.engines.python.design import ChainDesign
from pybridge.engines.python.regression_imputers import RandomDraw
from pybridge.engines.python.stream import seeded
from pybridge.engines.python.target import ColumnModel


class FinishedChain:
    """One model per column, fitted to one completed table when a new row first needs it."""

    def __init__(self, chains: Chains, completed: np.ndarray, seed: int) -> None:
        """`chains` has an imputer for every column that a new row may lack."""
        self.chains, self.completed, self.seed = chains, completed, seed
        self.models: dict[int, ColumnModel] = {}

    def impute(self, values: np.ndarray, iterations: int, seed: int) -> np.ndarray:
        """The new rows, completed by chained equations with these fixed models.

        A row's random numbers are hashes of its cells and the seed, so it is imputed alike in any
        company.
        """
        chains, values = self.chains, values.copy()
        keys = np.full(len(values), seed, np.uint64)
        for cells in values.T:
            keys = hash_array(keys ^ np.where(np.isnan(cells), np.inf, cells + 0.0).view(np.uint64))
        design = ChainDesign(chains, values)
        people = {j: design.missing[:, j].nonzero()[0] for j in chains.sequence}
        sequence = [j for j in chains.sequence if len(people[j])]
        self._fit([j for j in sequence if j not in self.models and j not in chains.passive])
        for sweep in range(iterations + 1):
            for visit, j in enumerate(chains.sequence):
                if j not in sequence:
                    continue
                words = hash_array(keys[people[j]] + np.uint64(sweep << 32 | visit))
                u = ((words >> np.uint64(12)) + 0.5) / 2**52
                if not sweep:
                    pool = self.completed[~np.isnan(self.completed[:, j]), j]
                    drawn = RandomDraw(pool if len(pool) else np.zeros(1)).pick(
                        design.x, people[j], u
                    )
                elif passive := chains.passive.get(j):
                    drawn = passive.compute(values[np.ix_(people[j], passive.parents)])
                else:
                    drawn = self.models[j].pick(design.x, people[j], u)
                drawn = drawn.astype(float).clip(*chains.bounds.get(j, (-np.inf, np.inf)))
                values[people[j], j] = drawn
                design.write(j, people[j], drawn)
        return values

    def _fit(self, columns: list[int]) -> None:
        if not columns:
            return
        missing = np.isnan(self.chains.values)
        design = ChainDesign(replace(self.chains, where=missing & ~np.isnan(self.completed)))
        for j in set(self.chains.sequence):
            people = missing[:, j].nonzero()[0]
            design.write(j, people, self.completed[people, j])
        for j in columns:
            target = design.without_missing_predictors(design.target(j))
            imputer = self.chains.imputers[j]
            assert imputer is not None
            design.sum_donors(target)
            self.models[j] = fitter(imputer)(target, usable(target), seeded(derive(self.seed, j)))
