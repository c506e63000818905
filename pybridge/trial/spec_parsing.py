"""Reading a spec, and checking it for what is wrong whatever the table."""

from collections import Counter
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from pybridge.base.documents import check_version, convert, load_toml
from pybridge.base.errors import InputError, refuse, suggest
from pybridge.table.expressions import parse
from pybridge.table.rules import in_dependency_order
from pybridge.table.spec import LARGEST, column_problems
from pybridge.trial.estimand import estimand_problems
from pybridge.trial.spec import VERSION, Spec, TimeToEvent, several


def parse_spec(content: Mapping[str, Any], source: str = "spec") -> Spec:
    """Check the keys of a spec, from a file or from keyword arguments."""
    check_version(content, VERSION, source)
    if "tables" in content:
        raise InputError(f"{source} is a spec of linked tables. Give it their folder, not a file.")
    spec = convert(content, Spec, source)
    refuse(list(_rule_problems(spec)), source)
    spec = _placing_derived(spec)
    refuse(list(contradictions(spec)), source)
    return spec


def read_spec(path: str | Path) -> Spec:
    """Read a spec from its TOML file."""
    return parse_spec(load_toml(path, "spec"), str(path))


def as_spec(spec: Spec | Mapping[str, Any] | str | Path) -> Spec:
    """A spec from any of the forms in which calls take one: itself, its keys, or its file."""
    if isinstance(spec, Mapping):
        return parse_spec(spec)
    if isinstance(spec, str | PathLike):
        return read_spec(spec)
    return spec


def contradictions(spec: Spec) -> Iterator[str]:
    """What is wrong with a spec whatever the table."""
    yield from _role_problems(spec)
    yield from _time_problems(spec)
    yield from estimand_problems(spec.estimand, spec.named)
    for name, stated in spec.columns.items():
        for problem in column_problems(stated, spec.modelled):
            yield f"[columns] {name}: {problem}"
    if not all(0 < ratio < LARGEST for ratio in spec.allocation.values()):
        yield "Each ratio in `allocation` must be above 0."
    if spec.file.header_row is not None and spec.file.header_row < 1:
        yield "`header_row` counts from 1."


def _role_problems(spec: Spec) -> Iterator[str]:
    parts = Counter((*spec.baseline, spec.arm, *spec.measured, *spec.outcomes))
    parts.update(spec.secondary_columns)
    if spec.cluster and spec.cluster not in spec.baseline:
        parts[spec.cluster] += 1
    if spec.long:
        parts[spec.long.column] += 1
        parts.subtract(set(spec.baseline) & set(spec.measured))
    last = spec.measured if spec.long else several(spec.visits[-1]) if spec.visits else ()
    if spec.outcome in last:
        parts[str(spec.outcome)] -= 1
    for name, count in parts.items():
        if count > 1:
            yield f"Column {name!r} is named {count} times. Give it one part in the trial."
    if spec.ids and all(name in parts for name in spec.ids):
        yield f"The id {spec.ids[-1]!r} is never modelled. Name it only in `id`."
    for name in (name for name in spec.constants if name in (*parts, *spec.ids)):
        yield f"Column {name!r} is in `constants`, so it can have no other part."
    if any(other.terminal for other in spec.secondary_times):
        yield "Only the `outcome` can be `terminal`."
    if any(not visit for visit in spec.visits):
        yield "A visit in `visits` names no column."
    for key, names in (
        ("`interactions`", spec.interactions),
        ("[analysis] `adjust`", spec.analysis.adjust or ()),
        ("[analysis] `subgroups`", spec.analysis.subgroups),
        ("[analysis] `stratify`", spec.analysis.stratify),
    ):
        if spec.cluster in names:
            yield f"{key} names the cluster {spec.cluster!r}, which would hide the arm. Remove it."
        for name in (name for name in names if name not in (*spec.baseline, spec.cluster)):
            yield f"{key} names {name!r}, which is not in `baseline`."
    if len(parts) == 1:
        yield "Only the arm is named. Add `baseline`, `visits` or `outcome`."


def _rule_problems(spec: Spec) -> Iterator[str]:
    known, depends = (*spec.modelled, *spec.derived), {}
    timed = [x for x in (spec.outcome, *spec.secondary) if isinstance(x, TimeToEvent)]
    fixed = (spec.arm, spec.cluster, *(name for x in timed for name in (x.time, x.event)))
    for where, form, column, text in spec.stated_rules():
        try:
            names = spec.reads(text)
        except InputError as error:
            yield f"{where}: {error}"
            continue
        if not names:
            yield f'{where}: "{text}" names no column.'
        for name in (name for name in (*names, column) if name and name not in known):
            yield f"{where}: {name!r} is not a modelled column. {suggest(name, known)}"
        if column == spec.arm and form == "when":
            yield f"{where}: everybody has an arm. Keep some rows with [filter]."
        if column in fixed and form == "derived":
            yield f"{where}: the arm, the cluster and a time to an event cannot be derived."
        if form == "derived":
            depends[column] = [name for name in parse(text).names if name in spec.derived]
    try:
        in_dependency_order(depends)
    except InputError as error:
        yield f"[derived]: {error}"


def _placing_derived(spec: Spec) -> Spec:
    """The spec with a part for each derived column that has none: that of its latest parent."""
    formulas = {name: parse(text).names for name, text in spec.derived.items()}
    for name in (name for name in in_dependency_order(formulas) if name not in spec.modelled):
        parents, visits = spec.reads(spec.derived[name]), list(map(several, spec.visits))
        text = spec.derived[name]
        own = {n.removesuffix("@previous") for n in parse(text).names} & set(spec.measured)
        if spec.long and own:
            spec = replace(spec, visits=(*spec.visits, name))
        elif set(parents) <= set(spec.baseline) - set(spec.measured):
            spec = replace(spec, baseline=(*spec.baseline, name))
        elif not spec.long and own and set(parents) <= {*spec.baseline, spec.arm, *own}:
            visits[max(k for k, names in enumerate(visits) if own & set(names))] += (name,)
            spec = replace(spec, visits=tuple(visits))
        else:
            spec = replace(spec, secondary=(*spec.secondary, name))
    return spec


def _time_problems(spec: Spec) -> Iterator[str]:
    long, times = spec.long, spec.visit_times
    if not _rising(times):
        yield "`visit_times` must be numbers that rise."
    if long is None:
        if times and len(times) != len(spec.visits):
            yield f"`visit_times` has {len(times)} times for {len(spec.visits)} visits."
    elif not (long.column and spec.ids and spec.visits):
        yield "A long table needs `id`, `visits`, and `visit` or `time` under [long]."
    elif not long.visit and not _rising(long.schedule):
        yield "With `time`, the `schedule` must be numbers that rise."
    elif len(set(long.schedule)) < len(long.schedule):
        yield "The `schedule` names a visit twice."
    elif long.window is not None and (long.visit or not long.window >= 0):
        yield "`window` must be 0 or more, and goes with `time` alone."
    terminal = isinstance(spec.outcome, TimeToEvent) and spec.outcome.terminal
    if terminal and spec.visits and not times and (long is None or long.visit):
        yield "A terminal outcome needs `visit_times`, in the units of the outcome's time."


def _rising(times: tuple[Any, ...]) -> bool:
    numbers = all(not isinstance(time, str) and abs(time) < LARGEST for time in times)
    return numbers and list(times) == sorted(set(times))
