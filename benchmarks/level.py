"""Type I error and coverage of the default analyses, in trials whose truth is known.

`python benchmarks/level.py [--trials 4000] [WORD ...]` prints the rows whose name has every WORD.
A row simulates that many trials with no effect, for the type I error and the bias, and as many with
an effect, for the coverage. The trials are made here, and not by pybridge's generator.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import pybridge
from pybridge.analysis.analyse import analyse
from pybridge.analysis.context import AnalysisOptions
from pybridge.base.errors import MethodError
from pybridge.engines import get_engine

Columns = dict[str, np.ndarray]
EFFECT = 0.5  # on the latent scale, whose SD is 1
POPULATION = 2_000_000  # people from whom a marginal effect is worked out


@dataclass(frozen=True)
class Design:
    """A two-arm trial with a baseline score, other covariates and visits, the last the outcome."""

    people: int
    visits: int = 3
    covariates: int = 2  # the first is prognostic, and the rest are noise
    outcome: str = "normal"  # or "skewed" (log-normal), "ordinal" or "binary" (16% in control)
    correlation: float = 0.7  # between neighbouring visits
    dropout: bool = True  # monotone and MAR: more often after a high score, and in the active arm
    opposed: bool = False  # in control, it is a low score that dropout follows
    slope: float = 0.8  # of the log odds of dropout on the last score
    skipped: float = 0.0  # the share of earlier visits that are missed by chance
    added: bool = False  # the effect adds to a skewed score, and does not multiply it
    confounded: bool = False
    clusters: tuple[int, ...] = ()  # their relative sizes; half are drawn for each arm
    icc: float = 0.1

    def complete(self, rng: np.random.Generator, effect: float, people: int) -> Columns:
        x = rng.normal(size=(self.covariates, people))
        score = 0.4 * x[0] + np.sqrt(0.84) * rng.normal(size=people)
        columns = {f"x{k}": cells for k, cells in enumerate(x)} | {"y0": score}
        arm, shared = np.arange(people) % 2, np.zeros(people)
        if self.confounded:
            arm = (rng.random(people) < expit(0.5 * score + 0.5 * x[0])).astype(int)
        if self.clusters:
            ends = np.cumsum(self.clusters) / sum(self.clusters)
            site = np.searchsorted(ends, (np.arange(people) + 0.5) / people)
            arm = rng.permutation(np.arange(len(ends)) % 2)[site]
            shared = rng.normal(size=len(ends))[site] * np.sqrt(self.icc / (1 - self.icc))
            columns["site"] = site
        columns["arm"] = arm
        for visit in range(1, self.visits + 1):
            noise = np.sqrt(1 - self.correlation**2) * rng.normal(size=people)
            score = self.correlation * score + noise
            columns[f"y{visit}"] = score + shared + effect * arm * visit / self.visits
        return columns

    def recorded(self, columns: Columns) -> Columns:
        names = [f"y{visit}" for visit in range(self.visits + 1)]
        if self.outcome == "skewed":
            return columns | {name: np.exp(0.7 * columns[name]) for name in names}
        if self.outcome == "ordinal":
            return columns | {names[-1]: np.digitize(columns[names[-1]], [-1, 0, 0.5, 1.5])}
        if self.outcome == "binary":
            return columns | {names[-1]: columns[names[-1]] > 1}
        return columns

    def draw(self, rng: np.random.Generator, effect: float, people: int = 0) -> Columns:
        latent = self.complete(rng, effect * (not self.added), people or self.people)
        columns, gone = self.recorded(latent), np.zeros(len(latent["arm"]), dtype=bool)
        for visit in range(1, self.added * self.visits + 1):
            columns[f"y{visit}"] += effect * latent["arm"] * visit / self.visits
        for visit in range(1, self.dropout * self.visits + 1):
            slope = np.where(self.opposed & (latent["arm"] == 0), -self.slope, self.slope)
            logits = -1.7 - np.log(self.visits) + latent["arm"] + slope * latent[f"y{visit - 1}"]
            gone = gone | (rng.random(len(gone)) < expit(logits))
            columns = columns | {f"y{visit}": np.where(gone, np.nan, columns[f"y{visit}"])}
        for visit in range(1, bool(self.skipped) * self.visits):  # only by those who come back
            missed = (rng.random(len(gone)) < self.skipped) & ~gone
            columns[f"y{visit}"][missed] = np.nan
        return columns

    def truth(self, ratio: bool) -> float:
        """The marginal effect, from the same people in both arms: a difference, or of log odds."""
        if self.outcome == "normal" or self.added:
            return EFFECT
        spread = np.sqrt(1 / (1 - self.icc)) if self.clusters else 1
        score = spread * np.random.default_rng(0).normal(size=POPULATION)
        last = f"y{self.visits}"
        names = [f"y{visit}" for visit in range(self.visits + 1)]
        means = np.array(
            [self.recorded(dict.fromkeys(names, score + s))[last].mean() for s in (0, EFFECT)]
        )
        return float(np.diff(np.log(means / (1 - means)) if ratio else means)[0])

    def trials(self, effect: float) -> Callable[[int], pybridge.Trial]:
        """From a seed to a trial. The schema is learned once."""
        example = pd.DataFrame(self.draw(np.random.default_rng(0), effect, 2000)).astype(float)
        schema = pybridge.Trial(
            example.round(6),
            arm="arm",
            control=0,
            cluster="site" if self.clusters else None,
            baseline=[*(f"x{k}" for k in range(self.covariates)), "y0"],
            visits=[f"y{visit}" for visit in range(1, self.visits + 1)],
            outcome=f"y{self.visits}",
            randomized=not self.confounded,
        ).schema

        def trial(seed: int) -> pybridge.Trial:
            columns = self.draw(np.random.default_rng([seed, int(effect != 0)]), effect)
            values = np.array([columns[name] for name in schema.names], float).T
            return pybridge.Trial.from_values(schema, values)

        return trial


UNEQUAL = (1, 1, 2, 2, 3, 3, 4, 5, 6, 8)
whole = partial(Design, visits=1, dropout=False)
ANCOVA = {"adjust": ("y0",), "m": 10}
MARGINAL = {"adjust": False, "m": 10}
IPW = {"adjust": ("y0",), "missing": "ipw"}
MMRM = {"adjust": ("y0",), "estimator": "mmrm", "missing": "mar", "covariance": ("cs",)}
WEIGHTING = {"estimator": "weighting", "m": 10}
# Each row's design, and the options of its analysis.
ROWS = {
    "mi, normal, 60": (Design(60), ANCOVA | {"m": 20}),
    "mi, normal, 300": (Design(300, visits=4, covariates=5), ANCOVA),
    "mi, 8 visits, 200": (Design(200, visits=8, correlation=0.9), ANCOVA),
    "mi, missed visits, 100": (Design(100, skipped=0.1), ANCOVA | {"iterations": 5}),
    "mi, ordinal, 150": (Design(150, outcome="ordinal"), ANCOVA),
    "mi, skewed, 200": (Design(200, outcome="skewed"), ANCOVA),
    "mi, added to skewed, 200": (Design(200, outcome="skewed", added=True), ANCOVA),
    "mi, binary, 300": (Design(300, covariates=12, outcome="binary"), MARGINAL),
    "ipw, alike, 400": (Design(400, visits=2), IPW),
    "ipw, opposed, 400": (Design(400, visits=2, opposed=True), IPW),
    "ipw, opposed, 100": (Design(100, visits=2, opposed=True), IPW),
    "ipw, opposed steeply, 100": (Design(100, visits=2, opposed=True, slope=1.8), IPW),
    "mmrm, cr2, 30": (Design(30), MMRM | {"variance": "cr2"}),
    "mmrm, sandwich, 30": (Design(30), MMRM | {"variance": "sandwich"}),
    "weighted_regression, 60": (whole(60, confounded=True), {"estimator": "weighted_regression"}),
    "weighting, normal, 60": (whole(60), WEIGHTING),
    "weighting, skewed, 200": (whole(200, outcome="skewed"), WEIGHTING),
    "weighting, binary, 300": (whole(300, covariates=5, outcome="binary"), WEIGHTING),
    "weighting, confounded, 300": (whole(300, covariates=5, confounded=True), WEIGHTING),
    "weighting, dropout, 200": (Design(200, visits=1), WEIGHTING),
    "clusters, normal, 10": (whole(280, clusters=UNEQUAL), ANCOVA),
    "clusters, skewed, 20": (whole(420, outcome="skewed", clusters=UNEQUAL * 2), ANCOVA),
    "clusters, binary, 20": (whole(700, outcome="binary", clusters=UNEQUAL * 2), MARGINAL),
    "clusters, dropout, 20": (Design(420, visits=1, clusters=UNEQUAL * 2), ANCOVA),
}


def simulate(design: Design, options: AnalysisOptions, effect: float, trials: int) -> np.ndarray:
    """Per trial that could be analysed: the error, and whether the interval misses the truth."""
    draw, engine, rows, truth = design.trials(effect), get_engine("python"), [], None
    for seed in range(trials):
        try:
            (found,) = analyse(draw(seed), options, engine, seed).estimates
        except MethodError:
            continue
        if truth is None:
            truth = design.truth(found.measure.ratio) if effect else 0.0
        lower, upper = found.limits()
        rows.append((found.estimate - truth, not lower <= truth <= upper))
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument("--published", action="store_true", help="as the papers analyse them")
    arguments = parser.parse_args()
    trials = arguments.trials
    print(f"Two Monte Carlo errors of a 5% rate: {2 * np.sqrt(0.0475 / trials):.4f}")
    print(f"{'':32}{'type I':>8}{'coverage':>10}{'bias/SD':>9}{'failed':>8}{'CPU s':>7}")
    for name, (design, settings) in ROWS.items():
        if all(word in name for word in arguments.words):
            options = AnalysisOptions(**settings, published=arguments.published)
            start = time.process_time()
            null, planned = (simulate(design, options, effect, trials) for effect in (0, EFFECT))
            print(
                f"{name:32}{null[:, 1].mean():8.4f}{1 - planned[:, 1].mean():10.4f}"
                f"{null[:, 0].mean() / null[:, 0].std():9.3f}"
                f"{2 * trials - len(null) - len(planned):8}{time.process_time() - start:7.0f}",
                flush=True,
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
