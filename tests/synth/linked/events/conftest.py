"""An oncology trial with a known truth, and the events models fitted to a trial's own people."""

from types import SimpleNamespace

import msgspec
import numpy as np
import pandas as pd
import pytest

from pybridge.base.documents import convert, to_json
from pybridge.synth.linked.events import fit_events, fit_times
from pybridge.synth.linked.lives import Lives
from pybridge.trial.linked.derive import Derivations, source_tables
from pybridge.trial.linked.draft.guess import draft_linked
from pybridge.trial.linked.follow_up import follow_up

DAY = np.timedelta64(1, "D")
TERMS = {
    "BLOOD": ["ANAEMIA", "NEUTROPENIA", "LEUKOPENIA", "PANCYTOPENIA"],
    "GUT": ["NAUSEA", "VOMITING", "COLITIS", "ILEUS"],
    "INFECTION": ["PNEUMONIA", "SEPSIS", "CYSTITIS", "ABSCESS"],
}


def _oncology(people=240, seed=0):
    rng = np.random.default_rng(seed)
    arm, age = np.arange(people) % 2, rng.normal(62, 9, people).round()
    progression = np.ceil(rng.exponential(150 * np.exp(0.5 * arm - (age - 62) / 30)) / 42) * 42
    death = np.ceil(
        np.minimum(progression + rng.exponential(250, people), rng.exponential(1500, people))
    )
    end = np.minimum(death, rng.integers(400, 700, people))
    toxicity = np.ceil(rng.exponential(900, people))
    treated, died = np.minimum.reduce([progression, toxicity, end]), end == death
    reason = np.select(
        [treated == end, treated == toxicity], ["ENDED", "ADVERSE EVENT"], "PROGRESSION"
    )
    start = np.datetime64("2020-01-06", "s") + rng.integers(0, 300, people) * DAY
    ids = np.array([f"P{k:04}" for k in range(people)])
    adsl = pd.DataFrame(
        {
            "USUBJID": ids,
            "TRT01P": np.where(arm, "Drug", "Placebo"),
            "AGE": age,
            "TRTSDT": start,
            "TRTEDT": start + treated * DAY,
            "EOSDT": start + end * DAY,
            "DCTREAS": reason,
            "DTHDT": pd.Series(start + end * DAY).where(died),
        }
    )

    def table(who, **columns):
        rows = pd.DataFrame({"USUBJID": ids[who]} | columns)
        return rows.sort_values(list(rows)[:2], ignore_index=True)

    window = np.minimum(treated + 30, end)
    counts = rng.poisson(rng.gamma(2, 0.5, people) * window / 50 * (1 + arm))
    who = np.repeat(np.arange(people), np.maximum(counts, reason == "ADVERSE EVENT"))
    term = rng.choice(12, len(who), p=np.tile([0.6, 0.33, 0.05, 0.02], 3) / 3)
    day = np.floor(rng.random(len(who)) * (window[who] + 1))
    over = day + rng.integers(0, 20, len(who))
    over = np.where(over <= end[who], over, np.nan)
    grade = rng.choice(4, len(who), p=[0.4, 0.35, 0.2, 0.05]) + 1
    fatal = np.flatnonzero(died & (end == window) & (rng.random(people) < 0.7))
    who, term, grade = np.r_[who, fatal], np.r_[term, 0 * fatal + 9], np.r_[grade, 0 * fatal + 5]
    day, over = np.r_[day, (end[fatal] - 3).clip(0)], np.r_[over, end[fatal]]
    adae = table(
        who,
        ASTDT=start[who] + day * DAY,
        AENDT=start[who] + pd.to_timedelta(over, "D"),
        AEBODSYS=np.repeat(list(TERMS), 4)[term],
        AEDECOD=np.ravel(list(TERMS.values()))[term],
        AETOXGR=grade,
        AEOUT=np.select([grade == 5, np.isnan(over)], ["FATAL", "ONGOING"], "RECOVERED"),
    )
    who, cycle = np.nonzero(21 * np.arange(40) <= treated[:, None])
    reduced = cycle >= rng.geometric(0.08, people)[who]
    adex = table(
        who,
        ASTDT=start[who] + 21 * cycle * DAY,
        AENDT=start[who] + np.minimum(21 * cycle + 20, treated[who]) * DAY,
        EXTRT=np.where(arm[who], "DRUG", "PLACEBO"),
        EXDOSE=arm[who] * np.where(reduced, 100, 200),
    )
    who, condition = np.nonzero(rng.random((people, 3)) < [0.4, 0.2, 0.1])
    admh = table(who, MHDECOD=np.array(["HYPERTENSION", "DIABETES", "ASTHMA"])[condition])
    admh["MHSEQ"] = admh.groupby("USUBJID").cumcount() + 1
    times = {"OS": (end, died), "PFS": (np.minimum(progression, end), died | (progression <= end))}
    adtte = pd.concat(
        table(np.arange(people), PARAMCD=name, AVAL=((time + 1) / 30.4375).round(2), CNSR=1 - event)
        for name, (time, event) in times.items()
    )
    return {"adsl": adsl, "adae": adae, "adex": adex, "admh": admh, "adtte": adtte}


def _replayed(frames, copies=10, edit=lambda spec: spec):
    """The drafted trial, its reloaded models, and their tables for copies of the real people."""
    trial = draft_linked(frames)[0]
    spec, real, rng = edit(trial.spec), trial.tables, np.random.default_rng(1)
    times, people = follow_up(real, spec), trial.people
    arm = pd.Categorical(people[spec.arm], trial.arms).codes.astype(int)
    ages = people.filter(regex="(?i)^age$").rank(pct=True) * 3.5 - 1.75

    def lives(rows):
        own = people.iloc[rows].reset_index(drop=True).assign(**{spec.id: np.arange(len(rows))})
        predictors = ages.iloc[rows].reset_index(drop=True)
        return Lives(own, arm[rows], times.start[rows], times.length[rows], predictors)

    ours, theirs = lives(np.arange(len(people))), lives(np.tile(np.arange(len(people)), copies))
    sources, rules, saved = source_tables(real, spec), Derivations.learn(real, spec), {}
    drawn = source_tables({spec.people: theirs.people}, spec)
    for kind, fit in (("events", fit_events), ("times", fit_times)):
        for name in spec.of_kind(kind):
            saved[name] = to_json(model := fit(sources, spec, name, ours, rng))
            model = convert(msgspec.json.decode(saved[name]), type(model), name)
            given = [rules.complete(drawn, spec)] * (kind == "times")
            drawn[name] = model.draw(theirs, rng, *given)
            assert np.isfinite(model.summaries(drawn[name], theirs).to_numpy()).all()
    return SimpleNamespace(
        spec=spec,
        saved=saved,
        real=real,
        drawn=rules.complete(drawn, spec),
        ours=ours,
        theirs=theirs,
    )


@pytest.fixture(scope="session")
def oncology():
    return _oncology


@pytest.fixture(scope="session")
def replayed():
    return _replayed


@pytest.fixture(scope="session")
def cancer():
    return _replayed(_oncology())
