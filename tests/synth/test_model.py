"""Saving, loading and sampling."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pybridge
from pybridge import InputError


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


def test_a_large_sample_does_not_repeat_its_blocks(saved):
    ages = saved[0].sample(40_000, seed=1).age.astype(float)
    assert abs(ages.autocorr(2**14)) < 0.03


@pytest.mark.parametrize("rows", [0, -1, 2.5, 10**12])
def test_an_impossible_size_is_refused(saved, rows):
    with pytest.raises(InputError, match="number of rows"):
        saved[0].sample(rows)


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


def test_a_shared_draw_is_reused_only_by_models_with_the_same_baseline(people, as_trial):
    shared = {}
    for seed in (1, 2, 1, 3):
        model = pybridge.fit(as_trial(people(60, seed)), seed=1)
        together, alone = model.draw(20, 1, shared), model.draw(20, 1)
        assert (together.complete.values == alone.complete.values).all()
    assert len(shared) == 3
