"""The figures of docs/validation/neural-ode.md that `pybridge study trajectories` does not give.

python benchmarks/trajectories.py speed     a fit of the 600-patient trial
python benchmarks/trajectories.py large     time and memory at the published cohort's size
python benchmarks/trajectories.py holdout   whether a model memorizes, beside calibrated
python benchmarks/trajectories.py epidemic  the SIR example of Wendland et al.
python benchmarks/trajectories.py effect    the bias of the mean effect, over many simulated trials
python benchmarks/trajectories.py refits    how often the intervals of --refits hold the truth
"""

import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import pybridge
from pybridge.metrics.neighbours import gower_nearest
from pybridge.metrics.profile import Profile
from pybridge.study.sources.progression import DAYS, Patients, simulate
from pybridge.trial.align import align
from pybridge.trial.bundled import bundled_trial
from pybridge.trial.trial import Trial

METHODS = ("neural_ode", "calibrated")


@contextmanager
def timed(what: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{what}: {wall:.1f} s, {cpu:.1f} s of CPU, peak {peak:,.0f} MiB", flush=True)


def speed() -> None:
    trial = simulate(600, 0.4, 1).trial()
    with timed("neural_ode, first fit"):
        model = pybridge.fit(trial, "neural_ode", seed=1)
    with timed("neural_ode, second fit"):
        pybridge.fit(trial, "neural_ode", seed=2)
    with timed("100,000 synthetic patients"):
        model.sample(100_000, seed=1)
    with timed("counterfactuals of the 600"):
        pybridge.counterfactual(trial, model, seed=1).to_frame()
    with timed("calibrated, first fit"):
        pybridge.fit(trial, "calibrated", seed=1)


def wide_cohort(people: int = 3246, repeated: int = 75, static: int = 78) -> Trial:
    """The simulated trial, with more columns that follow its own; a third of them categories."""
    rng, patients = np.random.default_rng(1), simulate(people, 0.4, 1)
    table = patients.table
    person = table.patient.to_numpy() - 1
    traits = np.column_stack([patients.health * 10, np.log(patients.rate) * 2])
    traits = np.column_stack([traits - traits.mean(axis=0), rng.normal(size=(people, 3))])
    state = np.column_stack([(table.fvc.ffill() - 70) / 15, traits[person, 2:]])

    def columns(prefix: str, causes: np.ndarray, count: int, lost: float) -> pd.DataFrame:
        cells = causes @ rng.normal(0, 0.5, (causes.shape[1], count))
        cells = rng.normal(cells).round(2)
        cells[:, ::3] = np.digitize(cells[:, ::3], [-1, 0, 1])
        cells[rng.random(cells.shape) < lost] = np.nan
        return pd.DataFrame(cells).add_prefix(prefix)

    statics = columns("static", traits, static - 4, 0.05).iloc[person].reset_index(drop=True)
    visits = columns("repeated", state, repeated - 4, 0.1)
    measured = ["fvc", "marker", "item", "ventilation", *visits]
    return Trial(
        pd.concat([table, statics, visits], axis=1),
        id="patient",
        arm="arm",
        baseline=["age", "bulbar", "duration", "site", *statics, *measured],
        visits=measured,
        long={"time": "day", "schedule": DAYS},
    )


def large() -> None:
    with timed("simulating and reading 3,246 patients, 75 repeated and 78 static columns"):
        trial = wide_cohort()
    with timed("neural_ode, fit"):
        model = pybridge.fit(trial, "neural_ode", seed=1)
    with timed("a synthetic trial"):
        model.sample(seed=1)
    with timed("counterfactuals of one column"):
        found = pybridge.counterfactual(trial, model, columns=["fvc"], seed=1)
    print(found.summary().to_string(index=False))


def holdout_shares(trial: Trial, people: int, method: str, seed: int) -> np.ndarray:
    """Of synthetic rows, the share nearer to the people fitted on than to as many held out.

    First with the synthetic gaps, and then without them, when only the values can give anyone away.
    """
    rows = np.random.default_rng(seed).permutation(len(trial))[: 2 * people].reshape(2, -1)
    halves, shares = [Trial.from_values(trial.schema, trial.values[half]) for half in rows], []
    real = Profile(trial)
    for fitted, held in (halves, halves[::-1]):
        drawn = pybridge.fit(fitted, method, seed=seed).draw(2000, seed)
        for table in (drawn.observed, drawn.complete):
            made = Profile(align(trial, table)[1], real)
            near, far = (gower_nearest(made, Profile(half, real))[:, 0] for half in (fitted, held))
            shares.append(np.mean(near < far) + np.mean(near == far) / 2)
    return np.reshape(shares, (2, 2)).mean(axis=0)


def holdout() -> None:
    simulated, pbcseq = simulate(1200, 0.4, 1).trial(), bundled_trial("pbcseq")
    for name, trial, sizes in (
        ("simulated", simulated, (20, 600)),
        ("pbcseq", pbcseq, (40, 156)),
    ):
        for people in sizes:
            shares = [f"{m} {holdout_shares(trial, people, m, 1).round(2)}" for m in METHODS]
            print(f"{name}, {people} people:", ", ".join(shares), flush=True)


def epidemic_trial(seed: int) -> Trial:
    """1,000 noisy copies of one epidemic at 10 times. The arms are a formality."""

    def change(_: float, y: np.ndarray) -> list[float]:
        return [-2 * y[0] * y[1] / 1000, 2 * y[0] * y[1] / 1000 - y[1], y[1]]

    rng, times = np.random.default_rng(seed), np.linspace(0, 40, 200)
    curves = solve_ivp(change, (0, 40), [999, 1, 0], t_eval=times, rtol=1e-9, atol=1e-9).y.T
    kept = np.linspace(0, 199, 10).astype(int)
    cells = rng.normal(curves[kept], 0.05 * curves.max(axis=0), (1000, 10, 3)) / 1000
    table = pd.DataFrame(cells.reshape(-1, 3), columns=[*"SIR"]).round(5)
    copy = np.repeat(np.arange(1000), 10)
    return Trial(
        table.assign(copy=copy, arm=copy % 2, t=np.tile(times[kept], 1000), beta=0.2, gamma=0.1),
        id="copy",
        arm="arm",
        baseline=["beta", "gamma", *"SIR"],
        visits=[*"SIR"],
        long={"time": "t", "schedule": times[kept].tolist()},
    )


def epidemic() -> None:
    times, peaks = np.linspace(0, 40, 200).tolist(), []
    for seed in range(1, 6):
        found = pybridge.counterfactual(epidemic_trial(seed), times=times, columns="I", seed=seed)
        rows = found.to_frame().query("factual")
        curve = 1000 * rows.groupby("time").estimate.median()
        peaks.append(curve.max())
        print(
            f"seed {seed}: I peaks at {curve.max():.1f}, at time {curve.idxmax():.2f}", flush=True
        )
    print(f"median {np.median(peaks):.1f}; published 108, and truly 153.8 at time 6.83")


def own_effect(patients: Patients) -> float:
    """What this trial shows of the last FVC without noise or dropout, adjusted for baseline."""
    first = patients.table.query("day == 0")
    last = np.where(first.arm, *(patients.true_fvc(arm, DAYS[-1:])[:, 0] for arm in (1, 0)))
    known = first[["arm", "age", "bulbar", "fvc", "item"]], np.log(first[["duration", "marker"]])
    return float(np.linalg.lstsq(np.column_stack([*known, np.ones(len(last))]), last)[0][0])


def last_effects(people: int, seed: int, refits: int = 0) -> tuple[Any, np.ndarray, Patients]:
    """A simulated trial's counterfactuals of the last FVC, and each patient's true effect."""
    patients = simulate(people, 0.4, seed)
    asked = {"times": DAYS[-1:], "columns": "fvc", "refits": refits, "seed": seed}
    truth = np.subtract(*(patients.true_fvc(arm, DAYS[-1:])[:, 0] for arm in (1, 0)))
    return pybridge.counterfactual(patients.trial(), **asked), truth, patients


def effect() -> None:
    rows = []
    for seed in range(201, 225):
        found, truth, patients = last_effects(600, seed)
        rows.append((found.means().effect.iloc[1], own_effect(patients), truth.mean()))
    effects = pd.DataFrame(rows, columns=["predicted", "noise_free", "true"])
    effects = effects.assign(error=effects.predicted - effects.noise_free)
    print(effects.agg(["count", "mean", "std", "sem"]).round(2))


def refits() -> None:
    rows = []
    for seed in range(301, 321):
        found, truth, _ = last_effects(200, seed, refits=5)
        mean, each = found.means().iloc[1], found.to_frame().query("arm == 1")
        rows.append(
            {
                "error": mean.effect - truth.mean(),
                "half_width": mean.effect_upper - mean.effect,
                "mean_covered": 1.0 * (mean.effect_lower <= truth.mean() <= mean.effect_upper),
                "people_covered": np.mean(
                    (each.effect_lower <= truth) & (truth <= each.effect_upper)
                ),
            }
        )
    print(pd.DataFrame(rows).agg(["count", "mean", "std", "sem"]).round(3))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, large, holdout, epidemic, effect, refits)}
    for name in sys.argv[1:] or parts:
        parts[name]()
