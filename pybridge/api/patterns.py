"""The missing-data patterns of a table, and its influx and outflux."""

import pandas as pd

from pybridge.base.arguments import checked
from pybridge.imputation.patterns import flux_table, pattern_table
from pybridge.table.plain_table import PlainTable
from pybridge.table.table import Table
from pybridge.trial.trial import Trial


@checked
def missing_patterns(data: pd.DataFrame | Trial) -> pd.DataFrame:
    """The patterns of missing values, as mice's `md.pattern`.

    Parameters
    ----------
    data : DataFrame or Trial
        The incomplete table.

    Returns
    -------
    pandas.DataFrame
        A row per pattern, with 1 for observed and 0 for missing. The index is its number of rows.
        The most complete variable comes first.

    Examples
    --------
    >>> pybridge.missing_patterns(pd.DataFrame({"x": [1, None, None], "y": [1, 2, 3]}))
          y  x
    rows
    1     1  1
    2     1  0
    """
    return pattern_table(_table(data))


@checked
def flux(data: pd.DataFrame | Trial) -> pd.DataFrame:
    """Influx and outflux (van Buuren 2018), as mice's `flux`.

    Parameters
    ----------
    data : DataFrame or Trial
        The incomplete table.

    Returns
    -------
    pandas.DataFrame
        Per variable: the share observed (`pobs`); its `influx` and `outflux`; the mean share of
        the others that is observed where it is missing (`ainb`), and missing where it is observed
        (`aout`); and the share of incomplete rows among those that have it (`fico`).

    Examples
    --------
    >>> pybridge.flux(pd.DataFrame({"x": [1, None, None], "y": [1, 2, 3]})).influx.tolist()
    [0.5, 0.0]
    """
    return flux_table(_table(data))


def _table(data: pd.DataFrame | Trial) -> Table:
    return (data if isinstance(data, Trial) else PlainTable.of(data)).table
