"""Clusters, jump to reference and the MMRM, in `power` and in a replica.

Run `python benchmarks/planning.py clusters`, `jump`, or `replica DATA SPEC [DATA SPEC ...]`.
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats

import pybridge
from pybridge import Trial


def clusters(replicates: int = 2000) -> pd.DataFrame:
    """Power and type I error with clusters of 20, beside the t-test on the clusters' means."""
    rng, codes = np.random.default_rng(1), np.arange(1200) // 20
    y = np.sqrt(0.1) * rng.normal(size=60)[codes] + np.sqrt(0.9) * rng.normal(size=1200)
    table = pd.DataFrame({"clinic": codes, "arm": codes % 2, "y": y.round(3)})
    model = pybridge.fit(Trial(table, arm="arm", cluster="clinic", outcome="y"), seed=1)
    options = {"missing": "no_gaps", "what_if": {"effect": 0.4}, "seed": 1, "jobs": 1}
    result = pybridge.power(model, [200, 400, 800], replicates=replicates, **options)
    found, means = result.to_frame(), table.groupby(["arm", "clinic"]).y.mean()
    count = found.rows / 20  # a mean's variance is SD² × the design effect / 20
    shift = 0.4 / np.sqrt(means.groupby("arm").var().mean() * 4 / count)
    found["formula"] = stats.nct.sf(stats.t.isf(0.025, count - 2), count - 2, shift)
    print(result.headline())
    return found[["rows", "formula", "power", "power_mc", "type_i_error", "type_i_error_mc"]]


def jump(replicates: int = 1000) -> pd.DataFrame:
    """Three visits, an effect of 1 on treatment, and 30% of dropout after which it is lost."""
    rng, arm = np.random.default_rng(1), np.arange(1000) % 2
    y = np.cumsum(rng.normal(size=(4, 1000)) + np.outer([0, 1, 1, 1], arm) / 3, axis=0).round(2)
    table = pd.DataFrame({f"y{k}": y[k] for k in range(4)}).assign(arm=arm)
    trial = Trial(table, arm="arm", baseline=["y0"], visits=["y1", "y2"], outcome="y3")
    changes = {"effect": 1, "dropout": 0.3, "jump_to_reference": True}
    options = {"missing": ["no_gaps", "mar", "j2r"], "adjust": True, "seed": 1, "jobs": 1}
    found = pybridge.power(
        pybridge.fit(trial, seed=1), 200, what_if=changes, replicates=replicates, **options
    ).to_frame()
    return found[["missing", "truth", "bias", "bias_mc", "coverage", "power", "type_i_error"]]


def replica(*files: str, seeds: int = 10) -> pd.DataFrame:
    """Standard errors from the real effect to a replica's, by the spec's estimator or the MMRM."""
    gaps = {}
    for data, spec in zip(files[::2], files[1::2], strict=True):
        trial = pybridge.read_trial(data, spec)
        name, model = trial.schema.analysis.estimator or "mmrm", pybridge.fit(trial, seed=1)
        options = {"estimator": name, "missing": "mar" if name == "mmrm" else "complete_cases"}
        trials = [Trial(model.sample(seed=k, replica=True), trial.spec) for k in range(seeds)]
        real, *made = (
            pybridge.estimate_effects(one, **options)._results.by_method[options["missing"]]
            for one in (trial, *trials)
        )
        (wanted, *_), found = real.estimates, np.array([x.estimates[0].estimate for x in made])
        gaps[data] = np.abs(found - wanted.estimate) / wanted.standard_error
    return pd.DataFrame(gaps).agg(["median", "max"]).T


if __name__ == "__main__":
    part = {"clusters": clusters, "jump": jump, "replica": replica}[sys.argv[1]]
    print(part(*sys.argv[2:]).round(3).to_string())
