"""A simulated oncology trial in ADaM's conventions, whose derivations are written with pandas."""

import numpy as np
import pandas as pd
import pytest

DAY = np.timedelta64(1, "D")
TESTS = {"ALT": (25, 7, 40), "HGB": (125, 110, 160), "PLAT": (230, 150, 400), "NEUT": (40, 20, 75)}
CYCLES = {"Screening": -9, **{f"Cycle {k} Day 1": 21 * k - 20 for k in range(1, 7)}}


def flag(condition, no=None):
    return pd.Series(np.where(condition, "Y", no), condition.index)


def study_day(date, start):
    return (date - start).dt.days + (date >= start)


@pytest.fixture(scope="session")
def oncology():
    return simulated


def simulated(people=150, seed=0):
    rng = np.random.default_rng(seed)
    adsl = subjects(people, rng)
    adlb, adae = laboratory(adsl, rng), adverse_events(adsl, rng)
    adsl["NAE"] = adsl.USUBJID.map(adae.USUBJID.value_counts()).fillna(0)
    later = adlb.USUBJID[adlb.AVISITN == 4]
    adsl["EVALFL"] = flag(adsl.USUBJID.isin(later), "N")
    tables = {"adsl": adsl, "adlb": adlb, "adae": adae, "adqs": questionnaire(adsl, rng)}
    return tables | {"adex": exposure(adsl, rng)}


def subjects(people, rng):
    start = pd.Timestamp("2020-01-06") + pd.Series(rng.integers(0, 600, people)) * DAY
    born = start - pd.Series(rng.integers(35 * 365, 85 * 365, people)) * DAY
    end = start + pd.Series(rng.integers(3, 160, people)) * DAY
    status = pd.Series(rng.choice(["PROGRESSION", "TOXICITY", "DEATH", None], people))
    country = pd.Series(rng.choice(["USA", "CAN", "FRA", "DEU", "JPN"], people))
    arm = pd.Series(rng.choice(["Placebo", "Drug"], people))
    return pd.DataFrame(
        {
            "USUBJID": [f"ONC-{k:04}" for k in range(people)],
            "COUNTRY": country,
            "REGION": country.replace({"USA": "AM", "CAN": "AM", "FRA": "EU", "DEU": "EU"}),
            "BRTHDT": born,
            "AGE": (start - born).dt.days // 365.25,
            "SEX": rng.choice(["F", "M"], people),
            "ECOG": rng.integers(0, 3, people),
            "TRT01P": arm,
            "TRTSDT": start,
            "TRTEDT": end,
            "EOSDT": end + pd.Series(rng.integers(0, 90, people)) * DAY,
            "EOTSTT": np.where(status.isna(), "COMPLETED", "DISCONTINUED"),
            "DCTREAS": status,
        }
    ).assign(
        DTHDT=lambda t: t.EOSDT.where(status == "DEATH"),
        DTHADY=lambda t: study_day(t.DTHDT, start),
        LDDTHELD=lambda t: (t.DTHDT - end).dt.days,
        DTH30FL=lambda t: flag(t.LDDTHELD <= 30),
        TRTDURM=((end - start).dt.days + 1).div(30.4375).round(2),
    )


def visits(adsl, days, rng, jitter=2):
    rows = adsl[["USUBJID", "TRT01P", "SEX", "TRTSDT", "TRTEDT", "EOSDT"]].merge(
        pd.DataFrame({"AVISIT": list(days), "AVISITN": range(len(days)), "due": days.values()}),
        how="cross",
    )
    shift = rng.integers(-jitter, jitter + 1, len(rows)) * (rows.due != 1)
    rows["ADT"] = rows.TRTSDT + (rows.pop("due") - 1 + shift) * DAY
    rows["ADY"] = study_day(rows.ADT, rows.TRTSDT)
    return rows[(rows.pop("EOSDT") >= rows.ADT) & (rng.random(len(rows)) > 0.08)]


def laboratory(adsl, rng):
    limits = pd.DataFrame(TESTS, ["usual", "ANRLO", "ANRHI"]).T.rename_axis("PARAMCD")
    t = visits(adsl, CYCLES, rng).merge(limits.reset_index(), how="cross")
    t = t.sort_values(["USUBJID", "PARAMCD", "ADT"], ignore_index=True)
    t["ANRHI"] += 2.5 * (t.SEX == "M")
    t["AVAL"] = (t.pop("usual") * rng.lognormal(0, 0.45, len(t))).round(1)
    series = [t.USUBJID, t.PARAMCD]
    t["ANRIND"] = np.select([t.AVAL < t.ANRLO, t.AVAL > t.ANRHI], ["LOW", "HIGH"], "NORMAL")
    t["ATOXGRH"] = "Grade " + sum(k * t.ANRHI < t.AVAL for k in (1, 1.5, 2)).astype(str)
    t["R2ANRHI"] = (t.AVAL / t.ANRHI + 1e-9).round(3)  # halves go up
    t["ABLFL"] = flag(t.ADT.where(t.ADT <= t.TRTSDT).groupby(series).transform("max") == t.ADT)
    for base, column in (("BASE", "AVAL"), ("BNRIND", "ANRIND")):
        t[base] = t[column].where(t.ABLFL == "Y").groupby(series).transform("first")
    t["CHG"] = (t.AVAL - t.BASE).round(1).where(t.ADY > 1)
    t["PCHG"] = 100 * t.CHG / t.BASE
    t["SHIFT1"] = t.BNRIND + " to " + t.ANRIND
    t["CRIT1FL"] = flag((t.PARAMCD == "ALT") & (t.PCHG >= 50))
    t["ONTRTFL"] = flag((t.ADT > t.TRTSDT) & (t.ADT <= t.TRTEDT + 30 * DAY))
    on = t[t.ONTRTFL == "Y"]
    last = on.groupby(series).tail(1)
    t["LVOTFL"] = flag(t.index.to_series().isin(last.index))
    worst = on.AVAL.where(on.PARAMCD == "ALT", -on.AVAL).groupby(series).idxmax()
    t["WORSTFL"] = flag(t.index.to_series().isin(worst))
    highest = t.loc[on.AVAL[::-1].groupby(series).idxmax()]
    added = [
        t.loc[last.index].assign(AVISIT="Last value", AVISITN=97, DTYPE="LOV"),
        highest.assign(AVISIT="Maximum", AVISITN=98, DTYPE="MAXIMUM"),
    ]
    t = pd.concat([t, *(rows.assign(LVOTFL=None, WORSTFL=None) for rows in added)])
    return t.sort_values(["USUBJID", "PARAMCD", "AVISITN"], ignore_index=True)


def questionnaire(adsl, rng):
    """With the worst observation carried forward, to rows that have no date."""
    weeks = {"Baseline": 1, "Week 6": 43, "Week 12": 85, "Week 18": 127}
    t = visits(adsl, weeks, rng, 6).assign(PARAMCD="PAIN")
    t["AVAL"] = rng.integers(0, 101, len(t))
    added = []
    for k, name in list(enumerate(weeks))[1:]:
        before = t[(k > t.AVISITN) & ~t.USUBJID.isin(t.USUBJID[k == t.AVISITN])]
        worst = t.loc[before[::-1].groupby("USUBJID").AVAL.idxmax()]
        added.append(worst.assign(AVISIT=name, AVISITN=k))
    t = pd.concat([t, pd.concat(added).assign(DTYPE="WOCF")])
    t = t.sort_values(["USUBJID", "AVISITN"], ignore_index=True)
    t["ADT"], t["ADY"] = t.ADT.where(t.DTYPE.isna()), t.ADY.where(t.DTYPE.isna())
    t["BASE"] = t.AVAL.where(t.AVISITN == 0).groupby(t.USUBJID).transform("first")
    return t.assign(CHG=(t.AVAL - t.BASE).where(t.AVISITN > 0))


def adverse_events(adsl, rng):
    t = adsl[["USUBJID", "TRTSDT", "TRTEDT"]].loc[adsl.index.repeat(rng.poisson(4, len(adsl)))]
    term = pd.Series(rng.zipf(1.6, len(t)).clip(max=60))
    t = t.reset_index(drop=True).assign(
        AETERM=[f"complaint {k}" for k in range(len(t))],
        AEDECOD="Term " + term.astype(str),
        AEPTCD=10_000_000 + 37 * term,
        AEBODSYS="Class " + (term % 4).astype(str),
        AETOXGR=rng.choice([1, 2, 3, 4], len(t), p=[0.4, 0.3, 0.2, 0.1]),
        AESER=rng.choice(["Y", "N"], len(t), p=[0.2, 0.8]),
    )
    t["ASTDT"] = t.TRTSDT + pd.Series(rng.integers(-20, 150, len(t))) * DAY
    t["AENDT"] = t.ASTDT + pd.Series(rng.integers(0, 30, len(t))) * DAY
    t = t.sort_values(["USUBJID", "ASTDT"], ignore_index=True)
    t["AESEQ"], t["RECORD"] = t.groupby("USUBJID").cumcount() + 1, t.index + 1
    t["GR3FL"] = flag(t.AETOXGR >= 3, "N")
    t["TRTEMFL"] = flag((t.ASTDT >= t.TRTSDT) & (t.ASTDT <= t.TRTEDT + 28 * DAY))
    emergent = t[t.TRTEMFL == "Y"]
    for name, by in (("AOCCIFL", ["USUBJID"]), ("AOCCPIFL", ["USUBJID", "AEDECOD"])):
        t[name] = flag(t.index.to_series().isin(emergent.groupby(by).AETOXGR.idxmax()))
    return t


def exposure(adsl, rng):
    t = visits(adsl, dict(list(CYCLES.items())[1:]), rng).assign(PARAMCD="DOSE")
    t["AVAL"] = rng.choice([100, 150, 200], len(t))
    t["CUMDOSE"] = t.groupby("USUBJID").AVAL.cumsum()
    t["GAP"] = t.groupby("USUBJID").ADT.diff().dt.days
    return t.reset_index(drop=True)
