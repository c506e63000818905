"""Disguised copies, ids, one person's values, and the four risks."""

import numpy as np
import pandas as pd
import pytest

from pybridge import Trial, evaluate, read_trial
from pybridge.metrics.disclosure.attacks import risks
from pybridge.metrics.disclosure.identifiers import identifiers
from pybridge.metrics.disclosure.outliers import recurring_extremes
from pybridge.metrics.kernels import nearest_without
from pybridge.metrics.neighbours import distance_blocks, nearest
from pybridge.metrics.profile import Profile
from pybridge.table.precision import significant_digits

N = 200
NUMBERS = ["age", "weight", "y0", "y1", "y2"]
SPEC = {
    "id": "id",
    "arm": "arm",
    "baseline": ["age", "weight", "race", "start", "y0"],
    "visits": ["y1"],
    "outcome": "y2",
}


def sample(seed, people=N):
    rng = np.random.default_rng(seed)
    y = 50 + 5 * rng.normal(size=(3, people)).cumsum(axis=0)
    columns = {
        "id": [f"SYN{k + 1:03}" if seed else f"QX{7000 + k}" for k in range(people)],
        "age": rng.normal(55, 10, people).round(),
        "weight": rng.normal(75, 12, people),
        "race": rng.choice(["White", "Black", "Asian"], people),
        "start": np.datetime64("2020-01-01") + rng.integers(0, 900, people),
        "arm": rng.integers(0, 2, people),
    }
    return pd.DataFrame(columns | {f"y{k}": y[k] for k in range(3)}).round(
        dict.fromkeys(NUMBERS, 1)
    )


def scattered(seed):
    return [f"P{k}" for k in 10**5 + np.random.default_rng(seed).choice(200_000, N, replace=False)]


SPARSE = scattered(0)


@pytest.fixture(scope="module")
def real():
    return Trial(sample(0), **SPEC)


def leaks(real, table):
    return {f.kind: f for f in evaluate(real, table).verdict.disclosure.findings}


def moved(table, rng):
    return table.assign(start=table.start + rng.integers(30, 400, N).astype("m8[D]"))


def jittered(table, rng):
    return table.assign(
        **{name: (table[name] + rng.normal(0, 0.5, N)).round(1) for name in NUMBERS}
    )


@pytest.mark.parametrize(
    ("disguise", "rows", "changed"),
    [
        (moved, N, {"start"}),
        (moved, 6, {"start"}),
        (jittered, 10, set(NUMBERS)),
        (lambda table, rng: table.round({"weight": -1}).eval("y0 = 2 * y0"), N, {"weight", "y0"}),
    ],
)
def test_disguised_copies_are_found_with_the_columns_changed(real, disguise, rows, changed):
    fresh, copies = sample(1), disguise(sample(0), np.random.default_rng(1))
    result = evaluate(
        real, pd.concat([copies, fresh]).iloc[np.r_[:rows, N + rows : 2 * N]].assign(id=fresh.id)
    )
    found = {f.kind: f for f in result.verdict.disclosure.findings}["disguised_copies"]
    assert (found.flag, set(found.columns)) == ("serious", changed)
    assert result.score("linked_rows") == pytest.approx(rows / N, rel=0.35)


@pytest.mark.parametrize(
    ("ours", "theirs", "found"),
    [
        ([f"QX{7000 + k}" for k in range(N)], [f" qx0{7000 + k}" for k in range(N)], True),
        (range(1001, 1001 + N), np.arange(1001.0, 1001 + N), True),
        (range(10**5, 10**6, 4500), [*range(10**5, 122_500, 4500), *range(N - 5)], True),
        (SPARSE, [f"SYN-{key}" for key in SPARSE], True),
        (SPARSE, [key[1:] for key in SPARSE], True),
        (SPARSE, [*SPARSE[:6], *scattered(1)[6:]], True),
        (SPARSE, scattered(1), False),
        (SPARSE, [f"S{key[1:]}" for key in scattered(1)], False),
        ([f"P{k}" for k in range(1001, 1001 + N)], [f"S{k}" for k in range(1001, 1001 + N)], False),
        (range(1, N + 1), range(1, N + 1), False),
        ([f"P{k:03}" for k in range(2, 2 * N + 2, 2)], [f"P{k:03}" for k in range(N)], False),
        (range(101, 101 + N), range(1, N + 1), False),
        (range(10**4, 10**5, 450), range(10**4, 99_800, 449), False),
    ],
)
def test_real_ids_are_found_unless_they_count_from_one_or_meet_by_chance(ours, theirs, found):
    real = Trial(sample(0).assign(id=list(ours)), **SPEC)
    readings = identifiers(real, sample(1).assign(id=list(theirs)), N)
    assert any(reading.flag for reading in readings) == found


def test_columns_that_the_spec_does_not_name(real):
    extra = {
        "Unnamed: 0": range(N),
        "study": "X1",
        "smoker": np.arange(N) % 2,
        "name": [f"Real Name {k}" for k in range(N)],
        "source": sample(0).id,
    }
    result = evaluate(real, sample(1).assign(**extra))
    flags = result.to_frame().query("metric == 'unnamed_column'").set_index("variable").flag
    assert flags.to_dict() == {"smoker": "minor", "name": "serious", "source": "serious"}
    assert result.verdict.disclosure.findings[0].columns == ("source",)
    assert not any(cell in str(result.to_dict()) for cell in ("QX7", "qx7", "Real Name"))


def test_one_person_s_label_and_extreme_are_found_and_not_quoted():
    first, other = sample(0), sample(1)
    first.loc[0, ["race", "weight"]] = "Inuit", 181.4
    real = Trial(first, **SPEC)
    assert not leaks(real, other)
    other.loc[3, "race"], other.loc[9, "weight"] = "Inuit", 181.4
    found = leaks(real, other)
    assert (found["rare_labels"].columns, found["extreme_values"].columns) == (
        ("race",),
        ("weight",),
    )
    assert not any(cell in str(found) for cell in ("Inuit", "181"))


def attacked(seed, copied, held_out):
    whole = Trial(sample(seed + 1, 900), **SPEC)
    seen, fresh, holdout = np.split(whole.values, 3)
    real = Profile(Trial.from_values(whole.schema, seen))
    made = np.r_[seen[: round(300 * copied)], fresh[round(300 * copied) :]]
    other, holdout = (Profile(Trial.from_values(whole.schema, x), real) for x in (made, holdout))
    found, _ = risks(real, other, holdout if held_out else None, seed)
    return [risk for risk in found if risk.variable == "all"]


@pytest.mark.parametrize("held_out", [False, True])
def test_a_risk_is_about_the_share_of_people_copied(held_out):
    for copied in (0.3, 1):
        found = [risk.risk for risk in attacked(0, copied, held_out)]
        assert found == pytest.approx([copied] * 4, abs=0.12)


@pytest.mark.parametrize("held_out", [False, True])
def test_a_second_sample_s_intervals_hold_zero(held_out):
    lower = np.array([[risk.lower for risk in attacked(seed, 0, held_out)] for seed in range(40)])
    assert (lower > 0).mean() < 0.05


def test_the_nearest_row_without_a_variable_is_that_of_a_search_without_it():
    rng = np.random.default_rng(0)
    asked, known = (rng.random((4, rows)).astype(np.float32) * 2 for rows in (15, 60))
    ((_, distances),) = distance_blocks(asked, known)
    parts = np.minimum(np.abs(asked[:, :, None] - known[:, None]), 1)
    assert (nearest_without(distances, asked, known) == (parts.sum(0) - parts).argmin(2)).all()


def test_the_verdict_says_what_was_not_tested(real):
    bare = evaluate(real, Trial.from_values(real.schema, Trial(sample(1), **SPEC).values)).verdict
    full = evaluate(real, sample(1), holdout=sample(2)).verdict
    assert "real ids" in set(bare.not_tested) & set(full.tested)
    assert ["holdout" in str(verdict.not_tested) for verdict in (bare, full)] == [True, False]


def test_the_cases_that_release_0_1_0_passed(trial_files):
    folder = trial_files.parent / "cases" / "evaluate-misses"
    real = read_trial(folder / "data.csv")
    assert leaks(real, folder / "shift365.csv")["disguised_copies"].columns == ("rand_date",)
    assert set(leaks(real, folder / "real_ids.csv")) == {"ids", "unnamed_columns"}


def test_a_few_real_ids_in_an_unnamed_column_are_serious(real):
    table = sample(1).assign(source=sample(0).id.where(np.arange(N) < 10))
    assert leaks(real, table)["ids"].columns == ("source",)


def test_real_rows_that_hide_behind_an_empty_arm_are_found(real):
    fresh = sample(1)
    hidden = pd.concat([sample(0)[:50].assign(arm=np.nan), fresh[50:]]).assign(id=fresh.id)
    assert leaks(real, hidden)["disguised_copies"].flag == "serious"
    assert not leaks(real, fresh.assign(arm=fresh.arm.where(np.arange(N) >= 50)))
    assert not leaks(real, fresh.reindex(range(N + 5)))  # blank rows hold nobody


def test_rows_that_the_filter_leaves_out_get_no_tick():
    real = Trial(sample(0).assign(itt="Y"), **SPEC, filter={"itt": "Y"})
    table = sample(1).assign(itt=np.where(np.arange(N) < 50, "N", "Y"))
    assert "25%" in leaks(real, table)["unscored_rows"].text


def test_two_new_people_repeated_are_not_taken_for_copies(real):
    for seed in (1, 2, 3):
        table = sample(seed).groupby("arm").head(1).iloc[[0, 1] * (N // 2)].drop(columns="id")
        result = evaluate(real, table)
        assert result.verdict.state == "differs"
        assert result.score("linked_rows") == 0


def test_a_handful_of_rows_supports_no_use_outright(real):
    assert "yes" not in {use.supported for use in evaluate(real, sample(1, 12)).verdict.uses}


def test_an_early_dropout_that_is_equal_by_chance_is_no_copy():
    def dropping_out(seed):
        table = sample(seed)[["arm", "race", "y0", "weight", "age", "y1", "y2"]].round({"y0": 0})
        table.loc[:3, ["weight", "age", "y1", "y2"]] = np.nan
        return table

    ours, theirs = dropping_out(0), dropping_out(1)
    real = Trial(ours, arm="arm", baseline=["race", "y0", "weight", "age"], visits=["y1", "y2"])
    assert "copies" not in leaks(real, pd.concat([ours[:1], theirs[1:]]))
    assert "copies" in leaks(real, pd.concat([theirs[:-1], ours[-1:]]))


def test_nearest_rows_in_a_large_pool_are_those_of_a_full_sort():
    rng = np.random.default_rng(0)
    asked, known = (rng.normal(size=(4, rows)).astype("f4") for rows in (20, 5000))
    every = np.abs(asked[:, :, None] - known[:, None]).clip(max=1).sum(axis=0)
    assert (nearest(asked, known, 3)[0] == every.argsort(axis=1)[:, :3]).all()


def test_copies_of_real_people_without_an_arm_are_found():
    failures = sample(7, 30).assign(arm=np.nan, y1="not done", y2=np.nan, id=SPARSE[:30])
    real = Trial(pd.concat([sample(0), failures], ignore_index=True), **SPEC)
    table, baseline = sample(1), SPEC["baseline"]
    assert not leaks(real, table)
    table.loc[:29, baseline] = failures[baseline]
    assert "disguised_copies" in leaks(real, table)
    assert "ids" in leaks(real, sample(1).assign(source=failures.id))


def test_an_extreme_on_a_coarse_grid_may_recur_by_chance():
    counts = np.sort(np.random.default_rng(3).lognormal(14, 1.2, 400))
    real = np.r_[[float(f"{x:.2g}") for x in counts[:-2]], 4.4e7]
    assert recurring_extremes((real, real), (real, real), 1.0) == 1
    assert recurring_extremes((real, real), (real, real), 1.0, significant_digits(real, 0)) == 0
    real[-1] = 4.4e8  # no rounding explains this one
    assert recurring_extremes((real, real), (real, real), 1.0, significant_digits(real, 0)) == 1
