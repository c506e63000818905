"""Kinds of study, estimators and missing-data methods from outside the package."""

import re
import subprocess
import sys
import threading
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import astuple

import pybridge
from pybridge.analysis.context import AnalysisOptions
from pybridge.analysis.estimators import ESTIMATORS
from pybridge.analysis.missing_data import MISSING_DATA_METHODS
from pybridge.base.registry import REGISTERED
from pybridge.report.study.view import View
from pybridge.study.design import FixedTable, ScenarioGroup, Study, StudyScenario
from pybridge.study.estimation import (
    EstimationAnalyst,
    EstimationStudy,
    SingleAnalysis,
    full_data_estimates,
)
from pybridge.study.kinds import STUDY_KINDS
from pybridge.study.registered import registering
from pybridge.synth.methods import METHODS
from pybridge.synth.plan import GenerationPlan
from pybridge.synth.stages.linear import Linear

OWN = """kind = "own"
data = "actg175-complete"
scenarios = [{ files = ["actg175/2B"], methods = ["complete_cases", "ipw"] }]"""
PROPENSITY = """kind = "propensity"
seed = 1
replicates = 4
mechanisms = ["MCAR"]
estimators = ["difference", "linear"]
methods = ["crude", "complete_cases", "zeros"]"""


@pytest.fixture(autouse=True)
def forget_parts():
    with registering({}):
        yield


class OwnStudy(EstimationStudy, kw_only=True):
    data: str
    scenarios: tuple[ScenarioGroup, ...]

    def build_scenarios(self, folder):
        source = FixedTable.read(self.data, None, folder)
        truth = {"": full_data_estimates(source.trial, AnalysisOptions())}
        for group in self.scenarios:
            methods = {m: SingleAnalysis(AnalysisOptions(missing=m)) for m in group.methods}
            analyst = EstimationAnalyst(methods, truth)
            for name, missingness in group.read(folder):
                yield StudyScenario(name, source, missingness, group.methods, analyst)


class Greeting(View):
    def overview(self):
        return [f"{self.summary.method.nunique()} methods of my own"]


class Plain(OwnStudy):
    view = None


class Greeted(OwnStudy):
    view = Greeting


def local_functions():
    """No worker can import these, as with the functions of a script or a notebook."""

    def difference(frame, outcome, arm, control, covariates, weights):
        groups = frame.groupby(arm)[outcome]
        means, errors = groups.mean(), groups.sem()
        return {1: (means[1] - means[control], np.hypot(*errors))}

    def zeros(frame, rng):
        return frame.fillna(dict.fromkeys(frame.select_dtypes(float), 0.0))

    return difference, zeros


@pytest.mark.parametrize(
    ("kind", "shown"),
    [(OwnStudy, "Zip plots"), (Plain, "mean_squared_error"), (Greeted, "2 methods of my own")],
)
def test_a_kind_has_the_estimation_view_none_or_its_own(report, kind, shown):
    STUDY_KINDS.register(kind, "own")
    found = report(OWN, replicates=3)
    bias = found.to_frame().query("metric == 'bias'")
    assert len(bias) == 6 and (bias.n == 3).all() and (bias.sd > 0).all()
    assert shown in found.page().html()
    del REGISTERED["kind of study"]["own"]
    assert "mean_squared_error" in found.page().html()


def test_the_manuals_kind_runs_from_a_script_on_two_workers(tmp_path):
    page = (Path(__file__).parents[3] / "docs/reference/studies.md").read_text(encoding="utf-8")
    (tmp_path / "script.py").write_text(re.findall(r"```py\n(.*?)```", page, re.S)[0])
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    bias = pd.read_csv(tmp_path / "deletion" / "summary.csv").query("metric == 'bias'")
    assert len(bias) == 6 and (bias.n == 4).all()


def test_what_is_no_kind_is_refused(report):
    with pytest.raises(pybridge.InputError, match="must be a subclass"):
        STUDY_KINDS.register(print, "own")

    class Empty(Study):
        def build_scenarios(self, folder):
            return []

    STUDY_KINDS.register(Empty, "own")
    with pytest.raises(pybridge.InputError, match="must yield one StudyScenario"):
        report('kind = "own"')


def test_only_the_kind_in_use_is_imported():
    code = "import sys, pybridge.study.kinds as k; k.read_study('msm'); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert [m for m in run.stdout.split() if ".study.kinds." in m] == ["pybridge.study.kinds.msm"]


def test_registered_parts_reach_the_workers(tmp_path):
    difference, zeros = local_functions()
    ESTIMATORS.register(difference)
    MISSING_DATA_METHODS.register(zeros)
    (tmp_path / "study.toml").write_text(PROPENSITY)
    one, two = (pybridge.run_study(tmp_path, tmp_path / str(n), jobs=n).results for n in (1, 2))
    assert two.failures().empty
    pd.testing.assert_frame_equal(one.rows(), two.rows())
    means = two.summary().query("metric == 'estimate'").set_index(["method", "comparison"])["mean"]
    assert means["zeros", "difference"] == pytest.approx(means["crude", "linear"])


def test_a_registered_generation_method_reaches_the_workers(tmp_path):
    METHODS.register(lambda data, seed: METHODS["cc_by_stage"](data, seed), "mine")
    frame = pd.DataFrame({"x": np.cos(range(100)), "arm": [0, 1] * 50, "y": np.sin(range(100))})
    frame.to_csv(tmp_path / "trial.csv", index=False)
    (tmp_path / "trial.toml").write_text('arm = "arm"\nbaseline = ["x"]\noutcome = "y"')
    (tmp_path / "study.toml").write_text(
        'data = "trial.csv"\nscenarios = [{ methods = ["mine", "cc_by_stage"] }]'
    )
    rows = pybridge.run_study(tmp_path, tmp_path / "out", replicates=2, jobs=2).results.rows()
    mine, bundled = (rows.value[rows.method == name] for name in ("mine", "cc_by_stage"))
    assert mine.notna().sum() > 10
    np.testing.assert_array_equal(mine, bundled)


def test_power_takes_functions(tmp_path):
    difference, zeros = local_functions()
    frame = pd.DataFrame({"arm": [0, 1] * 50, "y": np.sin(range(100)) + [0, 0.5] * 50})
    model = pybridge.fit(pybridge.Trial(frame, arm="arm", outcome="y"), seed=1)
    options = {
        "missing": ["no_gaps", zeros],
        "what_if": {"dropout": 0.5},
        "replicates": 6,
        "seed": 1,
    }
    own = pybridge.power(model, 400, estimator=difference, jobs=2, folder=tmp_path, **options)
    table, bundled = own.to_frame(), pybridge.power(model, 400, jobs=1, **options).to_frame()
    assert list(table.missing) == ["no_gaps", "zeros"] and not table.failed.any()
    assert list(table.bias + table.truth) == pytest.approx(list(bundled.bias + bundled.truth))
    assert table.bias[1] == pytest.approx(-table.truth[1] / 2, abs=0.1)
    assert "difference" not in ESTIMATORS and "zeros" not in MISSING_DATA_METHODS
    assert len(pybridge.report_study(tmp_path).summary()) == 4


def test_power_takes_a_model_whose_method_and_stage_are_not_registered():
    class Own(Linear, tag="Own"):
        @classmethod
        def fit(cls, inputs):
            return cls(*astuple(Linear.fit(inputs)))

    def mine(data, seed):
        return GenerationPlan(data.everyone, choose_stage=lambda inputs: Own)

    frame = pd.DataFrame({"arm": [0, 1] * 50, "y": np.sin(range(100)) + [0, 2] * 50})
    model = pybridge.fit(pybridge.Trial(frame, arm="arm", outcome="y"), mine, seed=1)
    options = {"missing": "no_gaps", "replicates": 3, "jobs": 1}
    assert isinstance(model.fitted.stages[-1], Own)
    assert pybridge.power(model, 100, **options).to_frame().power[0] == 1
    with pytest.raises(pybridge.InputError, match="Refits need the model's method, 'mine'"):
        pybridge.power(model, 100, refits=2, **options)


def test_a_part_that_cannot_be_pickled_runs_with_one_job_only(tmp_path):
    difference, zeros = local_functions()

    @dataclass
    class Locked:
        lock: object

        def __call__(self, frame, rng):
            return zeros(frame, rng)

    ESTIMATORS.register(difference)
    MISSING_DATA_METHODS.register(Locked(threading.Lock()), "zeros")
    (tmp_path / "study.toml").write_text(PROPENSITY)
    assert pybridge.run_study(tmp_path, tmp_path / "1", jobs=1).results.failures().empty
    with pytest.raises(pybridge.InputError, match="'zeros' cannot be sent to the workers"):
        pybridge.run_study(tmp_path, tmp_path / "2", jobs=2)


def test_so_does_a_scenario_that_cannot_be_pickled(report, tmp_path):
    class Locked(FixedTable):
        lock = threading.Lock()

    class LockedStudy(OwnStudy):
        def build_scenarios(self, folder):
            for scenario in super().build_scenarios(folder):
                yield replace(scenario, source=Locked(scenario.source.trial))

    STUDY_KINDS.register(LockedStudy, "own")
    assert report(OWN, replicates=1).results.failures().empty
    with pytest.raises(pybridge.InputError, match="The study cannot be sent to the workers"):
        pybridge.run_study(tmp_path, tmp_path / "two", jobs=2)
