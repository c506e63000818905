"""A model as its file holds it: with variables by name, where in memory they are indices."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import msgspec
import numpy as np
from msgspec import inspect

from pybridge.base.documents import Document, Extensible, check_version, convert, to_json
from pybridge.base.errors import InputError, MethodError, suggest
from pybridge.base.notes import Note
from pybridge.synth.fitted_model import FORMAT, VERSION, FittedModel
from pybridge.synth.replica.sampling import check_targets
from pybridge.synth.stages.stage import STAGES
from pybridge.table.column import column_index
from pybridge.table.expressions import literal, quote
from pybridge.table.rule_search.formula_text import weighted_sum
from pybridge.table.rules import cell_literal, recode_text
from pybridge.trial.schema import Variable

LINKED_FORMAT = f"{FORMAT}, linked tables"
_REFIT = Note(
    "model",
    "",
    "it was fitted by release 0.1.0, whose models narrow a small trial's SD and can turn chance "
    "imbalance into an effect; fit it again",
)
_SIGNS_OF_DAMAGE = (
    *(ArithmeticError, AssertionError, LookupError, MethodError, NameError, RuntimeError),
    *(StopIteration, TypeError, ValueError),
)
_type_info = cache(inspect.type_info)


def to_document(fitted: FittedModel) -> dict[str, Any]:
    """The content of a model's file."""
    if not fitted.settings.policy.enabled:
        raise InputError(
            "A model with raw margins holds real values, so it is not saved. "
            "Fit it with the default margins."
        )
    for stage in fitted.stages:
        if STAGES.get(stage.name()) is not type(stage):
            raise InputError(
                f"The stage {stage.name()!r} is not registered under that name, so the model "
                "could not be loaded again. Register it, or offer it through an entry point."
            )
    content = _by_name(msgspec.json.decode(to_json(fitted)))
    if any(stage.name() not in STAGES.bundled for stage in fitted.stages):
        from_document(content, "Not saved, as it would not load")  # a field may not suit JSON
    return content


def from_document(content: dict[str, Any], source: str) -> FittedModel:
    """The model in a file of any version. `source` names the file in messages."""
    if content.get("format") == LINKED_FORMAT:
        raise InputError(f"{source} is a model of linked tables, which only `sample` takes.")
    if content.get("format") != FORMAT:
        raise InputError(f"{source}: this is not a pybridge model. Make one with `pybridge fit`.")
    check_version(content, VERSION, source)
    first_version = content.get("version") == 1
    try:
        content = _by_index(_by_name(migrate_rules(content)) if first_version else content)
    except InputError as error:
        raise InputError(f"{source}: {str(error).rstrip('.')}.") from None
    except RecursionError:
        raise InputError(f"{source}: the model is damaged: it is nested too deeply.") from None
    fitted = convert(content, FittedModel, f"{source}: the model is damaged")
    _check_consistent(fitted, source)
    if first_version:
        return msgspec.structs.replace(fitted, version=VERSION, notes=(*fitted.notes, _REFIT))
    return fitted


def _check_consistent(fitted: FittedModel, source: str) -> None:
    """Use every part once, so that damage shows on loading and not in the middle of a run."""
    schema = fitted.schema
    with undamaged(source):
        with np.errstate(invalid="raise", over="raise"):
            trial = fitted.test_draw()
            written = set(trial.to_frame())
            fitted.coefficients({})
            if fitted.targets is not None:
                check_targets(fitted)
        if fitted.left_empty(trial).any():
            raise ValueError("a variable has no stage")
        if not {*schema.layout.id, *(v.column for v in schema.variables)} <= written:
            raise ValueError("a column has no place in the table")


@contextmanager
def undamaged(source: str) -> Iterator[None]:
    """Take a failure in the block for a sign that the model in this file is damaged."""
    try:
        yield
    except _SIGNS_OF_DAMAGE as error:
        raise InputError(
            f"{source}: the model is damaged: its parts do not fit together ({error}). "
            "Fit it again."
        ) from None


class _Relation(Document):
    """A derived variable in version 1."""

    parents: tuple[str, ...]
    numbers: tuple[float, ...]  # an intercept and slopes, or a cell per level of one category


def migrate_rules(content: dict[str, Any]) -> dict[str, Any]:
    """Migrate version 1's `relation` and `after` to rules."""
    schema = content.get("schema")
    stored = schema.get("variables") if isinstance(schema, dict) else None
    old = convert(stored, list[dict[str, Any]], "the model is damaged, in its schema's variables")
    new = [{key: v[key] for key in v if key not in ("relation", "after")} for v in old]
    content = content | {"schema": content["schema"] | {"variables": new}}
    variables = _variables(content)
    for before, now, variable in zip(old, new, variables, strict=True):
        if before.get("after") is not None:
            now["rules"] = [{"text": f"{quote(str(before['after']))} <= {quote(variable.name)}"}]
        if before.get("relation") is not None:
            relation = convert(before["relation"], _Relation, "the model is damaged")
            try:
                now["derived"] = {"text": _formula(relation, variable, variables), "found": True}
            except (LookupError, ValueError):
                raise InputError(f"the model is damaged, in {variable.name!r}") from None
    return content


def _formula(relation: _Relation, variable: Variable, variables: list[Variable]) -> str:
    parent = variables[column_index(variables, relation.parents[0])]
    if parent.discrete:
        pairs = zip(parent.levels, relation.numbers, strict=False)
        return recode_text(parent.name, {literal(x): cell_literal(variable, y) for x, y in pairs})
    intercept, *slopes = relation.numbers
    return weighted_sum(intercept, dict(zip(map(quote, relation.parents), slopes, strict=True)))


def _by_name(content: dict[str, Any]) -> dict[str, Any]:
    """Replace indices by names. This is also the migration from version 1, which held indices."""
    names = {str(j): name for j, name in enumerate(_names(content))}

    def name(index: Any) -> str:
        if str(index) not in names:
            raise InputError(f"the model is damaged: its schema has no variable number {index!r}")
        return names[str(index)]

    return _map_variables(content, _type_info(FittedModel), name)


def _by_index(content: dict[str, Any]) -> dict[str, Any]:
    indices = {name: j for j, name in enumerate(_names(content))}

    def index(name: Any) -> int:
        if not isinstance(name, str) or name not in indices:
            raise InputError(
                f"the model is damaged: it refers to a variable {name!r}, which its schema does "
                f"not have. {suggest(name, indices)}"
            )
        return indices[name]

    return _map_variables(content, _type_info(FittedModel), index)


def _variables(content: dict[str, Any]) -> list[Variable]:
    stored = content.get("schema")
    variables = stored.get("variables") if isinstance(stored, dict) else None
    return convert(variables, list[Variable], "the model is damaged, in its schema's variables")


def _names(content: dict[str, Any]) -> list[str]:
    names = [variable.name for variable in _variables(content)]
    if len(set(names)) < len(names):
        raise InputError("the model is damaged: two of its variables have one name")
    return names


def _map_variables(value: Any, kind: inspect.Type, function: Callable[[Any], Any]) -> Any:
    """Apply a function to each part of parsed JSON that its type declares a `VariableIndex`.

    What does not have its type's shape is left as it is, for `convert` to refuse.
    """
    match kind, value:
        case inspect.Metadata(extra={"variable": True}), _:
            return function(value)
        case inspect.Metadata(type=inner), _:
            return _map_variables(value, inner, function)
        case inspect.UnionType(types=options), _ if value is not None:
            for option in options:
                value = _map_variables(value, option, function)
        case inspect.CustomType(cls=base), _ if issubclass(base, Extensible):
            return _map_variables(value, _type_info(base.stored_class(value)), function)
        case inspect.StructType(fields=fields, tag=tag), dict() if tag in (None, value.get("type")):
            return value | {
                field.encode_name: _map_variables(value[field.encode_name], field.type, function)
                for field in fields
                if field.encode_name in value
            }
        case inspect.DictType(key_type=keys, value_type=items), dict():
            return {
                str(_map_variables(key, keys, function)): _map_variables(item, items, function)
                for key, item in value.items()
            }
        case inspect.CollectionType(item_type=items), list():
            return [_map_variables(item, items, function) for item in value]
        case inspect.TupleType(item_types=kinds), list() if len(kinds) == len(value):
            return [_map_variables(x, of, function) for x, of in zip(value, kinds, strict=True)]
    return value
