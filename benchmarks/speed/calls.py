"""Each feature through pybridge's API. A function reads its input, and returns the work."""

import tempfile
from functools import partial
from pathlib import Path

from features import FORMULA, ITERATIONS, REPLICATES, SIMULATED, TREES, M, Work

import pybridge
from pybridge.engines import get_engine


def init() -> Work:
    import pandas as pd

    return partial(pybridge.init, pd.read_csv("trial.csv"), "arm")


def generate(method: str = "calibrated") -> Work:
    return partial(pybridge.generate, pybridge.read_trial("trial.csv"), method, seed=1)


def plain_draw() -> Work:
    return partial(generate(), replica=False)


def neural_ode() -> Work:
    return generate("neural_ode")


def fit() -> Work:
    trial = pybridge.read_trial("trial.csv")
    return lambda: pybridge.fit(trial, seed=1).save("out.json")


def sample() -> Work:
    return partial(pybridge.load_model("model.json").sample, seed=1)


def impute() -> Work:
    trial, settings = pybridge.read_trial("trial.csv"), {"m": M, "iterations": ITERATIONS}
    return lambda: pybridge.impute(trial, seed=1, **settings).to_frame()


def _plain() -> Work:
    table = pybridge.read_table("plain.csv")
    return partial(pybridge.impute, table, m=M, iterations=ITERATIONS, seed=1)


def impute_fit() -> Work:
    plain = _plain()
    return lambda: ((imputed := plain()).fit(FORMULA).pool().to_frame(), imputed.to_frame())


def imputation_page() -> Work:
    plain = _plain()
    return lambda: ((imputed := plain()).check().save("out.html"), imputed.to_frame())


def transformer() -> Work:
    import pandas as pd

    table, imputer = pd.read_csv("trial.csv"), pybridge.MiceImputer
    return lambda: imputer(iterations=ITERATIONS, random_state=1).fit_transform(table)


def evaluate() -> Work:
    synthetic = pybridge.read_table("synthetic.csv")
    return partial(pybridge.evaluate, pybridge.read_trial("trial.csv"), synthetic)


def evaluate_page() -> Work:
    scored = evaluate()
    return lambda: scored().save("out.html")


def ampute() -> Work:
    trial = pybridge.read_trial("complete.csv")
    return lambda: pybridge.ampute(trial, "scenario.toml", seed=1).trial.to_frame()


def diagnose() -> Work:
    return partial(pybridge.diagnose, pybridge.read_trial("trial.csv"), trees=TREES, seed=1)


def estimate(table: str, **settings: object) -> Work:
    settings = {"missing": "complete_cases", "adjust": True, "seed": 1} | settings
    return partial(pybridge.estimate_effects, pybridge.read_trial(f"{table}.csv"), **settings)


def linear() -> Work:
    return estimate("cohort")


def cox() -> Work:
    return estimate("survival")


def weighting() -> Work:
    return estimate("cohort", estimator="weighting")


def standardized() -> Work:
    return estimate("responders", estimator="risk_difference")


def negative_binomial() -> Work:
    return estimate("counts", estimator="negative_binomial")


def proportional_odds() -> Work:
    return estimate("ratings", estimator="proportional_odds")


def cluster_robust() -> Work:
    return estimate("clinics")


def aipw() -> Work:
    return estimate("dropout", missing="aipw")


def mmrm() -> Work:
    return estimate("visits", estimator="mmrm", missing="mar", variance="kr_linear")


def jump_to_reference() -> Work:
    return estimate("visits", missing="j2r")


def estimate_page() -> Work:
    estimated = linear()
    return lambda: estimated().save("out.html")


def pooled() -> Work:
    return estimate("trial", missing="mi", adjust=["x0"], m=M, iterations=ITERATIONS)


def _start(engine: str) -> None:
    """Starting R and loading mice are no part of the work."""
    if get_engine(engine).name == "r":
        from rpy2 import robjects

        robjects.r["loadNamespace"]("mice")


def msm(engine: str = "python") -> Work:
    _start(engine)
    settings = {"adjust": ["x0"], "bootstrap": 0, "m": M, "iterations": ITERATIONS}
    return estimate("course", estimator="msm", missing="mi", engine=engine, **settings)


def power() -> Work:
    model = pybridge.load_model("model.json")
    settings = {"missing": "complete_cases", "replicates": REPLICATES, "jobs": 1, "seed": 1}
    return partial(pybridge.power, model, model.fitted.people, **settings)


def study(engine: str = "python") -> Work:
    _start(engine)
    settings = {"replicates": 2, "engine": engine, "jobs": 1, "seed": 1}
    return lambda: pybridge.run_study("study.toml", tempfile.mkdtemp(dir="."), **settings)


def linked_init() -> Work:
    import pandas as pd

    return partial(
        pybridge.init, {x.stem: pd.read_csv(x) for x in sorted(Path("linked").iterdir())}
    )


def linked_generate() -> Work:
    return partial(pybridge.generate, pybridge.read_linked("linked", "linked.toml"), seed=1)


def linked_evaluate() -> Work:
    synthetic = {x.stem: pybridge.read_table(x) for x in Path("linked-synthetic").iterdir()}
    return partial(pybridge.evaluate, pybridge.read_linked("linked", "linked.toml"), synthetic)


def simulate() -> Work:
    table, settings = (
        pybridge.read_table("plain.csv"),
        {"replicates": SIMULATED, "jobs": 1, "seed": 1},
    )
    run = partial(pybridge.simulate, table, {"ancova": FORMULA}, resample=True, truth=0, **settings)
    return lambda: run(out=tempfile.mkdtemp(dir=".")).performance()


def compile_loops() -> None:
    """What only the first use on a machine pays."""
    pybridge.evaluate(pybridge.read_trial("trial.csv"), generate()())
    for feature in (impute, diagnose, weighting, negative_binomial, msm):
        feature()()
