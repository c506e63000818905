"""Winsorizing: no released figure depends on the size of one or two extreme values.

`winsorize_outliers` is the classical clipping, for the means and effects on a page. Before a fit
that would take a fifth off a small trial's SD, so `replace_extremes` instead gives the two largest
and two smallest values the ones expected under an extrapolated tail. A replacement depends on who
has an extreme value, and never on the value.
"""

import numpy as np
from msgspec.structs import replace
from scipy.special import softmax, stdtrit

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.matrices import correlations
from pybridge.base.notes import Note
from pybridge.privacy.tails import ranges, tails
from pybridge.table.grid import common_grid, on_grid, unit
from pybridge.table.precision import precision
from pybridge.trial.durations import origin
from pybridge.trial.schema import Schema, Variable
from pybridge.trial.trial import Trial

_OUTLIER_SDS = 6  # from the mean of the other values
_OUTLIER_ALPHA = 1e-4  # the probability that a normal value lies so far from a handful of others


def replace_extremes(schema: Schema, values: np.ndarray, numbers: list[int]) -> None:
    """Replace, in place, the two largest and two smallest values of each of these variables.

    Each person is placed in the extrapolated tail given their most strongly correlated other
    number, so that both the variance and strong correlations are kept.
    """
    real = values.copy(order="F") if schema.constraints else values
    replaced = []
    for k, j in enumerate(numbers):
        rows = np.flatnonzero(~np.isnan(values[:, j]))
        cells, variable = values[rows, j], schema.variables[j]
        order, (low, high) = rows[np.argsort(cells, kind="stable")], tails(cells, variable)
        if len(rows) < 2 * MIN_CELL_SIZE:
            values[rows, j] = high.typical
        for people, points in ((order[:2], -low.points), (order[-2:], high.points)):
            values[people, j] = points.mean()
            replaced.append((k, np.sort(people), points))
    table, arms = values.T[numbers], values[:, schema.arm].astype(int)
    means = np.array([_arm_means(cells, arms) for cells in table]).reshape(len(table), len(values))
    centres, table = np.nanmean(table, axis=1), table - means
    spreads = np.sqrt(np.nanmean(table**2, axis=1)) + 1e-300
    related = np.nan_to_num(correlations(table, table)).clip(-0.999, 0.999)
    np.fill_diagonal(related, 0)
    for k, people, points in replaced:
        for i in people:
            # Bayes' rule, from the most strongly related number that this person has.
            other = (np.abs(related[k]) * ~np.isnan(table[:, i])).argmax()
            r, z = related[k, other] * (other != k), np.nan_to_num(table[other, i] / spreads[other])
            misfit = (z - r * (points - means[k, i]) / spreads[k]) ** 2 / (1 - r * r)
            # The root mean square keeps the variance, where the mean would lose the tail's own.
            weights, away = softmax(-misfit / 2), points - centres[k]
            values[i, numbers[k]] = centres[k] + np.sign(weights @ away) * np.sqrt(
                weights @ away**2
            )
            table[k, i] = values[i, numbers[k]] - means[k, i]
    for j in numbers:
        variable = schema.variables[j]
        values[:, j] = on_grid(np.clip(values[:, j], variable.minimum, variable.maximum), variable)
        if (start := origin(schema, real, j, [k for k in numbers if k < j])) is not None:
            _replace_extreme_durations(real, values, j, start, variable)


def _replace_extreme_durations(
    real: np.ndarray, values: np.ndarray, j: int, start: int, variable: Variable
) -> None:
    """For a variable that is counted from `start`, replace the extreme durations instead."""
    rows = np.flatnonzero(~np.isnan(real[:, j] + real[:, start]))
    durations = real[rows, j] - real[rows, start]
    order = np.argsort(durations, kind="stable")
    if len(rows) >= 2 * MIN_CELL_SIZE:
        low, high = tails(durations, replace(variable, kind="continuous"))
        durations[order[:2]], durations[order[-2:]] = -low.typical, high.typical
        values[rows, j] = on_grid(values[rows, start] + durations, variable)


def winsorize_by_person(
    values: np.ndarray, person: np.ndarray, most_decimals: int = 99
) -> tuple[np.ndarray, Variable]:
    """For a number of which a person has many: replace those of the two most extreme people.

    Returns the values, and a variable with their precision.
    """
    who = np.unique(person, return_inverse=True)[1]
    lows, highs = np.full(who.max() + 1, np.inf), np.full(who.max() + 1, -np.inf)
    np.minimum.at(lows, who, values)
    np.maximum.at(highs, who, values)
    low, high = np.sort(lows)[MIN_CELL_SIZE - 1], np.sort(highs)[-MIN_CELL_SIZE]
    inner = values.clip(low, high)
    variable = plain_number(*common_grid(inner, plain_number(min(precision(inner), most_decimals))))
    # The two are first set apart by a fixed amount, so that the tails cannot depend on them.
    least = ranges(lows.clip(low - unit(variable) / 2), variable).typical[0]
    most = ranges(highs.clip(None, high + unit(variable) / 2), variable).typical[1]
    values = np.where(values < low, least, np.where(values > high, most, values))
    return on_grid(values, variable), variable


def plain_number(decimals: int = 0, step: int = 1) -> Variable:
    """A continuous variable with this precision, and no name."""
    return Variable(
        "", "continuous", decimals=decimals, step=step, column="", position=0, role="baseline"
    )


def _arm_means(cells: np.ndarray, arms: np.ndarray) -> np.ndarray:
    seen = ~np.isnan(cells)
    return (np.bincount(arms, np.nan_to_num(cells)) / np.maximum(np.bincount(arms, seen), 1))[arms]


def winsorize_outliers(trial: Trial, step: str) -> Trial:
    """Winsorize lone outliers, overall and in each arm: each becomes the nearest other value.

    One or two values far from the rest of their arm decide its mean and SD, from which a reader
    could work them out. The notes name the variables.
    """
    schema, values, notes = trial.schema, trial.values.copy(), []
    arm = values[:, schema.arm]
    groups = [np.arange(len(arm)), *(np.flatnonzero(arm == k) for k in np.unique(arm))]
    for variable, cells, given in zip(schema.variables, values.T, trial.values.T, strict=True):
        if variable.discrete:
            continue
        for people in groups:
            seen = people[~np.isnan(cells[people])]
            cells[seen] = _clip_outliers(cells[seen], 10.0**-variable.decimals)
        if not np.array_equal(cells, given, equal_nan=True):
            message = "in means and effects, a lone extreme counts as the nearest other value"
            notes.append(Note(step, variable.name, message))
    return Trial.from_values(schema, values, tuple(notes))


def winsorize_like(other: Trial, real: Trial, clipped: Trial) -> Trial:
    """Another table, clipped wherever `winsorize_outliers` clipped the real one.

    A copy of a real extreme then counts as the real one does. Any other extreme counts in full.
    """
    values, arm = other.values.copy(), real.schema.arm
    for j in (real.schema.index(note.column) for note in clipped.notes):
        for code in np.unique(real.values[:, arm]):
            ours, theirs = real.values[:, arm] == code, values[:, arm] == code
            given, kept = real.values[ours, j], clipped.values[ours, j]
            low = np.nanmin(kept) if (kept > given).any() else -np.inf
            high = np.nanmax(kept) if (kept < given).any() else np.inf
            values[theirs, j] = values[theirs, j].clip(low, high)
    return Trial.from_values(other.schema, values)


def _clip_outliers(cells: np.ndarray, step: float) -> np.ndarray:
    """The values, with the one or two furthest from the median clipped if they are outliers."""
    if len(cells) <= MIN_CELL_SIZE:
        return cells
    by_distance = cells[np.argsort(np.abs(cells - np.median(cells)))]
    for count in range(min(MIN_CELL_SIZE - 1, len(cells) - MIN_CELL_SIZE), 0, -1):
        rest, far = by_distance[:-count], by_distance[-count:]
        # The last is the distance at which one value adds a quarter to the variance.
        threshold = max(
            _OUTLIER_SDS, -stdtrit(len(rest) - 1, _OUTLIER_ALPHA), np.sqrt(len(rest)) / 2
        )
        clipped = far.clip(rest.min(), rest.max())
        decisive = np.abs(far - rest.mean()) > threshold * max(rest.std(ddof=1), step)
        if (decisive & (np.abs(far - clipped) > np.ptp(rest))).all():  # and not just a long tail
            return cells.clip(rest.min(), rest.max())
    return cells
