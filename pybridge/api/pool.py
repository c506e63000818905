"""Rubin's rules, for the fits of an imputed table or for plain arrays.

This is the public call. The arithmetic is in `pybridge.imputation.rubins_rules`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.pooling import pool_estimates
from pybridge.analysis.table_fits import TableFit, from_arrays, same_terms
from pybridge.base.arguments import checked
from pybridge.base.errors import InputError
from pybridge.base.notes import Note
from pybridge.base.results import Result

_PRINTED = ["term", "estimate", "std.error", "conf.low", "conf.high", "df", "p.value", "fmi"]


@dataclass(repr=False)
class Pooled(Result):
    """Estimates pooled by Rubin's rules; mice's `mipo`, with its summary.

    Attributes
    ----------
    m : int
        The number of tables.
    complete_df : float
        The degrees of freedom that a complete table would have; mice's `dfcom`.
    notes : tuple
        What went wrong in the fits or the imputation, if anything.

    Examples
    --------
    >>> pybridge.pool([1.0, 1.2, 1.4], [0.04, 0.05, 0.06]).m
    3
    """

    title: str
    estimates: list[EffectEstimate]
    m: int
    complete_df: float
    notes: tuple[Note, ...] = ()

    def headline(self) -> str:
        measure = self.estimates[0].measure
        scale = f" Estimates are {measure.scale}s." if measure.ratio else ""
        how = f"Pooled over {self.m} tables by Rubin's rules, with 95% intervals."
        return f"{self.title}\n{how}{scale}"

    @checked
    def to_frame(self, *, alpha: float = 0.05, exponentiate: bool = False) -> pd.DataFrame:
        """The whole table, with the names that mice gives its columns.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have level 1 - alpha.
        exponentiate : bool, default False
            Give the estimate and its limits as ratios. The other columns stay on the log scale.

        Returns
        -------
        pandas.DataFrame
            A row per `term`: `m`, `estimate`, the variance within tables (`ubar`), between them
            (`b`) and in total (`t`), `dfcom`, `df`, the relative increase in variance (`riv`), the
            share of variance due to missing values (`lambda`), the fraction of missing information
            (`fmi`), `std.error`, `statistic`, `p.value`, `conf.low` and `conf.high`.

        Examples
        --------
        >>> table = pybridge.pool([1.0, 1.2, 1.4], [0.04, 0.05, 0.06]).to_frame()
        >>> table[["estimate", "ubar", "b", "t"]].round(3)
           estimate  ubar     b      t
        0       1.2  0.05  0.04  0.103
        """
        if not 0 < alpha < 1:
            raise InputError(f"`alpha` must lie between 0 and 1, not {alpha}.")
        with np.errstate(all="ignore"):
            table = pd.DataFrame([self._row(one, alpha) for one in self.estimates])
            if exponentiate:
                ratios = ["estimate", "conf.low", "conf.high"]
                table[ratios] = np.exp(table[ratios])
        return table

    def summary(self) -> pd.DataFrame:
        """The columns of `to_frame` that are printed."""
        return self.to_frame()[_PRINTED]

    def _row(self, one: EffectEstimate, alpha: float) -> dict[str, object]:
        added, total = np.float64(1 + 1 / self.m) * one.between_variance, one.standard_error**2
        lower, upper = one.limits(alpha)
        return {
            "term": one.arm,
            "m": self.m,
            "estimate": one.estimate,
            "ubar": one.within_variance,
            "b": one.between_variance,
            "t": total,
            "dfcom": self.complete_df,
            "df": math.nan if math.isnan(total) else one.df,
            "riv": added / one.within_variance,
            "lambda": added / total,
            "fmi": one.missing_information,
            "std.error": one.standard_error,
            "statistic": one.z,
            "p.value": one.p,
            "conf.low": lower,
            "conf.high": upper,
        }


def pool_fits(
    title: str, fits: Sequence[TableFit], df: float | None, notes: tuple[Note, ...] = ()
) -> Pooled:
    """Pool fits that have the same terms."""
    complete_df = complete_df_of(fits, df)
    with np.errstate(invalid="ignore", divide="ignore"):
        estimates = pool_estimates([fit.effects(complete_df) for fit in fits])
    lacking = "it has no estimate in some table, as where other terms determine it"
    notes += tuple(Note("pool", one.arm, lacking) for one in estimates if math.isnan(one.estimate))
    return Pooled(title, estimates, len(fits), complete_df, notes)


def complete_df_of(fits: Sequence[TableFit], df: float | None) -> float:
    """The stated complete-data df, or as in mice the first fit's. One fit alone is refused."""
    if len(fits) < 2:
        raise InputError(f"Pooling needs two tables or more, not {len(fits)}. Use a larger m.")
    if df is not None and not df > 0:
        raise InputError(f"`df` must be above 0, not {df}.")
    return float(fits[0].residual_df if df is None else df)


@checked
def pool(
    estimates: Sequence | pd.DataFrame,
    variances: Sequence | pd.DataFrame,
    *,
    df: float | None = None,
    names: Sequence[str] | None = None,
) -> Pooled:
    """Rubin's (1987) rules, with the degrees of freedom of Barnard and Rubin (1999).

    Parameters
    ----------
    estimates : array-like or DataFrame
        Of shape (m,) for one quantity, or (m, k) with a row per completed table.
    variances : array-like or DataFrame
        Their squared standard errors, in the same shape, or (m, k, k) covariance matrices.
    df : float, optional
        The residual degrees of freedom of one table's analysis. By default they are infinite.
    names : list of str, optional
        Of the k quantities. By default a DataFrame's columns, or their positions.

    Returns
    -------
    Pooled
        Its `to_frame()` is the table of mice's `pool`.

    Examples
    --------
    >>> pooled = pybridge.pool([1.0, 1.2, 1.4], [0.04, 0.05, 0.06], df=30, names=["slope"])
    >>> pooled.to_frame()[["term", "estimate", "std.error", "df"]].round(2)
        term  estimate  std.error    df
    0  slope       1.2       0.32  4.84
    """
    rows = [
        [row for _, row in x.iterrows()] if isinstance(x, pd.DataFrame) else list(x)
        for x in (estimates, variances)
    ]
    if len(rows[0]) != len(rows[1]):
        raise InputError(
            f"There are estimates of {len(rows[0])} tables, but variances of {len(rows[1])}."
        )
    fits = [from_arrays(*pair) for pair in zip(*rows, strict=True)]
    complete_df_of(fits, df)
    fits = same_terms(fits)
    if names is not None:
        if len(names) != len(fits[0].names):
            raise InputError(
                f"`names` must name {len(fits[0].names)} quantities, not {len(names)}."
            )
        fits = [replace(fit, names=list(names)) for fit in fits]
    return pool_fits("Estimates", fits, df)
