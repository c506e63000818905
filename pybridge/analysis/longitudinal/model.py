"""The MMRM of a trial: its outcomes by visit, its design, and the first structure that fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.covariates import choose_covariates
from pybridge.analysis.longitudinal.covariance import FALLBACK_ORDER, LABELS, covariance_structure
from pybridge.analysis.longitudinal.fitting import ConvergenceError, MixedFit, fit_mmrm, uninformed
from pybridge.analysis.longitudinal.likelihood import MeanModel, MmrmLikelihood
from pybridge.analysis.longitudinal.series import (
    baseline_variable,
    check_scale,
    primary_visits,
    scores,
    series_of,
    visit_label,
)
from pybridge.base.errors import InputError, MethodError, listing
from pybridge.base.matrices import not_aliased
from pybridge.base.resources import require_memory
from pybridge.base.words import counted
from pybridge.table.design import design, main_effects

_ALIASED = 1e-9  # a term's residual sum of squares, as a share of its own
_MOST_UNSTRUCTURED = 1000  # covariance parameters, as of 44 visits
_FEWER = "Adjust for fewer columns, or let fewer vary by visit."


class RepeatedMeasures:
    """The outcomes, arms and covariates of the people for whom the primary outcome exists.

    Arms are counted from control, and covariates are centred. `values` are those of some people
    of the context's trial, by default all.
    """

    def __init__(self, context: AnalysisContext, values: np.ndarray | None = None) -> None:
        self.context, trial = context, context.trial
        schema, series = trial.schema, series_of(context)
        check_scale(context, series)
        primary = primary_visits(context, series)
        self.rows = ~trial.absent[:, primary].any(axis=1) & ~np.isnan(trial.values[:, schema.arm])
        self.values = trial.values[self.rows] if values is None else values
        self.arms = [schema.control, *context.arms]
        self.arm_labels = [context.arm_labels[k] for k in self.arms]
        self.in_arm = self.values[:, schema.arm, None] == self.arms
        self.arm = self.in_arm.argmax(axis=1)

        self.variables = [j for j in series if self._usable(j, j in primary)]
        self.visits = [visit_label(schema, j) for j in self.variables]
        self.positions = np.array([schema.visit_of(j) for j in self.variables])
        self.primary = np.array([j in primary for j in self.variables]) / len(primary)
        self.baseline = np.zeros((len(self.values), 1))  # what is subtracted from the scores
        if context.options.change:
            j = baseline_variable(context, series)
            self.baseline = self._filled(scores(schema, self.values, [j]), [j])
        self.y = scores(schema, self.values, self.variables) - self.baseline

        terms = main_effects(schema.variables, self.values, context.covariates)
        self.terms = [term for term in terms if not term.seen]
        self.owners = [term.variable for term in self.terms]
        cells = design(self.terms, self.values)[:, 1:]
        cells[np.isnan(self.values[:, self.owners])] = np.nan
        cells = self._filled(cells, self.owners)
        self.centres = cells.mean(axis=0)
        self.covariates = cells - self.centres
        context.note_pooled_levels()

    def _usable(self, j: int, primary: bool) -> bool:
        """Whether everybody can have a visit, and each arm has a value there."""
        context, name = self.context, self.context.trial.schema.variables[j].name
        seen = self.in_arm[~np.isnan(self.values[:, j])].any(axis=0)
        if not seen.all():
            lack = f"nobody in arm {self.arm_labels[seen.argmin()]!r} has"
            if primary:
                raise MethodError(f"There is no estimate, as {lack} {name!r}.")
            context.note(f"left out, as {lack} it; lags still count it", name)
        elif (context.trial.absent[:, j] & self.rows).any():
            context.note("left out, as it does not exist for everybody who is analysed", name)
            return False
        return bool(seen.all())

    def _filled(self, cells: np.ndarray, owners: Sequence[int]) -> np.ndarray:
        """Mean imputation of baseline values, pooled over the arms (White and Thompson 2005)."""
        empty = np.isnan(cells)
        if not empty.any():
            return cells
        for j in np.array(owners)[empty.any(axis=0)]:
            name = self.context.trial.schema.variables[j].name
            self.context.note("missing values are filled with the mean of all arms", name)
        return np.where(empty, np.nanmean(cells, axis=0), cells)

    def reference_covariates(self, weights: str, fitted: np.ndarray) -> np.ndarray:
        """The covariates at which LS means are taken. `fitted` counts each person's fitted rows."""
        if weights == "standardized":
            return np.zeros(len(self.terms))
        means = fitted @ self.covariates / fitted.sum()
        for k, term in enumerate(self.terms):
            if weights == "equal" and term.level is not None:
                means[k] = 1 / (self.owners.count(term.variable) + 1) - self.centres[k]
        return means

    def person(self, k: int) -> str:
        """The k-th person who is analysed, for an error message."""
        row, ids = int(np.flatnonzero(self.rows)[k]), self.context.trial.ids
        if ids is None:
            return f"person {row + 1} of the table"
        return ", ".join(f"{name} = {ids[name].iloc[row]}" for name in ids)


@dataclass(frozen=True)
class ExtraTerm:
    """A term of the mean that changes over a person's visits, such as the visits since an event."""

    name: str
    values: np.ndarray  # (people, visits)


class TrialModel:
    """The MMRM of `y`: visit, arm by visit, and covariates, by visit unless stated otherwise."""

    def __init__(
        self,
        measures: RepeatedMeasures,
        y: np.ndarray,
        extra: Sequence[ExtraTerm] = (),
        weights: np.ndarray | None = None,
    ) -> None:
        """`weights` are people's frequency weights."""
        self.measures, self.context, self.seen = measures, measures.context, ~np.isnan(y)
        mean, self.essential = self._mean_model(extra)
        by_arm = self.context.options.covariance_by_arm
        self.group = measures.arm if by_arm else np.zeros(len(y), int)
        self.likelihood = MmrmLikelihood(mean, y, self.group, self.context.options.reml)
        self.fit, self.fell_back = self._first_that_fits(weights)

    @cached_property
    def covariances(self) -> dict[str, np.ndarray]:
        """The fitted covariance of each arm, or one for "all"."""
        labels = self.measures.arm_labels if self.likelihood.groups > 1 else ["all"]
        return dict(zip(labels, self.fit.covariances, strict=True))

    def in_arms(self, features: np.ndarray, arm: np.ndarray) -> np.ndarray:
        """Rows of features, had their people been in these arms."""
        moved, count = features.copy(), len(self.measures.arms)
        moved[:, 1:count] = arm[:, None] == np.arange(1, count)
        return moved

    def _mean_model(self, extra: Sequence[ExtraTerm]) -> tuple[MeanModel, np.ndarray]:
        """The design without its aliased terms, and the coefficients that an effect rests on."""
        measures, context = self.measures, self.context
        visits, arms, by_visit = len(measures.visits), len(measures.arms), context.options.by_visit
        varying = context.covariates
        if by_visit is not True:
            varying = choose_covariates(context.trial.schema, by_visit)
        if strays := [j for j in varying if j not in context.covariates]:
            names = listing(context.trial.schema.names[j] for j in strays)
            raise InputError(f"{names} cannot vary by visit unless it is adjusted for.")
        at_one = np.eye(visits, dtype=int)
        columns, kinds = list(at_one - 1), [""] * visits
        for k, j in enumerate(measures.owners, arms):
            columns += [np.full(visits, k), *((k + 1) * at_one[1:] - 1 if j in varying else ())]
        kinds += [""] * (len(columns) - visits)
        for k in range(1, arms):  # after the covariates, so that it goes if they determine it
            columns += list((k + 1) * at_one - 1)
            kinds += [f"arm {measures.arm_labels[k]!r} at visit {v}" for v in measures.visits]
        features = [np.ones(len(measures.y)), *measures.in_arm.T[1:], *measures.covariates.T]
        for term in extra:
            used = term.values.any(axis=0)
            columns.append(np.where(used, len(features) + np.cumsum(used) - 1, -1))
            features += list(term.values.T[used])
            kinds.append(term.name)

        size = 32 * (visits * len(features)) ** 2 * min(visits**2, _MOST_UNSTRUCTURED)
        require_memory(size, f"An MMRM with {len(columns):,} coefficients", _FEWER)
        mean = MeanModel(np.column_stack(features), np.column_stack(columns))
        gram = mean.ordinary_gram(self.seen)
        kept, essential = not_aliased(gram, _ALIASED * gram.diagonal()), np.array(kinds) != ""
        if (lost := essential & ~kept).any():
            if (k := int(lost.argmax())) >= len(kinds) - len(extra):
                raise MethodError(
                    f"No observed value informs the term for {kinds[k]}. Too few dropouts were "
                    "retrieved: use a reference-based method, such as j2r."
                )
            raise MethodError(f"The effect of {kinds[k]} cannot be told from other terms. {_FEWER}")
        if not kept.all():
            context.note("left out terms that are constant, or that others determine")
        if self.seen.sum() <= kept.sum():
            raise MethodError(f"There are too few values for the model's terms. {_FEWER}")
        return MeanModel(mean.features, mean.index[:, kept]), np.flatnonzero(essential[kept])

    def _first_that_fits(self, weights: np.ndarray | None) -> tuple[MixedFit, bool]:
        likelihood, measures, failures = self.likelihood, self.measures, []
        if np.abs(likelihood.residuals).max() <= 1e-10 * np.nanmax(np.abs(likelihood.y)):
            raise MethodError(f"The model fits {self.context.endpoint.name!r} exactly. {_FEWER}")
        products = likelihood.products.total
        if weights is not None:
            products = likelihood.products.weighted(weights[None])
        pairs = likelihood.pair_counts(products)[0]
        for name in dict.fromkeys(self.context.options.covariance or FALLBACK_ORDER):
            try:
                visits = len(measures.visits)
                if (
                    name == "us"
                    and likelihood.groups * visits * (visits + 1) > 2 * _MOST_UNSTRUCTURED
                ):
                    raise ConvergenceError(f"it has over {_MOST_UNSTRUCTURED:,} parameters")
                structure = covariance_structure(name, measures.positions)
                if len(lacking := np.argwhere(uninformed(structure, pairs))):
                    j, k = np.argwhere(structure.support[lacking[0, 1]])[0]
                    raise ConvergenceError(
                        f"visits {measures.visits[j]} and {measures.visits[k]} are never "
                        "observed together"
                    )
                fit = fit_mmrm(likelihood, structure, products)
            except ConvergenceError as error:
                failures.append(f"the {LABELS[name]} covariance failed, as {error}")
                continue
            for failure in failures:
                self.context.note(failure)
            return fit, bool(failures)
        remedy = _FEWER
        if self.context.options.covariance:
            remedy = "List simpler structures to fall back on, as in us,toeph,ar1h,cs."
        others = f"; so did {counted(len(failures) - 1, 'other')}" if failures[1:] else ""
        raise MethodError(f"There is no estimate: {failures[0]}{others}. {remedy}")
