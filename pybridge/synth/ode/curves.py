"""Predicted trajectories on a fine grid of times, and the summaries of them that are plotted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pybridge.synth.ode.coding import ChannelCoding
from pybridge.synth.ode.counterfactuals import CounterfactualPrediction, predict
from pybridge.synth.ode.quantities import Quantity
from pybridge.synth.ode.trained import NetworkRunner
from pybridge.trial.trial import Trial

_MAX_PEOPLE = 4000
_POINTS = 21  # of a curve, beside the visits


@dataclass(frozen=True)
class TrajectoryCurves:
    """Some people's predictions in every arm. In each method, k is the index of a quantity."""

    people: Trial
    coding: ChannelCoding
    quantities: Sequence[Quantity]
    times: np.ndarray
    prediction: CounterfactualPrediction

    def visit_means(self, synthetic: Trial, k: int, arm: int) -> list[pd.Series]:
        """An arm's means by visit: observed, reconstructed for the same people, and synthetic."""
        coding, quantity = self.coding, self.quantities[k]
        rows, theirs = (t.values[:, t.schema.arm] == arm for t in (self.people, synthetic))
        observed = quantity.values(self.people, coding)[rows]
        fitted = self.prediction.estimate[rows, arm, :, k][:, self.times.searchsorted(coding.times)]
        tables = observed, fitted + 0 * observed, quantity.values(synthetic, coding)[theirs]
        return [pd.DataFrame(values, columns=coding.times).mean().dropna() for values in tables]

    def population_band(self, k: int, arm: int) -> tuple[np.ndarray, ...]:
        """The mean, and the 10th and 90th percentiles, were everyone in this arm."""
        values = self.prediction.estimate[:, arm, :, k]
        return values.mean(axis=0), *np.quantile(values, [0.1, 0.9], axis=0)

    def representative_people(self, count: int) -> np.ndarray:
        """The rows at evenly spaced quantiles of the first quantity's mean under control."""
        order = np.argsort(np.nanmean(self.prediction.estimate[:, self.coding.control, :, 0], 1))
        return order[np.unique(((np.arange(count) + 0.5) / count * len(order)).astype(int))]


def trajectory_curves(
    runner: NetworkRunner, until: float, seed: int, people: Trial, quantities: Sequence[Quantity]
) -> TrajectoryCurves:
    """Predict these people, or a random sample of very many, to the last visit or to `until`."""
    coding, rows = runner.coding, np.random.default_rng(seed).permutation(len(people))[:_MAX_PEOPLE]
    actual_times = None if people.times is None else people.times[rows]
    sample = Trial.from_values(people.schema, people.values[rows], times=actual_times)
    grid = coding.times
    times = np.union1d(grid, np.linspace(grid[0], max(until, grid[-1]), _POINTS))
    prediction = predict(runner, coding.tensors(sample), times.tolist(), quantities, seed)
    return TrajectoryCurves(sample, coding, quantities, times, prediction)


def one_per_column(
    quantities: Sequence[Quantity], trial: Trial, coding: ChannelCoding
) -> list[Quantity]:
    """A quantity per column: of a category's levels, the commonest."""
    rising = sorted(quantities, key=lambda q: (q.rank, np.nansum(q.values(trial, coding))))
    return list({quantity.rank: quantity for quantity in rising}.values())
