"""Subgroup analysis: the whole analysis within each level of a baseline variable.

Imputation and weights are within the level too, so they cannot flatten an interaction with the arm.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from pybridge.analysis.analyse import NOTHING_MISSING, AnalysisResult
from pybridge.analysis.context import NOTE_STEP, AnalysisContext
from pybridge.analysis.covariates import baseline_by_name
from pybridge.analysis.estimates import EffectEstimate
from pybridge.base.errors import InputError, MethodError, choose
from pybridge.base.seeds import derive
from pybridge.base.words import counted

_MOST_LEVELS = 50


class InteractionTest(NamedTuple):
    """The F test that one arm's effect is the same in every level of a subgroup variable."""

    arm: str
    statistic: float = math.nan
    df1: int = 0  # the levels that have an estimate, less one
    df2: float = math.nan
    p: float = math.nan


class Subgroups(NamedTuple):
    """The results within one variable's levels, of those that did not fail, and their tests."""

    levels: Mapping[str, AnalysisResult]
    tests: Sequence[InteractionTest]


def level_contexts(context: AnalysisContext, name: str) -> dict[str, AnalysisContext]:
    """The analysis of each level of a category, or of each half of a number. They share notes."""
    trial = context.trial
    trial.require_fixed_arm("a subgroup analysis")
    j = choose("baseline column", name, baseline_by_name(trial.schema))
    variable, cells = trial.schema.variables[j], trial.values[:, j]
    if variable.discrete:
        members = {str(label): cells == k for k, label in enumerate(variable.levels)}
    else:
        median = np.nanmedian(cells)
        members = {"up to its median": cells <= median, "above its median": cells > median}
        context.note(f"its subgroups are split at its median, {median:g}", name)
    members = {label: rows for label, rows in members.items() if rows.any()}
    if not 2 <= len(members) <= _MOST_LEVELS:
        raise InputError(
            f"{name!r} gives {counted(len(members), 'subgroup')}. Name a column that gives from 2 "
            f"to {_MOST_LEVELS}."
        )
    if lacking := int(np.isnan(cells).sum()):
        context.note(f"{counted(lacking, 'person', 'people')} without it are in no subgroup", name)
    return {
        label: replace(context, trial=trial.take(rows), seed=derive(context.seed, name, label))
        for label, rows in members.items()
    }


def analyse_subgroups(
    context: AnalysisContext,
    name: str,
    levels: Mapping[str, AnalysisContext],
    analyse: Callable[[AnalysisContext], AnalysisResult],
) -> Subgroups:
    """Analyse each level, and test each arm's interaction. A level that fails is noted."""
    results = {}
    for label, own in levels.items():
        try:
            results[label] = analyse(own)
            for note in results[label].notes:
                if note.step == NOTE_STEP and note.kind != NOTHING_MISSING:
                    context.note(f"in a subgroup: {note.message}", name)
        except MethodError as error:
            context.note(f"the subgroup {label} has no estimate. {error}", name)
    arms = [context.arm_labels[k] for k in context.arms]
    return Subgroups(results, [_test(arm, list(_of_arm(results, arm))) for arm in arms])


def subgroup_rows(
    context: AnalysisContext, analyse: Callable[[AnalysisContext], AnalysisResult]
) -> tuple[list[EffectEstimate], list[tuple[str, float]]]:
    """For a simulation: every level's estimates and every test's p-value, labelled like arms."""
    estimates, tests = [], []
    for name in context.options.subgroups:
        found = analyse_subgroups(context, name, level_contexts(context, name), analyse)
        for label, result in found.levels.items():
            estimates += [
                one._replace(arm=f"{one.arm}, {name}: {label}") for one in result.estimates
            ]
        tests += [(f"{test.arm}, interaction with {name}", test.p) for test in found.tests]
    return estimates, tests


_Level = tuple[EffectEstimate, np.ndarray]  # with each cluster's influence on it


def _of_arm(results: Mapping[str, AnalysisResult], arm: str) -> Iterator[_Level]:
    for result in results.values():
        for k, one in enumerate(result.estimates):
            if one.arm == arm and one.standard_error > 0:
                yield one, np.zeros(1) if result.by_cluster is None else result.by_cluster[:, k]


def _test(arm: str, levels: Sequence[_Level]) -> InteractionTest:
    """Welch's (1951) test, which with two levels is the t test of their difference.

    Levels that share clusters are correlated, and then their degrees of freedom do not add up.
    """
    if (count := len(levels)) < 2:
        return InteractionTest(arm)
    values, errors, df = np.array([(e.estimate, e.standard_error, e.df) for e, _ in levels]).T
    influence = np.zeros((count, max(len(cells) for _, cells in levels)))
    for row, (_, cells) in zip(influence, levels, strict=True):
        row[: len(cells)] = cells
    covariance = influence @ influence.T
    np.fill_diagonal(covariance, errors**2)
    contrasts = np.diff(np.eye(count), axis=0)
    differences = contrasts @ values
    wald = differences @ np.linalg.pinv(contrasts @ covariance @ contrasts.T) @ differences

    spread = max(float(((1 - errors**-2 / (errors**-2).sum()) ** 2 / df).sum()), 1e-12)
    if (np.count_nonzero(influence, axis=0) > 1).any():  # Hotelling's T², on the fewest df
        df2 = max(df.min() - count + 2, 1e-6)
        statistic = wald / (count - 1) * df2 / df.min()
    else:
        df2 = (count**2 - 1) / (3 * spread)
        statistic = wald / (count - 1) / (1 + 2 * (count - 2) * spread / (count**2 - 1))
    p = float(fdtrc(count - 1, df2, statistic))
    return InteractionTest(
        arm, float(statistic), count - 1, float(df2) if df2 < 1e9 else math.inf, p
    )
