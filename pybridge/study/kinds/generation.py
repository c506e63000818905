"""Generation studies: how close each method's synthetic trials come to an incomplete real one."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.base.documents import Document, convert
from pybridge.base.errors import choose, refuse
from pybridge.base.seeds import derive
from pybridge.imputation.imputers import choose_imputers
from pybridge.metrics.profile import Profile
from pybridge.metrics.published import METRICS as PAPER
from pybridge.metrics.published import PublishedScores, effect_scores
from pybridge.metrics.registry import SCORES
from pybridge.metrics.similarity.missingness import MISSING
from pybridge.metrics.similarity.pca import VARIANCE_SHARE, principal_components
from pybridge.study.design import (
    REAL,
    FixedTable,
    MethodOutput,
    Replicate,
    ScenarioGroup,
    Study,
    StudyScenario,
)
from pybridge.synth.generator import Generator
from pybridge.synth.methods import METHODS
from pybridge.synth.settings import Settings
from pybridge.trial.align import align
from pybridge.trial.clusters import without_cluster_labels
from pybridge.trial.trial import Trial

GRID_LIMIT, _BINS = 5.0, 40  # of the grid on which the principal components' density is kept


class GeneratorSpec(Document):
    """A method and its settings."""

    method: str
    settings: Settings


class GenerationAnalyst(Document):
    """Fits each generator, draws a synthetic trial and scores it as Petrakos et al. do."""

    rows: int | None
    generators: dict[str, GeneratorSpec] = msgspec.field(name="recipes")
    scores: tuple[str, ...] = ()

    def analysis(self, complete: Trial, observed: Trial, engine: str) -> "PreparedGeneration":
        """See `Analyst`."""
        return PreparedGeneration(self, complete, observed, engine)


class GenerationStudy(Study, kw_only=True):
    """The file of a generation study."""

    data: str  # a file, or a bundled table
    scenarios: Annotated[tuple[ScenarioGroup, ...], Meta(min_length=1)]
    spec: str | None = None
    masks: Literal["once", "each"] = "once"  # values are deleted once, or in each replicate
    rows: Annotated[int, Meta(ge=1)] | None = None  # by default, as many as the real table has
    scores: tuple[str, ...] = ()  # of similarity, beyond the paper's
    settings: Settings = Settings()
    # A name for a method with some settings changed: `method`, and keys of `settings`.
    variants: dict[str, dict[str, Any]] = {}  # noqa: RUF012

    view = "pybridge.report.study.generation:GenerationView"

    def build_scenarios(self, folder: Path) -> Iterator[StudyScenario]:
        source = FixedTable.read(self.data, self.spec, folder)
        known = {name: GeneratorSpec(name, self.settings) for name in METHODS}
        known |= {name: self._variant(name) for name in self.variants}
        scores = tuple(sorted({choose("score", name, SCORES).name for name in self.scores}))
        for group in self.scenarios:
            generators = {name: choose("method", name, known) for name in group.methods}
            for spec in generators.values():
                choose_imputers(source.trial.schema.variables, spec.settings.imputers)
            analyst = GenerationAnalyst(self.rows, generators, scores)
            methods = (*group.methods, REAL)
            for name, scenario in group.read(folder):
                yield StudyScenario(
                    name, source, scenario, methods, analyst, redraw_mask=self.masks == "each"
                )

    def _variant(self, name: str) -> GeneratorSpec:
        changes, source = dict(self.variants[name]), f"[variants.{name}]"
        method = changes.pop("method", None)
        problems = ["it needs a `method`."] * (not isinstance(method, str))
        problems += ["that name is taken. Choose another."] * (name in (*METHODS, REAL))
        refuse(problems, source)
        choose("method", method, METHODS)
        return GeneratorSpec(
            method, convert(msgspec.to_builtins(self.settings) | changes, Settings, source)
        )


class PreparedGeneration:
    """The generators and the real side of the scores, for one table."""

    def __init__(
        self, analyst: GenerationAnalyst, complete: Trial, observed: Trial, engine: str
    ) -> None:
        self.analyst, self.training, self.engine = analyst, observed, engine
        self.observed = observed = without_cluster_labels(observed)  # as synthetic ones are new
        # A trial that was already incomplete has no known complete table.
        self.complete = None if complete.missing.any() else without_cluster_labels(complete)
        self.notes = complete.notes + observed.notes  # on reading the table, and on deleting values
        self.real, self.scores = Profile(observed), PublishedScores(observed, self.complete)
        self._generators: list[Generator] = []

    def prepare(self, method: str) -> None:
        """See `PreparedAnalysis`."""
        if method != REAL:
            spec = self.analyst.generators[method]
            self._generator(spec.settings).fit(spec.method, 0)

    def run(self, method: str, replicate: Replicate) -> MethodOutput:
        """See `PreparedAnalysis`."""
        plotted = replicate.number == 1
        if method == REAL:
            return self._of_real._replace(
                plot_data=self._density(self.observed) if plotted else None
            )
        spec, seed = self.analyst.generators[method], replicate.seed
        model = self._generator(spec.settings).fit(spec.method, derive(seed, "fit"))
        rows = self.analyst.rows or len(self.observed)
        drawn = model.draw(rows, derive(seed, "draw"), replicate.shared)
        tables = map(without_cluster_labels, (drawn.observed, drawn.complete))
        observed, complete = (align(self.observed, table)[1] for table in tables)
        scores = self.scores.score(observed, complete, derive(seed, "score"))
        for metric in (SCORES[name] for name in self.analyst.scores):
            if metric not in PAPER["observed"]:
                other = Profile(observed, self.real)
                scores += metric.scores("observed", self.real, other, derive(seed, "score"))
        return MethodOutput(scores, model.notes, self._density(observed) if plotted else None)

    def _generator(self, settings: Settings) -> Generator:
        for generator in self._generators:
            if generator.settings == settings:
                return generator
        self._generators.append(Generator(self.training, self.engine, settings))
        return self._generators[-1]

    @cached_property
    def _of_real(self) -> MethodOutput:
        scores = effect_scores("observed", self.observed)
        scores += MISSING.scores("observed", self.real, self.real, 0)
        scores += VARIANCE_SHARE.scores("observed", self.real, self.real, 0)
        if self.complete is not None:
            scores += effect_scores("complete", self.complete)
        return MethodOutput(scores, self.notes)

    def _density(self, table: Trial) -> list[list[int]] | None:
        """Binned kernel density on the real table's first two principal components, per 100,000."""
        from scipy.ndimage import gaussian_filter, uniform_filter

        if (axes := self.real[principal_components]) is None:
            return None
        points = axes.project(Profile(table, self.real))
        counts = np.histogramdd(points, _BINS, [(-GRID_LIMIT, GRID_LIMIT)] * 2)[0]
        counts[uniform_filter(counts, 5, mode="constant") * 25 < MIN_SUMMARY_SIZE - 0.5] = 0
        smooth = gaussian_filter(counts, 1.5, mode="constant") / max(len(points), 1)
        return np.rint(1e5 * smooth).astype(int).tolist()
