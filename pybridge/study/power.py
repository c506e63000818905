"""Power by simulation: running a power study, and its operating characteristics."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy.special import ndtri

from pybridge.analysis.context import NOTE_STEP, AnalysisContext, AnalysisOptions
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.estimators import ESTIMATORS, measure_of
from pybridge.analysis.intraclass import variance_components
from pybridge.analysis.margins import margin_of
from pybridge.analysis.missing_data import complete_cases
from pybridge.analysis.sample_size import textbook
from pybridge.analysis.wording import estimand
from pybridge.base.documents import convert
from pybridge.base.errors import MethodError
from pybridge.base.matrices import solve_scaled
from pybridge.base.notes import Note
from pybridge.engines import get_engine
from pybridge.study.kinds.power import (
    NULL,
    PLANNED,
    PowerAnalyst,
    PowerStudy,
    example_context,
    potential_outcomes,
)
from pybridge.study.runner import run_study
from pybridge.study.store import Shard
from pybridge.study.summaries import StudyResults
from pybridge.synth.fitted_model import FittedModel
from pybridge.synth.model import Model
from pybridge.synth.storage import migrate_rules

TARGET = 0.8  # the default power to find a sample size for
_KEYS = ["variable", "method"]
_TEXTBOOK_ROWS = 60_000
_FEWEST_PER_REFIT = 10  # replicates
_OFTEN = 0.25  # of the trials, for an analysis's own note to be passed on
_INFLATED = 3  # Monte Carlo errors by which a type I error must exceed alpha to get a note


def run_power(
    study: PowerStudy, model: FittedModel, root: Path, jobs: int | None, scheduler: str | None
) -> StudyResults:
    """Run the alternative and the null, and spread as many replicates again over the refits."""
    scenarios = list(study.scenarios_of(model))
    refits = [one.name for one in scenarios if one.name not in (PLANNED, NULL)]
    main = [one.name for one in scenarios if one.name in (PLANNED, NULL)]
    each = max(-(-study.replicates // (study.refits or 1)), _FEWEST_PER_REFIT)
    for only, design in ((main, study), (refits, replace(study, replicates=each))):
        if only:
            run_study(
                design, scenarios, root, only=only, shard=Shard(), jobs=jobs, scheduler=scheduler
            )
    return StudyResults([root])


def has_power(results: StudyResults) -> bool:
    """Whether these are a power study's results under the alternative, by a known estimator."""
    if results.manifest.kind != "power" or PLANNED not in results.scenarios:
        return False
    estimator = _stored_analyst(results).options.estimator
    return estimator is None or estimator in ESTIMATORS


def _stored_analyst(results: StudyResults) -> PowerAnalyst:
    stored = results.manifest.scenarios[PLANNED].settings["analysis"]
    if results.manifest.version == 1 and isinstance(stored, dict) and stored.get("model"):
        stored = stored | {"model": migrate_rules(stored["model"])}
    return convert(stored, PowerAnalyst, "the manifest")


class OperatingCharacteristics:
    """Power, type I error, bias and coverage by sample size, from a power study's results."""

    def __init__(self, results: StudyResults, target: float) -> None:
        manifest, analyst = results.manifest, _stored_analyst(results)
        assert analyst.model is not None
        self.target, self.alpha, self.engine = target, analyst.alpha, manifest.engine
        self.seed, self.replicates = manifest.seed, results.counts[PLANNED]
        context = example_context(analyst.model, analyst.options)
        self.estimand, self.measure = estimand(context), measure_of(context)
        self.margin = margin_of(context)
        self.level = self.alpha / 2 if self.margin else self.alpha  # of the type I error
        failures = results.failure_notes([PLANNED, NULL])
        self.table = _power_table(analyst, results)
        if self.table.empty:
            raise MethodError(f"No simulated trial could be analysed. {failures[0]}")
        self.truths = self.table.groupby("arm", sort=False).truth.first().dropna().to_dict()
        self.textbook = _textbook_sizes(analyst, self.truths, target)
        of_model = [n for n in Model(analyst.model).notes if n.step in ("what if", "model")]
        self.notes = (*of_model, *self._warnings(results), *failures)

    def sizes(self) -> pd.DataFrame:
        """Per arm and method, the interpolated size for the target power, and the sizes tried.

        Where there is none, `enough` says whether the smallest size tried reaches the target.
        """
        curves = self.table.groupby(["arm", "missing"], sort=False) if "power" in self.table else ()
        rows = []
        for key, curve in curves:
            tried, power = curve.rows.to_numpy(), curve.power.to_numpy()
            size = interpolate_sample_size(self.target, tried, power)
            rows.append((*key, size, tried.min(), tried.max(), power[0] >= self.target))
        columns = ["arm", "missing", "rows", "smallest", "largest", "enough"]
        return pd.DataFrame(rows, columns=columns)

    def _warnings(self, results: StudyResults) -> Iterator[Note]:
        table = self.table
        level = np.where(table.truth.isna(), self.alpha, self.level)  # an interaction has no margin
        limit = level + _INFLATED * np.sqrt(level * (1 - level) / self.replicates)
        null = "at the margin" if self.margin else "with no effect"
        for name in table.missing[table.type_i_error > limit].unique():
            yield Note("power", name, f"rejects too often {null}, so its power misleads")
        if self.margin and NULL not in results.manifest.scenarios:
            yield Note(
                "power", "", "no type I error, as no effect puts this endpoint at the margin"
            )
        if lost := len(_refits(results)) - len(_working_refits(results)):
            yield Note("power", "", f"{lost} of the refits failed, and are left out")
        for (scenario, method, note), count in results.note_counts().items():
            if scenario == PLANNED and note.step == NOTE_STEP and count > _OFTEN * self.replicates:
                yield Note("analysis", method, note.message)


def _power_table(analyst: PowerAnalyst, results: StudyResults) -> pd.DataFrame:
    """A row per arm, missing-data method and size. Each `_mc` column is a Monte Carlo error.

    A trial whose analysis fails rejects nothing. Bias and coverage are over the other trials.
    """
    summary = results.summary()
    arms = list(summary.variable[summary.metric == "truth"].unique())
    tested = summary.variable[summary.metric == "rejection"]
    arms += list(tested[~tested.isin(arms)].unique())  # the interactions
    keys = [(arm, *run) for arm in arms for run in analyst.runs.values()]
    table = pd.DataFrame(keys, columns=["arm", "missing", "rows"])
    at = pd.MultiIndex.from_product([arms, list(analyst.runs)])
    effective = NULL in results.manifest.scenarios  # or else the planned scenario has no effect
    unknown = analyst.options.margin is not None and not effective
    measures = dict(iter(summary.groupby(["scenario", "metric"])))

    def measure(scenario: str, metric: str) -> pd.DataFrame:
        rows = measures.get((scenario, metric), summary[:0])
        return rows.set_index(_KEYS).reindex(at).reset_index(drop=True)

    def rejections(scenario: str) -> tuple[pd.Series, pd.Series]:
        found, trials = measure(scenario, "rejection"), results.counts[scenario]
        share = (found["mean"] * found.n).fillna(0) / trials
        return share, np.sqrt(share * (1 - share) / trials)

    bias, coverage = measure(PLANNED, "bias"), measure(PLANNED, "coverage")
    table["truth"] = measure(PLANNED, "truth")["mean"].groupby(table.arm).transform("first")
    if effective or unknown:
        table["power"], table["power_mc"] = rejections(PLANNED)
    if refits := _working_refits(results):
        powers = pd.concat([rejections(scenario)[0] for scenario in refits], axis=1)
        table["expected_power"], table["expected_power_mc"] = (
            powers.mean(axis=1),
            powers.sem(axis=1),
        )
        mc_variance = (powers * (1 - powers)).mean(axis=1) / max(results.counts[refits[0]] - 1, 1)
        table["power_sd"] = np.sqrt((powers.var(axis=1) - mc_variance).clip(lower=0))
    table["type_i_error"], table["type_i_error_mc"] = rejections(NULL if effective else PLANNED)
    if unknown:
        table[["type_i_error", "type_i_error_mc"]] = np.nan
    table["bias"] = bias["mean"]
    table["bias_mc"] = np.hypot(bias.mc_error, measure(PLANNED, "truth_mc")["mean"])
    table["coverage"], table["coverage_mc"] = coverage["mean"], coverage.mc_error
    table["empirical_se"] = bias.sd
    table["model_se"] = measure(PLANNED, "standard_error")["mean"]
    table["failed"] = results.counts[PLANNED] - measure(PLANNED, "rejection").n.fillna(0).astype(
        int
    )
    return table


def _refits(results: StudyResults) -> list[str]:
    return [name for name in results.scenarios if name not in (PLANNED, NULL)]


def _working_refits(results: StudyResults) -> list[str]:
    """The refits that gave a model in which some trial could be analysed."""
    cells = results.cells
    working = set(cells.scenario[cells.failed < cells.replicates])
    return [name for name in _refits(results) if name in working]


def interpolate_sample_size(target: float, rows: np.ndarray, power: np.ndarray) -> float:
    """The size at which power first reaches `target`, or NaN if the sizes tried do not span it.

    Between two sizes, the normal quantile of power is taken as linear in the size's square root.
    """
    reached = np.flatnonzero(power >= target)
    if not len(reached) or reached[0] == 0:
        return np.nan
    pair = slice(reached[0] - 1, reached[0] + 1)
    quantiles = ndtri(np.clip(power[pair], 1e-3, 1 - 1e-3))
    return float(np.ceil(np.interp(ndtri(target), quantiles, np.sqrt(rows[pair])) ** 2))


def _textbook_sizes(
    analyst: PowerAnalyst, truths: Mapping[str, float], target: float
) -> pd.DataFrame:
    """Per arm, the planned model's SD or event rates, and a textbook formula's size from them."""
    assert analyst.model is not None
    schema, rows = analyst.model.schema, []
    people = _TEXTBOOK_ROWS // len(labels := schema.variables[schema.arm].levels)
    complete, observed, shares = potential_outcomes(analyst.model, people, 0)
    context = AnalysisContext(complete, analyst.options, get_engine("python"), 0)
    clustered = _clustering(analyst.model, analyst.options)
    for arm in context.arms:
        if (truth := truths.get(str(labels[arm]), np.nan)) == truth:
            found = textbook(
                complete,
                context.endpoint,
                context.covariates,
                arm,
                shares,
                EffectEstimate("", truth, measure=measure_of(context), margin=margin_of(context)),
                analyst.alpha,
                target,
            )
            compared = np.isin(observed.values[:, schema.arm], (schema.control, arm))
            lost = np.isnan(context.endpoint.columns(observed)[:, compared]).any(axis=0).mean()
            size, icc = clustered.get("cluster_size", 1), clustered.get("icc", 0)
            design_effects = 1 + (size - 1) * np.array([1, 1 - lost]) * icc
            sizes = np.ceil(found.rows * design_effects / [1, max(1 - lost, 1e-9)])
            more = {"rows": sizes[0], "missing_share": lost, "rows_with_missing": sizes[1]}
            rows.append({"arm": str(labels[arm]), **asdict(found), **more, **clustered})
    return pd.DataFrame(rows)


def _clustering(fitted: FittedModel, options: AnalysisOptions) -> dict[str, float]:
    """What a design effect takes (Eldridge, Ashby and Kerry 2006); nothing without clusters.

    That is the size of the average person's cluster, and the ICC of the outcome given covariates.
    """
    if fitted.clusters is None:
        return {}
    trial = Model(fitted).draw(_TEXTBOOK_ROWS, 0).complete
    (sample,) = complete_cases(AnalysisContext(trial, options, get_engine("python"), 0))
    x = np.column_stack([sample.covariates, sample.arm[:, None] == np.unique(sample.arm)[1:]])
    y = sample.outcome[-1] - x @ solve_scaled(x.T @ x, sample.outcome[-1] @ x)
    clusters = sample.values[:, trial.schema.cluster]
    between, within = variance_components(y, clusters, sample.arm)
    size = fitted.clusters.mean_size + fitted.clusters.size_sd**2 / fitted.clusters.mean_size
    return {"cluster_size": size, "icc": float(max(between, 0) / (between + within + 1e-300))}
