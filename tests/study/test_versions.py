"""Results that other software made are never mixed with a folder's own."""

import json
from importlib import metadata

import pytest

from pybridge.api.report import report_study
from pybridge.api.study import run_study
from pybridge.base.errors import InputError, SetupError
from pybridge.study import manifest, replicates
from pybridge.study.kinds import read_study
from pybridge.study.versions import versions


def install(monkeypatch, module, **others):
    """Let `module` find other versions, or with None no such library."""
    found = {name: version for name, version in (versions("python") | others).items() if version}
    monkeypatch.setattr(module, "versions", lambda engine: found)


def everywhere(monkeypatch, **others):
    install(monkeypatch, manifest, **others)
    install(monkeypatch, replicates, **others)


@pytest.mark.parametrize("name", ["xgboost", "scipy", "numba", "numpy"])
def test_another_version_neither_resumes_nor_merges_nor_works(toy, tmp_path, monkeypatch, name):
    everywhere(monkeypatch, **{name: "1"})
    run_study(toy(), tmp_path / "a", replicates=1, jobs=1)
    everywhere(monkeypatch, **{name: "2"})
    changed = rf"`versions\.{name}` was '1' and is now '2'"
    with pytest.raises(InputError, match=changed):
        run_study(toy(), tmp_path / "a", jobs=1)
    run_study(toy(), tmp_path / "b", replicates=1, jobs=1)
    with pytest.raises(InputError, match=changed):
        report_study(tmp_path / "b", tmp_path / "a")
    install(monkeypatch, manifest, **{name: "1"})
    with pytest.raises(SetupError, match=f"A worker has other software.*{changed}"):
        run_study(toy(), tmp_path / "a", jobs=1)


def test_a_version_is_remembered_through_a_run_that_lacks_the_library(toy, tmp_path, monkeypatch):
    for count, xgboost in ((1, "1"), (2, None)):
        everywhere(monkeypatch, xgboost=xgboost, pyarrow=str(count))
        assert run_study(toy(), tmp_path, replicates=count, jobs=1).notes == ()
    everywhere(monkeypatch, xgboost="2")
    with pytest.raises(InputError, match=r"versions\.xgboost"):
        run_study(toy(), tmp_path, jobs=1)


def test_a_folder_from_before_xgboost_was_recorded_resumes_and_says_so(toy, tmp_path, monkeypatch):
    run_study(toy(), tmp_path, replicates=1, jobs=1)
    stored = json.loads((path := tmp_path / "manifest.json").read_bytes()) | {"version": 1}
    del stored["versions"]["xgboost"]
    path.write_text(json.dumps(stored))
    for count in (2, 3):
        (note,) = run_study(toy(), tmp_path, replicates=count, jobs=1).notes
        assert "do not record their version of xgboost;" in note.message
    everywhere(monkeypatch, xgboost="99")
    with pytest.raises(InputError, match=r"versions\.xgboost"):
        run_study(toy(), tmp_path, jobs=1)


def test_a_study_records_the_libraries_that_it_uses():
    used = {name: {*read_study(name)[0].libraries()} for name in ("actg175", "msm")}
    assert (used["actg175"], used["msm"]) == ({"xgboost"}, set())
    assert versions("python")["xgboost"] == pytest.importorskip("xgboost").__version__
    assert versions("python")["scipy"] == metadata.version("scipy")


@pytest.mark.r
def test_the_r_engine_records_the_packages_behind_its_fits_and_imputers():
    assert {"R", "mice", "survival", "nnet", "MASS", "rpart"} <= {*versions("r")}
