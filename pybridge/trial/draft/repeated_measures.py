"""The visits of a wide table, from names that repeat a stem: `bdi.2m`, `V3.score`, `cd420`."""

import re
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from pybridge.table.labels import visit_time, words
from pybridge.trial.draft.conventions import BASELINE, CHANGE, PHASES
from pybridge.trial.draft.draft_spec import DraftSpec, is_called

Timing = dict[str, tuple[str, float]]  # column -> its stem, and its time (0 is baseline)

_UNIT = r"weeks?|wks?|months?|mos?|days?|years?|yrs?|hours?|hrs?|[wmd]"
_STAMP = re.compile(rf"(?:^| )((?:{_UNIT}|visit|vis|v|t|time|fu) \d+|\d+ (?:{_UNIT}|y|h))(?= |$)")
_PHASE = re.compile(rf"^({'|'.join(PHASES)})|\b({'|'.join(PHASES)}|{BASELINE})\b")


def time_stamp(name: str) -> tuple[str, str, float] | None:
    """A name's stem, and the unit and time of the visit that it gives, if any."""
    text = " ".join(words(name))
    stamp = _STAMP.search(text)
    at = visit_time(stamp[1]) if stamp else None
    return (" ".join(text.replace(stamp[1], "").split()), *at) if stamp and at else None


def visit_columns(plan: DraftSpec) -> Timing:
    """The columns whose stem recurs at several times."""
    names = [name for name in plan.clean if name not in (plan.arm, *plan.ids)]
    stamps = {name: stamp for name in names if (stamp := time_stamp(name))}
    units = Counter(unit for _, unit, _ in stamps.values())
    timing = {
        n: (stem, at)
        for n, (stem, unit, at) in stamps.items()
        if unit == max(units, key=units.__getitem__)
    }
    phased = _phased([name for name in names if name not in stamps])
    timing = _recurring(timing | {name: at for name, at in phased.items() if not at[1]})
    if any(at for _, at in timing.values()):
        return timing
    numbered = _numbered(plan, names)
    return _recurring(numbered | {n: at for n, at in phased.items() if not (numbered and at[1])})


def _recurring(timing: Timing) -> Timing:
    stems = Counter(stem for stem, _ in set(timing.values()))
    return {name: at for name, at in timing.items() if stems[at[0]] > 1}


def _phased(names: list[str]) -> Timing:
    """The columns whose names say baseline, pre, post or follow-up."""
    timing: Timing = {}
    for name in (name for name in names if not is_called(name, CHANGE)):
        text = " ".join(words(name)).replace("follow up", "followup")
        if found := _PHASE.search(text):
            stem = " ".join((text[: found.start()] + text[found.end() :]).split())
            timing[name] = stem, PHASES.get(found[0], 0)
    return timing


def _numbered(plan: DraftSpec, names: list[str]) -> Timing:
    """Names that end in a bare number, where the values bear out that they are visits."""
    zeros = sorted((name[:-1] for name in names if name.endswith("0")), key=len)
    families: dict[str, dict[str, float]] = defaultdict(dict)
    for name in names:
        stem = next(
            (
                s
                for s in zeros
                if name.startswith(s) and re.fullmatch(r"0|[1-9][0-9]*", name[len(s) :])
            ),
            None,
        )
        stem = stem or name.rstrip("0123456789")
        if stem and stem != name:
            families[stem][name] = float(name[len(stem) :])
    timing: Timing = {}
    for stem, family in families.items():
        series = [plan.clean[name] for name in sorted(family, key=family.__getitem__)]
        if len(series) > 1 and (min(family.values()) == 0 or _evolves(series)):
            timing |= {name: (" ".join(words(stem)), at) for name, at in family.items()}
    return timing


def _evolves(series: list[pd.Series]) -> bool:
    """Whether later columns have more missing values, or measurements are strongly correlated."""
    if series[-1].isna().mean() > series[0].isna().mean() + 0.02:
        return True
    measured = all(cells.dtype == float and cells.nunique() > 7 for cells in series)
    return measured and np.nanmin(np.diag(pd.concat(series, axis=1).corr(), 1), initial=1) > 0.5
