"""Store this release's specs, models and study folders, which every later release must open.

Usage: python tools/store_release.py

It replaces tests/releases/VERSION, so run it before a release and never after. The trial is
simulated. tests/test_releases.py opens what is stored.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import pybridge
from pybridge.trial.linked.simulated import simulated_trial

PEOPLE, LINKED_PEOPLE, ROWS, SEED = 150, 90, 40, 1
DAYS = (0, 90, 180)

SPECS = {
    "wide": """\
id = "id"
arm = "arm"
control = "placebo"
baseline = ["entered", "site", "age", "stage", "score0"]
visits = [["score90", "dose"], ["score180", "change"]]
outcome = "response"
event_value = "yes"
missing_codes = ["."]
interactions = ["age"]
rules = ["abs(score180 - score90) < 100"]
allocation = { placebo = 1, drug = 1 }

[columns]
age = { min = 18, max = 100, decimals = 0 }
stage = { type = "ordinal", levels = ["I", "II", "III"] }
dose = { type = "count", arms = ["drug"] }

[file]
encoding = "utf-8"
decimal = "."
""",
    "long": """\
id = "id"
arm = "arm"
control = "placebo"
baseline = ["age", "stage", "score"]
visits = ["score"]
outcome = { time = "days", event = "status", event_value = "dead", terminal = true }

[long]
time = "day"
schedule = [0, 90, 180]
window = 30

[filter]
analysed = "Y"
""",
}
# A small study of every other kind.
KINDS = {
    "msm": """\
m = 3
[[grid]]
gaps = ["y", "both+dropout"]
rates = [0.25]
people = [400]
methods = ["unweighted", "ipw"]
""",
    "plasmode": """\
data = "rotterdam"
confounder = "nodes"
people = 400
mechanisms = ["MAR"]
modification = 0.405465
methods = ["full_data", "mi", "diagnostics"]
""",
    "propensity": 'effects = [0, 1]\nmechanisms = ["MAR"]\nmethods = ["crude", "mi"]',
    "power": 'model = "../../models/calibrated-vine.json"\nrows = [100, 200]\nrefits = 2',
    "remedies": """\
data = "../../long.csv"
outcome = "score"
scenarios = [{ files = ["../../study/leave.toml"], methods = ["complete_cases", "mi"] }]
""",
    "trajectories": 'methods = ["calibrated"]\nscenarios.sim.simulate.people = 100',
}
STUDY = {
    "study.toml": """\
about = "A small study"
data = "../long.csv"
seed = 1
replicates = 2
masks = "each"

[settings]
baseline = "chain"
m = 2
iterations = 2

[[scenarios]]
files = ["leave.toml"]
methods = ["cc_by_stage", "mi"]
""",
    "leave.toml": """\
about = "The old leave"
pattern = "dropout"

[gaps."score@180"]
mechanism = "MAR"
rate = 0.2
observed.age = -1
observed.arm = { drug = 0.5 }
""",
}
WHAT_IF = {"block": 4, "strata": ["site"], "effect": 0.5, "dropout": 0.3, "delta": -1.0}


def simulate() -> dict[str, pd.DataFrame]:
    """One trial's people, with a row each and with a row per visit."""
    rng = np.random.default_rng(SEED)
    drug, age = rng.integers(2, size=PEOPLE), rng.normal(60, 8, PEOPLE).round()
    scores = [(50 + 0.5 * (age - 60) + rng.normal(0, 6, PEOPLE)).round()]
    for _ in DAYS[1:]:
        scores.append((10 + 0.8 * scores[-1] + 3 * drug + rng.normal(0, 4, PEOPLE)).round())
    scores[2][rng.random(PEOPLE) < expit(-1.5 - 0.1 * (scores[1] - 50))] = np.nan
    people = pd.DataFrame(
        {
            "id": np.arange(1, PEOPLE + 1),
            "arm": np.where(drug, "drug", "placebo"),
            "age": age,
            "stage": rng.choice(["I", "II", "III"], PEOPLE),
        }
    )
    wide = people.assign(
        entered=np.datetime64("2020-01-01") + rng.integers(365, size=PEOPLE),
        site=rng.choice(["north", "south", "west"], PEOPLE),
        **{f"score{day}": score for day, score in zip(DAYS, scores, strict=True)},
        dose=np.where(drug, rng.poisson(3, PEOPLE), np.nan),
        change=scores[2] - scores[0],
        response=np.where(rng.random(PEOPLE) < expit(0.1 * (scores[1] - 50)), "yes", "no"),
    )
    days = np.ceil(rng.exponential(400 + 200 * drug))
    people = people.assign(days=np.minimum(days, 365), status=np.where(days < 365, "dead", "alive"))
    long = pd.concat(
        people.assign(day=day + bool(day) * rng.integers(-9, 1, PEOPLE), score=score, analysed="Y")[
            days >= day
        ]
        for day, score in zip(DAYS, scores, strict=True)
    )
    return {"wide": wide, "long": long.dropna().sort_values(["id", "day"])}


def store_linked(folder: Path) -> None:
    """Write linked tables with their drafted spec, their model, and a sample of it."""
    pybridge.write_tables(simulated_trial(LINKED_PEOPLE, SEED), folder / "real")
    trial = pybridge.init(folder / "real", out=folder / "real.toml").trial
    pybridge.write_table(trial.to_frame(), folder / "tables.csv")
    model = pybridge.fit(trial, seed=SEED)
    model.save(folder / "model.json")
    pybridge.write_tables(model.sample(ROWS, seed=SEED), folder / "sample")


def store(folder: Path) -> None:
    """Write the tables with their specs, each model with a sample of it, and the studies."""
    trials = {}
    for name, table in simulate().items():
        pybridge.write_table(table, folder / f"{name}.csv")
        (folder / f"{name}.toml").write_text(SPECS[name], encoding="utf-8")
        trials[name] = pybridge.read_trial(folder / f"{name}.csv")
        pybridge.write_table(trials[name].summary(), folder / f"{name}.variables.csv")

    wide, long = trials["wide"], trials["long"]
    imputed = pybridge.fit(wide, "mi", seed=SEED, baseline="chain", m=2)
    models = {
        "calibrated-vine": pybridge.fit(wide, seed=SEED, baseline="vine"),
        "calibrated-terminal": pybridge.fit(long, seed=SEED),
        "mi-what-if": imputed.what_if(**WHAT_IF),
        "ipw-terminal": pybridge.fit(long, "ipw_monotone", seed=SEED, baseline="chain"),
        "neural-ode": pybridge.fit(
            long, "neural_ode", seed=SEED, network={"epochs": 20, "width": 4, "latent": 2}
        ),
    }
    (folder / "models").mkdir()
    for name, model in models.items():
        model.save(folder / "models" / f"{name}.json")
        pybridge.write_table(model.sample(ROWS, seed=SEED), folder / "models" / f"{name}.csv")

    store_linked(folder / "linked")
    study = folder / "study"
    study.mkdir()
    for name, text in STUDY.items():
        (study / name).write_text(text, encoding="utf-8")
    pybridge.run_study(study, study / "out", jobs=1)
    pybridge.write_table(pybridge.report_study(study / "out").to_frame(), study / "summary.csv")
    (study / "out" / ".lock").unlink(missing_ok=True)

    for kind, keys in KINDS.items():
        (out := folder / "results" / kind).mkdir(parents=True)
        (out / "study.toml").write_text(f'kind = "{kind}"\n{keys}', encoding="utf-8")
        pybridge.run_study(out, out, replicates=3, seed=SEED, jobs=1)
        pybridge.report_study(out).save(out)
        for name in ("report.html", ".lock"):
            (out / name).unlink(missing_ok=True)


if __name__ == "__main__":
    release = Path(__file__).resolve().parent.parent / "tests" / "releases" / pybridge.__version__
    shutil.rmtree(release, ignore_errors=True)
    release.mkdir(parents=True)
    store(release)
