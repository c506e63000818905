"""What follows imputation: analysing each table, and checking the chains."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pybridge.analysis.model_data import ModelFormula
from pybridge.analysis.table_fits import outside_fit, same_terms
from pybridge.api.fits import Fits
from pybridge.api.imputation_check import ImputationCheck
from pybridge.base.arguments import checked
from pybridge.base.errors import InputError
from pybridge.base.notes import Note
from pybridge.imputation.chained_equations import Imputations
from pybridge.imputation.convergence import mixing_notes
from pybridge.table.plain_table import PlainTable
from pybridge.trial.trial import Trial


class ImputedAnalysis:
    """The methods of `Imputed` that analyse and check its tables."""

    source: Trial | PlainTable
    imputations: Imputations
    engine: str
    notes: tuple[Note, ...]
    table: Callable[..., pd.DataFrame]
    headline: Callable[..., str]

    @property
    def chain_means(self) -> dict[str, np.ndarray]:
        """Per variable, the mean of its imputed values, (iterations, m); mice's `chainMean`."""
        return {name: both[0] for name, both in self.imputations.named_moments.items()}

    @property
    def chain_variances(self) -> dict[str, np.ndarray]:
        """Per variable, the variance of its imputed values, (iterations, m); mice's `chainVar`."""
        return {name: both[1] for name, both in self.imputations.named_moments.items()}

    @checked
    def fit(
        self,
        model: str | Callable[[pd.DataFrame], Any],
        family: str | None = None,
        *,
        subset: str | None = None,
    ) -> Fits:
        """Analyse each completed table, as mice's `with`. See docs/reference/pooling.md.

        Parameters
        ----------
        model : str or callable
            A formula as R writes it, such as "log(chl) ~ age * bmi + poly(x, 2)" or
            "Surv(time, died) ~ arm + strata(site)". Or a function of one completed table that
            returns `(estimates, variances)`, `(estimates, variances, df)`, or a fitted model of
            statsmodels or lifelines. The variances may be a covariance matrix.
        family : {"gaussian", "binomial", "poisson", "cox"}, optional
            By default "cox" for `Surv`, "binomial" for a condition or a factor with two levels,
            and otherwise "gaussian". "linear" and "logistic" are understood too.
        subset : str, optional
            A condition, such as "age >= 18", that picks the rows of each completed table.

        Returns
        -------
        Fits
            With `pool()`, the tests `d1()` and `d3()`, and `r_squared()`.

        Examples
        --------
        >>> imputed = pybridge.impute(pybridge.data("actg175"), m=3, iterations=2, seed=1)
        >>> imputed.fit("cd496 ~ cd40").pool().to_frame().term.tolist()
        ['(Intercept)', 'cd40']
        >>> def mean(table):
        ...     return table.cd496.mean(), table.cd496.var() / len(table)
        >>> len(imputed.fit(mean).pool().to_frame())
        1
        """
        imputations = self.imputations
        unmixed = tuple(mixing_notes(self.chain_means))
        if isinstance(model, str):
            schema = self.source.schema if isinstance(self.source, Trial) else None
            formula = ModelFormula(model, family, subset, imputations.data.columns, schema)
            fitted = Fits.of(formula, imputations, self.engine)
            return replace(fitted, notes=unmixed + fitted.notes)
        if family is not None or subset is not None:
            raise InputError("`family` and `subset` go with a formula, not with a function.")
        results, fits = [], []
        for number in range(1, imputations.m + 1):
            results.append(model(self.table(number)))
            fits.append(outside_fit(results[-1]))
        title = f"The function {getattr(model, '__name__', type(model).__name__)}"
        return Fits(title, same_terms(fits), imputations, self.engine, None, results, unmixed)

    def check(self) -> ImputationCheck:
        """Check the chains' convergence. See docs/reference/convergence.md.

        Returns
        -------
        ImputationCheck
            R-hat and a verdict per variable. Its `save("check.html")` writes a page of trace plots,
            observed beside imputed values, the missing-data pattern, and influx and outflux.

        Examples
        --------
        >>> imputed = pybridge.impute(pybridge.data("actg175"), m=3, iterations=5, seed=1)
        >>> imputed.check().save("check.html")
        """
        return ImputationCheck(self.imputations, self.headline(), self.notes, self.source.sources)
