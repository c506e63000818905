"""`init` leaves identifiers out, whatever they are called, and its draft quotes nobody's cell."""

import json

import numpy as np
import pandas as pd
import pytest

from pybridge import init


def people(n, seed):
    """Two sets of columns, under names that tell nothing: identifiers, and measurements."""
    rng = np.random.default_rng(seed)

    def names(letters, length, pool):
        pool = ["".join(rng.choice(list(letters), length)) for _ in range(pool)]
        return rng.choice(pool, n)

    age, start = rng.integers(30, 85, n), np.datetime64("2019-01-01") + rng.integers(0, 900, n)
    born = pd.Series(start - (age * 365.25 + rng.integers(0, 365, n)).astype(int))
    identifiers = [
        names("абвгдежзиклм", 6, 60),
        names("王李张刘陈杨黄赵吴周", 2, 45),
        names("ABCDEFGHJKLMNPRST", 2, 300),
        rng.choice(9 * 10**6, n, replace=False) + 10**6,
        rng.choice(90_000, n, replace=False) + 10_000,
        rng.choice(3 * n, n, replace=False) + 1000,
        rng.choice([101, 102, 205], n, p=[0.7, 0.2, 0.1]) * 10_000 + rng.permutation(n),
        rng.integers(4 * 10**9, 7 * 10**9, n),
        born,
        born.dt.strftime("%Y%m%d").astype(int),
        born.dt.strftime("%y%m%d").astype(int),
        (born - pd.Timestamp("1899-12-30")).dt.days,
        start - rng.integers(1500, 2600, n),
    ]
    measurements = [
        age,
        start,
        rng.normal(250_000, 50_000, n).round(),
        rng.lognormal(10.6, 0.6, n).round(),
        (10 ** rng.normal(4.5, 0.9, n)).round(),
        rng.normal(3300, 550, n).round(),
        rng.integers(1, 1500, n),
        [f"Practice {k}" for k in rng.integers(0, n // 6, n) % 36],
        rng.choice(["Weiß", "Schwarz", "Asiatisch", "Andere"], n, p=[0.7, 0.2, 0.08, 0.02]),
    ]
    return (
        {f"{prefix}{chr(97 + k)}": np.asarray(cells) for k, cells in enumerate(columns)}
        for prefix, columns in (("qq", identifiers), ("zz", measurements))
    )


@pytest.mark.parametrize("n", [100, 300, 3000])
def test_identifiers_are_known_by_their_values(n):
    identifiers, measurements = people(n, seed=n)
    table = pd.DataFrame({"id": range(n), "arm": np.arange(n) % 2, **identifiers, **measurements})
    assert set(init(table, "arm").left_out) == set(identifiers)


@pytest.mark.parametrize("n", [100, 400, 3000])
def test_codes_points_and_titles_do_not_hide_an_identifier(n):
    rng = np.random.default_rng(n)
    surnames = ["".join(rng.choice(list("abcdeghiklmnorstu"), 6)) for _ in range(200)]
    weights = 1 / np.arange(1, 201)
    identifiers = {
        "qa": np.where(np.arange(n) == 3, -99, rng.integers(10**6, 10**7, n)),
        "qb": rng.integers(10**4, 10**5, n) + rng.integers(18, 23, n) / 100,
        "qc": rng.integers(2018, 2023, n) + rng.integers(1, 10**5, n) / 10**5,
        "qd": rng.integers(-9000, 6000, n) * 86400,
        "qe": ["Frau " + name for name in rng.choice(surnames, n, p=weights / weights.sum())],
        "qf": rng.uniform(52.3, 52.6, n).round(6),
        "qg": rng.uniform(-1.2, 0.4, n).round(6),
    }
    measurements = {
        "za": rng.lognormal(10, 1, n).round(2),
        "zb": rng.uniform(30, 80, n).round(6),
        "zc": rng.normal(size=n).round(6),
        "zd": rng.normal(size=n).round(6),
        "ze": np.where(np.arange(n) == 3, -99, rng.normal(3300, 550, n).round()),
        "zf": rng.normal(0, 900, n).round(),
    }
    table = pd.DataFrame({"id": range(n), "arm": np.arange(n) % 2, **identifiers, **measurements})
    assert set(init(table, "arm").left_out) == set(identifiers)


def test_a_long_table_counts_each_person_once():
    identifiers, measurements = people(150, seed=1)
    table = pd.DataFrame({"id": range(150), "arm": [0, 1] * 75, **identifiers, **measurements})
    table = table.merge(pd.DataFrame({"week": [0, 4, 8]}), how="cross")
    rng = np.random.default_rng(2)
    table = table.assign(y=rng.normal(size=450), tube=rng.integers(10**8, 10**9, 450))
    assert set(init(table, "arm").left_out) == {*identifiers, "tube"}


def test_a_childs_birth_is_known_by_the_age_that_it_gives():
    rng = np.random.default_rng(3)
    days = rng.integers(30, 700, 80)
    table = pd.DataFrame({"arm": [0, 1] * 40, "x": np.datetime64("2022-03-01") - days})
    assert list(init(table.assign(meses=days // 30), "arm").left_out) == ["x"]


@pytest.mark.parametrize("ready", [True, False])
def test_nothing_that_is_passed_on_quotes_a_cell(ready, tmp_path, run):
    rng = np.random.default_rng(4)
    columns = {
        "id": [f"Secret{k}" for k in range(60)],
        "arm": ["drug", "placebo"] * 30,
        "age": rng.integers(30, 80, 60),
        "hb": rng.normal(13, 1, 60).round(1),
        "seen": np.datetime64("2021-01-13") + np.arange(60),
        "dosed": [f"{8 + k // 10:02}:{k:02}" for k in range(60)],
        "comment": "",
        "outcome": "well",
    }
    table = pd.DataFrame(columns).astype(str)
    table.loc[7, ["arm", "hb", "seen", "dosed", "comment", "outcome"]] = "Secret remark"
    table.loc[9, "comment"] = "Secret address"
    (table if ready else table.iloc[[*range(60), 3]]).to_csv(tmp_path / "t.csv", index=False)
    done = run("init", tmp_path / "t.csv", "--arm", "arm", "--json")
    assert json.loads(done.out)["ready"] == ready
    assert "Secret" not in done.out + (tmp_path / "t.toml").read_text()
    assert "it has a cell in row 9" in (tmp_path / "t.toml").read_text()
    assert json.loads(done.out)["spec"]["columns"]["hb"]["unreadable"] == "missing"
    assert ready or "both id = Secret3" in done.err


@pytest.mark.parametrize("holders", [2, 7, 30])
def test_an_identifier_that_few_people_have_is_left_out_too(holders):
    identifiers, _ = people(200, seed=holders)
    identifiers |= {"donor_id": np.arange(200) * 7 % 200, "kin": [f"Kin {k}" for k in range(200)]}
    table = pd.DataFrame(identifiers)[["qqa", "qqd", "qqh", "qqi", "donor_id", "kin"]][:holders]
    table = table.reindex(range(200)).assign(arm=[0, 1] * 100, age=np.arange(200) % 37 + 30)
    draft = init(table, "arm")
    # Two short numbers show nothing, and no generator releases a column that so few people have.
    assert set(draft.spec.modelled) - {"arm", "age"} == ({"donor_id"} if holders < 5 else set())
