"""Power, type I error, bias and coverage by sample size, under a model's own dropout."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.analysis.estimators import measure_of
from pybridge.analysis.wording import estimand
from pybridge.api.study import failure_notes
from pybridge.base.documents import convert, without_numpy
from pybridge.base.errors import InputError, MethodError
from pybridge.base.notes import Note
from pybridge.base.results import Result, records
from pybridge.base.seeds import settle
from pybridge.report.page import Bullets, Page, Section
from pybridge.report.power import power_sections, readable, textbook_line
from pybridge.report.power_table import planning, power_table, refitted, rows_for
from pybridge.study.kinds.power import (
    DEFAULT_MISSING,
    NULL,
    PLANNED,
    REFIT,
    PowerStudy,
    question_of,
    textbook_sizes,
)
from pybridge.study.runner import run_study
from pybridge.study.store import Shard
from pybridge.study.summaries import Results
from pybridge.synth.model import Model

TARGET = 0.8
_FEWEST_EACH = 10  # replicates of a refit
_OFTEN = 0.25  # of the trials, for an analysis's own note to be passed on
_INFLATED = 3  # Monte Carlo errors above the level


class Power(Result):
    """How each analysis fares at each size."""

    def __init__(self, results: Results, target: float, sources: tuple[Path, ...] = ()) -> None:
        design, manifest = planning(results), results.manifest
        assert design.model is not None
        self.target, self.sources = target, sources
        self.alpha, self.engine = design.alpha, manifest.engine
        self.seed, self.replicates = manifest.seed, results.counts[PLANNED]
        context = question_of(design.model, design.approach)
        self._measure = measure_of(context)
        self.estimand, self.measure = estimand(context), self._measure.label
        failures = [note for note in failure_notes(results) if note.step in (PLANNED, NULL)]
        self._table = power_table(design, results)
        if self._table.empty:
            raise MethodError(f"No simulated trial could be analysed. {failures[0]}")
        truths = self._table.groupby("arm", sort=False).truth.first()
        self._textbook = textbook_sizes(design, truths.to_dict(), target)
        self.notes = (*self._warnings(Model(design.model).notes, results), *failures)

    def to_frame(self) -> pd.DataFrame:
        """A row per arm, method and size. Each `_mc` column is a Monte Carlo error."""
        return self._table.copy()

    def summary(self) -> pd.DataFrame:
        return readable(self._table)

    def sizes(self) -> pd.DataFrame:
        """Per arm and method, the people in all arms that the target power takes.

        It is NaN unless one size tried falls short and a larger one does not.
        """
        table = self._table
        curves = table.groupby(["arm", "missing"], sort=False) if "power" in table else ()
        rows = [(*key, rows_for(self.target, c.rows.values, c.power.values)) for key, c in curves]
        return pd.DataFrame(rows, columns=["arm", "missing", "rows"])

    def textbook(self) -> pd.DataFrame:
        """Per arm, the SD or event rates that were simulated, and a textbook formula's size.

        `rows` is for no dropout, and `rows_with_missing` is that over the share with an outcome.
        """
        return self._textbook.copy()

    def headline(self) -> str:
        truths = self._table.groupby("arm", sort=False).truth.first()
        scale = self._measure.scale
        lines = [
            f"{self.replicates:,} simulated trials per size, tested two-sided at {self.alpha:g} "
            f"({self.engine} engine, seed {self.seed}); Monte Carlo errors in brackets",
            self.estimand,
            f"True {scale}: " + ", ".join(f"{v:z.3f} in arm {arm}" for arm, v in truths.items()),
        ]
        for arm, found in self.sizes().groupby("arm", sort=False):
            each = (f"{self._size(*row)} by {row.missing}" for row in found.itertuples(index=False))
            lines.append(f"People for {self.target:.0%} power in arm {arm}: {', '.join(each)}")
        return "\n".join([*lines, *map(textbook_line, records(self._textbook))])

    def to_dict(self) -> dict[str, Any]:
        settings = {key: getattr(self, key) for key in ("seed", "replicates", "measure", "target")}
        tables = {"sizes": records(self.sizes()), "textbook": records(self._textbook)}
        return super().to_dict() | settings | tables

    def page(self) -> Page:
        """The page, whose `save_figures` writes each plot as a file."""
        subtitle, *found = self.headline().splitlines()
        sections = power_sections(self._table, self.alpha, self.target)
        return Page("Power", subtitle, [Section("Plan", [Bullets(found)]), *sections], self.notes)

    def save(self, path: str | Path) -> None:
        """Write the page, with its plots, as HTML."""
        self.page().save(path, self.sources)

    def _size(self, arm: str, missing: str, rows: float) -> str:
        if not np.isnan(rows):
            return f"about {rows:,.0f}"
        tried = self._table[(self._table.arm == arm) & (self._table.missing == missing)]
        enough = tried.power.iloc[0] >= self.target
        return f"at most {tried.rows.min():,}" if enough else f"over {tried.rows.max():,}"

    def _warnings(self, of_model: Iterable[Note], results: Results) -> Iterable[Note]:
        yield from (note for note in of_model if note.step in ("what if", "model"))
        alpha, table = self.alpha, self._table
        limit = alpha + _INFLATED * np.sqrt(alpha * (1 - alpha) / self.replicates)
        for name in table.missing[table.type_i_error > limit].unique():
            yield Note("power", name, "rejects too often with no effect, so its power misleads")
        refits = sum(name.startswith(REFIT) for name in results.scenarios)
        if lost := refits - len(refitted(results)):
            yield Note("power", "", f"{lost} of the refits failed, and are left out")
        said = results.notes()
        said = said[(said.scenario == PLANNED) & (said.replicates > _OFTEN * self.replicates)]
        for method, text in zip(said.method, said.note, strict=True):
            if text.startswith("estimate"):
                yield Note("analysis", method, text.partition(": ")[2])


def power(
    model: Model,
    rows: int | Sequence[int],
    *,
    missing: str | Sequence[str] = DEFAULT_MISSING,
    what_if: Mapping[str, Any] | None = None,
    replicates: int = 1000,
    refits: int = 0,
    alpha: float = 0.05,
    target: float = TARGET,
    engine: str = "python",
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    folder: str | Path | None = None,
    **analysis: Any,
) -> Power:
    """Simulate trials of each size in `rows`, and analyse them under each `missing` method.

    `what_if` holds keywords of `Model.what_if`. `analysis` holds those of `estimate_effects`, such
    as `outcome`; here the defaults are the spec's `[analysis]` or else no adjustment, m = 20 and 5
    iterations. `refits` carries the model's own uncertainty, by fitting it again that many times.
    With a `folder`, the replicates stay there, and a stopped run resumes.
    """
    if not isinstance(model, Model):
        raise InputError("This takes a Model. Get one from pybridge.fit or pybridge.load_model.")
    if not 0 < target < 1:
        raise InputError(f"The target power must be between 0 and 1, such as 0.8, not {target}.")
    if folder and model.fitted.settings.margins == "raw":
        raise InputError(
            "A model with raw margins holds real values, and a folder would keep it. Leave the "
            "folder out, or fit the model with the default margins."
        )
    sizes = np.unique(np.atleast_1d(rows)).tolist()
    given = {key: value for key, value in analysis.items() if value is not None}
    if model.schema.analysis.adjust:
        given.setdefault("adjust", model.schema.analysis.adjust)
    content = {
        "kind": "power",
        "about": "Power by sample size",
        "model": "",
        "rows": sizes,
        "missing": list(dict.fromkeys([missing] if isinstance(missing, str) else missing)),
        "analysis": given,
        "what_if": dict(what_if or {}),
        "replicates": replicates,
        "refits": refits,
        "alpha": alpha,
        "engine": engine.lower(),
        "seed": None if seed is None else settle(seed),
    }
    study = convert(without_numpy(content), PowerStudy, "power")
    cases = list(study.cases_of(model.fitted))
    main = [case.name for case in cases if case.name in (PLANNED, NULL)]
    each = max(-(-replicates // (refits or 1)), _FEWEST_EACH)
    with tempfile.TemporaryDirectory(prefix="pybridge-") as scratch:
        root = Path(folder or scratch)
        for only, count in ((main, replicates), ([c.name for c in cases[len(main) :]], each)):
            if only:
                design = replace(study, replicates=count)
                run_study(
                    design, cases, root, only=only, shard=Shard(), jobs=jobs, scheduler=scheduler
                )
        return Power(Results([root]), target, model.sources)
