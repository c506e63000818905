"""`MiceImputer`: chained equations as a scikit-learn transformer."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from pybridge.api.impute import impute
from pybridge.imputation.imputers import Imputers

_SEEDS = 2**31 - 1


class MiceImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Imputation by chained equations, for a scikit-learn pipeline.

    See docs/reference/scikit-learn.md.

    `fit` runs one chain on the training rows. `transform` draws each row's missing values from that
    chain's models, so a row's result does not depend on the rows that come with it.

    Parameters
    ----------
    iterations : int, default 5
        Passes over the incomplete columns, in `fit` and in `transform`.
    imputers : str or dict, optional
        The imputation method, for all columns or by column, as in `impute`.
    predictors : str, dict or DataFrame, optional
        Each column's predictors, or "quickpred", as in `impute`. By default all the others.
    bounds : dict, optional
        The lowest and highest value that a column may be given.
    donors : int, default 5
        The number of nearest donors that predictive mean matching draws from.
    random_state : int or numpy.random.RandomState, optional
        The seed. By default each `fit` draws one.

    Attributes
    ----------
    imputed_ : Imputed
        The imputation of the training rows, with its `notes` and `check()`.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> train = pybridge.data("actg175").to_frame()[["age", "cd40", "cd496"]]
    >>> imputer = pybridge.MiceImputer(random_state=1).set_output(transform="pandas").fit(train)
    >>> new = pd.DataFrame({"age": [40], "cd40": [np.nan], "cd496": [300]})
    >>> bool(imputer.transform(new).notna().all(axis=None))
    True
    """

    def __init__(
        self,
        *,
        iterations: int = 5,
        imputers: Imputers = None,
        predictors: str | Mapping[str, Sequence[str]] | pd.DataFrame | None = None,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        donors: int = 5,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.iterations = iterations
        self.imputers = imputers
        self.predictors = predictors
        self.bounds = bounds
        self.donors = donors
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the imputation models.

        Parameters
        ----------
        X : array-like or DataFrame
            The training rows. A DataFrame may hold text, categories and dates.
        y : ignored
            It is unknown for new rows, so it predicts nothing.
        """
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(_SEEDS)
        self.imputed_ = impute(
            self._frame(X, reset=True),
            m=1,
            iterations=self.iterations,
            imputers=self.imputers,
            predictors=self.predictors,
            bounds=self.bounds,
            donors=self.donors,
            seed=int(seed),
        )
        return self

    def transform(self, X: Any) -> np.ndarray | pd.DataFrame:
        """Fill the missing values of any rows.

        Parameters
        ----------
        X : array-like or DataFrame
            With the training rows' columns.

        Returns
        -------
        numpy.ndarray or pandas.DataFrame
            An array of floats if every column is a number. Otherwise a DataFrame, which keeps its
            index and categories.
        """
        check_is_fitted(self)
        filled = self.imputed_.impute_new(self._frame(X, reset=False)).table(1)
        numeric = all(dtype.kind in "iuf" for dtype in self.imputed_.original.dtypes)
        return filled.to_numpy(float, na_value=np.nan) if numeric else filled

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """The rows, with the training columns' names: x0, x1, ... where they had none."""
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = pd.DataFrame(validate_data(self, X, reset=reset, ensure_all_finite="allow-nan"))
        names = getattr(self, "feature_names_in_", [f"x{k}" for k in range(X.shape[1])])
        return X.set_axis(names, axis=1)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "imputed_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
