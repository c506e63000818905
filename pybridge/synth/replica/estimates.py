"""Effects that a replica matches by an estimator of `estimate`, such as the MMRM.

The estimator's influence function in the pool says which exchanges move the effect. The estimator
itself, run on the people chosen, says how far is left to go.
"""

import dataclasses
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from pybridge.analysis.analyse import AnalysisResult, analyse
from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.estimators import ESTIMATORS, choose_estimator
from pybridge.analysis.longitudinal.model import RepeatedMeasures
from pybridge.analysis.longitudinal.series import series_of
from pybridge.analysis.missing_data import complete_cases
from pybridge.base.documents import Document
from pybridge.base.errors import MethodError
from pybridge.base.matrices import solve_scaled
from pybridge.engines import get_engine
from pybridge.trial.clusters import independent
from pybridge.trial.estimand import NO_ESTIMAND
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial


class MatchedEstimator(Document):
    """A bundled estimator with its options, on the values that were observed."""

    estimator: str
    missing: str
    outcome: str | None
    adjust: tuple[str, ...]
    visits: tuple[str, ...] = ()
    exposure: str | None = None
    stratify: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.estimator not in ESTIMATORS.bundled or self.missing not in (
            "mar",
            "complete_cases",
        ):
            raise ValueError("Expected a bundled estimator")

    @classmethod
    def of(cls, options: AnalysisOptions) -> "MatchedEstimator":
        """The part of these options that is stored."""
        return cls(**{key: getattr(options, key) for key in cls.__struct_fields__})

    @property
    def weighable(self) -> bool:
        """Whether its estimator takes weights."""
        return "ipw" not in ESTIMATORS[self.estimator].refused_methods

    def _context(self, schema: Schema, values: np.ndarray) -> AnalysisContext:
        stated = {key: getattr(self, key) for key in self.__struct_fields__}
        options = AnalysisOptions(**stated, variance="sandwich")  # an MMRM's cheapest
        trial = Trial.from_values(replace(independent(schema), estimand=NO_ESTIMAND), values)
        return AnalysisContext(trial, options, get_engine("python"), 0)

    def _result(self, context: AnalysisContext) -> AnalysisResult:
        result = analyse(context.trial, context.options, context.engine, 0)
        if len(result.estimates) < len(context.arm_labels) - 1:
            raise MethodError("An arm has nobody.")
        return result

    def beyond_complete_cases(self, schema: Schema, values: np.ndarray) -> int:
        """The people whom it uses although they lack the outcome or a covariate."""
        if self.missing == "complete_cases":
            return 0
        context = self._context(schema, values)
        followed = ~np.isnan(values[:, series_of(context)]).all(axis=1)
        return int((followed & np.isnan(values[:, context.model_variables]).any(axis=1)).sum())

    def effects(self, schema: Schema, values: np.ndarray) -> np.ndarray:
        """The estimate and its standard error, per active arm; NaN where the table has none."""
        with suppress(MethodError):
            found = self._result(self._context(schema, values)).estimates
            return np.array([[one.estimate, one.standard_error] for one in found])
        return np.full((len(schema.variables[schema.arm].levels) - 1, 2), np.nan)

    def influence(
        self, schema: Schema, values: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """(active arms, people), with a mean of about 0. It is all 0 where there is none.

        An estimator that is `weighable` can take it about a weighted sample.
        """
        context = self._context(schema, values)
        found = np.zeros((len(values), len(context.arm_labels) - 1))
        with suppress(MethodError):
            if self.missing == "mar":
                mixed, measures = self._result(context).longitudinal, RepeatedMeasures(context)
                assert mixed is not None
                found[measures.rows] = _gls_influence(measures, mixed.covariances["all"])
            else:  # as clusters of one, which the estimators give the influence of
                (sample,) = complete_cases(context)
                alone = dataclasses.replace(sample, clusters=np.arange(len(values)))
                alone = alone if weights is None else alone.weighted(weights[sample.rows])
                own = choose_estimator(context)[1].prepare(context)(alone).by_cluster
                found = own if own is not None and own.shape == found.shape else found
        return np.nan_to_num(found.T) * (
            len(values) if weights is None else weights.sum() / weights
        )


def _gls_influence(measures: RepeatedMeasures, covariance: np.ndarray) -> np.ndarray:
    """Each person's influence on the primary effects of an MMRM with all terms by visit."""
    x = np.column_stack([np.ones(len(measures.y)), measures.in_arm[:, 1:], measures.covariates])
    seen, y = ~np.isnan(measures.y), np.nan_to_num(measures.y)
    patterns, codes = np.unique(seen, axis=0, return_inverse=True)
    groups = [np.flatnonzero(codes.ravel() == k) for k in range(len(patterns))]
    both = patterns[:, :, None] & patterns[:, None, :]
    precisions = both * np.linalg.inv(np.where(both, covariance, np.eye(len(covariance))))
    pairs = list(zip(groups, precisions, strict=True))
    information = np.zeros((len(covariance) * x.shape[1],) * 2)
    for rows, a in pairs:
        information += np.kron(a, x[rows].T @ x[rows])

    def weighted(cells: np.ndarray) -> np.ndarray:
        cells = cells.copy()
        for rows, a in pairs:
            cells[rows] = cells[rows] @ a
        return cells

    shape = len(covariance), x.shape[1]
    beta = solve_scaled(information, (weighted(y).T @ x).ravel()).reshape(shape)
    contrasts = np.kron(measures.primary[:, None], np.eye(x.shape[1])[:, 1 : len(measures.arms)])
    directions = solve_scaled(information, contrasts).reshape(*shape, -1)
    return np.einsum("iv,ivk->ik", weighted(y - x @ beta.T), np.tensordot(x, directions, (1, 1)))
