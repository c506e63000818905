"""Guesses about single columns: missing codes, types and bounds."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from msgspec.structs import replace
from pandas.api import types

from pybridge.base.documents import convert
from pybridge.base.errors import InputError
from pybridge.table.cleaning import Cleaner, levels_of
from pybridge.table.column_types import identifying, infer_kind
from pybridge.table.dates import time_like
from pybridge.table.detection_limits import CENSORED
from pybridge.table.distinct import DistinctValues
from pybridge.table.labels import in_rank_order, means_yes, plain
from pybridge.table.number_parsing import TEXT, matching, number_like, plain_numbers
from pybridge.table.reading_log import CellError, NotANumberError, ReadingLog
from pybridge.table.spec import DISCRETE, ColumnSpec
from pybridge.trial.draft.design import named_like_id
from pybridge.trial.draft.draft_spec import DraftSpec, is_called, is_whole
from pybridge.trial.spec import Spec

_NOTHING = r"\.|\?+|NA(_NA)?|#?N/A|NaN|NULL|<NA>"  # in any column
_NO_NUMBER = r"[-–—*_]+|\.[a-zA-Z]|(?i:n\.?[ad]\.?|missing|unk(nown)?|not done|null|none)"
_NO_ANSWER = r"(?i)refused|declined|do(n.?t| not) know|unknown|missing|no answer|not (done|asked)"
_NO_ARM = r"(?i:screen(ing)? ?fail\w*|scrnfail|notassgn|not (assigned|randomi[sz]ed))"
_NINES = [float(f"{'9' * whole}.{'9' * part}") for whole in range(2, 6) for part in range(3)]
_SENTINELS = np.array([-9, -9.9, *_NINES, *(-nines for nines in _NINES)])
_OPEN_END = np.datetime64("2900-01-01")  # a later date means "not yet" or "unknown"
_FEW = 12  # labels, in a column that mixes them with numbers


def clean_columns(plan: DraftSpec, table: pd.DataFrame, few: int = _FEW) -> None:
    """Guess the missing codes, and put in play each column that can then be read.

    One that mixes numbers and text is read as labels if it has only a `few`.
    """
    codes = _missing_codes(plan, table)
    if codes:
        plan.guess("missing_codes", codes, "these look like spellings of a missing value")
    spec = convert({k: v for k, v in plan.keys.items() if k != "columns"}, Spec, "The draft")
    cleaner = spec.cleaner(table, ReadingLog())
    for name in table.columns:
        stated = convert(plan.stated(name), ColumnSpec, name)
        try:
            naming = name == plan.arm or name in plan.ids or named_like_id(name)
            plan.clean[name] = cleaner.clean(table[name], stated, naming)
            if cleaner.spellings[name].limits:
                plan.state(name, "it has a detection limit", type="continuous")
        except InputError as error:
            if name in (plan.arm, plan.keys.get("outcome"), *plan.ids):
                raise
            if isinstance(error, NotANumberError) and table[name].nunique() <= few:
                plan.state(name, "it mixes numbers and text", type="categorical")
                plan.clean[name] = cleaner.clean(table[name], ColumnSpec("categorical"))
            elif not _without_unreadable(plan, cleaner, table[name], stated, error):
                why = error.discreet if isinstance(error, CellError) else str(error)
                plan.left_out[name] = why.rstrip(".")


def _without_unreadable(
    plan: DraftSpec, cleaner: Cleaner, cells: pd.Series, stated: ColumnSpec, error: InputError
) -> bool:
    """Put in play a column in which just a few cells, such as remarks, cannot be read."""
    if not isinstance(error, CellError) or error.bad.sum() > max(len(cells) / 20, 1):
        return False
    with suppress(InputError):
        clean = cleaner.clean(cells, replace(stated, unreadable="missing"))
        if clean.count() >= 10 * error.bad.sum():
            plan.clean[str(cells.name)] = clean
            plan.state(str(cells.name), error.discreet.split(". ")[0], unreadable="missing")
            return True
    return False


def _missing_codes(plan: DraftSpec, table: pd.DataFrame) -> list[str]:
    """The codes for the whole table. One that could be a label elsewhere goes to its column."""
    everywhere: set[str] = set()
    for name in table.columns:
        meanings = table.attrs.get("meanings", {}).get(name, {})
        unanswered = [code for code in meanings if re.fullmatch(_NO_ANSWER, meanings[code])]
        if unanswered and types.is_numeric_dtype(table[name]):
            plan.state(name, "their labels say that they are no values", missing_codes=unanswered)
        if types.is_numeric_dtype(table[name]) or table[name].dtype.kind in "Mm":
            continue
        cells = table[name]
        if cells.dtype == TEXT and plain_numbers(cells, whole=False) is not None:
            everywhere |= {"NA"} if (cells.array == "NA").any() else set()
            continue
        try:
            column = DistinctValues(cells, (), plan.keys.get("file", {}).get("encoding"))
        except InputError:
            continue  # and is left out when it is cleaned
        texts, sizes = column.texts, column.counts
        nothing = matching(texts, _NOTHING)
        everywhere |= set(texts[nothing])
        if name == plan.arm and (unassigned := matching(texts, _NO_ARM)).any():
            plan.state(name, "these people have no arm", missing_codes=sorted(texts[unassigned]))
        words = matching(texts, _NO_NUMBER) & ~nothing
        numbers = number_like(texts) | matching(texts, CENSORED) | time_like(texts)
        rest = sizes[~(words | numbers | nothing)].sum()
        if words.any() and numbers.sum() > 2 and rest < sizes[numbers].sum() / 10:
            plan.state(name, "text among numbers", missing_codes=sorted(set(texts[words])))
    return sorted(everywhere)


def find_blank_flag(plan: DraftSpec, name: str) -> None:
    """Make the blank a level of a flag that is "Y" or blank."""
    cells = plan.clean[name]
    if cells.dtype == "category" and cells.hasnans and cells.nunique() == 1:
        (label,) = levels_of(cells)[0]
        if means_yes(label):
            plan.state(name, "a flag, whose blank means no", type="binary", levels=["", label])
            plan.clean[name] = cells.cat.add_categories("").fillna("")


def state_types(plan: DraftSpec, families: Sequence[Sequence[str]]) -> None:
    """Give each column a type and a bound. The columns of one measurement get the same type."""
    for family in families:
        kinds = {name: _kind(plan, name) for name in family}
        numbers = [name for name in family if plan.clean[name].dtype == float]
        votes = Counter(kinds[name] for name in numbers if kinds[name] not in DISCRETE)
        signed = any((plan.clean[name].to_numpy() < 0).any() for name in numbers)
        if votes:
            kind = "count" if votes["count"] >= votes["continuous"] else "continuous"
            whole = all(is_whole(plan.clean[n]) and not plan.stated(n).get("type") for n in numbers)
            kinds |= dict.fromkeys(numbers, kind if whole and not signed else "continuous")
        for name in family:
            plan.state(name, type=kinds[name])
            if kinds[name] == "continuous" and not signed:
                plan.state(name, min=0)


def _kind(plan: DraftSpec, name: str) -> str:
    cells = plan.clean[name]
    kind = plan.stated(name).get("type") or infer_kind(cells, ColumnSpec())
    if name in plan.groups and kind != "binary" and not identifying(cells):
        return "categorical"
    if kind == "categorical" and cells.dtype != float:
        levels = levels_of(cells)[0]
        numbered = not any(str(level).isdigit() for level in levels) and in_rank_order(levels)
        return "ordinal" if numbered and len(levels) > 2 else kind
    return str(kind)


def find_sentinel(plan: DraftSpec, name: str) -> None:
    """Take 999 or -9 for a missing code where it lies far outside a measurement's other values."""
    cells = plan.clean[name]
    if cells.dtype.kind == "M" and (late := cells > _OPEN_END).any():
        ends = np.datetime_as_string(np.unique(cells[late]), "auto").tolist()
        if len(ends) == 1 and not late.all():
            plan.state(name, "no real date, so perhaps missing", missing_codes=ends)
            plan.clean[name] = cells.mask(late)
    if cells.dtype != float:
        return
    single = cells.to_numpy().clip(-1e38, 1e38).astype(np.float32)
    if not (odd := np.isin(single, _SENTINELS.astype(np.float32))).any():
        return
    cells = cells.mask(odd, cells.round(2))
    rest = cells[~odd].dropna()
    if rest.empty or name in plan.groups or is_called(name, r".*(id|code|cd|no)"):
        return
    low, high = rest.min(), rest.max()
    far = [x for x in np.unique(cells[odd]) if x > 3 * high - 2 * low or x < min(0, 2 * low - high)]
    far *= rest.nunique() > _FEW  # among a few codes, 999 may be one more
    far += [x for x in np.unique(cells[odd]) if x < 0 <= low and x not in far]
    if far:
        codes = [*plan.stated(name).get("missing_codes", []), *map(plain, far)]
        plan.state(name, "far outside the other values, so perhaps missing", missing_codes=codes)
        plan.clean[name] = cells.mask(cells.isin(far))
