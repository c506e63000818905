"""`Fits`: one analysis of each completed table, as mice's `mira`, and its tests."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Union

import pandas as pd

from pybridge.analysis import pooled_models
from pybridge.analysis.model_data import ModelData, ModelFormula
from pybridge.analysis.table_fits import TableFit, fit_table, same_terms
from pybridge.api.pool import Pooled, complete_df_of, pool_fits
from pybridge.base.arguments import checked
from pybridge.base.errors import InputError
from pybridge.base.notes import Note
from pybridge.base.results import Result
from pybridge.base.words import counted, p_value, some
from pybridge.engines import get_engine
from pybridge.imputation.chained_equations import Imputations
from pybridge.imputation.nested_tests import PooledTest


@dataclass(repr=False)
class NestedTest(Result):
    """A pooled test of a model against a smaller one.

    Attributes
    ----------
    statistic, df1, df2, p : float
        The F statistic, its degrees of freedom and its p-value.
    riv : float
        The mean relative increase in variance that is due to the missing values.
    """

    title: str
    test: PooledTest

    def __post_init__(self) -> None:
        (self.statistic, self.df1, self.df2, self.riv), self.p = self.test, self.test.p

    def headline(self) -> str:
        return f"{self.title}: p {p_value(self.p)}"

    def to_frame(self) -> pd.DataFrame:
        """One row, with the columns `statistic`, `df1`, `df2`, `p.value` and `riv`."""
        row = [self.statistic, self.df1, self.df2, self.p, self.riv]
        return pd.DataFrame([row], columns=["statistic", "df1", "df2", "p.value", "riv"])


@dataclass(repr=False)
class Fits(Result):
    """One analysis, made of each completed table. `Imputed.fit` returns it.

    Attributes
    ----------
    results : list
        What your function returned for each table. For a formula it is empty.
    notes : tuple
        Rows that were left out, and fits that did not converge.

    Examples
    --------
    >>> imputed = pybridge.impute(pybridge.data("actg175"), m=3, iterations=2, seed=1)
    >>> imputed.fit("cd496 ~ cd40").to_frame().shape
    (6, 4)
    """

    title: str
    fits: list[TableFit]
    imputations: Imputations
    engine: str
    formula: ModelFormula | None = None
    results: Sequence[Any] = ()
    notes: tuple[Note, ...] = ()

    @classmethod
    def of(cls, formula: ModelFormula, imputations: Imputations, engine: str) -> "Fits":
        """Fit a formula to each table."""
        chosen, fits, incomplete = get_engine(engine), [], 0
        for data in _tables(formula, imputations):
            fits.append(fit_table(data, chosen))
            incomplete = max(incomplete, data.incomplete)
        warnings = Counter(warning for fit in fits for warning in fit.warnings)
        said = formula.readings()
        said += [f"in {count} of {len(fits)} tables, {text}" for text, count in warnings.items()]
        if incomplete:
            said.append(f"left out {counted(incomplete, 'row')} in which a cell is still empty")
        title = f"{data.family.title}: {formula.text}"
        title += f", for the odds of {data.event}" if data.event else ""
        title += f", where {formula.subset}" if formula.subset else ""
        notes = tuple(Note("fit", "", text) for text in said)
        return cls(title, same_terms(fits), imputations, engine, formula, notes=notes)

    def headline(self) -> str:
        return (
            f"{self.title}\nFitted to {counted(len(self.fits), 'table')}. `.pool()` combines them."
        )

    def to_frame(self) -> pd.DataFrame:
        """A row per table (`.imp`) and `term`, with its `estimate` and `std.error`."""
        rows = [
            (number, one.arm, one.estimate, one.standard_error)
            for number, fit in enumerate(self.fits, 1)
            for one in fit.effects(fit.residual_df)
        ]
        return pd.DataFrame(rows, columns=[".imp", "term", "estimate", "std.error"])

    def summary(self) -> pd.DataFrame:
        """Each term's lowest and highest estimate."""
        estimates = self.to_frame().groupby("term", sort=False).estimate
        return estimates.agg(lowest="min", highest="max").reset_index()

    @checked
    def pool(self, *, df: float | None = None) -> Pooled:
        """Rubin's (1987) rules, as mice's `pool`.

        Parameters
        ----------
        df : float, optional
            The complete-data degrees of freedom; mice's `dfcom`. By default those of the first
            table's fit: its rows, or a Cox model's events, less its coefficients.

        Returns
        -------
        Pooled

        Examples
        --------
        >>> imputed = pybridge.impute(pybridge.data("actg175"), m=3, iterations=2, seed=1)
        >>> imputed.fit("cd496 ~ arm + log(age)").pool().to_frame().term.tolist()
        ['(Intercept)', 'arm1', 'arm2', 'arm3', 'log(age)']
        """
        return pool_fits(self.title, self.fits, df, self.notes)

    @checked
    def d1(self, null: Union[str, "Fits", None] = None, *, df: float | None = None) -> NestedTest:
        """The pooled Wald test of Li, Raghunathan and Rubin (1991), as mice's `D1`.

        Parameters
        ----------
        null : str or Fits, optional
            The smaller model: a formula, or another fit to the same imputations. By default every
            term but the intercept is tested.
        df : float, optional
            The complete-data degrees of freedom, as in `pool`.

        Returns
        -------
        NestedTest

        Examples
        --------
        >>> imputed = pybridge.impute(pybridge.data("actg175"), m=3, iterations=2, seed=1)
        >>> imputed.fit("cd496 ~ arm + cd40").d1("cd496 ~ cd40").df1
        3
        """
        complete_df, smaller = complete_df_of(self.fits, df), None
        if null is not None:
            smaller = self._null(null).fits[0].names
        terms = pooled_models.further_terms(self.fits[0].names, smaller)
        test = pooled_models.d1(self.fits, terms, complete_df)
        return NestedTest(f"Wald test (D1) of {some(terms, 8)}", test)

    @checked
    def d3(self, null: Union[str, "Fits", None] = None) -> NestedTest:
        """The pooled likelihood-ratio test of Meng and Rubin (1992), as mice's `D3`.

        Parameters
        ----------
        null : str or Fits, optional
            The smaller model, by default the intercept alone. Both must be formulas of a linear,
            logistic or Poisson model.

        Returns
        -------
        NestedTest

        Examples
        --------
        >>> imputed = pybridge.impute(pybridge.data("actg175"), m=3, iterations=2, seed=1)
        >>> imputed.fit("cd496 > 350 ~ arm + cd40").d3("cd496 > 350 ~ cd40").df1
        3
        """
        complete_df_of(self.fits, None)
        if self.formula is None or (isinstance(null, Fits) and null.formula is None):
            raise InputError("D3 refits the models, so both must be formulas. Use d1.")
        if self.fits[0].measure == "hazard_ratio":
            raise InputError("D3 does not suit a partial likelihood. For a Cox model, use d1.")
        smaller = self._null(self.formula.intercept_only().text if null is None else null)
        assert smaller.formula is not None
        tables = [_tables(formula, self.imputations) for formula in (self.formula, smaller.formula)]
        pairs = zip(tables[0], tables[1], strict=True)
        test = pooled_models.d3(self.fits, smaller.fits, pairs, get_engine(self.engine))
        return NestedTest(f"Likelihood-ratio test (D3) against {smaller.formula.text}", test)

    @checked
    def r_squared(self, *, adjusted: bool = False) -> pd.Series:
        """A linear model's R², pooled on Fisher's z scale (Harel 2009); mice's `pool.r.squared`.

        Parameters
        ----------
        adjusted : bool, default False
            Pool the adjusted R². A negative one counts as 0.

        Returns
        -------
        pandas.Series
            The `estimate`, its 95% limits `conf.low` and `conf.high`, and `fmi`.

        Examples
        --------
        >>> imputed = pybridge.impute(pybridge.data("actg175"), m=3, iterations=2, seed=1)
        >>> float(imputed.fit("cd496 ~ cd40").r_squared().estimate.round(1))
        0.3
        """
        complete_df_of(self.fits, None)
        values = pooled_models.r_squared(self.fits, adjusted)
        names = ["estimate", "conf.low", "conf.high", "fmi"]
        return pd.Series(values, names, name="adjusted " * adjusted + "R²")

    def _null(self, null: Union[str, "Fits"]) -> "Fits":
        """The null model's fits, once they are known to be comparable with these."""
        if isinstance(null, str):
            if self.formula is None:
                raise InputError("The model is a function, so give the null model as its `Fits`.")
            null = Fits.of(replace(self.formula, text=null), self.imputations, self.engine)
        elif not isinstance(null, Fits) or null.imputations is not self.imputations:
            raise InputError("`null` must be a formula, or a fit to the same imputations.")
        if self.formula and null.formula:
            values = self.imputations.table(0)
            pooled_models.check_same_response(self.formula.data(values), null.formula.data(values))
        return null


def _tables(formula: ModelFormula, imputations: Imputations) -> Iterator[ModelData]:
    return (formula.data(imputations.table(i)) for i in range(imputations.m))
