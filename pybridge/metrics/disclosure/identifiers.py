"""Direct identifiers in a synthetic file: real ids, and columns that the spec does not name."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from pybridge.metrics.null_distribution import ALPHA
from pybridge.metrics.score import GradedScore, grade
from pybridge.table.labels import words
from pybridge.trial.rows import find_columns
from pybridge.trial.trial import Trial

_FIRST, _DENSE = 10, 1 / 3  # a count from 1 starts by here, and keeps this share of its numbers
_MAX_COLLISION = 0.2  # the chance that a made-up id is a real one, however dense those are
_CLUMPED = 20  # ids with a structure, as of site and number, use only a part of their range
_STEPS = 10  # between ids, from which their density is estimated
_PERSONAL = 0.5  # distinct texts per person, from which a column may name people


def identifiers(real: Trial, table: pd.DataFrame | Trial, people: int) -> list[GradedScore]:
    """The share of real ids in each column that could hold them, and each column not named.

    `table` is the synthetic table as it was given, and has this many people.
    """
    layout = real.schema.layout
    frame = table.ids if isinstance(table, Trial) else table
    if frame is None:
        return []
    ids = [name for name in layout.id if not real.schema.of_column(name)]
    everybody = real.ids if real.screened is None else real.screened
    known = [] if everybody is None else [_keys(everybody[name]) for name in ids]
    known = [keys for keys in known if not _counts_from_one(keys)]
    places = find_columns(frame, [*layout.columns, *(real.spec.filter if real.spec else ())])
    owner = {at: name for name, found in places.items() for at in found}
    scores = []
    for at, header in enumerate(map(str, frame.columns)):
        if at in owner and owner[at] not in ids:
            continue
        keys = _keys(frame.iloc[:, at])
        numbering = at in owner or "id" in words(header) or keys.str.fullmatch(r"(syn)?\d+").all()
        if len(keys) < 2 or (numbering and len(keys) >= people / 2 and _counts_from_one(keys)):
            continue
        if at in owner or _are_texts(keys) or len(keys) >= _PERSONAL * people:
            for own in (own for own in known if len(own) > 1):
                scores.append((_in_id_column if at in owner else _real_ids)(header, keys, own))
        if at not in owner:
            scores.append(_unnamed(header, keys, people))
    return scores


def reused_ids(column: str, cells: pd.Series, real: pd.Series) -> list[GradedScore]:
    """The share of an id column's values that are real ids, unless either counts from 1."""
    keys, own = _keys(cells), _keys(real)
    if min(len(keys), len(own)) < 2 or _counts_from_one(keys) or _counts_from_one(own):
        return []
    return [_in_id_column(column, keys, own)]


def unnamed_column(column: str, cells: pd.Series, people: int) -> list[GradedScore]:
    """The finding on a column that cannot be compared, unless it is constant or counts rows."""
    keys = _keys(cells)
    return [] if len(keys) < 2 or _counts_from_one(keys) else [_unnamed(column, keys, people)]


def _unnamed(column: str, keys: pd.Series, people: int) -> GradedScore:
    flag = grade(True, _are_texts(keys) and len(keys) >= _PERSONAL * people)
    share = min(len(keys) / people, 1)
    return GradedScore("observed", "unnamed_column", column, share, "", 0, 0, flag)


def _are_texts(keys: pd.Series) -> bool:
    return bool(keys.str.contains(r"[^\d\s.,:/+eE-]").mean() > 0.5)


def _in_id_column(column: str, keys: pd.Series, real: pd.Series) -> GradedScore:
    found = _real_ids(column, keys, real)
    return found if found.flag else _relabelled_ids(column, keys, real) or found


def _keys(cells: pd.Series) -> pd.Series:
    """A column's distinct values as text, less case, padding, leading zeros and a final ".0"."""
    distinct = pd.Series(cells.dropna().unique())
    if distinct.dtype.kind == "i":  # which has none of these
        return distinct.astype("int64[pyarrow]").astype("string[pyarrow]")
    texts = distinct.astype(str).astype("string[pyarrow]").str.strip()
    texts = texts.str.lower().str.replace(r"\.0$", "", regex=True)
    texts = texts.str.replace(r"(^|\D)0+(\d)", r"\1\2", regex=True)
    return texts[texts != ""].drop_duplicates()


def _parts(keys: pd.Series) -> tuple[pd.Series, pd.Series]:
    """What comes before each key's last number, and that number."""
    digits = keys.str.replace(r"(?s)^.*\D", "", regex=True).str[-15:]
    return keys.str.replace(r"\d+$", "", regex=True), digits.where(digits != "").astype(float)


def _counts_from_one(keys: pd.Series) -> bool:
    """Whether the ids are serial numbers from about 1, which identify nobody."""
    if _parts(keys.head(20))[1].max() > len(keys) / _DENSE:  # which spares reading them all
        return False
    stems, numbers = _parts(keys)
    if stems.nunique() != 1 or numbers.isna().any():
        return False
    return bool(numbers.min() <= _FIRST and len(keys) >= _DENSE * numbers.max())


def _relabelled_ids(column: str, keys: pd.Series, real: pd.Series) -> GradedScore | None:
    """Real ids with letters added, changed or dropped. Consecutive numbers are no evidence."""
    letters = r"^\D+|\D+$"
    cores = [ids.str.replace(letters, "", regex=True) for ids in (keys, real)]
    if cores[0].equals(keys) and cores[1].equals(real):
        return None
    ours, theirs = (ids[ids != ""].drop_duplicates() for ids in cores[::-1])
    numbers = _parts(theirs)[1]
    if min(len(ours), len(theirs)) < 2 or numbers.max() - numbers.min() + 1 == len(theirs):
        return None
    found = _real_ids(column, theirs, ours)
    return found if found.flag and found.value > 0.5 else None


def _collision_probability(stems: pd.Series, numbers: pd.Series, width: float) -> float:
    """The chance that a made-up id within the real range is a real one.

    It is twice the real ids' density where they lie, by the median step between them. Ids that go
    up in tens count as consecutive.
    """
    steps = numbers.sort_values().groupby(stems).diff().dropna().to_numpy(np.int64)
    local = 2 * np.gcd.reduce(steps) / max(np.median(steps), 1) if len(steps) >= _STEPS else 1
    return min(local, _CLUMPED * len(numbers) / width, _MAX_COLLISION) if width else 0.0


def _real_ids(column: str, keys: pd.Series, real: pd.Series) -> GradedScore:
    """A binomial test that more ids are real ones than made-up ids of the same form would be."""
    if not (shared := len(keys) + len(real) - pd.concat([keys, real]).nunique()):
        return GradedScore("observed", "real_ids", column, 0.0, "", 0.0)
    (stems, numbers), (real_stems, real_numbers) = _parts(keys), _parts(real)
    span = real_numbers.groupby(real_stems).agg(["min", "max"])
    width = (span["max"] - span["min"] + 1).sum()
    probability = _collision_probability(real_stems, real_numbers, width)
    low, high = (stems.map(span[end]).astype(float) for end in ("min", "max"))
    tries = max(int(numbers.between(low, high).sum()), shared)
    found = bdtrc(shared - 1, tries, probability) < ALPHA
    fields = ("observed", "real_ids", column, shared / len(keys), "")
    return GradedScore(*fields, probability * tries / len(keys), flag=grade(found, True))
