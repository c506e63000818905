"""What-if settings: solving for the parameters that give a stated effect, SD or dropout."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cache
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from pybridge.analysis.effects import arm_effects
from pybridge.analysis.endpoints import Endpoint, endpoints
from pybridge.base.documents import Document
from pybridge.base.errors import InputError, MethodError, choose
from pybridge.base.notes import Note
from pybridge.base.roots import find_root
from pybridge.engines import get_engine
from pybridge.missingness.rates import shift_for_rate
from pybridge.missingness.response_models import ResponseModel, impose, time_points
from pybridge.missingness.rules import forced_response
from pybridge.regression.regressor import Regression
from pybridge.synth.adjustments import Adjustments, Rescaling
from pybridge.synth.drivers import driving_variables
from pybridge.synth.fitted_model import FittedModel
from pybridge.synth.order import baseline_order
from pybridge.synth.stages.blocks import PermutedBlocks
from pybridge.synth.stages.sequential_logit import SequentialLogit
from pybridge.synth.stages.stage import Stage
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

_ROWS = 20_000  # per arm, on which a setting is solved for


class WhatIf(Document):
    """Changes to a fitted model, for planning a trial. What is not stated stays as fitted."""

    allocation: dict[str, float] | None = None  # arm -> its ratio
    block: Annotated[int, Meta(ge=2, le=1000)] | None = None  # randomize in blocks of this size
    strata: tuple[str, ...] = ()  # within the levels of these baseline columns
    # On the outcome: a difference, or the logarithm of a ratio. One for all active arms, or by arm.
    effect: float | dict[str, float] | None = None
    sd: Annotated[float, Meta(gt=0, lt=1e100)] | None = None  # of the outcome, within arms
    dropout: Annotated[float, Meta(ge=0, lt=1)] | None = None  # the share lost by the end
    delta: float | dict[str, float] | None = None  # for the outcome, or by column
    delta_arms: tuple[str, ...] = ()  # by default all
    jump_to_reference: bool | None = None  # after dropout, the hidden values are as under control


def apply(fitted: FittedModel, changes: WhatIf) -> FittedModel:
    """The model with these changes. They apply in order: arms, effect, SD, dropout, jump, δ."""
    if changes.allocation or changes.block or changes.strata:
        fitted = _allocate(fitted, changes)
    if changes.effect is not None:
        fitted = _set_effect(fitted, changes.effect)
    if changes.sd is not None:
        fitted = _set_sd(fitted, changes.sd)
    if changes.dropout is not None:
        fitted = _set_dropout(fitted, changes.dropout)
    if changes.jump_to_reference is not None:
        fitted = _set_jump(fitted, changes.jump_to_reference)
    if changes.delta is not None:
        fitted = _set_delta(fitted, changes.delta, changes.delta_arms)
    stated = {key: getattr(changes, key) for key in changes.__struct_fields__}
    said = [Note("what if", "", f"{k} = {v}") for k, v in stated.items() if v not in (None, ())]
    return replace(
        fitted, notes=fitted.notes + tuple(said), targets=None if said else fitted.targets
    )


def _arms(schema: Schema) -> dict[str, int]:
    return {str(label): k for k, label in enumerate(schema.variables[schema.arm].levels)}


def _allocate(fitted: FittedModel, changes: WhatIf) -> FittedModel:
    schema, arms, chain = fitted.schema, _arms(fitted.schema), fitted.baseline.chain
    ratios = np.zeros(len(arms))
    for label, ratio in (changes.allocation or {}).items():
        ratios[choose("arm", label, arms)] = ratio
    if not changes.allocation:
        ratios[:] = schema.allocation or _planned(chain.stages[-1], len(arms))
    elif len(changes.allocation) < 2:
        raise InputError("An allocation names two arms or more. Those that it omits get nobody.")
    if not (np.isfinite(ratios).all() and ratios.min() >= 0 and ratios.sum() > 0):
        raise InputError("An allocation takes ratios of 0 or more, such as 1 and 2.")
    shares = ratios / ratios.sum()
    stage: Stage = SequentialLogit(schema.arm, (), tuple(arms.values()), shares)
    if changes.block or changes.strata:
        if schema.cluster is not None:
            raise InputError(
                "Blocks and strata randomize people, and this trial randomized clusters. Leave "
                "them out: its arms get whole clusters, in the allocation's ratios."
            )
        smallest = math.lcm(*(Fraction(s).limit_denominator(100).denominator for s in shares))
        size = changes.block or 2 * smallest
        if size % smallest or size > 1000:
            raise InputError(
                f"Blocks of {size} cannot hold this allocation. Use a multiple of {smallest}, "
                "or an allocation in small whole numbers."
            )
        baseline = {
            schema.names[j]: j for j in baseline_order(schema) if schema.variables[j].discrete
        }
        strata = tuple(choose("baseline category", name, baseline) for name in changes.strata)
        block = np.repeat(np.arange(len(arms)), np.round(shares * size).astype(int))
        stage = PermutedBlocks(schema.arm, tuple(block.tolist()), strata)
    return replace(
        fitted,
        schema=replace(schema, allocation=tuple(shares.tolist()), randomized=True),
        baseline=replace(fitted.baseline, chain=replace(chain, stages=(*chain.stages[:-1], stage))),
    )


def _planned(stage: Stage, arms: int) -> np.ndarray:
    """The simplest allocation ratios near the observed shares: 1 and 2 for 35% and 65%."""
    if (shares := stage.marginal_shares()) is None:
        return np.ones(arms)
    candidates = [np.maximum(np.round(shares * size), 1) for size in range(arms, 101)]
    return next(
        (r for r in candidates if np.abs(r / r.sum() - shares).max() < 0.06), candidates[-1]
    )


def _endpoint(schema: Schema) -> Endpoint:
    found = endpoints(schema)
    if not found or schema.variables[found[0].variable].kind == "categorical":
        raise MethodError(
            "This needs an outcome that is a number, binary, ordinal or a time to an event. "
            "Name one in the spec, and fit the model again."
        )
    return found[0]


def _drivers(fitted: FittedModel, endpoint: Endpoint) -> list[int]:
    schema = fitted.schema
    rows = _ROWS // 10 if schema.variables[endpoint.variable].derived or schema.constraints else 1
    complete, _ = fitted.draw_follow_up(fitted.draw_baseline(rows, (0,)), (0,))
    if not (found := list(driving_variables(schema, endpoint.variable, complete))):
        raise MethodError(
            f"{endpoint.name!r} follows from baseline and arm, so it cannot be moved."
        )
    return found


def _set_effect(fitted: FittedModel, effect: float | Mapping[str, float]) -> FittedModel:
    schema, arms = fitted.schema, _arms(fitted.schema)
    if isinstance(effect, Mapping):
        active = {label: k for label, k in arms.items() if k != schema.control}
        wanted = {choose("active arm", label, active): size for label, size in effect.items()}
    else:
        wanted = {k: effect for k in arms.values() if k != schema.control}
    if not np.isfinite(list(wanted.values())).all():
        raise InputError(f"The effect must be a finite number, not {effect}.")
    generated_as = tuple(schema.control if wanted.get(k) == 0 else k for k in arms.values())
    adjustments = replace(
        fitted.adjustments, generated_as=generated_as, endpoint=None, also_moved=(), offsets=()
    )
    if any(wanted.values()):
        endpoint = _endpoint(schema)
        driver, *others = _drivers(fitted, endpoint)
        adjustments = replace(
            adjustments, endpoint=driver, also_moved=tuple(others), offsets=(0.0,) * len(arms)
        )
        offsets = [
            _solve_offset(fitted, adjustments, endpoint, k, wanted[k]) if wanted.get(k) else 0.0
            for k in arms.values()
        ]
        adjustments = replace(adjustments, offsets=tuple(offsets))
    return replace(fitted, adjustments=adjustments)


def _solve_offset(
    fitted: FittedModel, adjustments: Adjustments, endpoint: Endpoint, arm: int, effect: float
) -> float:
    """The offset at which the same people, in this arm and in control, differ by `effect`."""
    schema = fitted.schema
    people = fitted.baseline.calibration_sample(schema, _ROWS, [schema.control, arm])

    @cache
    def excess(offset: float) -> float:
        moved = replace(
            adjustments, offsets=tuple(offset * (k == arm) for k in _arms(schema).values())
        )
        trial = Trial.from_values(
            schema, moved.draw_complete(schema, fitted.follow_up, people.values, people.resumed)
        )
        found = arm_effects(trial, endpoint, get_engine("python"))[arm]
        near = abs(found.estimate - effect) < 0.01 * found.standard_error  # the rest is noise
        return 0.0 if near else found.estimate - effect

    if np.isnan(at_zero := excess(0.0)):
        raise MethodError(
            f"{endpoint.name!r} hardly varies in this model, so it can have no effect."
        )
    for reach in (0.5, -0.5, 2.0, -2.0, 5.0, -5.0):
        if at_zero * excess(reach) <= 0:
            return find_root(excess, 0.0, reach, 1e-4)
    raise MethodError(
        f"An effect of {effect:g} on {endpoint.name!r} is out of this model's reach. It is a "
        f"{endpoint.measure.scale}, and the fitted one is {at_zero + effect:.3g}."
    )


def _set_sd(fitted: FittedModel, sd: float) -> FittedModel:
    """Rescale the outcome about each arm's mean, which keeps the effect and the correlations."""
    schema, endpoint = fitted.schema, _endpoint(fitted.schema)
    j, arms = endpoint.variable, len(_arms(schema))
    if endpoint.measure != "mean_difference":
        raise MethodError(
            f"An SD can be set for a continuous outcome, and {endpoint.name!r} is not one. If it "
            'should be, state type = "continuous" in the spec, and fit the model again.'
        )
    people = fitted.baseline.calibration_sample(schema, 2 * _ROWS // arms, range(arms))
    shares = np.bincount(
        fitted.draw_baseline(_ROWS, (0,))[:, schema.arm].astype(int), minlength=arms
    )

    def measured(rescaling: Rescaling) -> tuple[np.ndarray, float]:
        moved = replace(fitted.adjustments, rescaling=rescaling)
        y = moved.draw_complete(schema, fitted.follow_up, people.values, people.resumed)[:, j]
        y = np.ma.masked_invalid(y.reshape(arms, -1))
        return y.mean(axis=1).filled(0), math.sqrt(np.ma.average(y.var(axis=1), weights=shares))

    unchanged = fitted.adjustments.draw_complete(
        schema, fitted.follow_up, people.values, people.resumed
    )
    drivers = _drivers(fitted, endpoint)
    positive = not (unchanged[:, drivers] < 0).any()
    rescaling = Rescaling(j, 1.0, (0.0,) * arms, positive, tuple(drivers) * (len(drivers) > 1))
    means, found = wanted, before = measured(rescaling)
    for _ in range(25):  # bounds and rounding keep one step from being exact
        ratio = sd / max(found, sd / 1000)
        shifts = wanted + ratio * (np.array(rescaling.shifts) - means)
        rescaling = replace(
            rescaling, factor=rescaling.factor * ratio, shifts=tuple(shifts.tolist())
        )
        means, found = measured(rescaling)
        if max(abs(found - sd), *np.abs(means - wanted)) < 0.002 * sd:
            break
    if max(abs(found - sd), *np.abs(means - wanted)) > 0.02 * sd:
        raise MethodError(
            f"An SD of {sd:g} is out of reach for {endpoint.name!r}, given its means, bounds and "
            f"precision. The fitted one is {before:.3g}."
        )
    return replace(fitted, adjustments=replace(fitted.adjustments, rescaling=rescaling))


def _set_dropout(fitted: FittedModel, share: float) -> FittedModel:
    """Scale all missing rates in follow-up alike, until the last of them is `share`."""
    schema = fitted.schema
    early = tuple(
        model for model in fitted.response_models if not schema.variables[model.variable].follow_up
    )
    if share == 0:
        return replace(fitted, response_models=early)
    later = fitted.response_models[len(early) :] or _steady_dropout(schema)
    if not later:
        raise MethodError("The trial has no visit or outcome to drop out from.")
    fitted = replace(fitted, response_models=early + later)
    complete, observed = fitted.draw_follow_up(fitted.draw_baseline(_ROWS, (0,)), (0,))
    exists, rng = ~np.isnan(complete), np.random.default_rng(3)
    rates = ((np.isnan(observed) & exists).sum(axis=0) + 0.5) / (exists.sum(axis=0) + 0.5)
    wanted = np.minimum(rates * share / rates[later[-1].variable], max(share, 0.95))

    values, scaled = impose(schema, early, complete, rng), []
    missing = np.isnan(values) & exists
    for model in later:
        j = model.variable
        forced, at_risk = forced_response(schema, later, j, values), model.at_risk(missing)
        rows = at_risk & exists[:, j] & ~np.any(forced, axis=0)
        if model.regression is not None and rows.any():
            kept = (1 - wanted[j]) * exists[:, j].sum() - (at_risk & forced[0]).sum()
            if kept < 0:
                raise MethodError(
                    f"A dropout of {share:g} is out of reach: the rules need {schema.names[j]!r} "
                    "observed in more people than that leaves."
                )
            rate = min(kept / rows.sum(), 1)
            coefficients = model.regression.coefficients.copy()
            eta = model.regression.predict(values[rows])
            coefficients[:, 0] += shift_for_rate(eta, np.ones(len(eta)), rate)
            model = replace(model, regression=replace(model.regression, coefficients=coefficients))
        model.hide(values, missing, rng.random(_ROWS), forced)
        scaled.append(model)
    return replace(fitted, response_models=early + tuple(scaled))


def _steady_dropout(schema: Schema) -> tuple[ResponseModel, ...]:
    """Dropout completely at random, at one hazard per visit, for a trial that had none."""
    later = [j for j, variable in enumerate(schema.variables) if variable.follow_up]
    times = time_points(schema)
    even = Regression((), np.full((1, 1), 3.0))
    return tuple(
        ResponseModel(j, tuple(later[:rank]), even if times[j] == j else None)
        for rank, j in enumerate(later)
    )


def _set_jump(fitted: FittedModel, jump: bool) -> FittedModel:
    variables = [fitted.schema.variables[model.variable] for model in fitted.response_models]
    if jump and not any(v.follow_up and v.role not in ("time", "event") for v in variables):
        raise MethodError(
            "Nobody in this model misses a visit or the outcome, so nobody can jump to reference. "
            "State a dropout too, such as 0.2. A censored time to an event does not jump."
        )
    return replace(fitted, adjustments=replace(fitted.adjustments, jump_to_reference=jump))


def _set_delta(
    fitted: FittedModel, delta: float | Mapping[str, float], labels: Sequence[str]
) -> FittedModel:
    schema, arms = fitted.schema, _arms(fitted.schema)
    if not isinstance(delta, Mapping):
        delta = {schema.names[_endpoint(schema).variable]: delta}
    columns: dict[str, list[int]] = {}
    for j, variable in enumerate(schema.variables):
        if variable.follow_up:
            for name in {variable.name, variable.column}:
                columns.setdefault(name, []).append(j)
    shifts = {
        j: size for name, size in delta.items() for j in choose("visit or outcome", name, columns)
    }
    for j, size in shifts.items():
        variable = schema.variables[j]
        if variable.kind == "categorical" or variable.derived or variable.role in ("time", "event"):
            raise MethodError(
                f"δ cannot shift {variable.name!r}. It takes a visit or an outcome that is a "
                "number, binary or ordinal, and is not computed from other columns."
            )
        if not math.isfinite(size):
            raise InputError(f"δ must be a finite number, not {size}.")
    chosen = tuple(choose("arm", label, arms) for label in labels or arms)
    return replace(fitted, adjustments=replace(fitted.adjustments, delta=shifts, delta_arms=chosen))
