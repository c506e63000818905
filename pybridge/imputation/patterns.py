"""The patterns of a table's missing values, and its influx and outflux (van Buuren 2018)."""

import numpy as np
import pandas as pd

from pybridge.table.table import Table


def pattern_table(table: Table) -> pd.DataFrame:
    """A row per pattern, indexed by its count, with 1 for observed and 0 for missing.

    Rows and columns are in the order of mice's `md.pattern`. A cell that cannot exist counts as 1.
    """
    order = np.argsort(table.missing.sum(axis=0), kind="stable")
    packed = np.ascontiguousarray(np.packbits(table.missing[:, order], axis=1))
    _, rows, counts = np.unique(packed.view(f"V{packed.shape[1]}"), True, return_counts=True)
    observed = 1 - table.missing[np.ix_(rows, order)].astype(np.int8)
    return pd.DataFrame(observed, pd.Index(counts, name="rows"), np.array(table.names)[order])


def flux_table(table: Table) -> pd.DataFrame:
    """A row per variable, with the columns of mice's `flux`."""
    missing, observed = table.missing, ~np.isnan(table.values)
    gaps, values, others = missing.sum(axis=1), observed.sum(axis=1), len(table.columns) - 1
    inbound, outbound = values @ missing, gaps @ observed
    shares = {
        "pobs": (observed.sum(axis=0), (observed | missing).sum(axis=0)),
        "influx": (inbound, values.sum()),
        "outflux": (outbound, gaps.sum()),
        "ainb": (inbound, missing.sum(axis=0) * others),
        "aout": (outbound, observed.sum(axis=0) * others),
        "fico": (observed[gaps > 0].sum(axis=0), observed.sum(axis=0)),
    }
    columns = {name: part / np.maximum(whole, 1) for name, (part, whole) in shares.items()}
    return pd.DataFrame(columns, pd.Index(table.names, name="variable"))
