"""Any damage to a spec, scenario, study or model gives a result or a clear error.

For a long run: pytest tests/test_fuzz.py --hypothesis-profile long
"""

import copy
import datetime
import json
import math
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

import pybridge
from pybridge import PybridgeError
from pybridge.base.documents import to_json
from pybridge.base.resources import shipped
from pybridge.missingness.scenario import read_scenario
from pybridge.study.kinds import read_study
from pybridge.study.manifest import describe
from pybridge.trial.spec_parsing import read_spec

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

STORED = Path(__file__).parent / "releases" / "0.1.0"
NUMBERS = [0, 1, -1, 2, 7, 400, 10**6, 10**12, 2**63, 10**400, 0.5, -0.5, 1e-320, 1e30, 1e308]
ODD = [*NUMBERS, True, "", "x", "\0", "/", "x" * 5000, [], {}, [[]], [""], [0, 0], {"x": 1}]
IN_TOML = [*ODD, math.nan, math.inf, datetime.date(2020, 1, 1), datetime.time(1)]


def places(content, path=()):
    """The path to every value. Only the ends of a long list count, as they would crowd the rest."""
    keys = content if isinstance(content, dict) else range(len(content))
    for key in keys if isinstance(content, dict) or len(keys) < 12 else (keys[0], keys[-1]):
        yield (*path, key)
        if isinstance(content[key], dict | list):
            yield from places(content[key], (*path, key))


def at(content, path):
    return at(content[path[0]], path[1:]) if path else content


def damaged(data, content, odd):
    """With a value or two removed, repeated, renamed, or replaced by an odd one or another."""
    content, random = copy.deepcopy(content), data.draw(st.randoms(use_true_random=True))
    for _ in range(random.choice([1, 1, 2])):
        paths = list(places(content))
        kinds = {}  # so that a key which stands once is hit as often as one of a long list
        for path in paths:
            kinds.setdefault(tuple(k if isinstance(k, str) else 0 for k in path), []).append(path)
        *path, key = random.choice(random.choice(list(kinds.values())))
        parent, how = at(content, path), random.choice("rmooookkk")
        alike = [at(content, p) for p in paths if type(at(content, p)) is type(parent[key])]
        if how == "r":
            del parent[key]
        elif how == "m" and isinstance(parent, list):
            parent.insert(random.randrange(len(parent)), copy.deepcopy(parent[key]))
        elif how == "m":
            parent[str(random.choice(paths)[-1])] = parent.pop(key)
        else:
            parent[key] = copy.deepcopy(random.choice(odd if how == "o" else alike))
    return content


def damaged_toml(data, source, folder):
    content = damaged(data, tomllib.loads(source.read_text(encoding="utf-8")), IN_TOML)
    (folder / "damaged.toml").write_text(tomli_w.dumps(content), encoding="utf-8")
    return folder / "damaged.toml"


@pytest.mark.parametrize("name", ["wide", "long"])
@given(st.data())
def test_a_spec(tmp_path, name, data):
    spec = damaged_toml(data, STORED / f"{name}.toml", tmp_path)
    with suppress(PybridgeError):
        trial = pybridge.read_trial(STORED / f"{name}.csv", spec)
        assert set(trial.to_frame()) == set(trial.spec.named)
        assert to_json(trial.to_dict())


@pytest.fixture(scope="module")
def complete():
    return pybridge.data("actg175-complete")


@given(st.sampled_from(sorted(shipped("scenarios").glob("actg175/[1-6]?.toml"))), st.data())
def test_a_scenario(tmp_path, complete, source, data):
    with suppress(PybridgeError):
        result = pybridge.ampute(complete, damaged_toml(data, source, tmp_path), seed=1)
        assert len(result.to_frame()) == len(complete)
        assert str(result)


@given(st.sampled_from(sorted(shipped("scenarios").glob("*/[!0-9]*.toml"))), st.data())
def test_a_study(tmp_path, source, data):
    for scenario in source.parent.glob("[0-9]*.toml"):
        (tmp_path / scenario.name).write_bytes(scenario.read_bytes())
    with suppress(PybridgeError):
        study, cases = read_study(damaged_toml(data, source, tmp_path))
        assert cases
        assert to_json(describe(study, cases[:1], 1, {}))


@pytest.mark.parametrize(
    "name", ["wide", "long", *sorted(p.stem for p in STORED.glob("models/*.json"))]
)
@given(st.data())
def test_a_model(tmp_path, default_models, name, data):
    path, source = (
        tmp_path / "damaged.json",
        default_models.get(name, STORED / "models" / f"{name}.json"),
    )
    path.write_text(json.dumps(damaged(data, json.loads(source.read_bytes()), [*ODD, None])))
    try:
        model = pybridge.load_model(path)
    except PybridgeError as error:
        assert "damaged.json" in str(error)
        return
    assert str(model) and to_json(model.to_dict()) and model.coefficients().shape[1] == 3
    with suppress(PybridgeError):
        table = model.sample(300, seed=1, replica=model.replicable)
        assert len(table) >= 300
        assert {variable.column for variable in model.schema.variables} <= set(table)
        pybridge.write_table(table, tmp_path / "sample.csv")


@pytest.mark.parametrize("load", [pybridge.load_model, read_study, read_scenario, read_spec])
def test_a_file_of_another_kind_is_refused_by_name(tmp_path, load):
    for text in (b"a = 1", b"\xff\xfe", b"a = " + b"[" * 9999, b"[" * 9999, b"a = " + b"9" * 9999):
        (tmp_path / "other.toml").write_bytes(text)
        with pytest.raises(PybridgeError, match=r"other\.toml"):
            load(tmp_path / "other.toml")


def test_numbers_too_large_for_the_machine(tmp_path):
    spec = tomllib.loads((STORED / "long.toml").read_text(encoding="utf-8"))
    spec["long"]["schedule"][-1] = 1e30
    assert len(pybridge.Trial(pybridge.read_table(STORED / "long.csv"), spec).to_frame())
    model = json.loads((STORED / "models" / "calibrated-vine.json").read_bytes())
    model["gaps"][0]["regression"]["coefficients"][0] = 10**400
    (tmp_path / "model.json").write_text(json.dumps(model))
    with pytest.raises(PybridgeError, match="Expected finite numbers"):
        pybridge.load_model(tmp_path / "model.json")
