"""Cluster-robust variances for any estimator, by the jackknife where it has none of its own."""

from collections.abc import Callable

import numpy as np

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.protocol import AnalysisSet, Estimator, EstimatorFit
from pybridge.analysis.sandwich import WorkingModel, last_terms, sandwich
from pybridge.base.errors import MethodError


def cluster_robust(
    context: AnalysisContext, estimator: Estimator
) -> Callable[[AnalysisSet], EstimatorFit]:
    """The estimator's fit. In a cluster-randomized trial its variance is that between clusters."""
    fit = estimator.prepare(context)
    if context.trial.schema.cluster is None:
        return fit

    def robust(analysis_set: AnalysisSet) -> EstimatorFit:
        _check(context, analysis_set)
        found = fit(analysis_set)
        if found.by_cluster is not None:
            return found
        return _jackknife(context, estimator, analysis_set, found)

    return robust


def _check(context: AnalysisContext, analysis_set: AnalysisSet) -> None:
    assert analysis_set.clusters is not None
    clusters = analysis_set.clusters[analysis_set.rows]
    for arm in (context.trial.schema.control, *context.arms):
        if len(np.unique(clusters[analysis_set.arm == arm])) < 2:
            raise MethodError(
                f"There is no interval, as arm {context.arm_labels[arm]!r} has under two clusters."
            )


def _jackknife(
    context: AnalysisContext, estimator: Estimator, analysis_set: AnalysisSet, found: EstimatorFit
) -> EstimatorFit:
    """Leave out each cluster in turn (CR3), on the degrees of freedom of a difference in means."""
    assert analysis_set.clusters is not None
    clusters = analysis_set.clusters[analysis_set.rows]
    full = np.array([one.estimate for one in found.estimates])
    by_cluster = np.zeros((analysis_set.clusters.max() + 1, len(full)))
    for cluster in (present := np.unique(clusters)):
        rest = estimator.prepare(context)(analysis_set.subset(clusters != cluster))
        by_cluster[cluster] = full - [one.estimate for one in rest.estimates]
    by_cluster *= np.sqrt(1 - 1 / len(present))

    ones = np.ones(len(clusters))
    x = np.column_stack([ones, analysis_set.arm[:, None] == np.array(context.arms)])
    means = sandwich(
        analysis_set, WorkingModel(x, ones, 0 * ones, last_terms(x, len(context.arms)))
    )
    assert means.df is not None
    df = {context.arm_labels[k]: float(df) for k, df in zip(context.arms, means.df, strict=True)}
    errors = np.linalg.norm(by_cluster, axis=0).tolist()
    estimates = [
        one._replace(standard_error=error, df=df[one.arm], residual_df=df[one.arm])
        for one, error in zip(found.estimates, errors, strict=True)
    ]
    return found._replace(estimates=estimates, by_cluster=by_cluster)
