"""From a trial to a trained network, and from that to the stages that a model saves."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from pybridge.base.errors import InputError, choose
from pybridge.base.progress import progress
from pybridge.base.seeds import derive
from pybridge.regression.regressor import Regressor
from pybridge.synth.fitted_model import FittedModel
from pybridge.synth.margins import quantile_curve
from pybridge.synth.ode import require_jax
from pybridge.synth.ode.coding import ChannelCoding, Tensors
from pybridge.synth.ode.learned import CHUNK, Learned, Runner
from pybridge.synth.ode.options import NetworkOptions
from pybridge.synth.ode.stages import (
    Expectation,
    OdeBaseline,
    OdeVisits,
    Outlet,
    after_arm,
    before_arm,
)
from pybridge.synth.stages.inputs import StageInputs
from pybridge.synth.stages.normal_scores import latent_scores
from pybridge.table.cases import Cases
from pybridge.trial.trial import Trial

_DECIMALS = 6  # of a saved weight
_DRAWS, _WIDEST = 16, 25.0


def learn(coding: ChannelCoding, options: NetworkOptions, people: Tensors, seed: int) -> Learned:
    """Train a network on these people, and find how far to widen its intervals."""
    names = {channel.name: channel for channel in coding.static + coding.repeated}
    for name in (name for group in options.encoders for name in group):
        choose("column for an encoder", name, names)
    options = replace(options, width=options.width or (32 if len(names) <= 32 else 64))
    learned = _trained(coding, options, people, seed, rehearse=True)
    return replace(learned, widening=_widening(Runner(learned), people, seed))


def bootstrapped(learned: Learned, people: Tensors, count: int, seed: int) -> list[Runner]:
    """Networks trained as this one was, on bootstrap samples drawn within each arm."""
    arms, runners = [np.flatnonzero(column) for column in people.arm.T], []
    with progress("Refitting", count) as advance:
        for k in range(count):
            rng = np.random.default_rng(own := derive(seed, "refit", k))
            sample = people.rows(np.concatenate([rng.choice(rows, len(rows)) for rows in arms]))
            runners.append(Runner(_trained(learned.coding, learned.options, sample, own, False)))
            advance(1)
    return runners


def _trained(
    coding: ChannelCoding, options: NetworkOptions, people: Tensors, seed: int, rehearse: bool
) -> Learned:
    require_jax()
    from pybridge.synth.ode.training import train

    weights, epochs = train(coding, options, people, seed, rehearse)
    rounded = {name: vector.astype(float).round(_DECIMALS) for name, vector in weights.items()}
    return Learned(coding, replace(options, epochs=epochs), rounded)


def _widening(runner: Runner, people: Tensors, seed: int) -> tuple[float, ...]:
    """How far the encoders understate their doubt, as variational posteriors do.

    The trial's follow-up is predicted from baseline alone. At each time, this is the factor on the
    predictions' variance that, with the noise of measurement, accounts for the numbers' errors.
    """
    rng, numbers = np.random.default_rng([seed, 4]), len(runner.repeated_spread)
    people = people.rows(rng.permutation(len(people.arm))[:CHUNK])
    starts = (runner.from_posterior(people.at_baseline(), rng) for _ in range(_DRAWS))
    draws = np.array([runner.at_visits(start, people)[:, 1:, :numbers] for start in starts])
    variance, noise = draws.var(axis=0, ddof=1), runner.repeated_spread**2
    excess = (people.repeated[:, 1:, :numbers] - draws.mean(axis=0)) ** 2 - noise
    typical = variance.mean(axis=0)
    weights = people.repeated_seen[:, 1:, :numbers] * typical / (typical + noise) ** 2
    errors, stated = ((weights * part).sum(axis=(0, 2)) for part in (excess, variance))
    factors = np.clip(errors / np.maximum(stated, 1e-9) - 1 / _DRAWS, 1, _WIDEST)
    return (1.0, *factors.astype(float).round(2).tolist())


def stages_of(
    learned: Learned, trial: Trial, regressor: Regressor, seed: int
) -> tuple[OdeBaseline, OdeVisits]:
    """The network's stages, with each number's draws mapped to its released margin.

    The map takes what the network expects of the people who were observed to what was observed.
    So it restores skew, spikes and range, and leaves the correction for dropout as it is.
    """
    runner, schema, everyone = Runner(learned), trial.schema, Cases.of(trial.values)
    start = runner.from_posterior(learned.coding.tensors(trial), np.random.default_rng([seed, 2]))

    def outlets(expectations: Iterable[Expectation]) -> tuple[tuple[int, ...], dict[int, Outlet]]:
        variables, found = [], {}
        for j, channel, features, spread in expectations:
            variables.append(j)
            if not channel.levels:
                means = features[~np.isnan(trial.values[:, j]), 0].astype(float)
                bounds = StageInputs(
                    regressor, everyone, j, everyone, everyone, (), {}, regressor.policy
                ).bounds()
                seen = Cases.of(trial.values[:, [j]]).having([0])
                found[j] = Outlet(
                    latent_scores(means, np.ones(len(means)), spread),
                    quantile_curve(seen, 0, bounds if regressor.policy.enabled else None),
                )
        return tuple(sorted(variables)), found

    early = learned.only(*(name for name in learned.weights if name != "field"))
    return (
        OdeBaseline(early, *outlets(before_arm(runner, schema, start))),
        OdeVisits(
            learned.only("field", "visits"),
            *outlets(after_arm(runner, schema, start, trial.values)),
        ),
    )


def ode_stages(parts: FittedModel) -> tuple[OdeBaseline, OdeVisits]:
    """The network's stages in a model of neural_ode."""
    origin, course = parts.baseline.chain.stages[0], parts.follow_up.stages[0]
    if not (isinstance(origin, OdeBaseline) and isinstance(course, OdeVisits)):
        raise InputError(f"The model was fitted by {parts.method}. This needs neural_ode.")
    return origin, course


def whole(parts: FittedModel) -> Learned:
    """The network that those stages hold between them."""
    origin, course = ode_stages(parts)
    return replace(origin.learned, weights=origin.learned.weights | course.learned.weights)
