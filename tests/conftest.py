"""Fixtures that the whole suite shares."""

import functools
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from scipy.special import expit

import pybridge
from pybridge.base.errors import SetupError
from pybridge.cli import app
from pybridge.engines import get_engine
from pybridge.synth.methods import METHODS
from pybridge.trial.spec_parsing import parse_spec

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.register_profile(
    "long", settings.get_profile("quick"), derandomize=False, max_examples=3000
)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("r"):
        try:
            get_engine("r")
        except SetupError as error:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


def outside(folder):
    root = os.environ.get("PYBRIDGE_TEST_DATA")
    if not root:
        pytest.skip("PYBRIDGE_TEST_DATA is not set")
    return Path(root) / folder


@pytest.fixture(scope="session")
def reference():
    """The folder of results from the published methods' own code."""
    return outside("reference")


@pytest.fixture(scope="session")
def trial_files():
    """The folder of real trial files."""
    return outside("trials")


@pytest.fixture(scope="session")
def masked():
    """A function from a published scenario's name, such as "1A", to ACTG 175 with its gaps."""
    complete = pybridge.data("actg175-complete")
    return functools.cache(lambda name: pybridge.ampute(complete, f"actg175/{name}").trial)


@pytest.fixture(params=["python", pytest.param("r", marks=pytest.mark.r)])
def engine(request):
    """The name of each engine in turn."""
    return request.param


@pytest.fixture
def run(capsys):
    """Run the command line in this process. The result has `code`, `out` and `err`."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            app.run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stopped.value.code or 0, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def default_models(tmp_path_factory):
    """The files of today's default models of the first release's wide and long trial."""
    stored, paths = Path(__file__).parent / "releases" / "0.1.0", {}
    for name in ("wide", "long"):
        paths[name] = tmp_path_factory.mktemp("models") / f"{name}.json"
        pybridge.fit(pybridge.read_trial(stored / f"{name}.csv"), seed=1).save(paths[name])
    return paths


@pytest.fixture
def column(tmp_path):
    """Read these cells as the CSV column x. The result is the trial and the column written back."""

    def read(cells, separator=",", stated=None, **keys):
        rows = [f'{"AB"[k % 2]}{separator}"{cell}"' for k, cell in enumerate(cells)]
        path = tmp_path / "t.csv"
        path.write_text("\n".join([f"arm{separator}x", *rows]), encoding="utf-8")
        spec = {"arm": "arm", "control": "A", "baseline": ["x"], "columns": {"x": stated or {}}}
        trial = pybridge.read_trial(path, parse_spec(spec | keys))
        return trial, [None if pd.isna(x) else x for x in trial.to_frame()["x"]]

    return read


@pytest.fixture(params=[name for name in METHODS if name != "neural_ode"])
def method(request):
    """The name of each sequential method in turn."""
    return request.param


@pytest.fixture
def people():
    """A function that simulates a complete table: two visits and an event, with a known effect."""

    def people(n=400, seed=0):
        rng = np.random.default_rng(seed)
        age, arm = rng.normal(60, 8, n).round(), rng.integers(2, size=n)
        first = 50 + 0.8 * (age - 60) + 4 * arm + rng.normal(0, 6, n)
        second = 10 + 0.8 * first + 2 * arm + rng.normal(0, 5, n)
        return pd.DataFrame(
            {
                "age": age,
                "sex": rng.choice(["F", "M"], n),
                "arm": np.array(["placebo", "drug"])[arm],
                "first": first.round(1),
                "second": second.round(1),
                "event": 1 * (rng.random(n) < expit(-0.08 * (second - 45))),
            }
        )

    return people


@pytest.fixture
def drop_out():
    """A function that hides later values in place: the lower the last value, the likelier."""

    def drop_out(table, seed=0):
        rng, n = np.random.default_rng(seed + 1000), len(table)
        early = rng.random(n) < expit(-2.2 - 0.08 * (table["age"] - 60))
        late = early | (rng.random(n) < expit(-1.3 - 0.15 * (table["first"] - 50)))
        table["first"] = table["first"].mask(early)
        table[["second", "event"]] = table[["second", "event"]].mask(late)
        return table

    return drop_out


@pytest.fixture
def as_trial():
    """A function that makes a trial of such a table. Keywords add to its spec, or replace keys."""
    spec = {
        "arm": "arm",
        "control": "placebo",
        "baseline": ["age", "sex"],
        "visits": ["first", "second"],
        "outcome": "event",
    }
    return lambda table, **keys: pybridge.Trial(table, **(spec | keys))
