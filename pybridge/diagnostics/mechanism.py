"""Which mechanism a column's gaps resemble. Data can suggest one, and never prove it.

Three questions are put. Do the gaps depend on recorded values? Do they predict the outcome beyond
those? And could the column's own value explain both? If gaps depended on that value alone, the
people who have it would show without bias how every other column moves with it, and the people
with gaps would differ from them in just that direction. So one shift must fit all the differences.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from pybridge.diagnostics.groups import MissingnessGroups
from pybridge.diagnostics.multivariate import hotelling, whitened
from pybridge.diagnostics.outcome import Association, OutcomeModel
from pybridge.diagnostics.random_forest import ForestSkill
from pybridge.missingness.response_models import time_points

Verdict = Literal["MCAR", "MAR", "MNAR-unmeasured", "MNAR-value", "undetermined"]

ALARM = 0.025  # the level of each of the first two questions, so that about 5% of MCAR is missed
_FITS = 0.05  # a shift with a smaller p-value does not fit
_LARGEST_SHIFT = 2.0  # in standard deviations
_CLEAR_AUC = 4.5  # times `ForestSkill.chance`, which folds that train on each other exceed
_FEW, _DRAWS = 200, 2000  # the tests of a smaller group are checked against random groups


class Evidence(NamedTuple):
    """What a verdict rests on."""

    recorded_p: float = math.nan  # that the gaps are unrelated to the values measured no later
    outcome_p: float = math.nan  # that they are unrelated to the outcome, given those
    own_value_p: float = math.nan  # that one shift in the column's own value fits the differences
    shift: float = math.nan  # the best such shift of a number or a binary, in SD
    echoed: bool = False  # whether the outcome differs in the direction that the shift foretells
    curved: bool = False  # whether the forest finds what the differences in means do not
    leaders: tuple[str, ...] = ()  # the earlier variables that differ, the clearest first

    @property
    def own_value(self) -> bool:
        """Whether gaps that depend on the column's own value would look like these."""
        return self.own_value_p > _FITS

    @property
    def verdict(self) -> Verdict:
        """MNAR is named only if the outcome shows something that the other columns cannot."""
        recorded = self.recorded_p < ALARM
        if self.outcome_p < ALARM or (recorded and self.echoed and self.own_value):
            return "MNAR-value" if self.own_value else "MNAR-unmeasured"
        if recorded or self.curved:
            return "MAR"
        return "undetermined" if math.isnan(self.recorded_p) else "MCAR"


def weigh(
    groups: MissingnessGroups,
    model: OutcomeModel | None,
    adjusted: Association,
    forest: ForestSkill | None,
) -> Evidence:
    """Gather the evidence. `forest` is given only if it leans on values measured no later."""
    x, owners = groups.measured(groups.before)
    white = whitened(x)
    recorded, leaders = _recorded(groups, x, owners, white)
    curved = forest is not None and forest.auc > 0.5 + _CLEAR_AUC * forest.chance
    found = Evidence(
        recorded, adjusted.p, curved=bool(curved) and not recorded < ALARM, leaders=leaders
    )
    seen = ~groups.gap
    own = whitened(groups.measured((groups.variable,))[0][seen])
    separated = bool(adjusted.reason) and adjusted.p < ALARM
    if separated or not own.shape[1] or 2 * white.shape[1] > seen.sum():
        return found
    if own.shape[1] == 1:  # whitening leaves the sign open
        own *= np.sign(own[:, 0] @ groups.values[seen, groups.variable])
    # Both in standard errors: how the groups differ, and how each column moves with this one.
    differences, slopes = _z(white, groups.gap), white[seen].T @ own / math.sqrt(len(own))
    echoed = False
    if model is not None and not adjusted.reason:
        foretold = _outcome_slopes(model, own, slopes)
        direction = np.sign(foretold @ np.linalg.lstsq(slopes, differences)[0])
        echoed = bool(ndtr(-direction * adjusted.z) < _FITS and foretold @ foretold > 4)
        differences, slopes = np.append(differences, adjusted.z), np.vstack([slopes, foretold])
    p, shift = _one_shift(differences, slopes, math.sqrt(groups.gap.mean()))
    return found._replace(own_value_p=p, shift=shift, echoed=echoed)


def _z(standardized: np.ndarray, gap: np.ndarray) -> np.ndarray:
    return (gap - gap.mean()) @ standardized / (gap.std() * math.sqrt(len(gap)))


def _recorded(
    groups: MissingnessGroups, x: np.ndarray, owners: np.ndarray, white: np.ndarray
) -> tuple[float, tuple[str, ...]]:
    """The p-value for any dependence on the columns, and the variables that stand out.

    Hotelling's test finds many small differences, and the largest z one among many columns.
    Dropout often follows the latest visit or the arm, so they also get a test of their own.
    """
    if not x.shape[1]:
        return math.nan, ()
    x, gap = (x - x.mean(axis=0)) / x.std(axis=0), groups.gap
    z, times = np.abs(_z(x, gap)), time_points(groups.schema)[owners]
    families = [np.ones(len(z), dtype=bool)]
    if groups.schema.variables[groups.variable].follow_up:
        families.append((times == times.max()) | (owners == groups.schema.arm))
    tests = [2 * family.sum() * ndtr(-z[family].max()) for family in families]
    tests.append(hotelling(white, gap).p)
    if (fewer := min(gap.sum(), (~gap).sum())) < _FEW:
        # Rare levels and skewed numbers make large statistics likelier than the formulas say.
        people = white.astype(np.float32, order="C")
        sums = np.zeros((_DRAWS, white.shape[1]), np.float32)
        for rows in np.random.default_rng(0).integers(0, len(x), (fewer, _DRAWS)):
            sums += people.take(rows, axis=0)
        joint = sums / math.sqrt(fewer)
        single = np.abs(joint @ (white.T @ x / len(x)))
        drawn = [np.mean(single[:, family].max(axis=1) >= z[family].max()) for family in families]
        drawn.append(np.mean(np.sum(joint**2, axis=1) >= np.sum(_z(white, gap) ** 2)))
        tests = list(np.fmax(tests, drawn))
    alone = 2 * ndtr(-z) * np.bincount(owners)[owners]
    leaders = dict.fromkeys(owners[k] for k in np.lexsort((-z, alone)) if alone[k] < _FITS)
    return min(1.0, len(tests) * float(np.nanmin(tests))), tuple(
        groups.schema.names[j] for j in leaders
    )


def _outcome_slopes(model: OutcomeModel, own: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """How the part of the outcome that earlier columns leave over moves with this column."""
    seen, column, found = ~model.groups.gap, np.zeros(len(model.groups.gap)), []
    for cells, explained in zip(own.T, np.sum(slopes**2, axis=0) / len(own), strict=True):
        column[seen] = cells
        found.append(model.adjusted(column, seen)[0].z * math.sqrt(max(1 - explained, 0)))
    return np.nan_to_num(found)


def _one_shift(differences: np.ndarray, slopes: np.ndarray, unit: float) -> tuple[float, float]:
    """Fit differences = slopes × shift × unit by total least squares, as both sides have errors."""
    count, size = slopes.shape
    if count <= size:
        return math.nan, math.nan
    both = np.column_stack([differences, slopes])
    weakest = np.linalg.eigh(both.T @ both)[1][:, 0]
    reach = max(abs(weakest[0]), np.linalg.norm(weakest[1:]) / (_LARGEST_SHIFT * unit))
    theta = -weakest[1:] / math.copysign(reach, weakest[0])
    misfit = np.sum((differences - slopes @ theta) ** 2) / (1 + theta @ theta)
    return float(chdtrc(count - size, misfit)), float(theta[0] / unit) if size == 1 else math.nan
