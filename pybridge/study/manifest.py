"""What a folder of results was made from, and whether other results may join it."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from pybridge.base.documents import Document, check_version, convert, load_json, to_json
from pybridge.base.outputs import replacing
from pybridge.study.design import Study, StudyScenario
from pybridge.study.versions import DETECTION, versions

VERSION = 2
HASH = "sha256:"  # begins a setting that is the hash of code, which no message quotes

# The versions that enter a digest. Stored parts carry theirs, so this list cannot change.
_DIGESTED = ("pybridge", "numpy", "pyvinecopulib", "R", "mice")
_LONGEST = 120  # characters of a value that a message quotes; a model's part has thousands


class ScenarioRecord(Document):
    """One scenario."""

    about: str
    methods: tuple[str, ...]
    settings: dict[str, Any]  # the data's hash, the mechanism and the methods' settings
    factors: dict[str, str | int | float] = {}  # noqa: RUF012  its levels in a factorial design
    fixed_table: bool = False  # every replicate starts from the same table


class Manifest(Document):
    """The contents of manifest.json."""

    version: int
    kind: str
    about: str
    seed: int
    engine: str
    versions: dict[str, str]
    scenarios: dict[str, ScenarioRecord]  # all of the study's, whether run or not
    asked: dict[str, int]  # the replicates asked for, per scenario
    unchecked: tuple[str, ...] = ()  # the libraries whose version some results did not record

    def decisive(self, name: str) -> dict[str, Any]:
        """The settings that decide the results of a scenario."""
        common = {"kind": self.kind, "seed": self.seed, "engine": self.engine}
        common |= {"versions": {k: v for k, v in self.versions.items() if k in _DIGESTED}}
        entry = self.scenarios[name]
        return common | entry.settings | {"methods": sorted(entry.methods)}

    def digest(self, name: str) -> str:
        """The hash of a scenario's settings, which its results carry."""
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
    manifest = convert(content, Manifest, str(path))
    return _with_factors(manifest) if manifest.version == 1 else manifest


def _with_factors(manifest: Manifest) -> Manifest:
    """Migrate version 1, which had a scenario's factors only in its name and its source."""
    scenarios = dict(manifest.scenarios)
    for name, record in scenarios.items() if manifest.kind in ("plasmode", "propensity") else ():
        if levels := re.match(r"([A-Za-z-]+)-([\d.]+(?:e-\d+)?)", name):
            source = record.settings["data"]
            factors: dict[str, Any] = {"mechanism": levels[1], "rate": float(levels[2]) / 100}
            if "effect" in source:
                factors["true effect"] = source["effect"]
            if source.get("modification"):
                factors["effect modification"] = source["modification"]
            scenarios[name] = replace(record, factors=factors)
    return replace(manifest, scenarios=scenarios)


def describe(
    study: Study, scenarios: Sequence[StudyScenario], seed: int, asked: dict[str, int]
) -> Manifest:
    """The manifest of a run that is about to start."""
    unused = {*DETECTION} - {*study.libraries()}
    found = {k: v for k, v in versions(study.engine).items() if k not in unused}
    records = {}
    for scenario in scenarios:
        settings = {
            "data": scenario.source.identity(),
            "mechanism": scenario.mechanism or replace(scenario.missingness, about=""),
            "fresh_gaps": scenario.redraw_mask,
            "analysis": scenario.analyst,
        }
        plain = msgspec.json.decode(to_json(settings))
        records[scenario.name] = ScenarioRecord(
            scenario.missingness.about,
            scenario.methods,
            plain,
            dict(scenario.factors),
            scenario.source.fixed,
        )
    return Manifest(VERSION, study.kind, study.about, seed, study.engine, found, records, asked)


def differences(before: Any, now: Any, key: str = "") -> Iterator[str]:
    """The keys at which two sets of settings differ, with both values."""
    if isinstance(before, dict) and isinstance(now, dict):
        for name in before | now:
            yield from differences(before.get(name), now.get(name), f"{key}.{name}".lstrip("."))
    elif before != now:
        was, becomes = ("the default" if v is None else repr(v) for v in (before, now))
        long = max(len(was), len(becomes)) > _LONGEST or HASH in was + becomes
        yield f"`{key}` has changed" if long else f"`{key}` was {was} and is now {becomes}"
