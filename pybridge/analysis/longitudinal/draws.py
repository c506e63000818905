"""An imputation model's parameters in resamples of the people, or drawn from their posterior."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pybridge.analysis.covariates import choose_strata
from pybridge.analysis.longitudinal.fitting import refit
from pybridge.analysis.longitudinal.model import TrialModel
from pybridge.analysis.longitudinal.patterns import (
    Resamples,
    batches,
    conditional,
    distinct_rows,
    noise_factor,
)
from pybridge.base.errors import InputError, MethodError
from pybridge.base.progress import progress

_MOST_FAILED = 0.1  # of the bootstrap's fits, beyond which the rest would understate the spread
_CHAINS, _BURN_IN, _THINNING = 50, 50, 5
_SIMPLER = "Use a simpler covariance or fewer covariates, or the inference bayes."


class Parameters(NamedTuple):
    """A batch of the model's parameters."""

    beta: np.ndarray
    covariances: np.ndarray  # (batch, groups, visits, visits)
    resamples: Resamples | None = None  # to which they were fitted


def jackknife(model: TrialModel) -> Iterator[Parameters]:
    """The fit without each person in turn. None may fail."""
    people = len(model.seen)
    with progress("Jackknife", people) as advance:
        for without in batches(people, _cells(model)):
            resamples = Resamples(without=without)
            beta, covariances, worked = refit(model.fit, resamples, model.essential)
            if not worked.all():
                person = model.measures.person(without[worked.argmin()])
                raise MethodError(f"The model cannot be fitted without {person}. {_SIMPLER}")
            yield Parameters(beta, covariances, resamples)
            advance(len(without))


def bootstrap(model: TrialModel, count: int, rng: np.random.Generator) -> Iterator[Parameters]:
    """The fits to resamples within arm and strata. One that fails is counted, and drawn again."""
    measures, failed, people = model.measures, 0, len(model.seen)
    within = choose_strata(model.context.trial.schema, model.context.options.resample_within)
    strata = np.nan_to_num(measures.values[:, within], nan=-np.inf)
    _, stratum = distinct_rows(np.column_stack([measures.arm, strata]))
    order, sizes = np.argsort(stratum, kind="stable"), np.bincount(stratum)
    first, size = np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)
    with progress("Resampling", count) as advance:
        for wanted in map(len, batches(count, _cells(model) + people)):
            while wanted:
                drawn = order[first + (rng.random((wanted, people)) * size).astype(int)]
                drawn += people * np.arange(wanted)[:, None]
                weights = (
                    np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape) * 1.0
                )
                beta, covariances, ok = refit(
                    model.fit, Resamples(weights=weights), model.essential
                )
                wanted = int((~ok).sum())
                if (failed := failed + wanted) > max(_MOST_FAILED * count, 5):
                    raise MethodError(
                        f"The model cannot be fitted to over {_MOST_FAILED:.0%} of the resamples. "
                        + _SIMPLER
                    )
                if ok.any():
                    yield Parameters(beta[ok], covariances[ok], Resamples(weights=weights[ok]))
                advance(int(ok.sum()))
    if failed:
        model.context.note(f"{failed} of {count + failed} resamples had no fit, and were redrawn")


def posterior(model: TrialModel, count: int, rng: np.random.Generator) -> Iterator[Parameters]:
    """Draws by data augmentation (Tanner and Wong 1987), in parallel chains from the fit.

    The prior is flat on β. On each covariance it is inverse Wishart with visits + 2 degrees of
    freedom, whose mean is the fitted covariance.
    """
    fit, likelihood = model.fit, model.likelihood
    if fit.structure.name != "us":
        raise (InputError if not model.fell_back else MethodError)(
            "Bayesian imputation needs the unstructured covariance. Use the inference rubin."
        )
    rows, visits, mean = np.flatnonzero(model.seen.any(axis=1)), likelihood.visits, likelihood.mean
    chains = len(next(batches(min(count, _CHAINS), _cells(model) // 4)))
    members = [np.intersect1d(some, rows) for some in likelihood.products.members]
    df = visits + 2 + np.bincount(likelihood.group[rows])[:, None] - np.arange(visits)
    products, upper = np.repeat(fit.products, chains, axis=0), np.triu_indices(visits)
    covariances, y = np.repeat(fit.covariances[None], chains, axis=0), np.nan_to_num(likelihood.y)
    steps = _BURN_IN + _THINNING * ((count - 1) // chains) + 1
    with progress("Sampling", steps) as advance:
        for step in range(steps):
            at = likelihood.evaluate(fit.structure, covariances[:, :, *upper], products)
            normals = rng.standard_normal((*at.beta.shape, 1))
            beta = at.beta + (np.linalg.cholesky(at.phi) @ normals)[:, :, 0]
            if step >= _BURN_IN and (step - _BURN_IN) % _THINNING == 0:
                yield Parameters(beta[:count], covariances[:count])
                count -= chains
            by_pattern = covariances[:, likelihood.pattern_group]
            regression, spread = conditional(by_pattern, likelihood.observed)
            factor, slopes = noise_factor(spread, likelihood.observed), mean.slopes(beta)
            scale = np.repeat(fit.covariances[None], chains, axis=0)
            for k, some in enumerate(members):
                residuals = (y[some] - mean.features[some] @ slopes) @ regression[:, k]
                if not likelihood.observed[k].all():
                    residuals += rng.standard_normal(residuals.shape) @ factor[:, k]
                scale[:, likelihood.pattern_group[k]] += residuals.swapaxes(1, 2) @ residuals
            # Bartlett's decomposition, as SciPy draws for one scale matrix at a time.
            bartlett = np.tril(rng.standard_normal(scale.shape), -1)
            bartlett += np.sqrt(rng.chisquare(df, scale.shape[:-1]))[..., None] * np.eye(visits)
            root = np.linalg.solve(bartlett, np.linalg.cholesky(scale).swapaxes(2, 3))
            covariances = root.swapaxes(2, 3) @ root
            advance(1)


def _cells(model: TrialModel) -> int:
    """The size of the largest arrays of one refit."""
    likelihood = model.likelihood
    return max(
        model.fit.products.size, (likelihood.visits * max(likelihood.q, likelihood.visits)) ** 2
    )
