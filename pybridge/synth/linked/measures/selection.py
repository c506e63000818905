"""The features of a person's row that a series depends on, by forward selection."""

import numpy as np

from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.synth.linked.measures.ranks import centred_by, means_by
from pybridge.synth.linked.measures.series import CONSTANT, DURATION, Index, SeriesRows
from pybridge.table.rule_search.sparse_fit import forward_selection, standardized

_ENTER = 6.0  # the F statistic of a feature
_PEOPLE_PER_TERM, _MAX_TERMS, _MAX_LEVERAGE = 15, 8, 0.4


def pooled_regression(
    y: np.ndarray, rows: SeriesRows, base: np.ndarray, group: np.ndarray
) -> tuple[float, Index]:
    """The slope on the baseline, and the index, within the groups and over all visits.

    Features are chosen once for a person's level, and once for how their last values differ from
    it, as those of people who then die or give up do.
    """

    def fitted(level: list[int], ending: list[int]) -> tuple[np.ndarray, np.ndarray]:
        terms = [base[rows.person], *rows.x[:, level][rows.person].T]
        terms += list(rows.x[:, ending][rows.person].T * rows.ending)
        x = np.column_stack([centred_by(term, group) for term in terms])
        weights = np.linalg.lstsq(x, y, rcond=1e-6)[0]
        return weights, y - x @ weights

    level, ending = _selected(y, rows, base, [DURATION]), list[int]()
    weights, rest = fitted(level, ending)
    contrast = centred_by(rows.ending, rows.person)
    if len(np.unique(rows.person[np.abs(contrast) > 0.1])) >= 2 * _PEOPLE_PER_TERM:
        ending = [CONSTANT, *_selected(contrast * rest, rows, 0 * base, [])]
        weights = fitted(level, ending)[0]
    slope, *slopes = weights.tolist()
    last = Index(tuple(ending), tuple(slopes[len(level) :])) if ending else None
    return slope, Index(tuple(level), tuple(slopes[: len(level)]), last)


def _selected(y: np.ndarray, rows: SeriesRows, base: np.ndarray, forced: list[int]) -> list[int]:
    """Forward selection of the features that tell a person's mean, beside arm and baseline.

    It stops at a feature that is weak, nearly aliased, or that singles a person out.
    """
    people, which = np.unique(rows.person, return_inverse=True)
    most = min(len(people) // _PEOPLE_PER_TERM, _MAX_TERMS)
    x = rows.x[people]
    apart = np.minimum((x != x.min(axis=0)).sum(axis=0), (x != x.max(axis=0)).sum(axis=0))
    x = standardized(x * (apart >= MIN_SUMMARY_SIZE))
    forced = [j for j in forced if most and x[:, j].any()]
    known = np.column_stack(
        [np.eye(rows.arm.max() + 1)[rows.arm[people]], base[people], x[:, forced]]
    )
    both = np.column_stack([means_by(y, which), x])
    both -= known @ np.linalg.lstsq(known, both, rcond=1e-6)[0]
    y, x = both[:, 0], both[:, 1:] * ((both[:, 1:] ** 2).sum(axis=0) > 0.1)
    chosen = forward_selection(standardized(x), y, max(most - len(forced), 0))[0]
    basis, upper = np.linalg.qr(x[:, chosen])
    gains = (y @ basis) ** 2
    good = gains * (len(y) - known.shape[1] - len(chosen)) > _ENTER * (y @ y - np.cumsum(gains))
    good &= (np.diag(upper) ** 2 > 0.1) & (np.cumsum(basis**2, axis=1).max(axis=0) < _MAX_LEVERAGE)
    return forced + chosen[: int(np.cumprod(good).sum())]
