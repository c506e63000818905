"""Power studies: how analyses fare on a model's trials, with its dropout, by sample size.

The scenarios are the alternative (the model as planned), the null (the same with no effect), and
parametric-bootstrap refits of the model. A scenario's methods pair an analysis with a size.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from msgspec import Meta, field
from msgspec.structs import replace

from pybridge.analysis.analyse import AnalysisResult, analyse, fit_and_pool
from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.endpoints import endpoints
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.estimators import choose_estimator, choose_method, measure_of
from pybridge.analysis.longitudinal.methods import IMPUTATIONS, MMRM, check_longitudinal
from pybridge.analysis.margins import margin_of
from pybridge.analysis.missing_data import MISSING_DATA_METHODS, NON_RESPONDER, complete_cases
from pybridge.analysis.subgroups import subgroup_rows
from pybridge.base.documents import Document, to_json
from pybridge.base.errors import InputError, choose
from pybridge.base.seeds import derive
from pybridge.engines import get_engine
from pybridge.imputation.imputers import choose_imputers
from pybridge.metrics.score import Score
from pybridge.missingness.scenario import Scenario
from pybridge.study.design import MethodOutput, Replicate, Study, StudyScenario
from pybridge.study.performance import performance
from pybridge.synth.fitted_model import FittedModel
from pybridge.synth.generator import Generator
from pybridge.synth.methods import METHODS
from pybridge.synth.model import Model, read_model
from pybridge.synth.settings import Settings
from pybridge.synth.what_if import WhatIf, apply
from pybridge.trial.clusters import independent
from pybridge.trial.trial import Trial

NO_GAPS = "no_gaps"  # listed like a missing-data method: the analysis had nobody dropped out
PLANNED, NULL, REFIT = "planned", "no-effect", "refit-"
DEFAULT_MISSING: tuple[str, ...] = (NO_GAPS, "complete_cases", "ipw", "mi")
Size = Annotated[int, Meta(ge=4, le=1_000_000)]

_TRUTH_PEOPLE = 20_000  # in a batch; each is followed in every arm
_FEWEST_BATCHES, _MOST_BATCHES, _REFIT_BATCHES = 4, 12, 2
_LINEAR_SPLIT = 5  # a linear estimate has no bias in small samples, so its batches can be smaller
# The truth is as precise as the mean estimate of this many people: 1,000 trials of 2,000, say.
_PRECISION_PEOPLE = 2_000_000
_MARGIN_PEOPLE, _SECANT_STEPS, _NEAR_MARGIN = 100_000, 8, 0.003  # the last is a share of the margin


@dataclass(frozen=True)
class ModelSource:
    """The source of a parametric-bootstrap sample: a synthetic trial of the real one's size."""

    fitted: FittedModel
    scenario: str
    fixed = True

    def draw(self, seed: int) -> Trial:
        """The trial, with its missing values."""
        return Model(self.fitted).draw(self.fitted.people, derive(seed, self.scenario)).observed

    def identity(self) -> dict[str, Any]:
        """The hash of the model."""
        return {"sha256": hashlib.sha256(to_json(self.fitted)).hexdigest(), "world": self.scenario}


class PowerOptions(AnalysisOptions):
    """Analysis options whose defaults suit thousands of trials, and a marginal effect."""

    adjust: bool | tuple[str, ...] = False
    m: Annotated[int, Meta(ge=2, le=1000)] | None = 20
    iterations: Annotated[int, Meta(ge=1, le=1000)] = 5


class Refit(Document):
    """A model to fit to the source's table, and the changes to make to it."""

    method: str
    settings: Settings
    what_if: WhatIf


class PowerAnalyst(Document, kw_only=True):
    """Draws trials from one scenario, which has either a model or a refit, and analyses them."""

    scenario: str = field(name="world")
    model: FittedModel | None = None
    refit: Refit | None = None
    options: PowerOptions = field(name="approach")
    missing: tuple[str, ...]
    rows: tuple[int, ...]
    alpha: float

    @property
    def runs(self) -> dict[str, tuple[str, int]]:
        """The missing-data method and sample size behind each of the scenario's method names."""
        return {f"{name} at {n}": (name, n) for name in self.missing for n in self.rows}

    def analysis(self, complete: Trial, observed: Trial, engine: str) -> "PreparedPower":
        """See `Analyst`."""
        return PreparedPower(self, observed, engine)


class PowerStudy(Study, kw_only=True):
    """The file of a power study."""

    model: str  # a saved model
    rows: Annotated[tuple[Size, ...], Meta(min_length=1, max_length=50)]
    missing: Annotated[tuple[str, ...], Meta(min_length=1)] = DEFAULT_MISSING
    analysis: PowerOptions = PowerOptions()
    what_if: WhatIf = WhatIf()
    alpha: Annotated[float, Meta(gt=0, lt=1)] = 0.05
    refits: Annotated[int, Meta(ge=0, le=1000)] = 0

    @property
    def methods(self) -> tuple[str, ...]:
        """The missing-data methods. The usual ones do not suit an MMRM, which has its own."""
        usual = self.missing == DEFAULT_MISSING and self.analysis.estimator == MMRM
        return (NO_GAPS, "mar") if usual else self.missing

    def build_scenarios(self, folder: Path) -> Iterator[StudyScenario]:
        return self.scenarios_of(read_model(folder / self.model).fitted)

    def scenarios_of(self, fitted: FittedModel) -> Iterator[StudyScenario]:
        """The scenarios of a model that is at hand."""
        if (planned := self.analysis.as_planned(fitted.schema)) != self.analysis:
            yield from replace(self, analysis=planned).scenarios_of(fitted)
            return
        self._check(fitted)
        common = PowerAnalyst(
            scenario="",
            options=self.analysis,
            missing=self.methods,
            rows=tuple(sorted(set(self.rows))),
            alpha=self.alpha,
        )

        def scenario(name: str, about: str, **origin: Any) -> StudyScenario:
            source, analyst = ModelSource(fitted, name), replace(common, scenario=name, **origin)
            return StudyScenario(
                name, source, Scenario(about=about), (*common.runs,), analyst, redraw_mask=False
            )

        yield scenario(PLANNED, "the model as planned", model=apply(fitted, self.what_if))
        none = replace(self.what_if, effect=0.0, delta=None, delta_arms=())
        if self.analysis.margin is not None:
            if inferior := _at_the_margin(fitted, none, self.analysis):
                yield scenario(NULL, "the same with the effect at the margin", model=inferior)
        elif self.what_if.effect != 0:
            yield scenario(NULL, "the same with no effect", model=apply(fitted, none))
        refit = Refit(fitted.method, fitted.settings, self.what_if)
        for number in range(1, self.refits + 1):
            about = "the model fitted again, to a synthetic trial of the real size"
            yield scenario(f"{REFIT}{number}", about, refit=refit)

    def _check(self, fitted: FittedModel) -> None:
        for name in self.methods:
            choose(
                "missing-data method",
                name,
                dict.fromkeys([NO_GAPS, NON_RESPONDER, *MISSING_DATA_METHODS, *IMPUTATIONS]),
            )
        if self.refits == 1:
            raise InputError("One refit shows no spread. Ask for 2 or more, such as 50.")
        if self.refits and fitted.method not in METHODS:
            raise InputError(
                f"Refits need the model's method, {fitted.method!r}. Register it, or install the "
                "package that provides it."
            )
        choose_imputers(fitted.schema.variables, self.analysis.imputers)
        context = example_context(fitted, self.analysis)
        for name in self.methods:
            choose_method(context, "complete_cases" if name == NO_GAPS else name)
        context.model_variables  # noqa: B018  refuses an unknown covariate
        margin_of(context)
        check_longitudinal(context, choose_estimator(context)[0], self.methods)


def example_context(fitted: FittedModel, options: AnalysisOptions) -> AnalysisContext:
    """The analysis of one trial drawn from the model, which shows its estimand and estimator."""
    return AnalysisContext(Model(fitted).draw(1000, 0).complete, options, get_engine("python"), 0)


def potential_outcomes(
    fitted: FittedModel, people: int, seed: int
) -> tuple[Trial, Trial, np.ndarray]:
    """The same people in every arm, with common random numbers: complete, observed, arm shares."""
    start, j = fitted.draw_baseline(people, (seed,)), fitted.schema.arm
    shares = np.bincount(start[:, j].astype(int)) / len(start)
    tables = []
    for arm in np.flatnonzero(shares):
        start[:, j] = arm
        tables.append(fitted.draw_follow_up(start, (seed,)))
    complete, observed = (np.concatenate(part) for part in zip(*tables, strict=True))
    schema = independent(fitted.schema)
    return Trial.from_values(schema, complete), Trial.from_values(schema, observed), shares


def true_effects(
    fitted: FittedModel, options: AnalysisOptions, people: int, seed: int
) -> tuple[Sequence[EffectEstimate], int]:
    """The effects estimated from everyone's potential outcomes, and the number of rows."""
    everyone, _, shares = potential_outcomes(fitted, people, seed)

    def weighted(context: AnalysisContext) -> AnalysisResult:
        (sample,) = complete_cases(context)
        return fit_and_pool(context, [sample.weighted(shares[sample.arm])])

    if options.average or options.change:  # which, without missing values, only the MMRM takes
        options = replace(options, estimator=MMRM)
    context = AnalysisContext(everyone, options, get_engine("python"), seed)
    return [*weighted(context).estimates, *subgroup_rows(context, weighted)[0]], len(everyone)


def _at_the_margin(
    fitted: FittedModel, changes: WhatIf, options: AnalysisOptions
) -> FittedModel | None:
    """The model in which the estimand equals the margin, by the secant method on its effect.

    There is none if that effect, which is on the spec's outcome, does not move the estimand.
    """
    context, options = example_context(fitted, options), replace(options, subgroups=())
    margin, outcome = margin_of(context), endpoints(fitted.schema)[0]
    effect, last = margin, (0.0, -margin)
    if measure_of(context) != outcome.measure:  # any modest effect shows the slope
        effect = 0.2 * (
            np.nanstd(outcome.columns(context.trial)) if not outcome.measure.ratio else 1
        )
    for _ in range(_SECANT_STEPS):
        model = apply(fitted, replace(changes, effect=float(f"{effect:.6g}")))
        found = true_effects(model, options, _MARGIN_PEOPLE, 0)[0]
        miss = float(np.mean([one.estimate for one in found])) - margin
        if abs(miss) < _NEAR_MARGIN * abs(margin):
            return model
        if not abs(miss - last[1]) > 1e-6 * abs(margin):
            break
        effect, last = effect - miss * (effect - last[0]) / (miss - last[1]), (effect, miss)
    return None


class PreparedPower:
    """A model, and the effects that are true in it."""

    def __init__(self, analyst: PowerAnalyst, table: Trial, engine: str) -> None:
        self.analyst, self.table, self.engine = analyst, table, get_engine(engine)

    @cached_property
    def model(self) -> Model:
        """What the trials are drawn from."""
        fitted, refit = self.analyst.model, self.analyst.refit
        if refit is not None:
            generator = Generator(self.table, self.engine.name, refit.settings)
            fitted = apply(generator.fit(refit.method, self._seed("fit")).fitted, refit.what_if)
        assert fitted is not None
        return Model(fitted)

    @cached_property
    def truth(self) -> dict[str, tuple[float, float]]:
        """Per arm, the estimand: the complete-data estimate's limit, with its Monte Carlo error.

        Batches are drawn until that error is negligible, which is soon for a continuous outcome.
        """
        fitted, effects = self.model.fitted, []
        alike = len(set(fitted.adjustments.generated_as)) == 1
        name = choose_estimator(example_context(fitted, self.analyst.options))[0]
        split = _LINEAR_SPLIT if name in ("linear", MMRM) else 1
        for k in range(split * (_MOST_BATCHES if self.analyst.refit is None else _REFIT_BATCHES)):
            seed = self._seed(f"truth {k}")
            found, people = true_effects(fitted, self.analyst.options, _TRUTH_PEOPLE // split, seed)
            effects.append({one.arm: round(one.estimate, 10) + 0.0 for one in found})
            if alike and not any(effects[0].values()):  # every arm has the very same values
                return dict.fromkeys(effects[0], (0.0, 0.0))
            batches = pd.DataFrame(effects)
            means, errors = batches.mean(skipna=False), batches.sem(skipna=False)
            enough = min(one.standard_error for one in found) * np.sqrt(people / _PRECISION_PEOPLE)
            if len(effects) >= _FEWEST_BATCHES and (errors <= enough).all():
                break
        return {arm: (float(means[arm]), float(errors[arm])) for arm in effects[0]}

    def prepare(self, method: str) -> None:
        """See `PreparedAnalysis`."""
        self.truth  # noqa: B018  worked out once, before it is sent to the workers

    def run(self, method: str, replicate: Replicate) -> MethodOutput:
        """See `PreparedAnalysis`."""
        analyst, (missing, rows) = self.analyst, self.analyst.runs[method]
        seed = derive(replicate.seed, analyst.scenario, rows)
        if (analyst.scenario, rows) not in replicate.shared:
            replicate.shared[analyst.scenario, rows] = self.model.draw(rows, seed)
        drawn = replicate.shared[analyst.scenario, rows]
        trial, missing = (
            (drawn.complete, "complete_cases") if missing == NO_GAPS else (drawn.observed, missing)
        )
        context = AnalysisContext(
            trial, replace(analyst.options, missing=missing), self.engine, seed
        )

        def analysed(own: AnalysisContext) -> AnalysisResult:
            return analyse(own.trial, own.options, own.engine, own.seed)

        result, (within, tests) = analysed(context), subgroup_rows(context, analysed)
        scores = [Score("", "rejection", label, float(p < analyst.alpha)) for label, p in tests]
        for found in (*result.estimates, *(one for one in within if one.arm in self.truth)):
            truth, error = self.truth[found.arm]
            scores += performance(found, truth, analyst.alpha)
            scores += [
                Score("", "truth", found.arm, truth),
                Score("", "truth_mc", found.arm, error),
            ]
        return MethodOutput(scores, result.notes if trial.missing.any() else ())

    def _seed(self, part: str) -> int:
        return derive(0, self.analyst.scenario, part)
