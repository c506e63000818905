"""Skip logic: questions that some people are not asked, which stay empty or get a fixed answer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pybridge.table.column import Column
from pybridge.table.expressions import literal, parse
from pybridge.table.labels import means_yes, words
from pybridge.table.rule_search.formula_text import threshold_text
from pybridge.table.rule_search.search import Candidate, Search
from pybridge.table.rule_search.significance import allowed_slips, upper_ends
from pybridge.table.rules import all_rules, cell_literal, inapplicable

_MAX_ANSWERS = 6  # of a question that opens others; a site that skips a test leaves it missing
_MIN_EXPECTED = 8  # rows that would break a rule by chance, for it to be tested
_MIN_PER_ANSWER = 3
_ROWS = 60  # of a screen
# The least share of those asked who answer. Gaps may follow a number closely without any rule.
_MOST, _NEARLY_ALL = 0.5, 0.85
_FEW, _MANY_COLUMNS = 0.2, 4  # a share of people who lack so many columns have left


@dataclass(frozen=True)
class Answer:
    """The rows that have one value of a column."""

    column: int
    rows: np.ndarray
    value: str  # as a literal; empty for a missing value


@dataclass(frozen=True)
class Gate:
    """A condition without which a question is not asked."""

    text: str
    explained: int  # empty cells
    cost: float  # of its constants


def skips(search: Search) -> None:
    """Columns that are empty for everybody who gave certain answers to another."""
    own = [
        j
        for j in search.usable
        if not (search.known[:, j].all() or search.columns[j].when or j in search.roles.outcomes)
    ]
    if not own:
        return
    answers = _answers(search)
    absent = search.roles.absent
    possible = np.ones_like(search.known) if absent is None else ~absent
    gates = _matrix([answer.rows for answer in answers]).reshape(len(possible), -1)
    sizes, seen = gates.T @ possible[:, own], gates.T @ search.known[:, own]
    expected = sizes * (search.known[:, own].sum(axis=0) / possible[:, own].sum(axis=0))
    closed = (expected >= _MIN_PER_ANSWER) & (seen <= allowed_slips(expected))
    dropout = _marks_dropout(search, answers, gates, closed.sum(axis=1))
    cost = math.log(len(own) * (len(answers) + 1))
    for at in np.argsort(-search.known[:, own].sum(axis=0), kind="stable"):
        j, closing = own[at], dict[int, list[Answer]]()
        for answer in (answers[g] for g in np.flatnonzero(closed[:, at] & ~dropout)):
            if answer.column != j and not _measured_before(search, j, answer.column):
                closing.setdefault(answer.column, []).append(answer)
        found = [_by_answers(search, group, possible[:, j]) for group in closing.values()]
        _skip(search, j, [*filter(None, found)], possible[:, j], cost)


def _marks_dropout(
    search: Search, answers: list[Answer], gates: np.ndarray, closes: np.ndarray
) -> np.ndarray:
    """Which answers are to a question about attendance. What dropouts lack is missing, not absent.

    Such a question has an answer that leaves an outcome empty, or a rare one that leaves much so.
    """
    outcomes = search.known[:, [j for j in search.roles.outcomes if search.times[j]]]
    sizes = gates.sum(axis=0)
    expected = sizes[:, None] * outcomes.mean(axis=0)
    empty = (expected >= _MIN_PER_ANSWER) & (gates.T @ outcomes <= allowed_slips(expected))
    leaving = empty.any(axis=1) | ((sizes < _FEW * len(gates)) & (closes >= _MANY_COLUMNS))
    questions = np.array([answer.column for answer in answers])
    return np.isin(questions, questions[leaving])


def _skip(search: Search, j: int, gates: list[Gate], possible: np.ndarray, cost: float) -> None:
    """Give column j the gates that explain its empty cells, if they leave few unexplained."""
    texts, asked = _passing(search, j, gates, possible, cost)
    # A measurement that only a number's limit explains is missing at random, and no question.
    limits = _by_thresholds(search, j, asked) if texts or search.columns[j].discrete else ()
    more, fewer = _passing(search, j, list(limits), asked, cost)
    for own, rows, least in ((texts + more, fewer, _NEARLY_ALL), (texts, asked, _MOST)):
        if own and rows.any() and search.known[rows, j].mean() >= least:
            search.add("when", j, " and ".join(own))
            return


def _passing(
    search: Search, j: int, gates: list[Gate], asked: np.ndarray, cost: float
) -> tuple[list[str], np.ndarray]:
    """The gates that each pass the test among those whom the others let by, and who that leaves."""
    texts = []
    for gate in sorted(gates, key=lambda gate: -gate.explained):
        opened = parse(gate.text).evaluate(search.columns, search.values)
        rows, rate = asked & (opened == 0), search.known[asked, j].sum() / max(asked.sum(), 1)
        if search.passes(Candidate("when", j, gate.text, cost + gate.cost, rows, chance=rate)):
            texts.append(gate.text)
            asked = asked & (opened == 1)
    return texts, asked


def _by_answers(search: Search, closing: list[Answer], possible: np.ndarray) -> Gate | None:
    """The gate that these answers to one question close."""
    k, skipped = closing[0].column, np.any([answer.rows for answer in closing], axis=0)
    asked = search.known[:, k] & ~skipped & possible
    if not asked.any():
        return None
    others = np.unique(search.values[asked, k])
    if len(others) == 1 and search.common(asked):
        text = f"{search.name(k)} == {cell_literal(search.columns[k], others[0])}"
    elif len(closing) == 1:
        text = f"{search.name(k)} != {closing[0].value}"
    else:
        text = f"{search.name(k)} not in [{', '.join(answer.value for answer in closing)}]"
    explained = (skipped | inapplicable(search.columns, search.values, k)).sum()
    return Gate(text, int(explained), len(closing) - 1)


def _by_thresholds(search: Search, j: int, asked: np.ndarray) -> Iterator[Gate]:
    """The gates that a trial's baseline numbers close, as an age does for a pregnancy test."""
    own, seen = search.baseline_numbers, search.known[:, j] & asked
    rate = seen.sum() / max(asked.sum(), 1)
    if not len(own) or seen.sum() < 2 * _MIN_EXPECTED:
        return
    few, gaps = (
        search.values[np.ix_(search.sample(rows, _ROWS), own)] for rows in (seen, asked & ~seen)
    )
    outside = (gaps > upper_ends(few, gaps)) | (-gaps > upper_ends(-few, -gaps))
    own = own[outside.sum(axis=0) > len(gaps) / 4]
    inside, empty = (search.values[np.ix_(rows, own)] for rows in (seen, asked & ~seen))
    for sign in (1, -1):
        ends = upper_ends(sign * inside, sign * empty)
        beyond = sign * empty > ends
        for at in np.flatnonzero(beyond.sum(axis=0) * rate >= _MIN_EXPECTED):
            low, high = ends[at], (sign * empty[beyond[:, at], at]).min()
            text = threshold_text(search.name(own[at]), low, high, sign, beyond=False)
            if own[at] != j:
                yield Gate(text, int(beyond[:, at].sum()), math.log(len(own)))


def _measured_before(search: Search, j: int, gate: int) -> bool:
    """Whether j repeats a baseline measurement, so that no later event makes it meaningless."""
    if not search.times[gate]:
        return False
    own, asked = search.columns[j], search.columns[gate]

    def same_measure(other: Column) -> bool:
        if search.roles.person is not None:  # pooled visits, whose columns say what they repeat
            return other.group == own.group
        repeats_gate = other.levels == asked.levels != own.levels and other.discrete
        return words(other.name)[:1] == words(own.name)[:1] and not repeats_gate

    return any(
        not search.times[k] and same_measure(column) and search.known[:, k].mean() > 0.8
        for k, column in enumerate(search.columns)
    )


def ties(search: Search) -> None:
    """Answers after which two ordered columns are equal, as two times are if both are censored."""
    pairs = [
        sorted(search.named(rule.text))
        for _, form, rule in all_rules(search.columns)
        if form == "rule" and len(rule.parents) == 2 and rule.expression.comparisons
    ]
    answers = [a for a in _answers(search) if search.distinct[a.column] == 2] if pairs else []
    for j, k in pairs:
        gaps = search.numbers[:, j] - search.numbers[:, k]
        known, apart = ~np.isnan(gaps), np.abs(gaps) > 0
        # Ties at a shared floor are the floor's doing.
        known &= apart | (search.numbers[:, j] > np.fmin.reduce(search.numbers[:, j]))
        for answer in answers if known.any() else ():
            rows, rate = answer.rows & known, apart[known].mean()
            if search.is_explained(j, k, answer.column):
                continue
            if rows.sum() * rate >= _MIN_EXPECTED and not apart[rows].any():
                tie = f"{search.name(j)} == {search.name(k)}"
                text = f"{tie} or {search.name(answer.column)} != {answer.value}"
                cost = math.log(len(pairs) * len(answers))
                if search.accept(Candidate("rule", k, text, cost, rows, chance=rate)):
                    break


def implications(search: Search) -> None:
    """Columns that have one value for everybody who gave a certain answer to another, or none."""
    answers = _answers(search)
    fixed = [a for a in answers if not search.columns[a.column].derived]
    gates = [a for a in answers if _is_state(search, a)] + _unanswered(search)
    if not fixed or not gates:
        return
    known, rows = search.known[:, [a.column for a in fixed]], _matrix([a.rows for a in gates])
    other = known & ~np.column_stack([a.rows for a in fixed])
    rate = other.sum(axis=0) / known.sum(axis=0)
    expected, seen = (rows.T @ known) * rate, rows.T @ other
    # A rare pair of labels is no slip, but a number where there should be none is.
    counted = [
        not search.columns[a.column].discrete and search.distinct[a.column] > 2 for a in fixed
    ]
    # Nor is a number after another that was zero: the two may be one measure, taken twice.
    labelled = [not a.value or search.distinct[a.column] <= _MAX_ANSWERS for a in gates]
    slips = allowed_slips(expected) * np.outer(labelled, counted)
    close = (expected >= _MIN_EXPECTED) & (seen <= slips)
    cost, covered, pairs = math.log(close.size), np.zeros_like(known), set()
    for g, at in sorted(np.argwhere(close).tolist(), key=lambda pair: -expected[*pair]):
        gate, answer = gates[g], fixed[at]
        j, k, fresh = answer.column, gate.column, gate.rows & known[:, at] & ~covered[:, at]
        if j == k or fresh.sum() * rate[at] < _MIN_EXPECTED:
            continue
        # Further answers to the same question may add rules, but a contrapositive does not.
        if search.is_explained(j, k) and (j, k) not in pairs:
            continue
        if not (_is_state if gate.value else _is_unticked)(search, answer):
            continue
        opened = f"{search.name(k)} != {gate.value}"
        opened = opened if gate.value else f"not is_missing({search.name(k)})"
        text = f"{search.name(j)} == {answer.value} or {opened}"
        if search.accept(Candidate("rule", j, text, cost, fresh, chance=rate[at])):
            pairs.add((j, k))
            covered[:, at] |= gate.rows


def _is_state(search: Search, answer: Answer) -> bool:
    """Whether an answer is a label or a zero. A point of a scale is merely near the next one."""
    column = search.columns[answer.column]
    return column.kind != "ordinal" or answer.value == "0"


def _is_unticked(search: Search, answer: Answer) -> bool:
    """Whether an answer is what a form that nobody filled in would show."""
    column = search.columns[answer.column]
    return answer.value == "0" or (
        column.kind == "binary" and not means_yes(answer.value.strip("'"))
    )


def _answers(search: Search) -> list[Answer]:
    """The common answers to each question that has few, and the zero of each number."""
    found = []
    for j in (j for j in search.usable if not search.restates_arm(j)):
        column, cells = search.columns[j], search.values[:, j]
        if column.discrete and search.distinct[j] <= _MAX_ANSWERS:
            found += [Answer(j, cells == c, literal(x)) for c, x in enumerate(column.levels)]
        elif search.distinct[j] == 2:
            values = np.unique(cells[search.known[:, j]])
            found += [Answer(j, cells == cell, cell_literal(column, cell)) for cell in values]
        elif j in search.quantities and not (search.numbers[:, j] < 0).any():
            found.append(Answer(j, search.numbers[:, j] == 0, "0"))
    return [answer for answer in found if search.common(answer.rows)]


def _unanswered(search: Search) -> list[Answer]:
    """Each pattern of missing values, by the first column that has it."""
    patterns, absent = dict[bytes, Answer](), search.roles.absent
    for j in search.usable:
        column, rows = search.columns[j], ~search.known[:, j]
        structural = column.when or column.derived or (absent is not None and absent[:, j].any())
        if not structural and search.common(rows):
            patterns.setdefault(rows.tobytes(), Answer(j, rows, ""))
    return list(patterns.values())


def _matrix(masks: list[np.ndarray]) -> np.ndarray:
    return np.array(masks, np.float32).T
