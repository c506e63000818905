"""The missingness mechanism that a column resembles: MCAR, MAR or MNAR (Rubin 1976).

Data can suggest a mechanism, and never prove it. Three hypotheses are tested: that missingness is
unrelated to recorded values; that it is unrelated to the outcome, given those; and that it depends
on the column's own value alone. Under the last, complete cases estimate without bias how every
other column moves with this one, and the people who miss it differ from them in just that
direction. So a single shift in the column's mean must fit all the differences.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from pybridge.analysis.estimates import EffectEstimate
from pybridge.diagnostics.groups import MissingnessGroups
from pybridge.diagnostics.hotelling import hotelling_t2, whitened
from pybridge.diagnostics.outcome import OutcomeModel
from pybridge.diagnostics.random_forest import ForestPerformance
from pybridge.missingness.response_models import time_points

MechanismVerdict = Literal["MCAR", "MAR", "MNAR-unmeasured", "MNAR-value", "undetermined"]

TEST_LEVEL = 0.025  # of each of the first two tests, so that about 5% of MCAR is missed
_FIT_LEVEL = 0.05  # a shift with a smaller p-value does not fit
_LARGEST_SHIFT = 2.0  # in standard deviations
_CLEAR_AUC = 4.5  # times `ForestPerformance.null_sd`, which folds that train on each other exceed
_SMALL_GROUP, _DRAWS = 200, 2000  # the tests of a smaller group are checked against random groups


class MechanismTests(NamedTuple):
    """The tests that a verdict on the mechanism rests on."""

    recorded_p: float = math.nan  # that missingness is unrelated to values measured no later
    outcome_p: float = math.nan  # that it is unrelated to the outcome, given those
    own_value_p: float = math.nan  # that one shift in the column's own value fits the differences
    shift: float = math.nan  # the best such shift of a number or a binary, in SD
    outcome_agrees: bool = False  # whether the outcome differs as the shift predicts
    nonlinear: bool = False  # whether the forest finds what the differences in means do not
    strongest: tuple[str, ...] = ()  # the earlier variables that differ, the clearest first

    @property
    def own_value(self) -> bool:
        """Whether missingness that depends on the column's own value fits the data."""
        return self.own_value_p > _FIT_LEVEL

    @property
    def not_at_random(self) -> bool:
        """Whether the verdict is either kind of MNAR."""
        return self.verdict in ("MNAR-value", "MNAR-unmeasured")

    @property
    def verdict(self) -> MechanismVerdict:
        """MNAR is named only if the outcome shows something that the other columns cannot."""
        recorded = self.recorded_p < TEST_LEVEL
        if self.outcome_p < TEST_LEVEL or (recorded and self.outcome_agrees and self.own_value):
            return "MNAR-value" if self.own_value else "MNAR-unmeasured"
        if recorded or self.nonlinear:
            return "MAR"
        return "undetermined" if math.isnan(self.recorded_p) else "MCAR"


def assess_mechanism(
    groups: MissingnessGroups,
    model: OutcomeModel | None,
    adjusted: EffectEstimate,
    forest: ForestPerformance | None,
) -> MechanismTests:
    """Run the three tests. `forest` is given only if its top predictor is an earlier value."""
    x, owners = groups.mean_imputed(groups.predictors)
    white = whitened(x)
    recorded, strongest = _test_recorded(groups, x, owners, white)
    nonlinear = forest is not None and forest.auc > 0.5 + _CLEAR_AUC * forest.null_sd
    found = MechanismTests(
        recorded,
        adjusted.p,
        nonlinear=bool(nonlinear) and not recorded < TEST_LEVEL,
        strongest=strongest,
    )
    seen = ~groups.is_missing
    own = whitened(groups.mean_imputed((groups.variable,))[0][seen])
    separated = bool(adjusted.reason) and adjusted.p < TEST_LEVEL
    if separated or not own.shape[1] or 2 * white.shape[1] > seen.sum():
        return found
    if own.shape[1] == 1:  # whitening leaves the sign open
        own *= np.sign(own[:, 0] @ groups.values[seen, groups.variable])
    # Both in standard errors: how the groups differ, and how each column moves with this one.
    differences, slopes = _z(white, groups.is_missing), white[seen].T @ own / math.sqrt(len(own))
    outcome_agrees = False
    if model is not None and not adjusted.reason:
        predicted = _outcome_slopes(model, own, slopes)
        direction = np.sign(predicted @ np.linalg.lstsq(slopes, differences)[0])
        outcome_agrees = bool(
            ndtr(-direction * adjusted.z) < _FIT_LEVEL and predicted @ predicted > 4
        )
        differences, slopes = np.append(differences, adjusted.z), np.vstack([slopes, predicted])
    p, shift = _fit_shift(differences, slopes, math.sqrt(groups.is_missing.mean()))
    return found._replace(own_value_p=p, shift=shift, outcome_agrees=outcome_agrees)


def _z(standardized: np.ndarray, is_missing: np.ndarray) -> np.ndarray:
    """Per standardized column, the two-sample z statistic between the groups."""
    return (
        (is_missing - is_missing.mean())
        @ standardized
        / (is_missing.std() * math.sqrt(len(is_missing)))
    )


def _test_recorded(
    groups: MissingnessGroups, x: np.ndarray, owners: np.ndarray, white: np.ndarray
) -> tuple[float, tuple[str, ...]]:
    """The p-value for any dependence on recorded values, and the variables that differ most.

    It is Bonferroni's combination of Hotelling's T², which finds many small differences, and a
    maximum-z test, which finds one among many columns. Dropout often follows the latest visit or
    the arm, so those also get a maximum-z test of their own. A small group is checked by
    resampling.
    """
    if not x.shape[1]:
        return math.nan, ()
    x, is_missing = (x - x.mean(axis=0)) / x.std(axis=0), groups.is_missing
    z, times = np.abs(_z(x, is_missing)), time_points(groups.schema)[owners]
    families = [np.ones(len(z), dtype=bool)]
    if groups.schema.variables[groups.variable].follow_up:
        families.append((times == times.max()) | (owners == groups.schema.arm))
    tests = [2 * family.sum() * ndtr(-z[family].max()) for family in families]
    tests.append(hotelling_t2(white, is_missing).p)
    if (smaller := min(is_missing.sum(), (~is_missing).sum())) < _SMALL_GROUP:
        # Rare levels and skewed numbers make large statistics likelier than the formulas say.
        people = white.astype(np.float32, order="C")
        sums = np.zeros((_DRAWS, white.shape[1]), np.float32)
        for rows in np.random.default_rng(0).integers(0, len(x), (smaller, _DRAWS)):
            sums += people.take(rows, axis=0)
        joint = sums / math.sqrt(smaller)
        single = np.abs(joint @ (white.T @ x / len(x)))
        simulated = [
            np.mean(single[:, family].max(axis=1) >= z[family].max()) for family in families
        ]
        simulated.append(np.mean(np.sum(joint**2, axis=1) >= np.sum(_z(white, is_missing) ** 2)))
        tests = list(np.fmax(tests, simulated))
    adjusted_p = 2 * ndtr(-z) * np.bincount(owners)[owners]
    strongest = dict.fromkeys(
        owners[k] for k in np.lexsort((-z, adjusted_p)) if adjusted_p[k] < _FIT_LEVEL
    )
    return min(1.0, len(tests) * float(np.nanmin(tests))), tuple(
        groups.schema.names[j] for j in strongest
    )


def _outcome_slopes(model: OutcomeModel, own: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The z statistic of the column in the adjusted outcome model, among complete cases."""
    seen, column, found = ~model.groups.is_missing, np.zeros(len(model.groups.is_missing)), []
    for cells, explained in zip(own.T, np.sum(slopes**2, axis=0) / len(own), strict=True):
        column[seen] = cells
        found.append(model.adjusted(column, seen)[0].z * math.sqrt(max(1 - explained, 0)))
    return np.nan_to_num(found)


def _fit_shift(differences: np.ndarray, slopes: np.ndarray, unit: float) -> tuple[float, float]:
    """Fit differences = slopes × shift × unit by total least squares, as both sides have errors.

    The result is the p-value of the chi-square test of fit, and the shift if it is a single number.
    """
    count, size = slopes.shape
    if count <= size:
        return math.nan, math.nan
    both = np.column_stack([differences, slopes])
    weakest = np.linalg.eigh(both.T @ both)[1][:, 0]
    reach = max(abs(weakest[0]), np.linalg.norm(weakest[1:]) / (_LARGEST_SHIFT * unit))
    theta = -weakest[1:] / math.copysign(reach, weakest[0])
    misfit = np.sum((differences - slopes @ theta) ** 2) / (1 + theta @ theta)
    return float(chdtrc(count - size, misfit)), float(theta[0] / unit) if size == 1 else math.nan
