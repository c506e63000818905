"""Each repeated parameter in a few numbers, real beside synthetic."""

import numpy as np
import pandas as pd

from pybridge.base.matrices import correlations
from pybridge.metrics.measurements import measurements
from pybridge.metrics.profile import Profile
from pybridge.privacy.summaries import mean_and_sd

_FEWEST = 20  # people behind a correlation


def parameter_summaries(real: Profile, other: Profile) -> pd.DataFrame:
    """Per number: its mean and SD at the first visit and the last, and its serial correlation.

    That is the mean correlation of successive visits. `apart` is the root mean square over all
    visits of the difference in means, in real SDs.
    """
    rows = []
    for name, visits, _ in measurements(real.schema):
        variable = real.schema.variables[visits[0]]
        if variable.discrete and not variable.numbered:
            continue
        row: dict[str, object] = {"parameter": name, "visits": len(visits)}
        sides = [variable.numbers(table.columns[list(visits)]) for table in (real, other)]
        both = [np.array([mean_and_sd(visit) for visit in cells]) for cells in sides]
        for side, cells, moments in zip(("real", "synthetic"), sides, both, strict=True):
            seen = ~np.isnan(cells)
            serial = correlations(cells, cells).diagonal(1)
            serial = serial[(seen[1:] & seen[:-1]).sum(axis=1) >= _FEWEST]
            row |= {f"{side}_first": moments[0], f"{side}_last": moments[-1]}
            row[f"{side}_serial"] = pd.Series(serial).mean()
        shifts = pd.Series(both[1][:, 0] - both[0][:, 0]) / both[0][:, 1]
        rows.append(row | {"apart": (shifts[np.isfinite(shifts)] ** 2).mean() ** 0.5})
    return pd.DataFrame(rows)
