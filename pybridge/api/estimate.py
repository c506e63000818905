"""Each arm's effect against control, under one missing-data method or several."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace as replace_field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.analysis import tipping as tipping_points
from pybridge.analysis import wording
from pybridge.analysis.analyse import (
    ESTIMATORS,
    AnalysisResult,
    analyse,
    check,
    estimator_of,
    remedy_of,
)
from pybridge.analysis.bootstrap import bootstrapped, resamples_for
from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.regressions import bears_covariates
from pybridge.base.documents import convert
from pybridge.base.errors import InputError, MethodError
from pybridge.base.notes import Note, distinct
from pybridge.base.results import Result, records
from pybridge.base.seeds import settle
from pybridge.engines import get_engine
from pybridge.imputation.imputers import Imputers, choose_imputers
from pybridge.report import causal
from pybridge.report import estimate as plots
from pybridge.report.page import Block, Bullets, Page, Section
from pybridge.trial.trial import Trial, check_trial

_TIPPING_TABLES = 50
_SELDOM = 0.1
_SHOWN = ["missing", "arm", "estimate", "lower", "upper", "p", "people"]


class Estimate(Result):
    """The effects, what they are effects on, and what each method assumes."""

    def __init__(
        self,
        question: AnalysisContext,
        findings: Mapping[str, AnalysisResult],
        curve: tipping_points.TippingCurve | None,
        alpha: float,
        resamples: int,
    ) -> None:
        self.resamples = resamples
        self.question, self.findings, self.curve, self.alpha = question, findings, curve, alpha
        self.estimator, self.measure = estimator_of(question), wording.measure_of(question)
        self.estimand, self.seed = wording.estimand(question), question.seed
        self.notes = distinct([*_method_notes(findings), *question.notes])

    def to_frame(self) -> pd.DataFrame:
        """A row per method and arm. A ratio's standard and Monte Carlo errors are its log's."""
        return pd.DataFrame(
            {"missing": name, **self._row(contrast), "people": found.people, "m": found.tables}
            | (found.checks[k].columns() if found.checks else {})
            for name, found in self.findings.items()
            for k, contrast in enumerate(found.contrasts)
        )

    def summary(self) -> pd.DataFrame:
        table = self.to_frame()
        shown = ["visit" if name == "arm" and "visit" in table else name for name in _SHOWN]
        if "effective_size" in table:
            table["effective_size"] = table.effective_size.round().astype(int)
        weights = [] if self.estimator == "matching" else causal.WEIGHTS
        return table[shown + [name for name in weights if name in table]]

    def balance(self) -> pd.DataFrame:
        """Under a propensity score, each term's standardized difference before and after."""
        return causal.balance_table(self.findings)

    def tipping(self) -> pd.DataFrame:
        """A row per δ and arm. On the outcome, `delta` is the arm's, beside `delta_control`."""
        if self.curve is None:
            raise InputError("No tipping point was asked for. Name a column as `tipping`.")
        table = pd.DataFrame(
            {"delta_control": in_control, "delta": delta, **self._row(contrast)}
            for (in_control, delta), contrasts in self.curve.contrasts.items()
            for contrast in contrasts
        )
        return table if self.curve.per_arm else table.drop(columns="delta_control")

    def tipping_points(self) -> pd.DataFrame:
        """The nearest δ below and above 0 that changes the conclusion; NaN for none in range."""
        curve, rows = self.curve, []
        for k, arm in enumerate(self.tipping().arm.unique()):
            assert curve is not None
            rows += [(arm, path, *curve.tips(path, k, self.alpha)) for path in curve.paths()]
        return pd.DataFrame(rows, columns=["arm", "shifted", "below", "above"])

    def assumptions(self) -> list[str]:
        """What must hold, for the model and then for each method."""
        return wording.assumptions(self.question, self.findings)

    def headline(self) -> str:
        question = self.question
        source = f" from {self.resamples:,} resamples" if self.resamples else ""
        return (
            f"{self.estimand}\n{wording.label_of(self.estimator)} on {len(question.trial):,} "
            f"people, with {100 * (1 - self.alpha):g}% intervals{source} "
            f"({question.engine.name} engine, seed {self.seed})"
        )

    def paragraphs(self) -> list[list[str]]:
        parts = {"Assumes": self.assumptions(), "Tipping point": self._tipping_lines()}
        return [[title, *lines] for title, lines in parts.items() if lines]

    def to_dict(self) -> dict[str, Any]:
        keys = ("estimand", "estimator", "measure", "alpha", "seed")
        content = super().to_dict() | {key: getattr(self, key) for key in keys}
        content["assumptions"] = self.assumptions()
        if len(balance := self.balance()):
            content["balance"] = records(balance)
        if self.curve is not None:
            content["tipping"] = records(self.tipping())
            content["tipping_points"] = records(self.tipping_points())
        return content

    def page(self) -> Page:
        """The page, whose `save_figures` writes each plot as a file."""
        tipping: list[Block] = []
        if self.curve is not None:
            picture = plots.tipping_picture(self.curve, self.tipping(), self.measure, self.alpha)
            tipping = [Bullets(self._tipping_lines()), picture]
        effects = plots.effect_blocks(self.summary(), self.measure)
        sections = [
            Section("Effects", [self.estimand, *effects]),
            Section("Balance and overlap", causal.balance_blocks(self.findings)),
            Section("Assumptions", [Bullets(lines)] if (lines := self.assumptions()) else []),
            Section("Tipping point", tipping),
        ]
        return Page("Treatment effect", self.headline().splitlines()[-1], sections, self.notes)

    def save(self, path: str | Path) -> None:
        """Write the page, with its plots, as HTML."""
        self.page().save(path, self.question.trial.sources)

    def _row(self, contrast: EffectEstimate) -> dict[str, Any]:
        values = np.array([contrast.estimate, *contrast.limits(self.alpha)])
        estimate, lower, upper = np.exp(values) if self.measure.endswith("ratio") else values
        first = {"arm": contrast.arm, "estimate": estimate, "lower": lower, "upper": upper}
        return (
            first
            | {"p": contrast.p}
            | {
                key: getattr(contrast, key)
                for key in ("standard_error", "df", "missing_information", "mc_error")
            }
        )

    def _tipping_lines(self) -> list[str]:
        return list(wording.tipping_lines(self.curve, self.alpha)) if self.curve else []


def _method_notes(findings: Mapping[str, AnalysisResult]) -> Iterator[Note]:
    """Each note once, under the methods that made it unless all did."""
    for note in distinct(note for finding in findings.values() for note in finding.notes):
        makers = [name for name, finding in findings.items() if note in finding.notes]
        step = note.step if len(makers) == len(findings) else " and ".join(makers)
        yield replace(note, step=step)


def estimate_effects(
    trial: Trial,
    *,
    estimator: str | None = None,
    missing: str | Sequence[str] = "mi",
    outcome: str | None = None,
    adjust: bool | str | Sequence[str] | None = None,
    auxiliary: bool = True,
    use_outcome: bool = True,
    m: int | None = None,
    iterations: int = 10,
    imputers: Imputers = None,
    tipping: str | None = None,
    deltas: Sequence[float] | None = None,
    bootstrap: int | None = None,
    loss_weights: Sequence[float] | None = None,
    alpha: float = 0.05,
    engine: str = "python",
    seed: int | None = None,
) -> Estimate:
    """Estimate each arm's effect against control. See docs/estimate.md.

    `missing` is one or several of complete_cases, indicator, ipw, missforest, mi, mi_norm, mi_cart
    and mi_rf. `adjust` is True for every baseline column, False for none, or their names. The
    default is that of the spec's [analysis]; without one it is all, or none in a randomized trial
    too small for that. Weights and imputations also draw on the other columns, unless `auxiliary`
    is False, and on the outcome, unless `use_outcome` is.
    `tipping` names a column whose imputed values are shifted by `deltas`.

    docs/causal.md has the estimators weighting, weighted_regression, matching and msm, and the
    methods mi_indicator, mi_past and mtnn, which takes `loss_weights`. `bootstrap` is the number
    of resamples behind the intervals: by default 500 for msm, and otherwise none.
    """
    check_trial(trial)
    names = list(dict.fromkeys([missing] if isinstance(missing, str) else missing))
    if not names or not 0 < alpha < 1:
        raise InputError("Give at least one missing-data method, and an alpha between 0 and 1.")
    if deltas is not None and tipping is None:
        raise InputError("The values of δ need a column to shift. Name one for the tipping point.")
    choose_imputers(trial.schema.variables, imputers)
    if adjust is None:
        adjust = trial.schema.analysis.adjust
    if estimator is None and _seldom_changes_arm(trial):
        trial.require_fixed_arm("the default estimator")
    settings = {
        "estimator": estimator and estimator.lower().replace("-", "_"),
        "outcome": outcome,
        "adjust": [adjust] if isinstance(adjust, str) else adjust is None or adjust,
        "auxiliary": auxiliary,
        "use_outcome": use_outcome,
        "m": m,
        "iterations": iterations,
        "imputers": imputers,
        "loss_weights": None if loss_weights is None else list(loss_weights),
    }
    approach = convert(settings, AnalysisOptions, "estimate")
    question = AnalysisContext(trial, approach, get_engine(engine), settle(seed))
    for name in names:
        remedy_of(estimator_of(question), name)
    resamples = resamples_for(question, bootstrap)
    if tipping is not None and (resamples or trial.schema.time_varying):
        raise InputError("A tipping point cannot be combined with the bootstrap, or with msm.")
    if (
        adjust is None
        and ESTIMATORS[estimator_of(question)].remedies is None  # the others exist to adjust
        and trial.schema.randomized
        and question.covariates
        and not bears_covariates(question)
    ):
        approach = replace(approach, adjust=False)
        question = AnalysisContext(trial, approach, question.engine, question.seed)
        question.note("too small to adjust for every baseline column; name a few to adjust for")
    check(question)
    curve = None
    if tipping is not None:
        many = replace_field(question, approach=replace(approach, m=m or _TIPPING_TABLES))
        curve = tipping_points.tipping(many, tipping, deltas)
    return Estimate(question, _findings(question, names, resamples), curve, alpha, resamples)


def _seldom_changes_arm(trial: Trial) -> bool:
    """Whether so few change arm that a mistyped cell is likelier than a treatment that varies."""
    schema = trial.schema
    given = trial.values[:, schema.of_column(schema.variables[schema.arm].column)]
    return bool(np.mean(np.fmin.reduce(given, axis=1) < np.fmax.reduce(given, axis=1)) < _SELDOM)


def _findings(
    question: AnalysisContext, names: Sequence[str], resamples: int
) -> dict[str, AnalysisResult]:
    """The methods that work. One that fails is noted, unless they all do."""
    findings, failures = {}, {}
    for name in names:
        own = replace_field(question, approach=replace(question.approach, missing=name))
        try:
            found = analyse(own.trial, own.approach, own.engine, own.seed, checked=True)
            findings[name] = bootstrapped(own, found, resamples) if resamples else found
        except MethodError as error:
            failures[name] = error
    if not findings:
        raise failures[names[0]]
    question.notes += [Note(name, "", f"failed. {error}") for name, error in failures.items()]
    return findings
