"""A longitudinal analysis as plain tables: its estimand, its people, and its results by visit."""

from collections.abc import Mapping
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.longitudinal.events import event_history, under_estimand
from pybridge.analysis.longitudinal.results import LongitudinalResult
from pybridge.analysis.longitudinal.series import series_of, visit_label
from pybridge.trial.estimand import NO_ESTIMAND

NO_EVENT = "no event"


def strategies(context: AnalysisContext) -> pd.DataFrame:
    """Per reason and arm: the people with such an event, and how the spec handles it."""
    history, schema, rows = event_history(context), context.trial.schema, []
    for code, (reason, handlings) in enumerate(
        zip(history.reasons, history.handlings, strict=True)
    ):
        having = ((history.reason == code) & np.isfinite(history.visit)).any(axis=1)
        for arm in (schema.control, *context.arms) if having.any() else ():
            one = handlings[arm]
            imputed = one.strategy in ("treatment_policy", "hypothetical")
            reference = one.reference or context.arm_labels[schema.control]
            rows.append(
                (
                    *(reason, context.arm_labels[arm], int(having[history.arm == arm].sum())),
                    *(
                        one.strategy,
                        one.impute if imputed else None,
                        reference if imputed else None,
                    ),
                    *(one.delta if imputed else None, one.accumulate if imputed else None),
                    one.value if one.strategy == "composite" else None,
                )
            )
    keys = ["strategy", "impute", "reference", "delta", "accumulate", "value"]
    table = pd.DataFrame(rows, columns=["reason", "arm", "people", *keys])
    return table if schema.estimand != NO_ESTIMAND else table.assign(strategy="not stated")


def disposition(context: AnalysisContext) -> pd.DataFrame:
    """Everybody randomized, by arm, visit and the reason of their first event up to that visit."""
    trial, schema, history = context.trial, context.trial.schema, event_history(context)
    analysed, failed_from = under_estimand(context).trial, history.ended_by("composite")
    reasons, rows = (NO_EVENT, *history.reasons), []
    for arm in (schema.control, *context.arms):
        for j in series_of(context):
            at, seen = schema.visit_of(j), ~np.isnan(trial.values[:, j])
            reason = np.where(history.visit[:, 0] <= at, history.reason[:, 0] + 1, 0)
            failed = failed_from <= at
            states = (
                history.visit[:, 0] == at,
                seen,
                seen & (history.discarded_from <= at),
                analysed.missing[:, j] & ~failed,
                failed,
                analysed.absent[:, j],
                seen & analysed.missing[:, j] & ~failed,
            )
            for code in np.unique(reason[history.arm == arm]):
                people = (history.arm == arm) & (reason == code)
                labels = (context.arm_labels[arm], visit_label(schema, j), reasons[code])
                rows.append((*labels, people.sum(), *(state[people].sum() for state in states)))
    counts = ["people", "new_events", "observed", "discarded", "missing", "failures", "absent"]
    return pd.DataFrame(rows, columns=["arm", "visit", "reason", *counts, "set_aside"])


def by_visit(results: Mapping[str, LongitudinalResult], alpha: float) -> pd.DataFrame:
    """Per method, active arm and visit: both arms' n and LS mean, and their difference."""
    rows = []
    for name, result in results.items():
        control = result.ls_means[0].arm
        means = {(one.arm, one.visit): one for one in result.ls_means}
        for one in result.differences:
            own, other = means[one.arm, one.visit], means[control, one.visit]
            rows.append(
                (
                    *(name, one.arm, one.visit, own.people, own.estimate),
                    *(other.people, other.estimate, one.estimate, *one.limits(alpha), one.p),
                    *(one.standard_error, one.df, result.variance),
                )
            )
    arms = ["n", "ls_mean", "n_control", "ls_mean_control"]
    effect = ["estimate", "lower", "upper", "p", "standard_error", "df", "variance"]
    return pd.DataFrame(rows, columns=["missing", "arm", "visit", *arms, *effect])


def ls_means(results: Mapping[str, LongitudinalResult], alpha: float) -> pd.DataFrame:
    """Per method, arm and visit: the values observed, and the LS mean with its interval."""
    rows = [
        (
            *(name, one.arm, one.visit, one.people, one.estimate, *one.limits(alpha)),
            *(one.standard_error, one.df, result.ls_weights),
        )
        for name, result in results.items()
        for one in result.ls_means
    ]
    figures = ["estimate", "lower", "upper", "standard_error", "df"]
    return pd.DataFrame(rows, columns=["missing", "arm", "visit", "n", *figures, "weights"])


def covariances(results: Mapping[str, LongitudinalResult]) -> pd.DataFrame:
    """Per method, arm and pair of visits: the fitted covariance and correlation."""
    rows = [
        (
            name,
            arm,
            result.visits[j],
            result.visits[k],
            v[j, k],
            v[j, k] / (v[j, j] * v[k, k]) ** 0.5,
        )
        for name, result in results.items()
        for arm, v in result.covariances.items()
        for j, k in combinations_with_replacement(range(len(v)), 2)
    ]
    pair = ["visit", "other_visit", "covariance", "correlation"]
    return pd.DataFrame(rows, columns=["missing", "arm", *pair])


def models(results: Mapping[str, LongitudinalResult]) -> pd.DataFrame:
    """Per method: the structure that was fitted, the variance, and the MMRM's joint F test."""
    rows = [
        (
            *(name, result.structure, len(result.covariances) > 1, result.deviance),
            *(result.variance, result.draws, *(result.joint_test or [np.nan] * 4)),
        )
        for name, result in results.items()
    ]
    fit = ["covariance", "by_arm", "minus_2_log_likelihood", "variance", "m"]
    return pd.DataFrame(rows, columns=["missing", *fit, "joint_f", "df1", "df2", "p"])
