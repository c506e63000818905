"""A simulated trial in linked tables, whose truth is known. Nobody in it is real.

Three arms are followed for 24 weeks. The symptom score, a total of four items, worsens by 4 points
on placebo, and by `EFFECTS` more in each arm. Adverse events are a Poisson process with a gamma
frailty; the arm multiplies the rate of skin events by `SKIN_RATE_RATIOS`. People stop after an
adverse event, when they worsen fast, or by chance; the old die sooner, in every arm alike. The high
dose raises ALT, which is correlated with AST.
"""

import numpy as np
import pandas as pd

ARMS = {"Placebo": 0, "Low Dose": 50, "High Dose": 100}
EFFECTS = np.array([0, -1.5, -3])
SKIN_RATE_RATIOS = np.array([1, 1.75, 2.5])
WEEKS = np.array([0, 4, 8, 16, 24])
ITEMS = {"SLEEP": "Sleep", "PAIN": "Pain", "MOOD": "Mood", "FATIGUE": "Fatigue"}
TESTS = {  # name, median, SD of the logarithm, normal range
    "ALT": ("Alanine aminotransferase (U/L)", 22, 0.4, 7, 40),
    "AST": ("Aspartate aminotransferase (U/L)", 24, 0.3, 10, 38),
    "CREAT": ("Creatinine (umol/L)", 85, 0.2, 60, 115),
    "HGB": ("Haemoglobin (g/L)", 138, 0.09, 120, 165),
}
TERMS = {  # by class; the k-th term's share of its class falls as 1 / k^2
    "Skin": "Rash,Pruritus,Erythema,Dry skin,Urticaria,Eczema,Blister,Alopecia,Acne,Psoriasis",
    "Gastrointestinal": "Nausea,Diarrhoea,Vomiting,Constipation,Dyspepsia,Gastritis,Colitis",
    "Nervous system": "Headache,Dizziness,Somnolence,Tremor,Syncope,Migraine,Neuralgia,Ataxia",
    "Infections": "Nasopharyngitis,Influenza,Cystitis,Bronchitis,Pneumonia,Cellulitis",
    "Cardiac": "Palpitations,Atrial fibrillation,Angina pectoris,Pericarditis",
}
RATES = np.array([0.4, 0.6, 0.5, 0.35, 0.06])  # of each class, per 24 weeks on placebo
DAY = np.timedelta64(1, "D")

Frames = dict[str, pd.DataFrame]


def simulated_trial(people: int = 300, seed: int = 0, adam: bool = True) -> Frames:
    """The tables by name: in ADaM's conventions, or else as plain tables with ordinary names."""
    rng = np.random.default_rng(seed)
    arm = rng.permutation(np.arange(people) % len(ARMS))
    age = rng.normal(64, 9, people).clip(35, 90).round()
    severity, decline = rng.normal(size=(2, people))
    events = _adverse_events(arm, age, rng)
    stopping = events[rng.random(len(events)) < np.where(events.severity == "MILD", 0.02, 0.15)]
    days = {
        "Completed": 7 * WEEKS[-1] + rng.integers(0, 4, people),
        "Adverse event": stopping.groupby("who").day.min().reindex(range(people)).fillna(np.inf)
        + rng.integers(0, 8, people),
        "Lack of efficacy": 28 + rng.exponential(2500 * np.exp(-decline)),
        "Withdrew consent": rng.exponential(2500, people),
        "Death": rng.exponential(3500 * np.exp(-(age - 64) / 12)),
    }
    ends = np.ceil(np.column_stack(list(days.values())))
    end = ends.min(axis=1).astype(int)
    start = np.datetime64("2021-03-01", "s") + rng.integers(0, 500, people) * DAY
    male = rng.random(people) < 0.48
    patients = pd.DataFrame(
        {
            "patient": 10_000 + np.sort(rng.choice(9 * max(people, 10_000), people, replace=False)),
            "site": rng.choice(["Leeds", "Lyon", "Oslo", "Porto"], people, p=[0.4, 0.3, 0.2, 0.1]),
            "age": age,
            "sex": np.where(male, "M", "F"),
            "weight": rng.normal(68 + 13 * male, 11).round(1),
            "treatment": np.array(list(ARMS))[arm],
            "randomized": start,
            "last_contact": start + end * DAY,
            "status": np.array(list(days))[ends.argmin(axis=1)],
        }
    )
    due = 7 * WEEKS + rng.integers(-3, 1, (people, len(WEEKS))) * (WEEKS > 0)
    seen = (due <= end[:, None]) & ((rng.random(due.shape) > 0.04) | (WEEKS == 0))
    who, visit = np.nonzero(seen)
    visits = pd.DataFrame({"who": who, "week": WEEKS[visit], "date": start[who] + due[seen] * DAY})
    worsening = (4 + EFFECTS[arm] + 3 * decline)[who] * WEEKS[visit] / WEEKS[-1]
    events = events[events.day <= end[events.who]]
    over = events.day + np.ceil(rng.lognormal(2, 1, len(events)))
    events = events.assign(
        onset=start[events.who] + events.day.to_numpy() * DAY,
        resolved=(start[events.who] + pd.to_timedelta(over, "D")).where(over <= end[events.who]),
        description=events.term.str.lower()
        + ", noted by Dr "
        + rng.integers(1000, 9999, len(events)).astype(str),
    )
    skin = events[events.body_system == "Skin"].groupby("who").day.min().reindex(range(people))
    times = {
        "First skin event": (skin.fillna(pd.Series(end)), skin.notna()),
        "Death": (end, patients.status == "Death"),
    }
    tables = {
        "questionnaire": _questionnaire(visits, 16 + 4 * severity[who] + worsening, rng),
        "labs": _labs(visits, arm, male, rng),
        "adverse_events": events.drop(columns="day"),
        "endpoints": pd.concat(
            pd.DataFrame({"who": range(people), "endpoint": name, "days": time, "event": event})
            for name, (time, event) in times.items()
        ).astype({"days": int, "event": int}),
    }
    plain = {"patients": patients}
    for name, table in tables.items():
        rows = table.sort_values("who", kind="stable", ignore_index=True)
        rows.insert(0, "patient", patients.patient.to_numpy()[rows.pop("who")])
        plain[name] = rows
    return _as_adam(plain) if adam else plain


def _adverse_events(arm: np.ndarray, age: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """The events of all 24 weeks, whether or not the person stays for them."""
    rates = np.outer(rng.gamma(2, 0.5, len(arm)) * np.exp((age - 64) / 40), RATES)
    rates[:, 0] *= SKIN_RATE_RATIOS[arm]
    classes = []
    for (name, text), counts in zip(TERMS.items(), rng.poisson(rates).T, strict=True):
        terms, who = text.split(","), np.repeat(np.arange(len(arm)), counts)
        shares = 1 / np.arange(1, len(terms) + 1) ** 2
        term = rng.choice(terms, len(who), p=shares / shares.sum())
        classes.append(pd.DataFrame({"who": who, "body_system": name, "term": term}))
    events = pd.concat(classes, ignore_index=True)
    events["severity"] = rng.choice(["MILD", "MODERATE", "SEVERE"], len(events), p=[0.6, 0.3, 0.1])
    events["day"] = rng.integers(1, 7 * WEEKS[-1] + 1, len(events))
    return events.sort_values(["who", "day"], ignore_index=True)


def _questionnaire(
    visits: pd.DataFrame, level: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    noise = rng.normal(0, 0.9, (len(visits), len(ITEMS)))
    scores = (level[:, None] / len(ITEMS) + noise).round().clip(0, 10)
    wide = visits.assign(**dict(zip(ITEMS, scores.T, strict=True)), TOTAL=scores.sum(axis=1))
    return wide.melt(list(visits), var_name="item", value_name="score")


def _labs(
    visits: pd.DataFrame, arm: np.ndarray, male: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    z = 0.8 * rng.normal(size=(len(arm), 4))[visits.who] + 0.6 * rng.normal(size=(len(visits), 4))
    z[:, 0] += 0.5 * (arm[visits.who] == 2) * (visits.week > 0)
    z[:, 1] = 0.7 * z[:, 0] + 0.7 * z[:, 1]
    z[:, 2:] += male[visits.who, None] - 0.5
    return pd.concat(
        visits.assign(
            test=test, result=(median * np.exp(sd * z[:, k])).round(1), low=low, high=high
        )
        for k, (test, (_, median, sd, low, high)) in enumerate(TESTS.items())
    )


def _as_adam(plain: Frames) -> Frames:
    p = plain["patients"]
    site = p.site.map({"Leeds": "101", "Lyon": "102", "Oslo": "103", "Porto": "104"})
    adsl = pd.DataFrame(
        {
            "STUDYID": "SIM01",
            "USUBJID": "SIM01-" + site + "-" + p.patient.astype(str),
            "SUBJID": p.patient.astype(str),
            "SITEID": site,
            "TRT01P": p.treatment,
            "TRT01PN": p.treatment.map(ARMS),
            "AGE": p.age,
            "AGEGR1": np.where(p.age < 65, "<65", ">=65"),
            "SEX": p.sex,
            "WEIGHTBL": p.weight,
            "SAFFL": "Y",
            "TRTSDT": p.randomized,
            "EOSDT": p.last_contact,
            "TRTDURD": (p.last_contact - p.randomized).dt.days + 1,
            "EOSSTT": np.where(p.status == "Completed", "COMPLETED", "DISCONTINUED"),
            "DCSREAS": p.status.str.upper().where(p.status != "Completed"),
            "DTHFL": _flag(p.status == "Death"),
            "DTHDT": p.last_contact.where(p.status == "Death"),
        }
    )

    def beside(table: pd.DataFrame) -> pd.DataFrame:
        """The columns that each row copies from its person's."""
        copies = adsl[["STUDYID", "USUBJID", "TRT01P", "TRT01PN", "AGE", "SEX", "SAFFL", "TRTSDT"]]
        rows = copies.set_axis(p.patient).loc[table.patient].set_axis(table.index)
        return rows.rename(columns={"TRT01P": "TRTP", "TRT01PN": "TRTPN"})

    def findings(table: pd.DataFrame, code: str, value: str, names: dict[str, str]) -> pd.DataFrame:
        """ADaM's basic data structure."""
        rows = beside(table).assign(PARAMCD=table[code], PARAM=table[code].map(names))
        rows["AVISIT"] = ("Week " + table.week.astype(str)).where(table.week > 0, "Baseline")
        rows["AVISITN"], rows["ADT"] = table.week, table.date
        rows["ADY"] = (table.date - rows.TRTSDT).dt.days + 1
        rows["AVAL"] = table[value]
        rows["BASE"] = rows.groupby(["USUBJID", "PARAMCD"]).AVAL.transform("first")
        rows["CHG"] = (rows.AVAL - rows.BASE).round(1).where(table.week > 0)
        return rows.assign(ABLFL=_flag(table.week == 0))

    scores = plain["questionnaire"]
    totals = scores[scores.item == "TOTAL"].set_index(["patient", "week"])
    grid = pd.MultiIndex.from_product([p.patient, WEEKS], names=totals.index.names)
    carried = totals.reindex(grid).ffill().drop(totals.index).reset_index().assign(DTYPE="LOCF")
    scores = pd.concat([scores, carried]).sort_values(
        ["patient", "item", "week"], ignore_index=True
    )
    adqs = findings(scores, "item", "score", ITEMS | {"TOTAL": "Symptom score"})

    labs = plain["labs"]
    adlb = findings(labs, "test", "result", {code: test[0] for code, test in TESTS.items()})
    adlb["ANRLO"], adlb["ANRHI"] = labs.low, labs.high
    adlb["ANRIND"] = np.select(
        [labs.result < labs.low, labs.result > labs.high], ["LOW", "HIGH"], "NORMAL"
    )

    events = plain["adverse_events"]
    adae = beside(events).assign(
        AESEQ=events.groupby("patient").cumcount() + 1,
        AETERM=events.description,
        AEBODSYS=events.body_system.str.upper(),
        AEDECOD=events.term.str.upper(),
        AESEV=events.severity,
        ASTDT=events.onset,
        ASTDY=lambda rows: (rows.ASTDT - rows.TRTSDT).dt.days + 1,
        AENDT=events.resolved,
        AEOUT=np.where(events.resolved.isna(), "NOT RECOVERED", "RECOVERED"),
        TRTEMFL="Y",
        AOCCFL=_flag(~events.duplicated("patient")),
        AOCCPFL=_flag(~events.duplicated(["patient", "term"])),
    )

    times = plain["endpoints"]
    adtte = beside(times).assign(
        PARAMCD=np.where(times.endpoint == "Death", "OS", "TTSKIN"),
        PARAM="Time to " + times.endpoint.str.lower(),
        ADT=lambda rows: rows.TRTSDT + times.days.to_numpy() * DAY,
        AVAL=times.days + 1,
        CNSR=1 - times.event,
    )
    adqs["DTYPE"] = scores.DTYPE
    return {"adsl": adsl, "adqs": adqs, "adlb": adlb, "adae": adae, "adtte": adtte}


def _flag(condition: pd.Series) -> pd.Series:
    return condition.map({True: "Y"})
