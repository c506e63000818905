"""ANCOVA at each visit after reference-based imputation, with each kind of variance.

Conditional means with the jackknife or the bootstrap follow Wolbers et al. (2022), and random
imputations are pooled by Rubin's rules.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.longitudinal import draws
from pybridge.analysis.longitudinal.mmrm import described
from pybridge.analysis.longitudinal.model import RepeatedMeasures
from pybridge.analysis.longitudinal.patterns import CrossProducts, batches
from pybridge.analysis.longitudinal.reference_based import ReferenceBasedModel
from pybridge.analysis.longitudinal.results import Figures, LongitudinalResult, tabulate
from pybridge.base.errors import MethodError
from pybridge.base.matrices import not_aliased
from pybridge.base.seeds import derive
from pybridge.imputation.rubins_rules import pool

AT_RANDOM = ("rubin", "bayes")  # the kinds of inference that impute at random
_DRAWS = 1000
_RIDGE = 1e-12  # lets a resample lack a covariate's level
_VARIANCES = {
    "jackknife": ("jackknife, frequentist", "conditional means, refitted without each person"),
    "bootstrap": ("bootstrap, frequentist", "conditional means, refitted to {:,} resamples"),
    "anchored": (
        "jackknife, information-anchored",
        "conditional means, with each departure from MAR held fixed",
    ),
    "rubin": ("Rubin's rules, information-anchored", "{:,} approximate Bayesian imputations"),
    "bayes": ("Rubin's rules, information-anchored", "{:,} Bayesian imputations"),
}


def number_of_draws(measures: RepeatedMeasures, inference: str) -> int:
    """The random imputations, or the bootstrap's resamples."""
    options = measures.context.options
    return options.draws or (options.m if inference in AT_RANDOM else None) or _DRAWS


def variance_in_words(imputation: ReferenceBasedModel, inference: str) -> tuple[str, str]:
    """The variance's name, and a sentence on how it was found."""
    name, how = _VARIANCES[inference]
    how = how.format(number_of_draws(imputation.measures, inference))
    return name, f"{name}. It is from {how}, under an MMRM with {described(imputation.model)}"


def random_imputations(imputation: ReferenceBasedModel, inference: str) -> Iterator[np.ndarray]:
    """Batches of completed outcomes, (draws, people, visits), each with parameters of its own."""
    measures = imputation.measures
    rng = np.random.default_rng(derive(measures.context.seed, "reference-based"))
    source = draws.posterior if inference == "bayes" else draws.bootstrap
    for beta, covariances, _ in source(imputation.model, number_of_draws(measures, inference), rng):
        for some in batches(len(beta), measures.y.size // 4 + 1):
            yield imputation.completed(beta[some], covariances[some], rng)


@dataclass(frozen=True)
class _Replicates:
    """LS means, (arms, columns), of the trial and of each resample or imputation.

    The columns are the visits, and then the primary outcome's change per unit of δ in control and
    elsewhere. An ANCOVA is linear in its outcome, so any average and any δ is a sum of them.
    """

    inference: str
    means: np.ndarray  # with the replicates first
    whole: np.ndarray | None = None  # of conditional means
    unscaled: np.ndarray | None = None  # under Rubin's rules: the LS means' covariance over σ²
    residual: np.ndarray | None = None  # the columns' mean residual covariance
    residual_df: int = 0

    def figures(self, by_arm: np.ndarray, by_column: np.ndarray) -> Figures:
        """Inference on these weighted sums of arms and of columns."""
        count, (arms, columns) = len(self.means), self.means.shape[1:]
        by_column = np.pad(by_column, ((0, 0), (0, columns - by_column.shape[1])))
        weights = np.kron(by_arm, by_column).T
        values, shape = self.means.reshape(count, arms * columns) @ weights, (len(by_arm), -1)
        if self.whole is not None:
            spread = values.var(axis=0, ddof=1)
            spread *= 1 if self.inference == "bootstrap" else (count - 1) ** 2 / count
            estimate = (self.whole.ravel() @ weights).reshape(shape)
            return Figures(estimate, np.sqrt(spread).reshape(shape), np.full_like(estimate, np.inf))
        within = np.kron(
            (by_arm @ self.unscaled * by_arm).sum(axis=1),
            (by_column @ self.residual * by_column).sum(axis=1),
        )
        complete = self.residual_df
        pooled = pool(values, np.broadcast_to(within, values.shape), complete)
        nothing_imputed = pooled.mc_error < 1e-12 * np.sqrt(within)
        df = np.where(nothing_imputed, complete * (complete + 1) / (complete + 3), pooled.df)
        parts = (pooled.estimate, pooled.variance**0.5, df, pooled.missing_information)
        return Figures(*(part.reshape(shape) for part in (*parts, pooled.mc_error)))


class _Ancova:
    """The regression of each column of outcomes on the arms and the covariates."""

    def __init__(self, imputation: ReferenceBasedModel) -> None:
        self.imputation, measures = imputation, imputation.measures
        self.arms, self.ls_weights = len(measures.arms), measures.context.options.ls_weights
        x = np.column_stack([np.ones(len(measures.y)), measures.in_arm[:, 1:], measures.covariates])
        kept = not_aliased(gram := x.T @ x, 1e-9 * gram.diagonal())
        self.x, self.residual_df = x[:, kept], len(x) - int(kept.sum())
        if self.residual_df < 1:
            raise MethodError("There are too few people for the model. Adjust for fewer columns.")
        self.ridge = np.diag(_RIDGE * gram.diagonal()[kept] * (np.arange(kept.sum()) >= self.arms))
        self.equal = measures.reference_covariates("equal", np.ones(len(x)))[kept[self.arms :]]
        levels = np.array([term.level is not None for term in measures.terms], bool)
        self.levelled = levels[kept[self.arms :]] & (self.ls_weights == "equal")
        share = imputation.imputed @ measures.primary
        self.shifts = np.column_stack([share * (measures.arm == 0), share * (measures.arm > 0)])

    def _rows(self, gram: np.ndarray) -> np.ndarray:
        """The LS means' design rows in each resample: (batch, arms, terms)."""
        rows = np.repeat(gram[:, :1] / gram[:, :1, :1], self.arms, axis=1)
        rows[:, :, 1 : self.arms] = np.eye(self.arms)[:, 1:]
        rows[:, :, self.arms :] = np.where(self.levelled, self.equal, rows[:, :, self.arms :])
        return rows

    def conditional_means(self, inference: str) -> _Replicates:
        """Impute and analyse the trial, and then each resample."""
        imputation, measures, terms = self.imputation, self.imputation.measures, self.x.shape[1]
        offset = imputation.offset
        if inference == "anchored":
            stated, imputation = imputation, ReferenceBasedModel(measures, "mar")
            own, at_random = (one.completed(*_fitted(one)[:2])[0] for one in (stated, imputation))
            offset = own - at_random + imputation.offset
        fixed = np.column_stack([self.x, offset, self.shifts])
        others = CrossProducts(self.x, fixed, np.zeros(len(fixed), int), 1)
        products, visits = imputation.products_with(self.x), offset.shape[1]

        def ls_means(fitted: draws.Parameters) -> np.ndarray:
            sums = others.of(fitted.resamples)[:, 0]
            gram, right = sums[:, :, :terms], sums[:, :, terms:].copy()
            right[:, :, :visits] += imputation.completed_products(
                products, fitted.resamples, fitted.beta, fitted.covariances
            )
            return self._rows(gram) @ np.linalg.solve(gram + self.ridge, right)

        if inference == "bootstrap":
            rng = np.random.default_rng(derive(measures.context.seed, "reference-based"))
            refits = draws.bootstrap(imputation.model, number_of_draws(measures, inference), rng)
        else:
            refits = draws.jackknife(imputation.model)
        means = np.concatenate(list(map(ls_means, refits)))
        return _Replicates(inference, means, ls_means(_fitted(imputation))[0])

    def at_random(self, inference: str) -> _Replicates:
        """Analyse each random imputation."""
        x, gram = self.x, self.x.T @ self.x
        inverse, rows = np.linalg.inv(gram), self._rows(gram[None])[0]
        means, squares = [], 0
        for y in random_imputations(self.imputation, inference):
            y = np.concatenate([y, np.broadcast_to(self.shifts, (len(y), len(x), 2))], axis=2)
            coefficients = inverse @ x.T @ y
            residuals = (y - x @ coefficients).reshape(-1, y.shape[2])
            means.append(rows @ coefficients)
            squares += residuals.T @ residuals
        every, df = np.concatenate(means), self.residual_df
        residual = np.asarray(squares) / (len(every) * df)
        return _Replicates(inference, every, None, rows @ inverse @ rows.T, residual, df)


def _fitted(imputation: ReferenceBasedModel) -> draws.Parameters:
    fit = imputation.model.fit
    return draws.Parameters(fit.beta[None], fit.covariances[None])


def impute_and_analyse(measures: RepeatedMeasures, method: str) -> LongitudinalResult:
    """LS means and their differences at every visit, under a method of imputation."""
    inference = measures.context.options.inference or "jackknife"
    imputation = ReferenceBasedModel(measures, method)
    ancova, model, random = _Ancova(imputation), imputation.model, inference in AT_RANDOM
    found = ancova.at_random(inference) if random else ancova.conditional_means(inference)
    labels, people, by_arm = measures.arm_labels, len(measures.y), np.eye(len(measures.arms))

    def shifted(in_control: float, elsewhere: float) -> list[EffectEstimate]:
        columns = np.append(measures.primary, [in_control, elsewhere])[None]
        return found.figures(by_arm[1:] - by_arm[0], columns).records(labels[1:], [""], people)

    observed = measures.in_arm.T.astype(int) @ ~imputation.imputed
    return LongitudinalResult(
        *tabulate(found.figures, labels, measures.visits, measures.primary, observed, people),
        ancova.ls_weights or "standardized",
        *variance_in_words(imputation, inference),
        model.fit.structure.name,
        measures.visits,
        model.covariances,
        model.fit.deviance,
        draws=len(found.means) if random else 1,
        shifted=shifted,
    )
