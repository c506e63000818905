"""The search for rules, on tables whose rules are known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pybridge import Trial
from pybridge.table.plain_table import PlainTable
from pybridge.table.rule_search.significance import log_tail

N = 300
rng = np.random.default_rng(1)
a, b = rng.normal(60, 10, N).round(1), rng.normal(50, 8, N).round(1)
items = rng.integers(0, 4, (4, N))
height, weight = rng.normal(170, 9, N), rng.normal(78, 13, N)
start = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 700, N), "D")
born = pd.Timestamp("1990-01-01") - pd.to_timedelta(rng.integers(0, 18000, N), "D")
wait, jitter = (
    pd.to_timedelta(x, "D") for x in (rng.poisson(a / 30) * 20, rng.integers(25, 32, N))
)
birthday = 100 * start.month + start.day >= 100 * born.month + born.day
yes, group = rng.random(N) < 0.5, rng.integers(0, 3, N)
sex, lasting = np.where(yes, "F", "M"), rng.exponential(400, N).round() + 1
some_b = np.where(group, b, np.nan)
answered = pd.DataFrame(items.T, columns=[*"pqrs"]).mask(rng.random((N, 4)) < 0.12)


def found(table, **keys):
    table = pd.DataFrame(table)
    roles = {"arm": "arm", "control": 0, "baseline": [name for name in table if name != "arm"]}
    table = table if "arm" in table else table.assign(arm=np.arange(len(table)) % 2)
    notes = Trial(table, **roles | keys).with_found_rules().notes
    return [note.message.removeprefix("found ") for note in notes if note.step == "rules"]


def noise(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    tops = rng.choice([2, 3, 5, 90], columns)
    return pd.DataFrame(rng.integers(0, tops, (rows, columns))).add_prefix("x")


PLANTED = {
    "y = b - a": {"y": (b - a).round(1), "a": a, "b": b},
    "y = sum(p, q, r, s)": {"y": items.sum(axis=0), **dict(zip("pqrs", items, strict=True))},
    "y = (a + 2 * b) / 3": {"a": a, "b": b, "y": ((a + 2 * b) / 3).round(1)},
    "y = a / b": {"a": a, "b": b, "y": (a / b).round(2)},
    "y = 100 * (b - a) / a": {"a": a, "b": b, "y": (100 * (b - a) / a).round(1)},
    "y = w / (h / 100) ** 2": {
        "h": height.round(), "w": weight.round(1), "y": (weight / height**2 * 1e4).round(1)
    },
    "y = log(t)": {"t": lasting, "y": np.log(lasting).round(3)},
    "y = years(born, start)": {
        "born": born, "start": start, "y": start.year - born.year - 1 + birthday
    },
    "y = cut(a, [50, 65], ['l', 'm', 'h'])": {
        "a": a.round(), "y": np.array([*"lmh"])[np.digitize(a.round(), [50, 65])]
    },
    "y = b / a <= 0.8": {"a": a, "b": b, "y": (b / a <= 0.8).astype(int)},
    "y = recode(sex, {'F': 2, 'M': 1})": {"y": 1 + yes, "sex": sex},
    "t <= y": {"t": np.minimum(lasting, lasting[::-1]), "y": lasting},
    "start <= y": {"start": start, "y": start + wait},
    "25 <= y - start <= 31": {"start": start, "y": start + jitter},
    "y exists only when sex == 'F'": {"sex": sex, "y": np.where(yes, a, np.nan)},
    "y <= 70": {"y": a.clip(None, 70)},
    "y = a >= 65 or b < 45": {
        "a": a.round(), "b": b.round(), "y": 1 * ((a.round() >= 65) | (b.round() < 45))
    },
    "y = max(a, b)": {"a": a, "b": b, "y": np.maximum(a, b)},
    "y = observed_min(a, b)": {"a": a, "b": some_b, "y": np.fmin(a, some_b)},
    "y = observed_mean(p, q, r, s)": answered.assign(y=answered.mean(axis=1).round(2)),
    "y = observed_sum(p, q, r, s)": answered.assign(y=answered.sum(axis=1)),
    "y = t / 30.4375": {"t": 5 * lasting, "y": (5 * lasting / 30.4375).round(2)},
    "y exists only when sex == 'F' and b < 55": {
        "sex": sex, "b": b.round(), "y": np.where(yes & (b.round() < 55), a, np.nan)
    },
    "y exists only when g == 0 and sex == 'F'": {
        "sex": sex, "g": group, "y": np.where(yes & (group == 0), a, np.nan)
    },
}  # fmt: skip


@pytest.mark.parametrize("rule", PLANTED)
def test_a_planted_rule_is_found_among_noise_and_nothing_else_is(rule):
    assert found(noise(N, 12).assign(**PLANTED[rule])) == [rule]


def test_boxes_of_which_one_is_ticked():
    boxes = {name: (group == k).astype(int) for k, name in enumerate("pqr")}
    assert found(boxes) == ["p + q <= 1", "r = 1 - p - q"]


def test_a_flag_of_any_event():
    events = {name: np.where(x == 0, "Yes", "No") for name, x in zip("pq", items, strict=False)}
    table = events | {"y": np.where((items[:2] == 0).any(axis=0), "Yes", "No")}
    assert found(table) == ["y = 'Yes' if max((p == 'Yes'), (q == 'Yes')) == 1 else 'No'"]


def test_a_subscale_of_items_with_text_labels():
    labels = np.array(["never", "sometimes", "often", "always"])
    table = dict(zip("pqrs", labels[items], strict=True)) | {"y": items[:3].sum(axis=0) + 3}
    points = "{'never': 0, 'sometimes': 1, 'often': 2, 'always': 3}"
    assert found(table) == ["y = " + "".join(f"recode({x}, {points}) + " for x in "pqr") + "3"]


def test_the_side_with_a_heap_is_not_derived():
    days = a.round()
    total = (np.where(group, 100, 1.5 * b) * days).round()
    table = {"days": days, "total": total, "daily": (total / days).round(1)}
    assert "total = days * daily" in found(table)


def test_an_order_that_the_rows_stay_clear_of_is_an_accident_of_units():
    age = np.random.default_rng(0).uniform(0, 1, 750) ** 2 * 21
    weight = (4 + 3 * age) * np.random.default_rng(1).lognormal(0, 0.12, 750)
    assert not found({"age": age.round(3), "weight": weight.round(1)})


def test_times_that_are_censored_together_are_tied():
    table = {"event": yes.astype(int), "t": lasting, "y": lasting + yes * group * lasting[::-1]}
    assert "t == y or event != 0" in found(table)


def test_a_skipped_question_at_every_visit_may_share_its_gates_name():
    visits = {"id": np.arange(N) // 3, "week": np.arange(N) % 3, "arm": np.arange(N) // 3 % 2}
    table = visits | {"ae": yes.astype(int), "ae_grade": np.where(yes, group + 1, np.nan)}
    both = ["ae", "ae_grade"]
    keys = {"id": "id", "long": {"visit": "week", "schedule": [0, 1, 2]}, "visits": both}
    assert "ae_grade exists only when ae == 1" in found(table, baseline=both, **keys)


def test_a_few_slips_are_counted_but_many_mean_no_rule():
    table = pd.DataFrame({"a": a, "b": b, "y": (b - a).round(1)})
    table.loc[7, "b"] *= 10
    assert found(table) == ["y = b - a, with 1 slip"]
    table.loc[:20, "y"] += 1
    assert not found(table)


def test_exceptions_in_one_arm_are_an_effect():
    table = noise(1000, 0).assign(a=np.resize(a, 1000), b=np.resize(b[:290], 1000))
    table = table.assign(y=table.a + table.b + 5 * (table.index < 16))
    assert found(table) == ["y = a + b, with 16 slips"]
    assert not found(table.assign(arm=(table.index < 500).astype(int)))


def test_an_outcome_that_the_arm_separates_is_no_rule():
    assert not found({"arm": yes.astype(int), "a": a, "y": sex}, baseline=["a"], outcome="y")


@pytest.mark.parametrize("roles", [{"outcome": "y1"}, {"secondary": ["y1"]}])
def test_the_values_that_dropouts_lack_stay_missing(roles):
    table = {"y0": a, "completed": yes.astype(int), "y1": np.where(yes, b, np.nan)}
    rules = found(table, baseline=["y0"], visits=["completed"], **roles)
    assert rules == ["completed == 0 or not is_missing(y1)"]


def test_no_rule_quotes_a_rare_label_or_an_extreme():
    site = np.array(["s0", "s1", "s2"], object)[group]
    site[:2] = "Tiny"
    seen = (start + jitter).to_series().to_numpy().copy()
    seen[0] = start[0] + pd.Timedelta(32, "D")
    table = {"site": site, "land": np.where(group, "UK", "FR"), "start": start, "y": seen}
    recoding, window = found(table)
    assert recoding.startswith("land = recode(site") and "Tiny" not in recoding
    assert window == "25 <= y - start <= 31, with 1 slip"


def test_the_search_can_be_turned_off():
    table = PLANTED["y = b - a"] | {"t": a.clip(None, 70)[::-1]}
    assert found(table, columns={"y": {"find_rules": False}}) == ["t <= 70"]
    assert not found(table, find_rules=False)


@settings(max_examples=25)
@given(st.integers(12, 40), st.integers(2, 60), st.integers(0, 99))
def test_a_small_table_of_noise_has_no_rule_even_with_more_columns_than_rows(rows, columns, seed):
    assert not found(noise(rows, columns, seed))


@given(st.integers(0, 30), st.integers(31, 3000), st.floats(0.001, 0.2))
def test_the_binomial_tail_is_scipys(most, rows, chance):
    expected = np.logaddexp.reduce(stats.binom.logpmf(np.arange(most + 1), rows, chance))
    assert log_tail(most, rows, chance) == pytest.approx(expected, abs=1e-8)


def test_a_count_is_not_derived_from_a_percentage_that_rounds_it_away():
    rng = np.random.default_rng(2)
    whole = rng.lognormal(18, 1, N).round()
    part = (whole * np.exp(-np.abs(rng.normal(2, 6, N)))).round()
    table = {"whole": whole, "part": part, "percent": (100 * part / whole).round(2)}
    assert "percent = 100 * part / whole" in found(table)


def test_a_fine_bmi_does_not_make_a_coarse_height_derived():
    table = {"y": (weight.round(1) / height**2 * 1e4).round(3), "h": height.round()}
    assert found(table | {"w": weight.round(1)}) == ["y = w / (h / 100) ** 2"]


def test_two_flags_that_nearly_agree_are_not_copies():
    frame = pd.DataFrame({"p": yes * 1, "q": (yes ^ (np.arange(N) < 2)) * 1})
    assert not PlainTable.of(frame).table.with_found_rules().notes


def test_a_limit_alone_skips_a_question_but_leaves_a_measurement_missing():
    age = a.round()
    table = {
        "age": age,
        "x": np.where(age < 65, b, np.nan),
        "y": np.where(age >= 55, group, np.nan),
    }
    assert found(table) == ["y exists only when age >= 55"]


def test_a_slip_does_not_move_a_limit():
    table = pd.DataFrame(PLANTED["y = a >= 65 or b < 45"])
    table.loc[table.a.idxmax(), "y"] = 0
    assert found(table) == ["y = a >= 65 or b < 45, with 1 slip"]
