"""Methods and stages from outside the package."""

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge import InputError, MethodError
from pybridge.base.documents import VariableIndex
from pybridge.base.registry import REGISTERED
from pybridge.regression.regressor import Regression
from pybridge.synth.generator import Generator
from pybridge.synth.methods import METHODS
from pybridge.synth.plan import GenerationPlan
from pybridge.synth.stages.stage import STAGES, Stage, StageDescription


class Normal(Stage):
    variable: VariableIndex
    regression: Regression
    sd: float

    @classmethod
    def fit(cls, inputs):
        y = inputs.cases.column(inputs.j)
        regression, (residuals,) = inputs.regressor.fit(
            inputs.cases.first(), lambda _: y, inputs.predictors, "gaussian", inputs.place
        )
        return cls(inputs.j, regression, float(residuals.std()))

    def draw(self, state):
        errors = state.normal() + state.offset(self.variable)
        state.put(self.variable, self.regression.predict(state.values) + self.sd * errors)

    def describe(self, schema):
        return StageDescription([self.variable], {schema.names[self.variable]: self.regression})


class Unmoved(Normal):
    def draw(self, state):
        state.put(self.variable, self.regression.predict(state.values) + state.normal())


class Idle(Normal):
    def draw(self, state):
        pass


class Misdescribed(Normal):
    def describe(self, schema):
        return StageDescription([0])


class Unstorable(Normal):
    extra: float = 0.0

    @classmethod
    def fit(cls, inputs):
        fitted = Normal.fit(inputs)
        return cls(fitted.variable, fitted.regression, fitted.sd, np.nan)


def using(stage):
    def mine(data, seed):
        return GenerationPlan(data.everyone, choose_stage=lambda inputs: stage)

    return mine


def halved(data, seed):
    return GenerationPlan(data.everyone.where(np.random.default_rng(seed).random(400) < 0.5))


@pytest.fixture(autouse=True)
def nothing_registered(monkeypatch):
    for kind in ("method", "stage"):
        monkeypatch.setitem(REGISTERED, kind, {})


@pytest.fixture
def trial(people, as_trial):
    return as_trial(people().drop(columns="event"), visits=["first"], outcome="second")


def test_a_function_is_a_method_and_its_model_loads_without_it(trial, tmp_path):
    pybridge.fit(trial, halved, seed=1).save(tmp_path / "model.json")
    loaded = pybridge.load_model(tmp_path / "model.json")
    assert "by halved" in loaded.headline()
    pd.testing.assert_frame_equal(loaded.sample(seed=1), pybridge.generate(trial, halved, seed=1))


def test_a_registered_method_runs_on_the_command_line(trial, run, tmp_path):
    METHODS.register(halved, "Halved")
    trial.to_frame().to_csv(data := tmp_path / "t.csv", index=False)
    data.with_suffix(".toml").write_text('arm = "arm"\nbaseline = ["age"]\noutcome = "second"')
    ran = run("fit", data, "--method", "Halved", "--out", tmp_path / "model.json")
    assert ran.code == 0 and "by Halved" in ran.out


def test_a_study_does_not_reuse_a_plan_that_may_depend_on_the_seed(trial):
    METHODS.register(halved)
    generator = Generator(trial)
    first, second = (generator.fit("halved", seed).coefficients() for seed in (1, 2))
    assert not first.equals(second)


def test_a_stage_is_fitted_described_and_moved(trial):
    model = pybridge.fit(trial, using(Normal), seed=1)
    assert list(model.to_frame().model[-2:]) == ["Normal", "Normal"]
    slopes = model.coefficients().set_index(["model", "term"]).estimate
    assert slopes["second", "first"] == pytest.approx(0.8, abs=0.1)
    synthetic = model.what_if(effect=-3).sample(40_000, seed=1)
    means = synthetic.groupby("arm", observed=True).second.mean()
    assert means["drug"] - means["placebo"] == pytest.approx(-3, abs=0.3)


def test_a_stage_is_saved_and_loaded_only_while_it_is_registered(trial, tmp_path):
    model, path = pybridge.fit(trial, using(Normal), seed=1), tmp_path / "model.json"
    with pytest.raises(InputError, match="'Normal' is not registered"):
        model.save(path)
    STAGES.register(Normal)
    model.save(path)
    assert '"type":"Normal","variable":"second"' in path.read_text()
    pd.testing.assert_frame_equal(pybridge.load_model(path).sample(seed=1), model.sample(seed=1))
    REGISTERED["stage"].clear()
    with pytest.raises(InputError, match=r"model.json: it has a stage 'Normal'.*Install"):
        pybridge.load_model(path)


def test_a_stage_that_would_not_load_is_not_saved(trial, tmp_path):
    STAGES.register(Unstorable)
    with pytest.raises(InputError, match=r"would not load.*extra"):
        pybridge.fit(trial, using(Unstorable), seed=1).save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_an_effect_is_refused_by_a_stage_that_takes_no_offset(trial):
    with pytest.raises(MethodError, match="must move 'second'"):
        pybridge.fit(trial, using(Unmoved), seed=1).what_if(effect=-3)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (lambda data: None, r"function of \(data, seed\)"),
        (lambda data, seed: data.trial, "must return a GenerationPlan"),
        (using(int), "subclass of"),
        (using(Stage), "must define draw and describe"),
        (using(Misdescribed), "a stage that draws 'first'"),
        (using(Idle), "leaves 'first' empty"),
    ],
)
def test_a_wrong_part_is_named(trial, method, message):
    with pytest.raises(pybridge.PybridgeError, match=message):
        pybridge.fit(trial, method, seed=1)


def test_every_stage_is_registered_under_the_name_that_it_is_saved_by():
    assert all(STAGES[name].name() == name for name in STAGES.bundled)
    with pytest.raises(InputError, match="saved as 'Normal'"):
        STAGES.register(Normal, "other")
