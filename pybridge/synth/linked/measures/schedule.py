"""All calendars together: their occasions in order, and the periods in which means are kept."""

import numpy as np

from pybridge.base.documents import Document
from pybridge.synth.linked.lives import Lives
from pybridge.synth.linked.measures.calendar import Calendar, VisitModel, fit_calendar
from pybridge.synth.linked.measures.occasions import Occasions, RealCalendar

_MAX_STRETCHES, _ROWS_PER_STRETCH = 12, 40  # in each arm


class Schedule(Document):
    """Visits are numbered on through the calendars."""

    calendars: tuple[Calendar, ...] = ()
    ranges: tuple[float, ...] = ()  # of each calendar: the lag at which serial correlation is 1/e
    stretches: tuple[float, ...] = ()  # the times from which those of irregular occasions run

    @property
    def visits(self) -> list[VisitModel]:
        """Those of all calendars."""
        return [visit for calendar in self.calendars for visit in calendar.visits]

    @property
    def calendar_of(self) -> np.ndarray:
        """Each visit's calendar."""
        sizes = [len(calendar.visits) for calendar in self.calendars]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def times(self) -> np.ndarray:
        """The typical time of each period: the visits, and then the stretches."""
        return np.array([*(visit.nominal for visit in self.visits), *self.stretches])

    def periods(self, at: Occasions) -> np.ndarray:
        """An occasion's visit or, if that has no name and is not the first, its stretch of time."""
        own = np.array([visit.named for visit in self.visits])
        own |= np.diff(self.calendar_of, prepend=-1) > 0
        stretch = (np.searchsorted(self.stretches, at.time, "right") - 1).clip(0)
        return np.where(own[at.visit] | np.isnan(at.time), at.visit, len(own) + stretch)

    def clock(self, at: Occasions) -> np.ndarray:
        """Each occasion's time, in ranges of the serial correlation."""
        time = np.where(np.isnan(at.time), self.times[at.visit], at.time)
        return time / np.take(self.ranges, self.calendar_of[at.visit])

    def joined(self, parts: list[Occasions]) -> tuple[Occasions, np.ndarray]:
        """The calendars' occasions in order, and where each of them went."""
        starts = np.searchsorted(self.calendar_of, range(len(parts)))
        each = [
            (p.person, p.visit + k, p.time, p.state) for p, k in zip(parts, starts, strict=True)
        ]
        at = Occasions(*map(np.concatenate, zip(*each, strict=True)))
        order = np.lexsort((at.visit, self.clock(at), at.person))
        return at.take(order), np.argsort(order)

    def draw(self, lives: Lives, x: np.ndarray, rng: np.random.Generator) -> Occasions:
        """These people's occasions."""
        return self.joined([calendar.draw(lives, x, rng) for calendar in self.calendars])[0]


def fit_schedule(
    real: list[RealCalendar], lives: Lives, x: np.ndarray, outcomes: np.ndarray
) -> tuple[Schedule, Occasions, dict[str, np.ndarray]]:
    """The schedule, the real occasions, and the occasion of each table's rows, or -1."""
    calendars = tuple(fit_calendar(calendar, lives, x, outcomes) for calendar in real)
    parts = [
        Occasions(*(c.occasions[name].to_numpy() for name in ("person", "visit", "time", "state")))
        for c in real
    ]
    nominal = [
        np.take([visit.nominal for visit in calendar.visits], part.visit)
        for calendar, part in zip(calendars, parts, strict=True)
    ]
    timed = [bool(np.isfinite(part.time).any()) for part in parts]
    shared = max(
        (times.std() for times, known in zip(nominal, timed, strict=True) if known), default=0
    )
    ranges = [float(shared if k else t.std()) or 1.0 for t, k in zip(nominal, timed, strict=True)]
    schedule = Schedule(calendars, tuple(ranges), (0.0,))
    at, places = schedule.joined(parts)
    if len(loose := at.time[schedule.periods(at) >= len(schedule.visits)]):
        count = min(len(loose) // (_ROWS_PER_STRETCH * (lives.arm.max() + 1)), _MAX_STRETCHES) or 1
        middles = np.quantile(loose, (np.arange(count) + 0.1) / count)
        schedule = Schedule(
            calendars, tuple(ranges), tuple(sorted({float(f"{t:.2g}") for t in middles}))
        )
    starts = np.cumsum([0, *map(len, parts)])
    rows = {
        name: np.where(own < 0, -1, places[own + start])
        for calendar, start in zip(real, starts, strict=False)
        for name, own in calendar.rows.items()
    }
    return schedule, at, rows
