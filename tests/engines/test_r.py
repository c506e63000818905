import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.base.errors import InputError, MethodError, SetupError
from pybridge.engines import get_engine
from pybridge.engines.r import session

pytestmark = pytest.mark.r


@pytest.fixture(scope="module")
def r(tmp_path_factory):
    """The R engine, with the package in tinytrial/ installed in a library of its own."""
    from rpy2.rinterface import baseenv

    library = tmp_path_factory.mktemp("library")
    source = shutil.copytree(Path(__file__).with_name("tinytrial"), library.parent / "tinytrial")
    install = [session.find_home() / "bin" / "R", "CMD", "INSTALL", "--no-test-load", "-l", library]
    subprocess.run([*install, source], check=True, capture_output=True)
    engine, before = get_engine("r"), baseenv[".libPaths"]()
    baseenv[".libPaths"](str(library))
    yield engine
    baseenv[".libPaths"](before)


def test_a_package_table_keeps_its_names_types_and_gaps(r):
    expected = {
        "week 4": pd.array([1, None, -3], "Int64"),
        'a"b': [0.1, 1e300, np.nan],
        "1st": pd.array([None, True, False], "boolean"),
        "Größe": pd.array(["NA", None, "Größe"], "string"),
        "dose": pd.Categorical(["10", None, "2"], ["2", "10", "nobody"]),
        "grade": pd.Categorical(["low", "high", None], ["low", "high"], ordered=True),
        "day": np.array(["1969-12-31", "NaT", "2020-02-29"], "M8[s]"),
        "at": pd.to_datetime(["2020-07-01 12:30", None, "2020-01-01 00:00"], utc=True).as_unit(
            "us"
        ),
        "none": pd.array([None] * 3, "string"),
    }
    pd.testing.assert_frame_equal(r.package_table("tinytrial", "people"), pd.DataFrame(expected))


def test_a_table_is_found_in_a_file_of_another_name(r):
    assert r.package_table("survival", "pbcseq").shape == (1945, 19)


def test_what_is_not_there_is_named(r):
    assert r.has_package("tinytrial")
    assert not any(r.has_package(name) for name in ("absent", "", 'x"); stop("'))
    with pytest.raises(SetupError, match="no package 'absent'"):
        r.package_table("absent", "people")
    with pytest.raises(SetupError, match=r'install.packages\("absent"\)'):
        r.require("absent")
    with pytest.raises(InputError, match="Did you mean 'people'"):
        r.package_table("tinytrial", "peeple")
    with pytest.raises(InputError, match="not a table"):
        r.package_table("tinytrial", "numbers")


def test_errors_and_warnings_come_back_and_nothing_is_printed(capfd):
    r, x = get_engine("r"), np.ones((3, 1))
    assert "non-integer" in r.glm(x, np.array([0, 0.5, 1]), "binomial").warnings[0]
    with pytest.raises(MethodError, match="0 <= y <= 1"):
        r.glm(x, np.array([0.0, 2, 1]), "binomial")
    assert capfd.readouterr() == ("", "")


def python(code, **environment):
    """What `code` prints in a new process that has only these variables, and no R on its PATH."""
    environment = {"PATH": os.defpath, "PYTHONWARNINGS": "error::UserWarning"} | environment
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return done.stdout.decode()


THREADS = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from pybridge.engines import get_engine
def mean(k):
    fit = get_engine("r").glm(np.ones((2, 1)), np.array([0, 2 * k]), "gaussian")
    return round(fit.coefficients[0])
print(list(ThreadPoolExecutor(4).map(mean, range(12))), mean(20))
"""
DOCTOR = "import pybridge; print(pybridge.doctor())"


def test_r_starts_in_a_second_thread_and_serves_several():
    assert python(THREADS, R_HOME=str(session.find_home())) == f"{list(range(12))} 20\n"


def test_a_wrong_r_home_gets_its_remedy(tmp_path):
    assert "holds no R. Unset R_HOME" in python(DOCTOR, R_HOME=str(tmp_path))


def test_a_broken_r_does_not_kill_python(tmp_path):
    (tmp_path / "library" / "base").mkdir(parents=True)
    assert "does not start from Python" in python(DOCTOR, R_HOME=str(tmp_path))


def test_no_rpy2_gets_its_remedy():
    code = f"import sys; sys.modules['rpy2'] = None; {DOCTOR}"
    assert "pip install 'rpy2" in python(code, R_HOME=str(session.find_home()))


def test_no_r_gets_its_remedy(monkeypatch, tmp_path):
    monkeypatch.delenv("R_HOME")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    with pytest.raises(SetupError, match="R was not found"):
        session.find_home()


def test_a_mice_that_cannot_load_gets_its_remedy(tmp_path):
    from rpy2.rinterface import baseenv

    installed = baseenv["find.package"]("mice")[0]
    shutil.copytree(installed, tmp_path / "mice", ignore=shutil.ignore_patterns("*.so", "help"))
    printed = python(DOCTOR, R_HOME=str(session.find_home()), R_LIBS=str(tmp_path))
    assert 'run install.packages("mice")' in printed


def test_imputing_leaves_the_sessions_random_stream_alone():
    trial, _ = pybridge.data("actg175"), get_engine("r")
    from rpy2.rinterface import baseenv, globalenv

    baseenv["set.seed"](3, "Wichmann-Hill")
    before = list(globalenv[".Random.seed"])
    ours, theirs = (pybridge.impute(trial, m=1, seed=1, engine=e).table(1) for e in ("python", "r"))
    assert list(globalenv[".Random.seed"]) == before
    assert ours.equals(theirs)
    baseenv["RNGkind"]("default")
