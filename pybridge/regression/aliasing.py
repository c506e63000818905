"""Aliasing: terms that others determine, wholly or for all but a few people."""

from collections.abc import Sequence

import numpy as np

from pybridge.base.matrices import solve_scaled, weighted_gram
from pybridge.table.cases import Cases
from pybridge.table.design import Term, design
from pybridge.trial.schema import Schema

_NOVEL = 0.02  # the share of a term's variance, under which the earlier ones nearly determine it
_WITNESSES = 10  # people, in effect, on whom its difference from them must then rest
_MOST_CHECKED = 150  # terms; a wider model is chosen by forward selection


def without_near_copies(terms: tuple[Term, ...], cases: Cases, arm: int) -> tuple[Term, ...]:
    """The terms but for numbers that equal a sum of earlier ones for all but a few people.

    A total beside its items is one, once its extremes are replaced. Its slope would rest on those
    few, and would magnify the least noise in a synthetic total.
    """
    if not 1 < len(terms) <= min(_MOST_CHECKED, cases.people.sum() / 2):
        return terms
    copies = near_copies(design(terms, cases.values)[:, 1:], cases.people)
    return tuple(
        term
        for term, copy in zip(terms, copies, strict=True)
        if not copy or term.level is not None or term.seen or term.within or term.variable == arm
    )


def near_copies(x: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Which columns the earlier ones determine, for all but a few people."""
    x = x - x.mean(axis=0)
    x /= np.linalg.norm(x, axis=0) + 1e-300
    root = np.linalg.cholesky(x.T @ x + 1e-10 * np.eye(x.shape[1]))
    close = root.diagonal() ** 2 < _NOVEL
    if close.any():
        novel = x @ np.linalg.solve(root.T, np.eye(len(root))[:, close])
        witnesses = (people @ novel**2) ** 2 / (people @ novel**4 + 1e-300)
        close[close] = witnesses < min(_WITNESSES, people.sum() / 10)
    return close


def credit_arm(schema: Schema, terms: Sequence[Term], beta: np.ndarray, cases: Cases) -> np.ndarray:
    """The same fit, in which the arm has any effect that baseline could claim as well.

    Where sites fix the arm, their effects are centred within arms. Otherwise the effect would
    vanish once arms are randomized afresh.
    """
    arms, baseline = [], []
    for k, term in enumerate(terms, 1):
        variable = schema.variables[term.variable]
        if term.plain and variable.role == "arm":
            arms.append(k)
        elif term.plain and variable.role == "baseline" and variable.arms is None:
            baseline += [k] * variable.discrete
    if not (schema.randomized and arms and baseline):
        return beta
    x = design([terms[k - 1] for k in arms + baseline], cases.values)[:, 1:]
    x -= (centres := np.average(x, axis=0, weights=cases.people))
    gram, a = weighted_gram(x, cases.people), len(arms)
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
