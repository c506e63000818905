"""What a folder of results was made from, and whether other results may join it."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from pybridge.base.documents import Document, check_version, convert, load_json, to_json
from pybridge.base.outputs import replacing
from pybridge.study.design import Case, Study
from pybridge.study.versions import DETECTION, NEURAL_ODE, versions

VERSION = 2

# The versions that enter a digest. Stored parts carry theirs, so this list cannot change.
_DIGESTED = ("pybridge", "numpy", "pyvinecopulib", "R", "mice")
_LONGEST = 120  # characters of a value that a message quotes; a model's part has thousands


class Entry(Document):
    """One scenario."""

    about: str
    methods: tuple[str, ...]
    settings: dict[str, Any]  # the data's hash, the mechanism and the methods' settings


class Manifest(Document):
    """The contents of manifest.json."""

    version: int
    kind: str
    about: str
    seed: int
    engine: str
    versions: dict[str, str]
    scenarios: dict[str, Entry]  # all of the study's, whether run or not
    asked: dict[str, int]  # the replicates asked for, per scenario
    unchecked: tuple[str, ...] = ()  # the libraries whose version some results did not record

    def decisive(self, name: str) -> dict[str, Any]:
        """The settings that decide the results of a scenario."""
        common = {"kind": self.kind, "seed": self.seed, "engine": self.engine}
        common |= {"versions": {k: v for k, v in self.versions.items() if k in _DIGESTED}}
        entry = self.scenarios[name]
        return common | entry.settings | {"methods": sorted(entry.methods)}

    def digest(self, name: str) -> str:
        """The mark that a scenario's results carry."""
        text = msgspec.json.encode(self.decisive(name), order="sorted")
        return hashlib.sha256(text).hexdigest()[:16]

    def write(self, path: Path) -> None:
        """Save it, whole."""
        with replacing(path) as scratch:
            scratch.write_bytes(msgspec.json.format(to_json(self)) + b"\n")


def read_manifest(path: Path) -> Manifest:
    """Read manifest.json."""
    content = load_json(path, "manifest")
    check_version(content, VERSION, str(path))
    return convert(content, Manifest, str(path))


def describe(study: Study, cases: Sequence[Case], seed: int, asked: dict[str, int]) -> Manifest:
    """The manifest of a run that is about to start."""
    unused = {*DETECTION, *NEURAL_ODE} - {*study.libraries()}
    found = {k: v for k, v in versions(study.engine).items() if k not in unused}
    scenarios = {}
    for case in cases:
        settings = {
            "data": case.source.identity(),
            "mechanism": msgspec.structs.replace(case.scenario, about=""),
            "fresh_gaps": case.fresh_gaps,
            "analysis": case.analyst,
        }
        plain = msgspec.json.decode(to_json(settings))
        scenarios[case.name] = Entry(case.scenario.about, case.methods, plain)
    return Manifest(VERSION, study.kind, study.about, seed, study.engine, found, scenarios, asked)


def differences(before: Any, now: Any, key: str = "") -> Iterator[str]:
    """The keys at which two sets of settings differ, with both values."""
    if isinstance(before, dict) and isinstance(now, dict):
        for name in before | now:
            yield from differences(before.get(name), now.get(name), f"{key}.{name}".lstrip("."))
    elif before != now:
        was, becomes = ("the default" if v is None else repr(v) for v in (before, now))
        long = max(len(was), len(becomes)) > _LONGEST
        yield f"`{key}` has changed" if long else f"`{key}` was {was} and is now {becomes}"
