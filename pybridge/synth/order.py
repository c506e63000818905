"""The order in which variables are drawn: by time, but each after those that its `when` reads."""

from collections.abc import Sequence

from pybridge.table.dependencies import Dependencies
from pybridge.trial.schema import Schema


def baseline_order(schema: Schema) -> list[int]:
    """The variables drawn before the arm: the clusters' own first; categories, then numbers.

    One that depends on the arm, by its `arms`, its `when` or a rule, waits for the follow-up.
    """
    variables, graph = schema.variables, Dependencies(schema.variables)
    own = {j for j in schema.having("baseline") if not variables[j].derived}
    own -= {j for j in own if variables[j].arms is not None}
    for rule in schema.constraints if schema.randomized else ():
        if schema.arm in rule.sources and (others := rule.sources - {schema.arm}):
            own -= {max(others)}
    early = [j for j in sorted(own) if not variables[j].when or graph.sources([j]) <= own]
    early.sort(key=lambda j: (j not in schema.cluster_level, not variables[j].discrete))
    return _conditions_first(graph, early)


def follow_up_order(schema: Schema) -> tuple[list[int], list[int]]:
    """The variables that are known once the arm is drawn, and those drawn after it."""
    known = sorted([*baseline_order(schema), schema.arm])
    modelled = [j for j, v in enumerate(schema.variables) if v.derived is None and v.arms != ()]
    later = [j for j in modelled if j not in known and j != schema.cluster]
    return known, _conditions_first(Dependencies(schema.variables), later)


def _conditions_first(graph: Dependencies, order: list[int]) -> list[int]:
    """The same order, with a variable put off until those that its `when` reads are drawn."""
    rank = {j: k for k, j in enumerate(order)}

    def place(j: int) -> tuple[int, int]:
        needed = graph.sources([j]) if graph.columns[j].when else {j}
        return max(rank.get(k, -1) for k in needed), len(needed)

    return sorted(order, key=place)


def conditional_variables(schema: Schema, order: Sequence[int]) -> set[int]:
    """Those that need a stage of their own, which a copula or a network cannot give them.

    They have a `when`, or a rule limits them by the variables earlier in this order.
    """
    variables, rank = schema.variables, {j: k for k, j in enumerate(order)}
    found = {j for j in order if variables[j].when}
    for rule in schema.constraints:
        if not (rule.explicit and rule.sources <= rank.keys()):
            continue
        members = sorted(rule.sources, key=rank.__getitem__)
        for at in range(1, len(members)):
            later = members[at + 1 :]
            if not later or any(x.at_best(variables, later) for x in rule.inequalities):
                found.add(members[at])
    return found
