"""Power studies: how analyses fare on a model's trials, with its dropout, by sample size.

Each scenario is one world: the model as planned, the same with no effect, or a refit of it. Its
methods are the pairs of an analysis and a size.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from msgspec import Meta
from msgspec.structs import replace

from pybridge.analysis.analyse import analyse, fit_and_pool
from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.estimators import choose_estimator, choose_method
from pybridge.analysis.missing_data import MISSING_DATA_METHODS, complete_cases
from pybridge.analysis.sample_size import textbook
from pybridge.base.documents import Document, to_json
from pybridge.base.errors import InputError, choose
from pybridge.base.seeds import derive
from pybridge.engines import get_engine
from pybridge.imputation.imputers import choose_imputers
from pybridge.metrics.score import Score
from pybridge.missingness.scenario import Scenario
from pybridge.study.design import Case, Outcome, Replicate, Study
from pybridge.study.performance import performance
from pybridge.synth.fitted_model import FittedModel
from pybridge.synth.generator import Generator
from pybridge.synth.model import Model, load_model
from pybridge.synth.settings import Settings
from pybridge.synth.what_if import WhatIf, apply
from pybridge.trial.trial import Trial

NO_GAPS = "no_gaps"  # listed like a missing-data method: the analysis had nobody dropped out
PLANNED, NULL, REFIT = "planned", "no-effect", "refit-"
DEFAULT_MISSING: tuple[str, ...] = (NO_GAPS, "complete_cases", "ipw", "mi")
Size = Annotated[int, Meta(ge=4, le=1_000_000)]

_TRUTH_PEOPLE = 20_000  # in a batch; each is followed in every arm
_TEXTBOOK_ROWS = 60_000
_FEWEST_BATCHES, _MOST_BATCHES, _REFIT_BATCHES = 4, 12, 2
_LINEAR_SPLIT = 5  # a linear estimate has no bias in small samples, so its batches can be smaller
_AS_EXACT_AS = 2_000_000  # people in ordinary trials, such as 1,000 of 2,000 each


@dataclass(frozen=True)
class Rerun:
    """The source that gives the model's own trial again: new people, as many as the real."""

    parts: FittedModel
    world: str
    fixed = True

    def draw(self, seed: int) -> Trial:
        """The trial, with its gaps."""
        return Model(self.parts).draw(self.parts.people, derive(seed, self.world)).observed

    def identity(self) -> dict[str, Any]:
        """The hash of the model."""
        return {"sha256": hashlib.sha256(to_json(self.parts)).hexdigest(), "world": self.world}


class PlannedApproach(AnalysisOptions):
    """An approach whose defaults suit thousands of trials, and a marginal effect."""

    adjust: bool | tuple[str, ...] = False
    m: Annotated[int, Meta(ge=2, le=1000)] | None = 20
    iterations: Annotated[int, Meta(ge=1, le=1000)] = 5


class Refit(Document):
    """A model to fit to the source's table, and the changes to make to it."""

    method: str
    settings: Settings
    what_if: WhatIf


class Planning(Document, kw_only=True):
    """Draws trials from one world, which has either a model or a refit, and analyses them."""

    world: str
    model: FittedModel | None = None
    refit: Refit | None = None
    approach: PlannedApproach
    missing: tuple[str, ...]
    rows: tuple[int, ...]
    alpha: float

    @property
    def runs(self) -> dict[str, tuple[str, int]]:
        """What the runner calls each missing-data method at each size."""
        return {f"{name} at {n}": (name, n) for name in self.missing for n in self.rows}

    def analysis(self, complete: Trial, observed: Trial, engine: str) -> "World":
        """See `Analyst`."""
        return World(self, observed, engine)


class PowerStudy(Study, kw_only=True):
    """The file of a power study."""

    model: str  # a saved model
    rows: Annotated[tuple[Size, ...], Meta(min_length=1, max_length=50)]
    missing: Annotated[tuple[str, ...], Meta(min_length=1)] = DEFAULT_MISSING
    analysis: PlannedApproach = PlannedApproach()
    what_if: WhatIf = WhatIf()
    alpha: Annotated[float, Meta(gt=0, lt=1)] = 0.05
    refits: Annotated[int, Meta(ge=0, le=1000)] = 0

    def cases(self, folder: Path) -> Iterator[Case]:
        return self.cases_of(load_model(folder / self.model).fitted)

    def cases_of(self, parts: FittedModel) -> Iterator[Case]:
        """The scenarios of a model that is at hand."""
        self._check(parts)
        common = Planning(
            world="",
            approach=self.analysis,
            missing=self.missing,
            rows=tuple(sorted(set(self.rows))),
            alpha=self.alpha,
        )

        def case(name: str, about: str, **origin: Any) -> Case:
            source, analyst = Rerun(parts, name), replace(common, world=name, **origin)
            return Case(name, source, Scenario(about=about), False, (*common.runs,), analyst)

        yield case(PLANNED, "the model as planned", model=apply(parts, self.what_if))
        if self.what_if.effect != 0:
            none = replace(self.what_if, effect=0.0, delta=None, delta_arms=())
            yield case(NULL, "the same with no effect", model=apply(parts, none))
        refit = Refit(parts.method, parts.settings, self.what_if)
        for number in range(1, self.refits + 1):
            about = "the model fitted again, to a synthetic trial of the real size"
            yield case(f"{REFIT}{number}", about, refit=refit)

    def _check(self, parts: FittedModel) -> None:
        for name in self.missing:
            choose("missing-data method", name, {NO_GAPS: None, **MISSING_DATA_METHODS})
        if self.refits == 1:
            raise InputError("One refit shows no spread. Ask for 2 or more, such as 50.")
        choose_imputers(parts.schema.variables, self.analysis.imputers)
        context = question_of(parts, self.analysis)
        for name in self.missing:
            if name != NO_GAPS:
                choose_method(context, name)
        context.model_variables  # noqa: B018  refuses an unknown covariate


def question_of(parts: FittedModel, approach: AnalysisOptions) -> AnalysisContext:
    """The analysis set to one of the model's trials, to learn what it estimates."""
    return AnalysisContext(Model(parts).draw(1000, 0).complete, approach, get_engine("python"), 0)


def in_every_arm(parts: FittedModel, people: int, seed: int) -> tuple[Trial, Trial, np.ndarray]:
    """The same people and luck in every arm: complete, observed, and the arms' shares."""
    start, j = parts.draw_baseline(people, (seed,)), parts.schema.arm
    shares = np.bincount(start[:, j].astype(int)) / len(start)
    tables = []
    for arm in np.flatnonzero(shares):
        start[:, j] = arm
        tables.append(parts.draw_follow_up(start, (seed,)))
    complete, observed = (np.concatenate(part) for part in zip(*tables, strict=True))
    return (
        Trial.from_values(parts.schema, complete),
        Trial.from_values(parts.schema, observed),
        shares,
    )


def textbook_sizes(design: Planning, truths: Mapping[str, float], target: float) -> pd.DataFrame:
    """Per arm, the planned model's SD or event rates, and a textbook formula's size from them."""
    assert design.model is not None
    schema, rows = design.model.schema, []
    people = _TEXTBOOK_ROWS // len(labels := schema.variables[schema.arm].levels)
    complete, observed, shares = in_every_arm(design.model, people, 0)
    context = AnalysisContext(complete, design.approach, get_engine("python"), 0)
    for arm in context.arms:
        if (truth := truths.get(str(labels[arm]), np.nan)) == truth:
            found = textbook(
                complete,
                context.endpoint,
                context.covariates,
                arm,
                shares,
                truth,
                design.alpha,
                target,
            )
            compared = np.isin(observed.values[:, schema.arm], (schema.control, arm))
            lost = np.isnan(context.endpoint.columns(observed)[:, compared]).any(axis=0).mean()
            sizes = np.ceil([found.rows, found.rows / max(1 - lost, 1e-9)])
            more = {"rows": sizes[0], "missing_share": lost, "rows_with_missing": sizes[1]}
            rows.append({"arm": str(labels[arm]), **asdict(found), **more})
    return pd.DataFrame(rows)


class World:
    """A model, and the effects that are true in it."""

    def __init__(self, design: Planning, table: Trial, engine: str) -> None:
        self.design, self.table, self.engine = design, table, get_engine(engine)

    @cached_property
    def model(self) -> Model:
        """What the trials are drawn from."""
        parts, refit = self.design.model, self.design.refit
        if refit is not None:
            generator = Generator(self.table, self.engine.name, refit.settings)
            parts = apply(generator.fit(refit.method, self._seed("fit")).fitted, refit.what_if)
        assert parts is not None
        return Model(parts)

    @cached_property
    def truth(self) -> dict[str, tuple[float, float]]:
        """Per arm, what the analysis tends to on complete data, with its Monte Carlo error.

        Batches are drawn until it is exact enough, which pairing makes soon for a number.
        """
        parts, effects = self.model.fitted, []
        alike = len(set(parts.adjustments.generated_as)) == 1
        linear = choose_estimator(question_of(parts, self.design.approach))[0] == "linear"
        split = _LINEAR_SPLIT if linear else 1
        for k in range(split * (_MOST_BATCHES if self.design.refit is None else _REFIT_BATCHES)):
            found, people = self._true_effects(_TRUTH_PEOPLE // split, self._seed(f"truth {k}"))
            effects.append({one.arm: round(one.estimate, 10) + 0.0 for one in found})
            if alike and not any(effects[0].values()):  # every arm has the very same values
                return dict.fromkeys(effects[0], (0.0, 0.0))
            batches = pd.DataFrame(effects)
            means, errors = batches.mean(skipna=False), batches.sem(skipna=False)
            enough = min(one.standard_error for one in found) * np.sqrt(people / _AS_EXACT_AS)
            if len(effects) >= _FEWEST_BATCHES and (errors <= enough).all():
                break
        return {arm: (float(means[arm]), float(errors[arm])) for arm in effects[0]}

    def prepare(self, method: str) -> None:
        """See `Analysis`."""
        self.truth  # noqa: B018  worked out once, before it is sent to the workers

    def run(self, method: str, replicate: Replicate) -> Outcome:
        """See `Analysis`."""
        design, (missing, rows) = self.design, self.design.runs[method]
        seed = derive(replicate.seed, design.world, rows)
        if (design.world, rows) not in replicate.shared:
            replicate.shared[design.world, rows] = self.model.draw(rows, seed)
        drawn = replicate.shared[design.world, rows]
        trial, missing = (
            (drawn.complete, "complete_cases") if missing == NO_GAPS else (drawn.observed, missing)
        )
        result = analyse(trial, replace(design.approach, missing=missing), self.engine, seed)
        scores = []
        for found in result.estimates:
            truth, error = self.truth[found.arm]
            scores += performance(found, truth, design.alpha)
            scores += [
                Score("", "truth", found.arm, truth),
                Score("", "truth_mc", found.arm, error),
            ]
        return Outcome(scores, result.notes if trial.missing.any() else ())

    def _seed(self, part: str) -> int:
        return derive(0, self.design.world, part)

    def _true_effects(self, people: int, seed: int) -> tuple[Sequence[EffectEstimate], int]:
        """The effects among the same people, with the same luck, in every arm; and their rows."""
        everyone, _, shares = in_every_arm(self.model.fitted, people, seed)
        context = AnalysisContext(everyone, self.design.approach, get_engine("python"), seed)
        (sample,) = complete_cases(context)
        result = fit_and_pool(context, [sample.weighted(shares[sample.arm])])
        return result.estimates, len(everyone)
