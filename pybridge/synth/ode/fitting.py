"""From a trial to a trained network, and from that to the stages that a model saves."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.errors import InputError, choose
from pybridge.base.progress import progress
from pybridge.base.seeds import derive
from pybridge.synth.fitted_model import FittedModel
from pybridge.synth.margins import quantile_curve
from pybridge.synth.ode.coding import ChannelCoding, Tensors
from pybridge.synth.ode.options import NetworkOptions
from pybridge.synth.ode.stages import (
    DecoderOutput,
    LogOdds,
    MarginalTransform,
    OdeBaseline,
    OdeVisits,
    decode_baseline,
    decode_visits,
)
from pybridge.synth.ode.trained import CHUNK, NetworkRunner, TrainedNetwork
from pybridge.synth.ode.training import train
from pybridge.synth.ode.transitions import fit_log_odds, fit_noise_correlation
from pybridge.synth.stages.inputs import StageInputs
from pybridge.synth.stages.normal_scores import latent_scores
from pybridge.table.cases import Cases
from pybridge.trial.regressor import TrialRegressor
from pybridge.trial.trial import Trial

_DECIMALS = 6  # of a saved weight
_FEWEST_PAIRS = 3 * MIN_CELL_SIZE  # people from whom two visits' dependence is learned
_DRAWS, _MAX_INFLATION = 16, 25.0


def train_network(
    coding: ChannelCoding, options: NetworkOptions, people: Tensors, seed: int
) -> TrainedNetwork:
    """Train a network on these people, and calibrate the width of its intervals."""
    names = {channel.name: channel for channel in coding.static + coding.repeated}
    for name in (name for group in options.encoders for name in group):
        choose("column for an encoder", name, names)
    options = replace(options, width=options.width or (32 if len(names) <= 32 else 64))
    learned = _trained(coding, options, people, seed, early_stopping=True)
    return replace(learned, widening=_variance_inflation(NetworkRunner(learned), people, seed))


def bootstrap_networks(
    learned: TrainedNetwork, people: Tensors, count: int, seed: int
) -> list[NetworkRunner]:
    """Networks trained as this one was, on bootstrap samples drawn within each arm."""
    arms, runners = [np.flatnonzero(column) for column in people.arm.T], []
    with progress("Refitting", count) as advance:
        for k in range(count):
            rng = np.random.default_rng(own := derive(seed, "refit", k))
            sample = people.rows(np.concatenate([rng.choice(rows, len(rows)) for rows in arms]))
            runners.append(
                NetworkRunner(_trained(learned.coding, learned.options, sample, own, False))
            )
            advance(1)
    return runners


def _trained(
    coding: ChannelCoding, options: NetworkOptions, people: Tensors, seed: int, early_stopping: bool
) -> TrainedNetwork:
    weights, epochs = train(coding, options, people, seed, early_stopping)
    rounded = {name: vector.astype(float).round(_DECIMALS) for name, vector in weights.items()}
    return TrainedNetwork(coding, replace(options, epochs=epochs), rounded)


def _variance_inflation(runner: NetworkRunner, people: Tensors, seed: int) -> tuple[float, ...]:
    """Per time, the factor by which the variational posterior understates the variance.

    The trial's follow-up is predicted from baseline alone. The factor is the one on the
    predictions' variance that, with the noise of measurement, accounts for the squared errors.
    """
    rng, numbers = np.random.default_rng([seed, 4]), len(runner.repeated_sd)
    people = people.rows(rng.permutation(len(people.arm))[:CHUNK])
    states = (runner.from_posterior(people.at_baseline(), rng) for _ in range(_DRAWS))
    draws = np.array([runner.at_visits(state, people)[:, 1:, :numbers] for state in states])
    variance, noise = draws.var(axis=0, ddof=1), runner.repeated_sd**2
    excess = (people.repeated[:, 1:, :numbers] - draws.mean(axis=0)) ** 2 - noise
    typical = variance.mean(axis=0)
    weights = people.repeated_seen[:, 1:, :numbers] * typical / (typical + noise) ** 2
    errors, stated = ((weights * part).sum(axis=(0, 2)) for part in (excess, variance))
    factors = np.clip(errors / np.maximum(stated, 1e-9) - 1 / _DRAWS, 1, _MAX_INFLATION)
    return (1.0, *factors.astype(float).round(2).tolist())


def fit_ode_stages(
    learned: TrainedNetwork, trial: Trial, regressor: TrialRegressor, seed: int
) -> tuple[OdeBaseline, OdeVisits]:
    """The network's stages, with quantile mapping of each number to its released margin.

    The map takes the network's distribution for the people who were observed to the observed one.
    So it restores skew, spikes and range, and leaves the correction for dropout as it is.
    """
    runner, schema, everyone = NetworkRunner(learned), trial.schema, Cases.of(trial.values)
    state = runner.from_posterior(learned.coding.tensors(trial), np.random.default_rng([seed, 2]))

    def transforms(
        outputs: Iterable[DecoderOutput],
    ) -> tuple[tuple[int, ...], dict[int, MarginalTransform]]:
        variables, found = [], {}
        for j, channel, features, sd, _ in outputs:
            variables.append(j)
            if not channel.levels:
                means = features[~np.isnan(trial.values[:, j]), 0].astype(float)
                bounds = StageInputs(
                    regressor, everyone, j, everyone, everyone, (), {}, regressor.policy
                ).bounds()
                seen = Cases.of(trial.values[:, [j]]).having([0])
                found[j] = MarginalTransform(
                    latent_scores(means, np.ones(len(means)), sd),
                    quantile_curve(seen, 0, bounds if regressor.policy.enabled else None),
                )
        return tuple(sorted(variables)), found

    early = learned.only(*(name for name in learned.weights if name != "field"))
    visits, undrawn = [*decode_visits(runner, schema, state, trial.values)], learned.coding.undrawn
    following = (x for x in visits if x.previous and x.previous.variable not in undrawn)
    return (
        OdeBaseline(early, *transforms(decode_baseline(runner, schema, state))),
        OdeVisits(
            learned.only("field", "visits"),
            *transforms(visits),
            *_serial_dependence(following, trial),
        ),
    )


def _serial_dependence(
    outputs: Iterable[DecoderOutput], trial: Trial
) -> tuple[dict[int, LogOdds], dict[int, float]]:
    """Labels' log odds and numbers' correlations of noise, from the people seen at both visits."""
    schema, transitions, correlations = trial.schema, dict[int, LogOdds](), {}
    arms = (
        trial.values[:, schema.arm] == np.arange(len(schema.variables[schema.arm].levels))[:, None]
    )
    for pair in ((output.previous, output) for output in outputs if output.previous):
        j, cells = pair[1].variable, trial.values[:, [x.variable for x in pair]]
        rows = ~np.isnan(cells).any(axis=1)
        if rows.sum() < _FEWEST_PAIRS:
            continue
        if pair[1].channel.levels:
            before, after = (x.probabilities(schema)[rows] for x in pair)
            tables = fit_log_odds(before, after, cells[rows].astype(int), arms[:, rows])
            transitions[j] = tuple(tuple(map(tuple, x.round(2).tolist())) for x in tables)
        else:
            means = np.array([x.features[rows, 0] for x in pair])
            correlations[j] = round(fit_noise_correlation(means, pair[1].sd, cells[rows].T), 3)
    return transitions, correlations


def ode_stages(fitted: FittedModel) -> tuple[OdeBaseline, OdeVisits]:
    """The network's stages in a model of neural_ode."""
    baseline, visits = fitted.baseline.chain.stages[0], fitted.follow_up.stages[0]
    if not (isinstance(baseline, OdeBaseline) and isinstance(visits, OdeVisits)):
        raise InputError(f"The model was fitted by {fitted.method}. This needs neural_ode.")
    return baseline, visits


def trained_network(fitted: FittedModel) -> TrainedNetwork:
    """The whole network of a neural_ode model, whose two stages each hold a part of it."""
    baseline, visits = ode_stages(fitted)
    return replace(baseline.learned, weights=baseline.learned.weights | visits.learned.weights)
