"""Detecting direct identifiers from their values. A doubtful column is taken for one.

Measurements repeat and thin out towards their ends; record numbers do neither. Categories come
from a short list; names do not. A trial's dates lie within some years; births do not.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import NormalDist

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.column_types import identifying
from pybridge.table.dates import parse
from pybridge.table.distinct import FEW_LABELS
from pybridge.table.labels import words
from pybridge.table.number_parsing import TEXT
from pybridge.table.precision import precision
from pybridge.table.size_limits import most
from pybridge.trial.draft.design import named_ids
from pybridge.trial.draft.draft_spec import DraftSpec, is_whole
from pybridge.trial.draft.repeated_measures import visit_columns

# Names settle only what values cannot, such as the birth dates of newborns.
_PERSONAL = r"(tele)?phone|ssn|zip(code)?|post(al)?.?code|initials|(sur|first.?|last.?)name"
_PLACE = r"lat(itud\w*)?|longitud(e|ine)?|lon|lng|gps|(breiten|l(ä|ae)ngen)grad"
_BIRTH = r"birth|brth|born|dob|bday|geb|naiss|ddn|nacim|nasc|f[öø]d|urodz|рожд|生"
_RECORD = "its numbers look issued, not measured, so perhaps an identifier"
ROW_NUMBERS = "it numbers the rows"
_NEARLY_ALL = 0.95
_MANY_SITES = 100
_TRIAL_YEARS = 10  # that the middle 80% of a trial's dates can span
_OLDEST = np.datetime64("1990-01-01")  # a trial's dates are seldom older, and births often
_YEAR = np.timedelta64(31_557_600, "s")
_NEIGHBOURS = 10  # over which the density of numbers is measured


class _Ages:
    """The columns whose numbers could be ages, in years or in months."""

    def __init__(self, plan: DraftSpec) -> None:
        self.first = ~pd.Series(plan.person).duplicated().to_numpy()
        numbers = (c.to_numpy()[self.first] for c in plan.clean.values() if c.dtype == float)
        self.columns = [x for x in numbers if np.fmin.reduce(x) >= 0 and np.fmax.reduce(x) <= 250]
        self.spreads = np.array([np.nanstd(x) for x in self.columns])

    def follow_from(self, cells: np.ndarray, least: float) -> bool:
        """Whether one falls by about 1 with each year, or month, that these days rise."""
        days = cells[self.first]
        if np.isnan(days).all():
            return False
        for unit in (365.25, 30.44):
            spread = np.nanstd(days) / unit
            for k in np.flatnonzero((self.spreads > spread / 2) & (self.spreads < spread * 2)):
                rows = ~np.isnan(days + self.columns[k])
                x, age = days[rows] / unit, self.columns[k][rows]
                if len(x) >= 10 and np.ptp(x) and np.ptp(age):
                    r = np.corrcoef(x, age)[0, 1]
                    if r < -least and 0.7 < -r * x.std() / age.std() < 1.3:
                        return True
        return False


def drop_identifiers(plan: DraftSpec, keep: Sequence[str]) -> None:
    """Leave out each column that identifies people, or may."""
    person, sites = plan.person, plan.groups
    named = {*named_ids(plan), *plan.called(_PERSONAL), *_coordinates(plan)}
    reasons, series, ages = {}, visit_columns(plan), _Ages(plan)
    for name, cells in plan.clean.items():
        if name in keep or not cells.count():
            continue
        # Each person counts once for each value, however many rows repeat it.
        pairs = person * (len(cells) + 1) + pd.factorize(cells)[0]
        own = cells.iloc[np.sort(np.unique(pairs, return_index=True)[1])].dropna()
        fixed = len(own) <= 1.1 * len(np.unique(person[cells.notna().to_numpy()]))
        if cells.nunique() == 1 and len(own) >= MIN_CELL_SIZE:
            continue
        if name in named:
            reasons[name] = "an identifier"
        elif isinstance(cells.dtype, pd.CategoricalDtype):
            reasons[name] = _of_labels(own, person.max() + 1, name in sites)
        elif cells.dtype.kind == "M" and fixed:
            reasons[name] = _of_dates(plan, name, own, ages)
        elif cells.dtype == float and is_whole(own):
            x = own.to_numpy()
            reasons[name] = _of_numbers(_without_codes(x), name in sites, name in series)
            if not reasons[name] and fixed and _counts_time(plan, name, x, ages):
                reasons[name] = "perhaps a date of birth, as a number"
        elif cells.dtype == float and name not in series:
            reasons[name] = _of_decimals(_without_codes(own.to_numpy()))
    for name in (name for name in reasons if reasons[name]):
        plan.leave_out(name, reasons[name])


def _degree_decimals(cells: pd.Series) -> int:
    """The decimals of numbers that could be degrees, and 0 for any other column."""
    degrees = cells.dtype == float and cells.abs().max() <= 180
    return precision(cells.dropna().to_numpy()) if degrees else 0


def _coordinates(plan: DraftSpec) -> set[str]:
    """Latitudes and longitudes: by name, or as two neighbouring columns within one region."""

    def regional(cells: pd.Series) -> bool:
        return 5 <= _degree_decimals(cells) <= 8 and cells.max() - cells.min() < 10

    found = {name for name in plan.called(_PLACE) if _degree_decimals(plan.clean[name]) >= 2}
    for a, b in pairwise(plan.clean.values()):
        if regional(a) and regional(b) and max(a.abs().min(), b.abs().min()) > 20:
            found |= {str(a.name), str(b.name)}
    return found


def _of_labels(cells: pd.Series, everybody: int, site: bool) -> str:
    counts = cells.value_counts()
    counts = counts[counts > 0]
    if len(counts) > most("levels") or identifying(cells) or len(counts) == len(cells) > 5:
        return "an identifier or free text"
    if site:
        return ""
    rare = counts[counts < MIN_CELL_SIZE].sum() / len(cells)
    if rare > 1 / 3 and (len(counts) > 5 or len(cells) < everybody / 2):
        return "many of its labels are rare, so perhaps an identifier or free text"
    # Sites and the like are numbered or share a word. A long list of bare words may be names, and
    # so may any list with many labels that occur once, even if all begin with "Mrs".
    parts = [words(label) for label in counts.index]
    numbered = np.mean([any(map(str.isdigit, part)) for part in parts]) > 0.5
    shared = len(set.intersection(*map(set, parts))) > 0
    open_ended = (counts == 1).sum() >= max(len(counts) / 3, 6)
    if not numbered and (open_ended or len(counts) > (_MANY_SITES if shared else FEW_LABELS)):
        return "it has many different words, so perhaps names or initials"
    return ""


def _of_dates(plan: DraftSpec, name: str, own: pd.Series, ages: _Ages) -> str:
    low, middle, high = _quantiles(own)
    others = [x.dropna() for n, x in plan.clean.items() if x.dtype.kind == "M" and n != name]
    medians = [_quantiles(cells)[1] for cells in others if len(cells)]
    # The next later column of dates stands for the start of the trial.
    start = min(medians, key=lambda date: (date < middle, date), default=middle)
    old_trial = len(medians) > 2 and max(medians) - middle < _TRIAL_YEARS * _YEAR
    days = (plan.clean[name].to_numpy("M8[s]") - middle) / np.timedelta64(1, "D")
    if (
        high - low > _TRIAL_YEARS * _YEAR
        or (middle < _OLDEST and not old_trial)
        or start - middle > 3 * _YEAR
        or ages.follow_from(days, 0.7)
        or _named_like_birth(plan, name)
    ):
        return "perhaps a date of birth, or another date from long before the trial"
    return ""


def _quantiles(dates: pd.Series) -> np.ndarray:
    ordered = np.sort(dates.to_numpy("M8[s]"))
    return ordered[np.rint(np.array([0.1, 0.5, 0.9]) * (len(ordered) - 1)).astype(int)]


def _named_like_birth(plan: DraftSpec, name: str) -> bool:
    return bool(re.search(_BIRTH, f"{name} {plan.labels.get(name) or ''}".casefold()))


def _without_codes(x: np.ndarray) -> np.ndarray:
    """Numbers less a few negative ones, which stand for "unknown" and the like."""
    return x[x >= 0] if len(np.unique(x[x < 0])) <= 3 else x


def _of_decimals(x: np.ndarray) -> str:
    """Record numbers with a point, such as 2021.04871, have many digits and no bell shape."""
    if len(np.unique(x)) < 8 or x.min() < 0 or np.median(x) < 1000:
        return ""
    decimals = precision(x)
    long = decimals <= 8 and np.median(x) * 10**decimals >= 10**6
    return _RECORD if long and _bell_shaped(x) <= 2 else ""


def _of_numbers(x: np.ndarray, site: bool, visit: bool) -> str:
    distinct = np.unique(x)
    if len(distinct) == len(x) < 8:  # too few to have a shape
        return _RECORD if len(x) and np.median(x) >= 10_000 and (x % 10).any() else ""
    if len(x) < 8 or x.min() < 0 or len(distinct) <= min(FEW_LABELS, len(x) / 2):
        return ""
    digits = np.floor(np.log10(x.clip(1))).astype(int) + 1
    width = int(np.median(digits))
    unique, even = len(distinct) >= _NEARLY_ALL * len(x), np.mean(digits == width) >= 0.8
    if len(distinct) == len(x) and len(x) > 12 and np.median(np.diff(x)) == 1:
        return ROW_NUMBERS
    if np.mean(x % 10 == 0) > 0.5 or (site and not unique):  # issued numbers are never rounded
        return ""
    if unique and _expected_ties(np.sort(x)) > 7 + 4 * (len(x) - len(distinct)):
        return _RECORD  # by chance in under 1 of 1,000 measurements
    if width >= 5 and (unique or even):
        measured = (width < 8 or not even) and (visit or _bell_shaped(x) > 2)
        return "" if measured else _RECORD
    if width < 3 or visit or np.ptp(digits) or len(distinct) < len(x):
        return ""
    # Short numbers differ by chance in a small trial, so they must also be sorted, or flat.
    spread = width > 3 and x.max() > 4 * x.min()
    flat = -np.inf < _bell_shaped(x) < (0 if spread else -2) and (spread or len(x) >= 40)
    return _RECORD if flat or (np.diff(x) > 0).all() else ""


def _expected_ties(ordered: np.ndarray) -> float:
    """The repeats among as many whole numbers, drawn independently at the same local density."""
    k = min(_NEIGHBOURS, len(ordered) - 1)
    per_value = k / (ordered[k:] - ordered[:-k] + 1)
    return float(len(ordered) * np.mean(1 + np.expm1(-per_value) / per_value))


def _bell_shaped(x: np.ndarray) -> float:
    """The log likelihood ratio of a normal distribution, on its best scale, to a uniform one.

    A scale counts only if the normal probability plot is straight there, as that of numbers that
    were issued in blocks is not.
    """
    x, best = np.sort(x[x > 0]), -np.inf
    ranks = np.unique(np.linspace(0, len(x) - 1, 500).astype(int))
    scores = [NormalDist().inv_cdf((rank + 0.5) / len(x)) for rank in ranks]
    for power in (1, 1 / 3, 0):  # Box-Cox
        z = x**power / power if power else np.log(x)
        if np.corrcoef(z[ranks], scores)[0, 1] > 0.95:
            density = -(1 + np.log(2 * np.pi * z.var())) / 2 + (power - 1) * np.log(x).mean()
            best = max(best, len(x) * (density + np.log(np.ptp(x))))
    return float(best)


def _counts_time(plan: DraftSpec, name: str, x: np.ndarray, ages: _Ages) -> bool:
    """Whether they are birth dates as a count of days or seconds, or six digits such as 720724."""
    if len(np.unique(x)) <= min(FEW_LABELS, len(x) / 2) or np.ptp(x) < 365:
        return False
    if not (x % 3600).any() and np.ptp(x) > _TRIAL_YEARS * _YEAR.astype(int):
        return True  # midnights, in any time zone
    if np.median(x) >= 10_000 and _named_like_birth(plan, name):
        return True
    texts = pd.Series(x[:200].clip(0, 1e6).astype(np.int64)).astype(TEXT).str.zfill(6)
    forms = ("%y%m%d", "%d%m%y", "%m%d%y") if x.min() >= 10_101 and x.max() < 10**6 else ()
    dated = any(np.mean(~np.isnat(parse(texts, form))) >= _NEARLY_ALL for form in forms)
    return dated or ages.follow_from(plan.clean[name].to_numpy(), 0.9)
