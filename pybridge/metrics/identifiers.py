"""What a synthetic file holds besides its variables: ids, and columns that no spec names."""

import pandas as pd
from scipy.special import bdtrc

from pybridge.metrics.chance import ALPHA
from pybridge.metrics.score import Reading, grade
from pybridge.trial.labels import words
from pybridge.trial.rows import find_columns
from pybridge.trial.trial import Trial

_FIRST, _DENSE = 10, 1 / 3  # a count from 1 starts by here, and keeps this share of its numbers
_MOST_BY_CHANCE = 0.2  # the chance that a made-up id is a real one, however dense those are
_CLUMPED = 20  # ids with a structure, as of site and number, use only a part of their range
_PERSONAL = 0.5  # distinct texts per person, from which a column may name people


def identifiers(real: Trial, table: pd.DataFrame | Trial, people: int) -> list[Reading]:
    """The share of real ids in each column that could hold them, and each column not named.

    `table` is the synthetic table as it was given, and has this many people.
    """
    layout = real.schema.layout
    frame = table.ids if isinstance(table, Trial) else table
    if frame is None:
        return []
    ids = [name for name in layout.id if not real.schema.of_column(name)]
    known = [] if real.ids is None else [_keys(real.ids[name]) for name in ids]
    known = [keys for keys in known if not _counts_from_one(keys)]
    places = find_columns(frame, [*layout.columns, *(real.spec.filter if real.spec else ())])
    owner = {at: name for name, found in places.items() for at in found}
    readings = []
    for at, header in enumerate(map(str, frame.columns)):
        if at in owner and owner[at] not in ids:
            continue
        keys = _keys(frame.iloc[:, at])
        numbering = at in owner or "id" in words(header) or keys.str.fullmatch(r"(syn)?\d+").all()
        if len(keys) < 2 or (numbering and len(keys) >= people / 2 and _counts_from_one(keys)):
            continue
        if at in owner or len(keys) >= _PERSONAL * people:
            readings += [_real_ids(header, keys, own) for own in known if len(own) > 1]
        if at not in owner:
            texts = keys.str.contains(r"[^\d\s.,:/+eE-]").mean() > 0.5
            flag = grade(True, texts and len(keys) >= _PERSONAL * people)
            share = min(len(keys) / people, 1)
            readings.append(Reading("observed", "unnamed_column", header, share, "", 0, 0, flag))
    return readings


def _keys(cells: pd.Series) -> pd.Series:
    """A column's distinct values as text, less case, padding, leading zeros and a final ".0"."""
    texts = pd.Series(cells.dropna().unique()).astype(str).astype("string[pyarrow]").str.strip()
    texts = texts.str.lower().str.replace(r"\.0$", "", regex=True)
    texts = texts.str.replace(r"(^|\D)0+(\d)", r"\1\2", regex=True)
    return texts[texts != ""].drop_duplicates()


def _parts(keys: pd.Series) -> tuple[pd.Series, pd.Series]:
    """What comes before each key's last number, and that number."""
    digits = keys.str.replace(r"(?s)^.*\D", "", regex=True).str[-15:]
    return keys.str.replace(r"\d+$", "", regex=True), digits.where(digits != "").astype(float)


def _counts_from_one(keys: pd.Series) -> bool:
    if _parts(keys.head(20))[1].max() > len(keys) / _DENSE:  # which spares reading them all
        return False
    stems, numbers = _parts(keys)
    if stems.nunique() != 1 or numbers.isna().any():
        return False
    return bool(numbers.min() <= _FIRST and len(keys) >= _DENSE * numbers.max())


def _real_ids(column: str, keys: pd.Series, real: pd.Series) -> Reading:
    """Made-up ids of the real form can meet real ones, as often as those fill their range."""
    if not (shared := len(keys) + len(real) - pd.concat([keys, real]).nunique()):
        return Reading("observed", "real_ids", column, 0.0, "", 0.0)
    (stems, numbers), (real_stems, real_numbers) = _parts(keys), _parts(real)
    span = real_numbers.groupby(real_stems).agg(["min", "max"])
    width = (span["max"] - span["min"] + 1).sum()
    chance = min(_CLUMPED * len(real) / width, _MOST_BY_CHANCE) if width else 0.0
    low, high = (stems.map(span[end]).astype(float) for end in ("min", "max"))
    tries = max(int(numbers.between(low, high).sum()), shared)
    found = bdtrc(shared - 1, tries, chance) < ALPHA
    score = ("observed", "real_ids", column, shared / len(keys), "")
    return Reading(*score, chance * tries / len(keys), flag=grade(found, True))
