"""Repeated measures, on simulated tables whose truth is known."""

import msgspec
import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.base.documents import convert, to_json
from pybridge.base.errors import InputError
from pybridge.synth.linked.lives import Lives
from pybridge.synth.linked.measures import MeasuresModel, fit_measures
from pybridge.trial.linked.draft.parameters import draft_parameters
from pybridge.trial.linked.spec import as_linked_spec

WEEKS = np.array([0, 4, 8, 12, 16])
ITEMS = ["A", "B", "C", "D"]
LONG = {"kind": "measures", "parameter": "test", "visit": "week", "time": "day", "values": ["y"]}


def people_of(n, rng):
    dead = rng.random(n) < 0.1
    left = dead | (rng.random(n) < 0.3)
    people = pd.DataFrame({
        "id": np.arange(n),
        "arm": np.arange(n) % 2,
        "male": rng.integers(0, 2, n) * 1.0,
        "weight": rng.normal(75, 12, n).round(1),
        "dead": dead * 1.0,
        "left": left * 1.0,
        "end": np.where(left, rng.integers(10, 100, n), 112 + rng.integers(-2, 3, n)) * 1.0,
    })  # fmt: skip
    predictors = people[["male", "dead", "left"]].assign(weight=(people.weight - 75) / 12)
    return Lives(people, people.arm.to_numpy(), np.zeros(n), people.end.to_numpy(), predictors)


def visits_of(lives, rng):
    """Planned visits with gaps, one on leaving early (week 98), and a call-back (week 99)."""
    n, row = len(lives.arm), lives.people
    days = WEEKS * 7.0 + rng.integers(-2, 3, (n, 5)) * (WEEKS > 0)
    days[:, -1] = np.where(row.left, np.inf, row.end)
    days = np.c_[days, row.end, rng.integers(110, 120, n)]
    came = (days < row.end.to_numpy()[:, None]) & (rng.random(days.shape) > 0.08)
    came[:, 0], came[:, 4], came[:, 5] = True, row.left == 0, row.left == 1
    came[:, 6] = (row.left > row.dead) & (rng.random(n) < 0.5)
    person, k = np.nonzero(came)
    return pd.DataFrame({"id": person, "week": np.r_[WEEKS, 98.0, 99][k], "day": days[came]})


def long(visits, **values):
    table = visits.join(pd.DataFrame(values)).melt(list(visits), var_name="test", value_name="y")
    return table.astype({"test": "category"})


def trial_of(n=400, seed=0):
    rng = np.random.default_rng(seed)
    lives = people_of(n, rng)
    visits = visits_of(lives, rng)
    who, time, row = visits.id.to_numpy(), visits.day.to_numpy() / 112, lives.people

    def noise(sd):
        return rng.normal(0, sd, len(who))

    illness = rng.normal(0, 1, n)[who] + time * (1 - lives.arm + 2 * row.left.to_numpy())[who]
    illness += noise(0.4)
    items = {name: np.clip(np.round(2 + illness + noise(0.7)), 0, 6) for name in ITEMS}
    liver = rng.normal(0, 0.4, n)[who] + 0.2 * illness + noise(0.2)
    labs = long(
        visits,
        ALT=np.exp(3 + liver + noise(0.1)).round(),
        AST=np.exp(3 + liver + noise(0.1)).round(),
        PSA=np.exp(noise(0.5)).round(2),
        WEIGHT=(row.weight.to_numpy()[who] + noise(1.5) * (time > 0)).round(1),
    )
    labs = labs[(labs.test != "PSA") | (row.male.to_numpy()[labs.id] > 0) & (labs.week % 8 == 0)]
    scores = long(visits, **items, TOTAL=sum(items.values()))
    return {"people": row, "scores": scores, "labs": labs.reset_index(drop=True)}, lives


def spec_of(**tables):
    people = {"kind": "people", "baseline": ["male", "weight"], "end": "end"}
    return as_linked_spec({"id": "id", "arm": "arm", "tables": {"people": people, **tables}})


def fitted(tables, lives, spec):
    """The model as it comes back from its file."""
    model = fit_measures(tables, spec, lives, np.random.default_rng(0))
    return convert(msgspec.json.decode(to_json(model)), MeasuresModel, "model")


def wide(*tables):
    return pd.concat(tables).pivot_table("y", ["id", "week"], "test", observed=True)


def changes(table):
    values = wide(table)
    return (values - values.xs(0, level="week")).drop(0, level="week")


@pytest.fixture(scope="module")
def case():
    real, lives = trial_of()
    spec = draft_parameters(real, spec_of(scores=LONG, labs=LONG))
    model = fitted(real, lives, spec)
    many = people_of(4000, np.random.default_rng(1))
    return real, lives, model, many, model.draw(many, np.random.default_rng(2))


def test_tables_share_a_calendar_that_keeps_to_follow_up(case):
    *_, many, drawn = case
    visits = pd.concat(drawn.values())[["id", "week", "day"]].drop_duplicates()
    assert not visits.duplicated(["id", "week"]).any()
    row = many.people.loc[visits.id].set_axis(visits.index)
    assert ((visits.day > row.end) == (visits.week == 99)).all()
    assert not row.dead[visits.week == 99].any()
    assert (visits.day == row.end)[visits.week == 98].all()
    assert set(visits.id[visits.week == 98]) == set(many.people.id[many.people.left > 0])
    planned = visits[visits.week < 98].sort_values(["id", "week"])
    assert (planned.groupby("id").day.diff().dropna() > 0).all()


def test_visits_and_tests_are_as_common_as_the_real_ones(case):
    real, _, _, many, drawn = case
    counts = [x["labs"].groupby(["test", "week"], observed=True).size() for x in (real, drawn)]
    assert set(counts[0].index) == set(counts[1].index)
    assert (counts[0] / 400 - counts[1] / 4000).abs().max() < 0.06
    assert many.people.male[drawn["labs"].query("test == 'PSA'").id].all()


def test_margins_changes_and_correlations_are_kept(case):
    real, *_, drawn = case
    ours, theirs = (wide(x["scores"], x["labs"]) for x in (real, drawn))
    assert ((theirs.mean() - ours.mean()) / ours.std()).abs().max() < 0.12
    assert (theirs.std() / ours.std() - 1).abs().max() < 0.1
    assert (theirs.rank().corr() - ours.rank().corr()).abs().max().max() < 0.1
    assert theirs.ALT.skew() > 1
    for name in ("scores", "labs"):
        assert (changes(drawn[name]).std() / changes(real[name]).std() - 1).abs().max() < 0.12


def test_a_total_is_its_items_and_a_baseline_is_the_persons(case):
    *_, many, drawn = case
    scores = wide(drawn["scores"])
    assert (scores[ITEMS].sum(axis=1) == scores.TOTAL).all()
    assert (wide(drawn["labs"]).WEIGHT.xs(0, level="week") == many.people.weight).all()


def test_dropout_stays_related_to_efficacy(case):
    real, lives, _, many, drawn = case
    gaps = []
    for tables, people in ((real, lives.people), (drawn, many.people)):
        change = changes(tables["scores"]).TOTAL.xs(8, level="week")
        gaps.append(change.groupby(people.left).mean().diff().iloc[-1])
    assert gaps[0] > 2
    assert gaps[1] == pytest.approx(gaps[0], rel=0.35)


def test_a_balanced_draw_has_the_real_mean_changes(case):
    real, lives, model, *_ = case
    drawn = model.draw(lives, np.random.default_rng(3), balanced=True)
    for name, tests in (("labs", ["ALT", "AST", "WEIGHT"]), ("scores", ["TOTAL"])):
        ours, theirs = (
            changes(x[name])[tests].groupby(lambda key: (key[0] % 2, key[1])) for x in (real, drawn)
        )
        assert ((theirs.mean() - ours.mean()) / ours.sem()).abs().median().max() < 0.15


def test_people_chosen_from_a_pool_keep_their_rows(case):
    _, lives, model, *_ = case
    courses, chosen = model.courses(lives, np.random.default_rng(4)), np.array([17, 3, 250])
    pool, few = model.tables(courses, ["scores"]), model.tables(courses.take(chosen))
    assert list(pool) == ["scores"]
    for k, person in enumerate(chosen):
        ours, theirs = (x["scores"].query(f"id == {i}") for x, i in ((pool, person), (few, k)))
        assert (
            ours[["week", "day", "y"]].to_numpy().tolist()
            == theirs[["week", "day", "y"]].to_numpy().tolist()
        )
        assert set(few["labs"].query(f"id == {k}").day) == set(ours.day)


@pytest.mark.parametrize("n", [30, 150])
def test_the_model_is_the_same_whatever_outlier_or_rare_label_is_planted(n):
    stated = spec_of(labs=LONG | {"modelled": ["remark"]})
    models = []
    for value, label in ((9e3, "Rex"), (7e5, "Zoe")):
        tables, lives = trial_of(n)
        labs = tables["labs"].astype({"test": object})
        labs["remark"] = np.where(labs.id % 3 == 0, "cloudy", "clear")
        own = labs.id == 5
        labs.loc[own & (labs.test == "ALT"), ["y", "remark"]] = value, label  # in all their rows
        labs.loc[own & (labs.test == "AST"), "test"] = label
        labs.loc[(labs.id == 6) & (labs.week > 0), "week"] += value
        tables["labs"] = labs.astype({"test": "category", "remark": "category"})
        models.append(to_json(fitted(tables, lives, stated)))
        assert label.encode() not in models[-1]
    assert models[0] == models[1]


def test_more_series_than_people_are_not_memorized():
    rng = np.random.default_rng(0)
    lives = people_of(40, rng)
    visits = pd.DataFrame({"id": np.repeat(range(40), 2), "week": np.tile([0.0, 4], 40)})
    effects = rng.normal(size=(80, 100))  # of those who took part, and of as many who did not
    values = {f"P{j}": effects[visits.id, j] + rng.normal(0, 0.3, 80) for j in range(100)}
    spec = spec_of(labs=LONG | {"time": None})
    model = fitted({"labs": long(visits, **values)}, lives, spec)
    drawn = wide(model.draw(lives, rng)["labs"])[list(values)].xs(0, level="week").to_numpy()
    assert model.covariance.person.loadings.shape[1] <= 8
    assert np.corrcoef(drawn, effects[:40])[:40, 40:].max() < 0.7  # a copy would have 0.96


def test_a_wide_table_at_irregular_times_with_every_type_of_column():
    rng = np.random.default_rng(0)
    lives = people_of(300, rng)
    days = np.c_[np.zeros(300), rng.integers(5, 40, (300, 12))].cumsum(axis=1)
    who, k = np.nonzero(days <= lives.follow_up[:, None])
    y = (rng.normal(50, 8, 300)[who] + days[who, k] / 10 + rng.normal(0, 3, len(who))).round(1)
    date = np.datetime64(0, "s") + days[who, k].astype("timedelta64[D]")
    real = pd.DataFrame({
        "id": who,
        "date": date,
        "y": np.where(rng.random(len(y)) < 0.1, np.nan, y),
        "text": pd.Categorical([f"{x:g}" for x in y]),
        "hand": pd.Categorical(np.where(who % 4 == 0, "left", "right")),
        "grade": pd.cut(y, [0, 48, 60, 200], labels=["normal", "high", "severe"], ordered=False),
        "stage": pd.Series(rng.random(len(y)) < 0.2).groupby(who).cumsum() + 1.0,
        "read": date + rng.integers(0, 3, len(y)).astype("timedelta64[D]"),
        "hour": rng.integers(8, 17, len(y)).astype("timedelta64[h]").astype("timedelta64[s]"),
        "remark": pd.Categorical([f"seen {i}" for i in range(len(y))]),
    })  # fmt: skip
    stated = {
        "kind": "measures",
        "time": "date",
        "values": ["text"],
        "modelled": [*real][2:3] + [*real][4:],
    }
    model = fitted({"visits": real}, lives, spec_of(visits=stated))
    drawn = model.draw(lives, rng)["visits"]
    day = (drawn.date - pd.Timestamp(0)).dt.days
    assert [x.kind for x in drawn.dtypes] == [x.kind for x in real.dtypes]
    assert len(drawn) == pytest.approx(len(real), rel=0.06)
    assert (day <= lives.follow_up[drawn.id]).all()
    assert not drawn.duplicated(["id", "date"]).any()
    number = drawn.text.astype(float)
    assert np.polyfit(day, number, 1)[0] == pytest.approx(0.1, abs=0.03)
    assert (number == drawn.y)[drawn.y.notna()].all()
    assert drawn.y.isna().mean() == pytest.approx(0.1, abs=0.03)
    grades = pd.cut(number, [0, 48, 60, 200], labels=["normal", "high", "severe"])
    assert (grades.astype(str) == drawn.grade.astype(str)).mean() > 0.95
    assert (drawn.groupby("id").hand.nunique() == 1).all()
    assert (drawn.groupby("id").stage.diff().dropna() >= 0).all()
    assert drawn.stage.mean() == pytest.approx(real.stage.mean(), rel=0.15)
    assert set((drawn.read - drawn.date).dt.days) == {0, 1, 2}
    assert drawn.remark.isna().all()
    assert [note.column for note in model.notes if "empty" in note.message] == ["visits.remark"]


def test_a_range_flag_follows_its_value_and_the_persons_sex():
    real, lives = trial_of(300)

    def high(table):
        return table.y > np.where(lives.people.male[table.id], 32, 26)

    labs = real["labs"].query("test == 'ALT'").reset_index(drop=True)
    labs["flag"] = pd.Categorical(np.where(high(labs), "H", "N"))
    model = fitted({"labs": labs}, lives, spec_of(labs=LONG | {"modelled": ["flag"]}))
    drawn = model.draw(lives, np.random.default_rng(0))["labs"]
    assert ((drawn.flag == "H") == high(drawn)).mean() > 0.99


def test_a_label_that_belongs_to_one_visit_stays_there():
    real, lives = trial_of(300)
    rated = real["scores"].query("test == 'TOTAL'").reset_index(drop=True)
    response = np.array(["CR", "PR", "SD"])[np.digitize(rated.y, [5, 10])]
    rated["y"] = pd.Categorical(np.where((rated.week == 98) & (rated.id % 5 > 0), "PD", response))
    drawn = fitted({"rated": rated}, lives, spec_of(rated=LONG)).draw(
        lives, np.random.default_rng(0)
    )
    shares = [
        pd.crosstab(x.week, x.y.astype(str), normalize="index") for x in (rated, drawn["rated"])
    ]
    assert shares[1].PD.drop(98).max() == 0
    assert (shares[0] - shares[1]).abs().drop(99).max().max() < 0.12


def test_a_summary_without_a_visit_or_a_time_is_drawn():
    real, lives = trial_of(200)
    rated = real["scores"].query("test == 'TOTAL'")
    best = rated.groupby("id", as_index=False).y.min().assign(test="BEST")
    real["scores"] = pd.concat([rated, best], ignore_index=True).astype({"test": "category"})
    model = fitted(real, lives, spec_of(scores=LONG, labs=LONG))
    drawn = model.draw(lives, np.random.default_rng(0))["scores"]
    ours = drawn.query("test == 'BEST'").set_index("id")
    assert ours.index.tolist() == list(range(200))
    assert ours[["week", "day"]].isna().all().all()
    assert ours.y.corr(drawn.query("test == 'TOTAL'").groupby("id").y.min()) > 0.6


def test_visits_are_matched_by_date_whatever_their_labels():
    real, lives = trial_of(100)
    real["labs"]["week"] = pd.Categorical("Visit " + real["labs"].week.astype(str))
    real["diary"] = real["scores"].query("test == 'A'")[["id", "day", "y"]].reset_index(drop=True)
    diary = {"kind": "measures", "time": "day", "values": ["y"]}
    model = fitted(real, lives, spec_of(scores=LONG, labs=LONG, diary=diary))
    drawn = model.draw(lives, np.random.default_rng(0))
    days = [set(zip(x.id, x.day, strict=True)) for x in drawn.values()]
    assert days[0] == days[1] == days[2]


def test_derived_parameters_are_found_and_hold():
    real, lives = trial_of(200)
    rng, row = np.random.default_rng(0), lives.people
    scores, labs = wide(real["scores"]), wide(real["labs"])[["ALT", "WEIGHT"]]
    visits = real["scores"].drop_duplicates(["id", "week"]).set_index(["id", "week"])[["day"]]
    visits = visits.loc[scores.index].reset_index()
    scores.loc[rng.random(len(scores)) < 0.05, "B"] = np.nan
    labs = labs.iloc[np.lexsort((visits.day, visits.id))]
    who, height = labs.index.get_level_values("id"), rng.normal(170, 9, 200).round()
    labs["BMI"] = (labs.WEIGHT / (height[who] / 100) ** 2).round(1)
    labs["HEIGHT"] = np.where(labs.index.get_level_values("week") == 0, height[who], np.nan)
    labs["STEP"] = (labs.ALT.groupby("id").diff() / np.where(row.male[who], 20, 10)).round(2)
    labs["GAIN"] = (100 * (labs.WEIGHT / row.weight[who].to_numpy() - 1)).round(1)
    scores["TOTAL"] = scores[ITEMS].mean(axis=1) * 4
    for name, table in (("scores", scores), ("labs", labs.loc[scores.index])):
        real[name] = long(visits, **{c: x.to_numpy() for c, x in table.items()})
    spec = draft_parameters(real, spec_of(scores=LONG, labs=LONG))
    assert set(spec.tables["labs"].formulas) == {"BMI", "STEP", "GAIN"}
    drawn = fitted(real, lives, spec).draw(lives, rng)
    scores, labs = wide(drawn["scores"]), wide(drawn["labs"])
    assert scores.B.isna().any()
    assert np.allclose(scores.TOTAL, scores[ITEMS].mean(axis=1) * 4)
    metres = labs.HEIGHT.groupby("id").transform("first") / 100
    assert (labs.BMI - labs.WEIGHT / metres**2).abs().max() < 0.0501
    first = labs.query("week in (0, 4)")
    divisor = np.where(row.male[first.index.get_level_values("id")], 20, 10)
    assert (first.STEP - first.ALT.groupby("id").diff() / divisor).abs().max() < 0.0051


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        ({"TOTL": "A + B"}, "no parameter 'TOTL'"),
        ({"TOTAL": "A + Z"}, "no column 'Z'"),
        ({"TOTAL": "A +"}, "TOTAL: In"),
        ({"TOTAL": "A + B", "A": "TOTAL - B"}, "from itself"),
    ],
)
def test_a_wrong_formula_is_refused(formulas, message):
    real, lives = trial_of(30)
    with pytest.raises(InputError, match=message):
        fitted(real, lives, spec_of(scores=LONG | {"formulas": formulas}))


@pytest.mark.parametrize("seed", range(30))
def test_any_thin_or_gappy_table_draws_valid_rows(seed):
    rng = np.random.default_rng(seed)
    real, lives = trial_of(int(rng.choice([12, 25, 60])), seed)
    if rng.random() < 0.2:
        lives = Lives(
            lives.people, lives.arm, lives.start, lives.follow_up + np.inf, lives.predictors[[]]
        )
    stated = {}
    for name in ("scores", "labs"):
        table = real[name].sample(frac=rng.choice([0, 0.02, 0.2, 0.7, 1]), random_state=seed)
        for column in ("y", "day", "week"):
            table[column] = table[column].mask(
                rng.random(len(table)) < rng.choice([0, 0, 0, 0.2, 1])
            )
        table["y"] = rng.choice([1, 1, 0, 1e-7, -1e9]) * table.y
        if rng.random() < 0.3:
            table["y"] = pd.Categorical(("x" + (table.y % 4).astype(str)).where(table.y.notna()))
        stated[name] = {
            k: v for k, v in LONG.items() if k in ("kind", "values") or rng.random() < 0.75
        }
        named = [stated[name][k] for k in ("parameter", "visit", "time") if k in stated[name]]
        real[name] = table[["id", *named, "y"]].reset_index(drop=True)
    model = fitted(real, lives, draft_parameters(real, spec_of(**stated)))
    for name, table in model.draw(lives, rng, balanced=bool(seed % 2)).items():
        assert list(table) == list(real[name])
        assert len(table) <= 1.5 * len(real[name]) + 20
        assert table.id.between(0, len(lives.arm) - 1).all()
        if table.y.dtype == float and table.y.count():
            low, high = real[name].y.min(), real[name].y.max()
            assert table.y.dropna().between(2 * low - high, 2 * high - low).all()


def test_a_result_that_ends_the_series_is_in_the_last_row_alone():
    rng = np.random.default_rng(0)
    lives = people_of(200, rng)
    table = visits_of(lives, rng).query("week != 99").reset_index(drop=True)
    progressed = ~table.id.duplicated(keep="last") & (rng.random(len(table)) < 0.6)
    table = table.assign(week=table.groupby("id").cumcount() * 1.0)
    table["y"] = np.where(progressed, 4.0, rng.integers(1, 4, len(table)))
    spec = spec_of(scans={"kind": "measures", "visit": "week", "time": "day", "values": ["y"]})
    drawn = fitted({"scans": table}, lives, spec).draw(people_of(2000, rng), rng)["scans"]
    assert not (drawn.y == 4)[drawn.id.duplicated(keep="last")].any()
    assert (drawn.y == 4).sum() / 2000 == pytest.approx(progressed.sum() / 200, abs=0.1)


def test_triplicates_keep_their_numbers_their_agreement_and_whole_minutes():
    rng, n = np.random.default_rng(0), 80
    start = np.datetime64("2020-01-01", "s") + rng.integers(0, 99, n) * np.timedelta64(1, "D")
    adsl = pd.DataFrame({"USUBJID": [f"P{k:03}" for k in range(n)], "TRTSDT": start})
    adsl["TRT01P"] = np.resize(["Drug", "Placebo"], n)
    who, visit, repeat = np.indices((n, 3, 3)).reshape(3, -1)
    date = start[who] + visit * np.timedelta64(21, "D")
    adeg = pd.DataFrame({
        "USUBJID": adsl.USUBJID.to_numpy()[who],
        "PARAMCD": "QTCF",
        "AVISITN": visit,
        "ADT": date,
        "ADTM": date + (rng.integers(500, 900, 3 * n).repeat(3) + repeat).astype("m8[m]"),
        "EGREPNUM": repeat + 1,
        "AVAL": (rng.normal(410, 15, 3 * n).repeat(3) + rng.normal(0, 3, len(who))).round(),
    })  # fmt: skip
    trial = pybridge.init({"adsl": adsl, "adeg": adeg}).trial
    drawn = pybridge.fit(trial, seed=1).sample(200, seed=1)["adeg"]
    visits = drawn.groupby(["USUBJID", "AVISITN"])
    assert set(visits.EGREPNUM.agg(lambda x: tuple(sorted(x)))) == {(1, 2, 3)}
    assert visits.AVAL.var().mean() ** 0.5 == pytest.approx(3, abs=1.5)
    assert not drawn.ADTM.dt.second.any()


@pytest.mark.parametrize("unit", [0.01, 1.0])
def test_a_slowly_drifting_value_moves_between_visits_as_much_as_the_real_one(unit):
    rng = np.random.default_rng(0)
    lives, (who, week) = people_of(150, rng), np.indices((150, 12)).reshape(2, -1)
    drift = rng.normal(0, 0.15, (150, 12)).cumsum(axis=1) + rng.normal(0, 1, (150, 1))
    y = (np.round(drift.ravel() / unit) * unit).round(2)
    table = pd.DataFrame({"id": who, "week": week * 1.0, "y": y})[rng.random(len(y)) < 0.8]
    spec = spec_of(t={"kind": "measures", "visit": "week", "values": ["y"]})
    drawn = fitted({"t": table}, lives, spec).draw(people_of(1500, rng), rng)["t"]
    real, ours = (x[x.week > 0].groupby("id").y.diff().std() for x in (table, drawn))
    assert ours == pytest.approx(real, rel=0.15)


def test_a_number_and_its_text_stay_together_beside_a_test_with_labels():
    rng, n = np.random.default_rng(0), 100
    adsl = pd.DataFrame({"USUBJID": [f"P{k:03}" for k in range(n)], "TRT01P": ["A", "B"] * 50})
    who, visit, test = np.indices((n, 4, 2)).reshape(3, -1)
    alt = rng.lognormal(3, 0.5, len(who)).round().astype(int)
    adlb = (
        adsl[["USUBJID"]]
        .iloc[who]
        .assign(
            PARAMCD=np.array(["ALT", "UPROT"])[test],
            AVISITN=visit,
            AVAL=np.where(test, np.nan, alt),
            AVALC=np.where(test, rng.choice(["NEGATIVE", "TRACE"], len(who)), alt.astype(str)),
        )
    )
    drawn = pybridge.fit(pybridge.init({"adsl": adsl, "adlb": adlb}).trial, seed=1).sample(seed=1)
    rows = drawn["adlb"].query("PARAMCD == 'ALT'")
    assert (rows.AVALC.astype(float) == rows.AVAL).all()
