"""What the spec says of the trial's design, checked against the data and put on the schema."""

import numpy as np
from msgspec.structs import replace

from pybridge.base.errors import InputError, listing
from pybridge.base.words import counted
from pybridge.table.labels import code_of, key, likely_control, matcher, means_yes, words
from pybridge.table.reading_log import ReadingLog
from pybridge.table.spec import Label
from pybridge.trial.schema import Schema, Variable
from pybridge.trial.spec import Spec, TimeToEvent, several

_MIN_ARM_SIZE = 10  # a column that a smaller arm lacks is taken to be missing there
_MAX_PROBABILITY = 1e-6  # ... as is one whose emptiness there is likelier than this under MCAR


def with_protocol(schema: Schema, values: np.ndarray, spec: Spec, log: ReadingLog) -> Schema:
    """The schema with its control, allocation, event, visit times and arms' own columns."""
    arm = schema.variables[schema.arm]
    with log.collecting():
        schema = replace(schema, control=_control(arm, spec, log))
    with log.collecting():
        schema = replace(schema, allocation=_allocation(arm, spec))
    with log.collecting():
        schema = replace(schema, events=_events(schema, spec, log))
    with log.collecting():
        schema = replace(schema, visit_times=_visit_times(schema, spec))
    with log.collecting():
        _check_clusters(schema, values)
    variables = list(schema.variables)
    for j, variable in enumerate(variables):
        with log.collecting():
            variable = replace(variable, events=_secondary_events(variable, spec))
            variables[j] = replace(variable, arms=_arms(schema, values, j, spec, log))
    if len(set(schema.names)) < len(variables):
        log.problems.append("A column has the name of another's visit (name@visit). Rename it.")
    log.raise_problems()
    terminal = isinstance(spec.outcome, TimeToEvent) and spec.outcome.terminal
    schema = replace(schema, variables=tuple(variables), terminal=terminal)
    if late := int((schema.impossible(values) & ~np.isnan(values)).any(axis=1).sum()):
        people = counted(late, "person", "people")
        log.note("", f"kept the visits of {people} whose follow-up ended before they were due")
    return schema


def _control(arm: Variable, spec: Spec, log: ReadingLog) -> int:
    if spec.control is not None:
        return code_of(spec.control, arm.levels, arm.codes, "`control`")
    code = likely_control(arm.levels)
    log.note(arm.name, "the control arm is a guess; state it as `control`")
    return code


def _check_clusters(schema: Schema, values: np.ndarray) -> None:
    """Everybody is in a cluster, and every cluster is in one arm."""
    if schema.cluster is None:
        return
    variable, groups = schema.variables[schema.cluster], values[:, schema.cluster]
    if lacking := int(np.isnan(groups).sum()):
        raise InputError(
            f"The cluster {variable.name!r} is empty for {counted(lacking, 'person', 'people')}. "
            "Fill it in, or remove their rows."
        )
    if schema.time_varying:
        raise InputError("With `cluster`, the arm cannot change within people.")
    pairs = np.unique(values[:, [schema.cluster, schema.arm]].astype(int), axis=0)
    if mixed := [variable.levels[k] for k in np.flatnonzero(np.bincount(pairs[:, 0]) > 1)]:
        raise InputError(
            f"The cluster {variable.name!r} has people of several arms in {listing(mixed)}. "
            "Correct the cells or, if people were randomized one by one, name it in `baseline` "
            "and remove `cluster`."
        )


def _allocation(arm: Variable, spec: Spec) -> tuple[float, ...]:
    ratios = {
        code_of(label, arm.levels, arm.codes, "`allocation`"): ratio
        for label, ratio in spec.allocation.items()
    }
    lacking = [label for code, label in enumerate(arm.levels) if code not in ratios]
    if ratios and lacking:
        raise InputError(f"`allocation` gives no ratio for the arm {listing(lacking)}.")
    return tuple(ratios[code] / sum(ratios.values()) for code in sorted(ratios))


def _events(schema: Schema, spec: Spec, log: ReadingLog) -> tuple[Label, ...]:
    flag = next((schema.variables[j] for j in schema.having("event", "outcome")), None)
    stated = spec.outcome.event_value if isinstance(spec.outcome, TimeToEvent) else None
    stated = spec.event_value if stated is None else stated
    if flag is None or not (flag.role == "event" or (flag.discrete and len(flag.levels) == 2)):
        if stated is not None:
            raise InputError("`event_value` needs an outcome that is binary or a time to an event.")
        return ()
    events = _event_labels(flag, stated, "outcome" if flag.role == "event" else None)
    if stated is not None:
        return events or ()
    if events is None:
        log.note(flag.column, "its last level is taken as the event; state `event_value`")
    elif key(flag.column) == "cnsr":
        log.note(flag.column, "0 is taken as the event and the rest as censored, as in ADaM")
    return events or flag.levels[-1:]


def _secondary_events(flag: Variable, spec: Spec) -> tuple[Label, ...]:
    for other in spec.secondary_times:
        if other.event == flag.column:
            return _event_labels(flag, other.event_value, "secondary") or ()
    return ()


def _event_labels(
    flag: Variable, stated: Label | tuple[Label, ...] | None, needed_in: str | None
) -> tuple[Label, ...] | None:
    """A flag's labels that mean an event, as stated or as is plain. A key may need to know."""
    if stated is not None:
        codes = [code_of(x, flag.levels, flag.codes, "`event_value`") for x in several(stated)]
        return tuple(flag.levels[code] for code in codes)
    events = plain_events(flag.column, flag.levels)
    if events is None and needed_in:
        raise InputError(
            f"Column {flag.column!r} has {listing(flag.levels)}, and it is not plain which means "
            f"an event and which censoring. State `event_value` in `{needed_in}`."
        )
    return events


def plain_events(name: str, levels: tuple[Label, ...]) -> tuple[Label, ...] | None:
    """The level of a flag that means an event, where its name and labels leave no doubt."""
    zero = matcher(levels)(0)
    if key(name) == "cnsr":
        return None if zero is None else (levels[zero],)
    yes = tuple(label for label in levels if means_yes(label))
    inverted = {"censor", "censored", "censoring", "cnsr", "alive"} & set(words(name))
    one_and_two = matcher(levels)(2) is not None
    return yes if len(yes) == 1 and len(levels) <= 2 and not (inverted or one_and_two) else None


def _visit_times(schema: Schema, spec: Spec) -> tuple[float, ...]:
    long = schema.layout.long
    if long is None:
        return spec.visit_times
    times = spec.visit_times or (() if long.visit else tuple(map(float, long.schedule)))
    visits = len(long.schedule) - spec.starts_at_baseline
    if times and len(times) not in (visits, len(long.schedule)):
        raise InputError(
            f"`visit_times` has {len(times)} times for the visits {listing(long.schedule)}."
        )
    return times[len(times) - visits :] if times else ()


def _arms(
    schema: Schema, values: np.ndarray, j: int, spec: Spec, log: ReadingLog
) -> tuple[int, ...] | None:
    """The arms in which a variable exists, if not all. Elsewhere it is structurally missing."""
    variable, arm = schema.variables[j], schema.variables[schema.arm]
    stated, empty = spec.column(variable.column).arms, np.isnan(values[:, j])
    if stated is None and (not empty.any() or variable.role in ("event", "time")):
        return None
    given = values[:, schema.arm].astype(int)
    sizes, seen = np.bincount(given), np.bincount(given, ~empty)
    if stated is not None:
        where = f"[columns] {variable.column}: `arms`"
        arms = sorted({code_of(label, arm.levels, arm.codes, where) for label in stated})
        if beyond := [arm.levels[code] for code in np.flatnonzero(seen) if code not in arms]:
            raise InputError(f"{where} leaves out {listing(beyond)}, where the column has values.")
        return tuple(arms)
    missing_rate = 1 - seen.sum() / sizes[seen > 0].sum()
    lacking = (seen == 0) & (sizes >= _MIN_ARM_SIZE) & (missing_rate**sizes < _MAX_PROBABILITY)
    if not lacking.any():
        return None
    labels = listing(arm.levels[code] for code in np.flatnonzero(lacking))
    log.note(variable.name, f"nobody in arm {labels} has it, so it stays empty there")
    return tuple(np.flatnonzero(~lacking).tolist())
