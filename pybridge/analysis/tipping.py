"""Tipping-point analysis by delta adjustment: how far from MAR a conclusion holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, product

import numpy as np

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.delta_adjustment import shifted_effects
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.longitudinal.events import under_estimand
from pybridge.analysis.longitudinal.methods import IMPUTATIONS
from pybridge.base.errors import InputError, MethodError, choose, listing
from pybridge.base.progress import progress

_RANGE = 2.5  # of the default grid at most, in observed standard deviations or in log odds
_STEPS, _PILOT_STEPS = 10, 5  # on each side of 0
# A pilot finds the tipping points. The grid then reaches half as far again, but never less than
# this share of the whole range.
_BEYOND, _CLOSEST = 1.5, 0.02
_ROUND = np.array([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10])
_MOST, _MOST_PER_ARM = 201, 41  # values of δ


@dataclass(frozen=True)
class TippingCurve:
    """The effects over δ, which is one for everybody, or one in control and one elsewhere."""

    column: str
    odds_of: str | None  # the level whose log odds δ shifts; None if it shifts a number
    per_arm: bool
    deltas: np.ndarray  # rising, with 0 among them
    estimates: dict[tuple[float, float], tuple[EffectEstimate, ...]]  # by δ: control, others
    method: str  # the imputation that δ is on top of
    variance: str  # its name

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
        sides = np.array([np.nan if np.isnan(one.p) else one.conclusion(alpha) for one in along])
        changed = self.deltas[np.abs(sides - sides[self.deltas == 0]) > 0]
        below, above = changed[changed < 0], changed[changed > 0]
        return max(below, default=np.nan), min(above, default=np.nan)

    def crossings(self, path: str, arm: int, alpha: float) -> Iterator[tuple[float, float, float]]:
        """For each tipping point, the step of the grid in which it lies, and its place there.

        That is interpolated linearly from the confidence limit that crosses, and NaN if none does.
        """
        for tip in (tip for tip in self.tips(path, arm, alpha) if not np.isnan(tip)):
            last = int(np.searchsorted(self.deltas, tip))
            ends = (last - int(np.sign(tip)), last)
            effects = (self.estimates[self.paths()[path][k]][arm] for k in ends)
            a, b = (np.array(one.limits(alpha)) - one.margin for one in effects)
            before, crossed = self.deltas[ends[0]], a * b <= 0
            share = min(a[crossed] / (a - b)[crossed], default=np.nan)
            yield before, tip, before + (tip - before) * share

    def nearest(self, path: str, arm: int, alpha: float) -> float:
        """The interpolated tipping point that is nearest to 0, or NaN."""
        places = (tip if np.isnan(x) else x for _, tip, x in self.crossings(path, arm, alpha))
        return float(min(places, key=abs, default=np.nan))

    def changes(self, path: str, arm: int, alpha: float) -> Iterator[str]:
        """The `crossings` in words."""
        for before, tip, near in self.crossings(path, arm, alpha):
            digits = int(np.ceil(1 - np.log10(abs(tip - before))))
            place = "" if np.isnan(near) else f", near {round(near, digits):zg}"
            yield f"between δ = {before:g} and {tip:g}{place}"


def tipping_analyses(
    context: AnalysisContext,
    methods: Sequence[str],
    column: str,
    deltas: Sequence[float] | None,
    alpha: float,
) -> dict[str, TippingCurve]:
    """Shift a column's imputed values by each δ. The outcome gets one δ for control, one elsewhere.

    It is shifted on top of each imputation from an MMRM that is among the methods, and otherwise
    on top of mi. Every δ uses the same random numbers.
    """
    context = under_estimand(context)
    schema, own = context.trial.schema, context.endpoint.variable
    # A long table's repeated column means its last visit, and the outcome's means the outcome.
    known = {v.column: j for j, v in enumerate(schema.variables)}
    known |= {schema.variables[own].column: own} | {name: j for j, name in enumerate(schema.names)}
    j = choose("column", column, known)
    _check(context, j)
    shifted = [name for name in methods if name in IMPUTATIONS or name == "mi"]
    if j != own and shifted and "mi" not in shifted:
        raise InputError(f"Under {shifted[0]}, δ shifts the outcome. Name {schema.names[own]!r}.")
    curves, failures = {}, []
    for name in shifted if shifted and j == own else ["mi"]:
        try:
            curves[name] = _curve(context, name, j, deltas, alpha)
        except MethodError as error:
            failures.append(error)
            context.note(f"there is no tipping point under {name}. {error}")
    if not curves:
        raise failures[0]
    return curves


def _curve(
    context: AnalysisContext, method: str, j: int, deltas: Sequence[float] | None, alpha: float
) -> TippingCurve:
    variable = context.trial.schema.variables[j]
    per_arm, binary = j in context.outcomes and variable.follow_up, len(variable.levels) == 2
    level = context.endpoint.levels[0] if per_arm and binary else 1
    odds_of = str(variable.levels[level]) if binary else None
    given = None if deltas is None else _checked_grid(deltas, per_arm)
    effects, variance = shifted_effects(context, method, j, per_arm)

    @cache
    def at(in_control: float, elsewhere: float) -> tuple[EffectEstimate, ...]:
        try:
            return effects(in_control, elsewhere)
        except MethodError as error:
            if in_control == elsewhere == 0:
                raise
            context.note(f"some values of δ give no estimate. {error}", variable.name)
            return tuple(EffectEstimate(context.arm_labels[k]) for k in context.arms)

    def over(grid: np.ndarray, whole: bool) -> TippingCurve:
        curve = TippingCurve(variable.name, odds_of, per_arm, grid, {}, method, variance)
        points = list(dict.fromkeys(chain(*curve.paths().values())))
        if whole and per_arm:
            points = list(product(grid.tolist(), repeat=2))
        with progress("Shifting", len(points)) as advance:
            for point in points:
                curve.estimates[point] = at(*point)
                advance(1)
        return curve

    if given is not None:
        return over(given, whole=True)
    reach = _RANGE * (1.0 if binary else float(np.nanstd(context.trial.values[:, j])))
    pilot = over(_even_grid(reach, _PILOT_STEPS), whole=False)
    tips = [
        np.fmin.reduce([abs(pilot.nearest(path, k, alpha)) for path in pilot.paths()])
        for k in range(len(context.arms))
    ]
    if not np.isnan(furthest := np.fmax.reduce(tips)):
        reach = float(np.clip(_BEYOND * furthest, _CLOSEST * reach, reach))
    return over(_even_grid(reach, _STEPS), whole=True)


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


def _even_grid(reach: float, steps: int) -> np.ndarray:
    """About that far on each side of 0, in steps that are round numbers."""
    unit = 10 ** np.floor(np.log10(reach / steps))
    step = unit * _ROUND[np.searchsorted(_ROUND, 0.95 * reach / steps / unit)]
    return np.array([float(f"{k * step:.6g}") for k in range(-steps, steps + 1)])


def _checked_grid(deltas: Sequence[float], per_arm: bool) -> np.ndarray:
    grid, most = np.unique(np.append(deltas, 0.0)) + 0.0, _MOST_PER_ARM if per_arm else _MOST
    if not 1 < len(grid) <= most or not np.isfinite(grid).all():
        raise InputError(f"δ takes from 2 to {most} finite values here, 0 included.")
    return grid
