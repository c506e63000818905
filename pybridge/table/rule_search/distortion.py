"""How far a column's margin would move if it were computed from synthetic inputs."""

from collections.abc import Sequence

import numpy as np

from pybridge.table.column import Column
from pybridge.table.expressions import parse
from pybridge.table.rule_search.sparse_fit import complete

_DRAWS = 2000


def margin_distortion(columns: Sequence[Column], cells: np.ndarray, formula: str) -> float:
    """The Kolmogorov-Smirnov distance of the first column from its formula of the others.

    Those are drawn from a Gaussian copula with their real margins. So it is large where the formula
    cannot give the column's heaps, or where rounding has cost an input what the column still shows.
    """
    cells, rng = complete(cells), np.random.default_rng(0)
    if not len(cells):
        return 1.0
    ranked, normal = np.sort(cells, axis=0), np.sort(rng.normal(size=_DRAWS))
    ranks = [
        np.searchsorted(own, x) + np.searchsorted(own, x, "right")
        for own, x in zip(ranked.T, cells.T, strict=True)
    ]
    scores = normal[np.transpose(ranks) * _DRAWS // (2 * len(cells))]
    drawn = rng.multivariate_normal(np.zeros(len(columns)), np.cov(scores.T), _DRAWS)
    places = drawn.argsort(axis=0).argsort(axis=0) * len(cells) // _DRAWS
    computed = parse(formula).cells(columns[0], columns, np.take_along_axis(ranked, places, 0))
    points = np.append(ranked[:, 0], computed[~np.isnan(computed)])
    real, synthetic = (
        np.searchsorted(x, points, "right") / len(x) for x in (ranked[:, 0], np.sort(computed))
    )
    return float(np.abs(real - synthetic).max())
