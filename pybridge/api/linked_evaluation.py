"""Scoring synthetic linked tables, from any generator, against the real ones."""

import datetime
import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd
from threadpoolctl import threadpool_limits

from pybridge.api.evaluation import FEWEST_PEOPLE, Evaluation
from pybridge.base.errors import InputError, listing, located
from pybridge.base.notes import Note
from pybridge.base.results import records
from pybridge.base.words import counted, percent
from pybridge.engines.protocol import Engine
from pybridge.metrics.linked.analyses import EVENT_KEYS
from pybridge.metrics.linked.assessment import LinkedAssessment, assess_linked
from pybridge.metrics.linked.reading import OtherTables, read_like
from pybridge.metrics.provenance import InputTable, Provenance, file_source
from pybridge.metrics.registry import SCORES
from pybridge.privacy.suppression import is_small_cell
from pybridge.table import formats
from pybridge.table.spec import FileOptions
from pybridge.trial.linked.folder import read_file, read_folder
from pybridge.trial.linked.spec import Tables
from pybridge.trial.linked.trial import LinkedTrial

if TYPE_CHECKING:
    from pybridge.report.page import Page

Given: TypeAlias = Mapping[str, pd.DataFrame] | str | Path


class LinkedEvaluation(Evaluation):
    """What `evaluate` returns for linked tables: an `Evaluation` that also checks the tables.

    Its `rules()` are those in and between the tables. Its scores include "filled_columns", and per
    table "orphan_rows" and "repeated_keys".

    Examples
    --------
    >>> people = pd.DataFrame({"id": range(10), "arm": [0, 1] * 5, "age": range(50, 60)})
    >>> falls = pd.DataFrame({"id": [0, 0, 3, 4], "day": [3, 40, 12, 7]})
    >>> kinds = {"people": {"kind": "people"}, "falls": {"kind": "events", "start": "day"}}
    >>> tables = {"people": people, "falls": falls}
    >>> trial = pybridge.LinkedTrial(tables, {"id": "id", "arm": "arm", "tables": kinds})
    >>> result = pybridge.evaluate(trial, tables | {"falls": falls.assign(id=[0, 0, 3, 99])})
    >>> result.score("orphan_rows", "falls"), result.event_rates().term[0]
    (1.0, 'Any event')
    """

    def __init__(
        self,
        found: LinkedAssessment,
        seed: int,
        sources: tuple[Path, ...],
        provenance: Provenance,
        notes: Iterable[Note],
    ) -> None:
        super().__init__(found.people, seed, sources, provenance, notes)
        self._linked = found

    def headline(self) -> str:
        keys = sum(r.value for r in self._assessment.of("orphan_rows", "repeated_keys"))
        rules = self._assessment.of("broken_link")
        broken, flagged = (
            sum(r.value > r.yardstick for r in rules),
            sum(bool(r.flag) for r in rules),
        )
        return (
            f"{super().headline()}\n{counted(len(self._linked.tables), 'table')}: "
            f"{counted(int(keys), 'row')} with a broken key; {broken:,} of "
            f"{counted(len(rules), 'rule')} broken more than in the real tables, and {flagged:,} "
            "beyond chance; "
            f"{percent(self.score('filled_columns'))} of the columns with real values filled."
        )

    def event_rates(self) -> pd.DataFrame:
        """List the share of people with each common event.

        Returns
        -------
        DataFrame
            A row per `table`, `column`, the analysis's `where`, `term` and `arm`, with the `real`
            and the `synthetic` share. One that would tell of one or two people is NaN.
        """
        counts = self._linked.event_counts
        shares = counts[EVENT_KEYS].copy()
        for side in ("real", "synthetic"):
            having, people = (counts[name].to_numpy(int) for name in (side, f"{side}_people"))
            hidden = is_small_cell(having) | is_small_cell(people - having)
            shares[side] = (counts[side] / counts[f"{side}_people"]).mask(hidden)
        return shares

    def to_dict(self) -> dict[str, Any]:
        tables, rates = records(self._linked.tables), records(self.event_rates())
        return super().to_dict() | {"tables": tables, "event_rates": rates}

    @cached_property
    def _page(self) -> "Page":
        from pybridge.report.linked import linked_page

        return linked_page(super()._page, self._linked, self.verdict)


def evaluate_linked(
    trial: LinkedTrial,
    synthetic: Given,
    holdout: Given | None,
    generator: str | None,
    engine: Engine,
    seed: int,
) -> LinkedEvaluation:
    """`evaluate`, for linked tables."""
    if len(trial) < FEWEST_PEOPLE:
        raise InputError(f"The real trial has {len(trial)} people. Scores need {FEWEST_PEOPLE}.")
    read, notes, sources = {}, list[Note](), trial.sources
    files = _inputs("real", trial.sources, trial.tables)
    for what, given in {"synthetic": synthetic, "held-out": holdout}.items():
        if given is not None:
            read[what], paths = _read(trial, what, given, notes)
            files, sources = files + _inputs(what, paths, read[what].whole), sources + paths
    metrics = [SCORES[name] for name in SCORES.bundled]
    with threadpool_limits(1):  # the products are small, and more threads only spin
        found = assess_linked(trial, read["synthetic"], read.get("held-out"), metrics, engine, seed)
    provenance = Provenance(tuple(files), datetime.date.today(), generator or "")
    return LinkedEvaluation(found, seed, sources, provenance, notes)


def _read(
    trial: LinkedTrial, what: str, given: Given, notes: list[Note]
) -> tuple[OtherTables, tuple[Path, ...]]:
    paths, source = tuple[Path, ...](), f"The {what} tables"
    if isinstance(given, str | Path):
        source, tables = str(given), read_folder(Path(given), trial.spec)
        if what == "synthetic":  # whoever gets the folder gets these too
            tables |= _further_tables(Path(source), tables, notes)
        given, paths = tables, tuple(Path(source, x.attrs["file"]) for x in tables.values())
    with located(source):
        other = read_like(trial, given)
    if what == "held-out" and (lacking := other.lacking(trial.spec)):
        raise InputError(
            f"{source}: {listing(lacking)} cannot be found or read. Held-out people are the "
            "baseline of every distance and attack, so they need the real tables and columns."
        )
    if (people := len(other.tables[trial.spec.people])) < FEWEST_PEOPLE:
        raise InputError(
            f"{source}: {counted(people, 'person has', 'people have')} an id in {trial.spec.id!r} "
            f"and an arm in {trial.spec.arm!r}. Scores need {FEWEST_PEOPLE}."
        )
    return other, paths


def _further_tables(folder: Path, named: Tables, notes: list[Note]) -> Tables:
    """The tables that the spec does not name, by file name. One that cannot be read is noted."""
    files, tables = {table.attrs["file"] for table in named.values()}, {}
    for path in sorted(folder.iterdir()):
        if formats.is_table(path) and path.name not in files:
            try:
                tables[path.name] = read_file(path, FileOptions())
            except InputError:
                message = "the spec has no such table, and it cannot be read as one"
                notes.append(Note("synthetic folder", path.name, message))
    return tables


def _inputs(role: str, paths: tuple[Path, ...], tables: Tables) -> list[InputTable]:
    """The files' hashes, or else that of the tables' values."""
    files = [file_source("spec" if x.suffix == ".toml" else role, x) for x in paths if x.is_file()]
    if any(file.role == role for file in files):
        return files
    rows = (pd.util.hash_pandas_object(table).to_numpy().tobytes() for table in tables.values())
    return [InputTable(role, "", hashlib.sha256(b"".join(rows)).hexdigest()), *files]
