"""The trials that the features are timed on, each as a folder of files.

The seed decides a trial's kinds of column as well as its values, so a new seed gives a table that
nothing was tuned on.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w
from features import FORMULA, SIMULATED
from scipy.special import expit

import pybridge
from pybridge.trial.linked.simulated import simulated_trial

SHAPES = {"narrow": (6, 3), "wide": (60, 10), "vast": (988, 10)}  # baseline columns, and visits


def baseline(rng: np.random.Generator, people: int, count: int) -> tuple[pd.DataFrame, dict]:
    """Correlated columns of every kind, and the spec's entry for each."""
    (plan,) = rng.spawn(1)  # the same columns, however many people
    kinds = ["normal", "skewed", "count", "binary", "binary", "categorical"]
    factors, table, columns = rng.normal(size=(people, 3)), {}, {}
    for j, kind in enumerate(["normal", *plan.permutation(np.resize(kinds[::-1], count - 1))]):
        z = 0.8 * rng.normal(size=people) + factors @ plan.normal(0, 0.35, 3)
        if kind == "normal":
            cells = (50 + 10 * z).round(1)
        elif kind == "skewed":
            cells = np.exp(plan.uniform(0.4, 1) * z).round(2)
        elif kind == "count":
            cells = rng.poisson(np.exp(1.5 + z / 2))
        elif kind == "binary":
            cells = (z > plan.uniform(0, 0.8)).astype(int)
        else:
            cuts = np.linspace(-0.8, 0.8, plan.integers(2, 5))
            cells = np.array(list("abcde"))[np.digitize(z, cuts)]
        table[f"x{j}"] = cells
        columns[f"x{j}"] = {"type": "continuous" if kind in ("normal", "skewed") else str(kind)}
    return pd.DataFrame(table), columns


def simulate(folder: Path, shape: str, people: int, seed: int) -> None:
    """A trial with 25% dropout, and gaps in one baseline column in six."""
    count, visits = SHAPES[shape]
    rng = np.random.default_rng([seed, count])
    table, columns = baseline(rng, people, count)
    names, later = list(table), [*(f"week{k + 1}" for k in range(visits)), "score"]
    table["arm"], level = rng.permutation(people) % 2, (table.x0.to_numpy() - 50) / 10
    present, seen = np.ones(people, dtype=bool), {}
    for name in later:
        seen[name] = present = present & (rng.random(people) > 0.56 / len(later) * expit(level))
        level = 0.8 * level - 0.1 * table.arm.to_numpy() + rng.normal(0, 0.6, people)
        table[name], columns[name] = (20 + 5 * level).round(1), {"type": "continuous"}
    seen |= {name: rng.random(people) > 0.1 for name in names[1::6]}
    waited = np.ceil(400 * rng.exponential(size=people) / np.exp(level / 2)).astype(int)
    table["days"], table["died"] = np.minimum(waited, 730), (waited < 730).astype(int)
    observed = table.assign(**{name: table[name].where(kept) for name, kept in seen.items()})

    columns["arm"] = {"type": "binary"}
    spec = {"arm": "arm", "baseline": names, "visits": later[:-1], "outcome": "score"}
    save(folder / "trial", observed[[*names, "arm", *later]], spec | {"columns": columns})
    save(folder / "complete", table[[*names, "arm", *later]], spec | {"columns": columns})
    known = [name for name in names if name not in seen][: people // 10]  # as a model can bear
    spec = {"arm": "arm", "baseline": known, "columns": {name: columns[name] for name in known}}
    ended = {"outcome": {"time": "days", "event": "died"}}
    save(folder / "survival", table[[*known, "arm", "days", "died"]], spec | ended)
    save(folder / "cohort", table[[*known, "arm", "score"]], spec | {"outcome": "score"})
    cohort, spec_of = table[[*known, "arm"]], (spec | {"outcome": "score"})
    save(folder / "dropout", cohort.assign(score=observed.score), spec_of)
    (other,) = rng.spawn(1)
    for name, kind, score in (
        ("responders", "binary", other.random(people) < expit(level)),
        ("counts", "count", other.poisson(np.exp(1 + level / 2) * other.gamma(2, 0.5, people))),
        ("ratings", "ordinal", np.digitize(level + other.logistic(size=people), [-1.5, 0, 1.5])),
    ):
        typed = {"columns": spec["columns"] | {"score": {"type": kind}}}
        save(folder / name, cohort.assign(score=score.astype(int)), spec_of | typed)
    clinic = 2 * other.integers(int(people**0.5), size=people) + table.arm
    score = (table.score + other.normal(size=clinic.max() + 1)[clinic]).round(1)
    clinics = cohort.assign(score=score, clinic=clinic)
    save(folder / "clinics", clinics, spec_of | {"cluster": "clinic"})
    observed[[*names, "arm", *later]].to_csv(folder / "plain.csv", index=False)

    course = {"id": "id", "visits": ["y"], "outcome": "y", "long": {"visit": "visit"}}
    long = observed.reset_index(names="id").melt(["id", "x0", "arm"], later, "visit", "y")
    long["visit"] = long.visit.map(later.index)
    save(
        folder / "visits", long.dropna(), course | {"arm": "arm", "control": 0, "baseline": ["x0"]}
    )
    long = observed.reset_index(names="id").melt(["id", *known], later[:4], "visit", "y")
    long["visit"] = long.visit.map(later.index)
    long["arm"] = (rng.random(len(long)) < expit((long.y.fillna(20) - 20) / 10)).astype(int)
    save(folder / "course", long, spec | course)

    gaps = {name: {"rate": 0.25, "observed": {"x0": 1.0}} for name in later}
    (folder / "scenario.toml").write_text(tomli_w.dumps({"gaps": gaps}))
    settings = {"m": 5, "iterations": 5, "baseline": "chain"}
    study = {"data": "trial.csv", "settings": settings, "scenarios": [{"methods": ["mi"]}]}
    (folder / "study.toml").write_text(tomli_w.dumps(study))
    study = {"kind": "simulate", "source": "plain.csv", "resample": True, "truth": 0, "seed": 1}
    study |= {"methods": {"ancova": FORMULA}, "replicates": SIMULATED}
    (folder / "simulation.toml").write_text(tomli_w.dumps(study))


def save(stem: Path, table: pd.DataFrame, spec: dict) -> None:
    table.to_csv(stem.with_suffix(".csv"), index=False)
    stem.with_suffix(".toml").write_text(tomli_w.dumps(spec))


def actg175(folder: Path) -> None:
    """The bundled trial, with the columns that its spec names and their types stated."""
    trial = pybridge.data("actg175")
    variables = trial.schema.variables
    spec = {role: [v.name for v in variables if v.role == role] for role in ("baseline", "visit")}
    spec["visits"] = spec.pop("visit")
    spec["columns"] = {v.name: {"type": v.kind} for v in variables}
    outcome = trial.spec.outcome
    spec["outcome"] = (
        outcome if isinstance(outcome, str) else {"time": outcome.time, "event": outcome.event}
    )
    save(folder / "trial", trial.to_frame()[trial.schema.names], spec | {"arm": trial.spec.arm})


def linked(shape: str, people: str, seed: str) -> None:
    """The simulated linked trial, plain if narrow and in ADaM if wide, and a second sample."""
    for k, folder in enumerate(("linked", "linked-synthetic")):
        pybridge.write_tables(simulated_trial(int(people), int(seed) + k, shape == "wide"), folder)
    pybridge.init("linked", out="linked.toml")


def make(folder: str, shape: str, people: str, seed: str) -> None:
    """Write a table's files."""
    at = Path(folder)
    actg175(at) if shape == "actg175" else simulate(at, shape, int(people), int(seed))
