"""How close a synthetic trial's trajectories are to the real ones (Wendland et al. 2022)."""

import numpy as np
import pandas as pd

from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial


def repeated_variables(schema: Schema) -> list[int]:
    """The variables that are one column at one visit."""
    return [j for j, v in enumerate(schema.variables) if (v.slot, v.visit) != (None, None)]


def correlation_error(real: Trial, other: Trial) -> float:
    """‖C_real − C_other‖ / ‖C_real‖, on pairwise Spearman matrices. An undefined entry is 0."""
    ours, theirs = (
        pd.DataFrame(table.values[:, repeated_variables(real.schema)])
        .corr("spearman")
        .fillna(0)
        .to_numpy()
        for table in (real, other)
    )
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(ours))


def jensen_shannon(real: Trial, other: Trial) -> float:
    """The mean Jensen–Shannon distance, in base 2, of repeated columns with visits pooled."""
    from scipy.spatial.distance import jensenshannon

    schema, distances = real.schema, []
    for column in dict.fromkeys(schema.variables[j].column for j in repeated_variables(schema)):
        both = [table.values[:, schema.of_column(column)].ravel() for table in (real, other)]
        both = [cells[~np.isnan(cells)] for cells in both]
        if all(map(len, both)):
            edges = np.histogram_bin_edges(np.concatenate(both), "auto")
            distances.append(jensenshannon(*(np.histogram(c, edges)[0] for c in both), base=2))
    return float(np.mean(distances))
