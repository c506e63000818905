"""Nothing that fewer than three people have reaches a model or a sample."""

import json

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge import InputError, MethodError
from pybridge.base.documents import to_json


def numbers(content):
    if isinstance(content, dict):
        content = list(content.values())
    if isinstance(content, list):
        return [number for part in content for number in numbers(part)]
    return [content] if isinstance(content, float) else []


@pytest.mark.parametrize("baseline", ["vine", "chain"])
@pytest.mark.parametrize("n", [30, 300])
def test_planted_secrets_stay_out(people, drop_out, as_trial, tmp_path, method, n, baseline):
    """The model is the same whatever the secrets are, so it cannot hold them in any form."""

    def model_with(age, value, label):
        table = drop_out(people(n, seed=4), seed=2)
        table["id"], table["note"] = [f"{label}-{k}" for k in range(n)], label
        first, second = table.dropna().index[:2]
        table.loc[first, ["age", "sex"]] = [age, label]
        table.loc[[first, second], "second"] = [value, 1500 - value]
        trial = as_trial(table, id="id", columns={"sex": {"type": "categorical"}})
        model = pybridge.fit(trial, method, seed=1, baseline=baseline)
        model.save(tmp_path / "model.json")
        return table, model, (tmp_path / "model.json").read_text()

    table, model, text = model_with(117, 987.6, "Zanzibar")
    assert text == model_with(104, 543.2, "Yokohama")[2]
    synthetic = model.sample(5000, seed=1, complete=True)
    assert list(synthetic) == ["age", "sex", "arm", "first", "second", "event", "id"]
    assert set(synthetic.sex) == {"F", "M"}
    assert not set(synthetic.id) & set(table.id)
    assert synthetic.age.max() < table.age.nlargest(3).min() + 1.5 * 8  # the true SD is 8
    assert synthetic.second.max() < 120


def test_a_model_holds_no_value_of_one_person(people, as_trial, tmp_path, method):
    table = people(200)
    rng = np.random.default_rng(1)
    table[["age", "first", "second"]] += rng.random((200, 3)).round(6)
    table.loc[::5, ["second", "event"]] = np.nan
    pybridge.fit(as_trial(table), method, seed=1).save(tmp_path / "model.json")
    held = np.array(numbers(json.loads((tmp_path / "model.json").read_text())))
    real = table[["age", "first", "second"]].stack().dropna().to_numpy()
    assert len(held) > 100
    assert np.abs(held[:, None] - real).min() > 1e-9


@pytest.mark.parametrize("n", [24, 200])
def test_training_rows_are_copied_no_more_often_than_others(people, as_trial, method, n):
    """Ten releases of the real size, of a table so coarse that rows can agree by chance."""
    copies = np.zeros(2)
    for seed in range(10):
        table = people(2 * n, seed).round()
        synthetic = pybridge.generate(as_trial(table[:n]), method, seed=seed, baseline="chain")
        rows = pd.MultiIndex.from_frame(synthetic.astype(table.dtypes))
        copies += [
            pd.MultiIndex.from_frame(half).isin(rows).sum() for half in (table[:n], table[n:])
        ]
    assert copies[0] - copies[1] <= 2 * np.sqrt(copies.sum() + 1)


def test_a_column_of_rare_labels_is_left_empty(people, as_trial):
    table = people(40).assign(sex=[f"town {k // 2}" for k in range(40)])
    model = pybridge.fit(as_trial(table, columns={"sex": {"type": "categorical"}}), seed=1)
    assert model.sample(seed=1).sex.isna().all()
    assert "town" not in repr(model)


def test_tiny_trials_and_arms_are_refused(people, as_trial):
    with pytest.raises(MethodError, match="8 people"):
        pybridge.fit(as_trial(people(8, seed=1)))
    table = people(40)
    table.loc[:1, "arm"] = "rescue"
    with pytest.raises(MethodError, match="'rescue'"):
        pybridge.fit(as_trial(table))


def test_raw_margins_are_never_saved(people, as_trial, tmp_path):
    model = pybridge.fit(as_trial(people()), "cc_by_stage", margins="raw")
    with pytest.raises(InputError, match="holds real values"):
        model.save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("site", ["A", "Z"], ids=["the reference level", "another level"])
@pytest.mark.parametrize("method", ["calibrated", "aipw", "mi", "ipw_indicator"])
def test_the_one_observed_person_of_a_site_does_not_set_its_values(people, as_trial, method, site):
    def site_mean(value):
        table = people(200)
        table.loc[:5, ["sex", "first"]] = [site, np.nan]
        table.loc[0, "first"] = value
        trial = as_trial(table, visits=["first"], outcome=None)
        synthetic = pybridge.generate(
            trial, method, rows=20_000, seed=1, complete=True, baseline="chain"
        )
        return synthetic["first"][synthetic.sex == site].mean()

    assert site_mean(64) - site_mean(40) < 24 / 3


def test_the_extremes_of_the_complete_cases_do_not_set_the_range(people, as_trial):
    def oldest(planted):
        table = people(200).assign(age=np.random.default_rng(1).normal(60, 8, 200).round(3))
        table.loc[table.age.nlargest(20).index, "second"] = np.nan
        table.loc[table.dropna().age.nlargest(2).index, "age"] = planted
        return pybridge.generate(as_trial(table), "cc_all_stage", rows=20_000, seed=1).age.max()

    assert oldest(72) == oldest(76) < 72


@pytest.mark.parametrize("column", ["age", "first", "second"])
def test_an_extreme_decides_neither_a_columns_type_nor_a_sparse_columns_value(
    people, as_trial, column
):
    def saved(planted):
        table = people(120).round()
        table.loc[5:, "first"] = np.nan
        table.loc[2, column] = planted
        return to_json(pybridge.fit(as_trial(table), seed=1).fitted)

    assert saved(115) == saved(7777) == saved(150.25)
