"""How the parts of an analysis fit together.

A missing-data method turns a trial into analysis sets. An estimator fits each set, and gives an
`EffectEstimate` per arm, or per arm and visit. The method then combines the sets' estimates.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from pybridge.analysis.causal.propensity import PropensityGroups
from pybridge.analysis.causal.weight_diagnostics import WeightDiagnostics
from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.endpoints import EndpointKind
from pybridge.analysis.estimates import EffectEstimate, Measure
from pybridge.analysis.longitudinal.results import LongitudinalResult
from pybridge.analysis.pooling import pool_estimates
from pybridge.table.design import Term


@dataclass(frozen=True)
class AnalysisSet:
    """The people and values of one fit, once missing values have been dealt with."""

    rows: np.ndarray  # per person of the trial, whether they are in it
    values: np.ndarray  # (people, variables)
    arm: np.ndarray  # codes
    outcome: np.ndarray  # (1, people), or the time and the event
    covariates: np.ndarray  # the design matrix: (people, 1 + terms), with the intercept first
    terms: tuple[Term, ...]
    weights: np.ndarray | None = None
    # Of estimated weights: the score contributions of their models, (everyone in the trial, terms).
    scores: np.ndarray | None = None
    # Of calibrated weights, whose `scores` are the auxiliary variables: the augmentation terms.
    augmentation: np.ndarray | None = None
    clusters: np.ndarray | None = None  # if they were randomized: that of everyone in the trial
    # Per active arm. A method may supply them; otherwise the first estimator to need them does.
    propensity: dict[int, PropensityGroups] = field(default_factory=dict, init=False)

    @property
    def simple(self) -> bool:
        """Whether its people are unweighted and independent, so that a model's variance holds."""
        return self.weights is None and self.clusters is None

    @property
    def case_weights(self) -> np.ndarray:
        """Its weights, which are 1 if it has none."""
        return np.ones(len(self.arm)) if self.weights is None else self.weights

    def subset(self, kept: np.ndarray) -> "AnalysisSet":
        """Some of its people, by a mask over them."""
        rows = self.rows.copy()
        rows[self.rows] = kept
        return replace(
            self,
            rows=rows,
            values=self.values[kept],
            arm=self.arm[kept],
            outcome=self.outcome[:, kept],
            covariates=self.covariates[kept],
            weights=None if self.weights is None else self.weights[kept],
        )

    def weighted(self, weights: np.ndarray, scores: np.ndarray | None = None) -> "AnalysisSet":
        """The same people, with these weights."""
        return replace(self, weights=weights, scores=scores)


class EstimatorFit(NamedTuple):
    """What an estimator finds in one analysis set. Every set gives the same rows, in one order."""

    estimates: Sequence[EffectEstimate]  # `fit_and_pool` fills in their measure and people
    # Of an estimator that weights or matches, one per estimate. It is called only if wanted.
    diagnostics: Callable[[], Sequence[WeightDiagnostics]] = tuple
    # (clusters, estimates): each cluster's influence. Without it, clusters are jackknifed.
    by_cluster: np.ndarray | None = None
    risks: Sequence[EffectEstimate] = ()  # of a standardized estimator, in every arm


@dataclass(frozen=True)
class MissingDataMethod:
    """A way to get analysis sets from an incomplete trial, and one result from their estimates."""

    analysis_sets: Callable[[AnalysisContext], Iterable[AnalysisSet]]
    label: str
    assumes: str
    # From each set's estimates. A method with a variance of its own replaces Rubin's rules here.
    combine: Callable[[Sequence[Sequence[EffectEstimate]]], list[EffectEstimate]] = pool_estimates
    composite: bool = False  # a missing outcome counts as a result, and so changes the estimand
    # The whole analysis by the named estimator, in place of the sets; or None where it has none.
    whole: Callable[[AnalysisContext, str], LongitudinalResult | None] | None = None


@dataclass(frozen=True)
class Estimator:
    """A way to estimate effects from an analysis set."""

    # Called once per analysis, for the function that fits each set. It may keep what they share.
    prepare: Callable[[AnalysisContext], Callable[[AnalysisSet], EstimatorFit]]
    measures: Mapping[EndpointKind, Measure]  # what it estimates, on each kind that it takes
    label: str
    assumes: str
    variance: str = "the estimator's own"  # its name, among unweighted and independent people
    # By default, a small randomized trial goes without covariates that are optional.
    adjustment: Literal["optional", "required", "refused"] = "optional"
    own_methods: Mapping[str, MissingDataMethod] = field(default_factory=dict)  # added or adapted
    refused_methods: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()  # which of the options "exposure" and "stratify"
    time_varying: bool = False  # it takes a treatment that changes within people, and no other
    resamples: int | None = 0  # of the bootstrap by default; None where that is not valid
