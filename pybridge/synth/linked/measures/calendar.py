"""Which visits a person attends, and when, given their row and their follow-up.

The visit on the last day of follow-up is drawn first. Each other visit is then attended or not, by
a classification tree, and its time comes from its own margin, truncated to what is left of the
follow-up. A visit is later than that only if real ones are, as when dropouts are called back.
"""

import numpy as np
from msgspec.structs import replace
from scipy.special import ndtr, ndtri

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.synth.linked.lives import Lives
from pybridge.synth.linked.measures.occasions import (
    ABSENT,
    AFTER,
    BEFORE,
    LAST_DAY,
    UNNAMED,
    Occasions,
    RealCalendar,
)
from pybridge.synth.linked.measures.scales import Scale, fit_levels, fit_scale
from pybridge.synth.linked.measures.trees import Tree, grow
from pybridge.trial.linked.links import elapsed

_LONG = 1e9  # stands for an endless follow-up in a tree
_CLEARLY = 0.7  # of the spread from the start, for a visit to be timed from something else
_START, _PREVIOUS, _END = "(start)", "(previous visit)", "(end)"


class VisitModel(Document):
    """Who attends a visit, and when."""

    attendance: Tree
    nominal: float  # its typical time; its rank if no visit has times, and 0 if only others have
    timing: Scale | None = None  # of the time since `origin`
    origin: str = _START  # or the previous visit, the end, or a date in the person's row
    ordered: bool = True  # whether it comes after the visits before it, as an unscheduled may not
    named: bool = True  # else it is a person's k-th time, and no point of a schedule
    span: tuple[float, float] = (-_LONG, _LONG)  # of its times
    least_follow_up: float | None = None  # that it needs, if it has no time


class Calendar(Document):
    """The visits that some tables share, in the order of time."""

    visits: tuple[VisitModel, ...]
    last_visit: Tree  # the visit on the last day, counted from 1; 0 if there is none
    # The features' values, such as being dead, that rule out a visit after the follow-up.
    never_after: tuple[tuple[int, float], ...] = ()

    def draw(self, lives: Lives, x: np.ndarray, rng: np.random.Generator) -> Occasions:
        """The occasions of these people, whose features are x, in no order."""
        history = _History(lives, x, self._last_visits(lives.follow_up, x, rng))
        gone = _gone(self.never_after, x)
        parts = []
        for v, visit in enumerate(self.visits):
            state = visit.attendance.draw(history.features(v), rng)
            state[(state == AFTER) & gone] = ABSENT
            state[history.last == v] = LAST_DAY
            if visit.least_follow_up is not None:
                state[lives.follow_up < visit.least_follow_up] = ABSENT
            time = np.where(state == LAST_DAY, lives.follow_up, np.nan)
            if visit.timing is not None:
                time = np.where(state == LAST_DAY, time, _times(visit, state, history, rng))
                state[~np.isfinite(time)] = ABSENT
            history.add(state, time, visit.ordered)
            rows = np.flatnonzero(state)
            parts.append((rows, np.full(len(rows), v), time[rows], state[rows]))
        return Occasions(*map(np.concatenate, zip(*parts, strict=True)))

    def _last_visits(self, end: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The visit on each last day, or -1. One that is never so timed yields to the nearest."""
        drawn = self.last_visit.draw(list(x.T), rng) - 1
        if not len(closing := np.array([v - 1 for v in self.last_visit.classes if v])):
            return drawn
        low, high, nominal = np.array([(*visit.span, visit.nominal) for visit in self.visits]).T
        fits = (low[closing] <= end[:, None]) & (end[:, None] <= high[closing])
        nearest = np.where(fits, np.abs(end[:, None] - nominal[closing]), np.inf).argmin(axis=1)
        astray = (drawn >= 0) & fits.any(axis=1) & ((end < low[drawn]) | (end > high[drawn]))
        return np.where(astray, closing[nearest], drawn)


class _History:
    """What is known of each person's calendar before a visit is drawn."""

    def __init__(self, lives: Lives, x: np.ndarray, last: np.ndarray) -> None:
        self.lives, self.x, self.last = lives, x, last
        self.time = np.full(len(x), -np.inf)  # of the latest ordered visit
        self.came, self.count = np.zeros((2, len(x)))

    def add(self, state: np.ndarray, time: np.ndarray, ordered: bool) -> None:
        self.count = self.count + (state > 0)
        self.came = (state > 0) * 1.0 + self.came // 1 % 2 * 0.5  # to the last two visits
        if ordered:
            self.time = np.where(state > 0, np.fmax(time, self.time), self.time)

    def features(self, v: int) -> list[np.ndarray]:
        left = np.minimum(self.lives.follow_up - self.time.clip(0), _LONG)
        ahead = np.where(self.last < 0, _LONG, self.last - v)
        return [ahead, self.came, self.count, left, *self.x.T]

    def origin(self, name: str) -> np.ndarray:
        if name == _START:
            return np.zeros(len(self.x))
        if name in (_PREVIOUS, _END):
            times = self.time if name == _PREVIOUS else self.lives.follow_up
            return np.where(np.isfinite(times), times, np.nan)
        return elapsed(self.lives.people[name], self.lives.start)


def _times(
    visit: VisitModel, state: np.ndarray, history: _History, rng: np.random.Generator
) -> np.ndarray:
    """Times by inversion of the truncated margin. NaN where the visit does not fit in."""
    assert visit.timing is not None
    scale, end, origin = visit.timing, history.lives.follow_up, history.origin(visit.origin)
    origin = np.where(np.isnan(origin), visit.nominal - scale(np.zeros(1)), origin)
    gap = 0 if visit.origin == _PREVIOUS and scale.curve.y[0] <= 0 else min(scale.unit, 1)
    low, high = history.time + gap, end - gap * (history.last >= 0)
    if visit.named:  # it shares a day with another visit rather than leave its own range
        low = np.clip(origin + scale.curve.y[-1], history.time, low)
        high = np.clip(origin + scale.curve.y[0], high, end)
    low = low if visit.ordered else np.full(len(end), -np.inf)
    low = np.where(state == AFTER, np.maximum(low, end + min(scale.unit, 1)), low)
    high = np.where(state == AFTER, np.inf, high)
    with np.errstate(invalid="ignore"):
        below = ndtr(scale.through(low - origin - scale.unit))
        through = ndtr(scale.through(high - origin))
    shares = below + (through - below) * rng.random(len(end))
    time = np.clip(origin + scale(ndtri(shares)), low, high).round(10)
    fits = (through > 0) & (low <= high) & ((below < 1) | (state != AFTER))
    return np.where(fits, time, np.nan)


def fit_calendar(real: RealCalendar, lives: Lives, x: np.ndarray, outcomes: np.ndarray) -> Calendar:
    """The calendar of these real occasions, given features x of which some are `outcomes`."""
    shape, everybody = (len(real.visits), len(x)), np.arange(len(x))
    states, times = np.zeros(shape, int), np.full(shape, np.nan)
    at = real.occasions.visit.to_numpy(), real.occasions.person.to_numpy()
    states[at], times[at] = real.occasions.state, real.occasions.time
    ends = states == LAST_DAY
    ends = ends * np.where(ends.sum(axis=1) >= MIN_CELL_SIZE, ends.sum(axis=1), 0)[:, None]
    last = np.where(ends.any(axis=0), ends.argmax(axis=0), -1)
    history, visits = _History(lives, x, last), list[VisitModel]()
    dates = [str(name) for name, cells in lives.people.items() if cells.dtype.kind == "M"]
    never_after = _never_after(states, x, outcomes)
    timeless = bool(np.isnan(times).all())
    following = np.fmin.accumulate(times[::-1])[::-1]
    for v, (state, time) in enumerate(zip(states, times, strict=True)):
        others = last != v
        rare = np.bincount(state[others], minlength=AFTER + 1) < MIN_CELL_SIZE
        state = np.where(others & (state > 0) & rare[state], BEFORE, state)
        timed, named = (state > 0) & ~np.isnan(time), bool(real.visits.name[v] != UNNAMED)
        visit = VisitModel(Tree((ABSENT,)), float(v * timeless), named=named)
        if timed.sum() < MIN_CELL_SIZE:
            visit = replace(visit, least_follow_up=_least_follow_up(lives.follow_up, state > 0))
        else:
            astray = (time < history.time) | (time > following[min(v + 1, len(times) - 1)])
            ordered = bool(not named or astray[timed].mean() < 0.2 or v == len(times) - 1)
            origin, timing = _timing(time, timed & (state != LAST_DAY), history, dates)
            visit = VisitModel(
                visit.attendance, _typical(time[timed]), timing, origin, ordered, named
            )
            visit = replace(visit, span=_span(time[timed])) if (last == v).any() else visit
            if timing and (state[others] <= BEFORE).all():  # time runs out for some without a tree
                soonest = history.origin(origin) + timing.curve.y[0]
                others &= (state > 0) | ~(soonest > lives.follow_up)
        if (state == AFTER).sum() > (state > 0).sum() / 2:
            others &= ~_gone(never_after, x)
        features = np.column_stack(history.features(v))[others]
        visits.append(replace(visit, attendance=grow(features, state[others], everybody[others])))
        history.add(state, time, visit.ordered)
    return Calendar(tuple(visits), grow(x, last + 1, everybody), never_after)


def _timing(
    time: np.ndarray, rows: np.ndarray, history: _History, dates: list[str]
) -> tuple[str, Scale | None]:
    """The origin from which the visit's time varies least, and the margin of that wait."""
    if rows.sum() < MIN_CELL_SIZE:
        return _START, None if not rows.any() else _fixed(_typical(time[~np.isnan(time)]))
    best, least = _START, np.inf
    for name in (_START, _PREVIOUS, _END, *dates):
        waits = (time - history.origin(name))[rows]
        if np.isnan(waits).mean() < 0.1:
            spread = np.ptp(np.nanquantile(waits, [0.1, 0.9], method="nearest"))
            if spread < least * _CLEARLY:
                best, least = name, spread
    waits = (time - history.origin(best))[rows]
    waits = waits[~np.isnan(waits)]
    fitted = fit_scale(waits, np.arange(len(waits)))
    return best, fitted[0] if fitted else _fixed(_typical(waits))


def _typical(times: np.ndarray) -> float:
    """The mean of the middle three, to two digits unless they agree: it is nobody's own time."""
    middle = np.sort(times)[max(len(times) // 2 - 1, 0) :][:MIN_CELL_SIZE]
    return float(middle[0] if not np.ptp(middle) else f"{middle.mean():.2g}")


def _span(times: np.ndarray) -> tuple[float, float]:
    """The range of the times after disclosure control, and a quarter more on each side."""
    if (fitted := fit_scale(times, np.arange(len(times)))) is None:
        return -_LONG, _LONG
    low, high = fitted[0].curve.y[[0, -1]].tolist()
    return low - (high - low) / 4, high + (high - low) / 4


def _fixed(time: float) -> Scale:
    return fit_levels(np.array([float(np.round(time))]))


def _least_follow_up(follow_up: np.ndarray, came: np.ndarray) -> float | None:
    """Nearly the shortest follow-up of those who came, if several others' was shorter still."""
    shortest = np.sort(follow_up[came])[:MIN_CELL_SIZE]
    bounded = np.isfinite(shortest).all() and (follow_up < shortest[0]).sum() >= MIN_CELL_SIZE
    return float(shortest.mean()) if bounded else None


def _gone(never_after: tuple[tuple[int, float], ...], x: np.ndarray) -> np.ndarray:
    return np.any([x[:, j] == value for j, value in never_after], axis=0)


def _never_after(
    states: np.ndarray, x: np.ndarray, outcomes: np.ndarray
) -> tuple[tuple[int, float], ...]:
    """The values of indicators that several people have, and nobody who came after their end."""
    later, ends = (states == AFTER).any(axis=0), np.array([x.min(axis=0), x.max(axis=0)])
    sides = x == ends[:, None]
    never = outcomes & sides.any(axis=0).all(axis=0) & ~sides[:, later].any(axis=1)
    never &= (sides.sum(axis=1) >= MIN_CELL_SIZE) & (later.sum() >= MIN_CELL_SIZE)
    return tuple((j, float(ends[side, j])) for side, j in np.argwhere(never).tolist())
