"""How often the verdict finds a planted fault, and how often it faults a true second sample.

python benchmarks/verdict/detection.py faults [--last] [--seeds 3] [--first-seed 0] [--sdmetrics]
python benchmarks/verdict/detection.py alarms [--trials 300] [--first-seed 0] [--files TRIAL ...]
"""

import argparse
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from faults import DISCLOSURES, FIRST, LAST, TIMED, Case, Fault
from population import DESIGNS, Design, draw, shaped, trial, variable

import pybridge
from pybridge.api.evaluation import Evaluation

CALIBRATION = 80  # second samples, from which SDMetrics' limits are set
HALVED = ["actg175", "pbcseq", "rotterdam"]


def planted(plant: Fault, design: Design, seed: int) -> tuple[Case, list[str]]:
    design = design._replace(outcome="time") if plant in TIMED else design
    rng = np.random.default_rng([zlib.crc32(plant.__name__.encode()), design.people, seed])
    case = Case(design, rng, draw(design, rng), draw(design, rng))
    return case, plant(case)


def found_by_us(plant: Fault, case: Case, columns: list[str]) -> bool:
    """Whether a finding under the right question names one of the columns."""
    design = case.design
    verdict = pybridge.evaluate(trial(design, case.real), shaped(design, case.table)).verdict
    findings = (verdict.disclosure if plant in DISCLOSURES else verdict.fidelity).findings
    named = {name for finding in findings for name in finding.columns}
    return any(variable(design, name) in named for name in columns) if columns else bool(findings)


def sdmetrics_scores(real: pd.DataFrame, table: pd.DataFrame) -> dict[str, pd.Series]:
    """Per property of its two reports, each score under the columns that it is about."""
    from sdmetrics.reports import DiagnosticReport, QualityReport

    def kind(cells: pd.Series) -> str:
        numbers = cells.dtype.kind in "if" and cells.nunique() > 7
        return "datetime" if cells.dtype.kind == "M" else "numerical" if numbers else "categorical"

    columns = {name: {"sdtype": kind(real[name])} for name in real} | {"id": {"sdtype": "id"}}
    metadata = {"tables": {"trial": {"columns": columns, "primary_key": "id"}}}
    scores = {}
    for report in (QualityReport(), DiagnosticReport()):
        report.generate({"trial": real}, {"trial": table}, metadata, verbose=False)
        for name in report.get_properties().Property:
            details = report.get_details(name)
            if len(details):
                about = details.filter(like="Column").filter(regex=r"^Column( \d)?$")
                index = [frozenset(row) for row in about.to_numpy()]
                scores[name] = pd.Series(details.Score.to_numpy(float), index)
    return scores


@cache
def sdmetrics_limits(design: Design) -> dict[str, pd.Series]:
    """It flags nothing itself, so its limits are set on true second samples.

    Each score's limit is a number of its own SDs below its mean. Per property, that number is the
    most that any sample reached. Three properties vary, which makes about 4% of false alarms.
    """
    rng = np.random.default_rng([design.people, 99])
    found = [sdmetrics_scores(draw(design, rng), draw(design, rng)) for _ in range(CALIBRATION)]
    limits = {}
    for name in found[0]:
        scores = pd.DataFrame([one[name] for one in found])
        mean, sd = scores.mean(), scores.std().clip(lower=0.002)
        limits[name] = mean + sd * ((scores - mean) / sd).min(axis=None) - 1e-9
    return limits


def found_by_sdmetrics(case: Case, columns: list[str]) -> bool:
    """A low score on the right column counts, whatever it says of it."""
    try:
        scores = sdmetrics_scores(case.real, case.table)
    except ValueError:  # it refuses a column that its metadata lacks, and names it
        return True
    limits = sdmetrics_limits(case.design)
    low = [
        about
        for name, own in scores.items()
        for about in own.index[own < limits[name].reindex(own.index)]
    ]
    return any(not about or not columns or about & set(columns) for about in low)


def faults(group: list[Fault], seeds: range, peer: bool) -> None:
    rows = []
    for plant in group:
        for design in DESIGNS:
            for seed in seeds:
                case, columns = planted(plant, design, seed)
                row = {"fault": plant.__name__, "people": design.people}
                row["pybridge"] = found_by_us(plant, case, columns)
                rows.append(
                    row | ({"SDMetrics": found_by_sdmetrics(case, columns)} if peer else {})
                )
    table = pd.DataFrame(rows).set_index(["fault", "people"])
    print(table.groupby(["fault", "people"], sort=False).sum().unstack(sort=False).to_string())
    for tool, hits in table.items():
        print(f"{tool}: {hits.sum()} of {len(hits)} ({hits.mean():.1%}), {len(group)} kinds")


def second_samples(seeds: range, files: list[Path]) -> Iterator[tuple[str, Evaluation]]:
    """Draws from the simulated population, and random halves of real trials."""
    for seed in seeds:
        design, rng = DESIGNS[seed % 3], np.random.default_rng([seed, 1])
        real, second = trial(design, draw(design, rng)), shaped(design, draw(design, rng))
        yield "simulated", pybridge.evaluate(real, second, seed=seed)
    wholes = [*map(pybridge.data, HALVED), *map(pybridge.read_trial, files)]
    for seed in seeds:
        whole = wholes[seed % len(wholes)]
        rows = np.random.default_rng([seed, 2]).permutation(len(whole))[:2000]
        halves = (
            pybridge.Trial.from_values(whole.schema, whole.values[rows[k::2]]) for k in (0, 1)
        )
        yield "halves", pybridge.evaluate(*halves, seed=seed)


def alarms(seeds: range, files: list[Path]) -> None:
    flags: dict[str, Counter[str]] = {"simulated": Counter(), "halves": Counter()}
    for source, result in second_samples(seeds, files):
        findings = result.verdict.fidelity.findings + result.verdict.disclosure.findings
        flags[source].update([max((f.flag for f in findings), default="") or "none"])
        flags[source].update([result.verdict.state])
        for finding in findings:
            print(source, result.seed, finding.flag, finding.text, flush=True)
    for source, counts in flags.items():
        print(f"{source}, of {len(seeds)}:", dict(counts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["faults", "alarms"])
    parser.add_argument("--last", action="store_true", help="the kinds written after the scores")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--sdmetrics", action="store_true")
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--files", type=Path, nargs="*", default=[], help="more trials to halve")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sdmetrics|scipy")
    if options.what == "faults":
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        faults(LAST if options.last else FIRST, seeds, options.sdmetrics)
    else:
        alarms(range(options.first_seed, options.first_seed + options.trials), options.files)
