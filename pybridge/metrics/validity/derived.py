"""Derived columns that no longer follow from their parts: a total of items, a body mass index."""

from collections.abc import Iterator

import numpy as np

from pybridge.metrics.null_distribution import ALPHA, upper_prediction_limit
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import GradedScore

_UNEXPLAINED = 1e-3  # the share of its variance, under which a number follows from the others
_SLACK = 3  # times the largest real residual, which is rounding
_PER_TERM, _FEWEST_PEOPLE, _MOST_PEOPLE = 3, 30, 3000
_PART = 0.05  # the standardized coefficient from which a variable is one of the parts


def broken_derivations(real: Profile, other: Profile) -> Iterator[GradedScore]:
    """Numbers that least squares gives all but exactly in the real table, and not in the other.

    The regression is on the values, for sums, and on their logarithms, for products and ratios.
    """
    reported: set[int] = set()
    for logs in (False, True):
        for score in _broken(real, other, logs):
            if score.involves[0] not in reported:
                yield score
            reported.update(score.involves)


def _terms(real: Profile, logs: bool) -> tuple[np.ndarray, np.ndarray]:
    """As many variables as leave enough complete people, the best observed first; and those."""
    usable = real.paired & ~real.nominal & ~real.constant
    usable &= [variable.derived is None for variable in real.schema.variables]
    if logs:
        usable &= ~real.discrete & ~(real.columns <= 0).any(axis=1)
    order = np.flatnonzero(usable)
    order = order[np.argsort(-real.seen[order].sum(axis=1), kind="stable")]
    complete = np.logical_and.accumulate(real.seen[order])
    enough = complete.sum(axis=1) >= _FEWEST_PEOPLE + _PER_TERM * np.arange(len(order))
    people = np.flatnonzero(complete[enough].all(axis=0))
    return order[enough], people[:: len(people) // _MOST_PEOPLE + 1]


def _broken(real: Profile, other: Profile, logs: bool) -> Iterator[GradedScore]:
    terms, people = _terms(real, logs)
    if len(terms) < 2:
        return
    ours = real.columns[np.ix_(terms, people)]
    theirs = other.columns[np.ix_(terms, other.seen[terms].all(axis=0))]
    units = np.array([10.0 ** -min(real.schema.variables[j].decimals, 6) for j in terms])
    if logs:
        units /= np.median(ours, axis=1)
        ours, theirs = np.log(ours), np.log(theirs[:, (theirs > 0).all(axis=0)])
    n, m = ours.shape[1], theirs.shape[1]
    varies = np.ptp(ours, axis=1) > 0
    centre, spread = ours.mean(axis=1), np.where(varies, ours.std(axis=1), np.inf)
    ours, theirs = ((x - centre[:, None]) / spread[:, None] for x in (ours, theirs))
    # One inverse gives every variable's regression on the rest.
    precision = np.linalg.inv(ours @ ours.T / n + 1e-9 * np.eye(len(terms)))
    pivots = precision.diagonal()
    targets = np.flatnonzero((pivots > 1 / _UNEXPLAINED) & varies & ~real.discrete[terms])
    if not (m and len(targets)):
        return
    limit = upper_prediction_limit(1, n, m, ALPHA / len(targets)) / m
    for at in targets[np.argsort(-pivots[targets])]:
        weights = precision[at] / pivots[at] * varies
        tolerance = max(_SLACK * np.abs(weights @ ours).max(), 0.51 * units[at] / spread[at])
        if (share := float((np.abs(weights @ theirs) > tolerance).mean())) > limit:
            j, parts = int(terms[at]), terms[np.abs(weights) > _PART].tolist()
            fields = ("observed", "not_derived", real.schema.variables[j].name, share, "", 0.0)
            yield GradedScore(*fields, limit, "minor", tuple(dict.fromkeys([j, *parts])))
