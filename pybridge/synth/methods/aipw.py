"""Augmented inverse-probability weighting (AIPW): `calibrated`, with doubly robust margins.

Take the variables in time order, and censor a person at their first missing value. With R_k = 1 for
those still observed at variable k and π_k the probability of that, the estimate of Y's distribution
(Robins, Rotnitzky and Zhao 1994) gives each observed Y the weight R/π, and for each earlier k gives
a draw of Y from the history before k the weight R_(k-1)/π_(k-1) - R_k/π_k. It is consistent if
either the response models or the stages that make those draws are right.

Weights are truncated at √n·log(n)/5 for arms of n people. That fades as trials grow, and keeps one
person from standing for most of an arm.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pybridge.base.disclosure_policy import NO_CONTROL
from pybridge.base.seeds import derive
from pybridge.missingness.inverse_probability_weights import inverse_probability_weights
from pybridge.missingness.response_models import fit_response_model
from pybridge.synth.chain import Chain, ChainFitter
from pybridge.synth.methods.calibrated import calibrated
from pybridge.synth.order import follow_up_order
from pybridge.synth.plan import GenerationPlan, TrainingData
from pybridge.synth.state import SimulationState
from pybridge.table.cases import Cases
from pybridge.trial.trial import Trial

_DRAWN_ROWS = 20_000  # each person is drawn forward as often as it takes to fill this many
_PEOPLE_PER_BIN = 25
_MOST_BINS = 40


def aipw(data: TrainingData, seed: int) -> GenerationPlan:
    """Reweight the completed tables until each arm has the doubly robust margins."""
    plan, schema = replace(calibrated(data, seed), replicable=False), data.trial.schema
    known, order = follow_up_order(schema)
    # Which visits exist depends on a terminal event, so that is never counted as lost.
    order = [j for j in order if not (schema.terminal and j in schema.having("event", "time"))]
    incomplete = [j for j in order if data.trial.missing[:, j].any()]
    if not incomplete:
        return plan
    values = data.trial.values.copy(order="F")
    values[:, known] = plan.cases.values[:, known]
    lost = np.logical_or.accumulate(data.trial.missing[:, order], axis=1)
    values[:, order] = np.where(lost, np.nan, values[:, order])
    monotone = TrainingData(Trial.from_values(schema, values), data.regressor.copy(), data.settings)

    cases = plan.cases.stacked()
    targets = {
        j: _WeightedHistogram(cases, j, schema.arm, schema.variables[j].discrete)
        for j in incomplete
    }
    rng = np.random.default_rng(derive(seed, "aipw"))
    for table, weight, variables in _aipw_terms(monotone, known, order, rng):
        for j in set(variables) & set(incomplete):
            targets[j].add(table, weight)
    weights = {j: bins.weights(cases) for j, bins in targets.items()}
    return replace(
        plan,
        stage_cases=lambda j, predictors: (
            replace(cases, weights=weights[j]) if j in weights else plan.cases
        ),
        notes=plan.notes + tuple(monotone.regressor.notes),
    )


def _aipw_terms(
    data: TrainingData, known: list[int], order: list[int], rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray, Sequence[int]]]:
    """The estimator's terms: a table, its rows' weights, and the variables that it informs."""
    trial, regressor = data.trial, data.regressor
    fitter = ChainFitter(
        regressor,
        data.everyone,
        lambda j, predictors: data.everyone.where(data.seen(predictors)),
        NO_CONTROL,  # these draws only give weights, and are not released
    )
    chain = fitter.fit(*follow_up_order(trial.schema))
    copies = -(-_DRAWN_ROWS // len(trial))
    per_arm = len(trial) / len(trial.schema.variables[trial.schema.arm].levels)
    cap = max(np.sqrt(per_arm) * np.log(per_arm) / 5, 2)
    before = np.ones(len(trial))
    for rank, j in enumerate(order):
        model = fit_response_model(regressor, trial, j, sorted(known + order[:rank]))
        after = before * ~trial.missing[:, j] * inverse_probability_weights(trial, [model], [j])
        after = np.minimum(after, cap)
        yield trial.values, after, [j]
        if (rows := before != after).any():
            drawn = _drawn_from(trial, chain, j, np.tile(trial.values[rows], (copies, 1)), rng)
            yield drawn, np.tile((before - after)[rows], copies) / copies, order[rank:]
        before = after


def _drawn_from(
    trial: Trial, chain: Chain, j: int, values: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """These real histories, with variable j and all that follows it drawn anew."""
    schema = trial.schema
    first = next(k for k, x in enumerate(chain.stages) if j in x.describe(schema).variables)
    values = np.asfortranarray(values)
    for stage in chain.stages[first:]:
        stage.erase(schema, values)
    Chain(chain.stages[first:], chain.scales).draw(SimulationState(schema, values, rng))
    return values


class _WeightedHistogram:
    """One variable's estimated distribution in each arm, over its levels or quantile bins."""

    def __init__(self, cases: Cases, j: int, arm: int, discrete: bool) -> None:
        self.j, self.arm = j, arm
        seen = cases.having([j])
        arms = int(cases.values[:, arm].max()) + 1
        count = int(np.clip(seen.frequencies.sum() / arms / _PEOPLE_PER_BIN, 2, _MOST_BINS))
        cells, shares = seen.values[:, j], np.linspace(0, 1, count + 1)[1:-1]
        cuts = (
            cells
            if discrete
            else np.quantile(cells, shares, weights=seen.frequencies, method="inverted_cdf")
        )
        self.cuts = np.unique(cuts)
        self.totals = np.zeros((arms, len(self.cuts) + 1))

    def _cells(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values[:, self.arm].astype(int), np.searchsorted(self.cuts, values[:, self.j])

    def add(self, values: np.ndarray, weight: np.ndarray) -> None:
        np.add.at(self.totals, self._cells(values), weight * ~np.isnan(values[:, self.j]))

    def weights(self, cases: Cases) -> np.ndarray:
        """The weights under which the cases have this distribution."""
        cells, have = self._cells(cases.values), np.zeros_like(self.totals)
        np.add.at(have, cells, cases.frequencies * ~np.isnan(cases.values[:, self.j]))
        # Negative weights can make the estimated distribution function dip; it is evened out.
        rising = np.sort(np.cumsum(self.totals, axis=1), axis=1)
        rising = np.clip(rising, 0, np.abs(self.totals.sum(axis=1, keepdims=True)))
        want = np.diff(rising, axis=1, prepend=0) + 1e-3 * have
        want *= have.sum(axis=1, keepdims=True) / np.maximum(
            want.sum(axis=1, keepdims=True), 1e-300
        )
        return np.divide(want, have, out=np.ones_like(have), where=have > 0)[cells]
