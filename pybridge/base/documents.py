"""Typed, versioned documents: specs and scenarios in TOML, models and manifests in JSON.

Decoding checks every key and type and runs no code.
"""

import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar, dataclass_transform

import msgspec
import numpy as np

from pybridge.base.errors import InputError

T = TypeVar("T")
# A variable's index in its schema. A saved model has the variable's name in every such field.
VariableIndex = Annotated[int, msgspec.Meta(extra={"variable": True})]


@dataclass_transform(frozen_default=True)  # tells type checkers that subclasses are frozen too
class Document(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A record in a stored document. An unknown key is an error that names it."""


class Extensible:
    """The type of a field that holds a document whose class only a registry knows."""

    __slots__ = ()

    @classmethod
    def stored_class(cls, content: Any) -> type[Document]:
        """The class of this stored content."""
        raise NotImplementedError


def load_toml(path: str | Path, what: str) -> dict[str, Any]:
    """Parse a TOML file. `what` names it in messages, such as "spec"."""
    return _load(Path(path), what, "TOML", tomllib.loads)


def load_json(path: str | Path, what: str) -> dict[str, Any]:
    """Parse a JSON file. `what` names it in messages, such as "model"."""
    return _load(Path(path), what, "JSON", msgspec.json.decode)


def _load(path: Path, what: str, language: str, parse: Callable[[str], Any]) -> dict[str, Any]:
    try:
        content = parse(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot read the {what}: {error.strerror}.") from None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{path}: the {what} is damaged or is not {language} in UTF-8: {error}."
        ) from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: this is not a pybridge {what}.")
    return content


def convert(content: Any, kind: type[T], source: str) -> T:
    """Check parsed content against a `Document` type, naming the key at fault."""
    try:
        return msgspec.convert(content, kind, dec_hook=_from_plain, str_keys=True)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: {_reword(str(error))}.") from None


def from_options(kind: type[T], source: str, /, **options: Any) -> T:
    """A `Document` from a call's options. One that is None keeps the document's default."""
    given = {key: value for key, value in options.items() if value is not None}
    return convert(without_numpy(given), kind, source)


def without_numpy(value: Any) -> Any:
    """Options as `convert` takes them: a NumPy number, at any depth of mappings, as a plain one."""
    if isinstance(value, Mapping):
        return {key: without_numpy(item) for key, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def check_version(content: Mapping[str, Any], newest: int, source: str) -> None:
    """Refuse a document whose `version` (1 where absent) this release does not know."""
    version = content.get("version", 1)
    if version not in range(1, newest + 1):
        raise InputError(
            f"{source}: its format is version {version!r}, and this pybridge reads up to "
            f"version {newest}. Upgrade pybridge."
        )


def to_json(content: Any) -> bytes:
    """Encode documents, plain values and NumPy values. Floats survive exactly; NaN is null."""
    return msgspec.json.encode(content, enc_hook=_to_plain)


def _to_plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _from_plain(kind: type, value: Any) -> Any:
    if issubclass(kind, Extensible):
        stored = kind.stored_class(value)
        return convert(value, stored, f"in a {value['type']!r}")
    with suppress(OverflowError):
        if np.isfinite(array := np.array(value, dtype=float)).all():
            return array
    raise ValueError("Expected finite numbers")


def _reword(message: str) -> str:
    message = message.replace("Object contains unknown field", "unknown key")
    message = message.replace("Object missing required field", "missing key")
    message = message.replace("Invalid enum value", "unknown value")
    return re.sub(r" - at `\$\.?(.*)`", r" in `\1`", message).rstrip(".")
