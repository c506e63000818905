"""How near each method comes to the complete data, when it sees the table with gaps.

Run `python benchmarks/recovery.py [OPT.csv]`. Each figure is a mean absolute error over the
masks, from 40,000 synthetic people. `replica` is what `generate` gives by default, and the others
are plain draws. Beside ACTG 175, the tables are pbcseq, rotterdam and, if its file is given, `opt`
from the R package medicaldata.
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import logit
from scipy.stats import ks_2samp

import pybridge
from pybridge import Trial
from pybridge.synth.generator import Generator
from pybridge.synth.methods import METHODS
from pybridge.trial.align import align
from pybridge.trial.bundled import BUNDLED

ROWS = 40_000
PAPER = [name for name in METHODS if name.startswith(("cc_", "ipw_", "mi"))]


def published() -> tuple[Trial, Iterator[Trial]]:
    trial = pybridge.data("actg175-complete")
    names = [f"actg175/{number}{pattern}" for number in range(1, 7) for pattern in "AB"]
    return trial, (pybridge.ampute(trial, name).trial for name in names)


def other_masks(trial: Trial, start: str) -> Iterator[Trial]:
    """Twelve masks: two patterns, three rates, and gaps that follow high values or low ones."""
    first, second, outcome = trial.schema.names[-3:]
    designs = [
        (pattern, rate, slope)
        for pattern in ("intermittent", "dropout")
        for rate in (0.15, 0.3, 0.45)
        for slope in (-2.5, 2.5)
    ]
    for seed, (pattern, rate, slope) in enumerate(designs):
        gaps = {first: {"rate": rate, "observed": {start: slope}}}
        if pattern == "dropout":
            gaps[second] = {"rate": rate + 0.08, "observed": {first: slope}}
        gaps[outcome] = {"rate": rate + 0.12, "observed": {second: slope}}
        yield pybridge.ampute(trial, {"pattern": pattern, "gaps": gaps}, seed=seed).trial


def pbcseq() -> tuple[Trial, Iterator[Trial]]:
    """Bilirubin at the first two follow-up visits, and death, among those who attended both."""
    rows = BUNDLED["pbcseq"].whole()
    bilirubin = rows.assign(visit=rows.groupby("id").cumcount()).pivot(
        index="id", columns="visit", values="bili"
    )
    table = rows.groupby("id").head(1).set_index("id").assign(died=lambda t: t.status == 2)
    table = table.assign(first=bilirubin[1], second=bilirubin[2]).dropna(subset="second")
    baseline = ["age", "sex", "ascites", "hepato", "albumin", "protime", "bili"]
    trial = Trial(table, arm="trt", baseline=baseline, visits=["first", "second"], outcome="died")
    return trial, other_masks(trial, "bili")


def rotterdam() -> tuple[Trial, Iterator[Trial]]:
    """Two receptor levels, skewed and often zero, in the place of visits; and death."""
    table = BUNDLED["rotterdam"].whole()
    baseline = ["meno", "size", "grade", "age"]
    trial = Trial(table, arm="hormon", baseline=baseline, visits=["er", "pgr"], outcome="death")
    return trial, other_masks(trial, "age")


def opt(path: str) -> tuple[Trial, Iterator[Trial]]:
    """Probing depth at two visits, and preterm birth, among those who have all three."""
    baseline, visits = ["Clinic", "Age", "BL..BOP", "BL.PD.avg"], ["V3.PD.avg", "V5.PD.avg"]
    table = pd.read_csv(path).dropna(subset=[*baseline, *visits, "GA.at.outcome"])
    table["preterm"] = table["GA.at.outcome"] < 259
    trial = Trial(table, arm="Group", baseline=baseline, visits=visits, outcome="preterm")
    return trial, other_masks(trial, "BL.PD.avg")


def errors(truth: Trial, synthetic: Trial | pd.DataFrame) -> dict[str, float]:
    tables = [trial.values for trial in align(truth, synthetic)]
    control = [table[:, truth.schema.arm] == truth.schema.control for table in tables]
    log_odds_ratio = [
        logit(table[~rows, -1].mean()) - logit(table[rows, -1].mean())
        for table, rows in zip(tables, control, strict=True)
    ]
    distances = [ks_2samp(*(table[:, j] for table in tables), method="asymp")[0] for j in (-3, -2)]
    return {
        "KS, visits": np.mean(distances),
        "event rate": abs(tables[0][:, -1].mean() - tables[1][:, -1].mean()),
        "log OR": abs(np.subtract(*log_odds_ratio)),
    }


def compare(truth: Trial, masks: Iterator[Trial]) -> pd.DataFrame:
    rows = []
    for seed, trial in enumerate(masks):
        generator = Generator(trial)
        for method in ["calibrated", "aipw", *PAPER]:
            try:
                model = generator.fit(method, seed)
            except pybridge.MethodError:
                continue
            if model.replicable:
                replica = model.sample(ROWS, seed=seed, complete=True, replica=True)
                rows.append({"method": "replica", **errors(truth, replica)})
            rows.append({"method": method, **errors(truth, model.draw(ROWS, seed).complete)})
    methods = pd.DataFrame(rows).groupby("method", sort=False)
    means = methods.mean()
    everywhere = [method for method in PAPER if methods.size()[method] == methods.size().max()]
    means.loc["the paper's best"] = means.loc[everywhere].min()
    return means.assign(masks=methods.size().astype("Int64"))


def main() -> None:
    tables = {"ACTG 175": published(), "pbcseq": pbcseq(), "rotterdam": rotterdam()}
    if len(sys.argv) > 1:
        tables["opt"] = opt(sys.argv[1])
    for name, (truth, masks) in tables.items():
        print(f"\n{name}, {len(truth):,} people\n{compare(truth, masks).round(3)}", flush=True)


if __name__ == "__main__":
    main()
