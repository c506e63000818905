"""Disguised copies, found by probabilistic record linkage (Fellegi and Sunter 1969).

A row's lead is the match weight of its best real match less that of its second best. A new person
has several about equally good matches. A copy has one that stands out, even if some of its columns
were shifted, rounded or jittered. The null distribution is each real person's lead among the
others.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, gammaincinv

from pybridge.metrics.disclosure.copies import row_values
from pybridge.metrics.neighbours import (
    distance_input,
    in_sd_units,
    nearest,
    shares_within,
    standard_deviations,
)
from pybridge.metrics.null_distribution import ALPHA, ALPHA_SERIOUS
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import ALL, GradedScore, grade

_KEPT_ODDS = 9  # that a copy keeps any one column
_EXACT, _NEAR, _LOOSE = 0.02, 0.5, 2.0  # in SDs: how far apart two numbers agree in part
_WORK, _FEWEST_ROWS, _REFERENCE_ROWS = 2e9, 3000, 1000  # cells compared; rows searched at least
_FEWEST_PEOPLE = 20
_MOST_DIMENSIONS = 8  # more columns than these mostly restate each other
_FAR_TAIL = 40  # real leads; an exponential tail is fitted to these, and to the longest quarter
_LEAST_SCALE = 0.5  # of a tail, in log odds; it guards against a tail of tied leads
_FALSE_DISCOVERIES = 0.2
_QUANTILES = (np.arange(400) + 0.5) / 400


class Links(NamedTuple):
    """The synthetic rows that one way of matching links to real people."""

    p: float  # of the hypothesis that all rows are new people
    rows: np.ndarray
    people: np.ndarray
    null_share: float  # the share of new people whose lead is as long as the least of these


def disguised_copies(real: Profile, other: Profile, seed: int) -> GradedScore:
    """The share of synthetic rows linked to one real person. It involves the columns changed."""
    if len(real) < _FEWEST_PEOPLE:
        reason = f"it needs {_FEWEST_PEOPLE} real people"
        return GradedScore("observed", "linked_rows", ALL, np.nan, reason)
    rng = np.random.default_rng(seed)
    other = other.at_most(rows_searched(real), rng)
    if len(_distinct(real)) == len(real):  # a row that is merely repeated is no further evidence
        other = other.rows(_distinct(other))
    own = rng.permutation(len(real))[:_REFERENCE_ROWS]
    matchers: list[Callable[[Profile, np.ndarray | None], tuple[np.ndarray, np.ndarray]]]
    matchers = [
        partial(_weight_leads, _intervals),
        partial(_weight_leads, _own_scale),
        _ratio_leads,
    ]
    some = real.rows(own)
    results = [_links(leads(some, own)[0], *leads(other, None)) for leads in matchers]
    p = min(links.p for links in results) * len(results)
    if p >= ALPHA:
        return GradedScore("observed", "linked_rows", ALL, 0.0, "", 0.0, 0.0)
    best = max((x for x in results if x.p * len(results) < ALPHA), key=lambda x: len(x.rows))
    ours, theirs = real.columns[:, best.people], other.columns[:, best.rows]
    changed = (np.abs(ours - theirs) > 1e-9).sum(axis=1) > (~np.isnan(ours - theirs)).sum(1) / 2
    fields = ("observed", "linked_rows", ALL, len(best.rows) / len(other), "", best.null_share)
    flag = grade(True, p < ALPHA_SERIOUS)
    return GradedScore(*fields, best.null_share, flag, tuple(np.flatnonzero(changed).tolist()))


def _distinct(table: Profile) -> np.ndarray:
    """The first of each set of equal rows."""
    return np.sort(np.unique(table[row_values], return_index=True)[1])


def rows_searched(real: Profile) -> int:
    """The most synthetic rows that are searched."""
    return max(int(_WORK / real.columns.size), _FEWEST_ROWS)


def _intervals(table: Profile) -> np.ndarray:
    """For exact agreement. Later dates count from the first, as a shift per person keeps that."""
    cells = in_sd_units(table, _EXACT)
    dates = [j for j, v in enumerate(table.schema.variables) if v.kind == "date"]
    if dates:
        first = max(dates, key=lambda j: table.real.seen[j].sum())
        dates.remove(first)
        cells[dates] = (table.columns[dates] - table.columns[first]).clip(-1e5, 1e5) + 1e5
    return cells


def _own_scale(table: Profile) -> np.ndarray:
    """Numbers on their own table's mean and SD, which undoes a shift or a change of unit."""
    centres = np.array([cells.mean() if len(cells) else 0 for cells in table.ordered])
    scaled = (table.columns - centres[:, None]) / (_NEAR * table[standard_deviations][:, None])
    return np.where(table.discrete[:, None], table.columns, scaled)


def _weight_leads(
    view: Callable[[Profile], np.ndarray], table: Profile, own: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's lead in match weight (log odds), and its best match. Rare values weigh most."""
    free = table.real.underived
    cells, known = (distance_input(t[view][free]) for t in (table, table.real))
    if own is not None:  # on the whole table's scale
        cells = known[:, own]
    shares = shares_within(cells, known, 0.5, own is not None)
    weights = table.seen[free] * np.log1p(_KEPT_ODDS / shares)
    places, distances = nearest(cells, known, 2, own, weights)
    return distances[:, 1] - distances[:, 0], places[:, 0]


def _rounding(real: Profile) -> np.ndarray:
    """Per variable, in SDs, the mean error of rounding to the usual step between its values."""
    spacings = [np.diff(np.unique(cells)) for cells in real.ordered]
    return (
        np.array([np.median(x) if len(x) else 0 for x in spacings]) / real[standard_deviations] / 4
    )


def _ratio_leads(table: Profile, own: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Leads from the nearest-neighbour distance ratio, which finds noise in every number.

    The lead is the log ratio of the two least distances, times the dimensions. For a new person it
    is about exponential, however dense their neighbourhood is.
    """
    real = table.real
    free, numbers = real.underived, real.underived & ~real.discrete
    cells, known = (distance_input(in_sd_units(t, _LOOSE)[free]) for t in (table, real))
    places, distances = nearest(cells, known, 2, own, table.seen[free])
    floor = (real[_rounding] * numbers / _LOOSE) @ table.seen + 1e-6
    ratios = (distances[:, 1] + floor) / (distances[:, 0] + floor)
    return table.seen[numbers].sum(axis=0).clip(max=_MOST_DIMENSIONS) * np.log(ratios), places[:, 0]


def _links(reference: np.ndarray, leads: np.ndarray, people: np.ndarray) -> Links:
    """The rows whose leads pass Benjamini and Hochberg's (1995) rule, and a global p-value."""
    reference = np.sort(reference)
    order = np.argsort(-leads)
    # Only the leads that pass Benjamini and Hochberg's rule, at the tail's median, are tested.
    expected = _null_tail(reference, leads[order], np.array([0.5]))[:, 0]
    surplus = _FALSE_DISCOVERIES * np.arange(1, len(leads) + 1) - expected * len(leads)
    if surplus.max() < 0:
        return Links(1.0, order[:0], order[:0], 0.0)
    rows = order[: surplus.argmax() + 1]  # up to where the next link is false too often
    # Are the 1, 2, 4, ... longest leads too long? Each is a binomial test, averaged over the tail.
    counts = 2 ** np.arange(int(np.flatnonzero(surplus >= 0)[-1] + 1).bit_length())
    null_shares = _null_tail(reference, leads[order[counts - 1]])
    p = bdtrc(counts[:, None] - 1, len(leads), null_shares).mean(axis=1).min()
    return Links(p * len(leads).bit_length(), rows, people[rows], float(expected[len(rows) - 1]))


def _null_tail(reference: np.ndarray, leads: np.ndarray, at: np.ndarray = _QUANTILES) -> np.ndarray:
    """(leads, quantiles): the probability of so long a lead, over the quantiles of its estimate.

    It is the largest of the empirical probability and those of exponential tails fitted to the real
    leads. Nearest neighbours are often mutual, so two people count as one.
    """
    n = len(reference)
    fitted = np.zeros((len(leads), len(at)))
    for top in {max(n // 4, 5), min(max(n // 4, 5), _FAR_TAIL)}:
        start = reference[-top - 1]
        scale = max(reference[-top:].mean() - start, _LEAST_SCALE)
        spread = gammaincinv(top / 2, 1 - at) / (top / 2)
        fit = top / n * np.exp(-np.maximum(leads - start, 0)[:, None] * spread / scale)
        fitted = np.maximum(fitted, fit)
    beyond = n - reference.searchsorted(leads - 1e-4)
    sizes, which = np.unique(beyond, return_inverse=True)
    seen = 2 * gammaincinv(np.maximum(sizes[:, None], 1e-9) / 2, at)[which] / n
    return np.maximum(fitted, seen).clip(max=1)
