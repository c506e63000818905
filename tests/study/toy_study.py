"""A second kind of study, with a known truth: estimating a mean of 0 from simulated tables."""

import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pybridge.base.documents import Document
from pybridge.base.errors import MethodError
from pybridge.base.notes import Note
from pybridge.metrics.score import Score
from pybridge.missingness.scenario import parse_scenario
from pybridge.study.design import MethodOutput, Study, StudyScenario
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

GAPS = {"mcar": {"rate": 0.5}, "mar": {"intercept": 0, "observed": {"x": 2}}}


@dataclass(frozen=True)
class Normal:
    schema: Schema
    people: int
    fixed = False

    def draw(self, seed):
        x, noise = np.random.default_rng(seed).normal(size=(2, self.people))
        values = np.column_stack([x, np.arange(self.people) % 2, x + noise])
        return Trial.from_values(self.schema, values)

    def identity(self):
        return {"people": self.people}


class Faults(Document):
    raises: tuple[int, ...] = ()
    dies: tuple[int, ...] = ()

    def analysis(self, complete, observed, engine):
        return Means(self, {"whole": complete.values[:, 2], "cases": observed.values[:, 2]})


@dataclass
class Means:
    faults: Faults
    outcomes: dict

    def run(self, method, replicate):
        time.sleep(float(os.environ.get("TOY_PAUSE", 0)))
        once = Path(os.environ.get("TOY_DIE_ONCE", "/nowhere"))
        if replicate.number == 3 and once.exists():
            once.unlink(missing_ok=True)
            os.kill(os.getpid(), signal.SIGKILL)
        if replicate.number in self.faults.dies:
            os.kill(os.getpid(), signal.SIGKILL)
        if replicate.number in self.faults.raises and method == "cases":
            raise MethodError("no luck")
        y = self.outcomes[method][~np.isnan(self.outcomes[method])]
        covered = abs(y.mean()) < 1.96 * y.std(ddof=1) / np.sqrt(len(y))
        scores = [Score("", "error", "y", y.mean()), Score("", "covered", "y", float(covered))]
        return MethodOutput(scores, [Note("toy", "", "odd")] * (replicate.number % 2))


class ToyStudy(Study, kw_only=True):
    people: int = 200
    faults: Faults = Faults()

    def build_scenarios(self, folder):
        frame = pd.DataFrame({"x": np.arange(40) / 7, "arm": [0, 1] * 20, "y": np.sin(range(40))})
        source = Normal(Trial(frame, arm="arm", baseline=["x"], outcome="y").schema, self.people)
        for name, gaps in GAPS.items():
            scenario = parse_scenario({"gaps": {"y": gaps}})
            yield StudyScenario(name, source, scenario, ("whole", "cases"), self.faults)


def main():
    """The command line, with this kind of study."""
    from pybridge import cli
    from pybridge.study.kinds import STUDY_KINDS

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits none
    STUDY_KINDS.register(ToyStudy, "toy")
    cli.main(sys.argv[1:])
