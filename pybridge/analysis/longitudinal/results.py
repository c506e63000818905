"""What a longitudinal analysis finds at each visit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pybridge.analysis.estimates import EffectEstimate

AVERAGE = "average"  # in place of a visit's label


class JointTest(NamedTuple):
    """The F test that no arm differs from control at any visit."""

    statistic: float
    numerator_df: int
    denominator_df: float
    p: float


@dataclass(frozen=True)
class LongitudinalResult:
    """The differences from control and the LS means, with the model and variance behind them."""

    primary: Sequence[EffectEstimate]  # one per active arm
    differences: Sequence[EffectEstimate]  # per active arm and visit, with any average last
    ls_means: Sequence[EffectEstimate]  # per arm and visit; `people` counts the observed values
    ls_weights: str
    variance: str  # its name
    variance_meaning: str  # a sentence
    structure: str
    visits: Sequence[str]
    covariances: dict[str, np.ndarray]  # by arm, or one for "all"
    deviance: float  # −2 log likelihood of the MMRM, or of the imputation model
    draws: int = 1  # random imputations
    joint_test: JointTest | None = None
    # Of an imputation: the primary effects with imputed values shifted in control, and elsewhere.
    shifted: Callable[[float, float], Sequence[EffectEstimate]] | None = None


class Figures(NamedTuple):
    """Estimates with their inference, each (arms, visits)."""

    estimate: np.ndarray
    standard_error: np.ndarray
    df: np.ndarray
    missing_information: np.ndarray | float = np.nan
    mc_error: np.ndarray | float = np.nan

    def records(
        self, arms: Sequence[str], visits: Sequence[str], people: np.ndarray | int
    ) -> list[EffectEstimate]:
        """A record per arm and visit."""
        cells = (np.full(self.estimate.shape, part).ravel().tolist() for part in (*self, people))
        labels = ((arm, visit) for arm in arms for visit in visits)
        return [
            EffectEstimate(
                arm, estimate, error, df, visit=visit, people=n, missing_information=f, mc_error=mc
            )
            for (arm, visit), estimate, error, df, f, mc, n in zip(labels, *cells, strict=True)
        ]


def tabulate(
    figures: Callable[[np.ndarray, np.ndarray], Figures],
    arms: Sequence[str],
    visits: Sequence[str],
    primary: np.ndarray,
    observed: np.ndarray,
    people: int,
) -> tuple[list[EffectEstimate], list[EffectEstimate], list[EffectEstimate]]:
    """The primary effects, the differences and the LS means of `LongitudinalResult`.

    `figures` takes rows of weights on the arms, and on the visits. `primary` is one of the latter,
    and `observed` counts values by arm and visit.
    """
    by_arm, by_visit, chosen = np.eye(len(arms)), np.eye(len(visits)), int(primary.argmax())
    if primary.max() < 1:
        by_visit, chosen, visits = np.vstack([by_visit, primary]), len(visits), [*visits, AVERAGE]
        observed = np.column_stack([observed, observed[:, primary > 0].max(axis=1)])
    differences = figures(by_arm[1:] - by_arm[0], by_visit).records(arms[1:], visits, people)
    means = figures(by_arm, by_visit).records(arms, visits, observed)
    return (
        [one._replace(visit="") for one in differences[chosen :: len(visits)]],
        differences,
        means,
    )
