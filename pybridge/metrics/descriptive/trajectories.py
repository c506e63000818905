"""Repeated measurements as plain values that a study can store: means, histograms, correlations."""

from typing import Any

import numpy as np

from pybridge.metrics.descriptive.distributions import correlated_variables, histograms
from pybridge.metrics.descriptive.follow_up import visit_means
from pybridge.metrics.labels import visit_label
from pybridge.metrics.measurements import measurements
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import common_arms
from pybridge.metrics.similarity.pairs import spearman
from pybridge.privacy.winsorizing import winsorize_like, winsorize_outliers
from pybridge.trial.trial import Trial

_MOST_MEASUREMENTS, _MOST_VISITS, _MOST_ARMS = 6, 20, 4


def describe_trajectories(real: Trial, synthetic: Trial) -> dict[str, dict[str, Any]]:
    """The first few repeated numbers of the aligned "real" and "synthetic" tables."""
    clipped, schema = winsorize_outliers(real, "report"), real.schema
    ours = Profile(clipped)
    theirs = Profile(winsorize_like(synthetic, real, clipped), ours)
    usable = {j for j in correlated_variables(ours) if not schema.variables[j].discrete}
    chosen: dict[str, list[int]] = {}
    for measurement in measurements(schema):
        variables = [j for j in (measurement.baseline, *measurement.visits) if j in usable]
        if len(variables) > 1 and len(chosen) < _MOST_MEASUREMENTS:
            chosen[measurement.name] = variables[:: -(-len(variables) // _MOST_VISITS)]
    return {"real": _describe(ours, chosen), "synthetic": _describe(theirs, chosen)}


def _describe(table: Profile, chosen: dict[str, list[int]]) -> dict[str, Any]:
    real, schema, means, distributions = table.real, table.schema, {}, {}
    for name, variables in chosen.items():
        visits = [visit_label(schema, schema.variables[j]) or real.labels[j] for j in variables]
        arms = {
            label: visit_means(table, variables, code, None).tolist()
            for code, label in common_arms(real)[:_MOST_ARMS]
        }
        means[name] = {"visits": visits, "arms": arms}
        pooled = (np.concatenate([side.ordered[j] for j in variables]) for side in (real, table))
        if binned := histograms(next(pooled), next(pooled)):
            distributions[name] = binned.edges.tolist(), binned.synthetic.tolist()
    every = np.array([j for variables in chosen.values() for j in variables], dtype=int)
    matrix = table[spearman][np.ix_(every, every)].round(2).tolist()
    means = means if common_arms(real) else {}
    return {"means": means, "distributions": distributions, "correlations": matrix * bool(means)}
