"""Stated rules, against pandas and against small tables that were worked by hand."""

import msgspec
import numpy as np
import pandas as pd
import pytest

from pybridge.base.documents import to_json
from pybridge.base.errors import InputError
from pybridge.trial.linked.derive import Derivations, source_tables
from pybridge.trial.linked.derive.formulas import evaluate
from pybridge.trial.linked.derive.rows import linked_rows
from pybridge.trial.linked.spec import as_linked_spec


def spec_with(people=None, **labs):
    structure = {"kind": "measures", "parameter": "test", "visit": "week", "values": ["x"]}
    tables = {"people": {"kind": "people", "baseline": ["age"]} | (people or {})}
    return as_linked_spec({"id": "id", "arm": "arm", "tables": tables | {"labs": structure | labs}})


@pytest.fixture
def tables():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(12), "arm": pd.Categorical(["a", "b"] * 6), "age": 50.0})
    labs = pd.DataFrame({"id": rng.integers(0, 11, 150), "week": rng.permutation(150) * 1.0})
    labs["test"] = pd.Categorical(rng.choice(["hb", "alt"], 150))
    return {"people": people, "labs": labs.assign(x=rng.integers(0, 20, 150) * 1.0)}


@pytest.mark.parametrize(
    ("call", "reference"),
    [
        ("first(x, {})", lambda g: g.x.transform("first")),
        ("last(x, {})", lambda g: g.x.transform("last")),
        ("previous(x, {})", lambda g: g.x.shift()),
        ("total(x, {})", lambda g: g.x.transform("sum")),
        ("average(x, {})", lambda g: g.x.transform("mean")),
        ("running_total(x, {})", lambda g: g.x.cumsum()),
        ("rows({})", lambda g: g.x.transform("size")),
        ("row_number({})", lambda g: g.cumcount() + 1),
        ("is_first({})", lambda g: g.cumcount() == 0),
        ("is_last({})", lambda g: g.cumcount(ascending=False) == 0),
    ],
)
def test_functions_over_rows_agree_with_pandas(tables, call, reference):
    labs = tables["labs"]
    expected = reference(
        labs[labs.x > 4].sort_values("week")[::-1].groupby(["id", "test"], observed=True)
    )
    rows = linked_rows(tables, spec_with())[0]["labs"]
    found = evaluate(call.format("where = x > 4, by = [test], order = -week"), rows).values
    assert np.allclose(found[expected.index], expected.astype(float), equal_nan=True)


def test_a_persons_column_is_read_from_another_table_and_left_out_without_it(tables):
    people = {"derived": {"n": "rows(table = labs)", "top": "last(x, table = labs, order = x)"}}
    spec = spec_with(people, copied={"n": "n"})
    tables = {
        "people": tables["people"].assign(n=0.0, top=0.0),
        "labs": tables["labs"].assign(n=0.0),
    }
    derivations, sources = Derivations.learn(tables, spec), source_tables(tables, spec)
    made, x = derivations.complete(sources, spec), tables["labs"].groupby("id").x
    assert made["people"].n.tolist() == [*x.size(), 0]
    assert made["people"].top[:11].tolist() == x.max().tolist() and np.isnan(made["people"].top[11])
    assert made["labs"].n.equals(made["labs"].groupby("id").x.transform("size").astype(float))
    alone = derivations.complete({"people": sources["people"]}, spec)
    assert list(alone["people"]) == ["id", "arm", "age"]


def test_rows_are_carried_forward_and_only_the_recomputed_columns_change(tables):
    labs = pd.DataFrame({"id": [0, 0, 1], "test": "hb", "week": [0.0, 2, 0], "x": [5.0, 7, 9]})
    labs = labs.assign(how=None, change=0.0, seen=0.0).astype(
        {"test": "category", "how": "category"}
    )
    added = {"set": {"how": "LOCF"}, "visit": "week", "visits": [1, 2, 3], "recomputed": ["change"]}
    derived = {"change": "x - first(x, where = week == 0) if week > 0", "seen": "week"}
    spec = spec_with(derived=derived, empty=["how"], added=[added], order=["id", "week"])
    derivations = Derivations.learn(tables | {"labs": labs}, spec)
    made = derivations.complete(source_tables(tables | {"labs": labs}, spec), spec)
    assert made["labs"].x.tolist() == [5, 5, 7, 7, 9, 9, 9, 9]
    assert made["labs"].change.fillna(-1).tolist() == [-1, 0, 2, 2, -1, 0, 0, 0]
    assert made["labs"].seen.tolist() == [0, 0, 2, 2, 0, 0, 0, 0]
    assert (made["labs"].how == "LOCF").tolist() == [0, 1, 0, 1, 0, 1, 1, 1]
    assert not any(rows.any() for rows in derivations.broken(made, spec)["labs"].values())
    made["labs"].loc[[1, 2], ["x", "change"]] = [[6, 1], [7, 3]]
    broken = derivations.broken(made, spec)["labs"]
    assert {x: np.flatnonzero(rows).tolist() for x, rows in broken.items() if rows.any()} == {
        "change": [2],
        "added rows 1": [1],
    }


def test_ties_are_broken_in_the_order_that_is_written(tables):
    spec = spec_with(derived={"n": "row_number(order = test)"}, order=["id", "test", "x"])
    tables["labs"]["n"] = 1.0
    derivations = Derivations.learn(tables, spec)
    made = derivations.complete(source_tables(tables, spec), spec)
    assert made["labs"].n.tolist() == (made["labs"].groupby("id").cumcount() + 1).tolist()


def test_a_key_that_is_not_listed_takes_the_nearest_or_what_rare_keys_have(tables):
    ages = np.repeat([30.0, 50, 70, 71], [4, 4, 3, 1])
    sites = pd.Categorical([*"AAAABBBB", *"CDEF"])
    people = tables["people"].assign(
        age=ages, site=sites, pooled=pd.Categorical([*"AAAABBBB", *"ZZZZ"])
    )
    labs = pd.DataFrame(
        {"id": range(12), "test": pd.Categorical(["hb"] * 12), "week": 0.0, "x": 1.0}
    )
    real = {"people": people, "labs": labs.assign(limit=ages + 100.25)}
    looked_up = {"modelled": ["site"], "looked_up": {"pooled": ["site"]}}
    spec = spec_with(looked_up, looked_up={"limit": ["test", "age"]})
    derivations = msgspec.json.decode(to_json(Derivations.learn(real, spec)), type=Derivations)
    drawn = {
        "people": people[:3].assign(age=[20.0, 55, 71], site=["B", "C", "new"]),
        "labs": labs[:4].assign(id=[0, 1, 2, 2], test=["hb", "hb", "hb", "alt"]),
    }
    made = derivations.complete(drawn, spec)
    assert made["people"].pooled.tolist() == ["B", "Z", "Z"]
    assert made["labs"].limit.fillna(0).tolist() == [130.25, 150.25, 170.25, 0]


def test_a_rare_term_takes_what_most_rare_terms_of_its_class_have(tables):
    events = pd.DataFrame(
        {"id": range(12), "soc": list("SSSSSSSGGGGG"), "term": list("aaabcdefghij")}
    )
    events = events.assign(query=[None] * 3 + ["skin"] * 4 + [None] * 5)
    stated = {"kind": "events", "terms": ["soc", "term"], "looked_up": {"query": ["soc", "term"]}}
    spec = as_linked_spec(
        {"id": "id", "arm": "arm", "tables": {"people": {"kind": "people"}, "ae": stated}}
    )
    real = {"people": tables["people"], "ae": events}
    made = Derivations.learn(real, spec).complete(source_tables(real, spec), spec)
    assert made["ae"]["query"].notna().tolist() == events["query"].notna().tolist()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("wek + 1", r"\[tables.labs\] y: there is no column 'wek'.*week"),
        ("y + 1", "circle: labs.y -> labs.y"),
        ("first(x, week > 0)", "written with their names"),
        ("first(x", "not closed"),
        ("rows(table = lab)", "there is no table 'lab'"),
        ("is_first(table = people)", "cannot read another table"),
        ("rows(where = test)", "must be true or false"),
        ("__import__('os')", "there is no __import__"),
    ],
)
def test_a_rule_that_cannot_be_followed_is_refused(tables, formula, message):
    with pytest.raises(InputError, match=message):
        Derivations.learn(
            tables | {"labs": tables["labs"].assign(y=1.0)}, spec_with(derived={"y": formula})
        )
