"""Calibration by simulation, so that the model has the real trial's adjusted analysis.

This is indirect inference (Gourieroux, Monfort and Renault 1993), with the trial's primary analysis
as the auxiliary model. Each stage reproduces a regression on all that precedes it. The primary
analysis skips the visits and loses the dropouts, so it comes out only nearly the same. Here a large
sample is analysed, and the outcome's slopes on baseline and arm move until it agrees.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pybridge.analysis.endpoints import endpoints
from pybridge.base.matrices import solve_scaled, weighted_gram
from pybridge.missingness.response_models import ResponseModel
from pybridge.regression.regressor import Regression
from pybridge.synth.baseline import Baseline
from pybridge.synth.chain import Chain
from pybridge.synth.drivers import driving_variables
from pybridge.synth.enforcement import complete_table
from pybridge.synth.rate_calibration import calibrate_response_models
from pybridge.synth.replica.planned_analyses import PlannedAnalyses
from pybridge.synth.replica.regressions import InfluenceFunction, RegressionTarget, fit_target
from pybridge.synth.stages.stage import Stage
from pybridge.synth.stages.transformation.calibration import anderson
from pybridge.synth.state import CalibrationSample
from pybridge.table.design import design, main_effects
from pybridge.trial.trial import Trial

_TIMES_THE_TRIAL, _ROWS, _MOST_CELLS = 30, (6000, 24_000), 600_000  # of the sample
_RELATIVE_VARIANCE = 0.5  # the sample's variance, as a share of that of a random sample
_EXTRAPOLATION_PENALTY = 0.25  # the cost of a change among dropouts, against an error in others
_DISTORTION_PENALTY = 0.03  # and what a change in the stage's own standard errors costs
_MAX_SHIFT = 0.5  # the root mean square of a change, in SDs, log odds or log hazards
_STEPS = 3


def calibrate_by_simulation(
    trial: Trial,
    baseline: Baseline,
    chain: Chain,
    response_models: Sequence[ResponseModel],
    outcome: bool,
) -> tuple[Chain, tuple[ResponseModel, ...]]:
    """Calibrate the missing rates and then, if `outcome` is set and there is one, the outcome."""
    schema, found = trial.schema, endpoints(trial.schema)
    driver = _driver(trial, found[0].variable) if outcome and len(found) == 1 else (0, 0.0)
    nothing = Regression((), np.zeros((1, 1)))
    moved = [
        k
        for k, stage in enumerate(chain.stages)
        if driver[1] and stage.shifted(schema, driver[0], nothing)
    ]
    if not (moved or response_models):
        return chain, ()
    first = moved[0] if moved else len(chain.stages)
    before, weights = _calibration_sample(
        trial, baseline, Chain(chain.stages[:first], chain.scales)
    )
    sample = before.resumed(before.values.copy(order="F"))
    Chain(chain.stages[first:], chain.scales).draw(sample)
    matched, missing = calibrate_response_models(response_models, trial, sample)
    if moved:
        primary = PlannedAnalyses(trial, found[0]).primary[1]
        real = fit_target(primary, schema, trial.values, np.ones(len(trial)))
        if real is not None and not real.separated:
            chain = _calibrate_outcome(
                trial, chain, moved, real, before, sample.values, missing, weights
            )
    return chain, matched


def _driver(trial: Trial, j: int) -> tuple[int, float]:
    """The variable whose stage is shifted, and the outcome's slope on it: 0 if there is none.

    A derived flag, or a total of ratings, has the effect that its inputs' stages give it.
    """
    variables, found = trial.schema.variables, driving_variables(trial.schema, j, trial.values)
    k = next(iter(found), j)
    stepped = variables[j].derived and (variables[j].discrete or variables[k].discrete)
    return k, 0.0 if stepped else found.get(k, 0.0)


def _calibrate_outcome(
    trial: Trial,
    chain: Chain,
    moved: list[int],
    real: RegressionTarget,
    sample: CalibrationSample,
    drawn: np.ndarray,
    missing: np.ndarray,
    weights: np.ndarray,
) -> Chain:
    """Shift the `moved` stages. The `sample` stops before them; `drawn` is its whole table."""
    schema = trial.schema
    driver, slope = _driver(trial, real.analysis.response.variable)
    features = sample.features if chain.stages[moved[0]].uses_scales else sample.values
    used = sorted({j for column in real.analysis.columns for j in column.variables})
    used = [j for j in used if schema.variables[j].derived is None]
    terms = main_effects(schema.variables, features, used, trends=True)
    directions = design(terms, features)
    directions -= (centres := np.r_[0, weights @ directions[:, 1:]])
    scale = 1.0  # of the analysis's linear predictor, per unit of the stage's
    if real.analysis.family == "linear":
        scale = slope * np.nanstd(schema.variables[driver].numbers(trial.values[:, driver]))

    def changed(change: np.ndarray) -> tuple[Stage, ...]:
        shift = Regression(terms, np.r_[change[0] - centres @ change, change[1:]][None])
        return tuple(stage.shifted(schema, driver, shift) or stage for stage in chain.stages)

    def correction(change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The further change that the sample's analysis asks for, and who is analysed."""
        values = drawn
        if change.any():
            again = sample.resumed(values := sample.values.copy(order="F"))
            again.scales, again.features = sample.scales, sample.features.copy(order="F")
            for stage in changed(change)[moved[0] :]:
                stage.draw(again)
            complete_table(schema, values)
        rows = real.analysis.rows(schema, np.where(missing, np.nan, values))
        if not rows.used.any():
            return 0 * change, rows.used
        influence = InfluenceFunction(real, rows, weights)
        errors = influence.of_coefficients(list(range(len(real.coefficients)))) @ weights
        errors += influence.coefficients - real.coefficients
        discrepancy = rows.x @ -errors / scale
        x, used_weights = directions[rows.used], weights[rows.used]
        if real.analysis.family == "cox":  # which has no intercept
            discrepancy -= np.average(discrepancy, weights=used_weights)
        gram = weighted_gram(x, used_weights)
        return solve_scaled(gram, (x.T * used_weights) @ discrepancy), rows.used

    initial, analysed = correction(np.zeros(directions.shape[1]))
    # In these metrics, a length of 1 is about the standard error from one person.
    spread = real.errors[1] * real.analysis.rows(schema, trial.values).x[:, 1].std()
    root_weights = np.sqrt(weights / weights[analysed].sum() / len(trial))
    x = directions * root_weights[:, None] * scale / spread
    seen, hidden = (x[rows].T @ x[rows] for rows in (analysed, ~analysed))
    # James-Stein shrinkage: what the sample's own noise could explain is left alone.
    # There is none in the arms' terms, as each of its people is followed in every arm.
    noisy = np.array([True, *(not schema.randomized or t.variable != schema.arm for t in terms)])
    size = (initial * noisy) @ seen @ (initial * noisy) + 1e-300
    shrinkage = noisy * min(
        _RELATIVE_VARIANCE * noisy.sum() * sample.copies / len(sample) / size, 1
    )
    # A change is penalized as far as it would be extrapolated to those who dropped out, and as far
    # as it would weaken a close link to the last visit.
    noise = chain.stages[moved[0]].residual_variance(features) * scale**2
    closeness = max(real.dispersion / noise - 1, 0)
    cost = _EXTRAPOLATION_PENALTY * hidden + _DISTORTION_PENALTY * seen * closeness
    restrained = solve_scaled(seen + cost, cost)

    def step(change: np.ndarray) -> np.ndarray:
        wanted = change + (correction(change)[0] if change.any() else initial)
        return (1 - shrinkage) * (wanted - restrained @ wanted) - change

    change = anderson(step, seen * len(trial), _STEPS)
    change /= max(np.sqrt(weights @ (directions @ change) ** 2) / _MAX_SHIFT, 1)
    return replace(chain, stages=changed(change))


def _calibration_sample(
    trial: Trial, baseline: Baseline, earlier: Chain
) -> tuple[CalibrationSample, np.ndarray]:
    """People drawn up to the outcome, and the weights that give the arms their real shares."""
    schema = trial.schema
    rows = min(
        int(np.clip(_TIMES_THE_TRIAL * len(trial), *_ROWS)), _MOST_CELLS // len(schema.variables)
    )
    sizes = (
        np.bincount(trial.values[:, schema.arm].astype(int)) if schema.randomized else np.ones(1)
    )
    sample = baseline.calibration_sample(schema, people := max(rows // len(sizes), 500))
    earlier.draw(sample)
    return sample, np.repeat(sizes / sizes.sum() / people, people)
