"""Calibrating the outcome's stage, so that the model has the real trial's adjusted analysis.

Each stage reproduces a regression on all that precedes it. The trial's own analysis skips the
visits and loses those who dropped out, so it comes out only nearly the same. Here a large pilot
sample is analysed, and the outcome's slopes on baseline and arm move until it agrees.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pybridge.analysis.endpoints import endpoints
from pybridge.base.matrices import solve_scaled
from pybridge.missingness.response_models import ResponseModel
from pybridge.regression.regressor import Regression
from pybridge.synth.adjustments import lever_of
from pybridge.synth.baseline import Baseline
from pybridge.synth.calibration import match_gaps
from pybridge.synth.chain import Chain
from pybridge.synth.replica.planned_analyses import PlannedAnalyses
from pybridge.synth.replica.regressions import InfluenceFunction, RegressionTarget, fit_target
from pybridge.synth.stages.stage import Stage
from pybridge.synth.stages.transformation.calibration import anderson
from pybridge.synth.state import CalibrationSample
from pybridge.table.design import design, main_effects
from pybridge.table.relations import fill_related
from pybridge.trial.trial import Trial

_TIMES_THE_TRIAL, _ROWS, _MOST_CELLS = 30, (6000, 24_000), 600_000  # of the pilot
_NOISE = 0.5  # the pilot's variance, as a share of that of a random sample
_CAUTION = 0.25  # what a change among those who dropped out costs, beside a miss among the others
_BENDING = 0.03  # and what a change in the stage's own standard errors costs
_FARTHEST = 0.5  # the root mean square of a change, in SDs, log odds or log hazards
_STEPS = 3


def calibrate_on_pilot(
    trial: Trial, baseline: Baseline, chain: Chain, gaps: Sequence[ResponseModel], outcome: bool
) -> tuple[Chain, tuple[ResponseModel, ...]]:
    """Calibrate the shares of missing values and then, if wanted and there is one, the outcome."""
    schema, found = trial.schema, endpoints(trial.schema)
    lever = lever_of(schema, found[0].variable) if outcome and len(found) == 1 else (0, 0.0)
    nothing = Regression((), np.zeros((1, 1)))
    moved = [
        k
        for k, stage in enumerate(chain.stages)
        if lever[1] and stage.shifted(schema, lever[0], nothing)
    ]
    if not (moved or gaps):
        return chain, ()
    first = moved[0] if moved else len(chain.stages)
    before, mass = _pilot(trial, baseline, Chain(chain.stages[:first], chain.scales))
    pilot = before.resumed(before.values.copy(order="F"))
    Chain(chain.stages[first:], chain.scales).draw(pilot)
    matched, missing = match_gaps(gaps, trial, pilot)
    if moved:
        primary = PlannedAnalyses(trial, found[0]).primary[1]
        real = fit_target(primary, schema, trial.values, np.ones(len(trial)))
        if real is not None and not real.separated:
            chain = _calibrate_outcome(
                trial, chain, moved, real, before, pilot.values, missing, mass
            )
    return chain, matched


def _calibrate_outcome(
    trial: Trial,
    chain: Chain,
    moved: list[int],
    real: RegressionTarget,
    pilot: CalibrationSample,
    drawn: np.ndarray,
    missing: np.ndarray,
    mass: np.ndarray,
) -> Chain:
    """Shift the `moved` stages. The `pilot` stops short of them, and `drawn` is its whole table."""
    schema = trial.schema
    lever, slope = lever_of(schema, real.analysis.response.variable)
    features = pilot.features if chain.stages[moved[0]].uses_scales else pilot.values
    used = sorted({j for column in real.analysis.columns for j in column.variables})
    used = [j for j in used if schema.variables[j].relation is None]
    terms = main_effects(schema.variables, features, used, trends=True)
    levers = design(terms, features)
    levers -= (centres := np.r_[0, mass @ levers[:, 1:]])
    scale = 1.0  # of the analysis's linear predictor, per unit of the stage's
    if real.analysis.family == "linear":
        scale = slope * np.nanstd(schema.variables[lever].numbers(trial.values[:, lever]))

    def changed(change: np.ndarray) -> tuple[Stage, ...]:
        shift = Regression(terms, np.r_[change[0] - centres @ change, change[1:]][None])
        return tuple(stage.shifted(schema, lever, shift) or stage for stage in chain.stages)

    def miss(change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The further change that the pilot's analysis asks for, and who is analysed."""
        values = drawn
        if change.any():
            again = pilot.resumed(values := pilot.values.copy(order="F"))
            again.scales, again.features = pilot.scales, pilot.features.copy(order="F")
            for stage in changed(change)[moved[0] :]:
                stage.draw(again)
            fill_related(schema.variables, values)
        rows = real.analysis.rows(schema, np.where(missing, np.nan, values))
        if not rows.used.any():
            return 0 * change, rows.used
        influence = InfluenceFunction(real, rows, mass)
        errors = influence.of_coefficients(list(range(len(real.coefficients)))) @ mass
        errors += influence.coefficients - real.coefficients
        lacking, x, weights = rows.x @ -errors / scale, levers[rows.used], mass[rows.used]
        if real.analysis.family == "cox":  # which has no intercept
            lacking -= np.average(lacking, weights=weights)
        return solve_scaled((x.T * weights) @ x, (x.T * weights) @ lacking), rows.used

    initial, analysed = miss(np.zeros(levers.shape[1]))
    # In these metrics, a length of 1 is about the standard error from one person.
    spread = real.errors[1] * real.analysis.rows(schema, trial.values).x[:, 1].std()
    x = levers * np.sqrt(mass / mass[analysed].sum() / len(trial))[:, None] * scale / spread
    seen, hidden = (x[rows].T @ x[rows] for rows in (analysed, ~analysed))
    # As much of the miss as the pilot's own noise could explain is left alone (James and Stein).
    # It has none in the arms' terms, as each of its people is followed in every arm.
    noisy = np.array([True, *(not schema.randomized or t.variable != schema.arm for t in terms)])
    size = (initial * noisy) @ seen @ (initial * noisy) + 1e-300
    doubt = noisy * min(_NOISE * noisy.sum() * pilot.copies / len(pilot) / size, 1)
    # A change is also held back as far as it would be extrapolated to those who dropped out.
    # So it is as far as it would weaken a close link to the last visit.
    noise = chain.stages[moved[0]].residual_variance(features) * scale**2
    cost = _CAUTION * hidden + _BENDING * seen * max(real.dispersion / noise - 1, 0)
    held = solve_scaled(seen + cost, cost)

    def step(change: np.ndarray) -> np.ndarray:
        wanted = change + (miss(change)[0] if change.any() else initial)
        return (1 - doubt) * (wanted - held @ wanted) - change

    change = anderson(step, seen * len(trial), _STEPS)
    change /= max(np.sqrt(mass @ (levers @ change) ** 2) / _FARTHEST, 1)
    return replace(chain, stages=changed(change))


def _pilot(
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
    pilot = baseline.calibration_sample(schema, people := max(rows // len(sizes), 500))
    earlier.draw(pilot)
    return pilot, np.repeat(sizes / sizes.sum() / people, people)
