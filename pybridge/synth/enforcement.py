"""What keeps the rules outside the stages: after a value is moved, and as the last resort."""

from collections.abc import Callable, Sequence

import numpy as np

from pybridge.base.errors import MethodError
from pybridge.table.constraints import Constraint, breaking
from pybridge.table.dependencies import recompute
from pybridge.table.grid import on_grid
from pybridge.trial.schema import Schema

Tables = tuple[np.ndarray, ...]  # of the same people

_HALVINGS = 10
_ATTEMPTS, _REDRAWN_ROWS = 40, 512


def complete_table(schema: Schema, values: np.ndarray) -> None:
    """Compute the derived variables of drawn people, and empty their absent cells, in place."""
    variables = schema.variables
    if structural := schema.terminal or any(v.arms is not None for v in variables):
        values[schema.unscheduled(values)] = np.nan
    if any(v.derived or v.when for v in variables):
        recompute(variables, values)
        if structural:
            values[schema.unscheduled(values)] = np.nan


def move_within_rules(schema: Schema, values: np.ndarray, j: int, cells: np.ndarray) -> None:
    """Set variable j of a complete table, in place; in each row, only as far as the rules allow."""
    rows = np.flatnonzero(np.abs(cells - values[:, j]) > 0)
    old, new = values[rows, j], cells[rows]
    rules = [rule for rule in schema.constraints if j in rule.sources]
    conditional = [k for k, variable in enumerate(schema.variables) if variable.when]
    share, step = np.ones(len(rows)), 1.0
    for _ in range(_HALVINGS):  # bisection, for the rows that cannot go all the way
        part = values[rows]
        part[:, j] = new if step == 1 else on_grid(old + share * (new - old), schema.variables[j])
        complete_table(schema, part)
        wrong = breaking(rules, part)
        for k in conditional:  # a value that is now called for was never drawn
            wrong |= np.isnan(part[:, k]) & ~schema.impossible(part, k)
        values[rows[~wrong]] = part[~wrong]
        left = wrong | (step < 1)
        step /= 2
        rows, old, new, share = (x[left] for x in (rows, old, new, share + step * (1 - 2 * wrong)))
        if not len(rows):
            break


def redraw_broken(
    tables: Tables,
    rules: Sequence[Sequence[Constraint]],
    draw: Callable[[np.ndarray, int], Tables],
) -> None:
    """Rejection sampling of whole people, in place: the last resort, which suits any rule.

    Each table has its `rules`. `draw(rows, attempt)` gives other people in the place of these.
    """

    def broken(drawn: Tables) -> np.ndarray:
        return np.any([breaking(own, x) for own, x in zip(rules, drawn, strict=True)], axis=0)

    wrong = broken(tables)
    for attempt in range(1, _ATTEMPTS + 1):
        if not len(rows := np.flatnonzero(wrong)):
            return
        rows = np.tile(rows, max(_REDRAWN_ROWS // len(rows), 1))
        drawn = draw(rows, attempt)
        kept = np.flatnonzero(~broken(drawn))
        mended, first = np.unique(rows[kept], return_index=True)
        for table, new in zip(tables, drawn, strict=True):
            table[mended] = new[kept[first]]
        wrong[mended] = False
    for own, table in zip(rules, tables, strict=True):
        for rule in own:
            if rule.breaks(table).any():
                raise MethodError(
                    f'Hardly anybody in this model keeps the rule "{rule.text}". Check it against '
                    "the data, the other rules and any what-if setting. If it gives one column "
                    "from others, state it under [derived]."
                )
