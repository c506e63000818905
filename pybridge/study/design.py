"""What a kind of study supplies, and the keys that every study's file has."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol

from msgspec import Meta

from pybridge.base.documents import Document, to_json
from pybridge.base.errors import InputError, suggest
from pybridge.base.notes import Note
from pybridge.metrics.score import Score
from pybridge.missingness.scenario import Scenario, read_scenario
from pybridge.study.versions import DETECTION
from pybridge.trial.bundled import BUNDLED, bundled_trial
from pybridge.trial.files import read_trial
from pybridge.trial.trial import Trial

VERSION = 1
MOST_REPLICATES = 1_000_000
# Listed like methods: the analysis before any value is deleted, and the real table's own scores.
FULL_DATA, REAL = "full_data", "real"

# The types of the keys that several kinds of study have.
Names = Annotated[tuple[str, ...], Meta(min_length=1)]
Rates = Annotated[tuple[Annotated[float, Meta(gt=0, lt=1)], ...], Meta(min_length=1)]
People = Annotated[int, Meta(ge=20, le=1_000_000)]
ImputationCount = Annotated[int, Meta(ge=2, le=1000)]
IterationCount = Annotated[int, Meta(ge=1, le=1000)]


@dataclass(frozen=True)
class Replicate:
    """One repetition. Its scenarios and methods share its seed (common random numbers)."""

    number: int  # from 1
    seed: int
    shared: dict[Any, Any] = field(default_factory=dict)  # a cache of their common work


class MethodOutput(NamedTuple):
    """What one method gave in one replicate."""

    scores: Sequence[Score]
    notes: Sequence[Note] = ()
    plot_data: Any = None  # plain values for the report's figures; never a participant's record


class TableSource(Protocol):
    """Where a scenario's complete tables come from."""

    @property
    def fixed(self) -> bool:
        """Whether every replicate gets the same table."""

    def draw(self, seed: int) -> Any:
        """One replicate's table: a `Trial`, or whatever the `mechanism` and the analyst take."""

    def identity(self) -> Any:
        """Plain values that change whenever the tables would."""


class PreparedAnalysis(Protocol):
    """The methods and the measures, on one table. Where the table is fixed it is made once.

    If it also has a `prepare(method)`, that is then called once, before it is sent to the workers,
    to do the part of a method's work that no replicate changes.
    """

    def run(self, method: str, replicate: Replicate) -> MethodOutput:
        """Apply a method and measure what it gives. An exception is a counted failure."""


class Analyst(Protocol):
    """Applies a scenario's methods and measures what they give.

    It is a `Document` or a dataclass of every setting that changes the results, and the manifest
    keeps it.
    """

    def analysis(self, complete: Trial, observed: Trial, engine: str) -> PreparedAnalysis:
        """Get ready for a table, known before and after values are deleted."""


@dataclass(frozen=True)
class StudyScenario:
    """A data-generating mechanism and the methods to apply. It is pickled for the workers."""

    name: str
    source: TableSource
    missingness: Scenario  # which values are deleted; its `about` describes the scenario
    methods: tuple[str, ...]
    analyst: Analyst
    # Its levels in a factorial design, such as {"mechanism": "MAR", "rate": 0.3}, for the report.
    factors: Mapping[str, str | float] = field(default_factory=dict)
    redraw_mask: bool = True  # values are deleted afresh in each replicate, even of a fixed table
    # In place of `missingness`, a mechanism that no scenario file can state. It is a dataclass,
    # which the manifest keeps, and is called with the complete table and the replicate's seed.
    mechanism: Callable[[Any, int], Any] | None = None


class ScenarioGroup(Document):
    """Scenario files that run the same methods. Without files, the table is taken as it is."""

    methods: Names
    files: tuple[str, ...] = ()

    def read(self, folder: Path) -> Iterator[tuple[str, Scenario]]:
        """Each scenario, named after its file. A path is relative to `folder`."""
        if not self.files:
            yield "as-is", Scenario(about="no gaps imposed")
        for name in self.files:
            beside = folder / name
            # A name without a suffix may be a bundled scenario's.
            yield beside.stem, read_scenario(beside if beside.suffix or beside.exists() else name)


class Study(Document, kw_only=True):
    """The keys of every study's file. A kind adds its own, and builds scenarios from them."""

    # A subclass of `report.study.view.View`, or its "module:name". None gives plain tables.
    view: ClassVar[Any] = None

    version: int = VERSION
    kind: str = "generation"
    about: str = ""
    seed: int | None = None
    replicates: Annotated[int, Meta(ge=1, le=MOST_REPLICATES)] = 100
    engine: Literal["python", "r"] = "python"

    def build_scenarios(self, folder: Path) -> Iterator[StudyScenario]:
        """The scenarios. `folder` holds the study's file."""
        raise NotImplementedError

    def code(self) -> Sequence[str]:
        """The functions that the file names, which are run only with the user's consent."""
        return ()

    def libraries(self) -> tuple[str, ...]:
        """The optional libraries that this study may use, whose versions must then not change."""
        return DETECTION


@dataclass(frozen=True)
class FixedTable:
    """The source that gives one real table every time."""

    trial: Trial
    fixed = True

    @classmethod
    def read(cls, data: str, spec: str | None, folder: Path) -> "FixedTable":
        """A file relative to `folder`, or a bundled table."""
        if data in BUNDLED and spec is None:
            trial = bundled_trial(data)
        elif Path(data).suffix or spec:
            trial = read_trial(folder / data, folder / spec if spec else None)
        else:
            raise InputError(
                f"`data`: there is no bundled table {data!r}. {suggest(data, BUNDLED)}"
            )
        without_ids = Trial.from_values(trial.schema, trial.values, trial.notes, trial.times)
        return cls(without_ids)

    def draw(self, seed: int) -> Trial:
        """The table."""
        return self.trial

    def identity(self) -> Mapping[str, Any]:
        """The hash of the table's values and encoding, whichever format its file has."""
        digest = hashlib.sha256(to_json([self.trial.schema.canonical(), self.trial.values]))
        if self.trial.times is not None:
            digest.update(to_json(self.trial.times))
        return {"people": len(self.trial), "sha256": digest.hexdigest()}
