"""A cluster-randomized trial as code sees it that must not tell one cluster from another."""

import numpy as np
from msgspec.structs import replace

from pybridge.table.dependencies import forgetting
from pybridge.trial.found_rules import notes_on_found_rules
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

_FEWEST_ALIKE = 5  # people who repeat a value in their cluster, for a column to be the cluster's


def cluster_level(trial: Trial) -> list[int]:
    """The variables that describe clusters and not people, apart from the cluster and the arm."""
    schema, j = trial.schema, trial.schema.cluster
    others = (k for k in range(len(schema.variables)) if j is not None and k not in (j, schema.arm))
    return [k for k in others if is_cluster_level(trial.values[:, k], trial.values[:, j])]


def is_cluster_level(cells: np.ndarray, clusters: np.ndarray) -> bool:
    """Whether it varies, but never within a cluster."""
    pairs = np.column_stack([clusters, cells])[~np.isnan(cells)]
    distinct, count = len(np.unique(pairs, axis=0)), len(np.unique(pairs[:, 0]))
    return distinct == count <= len(pairs) - _FEWEST_ALIKE and np.ptp(pairs[:, 1]) > 0


def without_cluster_labels(trial: Trial) -> Trial:
    """The trial with everybody in one nameless cluster, and no rule that reads the cluster."""
    schema = trial.schema
    if (j := schema.cluster) is None:
        return trial
    variables = list(forgetting(schema.variables, {schema.names[j]}))
    values = trial.values.copy("F")
    variables[j], values[:, j] = replace(variables[j], levels=("SYN",), codes=()), 0
    blind = trial.recoded(replace(schema, variables=tuple(variables)), values)
    dropped = set(notes_on_found_rules(schema)) - set(notes_on_found_rules(blind.schema))
    blind.notes = tuple(note for note in trial.notes if note not in dropped)
    return blind


def with_clusters_of(trial: Trial, original: Trial) -> Trial:
    """The same people, back in the clusters that they have in `original`."""
    if (j := trial.schema.cluster) is None:
        return trial
    variables, values = list(trial.schema.variables), trial.values.copy("F")
    variables[j] = replace(variables[j], levels=original.schema.variables[j].levels)
    values[:, j] = original.values[:, j]
    return trial.recoded(replace(trial.schema, variables=tuple(variables)), values)


def independent(schema: Schema) -> Schema:
    """The schema of people who are analysed as independent: a cluster is one more baseline."""
    variables = (
        replace(v, role="baseline") if v.role == "cluster" else v for v in schema.variables
    )
    return schema if schema.cluster is None else replace(schema, variables=tuple(variables))
