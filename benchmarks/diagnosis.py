"""How often the verdict of `diagnose` names the true mechanism.

`python benchmarks/diagnosis.py` prints the confusion table of docs/validation/diagnose.md.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

import pybridge
from pybridge.diagnostics.columns import diagnose_column
from pybridge.engines import get_engine
from pybridge.missingness.mechanisms import Mechanism
from pybridge.study.kinds import read_study
from pybridge.study.kinds.plasmode import MECHANISMS

Simulator = Callable[[np.random.Generator, str], tuple[pybridge.Trial, str]]


def lost(rng: np.random.Generator, driver: np.ndarray | None, rate: float, n: int) -> np.ndarray:
    """Gaps whose log odds change by 0.5 to 1.5 per SD of the driver."""
    z = np.zeros(n) if driver is None else (driver - driver.mean()) / driver.std()
    return rng.random(n) < expit(logit(rate) + rng.choice([-1, 1]) * rng.uniform(0.5, 1.5) * z)


def cohort(people: int) -> Simulator:
    """5 to 15 correlated covariates, a third of them binary, and any of the three outcomes."""

    def simulate(rng: np.random.Generator, cause: str) -> tuple[pybridge.Trial, str]:
        count = rng.integers(5, 16)
        latent = rng.normal(size=(people, count + 2))
        latent += rng.normal(size=(people, 2)) @ rng.normal(0, 0.45, (2, count + 2))
        latent /= latent.std(axis=0)
        latent[:, 4::3] = latent[:, 4::3] > 0.5
        unmeasured, target, x = latent[:, 0], latent[:, 1], latent[:, 2:]
        arm = rng.random(people) < expit(0.4 * (target + x[:, 0]))
        eta = x @ rng.normal(0, 0.25, count) + latent[:, :2] @ rng.uniform(0.2, 0.7, 2)
        mixed = x[:, : rng.integers(1, count + 1)].sum(axis=1)
        driver = dict(zip(MECHANISMS, (None, mixed, unmeasured, target), strict=True))[cause]
        frame = pd.DataFrame(x.round(3)).add_prefix("x")
        gaps = lost(rng, driver, rng.uniform(0.1, 0.5), people)
        frame["target"] = np.where(gaps, np.nan, target.round(3))
        baseline, waited = list(frame), rng.exponential(size=people) / np.exp(eta)
        frame = frame.assign(
            arm=arm.astype(int),
            number=(eta + rng.normal(size=people)).round(3),
            event=(waited < 0.7).astype(int),
            time=np.minimum(waited, 0.7).round(4),
        )
        outcome = ["number", "event", {"time": "time", "event": "event"}][rng.integers(3)]
        keys = {"arm": "arm", "baseline": baseline, "outcome": outcome, "randomized": False}
        return pybridge.Trial(frame, **keys), "target"

    return simulate


def dropout(rng: np.random.Generator, cause: str) -> tuple[pybridge.Trial, str]:
    """A trial of 400 in which 10% to 30% leave before the second of three visits, for good."""
    people, rate = 400, rng.uniform(0.1, 0.3)
    frame = pd.DataFrame(rng.normal(size=(people, 6)).round(3)).add_prefix("x")
    baseline, level, unmeasured = list(frame), frame.x0.to_numpy(), rng.normal(size=people)
    frame["arm"] = rng.integers(0, 2, people)
    for visit in ("v1", "v2", "v3"):
        level = 0.7 * level + 0.2 * frame.arm.to_numpy() + 0.3 * unmeasured
        frame[visit] = level = (level + rng.normal(0, 0.6, people)).round(3)
    drivers = (None, frame.v1.to_numpy(), unmeasured, frame.v2.to_numpy())
    frame.loc[lost(rng, drivers[MECHANISMS.index(cause)], rate, people), ["v2", "v3"]] = np.nan
    keys = {"arm": "arm", "baseline": baseline, "visits": ["v1", "v2"], "outcome": "v3"}
    return pybridge.Trial(frame, **keys), "v2"


@cache
def plasmode_cases() -> list:
    return [case for case in read_study("plasmode")[1] if "modified" not in case.name]


def rotterdam(rng: np.random.Generator, cause: str) -> tuple[pybridge.Trial, str]:
    """The bundled plasmode study's tables, at any of its rates."""
    cases = [case for case in plasmode_cases() if case.name.rpartition("-")[0] == cause]
    case, (first, second) = cases[rng.integers(len(cases))], rng.integers(2**31, size=2).tolist()
    trial = Mechanism(case.missingness, case.source.draw(first)).impose(second)
    method = case.analyst.methods["diagnostics+auxiliary"]
    return method.visible(trial), method.column


def verdicts(datasets: int, seed: int, trees: int) -> None:
    settings = {
        "Rotterdam plasmodes of 1,000": rotterdam,
        "Simulated cohorts of 2,000": cohort(2000),
        "Simulated cohorts of 300": cohort(300),
        "Dropout in trials of 400": dropout,
    }
    rng, engine = np.random.default_rng(seed), get_engine("python")
    print("| Data | True mechanism | " + " | ".join(MECHANISMS) + " |\n|---|---|" + "--:|" * 4)
    for label, simulate in settings.items():
        for cause in MECHANISMS:
            said: Counter[str] = Counter()
            for k in range(datasets):
                trial, name = simulate(rng, cause)
                column = diagnose_column(trial, trial.schema.index(name), engine, trees, k)
                said[column.mechanism.verdict] += 1
            cells = [f"{said[verdict] / datasets:.0%}" for verdict in MECHANISMS]
            cells[MECHANISMS.index(cause)] = f"**{cells[MECHANISMS.index(cause)]}**"
            print(f"| {label * (cause == 'MCAR')} | {cause} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=100)
    parser.add_argument("--trees", type=int, default=50)
    parser.add_argument("--seed", type=int, default=2)
    given = parser.parse_args()
    with threadpool_limits(1):
        verdicts(given.datasets, given.seed, given.trees)


if __name__ == "__main__":
    main()
