"""Each kind of part gives what the same steps give when they are done one by one."""

import gc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import pybridge
from pybridge import InputError

SPEC = {"arm": "arm", "baseline": ["x"], "outcome": "y"}


def ols(table):
    table = table.dropna()
    x = np.c_[np.ones(len(table)), table.arm, table.x]
    b, (squares,), *_ = np.linalg.lstsq(x, table.y)
    return b[1], np.sqrt(squares / (len(x) - 3) * np.linalg.inv(x.T @ x)[1, 1]), len(x) - 3


def complete(rng, n=80):
    x, arm = rng.normal(size=n), np.arange(n) % 2
    return pd.DataFrame({"arm": arm, "x": x, "y": 0.5 * arm + x + rng.normal(size=n)})


def lose_x(table, rng, rate=0.3):
    table.loc[rng.random(len(table)) < rate, "x"] = np.nan
    return table


def test_bundled_names_formulas_and_imputers_equal_the_same_steps_by_hand(simulate, values):
    def pooled(table, seed):
        row = pybridge.impute(table, seed=seed).fit("y ~ arm + x").pool().to_frame().iloc[1]
        return row.to_dict()

    methods = {
        "mi": "mi",
        "by hand": pooled,
        "mi, ols": ("mi", ols),
        "own tables": lambda t, seed: map(pybridge.impute(t, seed=seed).table, range(1, 6)),
        "cc": "complete_cases",
        "formula": "y ~ x + arm",
        "ols": ols,
        "knn": KNNImputer(),
        "pipeline": (make_pipeline(KNNImputer()), ols),
        "knn by hand": lambda t: ols(pd.DataFrame(KNNImputer().fit_transform(t), None, t.columns)),
        "ipw": "ipw",
    }
    study = simulate(methods)
    for metric in ("estimate", "standard_error", "df", "lower"):
        found = values(study, metric)
        for first, *same in (list(methods)[:4], list(methods)[4:7], list(methods)[7:10]):
            for name in same:
                assert list(found[name]) == pytest.approx(list(found[first])), (metric, name)
    assert "coefficient arm of y ~ arm + x" in str(study)
    assert values(study)[["mi", "cc", "knn", "ipw"]].nunique(axis=1).eq(4).all()


def test_the_grid_reaches_whichever_part_names_it(simulate):
    def source(rng, n, effect):
        return pd.DataFrame({"y": np.full(n, effect), "x": np.arange(n) * 1.0})

    def mechanism(table, lost, **others):
        return table.assign(x=table.x.mask(table.x >= len(table) - lost))

    study = simulate(
        {
            "count": partial(lambda t, f, scale: (f(t.x.count()) * scale, 1), scale=1),
            "fill": (SimpleImputer(), lambda table: table.x.iloc[-1]),
        },
        source,
        mechanism=mechanism,
        truth=lambda effect: 2 * effect,
        grid={
            "n": np.array([4, 9]),
            "effect": [-1, 1],
            "lost": 1,
            "f": [float],
            "strategy": "constant",
        },
    )
    table = study.performance()
    assert table.scenario[0] == "n=4 effect=-1 lost=1 f=float strategy=constant"
    assert list(table.n) == [4] * 4 + [9] * 4 and list(table.truth) == [-2, -2, 2, 2] * 2
    assert list(table.bias + table.truth) == [3, 0, 3, 0, 8, 0, 8, 0]
    assert table.coverage[1::2].isna().all()


def test_a_table_is_its_own_truth_and_a_trial_has_its_own_analysis(simulate, values):
    frame = complete(np.random.default_rng(1))
    methods = {
        "full": "full_data",
        "cc": "complete_cases",
        "ols": ols,
        "mi": "mi",
        "knn": KNNImputer,
    }
    options = {"mechanism": lose_x, "truth": None}
    plain, trial = (simulate(methods, s, **options) for s in (frame, pybridge.Trial(frame, SPEC)))
    assert frame.notna().all(axis=None)
    assert list(trial.performance().truth) == pytest.approx([ols(frame)[0]] * 5)
    alike = (values(study).drop(columns="mi") for study in (plain, trial))
    pd.testing.assert_frame_equal(*alike, atol=1e-6)
    assert (values(trial).mi != values(trial).cc).all()
    assert "starts from the same table" in plain.page().sections[0].blocks[0].heading
    scenario = {"gaps": {"x": {"rate": 0.5}}}
    stated = simulate(methods, complete, spec=SPEC, mechanism=scenario, replicates=6)
    assert values(stated, "df").cc.mean() == pytest.approx(37, abs=6)
    resampled = simulate({"ols": ols}, frame, resample=True, truth=None, replicates=150)
    assert abs(resampled.performance().relative_error_model_se.item()) < 20


def test_labels_several_arms_and_the_control(simulate, values):
    def labelled(rng, arms):
        table = complete(rng, 90).assign(arm=np.resize(arms.split(), 90), site=[*"abc"] * 30)
        table["y"] = table.x + 9 * (table.arm == "drug") + rng.normal(size=90)
        return table.assign(
            site=table.site.sample(frac=0.8, random_state=rng).to_numpy().tolist() + [None] * 18
        )

    methods = {"mi": "mi", "knn": KNNImputer()}
    two = simulate(methods, labelled, grid={"arms": "drug placebo"})
    assert (abs(values(two) - 9) < 1).all(axis=None)
    options = {"grid": {"arms": "control drug sham"}}
    three = simulate(methods, labelled, truth={"drug": 9, "sham": 0}, **options).performance()
    assert list(three.estimand) == ["drug", "sham"] * 2 and (abs(three.bias) < 1).all()
    with pytest.raises(InputError, match=r"'armdrug', 'armsham'.* not clear"):
        simulate(methods, labelled, **options)


def test_a_generator_is_fitted_afresh_and_seeded(simulate, values):
    class Bootstrap:
        def fit(self, table):
            assert not hasattr(self, "table")
            self.table = table

        def sample(self, rows):
            return self.table.sample(rows, replace=True)

    frame = complete(np.random.default_rng(1))
    study = simulate({"boot": Bootstrap()}, frame, analysis=ols, truth=None)
    seeds = study.rows().seed.unique()
    by_hand = [ols(frame.sample(80, replace=True, random_state=seed))[0] for seed in seeds]
    assert list(values(study).boot) == pytest.approx(by_hand)


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ((1, 2), [1, 1 - 2 * stats.norm.ppf(0.975), 0]),
        (np.array([9, 2, 4]), [9, 9 - 2 * stats.t.ppf(0.975, 4), 1]),
        ((1, np.nan, 0.6, 3), [1, 0.6, 1]),
        ({"estimate": 1, "lower": 0.6, "upper": 3, "p": 0.2}, [1, 0.6, 0]),
        (pd.Series({"estimate": 1.0, "std.error": 0.0}), [1, 1, 1]),
        ({"x": (5, 1), "arm": (1, 0)}, [1, 1, 1]),
        (np.float32(2), [2, np.nan, np.nan]),
        ((2, None), [2, np.nan, np.nan]),
        ((np.array([1.0]), np.array([0.0])), [1, 1, 1]),
        (pd.Series({"x": 5.0, "arm": 2.0}), [2, np.nan, np.nan]),
        (pd.Series({"se": 0.0, "beta": 3.0}), [3, 3, 1]),
        (pd.Series([3.0, 0.0]), [3, 3, 1]),
        ({"estimate": 1, "ci_lower": 0.6, "ci_upper": 3}, [1, 0.6, 1]),
    ],
)
def test_the_forms_of_an_estimate(simulate, returned, expected):
    rows = simulate({"own": lambda table: returned}, replicates=1).rows().set_index("metric").value
    assert list(rows[["estimate", "lower", "rejection"]]) == pytest.approx(expected, nan_ok=True)


def test_numbers_that_are_no_standard_error_are_not_taken_for_one(simulate):
    returned = {
        "an estimate and its limits": (0.5, 0.2, 0.8),
        "p-value is outside": {"estimate": 1, "p": 7},
        "it is not clear which": {"mean": 1, "variance": 0.01},
    }
    study = simulate({cause: lambda t, value=value: value for cause, value in returned.items()})
    assert list(study.summary().Failed) == [3, 3, 3]
    assert all(row.method in row.cause for row in study.results.failures().itertuples())


def test_failures_are_counted_and_a_changed_table_harms_no_other_method(simulate):
    def vandal(table):
        table["y"] *= 0
        return 1 / int(table.y.sum()), 1

    broken = {"none": lambda t: None, "nan": lambda t: (np.nan, 1), "se": lambda t: (1, -1)}
    study = simulate({"vandal": vandal, **broken, "exit": lambda t: exit(3), "ols": ols})
    table = study.performance()
    assert list(table.failed) == [3, 3, 3, 3, 3, 0]
    assert table.bias.iloc[-1] == simulate({"ols": ols}).performance().bias.item()
    for cause in ("ZeroDivisionError", "returned a NoneType", "estimate is nan", "negative"):
        assert cause in str(study)
    only = simulate({"vandal": vandal})
    assert only.performance().failed.item() == 3 and "ZeroDivisionError" in only.page().html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": {}}, "one method or more"),
        ({"methods": {"a": "mii"}}, "Did you mean 'mi'"),
        ({"methods": {"a": 3}}, "must be a function"),
        ({"methods": {"a": LinearRegression()}}, "neither transforms nor samples"),
        ({"methods": {"a": lambda table, k: 1}}, "`k`, which nothing supplies"),
        ({"methods": {"a": lambda: 1}}, "must take the table"),
        ({"methods": {"a": "ipw"}, "analysis": "y ~ arm"}, "trial's own analysis"),
        ({"methods": {"a": "nowhere:f"}}, "does not load"),
        ({"methods": {"a": "nowhere.R:f"}}, "cannot read the R script"),
        ({"analysis": "y ~ arm + z"}, "no column 'z'"),
        ({"term": "age"}, "which of them is 'age'"),
        ({"grid": {"m": [2], "size": [1]}}, "'size', which no source"),
        ({"grid": {"n": [5, 5]}}, "two scenarios"),
        ({"truth": None}, "Give `truth`"),
        ({"truth": np.nan}, "must be a number"),
        ({"source": lambda rng: [1]}, "must return a DataFrame"),
        ({"source": lambda rng: 1 / 0}, "The source failed: ZeroDivisionError"),
        ({"source": pd.DataFrame({"a": [1], "b": [2]})}, "does not say what to estimate"),
        ({"mechanism": {"gaps": {"x": {"rate": 0.5}}}}, "Give a `spec`"),
    ],
)
def test_a_fault_is_named_before_anything_is_written(simulate, tmp_path, options, message):
    with pytest.raises(pybridge.PybridgeError, match=message):
        simulate(**{"methods": {"mi": "mi"}, "out": tmp_path / "out"} | options)
    assert not (tmp_path / "out").exists()


def test_the_replicates_that_are_said_to_be_needed_give_the_wanted_error(simulate):
    methods = {"mean": lambda table: (table.y.mean(), table.y.sem())}
    pilot = simulate(methods, pd.DataFrame({"y": range(9)}), resample=True, replicates=150)
    needed = pilot.replicates_needed("bias", 0.04)
    assert needed == pytest.approx(np.var(range(9)) / 9 / 0.04**2, rel=0.25)
    folder = pilot.folder
    del pilot
    gc.collect()
    assert not folder.exists()


def test_the_remedies_kind_leaves_out_people_with_gaps_of_their_own(tmp_path):
    frame = lose_x(complete(np.random.default_rng(2), 4000), np.random.default_rng(3), 0.1)
    frame.to_csv(tmp_path / "trial.csv", index=False)
    (tmp_path / "trial.toml").write_text('arm = "arm"\nbaseline = ["x"]\noutcome = "y"')
    (tmp_path / "lose.toml").write_text("gaps.x = { rate = 0.4, observed = { y = 3 } }")
    (tmp_path / "study.toml").write_text(
        'kind = "remedies"\ndata = "trial.csv"\nseed = 1\nreplicates = 3\nscenarios = '
        '[{ files = ["lose.toml"], methods = ["full_data", "complete_cases", "mi"] }]'
    )
    run = pybridge.run_study(tmp_path, tmp_path / "out", jobs=1)
    full, cases, mi = pybridge.report_study(tmp_path / "out").performance().itertuples()
    assert full.truth == pytest.approx(ols(frame)[0]) and abs(full.bias) < 1e-7
    assert abs(mi.bias) < abs(cases.bias)
    assert (
        f"leaves out {frame.x.isna().sum()} people" in run.results.manifest.scenarios["lose"].about
    )


def test_the_time_leaves_out_a_workers_first_run_unless_it_is_the_only_one(simulate, monkeypatch):
    def compiles_once(table):
        clock[0] += 1 if clock[0] else 50
        return 0, 1

    for replicates, seconds in ((4, 1), (1, 50)):
        clock = [0]
        monkeypatch.setattr("time.process_time", lambda clock=clock: clock[0])
        study = simulate({"own": compiles_once}, replicates=replicates)
        assert study.results.cells.seconds.item() == seconds


def test_an_imputer_gives_a_trials_coded_columns_only_their_levels(simulate, values):
    def binary(rng):
        table = complete(rng)
        return lose_x(table.assign(x=1.0 * (table.x > 0)), rng)

    levels = (KNNImputer(), lambda table: table.x.nunique() + table.x.isna().sum())
    assert list(values(simulate({"knn": levels}, binary, spec=SPEC)).knn) == [2] * 3
    mean = simulate({"mean": lambda table: table.fillna(0.4)}, binary, spec=SPEC)
    assert "'x' got values that are none of the trial's levels" in str(mean)
