"""One-hot encoding of a table, for a classifier or a correlation."""

import numpy as np

from pybridge.metrics.profile import Profile

_MOST_INDICATORS = 20  # of one variable: its commonest levels in the real table
_LARGEST = 1e30  # within single precision


def one_hot_plan(real: Profile) -> tuple[np.ndarray, np.ndarray]:
    """Per feature, its variable and the level that it indicates, or -1 for the value itself."""
    plan = []
    for j, nominal in enumerate(real.nominal):
        if nominal:
            counts = np.bincount(real.ordered[j].astype(int), minlength=1)
            common = np.argsort(-counts, kind="stable")[:_MOST_INDICATORS]
            plan += [(j, level) for level in np.sort(common)]
        else:
            plan.append((j, -1))
    variables, levels = np.array(plan, dtype=int).reshape(-1, 2).T
    return variables, levels


def one_hot(real: Profile, columns: np.ndarray) -> np.ndarray:
    """(features, people): the columns with unordered levels as indicators. NaN stays NaN."""
    variables, levels = real[one_hot_plan]
    x, coded = columns[variables], levels >= 0
    x[coded] = np.where(np.isnan(x[coded]), np.nan, x[coded] == levels[coded, None])
    return x


def feature_matrix(table: Profile) -> np.ndarray:
    """(people, features) in single precision, with NaN where missing, as XGBoost takes them."""
    x = one_hot(table.real, table.columns).clip(-_LARGEST, _LARGEST)
    return np.ascontiguousarray(x.T, dtype=np.float32)
