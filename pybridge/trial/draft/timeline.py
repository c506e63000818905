"""Guesses about when each column was measured: at baseline, at a visit, or as the outcome."""

import re
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from pybridge.table.cleaning import levels_of
from pybridge.table.labels import visit_time, words
from pybridge.trial.draft.plan import DraftSpec
from pybridge.trial.draft.shape import CLOCK, first_rows, people
from pybridge.trial.protocol import plain_events

Timing = dict[str, tuple[str, float]]  # column -> its measurement, and its visit (0 is baseline)

_OUTCOME = r"aval|outcome|endpoint|response|primary"
_EVENT = r"cnsr|cens(or|ored)?|event|dead|death|died"
_TIME = r"aval|(fu|surv|os|pfs|event)?time|tstop|days|weeks|tte|months|years"
# The other words of OS_STATUS and days_to_death, but not of HER2_STATUS or smoking_years.
_SURVIVAL = (
    r"os|[pdre]fs|overall|surv(ival)?|vital|status|fu|follow(up)?|up|obs(erved)?|last|contact|"
    r"to|of|in|on|until|study|total|at|risk"
)
_BASELINE = r"bl|base(line|val)?|screening|age|sex|gender|race|ethnic(ity)?|.*bl"
# Words of a name or description, and ADaM's names, that tell of what follows randomization.
_LATER = (
    r"end(ed)?|last|final|complet(ed|ers?|ion)|discontinu\w*|withdr[ae]w\w*|dropout|died|death|"
    r"futime|cumulative|adverse|sae|reason|outcome|population|off(trt|study)|response|"
    r"(os|[pdre]fs)[\W_]?(status|event|cens\w*|time|days|months|years)|"
    r"trtdur|trtedt|avgdd|dc(decod|reas\w*)|adt|ady|src(dom|var|seq)|evntdesc"
)
_BOOKKEEPING = (
    r"aw(tdiff|target|range|lo|hi|u)|[a-z]{0,2}seq|anl\d\dfl|ablfl|\w+_complete|complete\?"
)
_CHECKBOX = r"___\w+$| \(choice=.*\)$"  # one box of a question in REDCap
_RATIO = r"pchg|r2base"
_UNIT = r"weeks?|wks?|months?|mos?|days?|years?|yrs?|[wmd]"
_STAMP = re.compile(rf"(?:^| )((?:{_UNIT}|visit|vis|v|t|time|fu) \d+|\d+ (?:{_UNIT}|y|h))(?= |$)")
_NO_VISIT = re.compile(r"\b(past|last|previous|prior) \d+|\b(kg|mg|73) m 2\b")
_PHASES = {
    **dict.fromkeys(["bl", "base", "baseline", "pre", "pretest", "before"], 0),
    **{"mid": 1, "post": 2, "posttest": 2, "after": 2, "fu": 3, "followup": 3, "final": 4},
}
_MOSTLY = 0.6  # empty


def wide_timing(plan: DraftSpec) -> Timing:
    """The columns whose names give a visit, such as `bdi.2m`, `V3.score` or `cd420`."""
    stamped = {}
    for name, cells in plan.clean.items():
        text = " ".join(words(name))
        stamp = None if _NO_VISIT.search(text) else _STAMP.search(text)
        if stamp and name not in (plan.arm, *plan.ids) and cells.dtype.kind != "M":
            stamped[name] = (text.replace(stamp[1], "").strip(), visit_time(stamp[1]))
    scales = [found[0] for _, found in stamped.values() if found]
    usual = max(scales, key=scales.count, default="")
    timing = {n: (stem, at[1]) for n, (stem, at) in stamped.items() if at and at[0] == usual}
    if len(timing) == 1 and usual != "day":  # T2DM is no second visit
        timing = {}
    stems, phased = {stem for stem, _ in timing.values()}, _phased(plan)
    if timing:
        return timing | {n: at for n, at in phased.items() if at[0] in stems and not at[1]}
    sizes = Counter(stem for stem, _ in phased.values())
    return _numbered(plan) or {name: at for name, at in phased.items() if sizes[at[0]] > 1}


def _phased(plan: DraftSpec) -> Timing:
    """The columns with a word such as pre, post or follow-up in their names."""
    timing: Timing = {}
    for name in (name for name in plan.clean if name not in (plan.arm, *plan.ids)):
        parts = " ".join(words(name)).replace("follow up", "followup").split()
        if phases := [_PHASES[word] for word in parts if word in _PHASES]:
            timing[name] = (" ".join(word for word in parts if word not in _PHASES), phases[0])
    return timing


def _numbered(plan: DraftSpec) -> Timing:
    """Names that end in a bare number, where the values bear out that they are visits."""
    names = [name for name in plan.clean if name not in (plan.arm, *plan.ids)]
    zeros = sorted((name[:-1] for name in names if name.endswith("0")), key=len)
    families: dict[str, dict[str, float]] = defaultdict(dict)
    for name in names:
        stem = next((s for s in zeros if re.fullmatch(re.escape(s) + r"(0|[1-9]\d*)", name)), None)
        stem = stem or name.rstrip("0123456789")
        if stem and stem != name:
            families[stem][name] = float(name[len(stem) :])
    timing: Timing = {}
    for stem, family in families.items():
        series = [plan.clean[name] for name in sorted(family, key=family.__getitem__)]
        if len(series) > 1 and (min(family.values()) == 0 or _evolves(series)):
            timing |= {name: (stem, at) for name, at in family.items()}
    return timing


def _evolves(series: list[pd.Series]) -> bool:
    """Whether later columns have more gaps, or measurements follow each other closely."""
    if series[-1].isna().mean() > series[0].isna().mean() + 0.02:
        return True
    measured = all(cells.dtype == float and cells.nunique() > 7 for cells in series)
    return measured and np.nanmin(np.diag(pd.concat(series, axis=1).corr(), 1), initial=1) > 0.5


def long_measurements(plan: DraftSpec) -> list[str]:
    """The columns that vary within people, less those that only say when a visit took place."""
    person, long = people(plan, plan.ids), plan.keys["long"]
    placing = long.get("visit") or long["time"]
    measured, clocks, bookkeeping = [], plan.called(CLOCK), plan.called(_BOOKKEEPING)
    visit = pd.factorize(plan.clean[placing])[0]
    for name, cells in list(plan.clean.items()):
        if name in (placing, plan.arm, *plan.ids):
            continue
        codes = pd.Series(pd.factorize(cells)[0]).where(cells.notna().to_numpy())
        if (codes.groupby(person).nunique() > 1).mean() <= 0.02:
            continue
        if codes.groupby(visit).nunique().max() <= 1:
            plan.leave_out(name, f"restates the visit, {placing}")
        elif cells.dtype.kind == "M" or (name in clocks and _moves_on(cells, person)):
            plan.leave_out(name, "when the visit took place; to keep it, add it to `visits`")
        elif name in bookkeeping:
            plan.leave_out(name, "describes the record, not the person")
        elif name in plan.called(_RATIO):
            plan.leave_out(name, "a ratio of other columns; compute it from the synthetic ones")
        else:
            measured.append(name)
    return measured


def _moves_on(cells: pd.Series, person: np.ndarray) -> bool:
    """Whether it runs one way within people, as a clock does and "drinks per week" does not."""
    if cells.dtype != float:
        return True
    steps = cells.groupby(person).diff().dropna()
    return bool(max((steps > 0).mean(), (steps < 0).mean()) > 0.9)


def guess_outcome(plan: DraftSpec, last_visit: list[str], repeated: list[str]) -> None:
    """A time with its flag, a column named like an outcome, or the last visit's measurement."""
    placing = plan.keys.get("long", {}).get("visit")
    single = [name for name in plan.clean if name not in (*repeated, *plan.ids, placing)]
    flags = [*plan.called(_EVENT), *(n for n in plan.called("status") if _of_survival(n))]
    flags = [name for name in flags if name in single and plan.clean[name].nunique() <= 4]
    times = [n for n in plan.called(_TIME) if n in single and _duration(plan.clean[n])]
    pairs = [(flag, time) for flag in flags for time in times if _of_survival(time, flag)]
    named = [name for name in plan.called(_OUTCOME) if name in single or name in last_visit]
    if pairs:
        flag, time = max(pairs, key=lambda pair: len(set(words(pair[0])) & set(words(pair[1]))))
        levels = tuple(levels_of(plan.clean[flag])[0])
        event = (plain_events(flag, levels) or levels[-1:])[0]
        outcome: dict[str, object] = {"time": time, "event": flag}
        if not isinstance(event, str) or event in plan.shared_labels(flag):
            outcome["event_value"] = event
        clock = plan.keys.get("long", {}).get("time")
        if clock and not (plan.clean[clock] > plan.clean[time]).any():
            outcome["terminal"] = True
        plan.guess("outcome", outcome, "by their names; check which value means an event")
    elif named:
        plan.guess("outcome", min(named, key=len), "by its name")
    elif last_visit:
        measured = [name for name in last_visit if not re.search(_CHECKBOX, name)] or last_visit
        plan.guess("outcome", measured[-1], "its value at the last visit")
    elif flags:
        plan.guess("outcome", flags[0], "by its name")


def _of_survival(name: str, flag: str = "") -> bool:
    """Whether a name speaks of nothing but follow-up, or of what the event's `flag` does."""
    own = [word for word in words(name) if word not in words(flag)]
    return all(re.fullmatch(f"{_EVENT}|{_TIME}|{_SURVIVAL}", word) for word in own)


def guess_event(plan: DraftSpec) -> None:
    """Which level of a binary outcome is the event."""
    name = plan.keys.get("outcome")
    if isinstance(name, str) and plan.stated(name).get("type") == "binary":
        levels = tuple(plan.stated(name).get("levels") or levels_of(plan.clean[name])[0])
        event = (plain_events(name, levels) or levels[-1:])[0]
        if set(levels) <= {"", *plan.shared_labels(name)}:
            plan.guess("event_value", event, f"the event, of {levels[0]} and {levels[1]}")


def in_date_order(plan: DraftSpec, names: list[str]) -> list[str]:
    """The names with the dates among them from first to last, so that their order is learned."""
    dates = [name for name in names if plan.clean[name].dtype.kind == "M"]
    ordered = iter(sorted(dates, key=lambda name: plan.clean[name].median()))
    return [next(ordered) if name in dates else name for name in names]


def _duration(cells: pd.Series) -> bool:
    return cells.dtype == float and cells.min() >= 0 and cells.nunique() > 7 and not cells.hasnans


def drop_later(plan: DraftSpec, names: list[str], after: int | None) -> None:
    """Leave out, of the would-be baseline columns, those that seem to follow randomization.

    As predictors they would carry the treatment's effect. `after` is the first visit's position.
    """
    early, later = plan.called(_BASELINE, described=True), plan.called(_LATER, described=True)
    position = {name: k for k, name in enumerate(plan.clean)}
    remedy = "if it was known at baseline, add it there"
    person, first = people(plan, plan.ids), first_rows(plan)
    arm = pd.factorize(plan.clean[plan.arm])[0]
    unbalanced = []
    for name in names:
        cells = plan.clean[name]
        held = cells.notna().to_numpy()
        seen, known = np.bincount(arm + 1, held)[1:], np.bincount(person, held) > 0
        if seen.min() == 0 and seen.max() >= 10:
            plan.leave_out(name, "exists in some arms only; to keep it, add it to `visits`")
        elif name in later and name not in early:
            plan.leave_out(name, f"seems to follow randomization; {remedy}")
        elif after is not None and position[name] > after and name not in early:
            plan.leave_out(name, f"stands among the follow-up columns; {remedy}")
        elif known.mean() < 1 - _MOSTLY:
            plan.leave_out(
                name, f"{1 - known.mean():.0%} empty, so perhaps it applies to few people"
            )
        elif name not in early and _differs_by_arm(
            cells if first.all() else cells[first], arm[first]
        ):
            unbalanced.append(name)
    if len(unbalanced) > max(len(names) / 4, 1):
        plan.guess("randomized", False, "the arms differ at baseline far more than by chance")
        return
    for name in unbalanced:
        plan.leave_out(name, "differs by arm far more than randomization allows at baseline")


def _differs_by_arm(cells: pd.Series, arm: np.ndarray) -> bool:
    """Pearson's chi-square test of the labels, or of a number's quartile groups, by arm."""
    codes, distinct = pd.factorize(cells, sort=True)
    if not isinstance(cells.dtype, pd.CategoricalDtype) and len(distinct) > 4:
        sizes = np.bincount(codes + 1)[1:]
        ranks = (sizes.cumsum() - (sizes - 1) / 2) / sizes.sum()
        codes = np.append(np.ceil(4 * ranks).astype(int), -1)[codes]
    counts = np.zeros((codes.max() + 2, arm.max() + 2))
    np.add.at(counts, (codes, arm), 1)
    counts = counts[:-1, :-1]  # the gaps' code is -1
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return False
    # Not scipy.stats.chi2_contingency, for speed: importing it would slow every `init`.
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = ((counts - expected) ** 2 / expected).sum()
    freedom = (len(counts) - 1) * (counts.shape[1] - 1)
    if statistic < freedom + 20:  # never significant at this level, which spares loading SciPy
        return False
    from scipy.special import chdtrc

    return bool(chdtrc(freedom, statistic) < 1e-6)
