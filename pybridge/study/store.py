"""A folder of results: manifest.json, results/*.parquet, and the same again for each shard.

A part appears whole or not at all, and is never changed. So the parts are the record of what is
done, and nothing else has to be kept in step with them.
"""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock
from msgspec.structs import replace

from pybridge.base.errors import InputError
from pybridge.base.outputs import replacing
from pybridge.study import locks
from pybridge.study.manifest import Manifest, differences, read_manifest
from pybridge.study.parquet import ScenarioLog, Unit, read_blocks
from pybridge.study.versions import changes, decisive

_MANIFEST = "manifest.json"


class Shard(NamedTuple):
    """Replicate `first`, and one in every `parts` from there."""

    first: int = 1
    parts: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        """From "2/8"."""
        first, _, parts = (piece.strip() for piece in text.partition("/"))
        if not (first.isdecimal() and parts.isdecimal() and 1 <= int(first) <= int(parts)):
            raise InputError(
                f"The shard must be I/N with I from 1 to N, such as 2/8, not {text!r}."
            )
        return cls(int(first), int(parts))

    def folder(self, root: Path) -> Path:
        """A folder per shard, so that shards can share a disk or be copied together."""
        return root if self.parts == 1 else root / f"shard-{self.first}-of-{self.parts}"


class Store:
    """All the results in some folders. Where a unit is there twice, its first copy counts."""

    def __init__(self, roots: Iterable[Path]) -> None:
        self.parts: dict[Path, dict[str, ScenarioLog]] = {}
        self.done: dict[Unit, Path] = {}
        # Per folder with results, its manifest. That of an empty one binds nothing.
        self.manifests: dict[Path, Manifest] = {}
        self._held: dict[Path, dict[str, str]] = {}  # folder -> scenario with results -> digest
        for folder in dict.fromkeys(folder for root in roots for folder in _folders(root)):
            if paths := sorted((folder / "results").glob("[!.]*.parquet")):
                self.manifests[folder] = read_manifest(folder / _MANIFEST)
                self._held[folder] = {}
            for path in paths:
                self._add(folder, path)

    def _add(self, folder: Path, path: Path) -> None:
        self.parts[path], manifest = read_blocks(path), self.manifests[folder]
        held = self._held[folder]
        for name, block in self.parts[path].items():
            if name not in held and name in manifest.scenarios:
                held[name] = manifest.digest(name)
            if block.digest != held.get(name):
                raise InputError(
                    f"{path} was not made with the settings in {folder / _MANIFEST}. "
                    "Move it elsewhere."
                )
            for replicate in block.replicates:
                self.done.setdefault(Unit(name, replicate), path)

    def join(self, manifest: Manifest, remedy: str) -> Manifest:
        """`manifest` with what the folders add to it. Results from other settings are refused."""
        scenarios, asked = dict(manifest.scenarios), dict(manifest.asked)
        versions = dict(manifest.versions)
        manifest = replace(manifest, scenarios=scenarios, asked=asked, versions=versions)
        for folder, theirs in self.manifests.items():
            if changed := list(changes(theirs.versions, versions)):
                raise InputError(
                    f"{folder} holds results from other software: {'; '.join(changed)}. {remedy}"
                )
            versions |= theirs.versions | versions
            for name in self._held[folder]:
                scenarios.setdefault(name, theirs.scenarios[name])
                asked[name] = max(asked.get(name, 0), theirs.asked.get(name, 0))
                if changed := list(differences(theirs.decisive(name), manifest.decisive(name))):
                    raise InputError(
                        f"{folder} holds results from other settings. In scenario {name}, "
                        f"{'; '.join(changed[:4])}. {remedy}"
                    )
        unchecked = {name for theirs in self.manifests.values() for name in theirs.unchecked}
        for theirs in self.manifests.values():
            if theirs.version == 1:  # which recorded only some of the libraries
                unchecked |= {*decisive(versions)} - {*theirs.versions}
        return replace(manifest, unchecked=tuple(sorted(unchecked)))


class Writer:
    """Adds to the folder of one run."""

    def __init__(self, folder: Path, lock: BaseFileLock) -> None:
        self.folder, self._lock = folder, lock

    def begin(self, manifest: Manifest) -> None:
        """Save the manifest, which must come before the first part."""
        manifest.write(self.folder / _MANIFEST)

    def add(self, first: Unit, content: bytes) -> None:
        """Save a part."""
        locks.check_held(self._lock)
        name = f"part-{first.replicate:07d}-{secrets.token_hex(4)}.parquet"
        with replacing(self.folder / "results" / name) as scratch:
            scratch.write_bytes(content)


@contextmanager
def writing(root: Path, shard: Shard) -> Iterator[Writer]:
    """Hold a run's folder."""
    folder = shard.folder(root)
    if (folder / _MANIFEST).exists():
        read_manifest(folder / _MANIFEST)  # some other program's file must not be replaced
    try:
        (folder / "results").mkdir(parents=True, exist_ok=True)
        lock = locks.lock(folder)
    except OSError as error:
        raise InputError(f"{folder}: cannot write results there: {error.strerror}.") from None
    try:
        for other in _folders(root):
            # Shards of one split have no replicate in common. Any other two runs would.
            beside = other != root and other.name.endswith(f"-of-{shard.parts}")
            if other != folder and not beside:
                locks.check_free(other)
        for unfinished in (folder / "results").glob(".*.partial.parquet"):
            unfinished.unlink()
        yield Writer(folder, lock)
    finally:
        lock.release()


def _folders(root: Path) -> list[Path]:
    return [root, *sorted(path for path in root.glob("shard-*-of-*") if path.is_dir())]
