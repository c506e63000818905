"""Tipping-point analysis by delta adjustment: how far from MAR a conclusion holds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from pybridge.analysis.analyse import fit_and_pool
from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.imputations import imputation_model_inputs, imputations
from pybridge.analysis.missing_data import completed_sets
from pybridge.analysis.protocol import AnalysisSet
from pybridge.base.errors import InputError, MethodError, choose, listing
from pybridge.base.progress import progress
from pybridge.base.seeds import derive
from pybridge.imputation.imputers import LOGREG, NORM, choose_imputers
from pybridge.missingness.trial_imputation import impute_trial
from pybridge.trial.trial import Trial

_TABLES = 50  # imputations, by default
_RANGE = 2.5  # of the default grid, in observed standard deviations or in log odds
_STEPS, _STEPS_PER_ARM = 10, 5  # on each side of 0
_MOST, _MOST_PER_ARM = 201, 41  # values of δ


@dataclass(frozen=True)
class TippingCurve:
    """The effects over δ, which is one for everybody, or one in control and one elsewhere."""

    column: str
    unit: str  # of δ
    per_arm: bool
    deltas: np.ndarray  # rising, with 0 among them
    estimates: dict[tuple[float, float], tuple[EffectEstimate, ...]]  # by δ: control, others

    def paths(self) -> dict[str, list[tuple[float, float]]]:
        """The lines through δ = 0 along which a tipping point is sought, by whom they shift."""
        deltas = self.deltas.tolist()
        if not self.per_arm:
            return {"everybody": [(delta, delta) for delta in deltas]}
        return {"this arm": [(0.0, d) for d in deltas], "control": [(d, 0.0) for d in deltas]}

    def tips(self, path: str, arm: int, alpha: float) -> tuple[float, float]:
        """The tipping points: below 0 and above it, the nearest δ that changes the conclusion.

        NaN says that none in the range does. `arm` counts the active arms from 0.
        """
        along = [self.estimates[point][arm] for point in self.paths()[path]]
        sides = np.array([np.sign(found.estimate) * (found.p < alpha) for found in along])
        changed = self.deltas[np.abs(sides - sides[self.deltas == 0]) > 0]
        below, above = changed[changed < 0], changed[changed > 0]
        return max(below, default=np.nan), min(above, default=np.nan)

    def changes(self, path: str, arm: int, alpha: float) -> Iterator[str]:
        """In words, the step of the grid in which each tipping point lies, and where in it.

        The place is interpolated linearly, from the confidence limit that crosses no effect.
        """
        for tip in (tip for tip in self.tips(path, arm, alpha) if not np.isnan(tip)):
            last = int(np.searchsorted(self.deltas, tip))
            ends = (last - int(np.sign(tip)), last)
            a, b = (
                np.array(self.estimates[self.paths()[path][k]][arm].limits(alpha)) for k in ends
            )
            before, crossed = self.deltas[ends[0]], a * b <= 0
            text = f"between δ = {before:g} and {tip:g}"
            if crossed.any():
                near = before + (tip - before) * (a[crossed] / (a - b)[crossed]).min()
                digits = int(np.ceil(1 - np.log10(abs(tip - before))))
                text += f", near {round(near, digits):zg}"
            yield text


def tipping_analysis(
    context: AnalysisContext, column: str, deltas: Sequence[float] | None = None
) -> TippingCurve:
    """Shift a column's imputed values by each δ. The outcome gets one δ for control, one elsewhere.

    Every δ uses the same random numbers.
    """
    schema, context = context.trial.schema, context.having(m=context.options.m or _TABLES)
    j = choose("column", column, {name: j for j, name in enumerate(schema.names)})
    _check(context, j)
    variable, per_arm = schema.variables[j], j in context.outcomes
    binary = len(variable.levels) == 2
    grid = _grid(deltas, 1.0 if binary else np.nanstd(context.trial.values[:, j]), per_arm)
    steps = grid.tolist()
    points = [(a, b) for a in steps for b in steps] if per_arm else [(d, d) for d in steps]
    sets = (_outcome_shifter if per_arm else _column_shifter)(context, j)
    estimates = {}
    with progress("Shifting", len(points)) as advance:
        for point in points:
            try:
                estimates[point] = fit_and_pool(context, sets(*point)).estimates
            except MethodError as error:
                if point == (0, 0):
                    raise
                context.note(f"some values of δ give no estimate. {error}", column)
                estimates[point] = tuple(
                    EffectEstimate(context.arm_labels[k]) for k in context.arms
                )
            advance(1)
    level = context.endpoint.levels[0] if per_arm and binary else 1
    unit = f"log odds of {variable.levels[level]}" if binary else f"units of {column}"
    return TippingCurve(column, unit, per_arm, grid, estimates)


def _check(context: AnalysisContext, j: int) -> None:
    trial = context.trial
    variable = trial.schema.variables[j]
    if variable.role in ("time", "event"):
        raise InputError(
            f"δ cannot shift {variable.name!r}, a time to an event. Name an incomplete covariate."
        )
    if not trial.missing[:, j].any():
        incomplete = [trial.schema.names[k] for k in np.flatnonzero(trial.missing.any(axis=0))]
        advice = f"These have: {listing(incomplete)}." if incomplete else "No column has."
        raise InputError(f"{variable.name!r} has no gaps for δ to shift. {advice}")
    ranked = variable.kind == "ordinal" and j in context.outcomes
    if len(variable.levels) > 2 and not ranked:
        raise InputError(
            f"δ shifts a number or a binary column, and {variable.name!r} is {variable.kind}. If "
            'it is a number, give it type = "continuous" in the spec.'
        )
    if not trial.missing[:, context.model_variables].any():
        raise InputError("The variables of this analysis have no gaps, so no δ could change it.")


def _grid(deltas: Sequence[float] | None, spread: float, per_arm: bool) -> np.ndarray:
    if deltas is None:
        steps = _STEPS_PER_ARM if per_arm else _STEPS
        step = float(f"{_RANGE * spread / steps:.2g}")
        deltas = [float(f"{k * step:.6g}") for k in range(-steps, steps + 1)]
    grid, most = np.unique(np.append(deltas, 0.0)) + 0.0, _MOST_PER_ARM if per_arm else _MOST
    if not 1 < len(grid) <= most or not np.isfinite(grid).all():
        raise InputError(f"δ takes from 2 to {most} finite values here, 0 included.")
    return grid


Shifter = Callable[[float, float], Iterator[AnalysisSet]]


def _column_shifter(context: AnalysisContext, j: int) -> Shifter:
    """δ enters every round of the chained equations, as in mice's mnar.norm and mnar.logreg."""
    schema = context.trial.schema
    chosen = choose_imputers(schema.variables, context.options.imputers)
    chosen[j] = LOGREG if schema.variables[j].discrete else NORM
    imputers = dict(zip(schema.names, chosen, strict=True))
    return lambda delta, _: completed_sets(context, imputations(context, imputers, {j: delta}))


def _outcome_shifter(context: AnalysisContext, j: int) -> Shifter:
    """δ is applied once, after imputing at random.

    Within the iterations it would reach the person's other missing values, come back, and grow.
    """
    trial, seen = context.trial, imputation_model_inputs(context)
    drawn = imputations(context, None)
    sets = list(completed_sets(context, drawn))
    rows, control = sets[0].rows, sets[0].arm == trial.schema.control

    @cache
    def outcomes(delta: float) -> list[np.ndarray]:
        if len(trial.schema.variables[j].levels) != 2:
            return [analysis_set.outcome + delta * trial.missing[rows, j] for analysis_set in sets]
        (event,) = context.endpoint.levels
        shifts, redrawn = {j: delta if event else -delta}, []
        for i in range(drawn.m):
            table = np.where(seen.missing, drawn.table(i), seen.values)
            table[:, j] = seen.values[:, j]
            alone, seed = Trial.from_values(seen.schema, table), derive(context.seed, i)
            alone.absent = seen.absent
            again = impute_trial(alone, context.engine, m=1, iterations=1, seed=seed, shifts=shifts)
            redrawn.append((again.table(0)[rows, j] == event)[None].astype(float))
        return redrawn

    def shifted(in_control: float, elsewhere: float) -> Iterator[AnalysisSet]:
        for analysis_set, *both in zip(
            sets, outcomes(in_control), outcomes(elsewhere), strict=True
        ):
            yield replace(analysis_set, outcome=np.where(control, *both))

    return shifted
