import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.base.errors import InputError, MethodError, SetupError
from pybridge.engines import get_engine
from pybridge.engines.r import install
from pybridge.trial.bundled import BUNDLED

pytestmark = pytest.mark.r


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """A library with the package in tinytrial/, and a speff2trial that holds a table as text."""
    library, sources = tmp_path_factory.mktemp("library"), tmp_path_factory.mktemp("sources")
    tiny = shutil.copytree(Path(__file__).with_name("tinytrial"), sources / "tinytrial")
    speff = shutil.copytree(tiny, sources / "speff2trial")
    about = (tiny / "DESCRIPTION").read_text()
    (speff / "DESCRIPTION").write_text(about.replace("tinytrial", "speff2trial"))
    BUNDLED["actg175"].whole().to_csv(speff / "data" / "ACTG175.csv", sep=";", index=False)
    command = [install.find_home() / "bin" / "R", "CMD", "INSTALL", "--no-test-load", "-l", library]
    subprocess.run([*command, tiny, speff], check=True, capture_output=True)
    return library


@pytest.fixture(scope="module")
def r(library):
    """The R engine, with that library."""
    from rpy2.rinterface import baseenv

    engine, before = get_engine("r"), baseenv[".libPaths"]()
    baseenv[".libPaths"](str(library))
    yield engine
    baseenv[".libPaths"](before)


def test_a_package_that_is_there_but_does_not_load_gives_rs_reason(r, library):
    (library / "tinytrial" / "Meta" / "nsInfo.rds").write_text("damaged")
    with pytest.raises(SetupError, match=r"It is installed, but R says: .*unknown input format"):
        r.require("tinytrial")
    with pytest.raises(SetupError, match=r'install.packages\("absent"\)'):
        r.require("absent")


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


@pytest.mark.parametrize("name", ["actg175", "actg175-complete"])
def test_data_takes_a_table_from_its_r_package(r, run, tmp_path, name):
    done = run("data", name, "--out", tmp_path / "r.csv", "--engine", "r")
    assert "taken from the R package speff2trial" in done.out
    assert run("data", name, "--out", tmp_path / "python.csv").code == 0
    assert (tmp_path / "r.csv").read_bytes() == (tmp_path / "python.csv").read_bytes()


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.assign(wtkg=table.wtkg + 1e-4 * (table.index == 5)),
        lambda table: table.assign(age=table.age + 0.4 * (table.index == 5)),
        lambda table: table.fillna({"cd496": 0}),
        lambda table: table.drop(columns="cd496"),
        lambda table: table[1:],
    ],
)
def test_data_refuses_a_package_table_that_differs(r, library, run, tmp_path, change):
    (file,) = (library / "speff2trial" / "data").glob("ACTG175.csv*")
    before = file.read_bytes()
    change(BUNDLED["actg175"].whole()).to_csv(file, sep=";", index=False)
    done = run("data", "actg175", "--out", tmp_path / "r.csv", "--engine", "r")
    file.write_bytes(before)
    assert (done.code, "differs from the bundled copy" in done.err) == (2, True)
    assert not list(tmp_path.iterdir())


def test_data_says_where_the_package_is_absent(r, monkeypatch):
    monkeypatch.setitem(BUNDLED, "actg175", replace(BUNDLED["actg175"], package="absent"))
    assert "this is the bundled copy" in str(pybridge.data("actg175", engine="r"))


def pretend_r(home, version="4.4.0"):
    (home / "library" / "base").mkdir(parents=True)
    (home / "library" / "base" / "DESCRIPTION").write_text(f"Package: base\nVersion: {version}\n")


def test_of_two_installs_the_one_beside_python_is_used(monkeypatch, tmp_path):
    for name in ("own", "other"):
        pretend_r(tmp_path / name / "lib" / "R")
    (program := tmp_path / "R").write_text(f"#!/bin/sh\necho '{tmp_path}/other/lib/R'\n")
    program.chmod(0o755)
    monkeypatch.delenv("R_HOME")
    monkeypatch.setenv("PATH", str(tmp_path))
    for prefix, found in (("own", "own"), ("none", "other")):
        monkeypatch.setattr(sys, "prefix", str(tmp_path / prefix))
        assert install.find_home() == tmp_path / found / "lib" / "R"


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
    assert python(THREADS, R_HOME=str(install.find_home())) == f"{list(range(12))} 20\n"


def test_a_wrong_r_home_gets_its_remedy(tmp_path):
    assert "holds no R. Unset R_HOME" in python(DOCTOR, R_HOME=str(tmp_path))


def test_a_broken_r_does_not_kill_python(tmp_path):
    pretend_r(tmp_path)
    assert f"R 4.4.0 at {tmp_path} does not start from" in python(DOCTOR, R_HOME=str(tmp_path))


def test_one_rs_packages_are_never_run_on_anothers_library(tmp_path, monkeypatch):
    """R_HOME names a folder that says it is R 9.9.9, and whose library is this R's."""
    home, other = install.find_home(), tmp_path / "R"
    shutil.copytree(home, other, copy_function=os.symlink, ignore=shutil.ignore_patterns("library"))
    shutil.copytree(home / "library" / "base", other / "library" / "base")
    for package in {*os.listdir(home / "library")} - {"base"}:  # noqa: PTH208
        (other / "library" / package).symlink_to(home / "library" / package)
    (other / "library" / "base" / "DESCRIPTION").write_text("Package: base\nVersion: 9.9.9\n")
    pretend_r(tmp_path / "own" / "lib" / "R")
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "own"))
    with pytest.raises(SetupError, match=r"R 9\.9\.9 at .* Unset R_HOME, to use the R 4\.4\.0 "):
        install.working_settings(other)
    with pytest.raises(SetupError, match=r"already loaded R 4\.3\.1, but .* holds R 9\.9\.9"):
        install.check_embedded(other, "4.3.1")


def test_no_rpy2_gets_its_remedy():
    code = f"import sys; sys.modules['rpy2'] = None; {DOCTOR}"
    assert "pip install 'rpy2" in python(code, R_HOME=str(install.find_home()))


def test_no_r_gets_its_remedy(monkeypatch, tmp_path):
    monkeypatch.delenv("R_HOME")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    with pytest.raises(SetupError, match="R was not found"):
        install.find_home()


def test_a_mice_that_cannot_load_gets_its_remedy(tmp_path):
    from rpy2.rinterface import baseenv

    installed = baseenv["find.package"]("mice")[0]
    shutil.copytree(installed, tmp_path / "mice", ignore=shutil.ignore_patterns("*.so", "help"))
    printed = python(DOCTOR, R_HOME=str(install.find_home()), R_LIBS=str(tmp_path))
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
