"""The performance measures of Morris, White and Crowther (2019), with their Monte Carlo errors."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from pybridge.analysis.estimates import Z
from pybridge.base.errors import InputError, choose
from pybridge.study.summaries import StudyResults

KEYS = ["scenario", "method", "estimator", "estimand"]
# Each measure's column, and its name in words. Those marked % are in percent.
LABELS = {
    "bias": "Bias",
    "relative_bias": "Relative bias, %",
    "empirical_se": "Empirical SE",
    "relative_precision": "Relative precision, %",
    "mse": "MSE",
    "rmse": "RMSE",
    "model_se": "Model SE",
    "relative_error_model_se": "Error of model SE, %",
    "coverage": "Coverage",
    "bias_eliminated_coverage": "Bias-eliminated coverage",
    "power": "Power",
}
PROPORTIONS = ("coverage", "bias_eliminated_coverage", "power")
MCSE = "_mcse"  # the suffix of a measure's Monte Carlo standard error
MOST_INTERVALS = 200  # in a zip plot's panel
_STORED = ("estimate", "standard_error", "lower", "upper", "bias", "coverage", "rejection")


class Cell(NamedTuple):
    """One method's estimates of one estimand in one scenario."""

    scenario: str
    method: str
    estimator: str
    estimand: str


class ReplicateEstimates(NamedTuple):
    """A cell's results. Each array has a place per replicate, and NaN where there is no value."""

    truth: float
    estimate: np.ndarray
    standard_error: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    covered: np.ndarray
    rejected: np.ndarray
    normal_limits: bool = False  # none were stored, so they are the estimate ± 1.96 SE

    @classmethod
    def from_scores(cls, scores: Mapping[str, np.ndarray]) -> "ReplicateEstimates":
        """From the stored scores, by metric. Release 0.1.0 stored no limits."""
        estimate = scores["estimate"]
        error, bias, covered, rejected = (
            scores.get(name, np.full_like(estimate, np.nan))
            for name in ("standard_error", "bias", "coverage", "rejection")
        )
        known = np.flatnonzero(np.isfinite(bias))
        truth = np.nan
        if len(known):  # the smallest error loses the fewest digits
            at = known[np.abs(bias[known]).argmin()]
            truth = float(f"{estimate[at] - bias[at]:.13g}")
        lower = scores.get("lower", estimate - Z * error)
        upper = scores.get("upper", estimate + Z * error)
        normal = "lower" not in scores and "standard_error" in scores
        return cls(truth, estimate, error, lower, upper, covered, rejected, normal)


def replicate_estimates(results: StudyResults) -> dict[Cell, ReplicateEstimates]:
    """Every cell with estimates, in the study's order."""
    keys, values = results.matrix(_STORED)
    scores: dict[Cell, dict[str, np.ndarray]] = {}
    for (scenario, method, estimator, metric, estimand), row in zip(
        keys.itertuples(index=False, name=None), values, strict=True
    ):
        scores.setdefault(Cell(scenario, method, estimator, estimand), {})[metric] = row
    listed = zip(results.cells.scenario, results.cells.method, strict=True)
    place = {pair: k for k, pair in enumerate(listed)}
    return {
        cell: ReplicateEstimates.from_scores(scores[cell])
        for cell in sorted(scores, key=lambda cell: (place[cell[:2]], cell[2:]))
        if "estimate" in scores[cell]
    }


def performance_table(
    results: StudyResults,
    estimates: Mapping[Cell, ReplicateEstimates],
    reference: str | None = None,
) -> pd.DataFrame:
    """A row per cell. Precision is relative to `reference`, by default a scenario's first method.

    A method that failed in every replicate keeps a row, so that it cannot be overlooked.
    """
    if reference is not None:
        choose("method", reference, dict.fromkeys(results.cells.method))
    if not estimates and not (results.cells.failed == results.cells.replicates).all():
        raise InputError(
            f"A {results.manifest.kind} study has no estimates of a known truth. "
            "`.to_frame()` gives its measures."
        )
    first: dict[str, str] = {}
    rows = []
    for cell, own in estimates.items():
        against = cell._replace(method=reference or first.setdefault(cell.scenario, cell.method))
        rows.append([*cell, own.truth, len(_known(own.estimate))])
        for pair in measures(own, estimates.get(against)).values():
            rows[-1] += pair
    columns = [name + suffix for name in LABELS for suffix in ("", MCSE)]
    table = pd.DataFrame(rows, columns=[*KEYS, "truth", "estimates", *columns])
    table = results.cells.drop(columns="seconds").merge(table, "left", ["scenario", "method"])
    table = table[table.estimates.notna() | (table.failed == table.replicates)]
    table = table.astype(dict.fromkeys(["truth", "estimates", *columns], float))
    table[KEYS] = table[KEYS].astype(str).where(table[KEYS].notna(), "")
    table["failed"] = table.replicates - table.pop("estimates").fillna(0).astype(int)
    return table[[*KEYS, "replicates", "failed", "truth", *columns]].reset_index(drop=True)


def with_factors(table: pd.DataFrame, factors: pd.DataFrame) -> pd.DataFrame:
    """The table for users: with the scenarios' factors, and without the keys that are empty.

    A factor that is named like one of its columns gets the suffix "_level".
    """
    table = table.drop(columns=[key for key in KEYS[2:] if not table[key].any()])
    factors = factors.rename(columns=lambda name: name + "_level" * (name in table))
    levels = factors.loc[table.scenario].set_axis(table.index)
    return pd.concat([table.iloc[:, :1], levels, table.iloc[:, 1:]], axis=1)


def measures(
    own: ReplicateEstimates, reference: ReplicateEstimates | None
) -> dict[str, tuple[float, float]]:
    """Each measure and its Monte Carlo SE, from the replicates that have all that it needs."""
    with np.errstate(all="ignore"):
        found = {name: (float(a), float(b)) for name, a, b in _measures(own, reference)}
    return {name: found.get(name, (np.nan, np.nan)) for name in LABELS}


def _measures(
    own: ReplicateEstimates, reference: ReplicateEstimates | None
) -> Iterator[tuple[str, float, float]]:
    estimate, truth = _known(own.estimate), own.truth
    bias, bias_error = _mean(estimate - truth)
    yield "bias", bias, bias_error
    if truth:
        yield "relative_bias", 100 * bias / truth, 100 * bias_error / abs(truth)
    spread = _sd(estimate)
    yield "empirical_se", spread, spread / np.sqrt(2 * (len(estimate) - 1))
    if reference is not None:
        yield "relative_precision", *_relative_precision(own.estimate, reference.estimate)
    mse, mse_error = _mean((estimate - truth) ** 2)
    yield "mse", mse, mse_error
    yield "rmse", np.sqrt(mse), mse_error / (2 * np.sqrt(mse))

    has_error = ~np.isnan(own.standard_error)
    variance, variance_error = _mean(own.standard_error[has_error] ** 2)
    model, model_error = np.sqrt(variance), variance_error / (2 * np.sqrt(variance))
    yield "model_se", model, model_error
    if (spread := _sd(own.estimate[has_error])) > 0:
        relative = np.sqrt((model_error / model) ** 2 + 1 / (2 * (has_error.sum() - 1)))
        yield "relative_error_model_se", 100 * (model / spread - 1), 100 * model / spread * relative

    bounded = own.lower <= own.upper
    centre = _mean(own.estimate[bounded])[0]
    yield "coverage", *_share(_known(own.covered))
    yield (
        "bias_eliminated_coverage",
        *_share((own.lower[bounded] <= centre) & (centre <= own.upper[bounded])),
    )
    yield "power", *_share(_known(own.rejected))


def _relative_precision(own: np.ndarray, reference: np.ndarray) -> tuple[float, float]:
    """The percent gain in precision, in the replicates where both methods gave an estimate."""
    both = ~np.isnan(own + reference)
    own, reference = own[both], reference[both]
    if not (_sd(own) > 0 and _sd(reference) > 0):
        return np.nan, np.nan
    if np.array_equal(own, reference):
        return 0.0, 0.0
    ratio, correlation = (_sd(reference) / _sd(own)) ** 2, np.corrcoef(own, reference)[0, 1]
    unexplained = round(1 - correlation**2, 14)
    if len(own) == 2:  # two pairs always lie on a line, which says nothing of the error
        unexplained = np.nan
    return 100 * (ratio - 1), 200 * ratio * np.sqrt(unexplained / (len(own) - 1))


def replicates_needed(table: pd.DataFrame, measure: str, mc_error: float) -> pd.Series:
    """Per row of a performance table, the replicates that bring a Monte Carlo SE to `mc_error`.

    Every such error falls as the root of the replicates. A share of 0 or 1 shows no error, and is
    replaced by Laplace's rule of succession.
    """
    choose("measure", measure, LABELS)
    if not 0 < mc_error < np.inf:
        raise InputError(f"The wanted Monte Carlo error must be above 0, not {mc_error}.")
    variance = table[measure + MCSE] ** 2
    if measure in PROPORTIONS:
        n = table.replicates - table.failed
        variance = variance.mask(variance == 0, (n + 1) / (n + 2) ** 2 / n)
    return np.ceil((table.replicates * variance / mc_error**2).round(6)).clip(lower=2)


def zipped(own: ReplicateEstimates) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centiles and limits of evenly ranked intervals. Those that miss the truth come last.

    The distance is the truth's from an interval's middle, in half-widths: |z| over its critical
    value for a Wald interval, and as meaningful for any other.
    """
    bounded = own.lower <= own.upper
    lower, upper = own.lower[bounded], own.upper[bounded]
    with np.errstate(all="ignore"):
        distance = np.nan_to_num(np.abs(lower + upper - 2 * own.truth) / (upper - lower))
    order = np.lexsort((distance, (own.truth < lower) | (upper < own.truth)))
    count = min(len(order), MOST_INTERVALS)
    ranks = ((np.arange(count) + 0.5) * len(order) / count).astype(int)
    return 100 * (ranks + 0.5) / len(order), lower[order[ranks]], upper[order[ranks]]


def _known(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def _sd(values: np.ndarray) -> float:
    if len(values) < 2:
        return np.nan
    return values.std(ddof=1) if np.ptp(values) else np.float64(0)


def _mean(values: np.ndarray) -> tuple[float, float]:
    return values.sum() / np.float64(len(values)), _sd(values) / np.sqrt(len(values))


def _share(hits: np.ndarray) -> tuple[float, float]:
    share = hits.sum() / np.float64(len(hits))
    return share, np.sqrt(share * (1 - share) / len(hits))
