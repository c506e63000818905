"""Aliasing and near collinearity among a model's terms."""

from collections.abc import Collection, Sequence

import numpy as np

from pybridge.base.matrices import solve_scaled, weighted_gram
from pybridge.table.cases import Cases
from pybridge.table.design import Term, design

_TOLERANCE = 0.02  # 1 - R² on the earlier terms (1 / VIF), under which a term is nearly collinear
_MIN_EFFECTIVE_SIZE = 10  # the effective sample size that its residual must then have
_MAX_TERMS = 150  # terms; a wider model is chosen by forward selection


def drop_collinear(
    terms: tuple[Term, ...], cases: Cases, treatment: int | None
) -> tuple[Term, ...]:
    """Drop the numeric terms that are linear in earlier ones for all but a few people.

    A total beside its items is one, once its extremes are winsorized. Its slope would rest on those
    few, and would magnify any noise in a synthetic total.
    """
    if not 1 < len(terms) <= min(_MAX_TERMS, cases.frequencies.sum() / 2):
        return terms
    collinear = nearly_collinear(design(terms, cases.values)[:, 1:], cases.frequencies)
    return tuple(
        term
        for term, dropped in zip(terms, collinear, strict=True)
        if not dropped
        or term.level is not None
        or term.seen
        or term.within
        or term.variable == treatment
    )


def nearly_collinear(x: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Which columns have a low tolerance (1 / VIF), and a residual that rests on few people.

    Few is by Kish's effective sample size of the squared residuals on the earlier columns.
    """
    x = x - x.mean(axis=0)
    norms = np.sqrt((gram := x.T @ x).diagonal()) + 1e-150
    root = np.linalg.cholesky(gram / np.outer(norms, norms) + 1e-10 * np.eye(len(gram)))
    close = root.diagonal() ** 2 < _TOLERANCE
    if close.any():
        residuals = x / norms @ np.linalg.solve(root.T, np.eye(len(root))[:, close])
        effective_size = (frequencies @ residuals**2) ** 2 / (frequencies @ residuals**4 + 1e-300)
        close[close] = effective_size < min(_MIN_EFFECTIVE_SIZE, frequencies.sum() / 10)
    return close


def attribute_to_treatment(
    terms: Sequence[Term],
    beta: np.ndarray,
    cases: Cases,
    treatment: int | None,
    strata: Collection[int],
) -> np.ndarray:
    """Coefficients with the same fitted values, in which the treatment has any aliased effect.

    Where the `strata` (such as sites) determine the treatment, their effects are centred within
    its levels. Otherwise its effect would vanish once it is randomized anew.
    """
    plain = [(k, term.variable) for k, term in enumerate(terms, 1) if term.plain]
    arms, baseline = [k for k, j in plain if j == treatment], [k for k, j in plain if j in strata]
    if not (arms and baseline):
        return beta
    x = design([terms[k - 1] for k in arms + baseline], cases.values)[:, 1:]
    x -= (centres := np.average(x, axis=0, weights=cases.frequencies))
    gram, a = weighted_gram(x, cases.frequencies), len(arms)
    as_baseline = solve_scaled(gram[a:, a:], gram[a:, :a])
    left, contrasts = np.linalg.eigh(gram[:a, :a] - gram[:a, a:] @ as_baseline)
    fixed = contrasts[:, left < 1e-6]  # the contrasts between arms that baseline determines
    moved = fixed @ np.linalg.solve(
        fixed.T @ gram[:a, :a] @ fixed, fixed.T @ gram[:a, a:] @ beta[baseline]
    )
    change, beta = np.r_[moved, -as_baseline @ moved], beta.copy()
    beta[arms + baseline] += change
    beta[0] -= centres @ change
    return beta
