"""A user's function in an R script. Workers get the script's text, so they need no shared disk."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pybridge.base.errors import InputError, MethodError
from pybridge.engines.r import REngine, scripts
from pybridge.study.manifest import HASH
from pybridge.study.own.python_code import Formal

_SOURCED = re.compile(r"""\bsource\(\s*(?:file\s*=\s*)?["']([^"'\n]+)["']""")
_PACKAGES = re.compile(
    r"""\b(?:library|require|requireNamespace|loadNamespace)\(\s*(?:package\s*=\s*)?["']?([\w.]+)"""
    r"|\b([\w.]+)::"
)


@dataclass(init=False)
class RCode:
    """The manifest keeps the function's name, each file's hash, and R's and packages' versions."""

    name: str
    code: dict[str, str]

    def __init__(self, reference: str, folder: Path) -> None:
        file, _, self.name = reference.rpartition(":")
        path = folder / file
        self.texts = {path.name: _read(path)}  # the script first, then what it sources
        waiting = [path]
        while waiting:
            within = waiting.pop()
            for name in _SOURCED.findall(_read(within)):
                places = (base / name for base in (within.parent, path.parent, Path()))
                if name not in self.texts and (found := next(filter(Path.is_file, places), None)):
                    self.texts[name] = _read(found)
                    waiting.append(found)
        self.code = {
            name: HASH + hashlib.sha256(text.encode()).hexdigest()[:16]
            for name, text in self.texts.items()
        } | {"R": str(REngine().version())}
        code = re.sub(r"(?m)^\s*#.*", "", "\n".join(self.texts.values()))
        for package in sorted({"".join(names) for names in _PACKAGES.findall(code)}):
            self.code[f"package {package}"] = REngine().version(package) or "not installed"
        self.key = hashlib.sha256(repr(self.code).encode()).hexdigest()
        try:
            self._formals = scripts.formals(self.key, self.texts, self.name)
        except MethodError as error:
            raise InputError(f"{reference} does not load: {error}") from None

    def formals(self) -> list[Formal]:
        """The function's parameters. All are passed by name."""
        return [
            Formal("**", False, False) if name == "..." else Formal(name, required, False)
            for name, required in self._formals.items()
        ]

    def call(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], seed: int
    ) -> tuple[Any, list[str]]:
        """What the function returns after `set.seed(seed)`, and its warnings."""
        return scripts.call(self.key, self.texts, self.name, keywords, seed)


def is_r_reference(text: str) -> bool:
    """Whether it has the form "script.R:function"."""
    return text.rpartition(":")[0].lower().endswith(".r")


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", "it is not in UTF-8")
        raise InputError(f"{path}: cannot read the R script: {reason}.") from None
