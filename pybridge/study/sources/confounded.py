"""The simulated cohort of Choi, Dekkers and le Cessie (2019), with two confounders."""

from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial


@dataclass(frozen=True)
class ConfoundedCohort:
    """A source: two correlated normal confounders, a third of people treated, a normal outcome."""

    people: int
    effect: float
    fixed = False

    def draw(self, seed: int) -> Trial:
        """See `TableSource`."""
        rng = np.random.default_rng(seed)
        x1, rest, noise = rng.standard_normal((3, self.people))
        x2 = 0.5 * x1 + np.sqrt(0.75) * rest
        treated = rng.random(self.people) < expit(-0.8 + 0.5 * x1 + 0.5 * x2)
        y = x1 + x2 + self.effect * treated + noise
        return Trial.from_values(cohort_schema(), np.array([x1, x2, treated, y]).T)

    def identity(self) -> dict[str, Any]:
        """See `TableSource`."""
        return asdict(self)


@cache
def cohort_schema() -> Schema:
    """The variables of a `ConfoundedCohort`. The made-up values give them six decimals."""
    numbers = dict.fromkeys(["x1", "x2", "y"], (0.123456, 0.654321))
    return Trial(
        pd.DataFrame({"treated": [0, 1], **numbers})[["x1", "x2", "treated", "y"]],
        arm="treated",
        control=0,
        randomized=False,
        baseline=["x1", "x2"],
        outcome="y",
        columns={name: {"type": "continuous"} for name in numbers},
    ).schema
