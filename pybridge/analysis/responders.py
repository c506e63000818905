"""Responder analysis: a binary endpoint that a condition derives from each completed table."""

from dataclasses import dataclass

import numpy as np

from pybridge.analysis.endpoints import Endpoint, choose_endpoint
from pybridge.base.errors import InputError
from pybridge.table.expressions import parse
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial


@dataclass(frozen=True, kw_only=True)
class Responder(Endpoint):
    """Its `name` is the condition, and its `variable` the latest one that the condition reads."""

    places: tuple[tuple[str, int], ...]  # the variable behind each name in the condition

    def variables(self, schema: Schema) -> list[int]:
        return sorted({j for _, j in self.places}, reverse=True)

    def columns(self, trial: Trial) -> np.ndarray:
        aliases = dict(self.places)
        return parse(self.name).evaluate(trial.schema.variables, trial.values, aliases)[None]


def choose_responder(schema: Schema, condition: str, outcome: str | None) -> Responder:
    """Read the condition. A repeated column means its value at `outcome`'s visit, or its last."""
    slot = schema.variables[choose_endpoint(schema, outcome).variable].slot if outcome else None
    aliases = {
        v.column: j
        for j, v in enumerate(schema.variables)
        if slot is None or v.slot is None or v.slot <= slot
    } | {name: j for j, name in enumerate(schema.names)}
    expression = parse(condition)
    expression.check(schema.variables, aliases, condition=True)
    places = tuple((name, aliases[name]) for name in expression.names)
    read = [schema.variables[j] for _, j in places]
    if not any(variable.follow_up for variable in read):
        raise InputError(f'The responder rule "{condition}" must read the outcome or a visit.')
    if schema.time_varying or any(variable.role in ("time", "event") for variable in read):
        raise InputError(
            "A responder rule cannot take a time to an event, which is censored, or a time-varying "
            "treatment. Leave the rule out."
        )
    return Responder(condition, "binary", max(j for _, j in places), (1,), places=places)
