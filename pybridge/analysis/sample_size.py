"""Closed-form sample sizes for one arm against control, to set beside a simulation's."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pybridge.analysis.endpoints import Endpoint
from pybridge.analysis.estimates import EffectEstimate, Measure
from pybridge.analysis.ranks import share_below
from pybridge.base.matrices import solve_scaled
from pybridge.table.design import design, main_effects
from pybridge.trial.trial import Trial


@dataclass(frozen=True)
class Textbook:
    """A closed-form sample size, and its inputs. One that the formula does not use is NaN."""

    formula: str
    rows: float  # people in all arms, had nobody been missed; NaN if there is no effect
    sd: float = np.nan  # within arms
    residual_sd: float = np.nan  # given the covariates, if there are any
    control_rate: float = np.nan  # the share with an event, or the mean count
    arm_rate: float = np.nan


def textbook(
    population: Trial,
    endpoint: Endpoint,
    covariates: list[int],
    arm: int,
    shares: np.ndarray,
    effect: EffectEstimate,
    alpha: float,
    power: float,
) -> Textbook:
    """The size for a two-sided test, from a large complete sample and the arms' planned `shares`.

    `effect` is the truth. Under its margin there is a formula only for a difference in means or in
    risks (Blackwelder 1982), and for a hazard or rate ratio.
    """
    schema, columns = population.schema, endpoint.columns(population)
    arms, known = population.values[:, schema.arm], ~np.isnan(columns).any(axis=0)
    groups = [known & (arms == k) for k in (schema.control, arm)]
    means = np.array([columns[-1, rows].mean() for rows in groups])
    variances = np.array([columns[-1, rows].var() for rows in groups])
    pair, (z_alpha, z_power) = shares[[schema.control, arm]], ndtri([1 - alpha / 2, power])
    squared, allocation = (z_alpha + z_power) ** 2, (1 / pair).sum()
    sd, rates = float(np.sqrt(pair @ variances / pair.sum())), means.tolist()

    def people_for(numerator: float, size: float, measure: Measure) -> float:
        """The sample size, `numerator` over the square of the effect `size` less any margin."""
        if margin := effect.margin:
            if measure != effect.measure or (size - margin) * margin > 0:
                return np.nan
            size -= margin
        return float(numerator / size**2) if abs(size) > 1e-12 else np.nan

    if endpoint.kind == "continuous":
        residual_sd = (
            _residual_sd(population, columns[0], groups[0] | groups[1], covariates)
            if covariates
            else np.nan
        )
        size = means[1] - means[0] if effect.measure.ratio else effect.estimate
        variance = (residual_sd if covariates else sd) ** 2
        rows = people_for(squared * allocation * variance, size, Measure.MEAN_DIFFERENCE)
        rows += z_alpha**2 / 2 / pair.sum()  # Guenther's (1981) allowance for the t distribution
        return Textbook("ANCOVA's" if covariates else "the t-test's", rows, sd, residual_sd)
    if endpoint.kind == "time_to_event":
        numerator = squared * allocation * pair.sum() / max(pair @ means, 1e-12)
        rows = people_for(numerator, effect.estimate, Measure.HAZARD_RATIO)
        return Textbook("Schoenfeld's", rows, np.nan, np.nan, *rates)
    if endpoint.kind == "binary":
        pooled = pair @ means / pair.sum()
        errors = np.sqrt([pooled * (1 - pooled) * allocation, (variances / pair).sum()])
        numerator = (errors[[bool(effect.margin) * 1, 1]] @ [z_alpha, z_power]) ** 2
        rows = people_for(numerator, means[1] - means[0], Measure.RISK_DIFFERENCE)
        formula = "Blackwelder's" if effect.margin else "the chi-square test's"
        return Textbook(formula, rows, np.nan, np.nan, *rates)
    if endpoint.kind == "count":
        means = np.maximum(means, 1e-12)
        numerator = squared * (variances / means**2 / pair).sum()
        rows = people_for(numerator, np.log(means[1] / means[0]), Measure.RATE_RATIO)
        return Textbook("the rate ratio's", rows, sd, np.nan, *rates)
    control, active = (columns[0, rows] for rows in groups)
    ties = np.unique(np.r_[control, active], return_counts=True)[1] / (len(control) + len(active))
    wins = share_below(np.sort(control), active).mean()
    numerator = squared * allocation * (1 - (ties**3).sum()) / 12
    return Textbook("Noether's", people_for(numerator, wins - 0.5, Measure.EFFECT), sd)


def _residual_sd(
    population: Trial, y: np.ndarray, rows: np.ndarray, covariates: list[int]
) -> float:
    schema, values = population.schema, population.values[rows]
    x = design(main_effects(schema.variables, values, [schema.arm, *covariates]), values)
    x[:, 1:] -= x[:, 1:].mean(axis=0)
    return float(np.std(y[rows] - x @ solve_scaled(x.T @ x, y[rows] @ x)))
