"""Tables on which mice fails quietly, or not at all gracefully."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from pybridge.base.errors import InputError, MethodError
from pybridge.engines import get_engine
from pybridge.engines.protocol import Draws
from pybridge.imputation.chained_equations import default_m
from pybridge.missingness.trial_imputation import impute_trial
from pybridge.table.column import Rule
from pybridge.trial.found_rules import with_found_rules
from pybridge.trial.schema import Layout, Schema, Variable
from pybridge.trial.spec import Spec
from pybridge.trial.trial import Trial

python = get_engine("python")
N = 240
ARM, X, Y = 0, 1, 2


def normal(seed, n=N):
    return np.random.default_rng(seed).normal(size=n)


def gappy(cells, seed=0, share=0.3):
    return np.where(np.random.default_rng([9, seed]).random(len(cells)) < share, np.nan, cells)


x = normal(1)
y = x + normal(2) / 2


def build(*columns, **traits):
    """A trial of an arm and columns v1, v2, ...; `traits` holds their `Variable` fields."""
    values = np.column_stack([np.arange(len(columns[0])) % 2, *columns]).astype(float)
    variables = [Variable("arm", "binary", column="arm", position=0, role="arm", levels=("a", "b"))]
    for j in range(1, values.shape[1]):
        plain = Variable(
            f"v{j}",
            "continuous",
            column=f"v{j}",
            position=j,
            role="visit",
            visit=j - 1,
            decimals=12,
        )
        variables.append(replace(plain, **traits.get(f"v{j}", {})))
    schema = Schema(tuple(variables), Layout(tuple(v.name for v in variables)))
    return Trial.from_values(with_found_rules(schema, values, Spec(""), collinear=True), values)


def categories(count, kind="categorical"):
    return {"kind": kind, "levels": tuple(range(count))}


def run(trial, engine="python", **settings):
    settings = {"m": 3, "iterations": 3, "seed": 1} | settings
    result = impute_trial(trial, get_engine(engine), **settings)
    for i in range(result.m):
        table, seen = result.table(i), ~np.isnan(trial.values)
        assert (np.isnan(table) == trial.absent).all()
        assert (table[seen] == trial.values[seen]).all()
    return result


def closeness(result, j, truth):
    mean = np.mean([result.table(i)[:, j] for i in range(result.m)], axis=0)
    return np.corrcoef(mean[result.data.missing[:, j]], truth[result.data.missing[:, j]])[0, 1]


site = np.random.default_rng(3).integers(0, 300, 2400)
by_site = normal(4, 300)[site] + normal(5, 2400) / 2
in_one_arm = np.where(np.arange(N) % 2, np.nan, gappy(y))
AWKWARD = {
    "small units": lambda: build(x / 1e6, gappy(y / 1e9)),
    "huge scale": lambda: build(x * 1e12, gappy(y * 1e100)),
    "timestamps": lambda: build(1.7e9 + 60 * x, gappy(2e4 + y)),
    "close predictor": lambda: build(y + normal(6) / 10, gappy(y)),
    "near copy": lambda: build(y + normal(6) / 1000, gappy(y)),
    "copies with other gaps": lambda: build(gappy(2 * y, 1), gappy(y), x),
    "predictor twice": lambda: build(x, gappy(y), x + normal(6) / 1e5),
    "constant predictor": lambda: build(x, gappy(y), np.ones(N)),
    "level of nobody": lambda: build(x, gappy(y), 1 + (normal(6) > 0), v3=categories(4)),
    "level without donors": lambda: build(
        x, gappy(y), np.isnan(gappy(y, share=0.02)) == 0, v3=categories(2, "binary")
    ),
    "more columns than rows": lambda: build(x[:40], gappy(y[:40]), *normal(7, (60, 40))),
    "wide": lambda: build(x, gappy(y), gappy(x + normal(6), 1), *normal(7, (110, N))),
    "300 sites": lambda: build(site, gappy(by_site), v1=categories(300)),
    "300 sites with gaps": lambda: build(gappy(site, 1, 0.03), gappy(by_site), v1=categories(300)),
    "predictor in one arm": lambda: build(x, gappy(y), in_one_arm + normal(6), v3={"arms": (0,)}),
    "target in one arm": lambda: build(x, in_one_arm, v2={"arms": (0,)}),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_table_is_filled_and_keeps_its_predictors(name):
    trial = AWKWARD[name]()
    assert closeness(run(trial), Y, by_site if "sites" in name else y[: len(trial)]) > 0.6


@pytest.mark.r
@pytest.mark.parametrize("name", AWKWARD)
def test_the_engines_agree_on_an_awkward_table(name):
    trial = AWKWARD[name]()
    ours, theirs = run(trial), run(trial, "r")
    np.testing.assert_equal(ours.cells, theirs.cells)
    assert ours.notes == theirs.notes


@pytest.mark.r
def test_the_engines_drop_the_same_incomplete_predictor_and_say_so():
    rare = gappy(np.isnan(gappy(y, share=0.05)), 1, 0.01)  # 1 only where the target is missing
    trial = build(x, gappy(y), rare, v3=categories(2, "binary"))
    ours, theirs = run(trial), run(trial, "r")
    np.testing.assert_equal(ours.cells, theirs.cells)
    assert ours.notes == theirs.notes
    assert [(note.column, note.message[-4:]) for note in ours.notes] == [("v2", "'v3'")]


@given(st.integers(-300, 300), st.integers(-300, 300))
def test_units_do_not_change_the_donors(a, b):
    scaled = run(build(x * 1.3**a, gappy(y * 1.3**b)), m=1).cells[Y]
    np.testing.assert_allclose(scaled, run(build(x, gappy(y)), m=1).cells[Y] * 1.3**b)


@given(st.integers(4, 30), st.lists(st.integers(0, 5), min_size=1, max_size=8), st.integers(0, 99))
def test_any_small_table_is_completed_from_its_own_values(n, kinds, seed):
    rng, columns, traits = np.random.default_rng(seed), [], {}
    for j, levels in enumerate(kinds, start=1):
        cells = rng.integers(0, levels, n) if levels else rng.normal(size=n)
        columns.append(np.r_[cells[0], gappy(cells[1:], seed + j, rng.random())])
        if levels:
            traits[f"v{j}"] = categories(levels, rng.choice(["categorical", "ordinal"]))
    trial = build(*columns, **traits)
    for j, cells in run(trial, m=2, iterations=2).cells.items():
        assert np.isin(cells, trial.values[:, j]).all()


def test_absent_cells_are_not_learned_from(engine):
    # Half of the people have no such value, and their stand-in is the median.
    trial = build(x, in_one_arm, v2={"arms": (0,)})
    result = run(trial, engine, imputers="norm", m=20, iterations=1)
    slope = np.polyfit(x[trial.missing[:, Y]], result.cells[Y].mean(axis=0), 1)[0]
    assert slope == pytest.approx(1, abs=0.15)


def test_a_column_that_nothing_predicts_draws_on_all_its_values(engine):
    result = run(build(in_one_arm, v1={"arms": (0,)}), engine)
    assert result.imputers == {1: "sample"}
    assert len(np.unique(result.cells[1][0])) > 15


def test_a_constant_fills_its_own_gaps(engine):
    result = run(build(x, gappy(np.full(N, 7.0))), engine)
    assert (result.table(2)[:, Y] == 7).all()
    assert "one value only" in result.notes[0].message


def test_a_related_variable_is_computed_and_predicts_nothing():
    result = run(build(x, gappy(y + 1), gappy(y + 1) - x))
    table = result.table(1)
    assert result.imputers == {2: "pmm", 3: "computed"}
    np.testing.assert_allclose(table[:, 3], table[:, Y] - table[:, X], atol=1e-9)
    assert (result.cells[Y] == run(build(x, gappy(y + 1))).cells[Y]).all()


def test_an_imputed_end_is_not_before_its_start():
    start = np.round(18000 + 100 * x)
    end = start + np.abs(10 * normal(6)).round()
    table = run(build(gappy(start, 1), gappy(end), v2={"rules": (Rule("v1 <= v2"),)})).table(0)
    assert (table[:, 2] >= table[:, 1]).all()


@pytest.mark.parametrize("kind", ["ordinal", "categorical"])
def test_categories_follow_their_true_chances(kind, engine):
    # Twelve levels, which mice would sort as 1, 10, 11, 12, 2, ...
    score, cuts = normal(8, 1200), np.linspace(-4, 4, 11)
    grade = np.digitize(2 * score + np.random.default_rng(10).logistic(size=1200), cuts)
    trial = build(score, gappy(grade), v2=categories(12, kind))
    drawn, gaps = run(trial, engine, m=6, iterations=1).cells[Y], trial.missing[:, Y]
    chances = 1 / (1 + np.exp(2 * score[gaps, None] - cuts))
    at_most = drawn[..., None] <= np.arange(11)
    for half in (score[gaps] < 0, score[gaps] > 0):  # 0.06 is three standard errors of the fit
        assert np.abs(at_most[:, half].mean(axis=(0, 1)) - chances[half].mean(axis=0)).max() < 0.06


@pytest.mark.r
@pytest.mark.parametrize("kind", ["ordinal", "categorical"])
def test_the_engines_draw_nearly_the_same_categories(kind):
    trial = build(gappy(x, 1), gappy(np.digitize(y, [-1, 0, 1])), v2=categories(4, kind))
    ours, theirs = (run(trial, engine, m=8, iterations=1).cells[Y] for engine in ("python", "r"))
    assert (ours == theirs).mean() > 0.98


def test_m_follows_the_largest_share_missing():
    assert default_m(build(x, y).table) == 5
    assert default_m(build(np.where(np.arange(N) < 62, np.nan, x), gappy(y, share=0.1)).table) == 26


def test_a_table_without_gaps_comes_back_as_it_is(engine):
    assert run(build(x, y), engine).cells == {}


def test_an_empty_column_or_arm_is_refused_by_name():
    with pytest.raises(MethodError, match="Nobody has a value in 'v2'"):
        run(build(x, np.full(N, np.nan)))
    trial = build(x, y)
    trial.values[0, ARM] = np.nan
    with pytest.raises(MethodError, match="'arm' has gaps, and is never imputed"):
        run(trial)


def test_a_gap_that_an_engine_leaves_is_an_error():
    class Leaky(type(python)):
        def impute(self, *arguments):
            return Draws({j: c * np.nan for j, c in super().impute(*arguments).cells.items()})

    with pytest.raises(MethodError, match="left gaps in 'v2'"):
        impute_trial(build(x, gappy(y)), Leaky(), seed=1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"m": 0}, "m must be a whole number"),
        ({"iterations": 2.5}, "iterations must be a whole number"),
        ({"seed": -1}, "seed must be"),
        ({"imputers": "pnm"}, "no imputer 'pnm'"),
        ({"imputers": {"v9": "pmm"}}, "no column 'v9'"),
        ({"imputers": {"v2": "logreg"}}, "continuous column 'v2'. Use pmm or norm"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        run(build(x, gappy(y)), **settings)


@pytest.mark.r
def test_the_engines_agree_where_several_incomplete_predictors_are_collinear():
    # Two levels occur only where the target is missing, so two of the contrasts must go.
    grade = np.where(np.isnan(gappy(y)), np.arange(N) % 6, 1 + np.arange(N) // 2 % 4)
    trial = build(x, gappy(y), gappy(grade, 1, 0.02), v3=categories(6, "ordinal"))
    ours, theirs = (run(trial, engine, m=8, imputers="pmm") for engine in ("python", "r"))
    np.testing.assert_equal(ours.cells, theirs.cells)
    assert ours.notes == theirs.notes != ()
