"""A simulated trial of a progressive disease, in which every patient's counterfactuals are known.

Health decays exponentially at the patient's own rate, and treatment slows the decay. Four
measurements follow health, and the lower the last lung function, the likelier is dropout.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from pybridge.trial.trial import Trial

DAYS = (0, 30, 60, 90, 150, 210, 270, 360, 450, 500)
_STATIC = ["age", "bulbar", "duration", "site"]
_REPEATED = ["fvc", "marker", "item", "ventilation"]


@dataclass(frozen=True)
class Patients:
    """Simulated people: their table, and the truth behind it."""

    table: pd.DataFrame  # a row per visit attended
    health: np.ndarray  # at day 0
    rate: np.ndarray  # of decay over 500 days, untreated
    slowing: float

    def true_fvc(self, arm: int, days: Any) -> np.ndarray:
        """Everyone's FVC without noise on these days, were they in this arm."""
        decay = np.outer(self.rate * (1 - self.slowing * arm), np.asarray(days) / DAYS[-1])
        return 110 * self.health[:, None] * np.exp(-decay)

    @staticmethod
    def measure_fvc(truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What a visit would record of these true values."""
        return rng.normal(truth, 4).round(1)

    def trial(self) -> Trial:
        """The table with its spec."""
        return Trial(
            self.table,
            find_rules=False,
            id="patient",
            arm="arm",
            control=0,
            baseline=_STATIC + _REPEATED,
            visits=_REPEATED,
            long={"time": "day", "schedule": DAYS},
            columns={"item": {"type": "ordinal"}, "duration": {"type": "continuous"}},
        )


def simulate(people: int, slowing: float, seed: int) -> Patients:
    """A trial in which treatment takes the share `slowing` off the rate of decay."""
    rng, shape = np.random.default_rng(seed), (people, len(DAYS))
    arm, bulbar = (1 * (rng.random(people) < share) for share in (0.5, 0.22))
    age, lag = rng.normal(55, 11, people), rng.normal(0, 0.5, people)
    health = rng.normal(0.8 - 0.05 * bulbar, 0.1)
    rate = np.exp(rng.normal(-0.4 + 0.2 * (age - 55) / 11 + 0.3 * bulbar - 0.4 * lag, 0.3))
    trajectory = health[:, None] * np.exp(-np.outer(rate * (1 - slowing * arm), DAYS) / DAYS[-1])
    measured = np.array(
        [
            Patients.measure_fvc(110 * trajectory, rng),
            np.exp(rng.normal(4 - trajectory, 0.2)).round(2),
            np.digitize(rng.logistic(trajectory, 0.05), [0.2, 0.4, 0.6, 0.8]),
            rng.random(shape) < expit(2 - 8 * trajectory),
        ]
    )
    attended = _ampute(measured, rng)
    person, visit = np.nonzero(attended)
    static = {
        "patient": np.arange(1, people + 1),
        "arm": arm,
        "age": age.round(1),
        "bulbar": bulbar,
        "duration": (600 * np.exp(lag)).round(),
        "site": rng.choice(["A", "B", "C"], people, p=[0.5, 0.3, 0.2]),
    }
    table = pd.DataFrame({name: cells[person] for name, cells in static.items()})
    table = table.assign(
        day=np.take(DAYS, visit), **dict(zip(_REPEATED, measured[:, attended], strict=True))
    )
    return Patients(table, health, rate, slowing)


def _ampute(measured: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Empty a tenth of the cells after baseline, in place, and say who attended to each visit."""
    measured[:, :, 1:][rng.random(measured[:, :, 1:].shape) < 0.1] = np.nan
    attended, last = np.ones(measured.shape[1:], dtype=bool), measured[0, :, 0]
    for visit in range(1, len(DAYS)):
        stays = rng.random(len(last)) >= expit(-3 - 0.04 * (last - 70))
        attended[:, visit] = attended[:, visit - 1] & stays
        last = np.where(np.isnan(measured[0, :, visit]), last, measured[0, :, visit])
    return attended
