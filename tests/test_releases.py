"""Every release opens what the earlier ones stored. tools/store_release.py makes the files."""

import json
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import pybridge
from pybridge.study import manifest, replicates
from pybridge.synth.stages.stage import STAGES

RELEASES = Path(__file__).parent / "releases"
# The network computes in single precision, so another processor may round a cell the other way.
NETWORK_SLACK = 0.02


def stored(pattern):
    paths = sorted(RELEASES.glob(f"*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=[str(p.relative_to(RELEASES)) for p in paths])


def as_saved(table, folder, **options):
    pybridge.write_table(table, folder / "now.csv")
    return pd.read_csv(folder / "now.csv", **options)


def test_the_stored_models_and_the_next_releases_have_every_kind_of_stage(default_models, tmp_path):
    wide = RELEASES / "0.1.0" / "wide"
    spec = tomllib.loads(wide.with_suffix(".toml").read_text())
    spec["rules"] = ["abs(score180 - score90) < 100"]
    pybridge.fit(pybridge.read_trial(wide.with_suffix(".csv"), spec)).save(tmp_path / "ruled.json")
    paths = [*RELEASES.glob("*/models/*.json"), *default_models.values(), tmp_path / "ruled.json"]
    models = [json.loads(path.read_bytes()) for path in paths]
    chains = [chain for m in models for chain in (m["baseline"]["chain"], m["follow_up"])]
    stages = [stage for chain in chains for stage in chain["stages"]]
    kinds = {one["type"] for stage in stages for one in (stage, stage.get("stage", stage))}
    assert kinds == set(STAGES.bundled)
    assert any(model["baseline"]["vine"] for model in models)
    assert any(model.get("adjustments") for model in models)


@stored("*.toml")
def test_a_stored_spec_reads_its_table_alike(path, tmp_path):
    found = as_saved(pybridge.read_trial(path.with_suffix(".csv"), path).summary(), tmp_path)
    pd.testing.assert_frame_equal(found, pd.read_csv(path.with_suffix(".variables.csv")))


@stored("models/*.json")
def test_a_stored_model_gives_its_sample(path, tmp_path):
    text = {"dtype": str, "keep_default_na": False}
    expected, model = pd.read_csv(path.with_suffix(".csv"), **text), pybridge.load_model(path)
    found = as_saved(model.sample(expected.id.nunique(), seed=1), tmp_path, **text)
    assert (found != expected).to_numpy().mean() <= NETWORK_SLACK * ("neural" in path.name)
    assert model.fitted.method in str(model)
    if json.loads(path.read_bytes())["version"] == 1:
        assert "fit it again" in str(model) and not model.replicable


@stored("linked")
def test_stored_linked_tables_are_read_alike_and_their_model_gives_its_sample(path, tmp_path):
    trial = pybridge.read_linked(path / "real")
    pd.testing.assert_frame_equal(trial.to_frame(), pd.read_csv(path / "tables.csv"))
    model, people = pybridge.load_model(path / "model.json"), pd.read_csv(path / "sample/adsl.csv")
    pybridge.write_tables(model.sample(len(people), seed=1), tmp_path)
    for expected in (path / "sample").iterdir():
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / expected.name), pd.read_csv(expected))
    assert len(model.replica(seed=1).to_frame()) > 10


@stored("study")
def test_a_stored_study_is_reported_and_resumed(path, tmp_path, monkeypatch):
    study = shutil.copytree(path.parent, tmp_path / "release") / "study"
    out, expected = study / "out", pd.read_csv(study / "summary.csv")
    report = pybridge.report_study(out)
    report.save(out)
    pd.testing.assert_frame_equal(pd.read_csv(out / "summary.csv")[expected.columns], expected)
    assert "The old leave" in (out / "report.html").read_text(encoding="utf-8")

    # Other versions of pybridge or NumPy may not add replicates; all else must still match.
    versions = json.loads((out / "manifest.json").read_bytes())["versions"]
    for module in (manifest, replicates):
        monkeypatch.setattr(module, "versions", lambda engine: versions)
    before = report.rows()
    resumed = pybridge.run_study(study, out, replicates=3, jobs=1)
    after = pybridge.report_study(out).rows()
    assert (resumed.ran, resumed.to_frame().failed.sum()) == (1, 0)
    assert set(after.replicate) == {1, 2, 3}
    assert after[after.replicate < 3].value.sum() == pytest.approx(before.value.sum())


@stored("results/*")
def test_a_stored_folder_of_each_kind_is_reported_whole(path, tmp_path):
    report = pybridge.report_study(path)
    report.save(tmp_path)
    for expected in path.glob("*.csv"):
        table = pd.read_csv(expected)
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / expected.name)[table.columns], table)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    shown = {
        "msm": ["Bias, % of the true effect", "Density", "Effective size"],
        "plasmode": ["% missing", "With effect modification 0.405", "Class AUC", "their mean RMSE"],
        "propensity": ["% missing", "With true effect 1", "RMSE of matching"],
        "power": ["Type I error", "Expected power"],
        "remedies": ["Coverage"],
        "trajectories": ["Synthetic effect"],
    }
    assert [text for text in shown[path.name] if text not in page] == []
