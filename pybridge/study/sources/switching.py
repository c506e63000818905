"""A simulated cohort with a time-varying treatment, and missing values that depend on its past.

The design is that of Segura-Buisan, Leyrat and Gomes (2023). The coefficients are pybridge's own.
Within each of the visits 0 to 5 come the confounder x, the outcome y, and then the treatment a.
"""

from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from pybridge.base.roots import find_root
from pybridge.base.seeds import derive
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

EFFECT = 0.2  # on the last y, of being treated at visits 1 to 4
_VISITS = 6
_DIRECT = 0.052241  # of a treatment on the next y; with the paths through x and y, it gives EFFECT
_CALIBRATION = 100_000  # people on whom the missingness models' intercepts are solved


@dataclass(frozen=True)
class SwitchingCohort:
    """The source of complete cohorts."""

    people: int
    skew: float | None = None  # the gamma shape of y's errors; 1 − y is then reported
    # Of x and z: on y, and on the odds of a missing value.
    interaction: tuple[float, float] | None = None
    fixed = False

    @property
    def truth(self) -> float:
        """The effect of always treating against never treating."""
        return -EFFECT if self.skew else EFFECT

    def draw(self, seed: int, forced: int | None = None) -> Trial:
        """See `TableSource`. `forced` is the treatment that everyone gets from visit 1 on."""
        rng, shape = np.random.default_rng(seed), (_VISITS, self.people)
        s = rng.random(self.people) < 0.06
        z = (rng.beta(5, 3, self.people) - 0.625) / np.sqrt(15 / 576)
        x, y, a = rng.standard_normal(shape), rng.standard_normal(shape), np.zeros(shape)
        if self.skew:
            y = (self.skew - rng.gamma(self.skew, size=shape)) / np.sqrt(self.skew)
        slope = -0.1 + (self.interaction[0] * z if self.interaction else 0)
        y = 0.2 * y - 0.05 * s - 0.02 * z
        x[0] += 0.3 * s + 0.2 * z
        y[0] += 0.6 - 0.1 * x[0]
        for t in range(1, _VISITS):
            x[t] = 0.5 * x[t - 1] - 0.4 * a[t - 1] + 0.2 * s + 0.1 * z + 0.8 * x[t]
            y[t] += 0.35 + 0.4 * y[t - 1] + slope * x[t] + _DIRECT * a[t - 1]
            logits = -1 + 2 * a[t - 1] + 0.4 * x[t] - 0.8 * (y[t] - 0.6) + 0.3 * s - 0.2 * z
            a[t] = rng.random(self.people) < expit(logits) if forced is None else forced
        columns = {"s": s, "z": z}
        for name, rows in (("x", x), ("y", 1 - y if self.skew else y), ("a", a)):
            columns |= {f"{name}@{t}": row for t, row in enumerate(rows)}
        schema = _schema(bool(self.interaction))
        return Trial.from_values(schema, np.array([columns[name] for name in schema.names]).T)

    def identity(self) -> dict[str, Any]:
        """See `TableSource`."""
        return asdict(self)

    def ampute(
        self, trial: Trial, intercepts: dict[str, float], seed: int, mnar: float = 0
    ) -> Trial:
        """Delete "x" or "y" intermittently, or both by monotone "dropout", by logistic models."""
        rng, values = np.random.default_rng(seed), trial.values.copy(order="F")
        cells = dict(zip(trial.schema.names, values.T, strict=True))
        s, z, x, y = (cells[name] for name in ("s", "z", "x@0", "y@0"))
        slope = 0.3 + (self.interaction[1] * z if self.interaction else 0)
        gone = np.zeros(len(trial), dtype=bool)
        for t in range(1, _VISITS):  # x and y are the last that were observed, which makes it MAR
            health = (1 - y if self.skew else y) - 0.6
            eta = slope * x - 0.6 * health - 0.3 * cells[f"a@{t - 1}"] + 0.2 * s + 0.1 * z
            lost = {}
            for name, intercept in intercepts.items():
                own = cells[f"{'x' if name == 'x' else 'y'}@{t}"]
                shift = mnar * (own - own.mean()) / own.std() if mnar else 0
                lost[name] = rng.random(len(z)) < expit(intercept + eta + shift)
            gone |= lost.get("dropout", False)
            for name in "xy":
                cells[f"{name}@{t}"][gone | lost.get(name, False)] = np.nan
            x = np.where(np.isnan(cells[f"x@{t}"]), x, cells[f"x@{t}"])
            y = np.where(np.isnan(cells[f"y@{t}"]), y, cells[f"y@{t}"])
        return Trial.from_values(trial.schema, values)


@dataclass(frozen=True)
class SequentialMissingness:
    """The mechanism of `SwitchingCohort.ampute`. Each group of `lost` goes missing at the rate."""

    cohort: SwitchingCohort
    lost: tuple[tuple[str, ...], ...]
    rate: float
    mnar: float = 0.0  # on the log odds, per SD of the value itself; for dropout, of that visit's y

    def __call__(self, complete: Trial, seed: int) -> Trial:
        """The cohort with values deleted. A replicate's scenarios share their random numbers."""
        intercepts = {
            name: missingness_intercept(group, self.rate, self.mnar)
            for group in self.lost
            for name in group
        }
        return self.cohort.ampute(complete, intercepts, derive(seed, "gaps"), self.mnar)


@cache
def missingness_intercept(lost: tuple[str, ...], rate: float, mnar: float = 0) -> float:
    """The intercept at which this share of visits is incomplete, or of people drops out."""
    cohort = SwitchingCohort(_CALIBRATION)
    trial = cohort.draw(0)
    x, y = (trial.schema.of_column(name)[-1 if "dropout" in lost else 1 :] for name in "xy")

    def excess(intercept: float) -> float:
        values = cohort.ampute(trial, dict.fromkeys(lost, intercept), 1, mnar).values
        share = np.isnan(values[:, x] + values[:, y]).mean()
        return float(np.log((share + 1e-6) / (1 - share + 1e-6)) - np.log(rate / (1 - rate)))

    return round(find_root(excess, -12, 8, 2e-3), 2)


@cache
def _schema(modified: bool) -> Schema:
    """What the reader makes of such a cohort's long table. The last visit has no treatment."""
    table = pd.DataFrame({"id": np.repeat([0, 1], _VISITS), "visit": [*range(_VISITS)] * 2})
    table = table.assign(s=table.id, z=table.id + 0.123456)
    table = table.assign(x=table.z + table.visit, y=table.z - table.visit)
    return Trial(
        table.assign(a=(table.visit % 2).where(table.visit < _VISITS - 1)),
        find_rules=False,
        id="id",
        arm="a",
        control=0,
        randomized=False,
        baseline=["s", "z", "x", "y"],
        visits=["x", "y"],
        outcome="y",
        interactions=["z"] * modified,
        long={"visit": "visit"},
        columns={name: {"type": "continuous"} for name in "zxy"},
    ).schema
