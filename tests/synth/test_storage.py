"""Saving and loading a model."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pybridge
from pybridge import InputError

RELEASE = Path(__file__).parent.parent / "releases" / "0.1.0"
FIRST_MODELS = ["calibrated-vine", "ipw-terminal", "mi-what-if", "neural-ode"]


@pytest.fixture
def saved(people, drop_out, as_trial, tmp_path):
    model = pybridge.fit(as_trial(drop_out(people(120))), "mi", seed=1, m=2)
    model.save(tmp_path / "model.json")
    return model, tmp_path / "model.json"


def test_a_loaded_model_gives_the_same_sample(people, drop_out, as_trial, tmp_path, method):
    model = pybridge.fit(as_trial(drop_out(people())), method, seed=1)
    model.save(tmp_path / "model.json")
    loaded = pybridge.load_model(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.sample(seed=5), model.sample(seed=5), check_exact=True)
    assert loaded.notes == model.notes
    assert not loaded.sample(seed=6).equals(model.sample(seed=5))


def test_a_new_process_gives_the_same_sample_without_r(saved):
    model, path = saved
    code = (
        "import sys; sys.modules['rpy2'] = None; import pybridge; "
        "print(pybridge.load_model(sys.argv[1]).sample(50, seed=5).to_csv(), end='')"
    )
    child = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert child.stdout == model.sample(50, seed=5).to_csv(), child.stderr


def test_a_later_format_names_both_versions(saved):
    path = saved[1]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    with pytest.raises(InputError, match=r"version 99, .* up to version 2"):
        pybridge.load_model(path)


@pytest.mark.parametrize("text", ["", "[1]", '{"format": "pybridge model"', '{"a": 1}', "[" * 9999])
def test_another_file_is_refused_by_name(tmp_path, text):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(InputError, match=r"other\.json"):
        pybridge.load_model(tmp_path / "other.json")


@given(st.data())
def test_any_damage_gives_a_working_model_or_a_clear_error(saved, data):
    content = parent = json.loads(saved[1].read_text())
    while True:
        key = data.draw(
            st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent)))
        )
        if not (
            isinstance(parent[key], dict | list) and parent[key] and data.draw(st.integers(0, 9))
        ):
            break
        parent = parent[key]
    parent[key] = data.draw(st.sampled_from([None, -7, 0, 999, 1e308, "x", [], {}, [[]]]))
    path = saved[1].with_name("damaged.json")
    path.write_text(json.dumps(content))
    try:
        model = pybridge.load_model(path)
    except InputError as error:
        assert "damaged.json" in str(error)
    else:
        assert len(model.sample(20, seed=1)) == 20


def assert_order_does_not_matter(model, path, **options):
    """With the schema's variables reversed, any index left in the file would point elsewhere."""
    model.save(path)
    content = json.loads(path.read_text())
    content["schema"]["variables"].reverse()
    path.write_text(json.dumps(content))
    found, expected = (m.sample(300, seed=1, **options) for m in (pybridge.load_model(path), model))
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("name", FIRST_MODELS)
def test_a_model_of_version_1_is_saved_again_by_name(name, tmp_path):
    old = pybridge.load_model(RELEASE / "models" / f"{name}.json")
    assert_order_does_not_matter(old, path := tmp_path / "model.json")
    assert json.loads(path.read_text())["version"] == 2
    assert sum("fit it again" in note.message for note in pybridge.load_model(path).notes) == 1


@pytest.mark.parametrize("name", ["wide", "long"])
def test_a_replica_finds_its_variables_by_name(default_models, name, tmp_path):
    model = pybridge.load_model(default_models[name])
    assert_order_does_not_matter(model, tmp_path / "model.json", replica=True)


def test_interactions_subgroups_and_what_if_settings_are_saved_by_name(
    people, drop_out, as_trial, tmp_path
):
    keys = {"interactions": ["age"], "analysis": {"subgroups": ["age"]}}
    table = drop_out(people()).drop(columns="event")
    model = pybridge.fit(as_trial(table, visits=["first"], outcome="second", **keys), seed=1)
    assert_order_does_not_matter(model, path := tmp_path / "model.json", replica=True)
    assert json.loads(path.read_text())["schema"]["modifiers"] == ["age"]
    changed = model.what_if(strata=["sex"], effect=2, sd=12, delta=-3)
    assert_order_does_not_matter(changed, path)


def test_an_unknown_variable_is_named(saved):
    path = saved[1]
    path.write_text(path.read_text().replace('"variable":"second"', '"variable":"secnd"'))
    with pytest.raises(InputError, match=r"model.json.*variable 'secnd'.*Did you mean 'second'"):
        pybridge.load_model(path)


def test_an_index_past_the_schema_of_version_1_is_refused(tmp_path):
    content = json.loads((RELEASE / "models" / "mi-what-if.json").read_text())
    content["gaps"][0]["variable"] = -1
    (path := tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match="no variable number -1"):
        pybridge.load_model(path)


def test_a_stage_is_never_imported_by_a_name_in_the_file(saved, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    path = saved[1]
    path.write_text(path.read_text().replace('"type":"linear"', '"type":"planted:Stage"'))
    with pytest.raises(InputError, match="'planted:Stage', which is neither bundled nor installed"):
        pybridge.load_model(path)
