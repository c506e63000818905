import itertools

import numpy as np
import pandas as pd
import pytest

from pybridge.base.errors import InputError
from pybridge.table.column import Column
from pybridge.table.expressions import literal, parse, quote

NA = np.nan
COLUMNS = [
    Column("x", "continuous"),
    Column("week 4", "continuous"),
    Column("sex", "binary", ("F", "M")),
    Column("pain", "ordinal", ("none", "mild", "severe")),
    Column("dose@12", "ordinal", (0, 10, 40)),
    Column("seen", "date"),
]
VALUES = np.array([[1.5, 2, 0, 0, 0, 18321], [-2.5, 0, 1, 2, 2, 18322], [NA, 3, NA, 1, 1, NA]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x ^ 2 + 1", [-1.25, -5.25, NA]),
        ("x / `week 4`", [0.75, NA, NA]),
        ("x ** 0", [1, 1, NA]),
        ("round(x)", [2, -3, NA]),
        ("dose@12 * 2", [0, 80, 20]),
        ("0 < x <= `week 4`", [1, 0, NA]),
        ("0.1 + 0.2 == 0.3", [1, 1, 1]),
        ("sex == 'f'", [1, 0, NA]),
        ("'mild' <= pain", [0, 1, 1]),
        ("pain not in ('none', 'mild')", [0, 1, 0]),
        ("x if sex == 'M' else 7", [7, -2.5, NA]),
        ("mean(x, `week 4`) + max(x, 0)", [3.25, -1.25, NA]),
        ("count(x, sex, pain) + coalesce(x, 0)", [4.5, 0.5, 1]),
        ("cut(`week 4`, [2, 3])", [1, 0, 2]),
        ("recode(pain, {'none': 0, 'mild': 5}, 9)", [0, 9, 5]),
        ("seen > '2020-02-29'", [0, 1, NA]),
        ("years(date('2000-03-01'), seen)", [19, 20, NA]),
        ("ifelse(!is.na(x) & pain %in% c('none'), pmax(x, 2), 7 %% 4)", [2, 3, 3]),
        ("is_missing(sex) or not (x > 0)", [0, 1, 1]),
    ],
)
def test_values(text, expected):
    parse(text).check(COLUMNS)
    np.testing.assert_allclose(parse(text).evaluate(COLUMNS, VALUES), expected)


def test_logic_is_that_of_pandas_nullable_booleans():
    values = np.array(list(itertools.product([0, 1, NA], repeat=3)))
    columns = [Column(name, "continuous") for name in "abc"]
    a, b, c = (pd.array(cells, "boolean") for cells in values.T)
    found = parse("a == 1 and not b == 1 or c == 1").evaluate(columns, values)
    np.testing.assert_array_equal(found, (a & ~b | c).to_numpy(float, na_value=NA))


def test_results_are_encoded_as_the_target_column():
    flag, group = Column("f", "binary", ("Y", "N")), Column("g", "binary", ("high", "low"))
    np.testing.assert_array_equal(parse("x > 0").cells(flag, COLUMNS, VALUES), [0, 1, NA])
    cut = parse("cut(x, [0], ['low', 'high'])")
    np.testing.assert_array_equal(cut.cells(group, COLUMNS, VALUES), [0, 1, NA])


@pytest.mark.parametrize("odd", ["a b", "a`b", "it's", 'a"b', "if", "1st", "Größe", "a\\", "log"])
def test_any_name_and_label_can_be_written(odd):
    expression = parse(f"{quote(odd)} == {literal(odd)}")
    assert expression.names == expression.labels == (odd,)
    assert expression.evaluate([Column(odd, "binary", ("z", odd))], np.ones((1, 1))) == 1


def test_structure():
    assert parse("2 * (a - b) / 4 + mean(a, 3)").linear == (1.5, {"a": 1.0, "b": -0.5})
    assert parse("a * b").linear is None
    sides = [(a.names, op, b.names) for a, op, b in parse("a > b and 1 <= c - d").comparisons]
    assert sides == [(("b",), "<", ("a",)), ((), "<=", ("c", "d"))]
    assert parse("a + 'a' + ab").renamed({"a": "a@Week 1"}) == "`a@Week 1` + 'a' + ab"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os')", "there is no __import__"),
        ("x.real", "no column 'x.real'"),
        ("x[0]", "cannot be read"),
        ("lambda: 1", "cannot be read"),
        ("{**x}", "cannot be read"),
        ("", "cannot be read"),
        ("x = 1", "Write =="),
        ("sex == 'female'", "no label 'female'"),
        ("sex + 1", "holds labels"),
        ("x == 'a'", "not a number"),
        ("round(x, 1, 2)", "cannot take 3"),
        ("x in 3", "needs a list"),
        ("[x]", "a list goes only"),
        ("cut(x, [2, 1])", "must rise"),
        pytest.param("x" + " + x" * 20_000, "deep", id="long sum"),
        pytest.param("-" * 200_000 + "x", "characters", id="long text"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse(text).check(COLUMNS)
