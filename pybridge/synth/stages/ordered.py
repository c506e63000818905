"""Fitting the default's stage for an ordered variable: choose its form, then calibrate it."""

from dataclasses import replace

import msgspec
import numpy as np

from pybridge.analysis.measures import share_below
from pybridge.base.matrices import solve_scaled
from pybridge.base.notes import Note
from pybridge.privacy.tails import Range, ranges
from pybridge.regression.aliasing import credit_arm
from pybridge.regression.regressor import Regression
from pybridge.synth.margins import Margin, cells_of, fit_margin, stratifier
from pybridge.synth.stages.forms import best_form
from pybridge.synth.stages.inputs import STACKED_ROWS, StageInputs
from pybridge.synth.stages.latent import fit_latent
from pybridge.synth.stages.moments import Simulation, calibrate
from pybridge.synth.stages.transformation import Latent, Transformation
from pybridge.table.cases import Cases
from pybridge.table.design import Term, design
from pybridge.table.grid import unit

_SEARCHED_ROWS = 4000  # on which the form and its terms are chosen
_INFORMED = 0.05  # SDs of the ranks, beyond a standard error
_TRUNCATED = 0.5  # SDs of the ranks, beyond two standard errors
_ALIKE = 0.25  # the log ratio of two arms' SDs, below which one variance serves both


def fit_transformation(task: StageInputs) -> Transformation:
    """Choose the form on the people who have the variable, and calibrate it on all the cases."""
    j, schema, variable, since = task.j, task.schema, task.variable, task.since()
    task = replace(task, cases=task.waits(since))
    bounds, reach = limits = _ranges(task)
    own = np.flatnonzero(~task.cases.imputed[:, j])
    searched = np.isin(np.arange(len(task.cases)), own[:: -(-len(own) // _SEARCHED_ROWS)])
    seen, scored = (cases.first().where(searched) for cases in (task.cases, task.scored))
    by = [] if variable.discrete else stratifier(schema.variables, seen, j, task.predictors)
    margin = fit_margin(schema.variables, seen, j, None, by) if by else Margin(())
    form = best_form(task, seen, scored, margin)
    latent, unequal = fit_latent(form)
    task.regressor.note_selection(form.curved, task.place)
    if unequal:
        task.regressor.notes.append(Note(*task.place, "found that its variance is not constant"))

    truncated = _loses_a_tail(task)
    if task.cases.weights is None and not (truncated or _imputations_differ(task, latent)):
        observed = ~task.cases.imputed[:, j]
        task = replace(task, cases=task.cases.where(observed), scored=task.scored.where(observed))
    simulation = _simulation(task, margin, latent.scored, *limits, since is None)
    free, terms = form.curved.free, latent.mean.terms
    latent, curves = calibrate(
        simulation, latent, free, _as_analysed(task, simulation.cases, terms[:free])
    )
    by_arm = np.r_[0, latent.spread.regression.coefficients[0, 1:]]
    plain = not (form.curved.curves or unequal) and np.ptp(by_arm) < _ALIKE and since is None
    if plain and truncated and len(task.table.having([j])) > len(task.cases):
        # The imputations' smooth tail is then the better margin. They assume a linear model with
        # one variance, so they serve only where that holds.
        tables = (table.having([j]) for table in (task.table, task.table.mapped(task.scales)))
        completed = replace(task, cases=next(tables), scored=next(tables))
        curves = _simulation(completed, margin, latent.scored, *limits, True).maps(latent)
    beta = credit_arm(schema, terms, latent.mean.coefficients[0], seen)
    latent = _unbiased(
        msgspec.structs.replace(latent, mean=Regression(terms, beta[None])), len(own)
    )
    if since is not None:  # its start and its wait are bounded, and a clip would bend the wait
        bounds = reach = task.stated_bounds()
    elif any(other.after == variable.name for other in schema.variables):
        reach = bounds  # a value that was clipped afterwards could break the order
    incomplete = reach != bounds and bool(task.table.imputed[:, j].any())
    by_level = margin.by, margin.curve_of_group
    return Transformation(j, latent, curves, bounds, reach, incomplete, *by_level, since)


def _imputations_differ(task: StageInputs, latent: Latent) -> bool:
    """Whether later values show that missing ones are not what the earlier ones predict.

    If they do not, imputed values would add only noise, and the shape of the imputation model.
    """
    cases, imputed = task.cases, task.cases.imputed[:, task.j]
    if not imputed.any():
        return False
    mean = latent.mean.predict((task.scored if latent.scored else cases).values)
    observed = np.sort(cases.values[~imputed, task.j])
    ranks = np.mean(
        [share_below(observed, cases.column(task.j, i)) for i in range(cases.m)], axis=0
    )
    predicted = share_below(np.sort(mean[~imputed]), mean)
    x = np.column_stack([np.ones(len(mean)), predicted, imputed])
    shift = solve_scaled(x.T @ x, ranks @ x)[-1] / (ranks[~imputed].std() + 1e-300)
    return bool(abs(shift) > _INFORMED + 1 / np.sqrt(imputed.sum()))


def _loses_a_tail(task: StageInputs) -> bool:
    """Whether those who lack this variable lie well to one side of the others."""
    cells, imputed = task.table.values[:, task.j], task.table.imputed[:, task.j]
    if not imputed.any():
        return False
    ranks = share_below(np.sort(cells[~imputed & ~np.isnan(cells)]), cells[imputed])
    return bool(abs(ranks.mean() - 0.5) * np.sqrt(12) > _TRUNCATED + 2 / np.sqrt(len(ranks)))


def _ranges(task: StageInputs) -> tuple[Range, Range]:
    """The range of observed values, and the wider one of those that nobody observed."""
    cells = task.cases.values[~task.cases.imputed[:, task.j], task.j]
    if task.variable.discrete:
        return ((0.0, len(task.variable.levels) - 1.0),) * 2
    _, observed, reach = ranges(cells, task.variable)
    if task.policy.enabled:
        return observed, reach
    low, high = float(cells.min()), float(cells.max())
    return (low, high), (min(low, reach[0]), max(high, reach[1]))


def _simulation(
    task: StageInputs, margin: Margin, scored: bool, bounds: Range, reach: Range, released: bool
) -> Simulation:
    """`released` says that the variable's two extremes on each side have been replaced."""
    j, variable, used = task.j, task.variable, [task.j, *task.predictors]
    cases = task.cases.stacked(used, STACKED_ROWS)
    features = task.scored.stacked(used, STACKED_ROWS) if scored else cases
    strata, column = margin.strata(cases.values), cases.only(j)
    parts = (
        [column.where(np.isin(np.arange(len(cases)), x)) for x in strata] if margin.by else [column]
    )
    if variable.discrete or not task.policy.enabled:
        cells = [cells_of(part, 0) for part in parts]
    else:
        own = np.sort(task.cases.values[~task.cases.imputed[:, j], j])
        replaced = (own[1], own[-2]) if released else (-np.inf, np.inf)
        cells = [cells_of(part, 0, replaced, unit(variable)) for part in parts]
    bounds = reach if cases.imputed[:, j].any() else bounds
    return Simulation(
        cases, features.values, j, variable, task.schema.arm, strata, cells, bounds, reach
    )


def _as_analysed(task: StageInputs, cases: Cases, terms: tuple[Term, ...]) -> np.ndarray:
    """The terms' columns as an analyst has them: raw, and a rating by its labels' numbers."""
    x = design(terms, cases.values)[:, 1:]
    for k, term in enumerate(terms):
        variable, cells = task.schema.variables[term.variable], cases.values[:, term.variable]
        number = term.plain and term.level is None and not term.seen
        if number and (variable.numbered or np.isnan(cells).any()):
            cells = variable.numbers(cells)
            x[:, k] = np.where(np.isnan(cells), np.nanmean(cells), cells)
    return x


def _unbiased(latent: Latent, people: int) -> Latent:
    """With Bessel's correction, so that a sample's variance is on average the real one."""
    spread = latent.spread
    coefficients = spread.regression.coefficients.copy()
    coefficients[0, 0] += np.log(people / max(people - 1, 1)) / 2
    regression = Regression(spread.regression.terms, coefficients)
    return msgspec.structs.replace(
        latent, spread=msgspec.structs.replace(spread, regression=regression)
    )
