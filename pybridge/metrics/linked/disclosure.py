"""Disclosure in each linked table: copied rows and histories, rare labels, extremes and ids.

These read every row and column, and count people. A single table can be a copy while the others
are not, which a person's whole record would hardly show.
"""

import math
from collections.abc import Iterator
from typing import get_args

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.metrics.disclosure.copies import joint_counts, unique_hits
from pybridge.metrics.disclosure.identifiers import reused_ids, unnamed_column
from pybridge.metrics.disclosure.outliers import could_be_chance, recurring_extremes
from pybridge.metrics.disclosure.record_linkage import disguised_copies
from pybridge.metrics.linked.reading import OtherTables
from pybridge.metrics.linked.records import person_records
from pybridge.metrics.null_distribution import ALPHA, MARGIN, proportion_test
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import Flag, GradedScore, grade
from pybridge.table.cleaning import numbers_of
from pybridge.table.labels import means_yes
from pybridge.table.precision import precision
from pybridge.trial.linked.spec import Measures, Times
from pybridge.trial.linked.trial import LinkedTrial

# No history recurs by chance with so many rows that nobody else has, or that the nearest lacks.
_OWN_ROWS, _APART = 4, 8
_PERSONAL = 0.5  # the share of a column's labels that are one person's, from which it is free text

_Who = tuple[np.ndarray, np.ndarray]  # each row's person, in the real table and in the other


def table_disclosure(real: LinkedTrial, other: OtherTables, seed: int) -> list[GradedScore]:
    """The scores of all tables. People without an arm may copy, or be copied, too.

    They are searched apart, as they would hide an extreme or a rare label among the randomized.
    """
    scores = _scores(real, other, seed)
    if other.with_unassigned is None:
        return scores
    flags, worst = get_args(Flag), {(x.metric, x.variable): x for x in scores}
    for x in _scores(real.with_unassigned(), other.with_unassigned, seed):
        known = worst.setdefault((x.metric, x.variable), x)
        worst[x.metric, x.variable] = max(known, x, key=lambda one: flags.index(one.flag))
    return list(worst.values())


def _scores(real: LinkedTrial, other: OtherTables, seed: int) -> list[GradedScore]:
    spec, rng = real.spec, np.random.default_rng(seed)
    scores = [x for c, ids in other.ids.items() for x in reused_ids(c, ids, real.id_values[c])]
    scores.append(_linked_people(real, other, seed))
    people = len(other.tables[spec.people])
    for column, cells in other.not_compared.items():
        scores += unnamed_column(column, cells, people)
    labelled = sum(table.select_dtypes("category").shape[1] for table in real.tables.values())
    for name, stated in spec.tables.items():
        ours, theirs = real.tables[name], other.whole[name]
        if not (len(ours) and len(theirs)):
            continue
        who = ours[spec.id].to_numpy(), theirs[spec.id].to_numpy()
        sources = [c for c in (*stated.structure, *stated.modelled) if c not in spec.ids]
        if sources:
            scores.append(_copied_histories(name, ours[sources], theirs[sources], who))
        if sources and name != spec.people:
            scores.append(_copied_rows(name, ours[sources], theirs[sources], who, rng))
        for column in ours.select_dtypes("category").columns.difference([*stated.copied]):
            listed = column in stated.columns and stated.columns[column].levels
            labels = ours[column].cat.categories
            if not (listed or (len(labels) <= 2 and any(map(means_yes, labels)))):  # known to all
                scores += _labels(f"{name}.{column}", ours[column], theirs[column], who, labelled)
        numbers = ours[[*sources, *stated.empty]].select_dtypes("float").columns
        key = stated.parameter if isinstance(stated, Measures | Times) else None
        scores += _extremes(name, (ours, theirs), [c for c in numbers if c != key], key, who)
    return scores


def _linked_people(real: LinkedTrial, other: OtherTables, seed: int) -> GradedScore:
    """Record linkage of the people's table alone, whose columns an outsider most often knows."""
    ours, theirs = person_records(real, (real.tables, other.tables), [real.spec.people])
    score = disguised_copies(reference := Profile(ours), Profile(theirs, reference), seed)
    return replace(score, metric="linked_table_rows", variable=real.spec.people, involves=())


def _hashes(rows: pd.DataFrame, who: np.ndarray, shifted: bool) -> np.ndarray:
    """One number per row. If `shifted`, dates count from the person's first, as a shift keeps."""
    cells = {
        name: column if column.dtype == "category" else numbers_of(column).round(6) + 0.0
        for name, column in rows.items()
    }
    dates = [name for name in rows if rows[name].dtype.kind == "M"]
    if shifted and dates:
        first = pd.Series(cells[dates[0]]).groupby(who).transform("min").to_numpy()
        cells |= {name: cells[name] - first for name in dates}
    return pd.util.hash_pandas_object(pd.DataFrame(cells), index=False).to_numpy()


def _histories(rows: np.ndarray, who: np.ndarray) -> pd.Series:
    """One number per person, whatever the order of their rows."""
    return pd.Series(pd.util.hash_array(rows)).groupby(who).sum()


def _holders(values: np.ndarray, who: np.ndarray) -> pd.Series:
    """Per value, the people who have it."""
    return pd.DataFrame({"value": values, "who": who}).drop_duplicates().value.value_counts()


def _distinctive(rows: np.ndarray, who: np.ndarray, person: int) -> bool:
    own = np.unique(rows[who == person])
    shared = np.isin(rows, own) & (who != person)
    pairs = pd.DataFrame({"row": rows[shared], "who": who[shared]}).drop_duplicates()
    nearest = np.bincount(pairs.who).max(initial=0)
    return bool(len(own) - pairs.row.nunique() >= _OWN_ROWS or len(own) - nearest >= _APART)


def _copied_histories(
    name: str, ours: pd.DataFrame, theirs: pd.DataFrame, who: _Who
) -> GradedScore:
    """Replicated uniques, of all of a person's rows together."""
    a, b = _hashes(ours, who[0], True), _hashes(theirs, who[1], True)
    own, new = _histories(a, who[0]), _histories(b, who[1])
    share, expected, limit = unique_hits(*joint_counts(own.array, new.array), 1, ALPHA)
    limit = max(limit, 1.5 * expected)  # a replica, which matches counts, meets more than chance
    matched = own.index[own.isin(new) & ~own.duplicated(keep=False)]
    found = share <= limit and any(_distinctive(a, who[0], person) for person in matched[:100])
    flag = grade(found or share > limit, found or share > 2 * expected)
    return GradedScore("observed", "copied_histories", name, share, "", expected, limit, flag)


def _copied_rows(
    name: str, ours: pd.DataFrame, theirs: pd.DataFrame, who: _Who, rng: np.random.Generator
) -> GradedScore:
    """The same of one random row per person. A real row is matched if one other person has it."""
    a, b = _hashes(ours, who[0], False), _hashes(theirs, who[1], False)
    holders, counts = _holders(a, who[0]), []
    for rows, people, holding in ((a, who[0], 2), (b, who[1], 1)):
        order = rng.permutation(len(rows))
        one = pd.Series(rows[order[np.unique(people[order], return_index=True)[1]]])
        counts.append((int(one.map(holders).eq(holding).sum()), len(one)))
    score = proportion_test("copied_table_rows", *counts, variable=name, margin=2 * MARGIN)
    return score if score.value > score.yardstick else replace(score, flag="", limit=math.nan)


def _labels(
    subject: str, ours: pd.Series, theirs: pd.Series, who: _Who, tests: int
) -> Iterator[GradedScore]:
    """Labels of one real person that recur: at all, and more often than in a second sample."""
    places = range(len(theirs.cat.categories))  # the real ones come first
    a, b = (
        _holders(cells.cat.codes.to_numpy(), people).reindex(places, fill_value=0).to_numpy()
        for cells, people in zip((ours, theirs), who, strict=True)
    )
    if not (found := int(((a == 1) & (b > 0)).sum())):
        return
    # A second sample would have about as many new labels as the real table has single ones.
    new = np.count_nonzero(a == 1) * min(b.sum() / a.sum(), 1)
    chance = could_be_chance(a, b) and (b[a == 0].any() or new < -math.log(ALPHA / tests))
    yield GradedScore("observed", "rare_label", subject, found, flag=grade(not chance, False))
    share, expected, limit = unique_hits(a, b, 1, ALPHA / tests)
    limit = min(max(limit, expected + MARGIN), 1)
    flag = grade(share > limit, a[a == 1].sum() > _PERSONAL * a.sum())
    yield GradedScore("observed", "unique_values", subject, share, "", expected, limit, flag)


def _extremes(
    name: str,
    tables: tuple[pd.DataFrame, pd.DataFrame],
    columns: list[str],
    parameter: str | None,
    who: _Who,
) -> Iterator[GradedScore]:
    """Per number and parameter, the extremes over all visits that recur."""
    if not columns:
        return
    ends = []
    for table, people in zip(tables, who, strict=True):
        keys = table[parameter].astype(object) if parameter else np.zeros(len(table))
        grouped = table[columns].groupby([keys, people])
        ends.append((grouped.min(), grouped.max()))
    for key in ends[0][0].index.unique(0).intersection(ends[1][0].index.unique(0)):
        for column in columns:
            a, b, c, d = (np.sort(end[column].loc[key].dropna()) for side in ends for end in side)
            if found := recurring_extremes((a, b), (c, d), 10.0 ** -precision(b)):
                subject = f"{name}.{column}" + f" of {key}" * bool(parameter)
                yield GradedScore("observed", "extreme_value", subject, found, "", 0, 0, "minor")
