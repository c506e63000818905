"""The order in which one table's columns get their rules, so that no rule rests on itself."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.rule_search.significance import allowed_slips
from pybridge.trial.linked.draft.columns import proposals
from pybridge.trial.linked.draft.columns.conditions import flags
from pybridge.trial.linked.draft.columns.keys import joint_lookups, lookups
from pybridge.trial.linked.draft.columns.row_order import numberings
from pybridge.trial.linked.draft.columns.search import ColumnSearch, Found
from pybridge.trial.linked.draft.columns.thresholds import cuts, ranges
from pybridge.trial.linked.draft.conventions import FIRST_OCCURRENCE, first

_STAGES = (
    (proposals.repeats, numberings, proposals.texts, proposals.arithmetic),
    (lookups, cuts),
    (proposals.of_other_rows,),
    (joint_lookups,),
    (ranges, flags),
)


def best(found: Iterable[Found | None]) -> Found | None:
    """The rule with the fewest slips, and of those the simplest."""
    return min(filter(None, found), key=lambda x: (not x.close, x.slips, x.cost), default=None)


def copy_or_constant(search: ColumnSearch, column: str) -> Found | None:
    """The person's column that a column repeats, one of its own name first, or else a constant."""
    rows, people, tally = search.rows, search.rows.people, search.tally(column)
    varied = np.count_nonzero(tally.cells.ranks != tally.counts.argmax())
    others = len(np.unique(rows.person[tally.cells.ranks != tally.counts.argmax()]))
    names = [] if search.name == search.spec.people else list(people.names)
    names = [x for x in names if x not in search.spec.ids and (x == column or varied)]
    some, found = proposals.probe(search, column), []
    for name in sorted(names, key=lambda x: (x != column, x != search.spec.arm)):
        if len(some) and proposals.matches(tally.cells, some, people[name][rows.person[some]]):
            wrong = tally.cells.differ(people[name][rows.person])
            if name == column and wrong.sum() <= allowed_slips(len(rows)):
                return Found("copied", name, int(wrong.sum()))
            if search.verdict(column, name, wrong, np.log(len(names))):
                found.append(Found("copied", name, int(wrong.sum())))
    if found:
        return min(found, key=lambda x: (x.slips, -len(set(x.rule) & set(column))))
    return Found("looked_up", (), int(varied)) if others < MIN_CELL_SIZE else None


def find_rules(
    search: ColumnSearch, given: Sequence[str], open: Sequence[str], leading: Collection[str]
) -> dict[str, Found]:
    """Rules for the open columns that have one, each from the given ones and those placed before.

    Forward chaining, with the plainest forms of rule first. When no exact rule is left, the columns
    that not even all the others explain are given too. Then rules with slips are taken, unless an
    open column gives a better one, and last a circle is broken by `_precedence`. The `leading`
    columns are placed and read before others.
    """
    known, open = list(given), sorted(open, key=lambda name: name not in leading)
    rules: dict[str, Found] = {}
    ahead: dict[str, Found | None] = {}

    def rule_for(column: str, names: Sequence[str], depth: int = len(_STAGES)) -> Found | None:
        return _rule(search, column, sorted(names, key=lambda name: name not in leading), depth)

    def place(column: str, found: Found | None) -> None:
        open.remove(column)
        if found:
            rules[column] = found
        if not (found and found.place == "derived" and {found.rule} == found.parents):
            known.append(column)

    def waits(column: str) -> bool:
        """Whether an open, finer label gives a person's column, as a threshold might by luck."""
        size = search.tally(column).distinct
        finer = [x for x in open if search.rows[x].levels and search.tally(x).distinct > size]
        return search.single and any(x and not x.slips for x in lookups(search, column, finer))

    def place_exact(depth: int) -> bool:
        count = len(open)
        for column in list(open):
            if (found := rule_for(column, known, depth)) and not found.slips and not waits(column):
                place(column, found)
        return len(open) < count

    while open:
        if any(map(place_exact, range(1, len(_STAGES) + 1))):
            continue
        now = {x: rule_for(x, known) for x in open}
        ahead = ahead or {x: rule_for(x, [*known, *(y for y in open if y != x)]) for x in open}
        drawn = [x for x in open if not ahead[x] and not now[x]]
        settled = [
            x for x in open if now[x] and best([now[x], ahead[x]]) is now[x] and not waits(x)
        ]
        roots = _roots(
            {x: later.parents & set(open) if (later := ahead[x]) else set() for x in open}
        )
        least = min(open, key=lambda x: (*_precedence(search, x, x in roots), not now[x]))
        for column in drawn or settled or [least]:
            place(column, now[column])
    return rules


def _roots(parents: Mapping[str, set[str]]) -> set[str]:
    """The columns that rest only on columns which rest on them."""
    above = dict(parents)
    for name in above:  # Warshall's transitive closure
        above |= {x: held | above[name] for x, held in above.items() if name in held}
    return {x for x in above if all(x in above[y] for y in above[x])}


def _precedence(search: ColumnSearch, name: str, root: bool) -> tuple[bool | int, ...]:
    """Of columns that give each other, a baseline one is drawn, a date, or the finest label."""
    cells, tally = search.rows[name], search.tally(name)
    early = name in getattr(search.stated, "baseline", ())
    fine = tally.distinct if cells.levels else 0
    mark = len(cells.levels) == 1
    return mark, not root, not early, cells.kind != "date", -fine


def _rule(search: ColumnSearch, column: str, names: Sequence[str], depth: int) -> Found | None:
    """The best rule of the first few stages. One without a slip ends the search."""
    near = set(search.near(column))
    inputs = tuple(x for x in names if x in near)
    found = None
    for stage in _STAGES[:depth]:
        if first([column], FIRST_OCCURRENCE) and flags not in stage:
            continue
        if (key := (column, stage, inputs)) not in search.memo:
            search.memo[key] = best(x for family in stage for x in family(search, column, inputs))
        found = best([found, search.memo[key]])
        if found and not found.slips:
            break
    return found
