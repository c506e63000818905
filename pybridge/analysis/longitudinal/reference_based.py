"""Reference-based imputation (Carpenter, Roger and Kenward 2013), and retrieved dropouts.

An MMRM gives each person a mean and a covariance over all visits, as their event's assumption
has them. Missing values are then normal, given all of the person's observed ones.
"""

from typing import get_args

import numpy as np

from pybridge.analysis.longitudinal.events import AS_STATED, EventHistory, event_history
from pybridge.analysis.longitudinal.model import ExtraTerm, RepeatedMeasures, TrialModel
from pybridge.analysis.longitudinal.patterns import (
    CrossProducts,
    Resamples,
    conditional,
    distinct_rows,
    noise_factor,
)
from pybridge.base.errors import MethodError
from pybridge.base.words import counted
from pybridge.trial.estimand import Assumption

_MAR, _J2R, _CR, _CIR, _LMCF, _RETRIEVED, _RETRIEVED_BY_VISIT = range(7)
_CODES = {name: code for code, name in enumerate(get_args(Assumption))}


class ReferenceBasedModel:
    """Imputes under one assumption for every event, or under each reason's own.

    People are imputed by cell: those with the same visits, assumption and covariance.
    """

    def __init__(self, measures: RepeatedMeasures, method: str) -> None:
        self.measures, context = measures, measures.context
        history, positions, rows = event_history(context), measures.positions, measures.rows
        if unexplained := int(history.unexplained[rows].sum()):
            people = counted(unexplained, "person", "people")
            context.note(f"missing at random: {people} who left without a stated event")
        start, assumption, reference = _first_departure(measures, history, method)
        after = positions >= start[:, None]
        failed = positions >= history.ended_by("composite")[rows, None]
        y = np.where(failed, np.nan, measures.y)
        self.imputed, self.known = np.isnan(measures.y), np.nan_to_num(y)
        # What is added to the completed values: δ, and the values that count as failure.
        self.offset = np.where(failed, measures.y, 0)
        if method == AS_STATED:
            self.offset += self.imputed * _deltas(history, positions)[rows]

        retrieved = assumption >= _RETRIEVED
        since = np.maximum(positions - start[:, None] + 1, 0)
        extra = _off_treatment_terms(measures, since * retrieved[:, None], assumption)
        self.model = TrialModel(measures, np.where(after & ~retrieved[:, None], np.nan, y), extra)

        before = (~after).sum(axis=1)
        if (undefined := (assumption == _LMCF) & (before == 0)).any():
            people = counted(int(undefined.sum()), "person", "people")
            context.note(f"missing at random: {people} with no visit to carry forward")
        as_own = (reference == measures.arm) & (assumption != _LMCF)
        assumption = np.where(retrieved | undefined | as_own, _MAR, assumption)
        self._form_cells(~np.isnan(y), failed, assumption, before, reference)

    def _form_cells(
        self,
        seen: np.ndarray,
        failed: np.ndarray,
        assumption: np.ndarray,
        before: np.ndarray,
        reference: np.ndarray,
    ) -> None:
        model, visits = self.model, seen.shape[1]
        assumption = np.where(self.imputed.any(axis=1), assumption, _MAR)
        before = np.select([assumption == _MAR, assumption == _CR], [visits, 0], before)
        other = np.where(assumption == _MAR, model.group, reference * (model.likelihood.groups > 1))
        keys = np.column_stack([assumption, before, model.group, other, seen, failed.sum(axis=1)])
        first, self.cell = distinct_rows(keys)
        assumption, before, self.own_group, self.reference_group = keys[first, :4].T
        self.observed, self.kept = seen[first], ~failed[first, None, :]
        self.features = model.likelihood.mean.features
        self.reference_features = model.in_arms(self.features, reference)

        # A row of means in the person's own arm, times one matrix, plus a row of means in the
        # reference arm, times another, is the row of means to impute from.
        earlier = np.arange(visits) < before[:, None]
        carried = (np.arange(visits) == before[:, None] - 1)[:, :, None] & ~earlier[:, None, :]
        cir, lmcf, eye = (assumption == _CIR)[:, None, None], assumption == _LMCF, np.eye(visits)
        self.of_own = earlier[:, None, :] * eye + carried * (cir | lmcf[:, None, None])
        self.of_reference = (~earlier & ~lmcf[:, None])[:, None, :] * eye - carried * cir
        self.own_visits = earlier | lmcf[:, None]  # whose covariance is the person's own arm's

    def _conditional(self, covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`conditional` for each cell, whose covariance joins its own arm's to the reference's."""
        joined = covariances[:, self.own_group]
        if (self.own_group != self.reference_group).any():
            reference = covariances[:, self.reference_group]
            regression, _ = conditional(reference, self.own_visits)
            joined = reference + regression.swapaxes(2, 3) @ (joined - reference) @ regression
        return conditional(joined, self.observed)

    def _means(
        self, slopes: np.ndarray, regression: np.ndarray, inputs: np.ndarray, cells: slice
    ) -> np.ndarray:
        """The conditional means for rows of `inputs`: (batch, cells, rows, visits)."""
        q, slopes = slopes.shape[1], slopes[:, None]
        means = inputs[..., :q] @ slopes @ self.of_own[cells]
        means += inputs[..., q : 2 * q] @ slopes @ self.of_reference[cells]
        return (means + (inputs[..., 2 * q :] - means) @ regression[:, cells]) * self.kept[cells]

    @property
    def _inputs(self) -> np.ndarray:
        """What a person's conditional mean is linear in."""
        return np.column_stack([self.features, self.reference_features, self.known])

    def products_with(self, x: np.ndarray) -> CrossProducts:
        """What `completed_products` needs to know of a design."""
        return CrossProducts(x, self._inputs, self.cell, len(self.observed))

    def completed_products(
        self,
        products: CrossProducts,
        resamples: Resamples | None,
        beta: np.ndarray,
        covariances: np.ndarray,
    ) -> np.ndarray:
        """X'Y of each resample, completed by conditional means and without the `offset`.

        The means are linear in a person's inputs, so a cell's sums are imputed as a person is.
        """
        slopes = np.ascontiguousarray(self.model.likelihood.mean.slopes(beta))
        regression, _ = self._conditional(covariances)
        return self._means(slopes, regression, products.of(resamples), slice(None)).sum(axis=1)

    def completed(
        self, beta: np.ndarray, covariances: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Everybody's outcomes under each set of parameters: at random, or as conditional means."""
        slopes = np.ascontiguousarray(self.model.likelihood.mean.slopes(beta))
        regression, spread = self._conditional(covariances)
        factor, inputs = noise_factor(spread, self.observed), self._inputs
        y = np.repeat(self.known[None], len(beta), axis=0)
        for k in np.flatnonzero((~self.observed & self.kept[:, 0]).any(axis=1)):
            rows, gaps = np.flatnonzero(self.cell == k), ~self.observed[k]
            filled = self._means(slopes, regression, inputs[rows], slice(k, k + 1))[:, 0]
            if rng is not None:
                normals = rng.standard_normal((*filled.shape[:2], gaps.sum()))
                filled += normals @ factor[:, k, gaps] * self.kept[k]
            y[:, rows] = filled
        return np.where(self.imputed, y, self.known) + self.offset


def _first_departure(
    measures: RepeatedMeasures, history: EventHistory, method: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each person's first event that is not imputed as MAR: its visit, assumption and reference."""
    codes = np.full(history.visit.shape, _CODES.get(method, _MAR))
    if method == AS_STATED:
        codes = np.vectorize(_CODES.get)(history.stated("impute"))
    policy = history.strategy == "treatment_policy"
    applies = policy | ((history.strategy == "hypothetical") & (codes < _RETRIEVED))
    start, event = history.first(applies & (codes != _MAR))
    labels, stated = measures.arm_labels, history.stated("reference")[event][measures.rows]
    reference = np.zeros(len(stated), int)
    for label in set(stated) - {None}:
        if label not in labels:
            raise MethodError(f"There is no estimate, as the reference arm {label!r} is empty.")
        reference[stated == label] = labels.index(label)
    assumption = np.where(start <= measures.positions[-1], codes[event], _MAR)
    return start[measures.rows], assumption[measures.rows], reference


def _deltas(history: EventHistory, positions: np.ndarray) -> np.ndarray:
    """The δ of each person's first event that has one, at each visit from then on."""
    deltas = history.stated("delta").astype(float)
    start, event = history.first(deltas != 0)
    since = np.maximum(positions - start[:, None] + 1, 0)
    accumulates = history.stated("accumulate")[event].astype(bool)
    return deltas[event][:, None] * np.where(accumulates[:, None], since, since > 0)


def _off_treatment_terms(
    measures: RepeatedMeasures, since: np.ndarray, assumption: np.ndarray
) -> list[ExtraTerm]:
    """By arm: the visits since the event, or an indicator of being past it at each visit."""
    if not since.any():
        return []
    terms, at_one = [], np.eye(since.shape[1])
    for label, in_arm in zip(measures.arm_labels, measures.in_arm.T, strict=True):
        counted_up = since * (in_arm & (assumption == _RETRIEVED))[:, None]
        terms.append(ExtraTerm(f"the visits since the event in arm {label!r}", counted_up))
        off = (since > 0) * (in_arm & (assumption == _RETRIEVED_BY_VISIT))[:, None]
        terms += [
            ExtraTerm(f"being off treatment in arm {label!r} at visit {visit}", off * marks)
            for visit, marks in zip(measures.visits, at_one, strict=True)
        ]
    return [term for term in terms if term.values.any()]
