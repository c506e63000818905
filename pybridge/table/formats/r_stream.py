"""R's serialization format, as "R Internals" (section 1.8) describes it, read as a stream.

Vectors and lists are kept. Functions, environments and the like are passed over, so a workspace
may hold anything. A length is checked before its memory is taken, which a library that unpacks
the whole file first cannot do.
"""

import bz2
import codecs
import gzip
import io
import lzma
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pybridge.table.distinct import NOT_TEXT
from pybridge.table.size_limits import check_unpacked, most

SYMBOL, PAIRS, ENVIRONMENT, CALL, CHARACTERS, LOGICAL, INTEGER, REAL = 1, 2, 4, 6, 9, 10, 13, 14
COMPLEX, STRINGS, LIST, EXPRESSIONS, BYTECODE, POINTER, WEAK, RAW, S4 = 15, 16, *range(19, 26)
ALTREP, REPEATED, DEFINED, NULL, REFERENCE = 238, 243, 244, 254, 255
NA_INTEGER = -(2**31)

_PAIRED = (PAIRS, 3, 5, CALL, 17)  # with closures, promises and dots
_PRIMITIVES = (7, 8)
_ATTRIBUTED = (239, 240)  # pairs and calls inside bytecode
_CONSTANTS = (241, 242, 250, 251, 252, 253, NULL)  # such as the global environment
_NAMESPACES = (247, 248, 249)
HAS_ATTRIBUTES, HAS_TAG, LATIN1, UTF8 = 1 << 9, 1 << 10, 1 << 14, 1 << 15
_NUMBERS = {LOGICAL: "i4", INTEGER: "i4", REAL: "f8", COMPLEX: "c16", RAW: "u1"}
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_BLOCK, _SHORT = 1 << 20, 1 << 10
_OBJECT_BYTES = 400  # of memory, for an object with nothing in it


@dataclass(slots=True)
class RObject:
    """An R object. Its `values` are None if it is no vector, or longer than any table."""

    type: int
    values: Any = None
    length: int = 0
    attributes: dict[str, "RObject"] = field(default_factory=dict)

    def get(self, attribute: str) -> Any:
        """An attribute's values, which are none if it is absent."""
        found = self.attributes.get(attribute)
        return [] if found is None or found.values is None else found.values

    def named(self) -> dict[str, "RObject"]:
        """A list's items by name."""
        items = self.values if self.type in (LIST, PAIRS) and self.values else []
        return dict(zip(map(str, self.get("names")), items, strict=False))


def load(path: Path, encoding: str | None) -> RObject:
    """The object in an .rds file, or the list of those in a workspace."""
    with path.open("rb") as file:
        start = file.peek(8)
        unpack = next((f for mark, f in _UNPACKERS.items() if start.startswith(mark)), None)
        return _Reader(io.BufferedReader(unpack(file), _BLOCK) if unpack else file, encoding).item()


class _Reader:
    def __init__(self, file: Any, encoding: str | None) -> None:
        self.file, self.references = file, list[RObject]()
        self.unpacked, self.objects = 0, 0
        form = file.readline(8).strip()
        if form.startswith(b"RD"):  # a workspace
            form = file.readline(8).strip()
        if form not in (b"X", b"B", b"A"):
            raise ValueError("it does not start as R's files do")
        self.ascii, self.order = form == b"A", ">" if form == b"X" else "<"
        self.unpack = struct.Struct(f"{self.order}i").unpack
        version, _, _ = self.integer(), self.integer(), self.integer()
        native = self.bytes(self.integer()).decode() if version > 2 else "ascii"
        self.encoding = encoding or "utf-8"
        with suppress(LookupError):
            if encoding is None and codecs.lookup(native).name != "ascii":
                self.encoding = native

    def integer(self) -> int:
        if self.ascii:
            word = self.file.readline(_BLOCK).strip()
            return NA_INTEGER if word == b"NA" else int(word)
        return int(self.unpack(self.file.read(4))[0])

    def bytes(self, count: int) -> bytes:
        self.take(count, 3 * count)
        if self.ascii:
            line = self.file.readline(4 * count + 2).rstrip(b"\r\n").replace(b"\\?", b"?")
            return bytes(line.decode("unicode_escape").encode("latin-1"))
        data: bytes = self.file.read(max(count, 0))
        if len(data) != count:
            raise EOFError("it ends too early")
        return data

    def take(self, unpacked: int, memory: int) -> None:
        """Account for what is about to be read. Small things are checked once per many."""
        self.unpacked += unpacked
        self.objects += memory + _OBJECT_BYTES
        if self.objects > 32 * _BLOCK or unpacked > _BLOCK:
            check_unpacked(self.unpacked, memory + 32 * _BLOCK)
            self.objects = 0

    def length(self) -> int:
        count = self.integer()
        return count if count >= 0 else (self.integer() << 32) + self.integer() % 2**32

    def item(self, flags: int | None = None) -> RObject:
        flags = self.integer() if flags is None else flags
        kind = flags & 0xFF
        self.take(4, 0)
        if kind == REFERENCE:
            return self.references[(flags >> 8 or self.integer()) - 1]
        if kind in _PAIRED:
            return self.pairs(flags)
        if kind == ALTREP:
            return self.compact(self.item(), self.item(), self.item())
        found = RObject(kind)
        if kind in (SYMBOL, ENVIRONMENT, POINTER, WEAK, *_NAMESPACES):
            self.references.append(found)
        if kind in _NUMBERS:
            found.length = self.length()
            found.values = self.numbers(np.dtype(_NUMBERS[kind]), found.length)
        elif kind in (STRINGS, LIST, EXPRESSIONS):
            found.length = count = self.length()
            self.take(0, count * (8 if kind == STRINGS else _OBJECT_BYTES))
            found.values = self.texts(count) if kind == STRINGS else self.items(count)
        elif kind == SYMBOL:
            found.values = self.texts(1)
        else:
            self.pass_over(kind)
        if flags & HAS_ATTRIBUTES and kind != ENVIRONMENT:
            found.attributes = self.item().named()
        return found

    def items(self, count: int) -> list[RObject]:
        return [self.item() for _ in range(count)]

    def numbers(self, dtype: np.dtype, count: int) -> np.ndarray | None:
        size = count * dtype.itemsize
        if self.ascii:
            self.take(size, 8 * size)
            lines = range(count * (1 + (dtype.kind == "c")))
            words = [self.file.readline(_BLOCK).strip().decode() for _ in lines]
            parse = {"i": lambda x: NA_INTEGER if x == "NA" else int(x), "f": _real}.get(dtype.kind)
            return np.array(list(map(parse, words)), dtype) if parse else None
        if count <= most("rows"):
            return np.frombuffer(self.bytes(size), self.order + dtype.str[1:]).astype(dtype)
        self.take(size, 0)
        for start in range(0, size, _BLOCK):
            self.file.read(min(_BLOCK, size - start))
        return None

    def texts(self, count: int) -> list[Any]:
        """Strings, with None for NA. Equal ones share their memory."""
        known: dict[tuple[int, bytes], Any] = {}
        texts: list[Any] = []
        read, unpack, unchecked = self.file.read, struct.Struct(f"{self.order}2i").unpack, 0
        for _ in range(count):
            flags, size = (self.integer(), self.integer()) if self.ascii else unpack(read(8))
            if size < 0:
                texts.append(None)
                continue
            short = size < _SHORT and not self.ascii  # which is accounted for in bulk
            stored = flags, read(size) if short else self.bytes(size)
            if (unchecked := unchecked + size * short) > _BLOCK:
                self.take(unchecked, 3 * unchecked)
                unchecked = 0
            if stored not in known:
                marked = {LATIN1: "cp1252", UTF8: "utf-8"}.get(flags & (LATIN1 | UTF8))
                known[stored] = _decoded(stored[1], size, marked or self.encoding)
            texts.append(known[stored])
        self.take(unchecked, 3 * unchecked)
        return texts

    def pairs(self, flags: int) -> RObject:
        """A linked list, as a list with names."""
        kind, names, values = flags & 0xFF, list[Any](), []
        while flags & 0xFF in _PAIRED:
            self.items(bool(flags & HAS_ATTRIBUTES))
            tag = self.item() if flags & HAS_TAG else RObject(NULL)
            names.append(tag.values[0] if tag.type == SYMBOL else "")
            values.append(self.item())
            flags = self.integer()
        self.item(flags)
        return RObject(kind, values, len(values), {"names": RObject(STRINGS, names, len(names))})

    def compact(self, about: RObject, state: RObject, attributes: RObject) -> RObject:
        """A vector in one of the short forms (ALTREP) that R itself saves."""
        form, found = about.values[0].values[0], RObject(ALTREP)
        if form in ("compact_intseq", "compact_realseq"):
            count, start, step = state.values
            found = RObject(REAL if "real" in form else INTEGER, length=int(count))
            if count <= most("rows"):
                self.take(0, 24 * found.length)
                found.values = (start + step * np.arange(count)).astype(_NUMBERS[found.type])
        elif form.startswith("wrap_") or form == "deferred_string":
            inner = state.values[0]
            found = RObject(inner.type, inner.values, inner.length)
            if form == "deferred_string" and inner.values is not None:
                self.take(0, 100 * found.length)
                texts = [None if x != x or x == NA_INTEGER else f"{x:.15g}" for x in inner.values]
                found = RObject(STRINGS, texts, inner.length)
        found.attributes = attributes.named()
        return found

    def pass_over(self, kind: int) -> None:
        if kind == ENVIRONMENT:
            self.integer()
            self.items(4)
        elif kind in _NAMESPACES:
            self.integer()
            self.texts(self.integer())
        elif kind in (*_PRIMITIVES, CHARACTERS):
            if (size := self.integer()) >= 0:
                self.bytes(size)
        elif kind == POINTER:
            self.items(2)
        elif kind == BYTECODE:
            self.integer()
            self.pass_over_code(BYTECODE)
        elif kind not in (*_CONSTANTS, WEAK, S4):
            raise ValueError(f"it holds an object of the unknown type {kind}")

    def pass_over_code(self, kind: int) -> None:
        """A compiled function's instructions and constants. Its calls have their own form."""
        while kind in (PAIRS, CALL, DEFINED, *_ATTRIBUTED):
            if kind == DEFINED:
                _, kind = self.integer(), self.integer()
            self.items(1 + (kind in _ATTRIBUTED))
            self.pass_over_code(self.integer())
            kind = self.integer()
        if kind == REPEATED:
            self.integer()
            return
        self.item()
        for _ in range(self.integer() if kind == BYTECODE else 0):
            self.pass_over_code(self.integer())


def _real(word: str) -> float:
    return np.nan if word == "NA" else float.fromhex(word) if "x" in word else float(word)


def _decoded(data: bytes, size: int, encoding: str) -> Any:
    if len(data) != size:
        raise EOFError("it ends too early")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        return replace(NOT_TEXT, cell=data.decode(encoding, "backslashreplace"))
