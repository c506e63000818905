"""A semiparametric transformation model: the default stage of a number, rating or date.

A value is a monotone function of a latent location-scale regression, y = T(mean + spread × error).
T gives the variable its margin, with any skew, heaps or floor.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import msgspec
import numpy as np

from pybridge.analysis.ranks import share_below
from pybridge.base.documents import VariableIndex
from pybridge.base.matrices import solve_scaled
from pybridge.base.notes import Note
from pybridge.privacy.tails import Range, ranges
from pybridge.regression.regressor import Regression
from pybridge.synth.margins import (
    Margin,
    QuantileCurve,
    cells_of,
    fit_margin,
    reshaping_category,
    strata,
    stratifier,
)
from pybridge.synth.stages.inputs import STACKED_ROWS, StageInputs
from pybridge.synth.stages.stage import Stage, StageDescription
from pybridge.synth.stages.transformation.calibration import ConditionalSimulation, calibrate
from pybridge.synth.stages.transformation.forms import best_form
from pybridge.synth.stages.transformation.latent import LatentRegression, fit_latent
from pybridge.synth.stages.transformation.point_masses import (
    PointMass,
    draw_point_masses,
    fit_point_masses,
)
from pybridge.synth.stages.transformation.shares import Whole, fit_whole
from pybridge.synth.state import SimulationState
from pybridge.table.cases import Cases
from pybridge.table.constraints import ordered_with
from pybridge.table.design import Term, design
from pybridge.table.grid import unit
from pybridge.trial.schema import Schema

_SEARCHED_ROWS = 4000  # on which the form and its terms are chosen
_INFORMED = 0.05  # SDs of the ranks, beyond a standard error
_TRUNCATED = 0.5  # SDs of the ranks, beyond two standard errors
_ALIKE = 0.25  # the log ratio of two arms' SDs, below which one variance serves both


class Transformation(Stage, tag="transformation"):
    """A latent draw, mapped to the variable's margin."""

    variable: VariableIndex
    latent: LatentRegression
    curves: tuple[QuantileCurve, ...]  # T; one, or one per stratum
    bounds: tuple[float, float]  # of observed values
    reach: tuple[float, float]  # of values that dropout hides, or that a what-if effect moves
    incomplete: bool = False  # so `bounds` apply only once it is known who is observed
    # The category that nearly fixes it, with its levels.
    by: tuple[tuple[VariableIndex, int], ...] = ()
    curve_of_group: tuple[int, ...] = (0,)
    since: VariableIndex | None = None  # T gives the time since this variable
    whole: Whole | None = None  # T gives the share of this
    masses: tuple[PointMass, ...] = ()  # T serves the people who have none of these values

    @classmethod
    def fit(cls, inputs: StageInputs) -> Self:
        """Choose the form on the observed values, and calibrate it on all the cases."""
        j, schema, variable, since = inputs.j, inputs.schema, inputs.variable, inputs.since()
        whole, masses, released = None, tuple[PointMass, ...](), inputs.bounds
        if since is None:
            masses, inputs = fit_point_masses(inputs)
            whole, inputs = (None, inputs) if masses else fit_whole(inputs)
        entire = since is None and not (whole or masses)  # T gives the variable's own margin
        inputs = replace(inputs, cases=inputs.durations(since))
        bounds, reach = limits = _ranges(inputs, since)
        own = np.flatnonzero(~inputs.cases.imputed[:, j])
        searched = np.isin(np.arange(len(inputs.cases)), own[:: -(-len(own) // _SEARCHED_ROWS)])
        seen, scored = (cases.first().where(searched) for cases in (inputs.cases, inputs.scored))
        predictors = inputs.regressor.shortlisted(inputs.predictors)
        # A rating that carries a treatment effect over time keeps one scale for everyone.
        course = variable.discrete and (variable.visit is not None or variable.role == "outcome")
        by = [] if course else stratifier(schema.variables, seen, j, predictors)
        if variable.discrete and not (course or by):
            by = reshaping_category(schema.variables, seen, j, predictors)
        if variable.flag and not np.isnan(seen.values[:, schema.index(variable.flag)]).any():
            by = [schema.index(variable.flag)]  # censored times have a distribution of their own
        margin = fit_margin(schema.variables, seen, j, None, by) if by else Margin(())
        form = best_form(inputs, seen, scored, margin)
        latent, unequal = fit_latent(form)
        inputs.regressor.note_selection(form.curved, inputs.place)
        if unequal:
            inputs.regressor.notes.append(
                Note(*inputs.place, "found that its variance is not constant")
            )

        truncated = not (whole or masses) and _tail_is_missing(inputs)
        if inputs.cases.weights is None and not (truncated or _imputations_differ(inputs, latent)):
            inputs = inputs.where(~inputs.cases.imputed[:, j])
        simulation = _simulation(inputs, margin, latent.scored, *limits, entire)
        free, terms = form.curved.free, latent.mean.terms
        latent, curves = calibrate(
            simulation, latent, free, _as_analysed(inputs, simulation.cases, terms[:free])
        )
        by_arm = np.r_[0, latent.spread.regression.coefficients[0, 1:]]
        plain = not (form.curved.curves or unequal) and np.ptp(by_arm) < _ALIKE and since is None
        if plain and truncated and len(inputs.table.having([j])) > len(inputs.cases):
            # The imputations' smooth tail is then the better margin. They assume a linear model of
            # one variance, so they serve only where that holds.
            tables = (
                table.having([j]) for table in (inputs.table, inputs.table.mapped(inputs.scales))
            )
            completed = replace(inputs, cases=next(tables), scored=next(tables))
            curves = _simulation(completed, margin, latent.scored, *limits, True).maps(latent)
        beta = inputs.regressor.resolve_aliasing(terms, latent.mean.coefficients[0], seen)
        latent = _with_bessel_correction(
            msgspec.structs.replace(latent, mean=Regression(terms, beta[None])), len(own)
        )
        if since is not None:  # its start and its wait are bounded, and a clip would bend the wait
            bounds = reach = inputs.stated_bounds()
        elif not entire:
            bounds = reach = released()
        elif any(schema.variables[k].kind == "date" for k in ordered_with(schema.constraints, j)):
            reach = bounds  # a date that was clipped afterwards would leave its window
        incomplete = reach != bounds and bool(inputs.table.imputed[:, j].any())
        by_level = margin.by, margin.curve_of_group
        return cls(j, latent, curves, bounds, reach, incomplete, *by_level, since, whole, masses)

    @property
    def regression(self) -> Regression:
        """The latent mean."""
        return self.latent.mean

    def draw(self, state: SimulationState) -> None:
        """Draw the variable for every row."""
        latent, values = self.latent, state.values
        features = state.features if latent.scored else values
        z = latent.mean.predict(features)
        z += latent.spread(features, z) * latent.noise(state.normal(), values[:, state.schema.arm])
        z += state.offset(self.variable)
        for curve, rows in zip(
            self.curves, strata(self.by, self.curve_of_group, values), strict=True
        ):
            z[rows] = np.interp(z[rows], curve.x, curve.y)
        if self.since is not None:
            z += values[:, self.since]
        if self.whole is not None:
            z *= self.whole.factors(values)
        draw_point_masses(self.masses, state, self.variable, z)
        free = self.incomplete or self.variable in state.offsets
        state.put(self.variable, np.clip(z, *(self.reach if free else self.bounds)))

    def describe(self, schema: Schema) -> StageDescription:
        name = f"generate_{schema.variables[self.variable].name}"
        parts = {f"{name}={mass.value:g}": mass.regression for mass in self.masses}
        return StageDescription([self.variable], {name: self.regression} | parts)

    @property
    def uses_scales(self) -> bool:
        return self.latent.scored or bool(self.masses)

    def shifted(self, schema: Schema, j: int, shift: Regression) -> Self | None:
        """With `shift` added to the latent mean."""
        if j != self.variable or self.masses:
            return None
        latent = msgspec.structs.replace(self.latent, mean=self.latent.mean.plus(shift))
        return msgspec.structs.replace(self, latent=latent)

    def residual_variance(self, features: np.ndarray) -> float:
        spread = self.latent.spread(features, self.latent.mean.predict(features))
        return float(np.nanmean(spread**2))

    def observed_ranges(self) -> Mapping[int, Range]:
        return {self.variable: self.bounds} if self.incomplete else {}


def _imputations_differ(inputs: StageInputs, latent: LatentRegression) -> bool:
    """Whether the imputed values depart from what the earlier variables predict.

    Later variables have then informed them. Otherwise they would add only noise, and the shape of
    the imputation model.
    """
    cases, imputed = inputs.cases, inputs.cases.imputed[:, inputs.j]
    if not imputed.any():
        return False
    mean = latent.mean.predict((inputs.scored if latent.scored else cases).values)
    observed = np.sort(cases.values[~imputed, inputs.j])
    ranks = np.mean(
        [share_below(observed, cases.column(inputs.j, i)) for i in range(cases.m)], axis=0
    )
    predicted = share_below(np.sort(mean[~imputed]), mean)
    x = np.column_stack([np.ones(len(mean)), predicted, imputed])
    shift = solve_scaled(x.T @ x, ranks @ x)[-1] / (ranks[~imputed].std() + 1e-300)
    return bool(abs(shift) > _INFORMED + 1 / np.sqrt(imputed.sum()))


def _tail_is_missing(inputs: StageInputs) -> bool:
    """Whether the imputed values lie well to one side of the observed ones."""
    cells, imputed = inputs.table.values[:, inputs.j], inputs.table.imputed[:, inputs.j]
    if not imputed.any():
        return False
    ranks = share_below(np.sort(cells[~imputed & ~np.isnan(cells)]), cells[imputed])
    return bool(abs(ranks.mean() - 0.5) * np.sqrt(12) > _TRUNCATED + 2 / np.sqrt(len(ranks)))


def _ranges(inputs: StageInputs, since: int | None) -> tuple[Range, Range]:
    """The range of observed values, and the wider one of those that nobody observed."""
    cells = inputs.cases.values[~inputs.cases.imputed[:, inputs.j], inputs.j]
    if inputs.variable.discrete:
        return ((0.0, len(inputs.variable.levels) - 1.0),) * 2
    _, observed, reach = ranges(cells, inputs.as_modelled(since))
    if inputs.policy.enabled:
        return observed, reach
    low, high = float(cells.min()), float(cells.max())
    return (low, high), (min(low, reach[0]), max(high, reach[1]))


def _simulation(
    inputs: StageInputs, margin: Margin, scored: bool, bounds: Range, reach: Range, released: bool
) -> ConditionalSimulation:
    """The rows to calibrate on. `released` says that the variable has been winsorized."""
    j, variable, used = inputs.j, inputs.variable, [inputs.j, *inputs.predictors]
    cases = inputs.cases.stacked(used, STACKED_ROWS)
    features = inputs.scored.stacked(used, STACKED_ROWS) if scored else cases
    groups, column = margin.strata(cases.values), cases.only(j)
    parts = (
        [column.where(np.isin(np.arange(len(cases)), x)) for x in groups] if margin.by else [column]
    )
    if variable.discrete and margin.by:
        parts = [_without_rare_levels(part, inputs.policy.min_cell_size) for part in parts]
    if variable.discrete or not inputs.policy.enabled:
        cells = [cells_of(part, 0) for part in parts]
    else:
        own = np.sort(inputs.cases.values[~inputs.cases.imputed[:, j], j])
        replaced = (own[1], own[-2]) if released else (-np.inf, np.inf)
        cells = [cells_of(part, 0, replaced, unit(variable)) for part in parts]
    bounds = reach if cases.imputed[:, j].any() else bounds
    return ConditionalSimulation(
        cases, features.values, j, variable, inputs.schema.arm, groups, cells, bounds, reach
    )


def _without_rare_levels(column: Cases, least: int) -> Cases:
    """The rows of a stratum whose level enough of its people have, if any level is so common."""
    codes = column.values[:, 0].astype(int)
    common = np.bincount(codes, column.frequencies * ~column.imputed[:, 0]) >= least - 1e-9
    return column.where(common[codes]) if common.any() else column


def _as_analysed(inputs: StageInputs, cases: Cases, terms: tuple[Term, ...]) -> np.ndarray:
    """The terms' columns as an analyst has them: untransformed, and a rating by its labels."""
    x = design(terms, cases.values)[:, 1:]
    for k, term in enumerate(terms):
        variable, cells = inputs.schema.variables[term.variable], cases.values[:, term.variable]
        number = term.plain and term.level is None and not term.seen
        if number and (variable.numbered or np.isnan(cells).any()):
            cells = variable.numbers(cells)
            x[:, k] = np.where(np.isnan(cells), np.nanmean(cells), cells)
    return x


def _with_bessel_correction(latent: LatentRegression, people: int) -> LatentRegression:
    """With Bessel's correction, so that a sample's variance is on average the real one."""
    spread = latent.spread
    coefficients = spread.regression.coefficients.copy()
    coefficients[0, 0] += np.log(people / max(people - 1, 1)) / 2
    regression = Regression(spread.regression.terms, coefficients)
    return msgspec.structs.replace(
        latent, spread=msgspec.structs.replace(spread, regression=regression)
    )
