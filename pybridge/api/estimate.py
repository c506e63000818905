"""Each arm's effect against control, under one missing-data method or several."""

import html
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace as replace_field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.documents import convert
from pybridge.base.errors import InputError, MethodError
from pybridge.base.notes import Note, distinct
from pybridge.base.results import Result, records
from pybridge.base.seeds import settle
from pybridge.engines import get_engine
from pybridge.estimate import tipping as tipping_points
from pybridge.estimate.analysis import (
    ESTIMATORS,
    Contrast,
    Finding,
    analyse,
    check,
    estimator_of,
    remedy_of,
)
from pybridge.estimate.bootstrap import bootstrapped, resamples_for
from pybridge.estimate.question import Approach, Question
from pybridge.estimate.regressions import bears_covariates
from pybridge.estimate.wording import estimand, label_of, measure_of
from pybridge.missing.imputers import Imputers, choose_imputers
from pybridge.report import causal
from pybridge.report import estimate as plots
from pybridge.report.page import Block, Bullets, Page, Picture, Section, Table
from pybridge.trial.trial import Trial

_TIPPING_TABLES = 50
_SELDOM = 0.1
_SHOWN = ["missing", "arm", "estimate", "lower", "upper", "p", "people"]


class Estimate(Result):
    """The effects, what they are effects on, and what each method assumes."""

    def __init__(
        self,
        question: Question,
        findings: Mapping[str, Finding],
        curve: tipping_points.Curve | None,
        alpha: float,
        resamples: int,
    ) -> None:
        self.resamples = resamples
        self.question, self.findings, self.curve, self.alpha = question, findings, curve, alpha
        self.estimator, self.measure = estimator_of(question), measure_of(question)
        self.estimand, self.seed = estimand(question), question.seed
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
        return table[shown + [name for name in causal.WEIGHTS if name in table]]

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
        question = self.question
        model = f"{label_of(self.estimator)}: {ESTIMATORS[self.estimator].assumes}"
        lines = [model] if question.covariates or self.estimator in ("cox", "msm") else []
        if not question.trial.schema.randomized or question.trial.schema.time_varying:
            lines.append("A causal reading: nothing outside the covariates confounds the arm")
        if question.trial.missing[:, question.needed].any():
            lines += [
                f"{name}: {remedy_of(self.estimator, name).assumes}" for name in self.findings
            ]
        return [f"{line}." for line in lines]

    def headline(self) -> str:
        question = self.question
        source = f" from {self.resamples:,} resamples" if self.resamples else ""
        return (
            f"{self.estimand}\n{label_of(self.estimator)} on {len(question.trial):,} "
            f"people, with {100 * (1 - self.alpha):g}% intervals{source} "
            f"({question.engine.name} engine, seed {self.seed})"
        )

    def __repr__(self) -> str:
        parts = {"Assumes": self.assumptions(), "Tipping point": list(self._tipping_lines())}
        more = ("\n  ".join([title, *lines]) for title, lines in parts.items() if lines)
        return "\n\n".join([super().__repr__(), *more])

    def _repr_html_(self) -> str:
        lines = (*self.assumptions(), *self._tipping_lines())
        return super()._repr_html_() + "".join(f"<p>{html.escape(line)}</p>" for line in lines)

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
        table = self.summary()
        methods = Picture(
            "effects",
            "The effect under each missing-data method, with its interval.",
            partial(
                causal.visits_plot if "visit" in table else plots.methods_plot, table, self.measure
            ),
        )
        p = [f"{p:.3f}" if p >= 0.001 else "<0.001" if p >= 0 else "" for p in table.p]
        sections = [
            Section("Effects", [self.estimand, methods, Table(table.assign(p=p), labels=2)]),
            Section("Balance and overlap", causal.balance_blocks(self.findings)),
            Section("Assumptions", [Bullets(lines)] if (lines := self.assumptions()) else []),
            Section("Tipping point", self._tipping_blocks()),
        ]
        return Page("Treatment effect", self.headline().splitlines()[-1], sections, self.notes)

    def save(self, path: str | Path) -> None:
        """Write the page, with its plots, as HTML."""
        self.page().save(path, self.question.trial.sources)

    def _row(self, contrast: Contrast) -> dict[str, Any]:
        values = np.array([contrast.estimate, *contrast.limits(self.alpha)])
        estimate, lower, upper = np.exp(values) if self.measure.endswith("ratio") else values
        first = {"arm": contrast.arm, "estimate": estimate, "lower": lower, "upper": upper}
        return first | {"p": contrast.p} | contrast._asdict() | first

    def _tipping_lines(self) -> Iterator[str]:
        if (curve := self.curve) is None:
            return
        yield (
            f"The imputed values of {curve.column!r} are shifted by δ from {curve.deltas[0]:g} to "
            f"{curve.deltas[-1]:g}, in {curve.unit}."
        )
        for k, at_zero in enumerate(curve.contrasts[0, 0]):
            if np.isnan(at_zero.p):
                continue
            state = "significant" if at_zero.p < self.alpha else "not significant"
            for path in curve.paths():
                found = ", and ".join(curve.changes(path, k, self.alpha))
                change = f"changes {found}" if found else "holds over the whole range"
                yield f"Arm {at_zero.arm} is {state} at δ = 0. Shifting {path}, that {change}."

    def _tipping_blocks(self) -> list[Block]:
        if (curve := self.curve) is None:
            return []
        if curve.per_arm:
            caption = (
                "The p-value at each pair of δ. The interval lies below no effect in blue cells, "
                "and above it in orange ones. The box marks missing at random."
            )
            null = float(self.measure.endswith("ratio"))
            draw = partial(plots.grid_plot, self.tipping(), null, self.alpha)
        else:
            caption = "The effect and its interval. Filled points are significant."
            label = f"δ, in {curve.unit}"
            draw = partial(plots.curve_plot, self.tipping(), label, self.measure, self.alpha)
        return [Bullets(list(self._tipping_lines())), Picture("tipping", caption, draw)]


def _method_notes(findings: Mapping[str, Finding]) -> Iterator[Note]:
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
    loss_weights: Sequence[float] = (1, 1, 1),
    alpha: float = 0.05,
    engine: str = "python",
    seed: int | None = None,
) -> Estimate:
    """Estimate each arm's effect by a linear, logistic or Cox model. See docs/estimate.md.

    `missing` is one or several of complete_cases, indicator, ipw, missforest, mi, mi_norm, mi_cart
    and mi_rf. `adjust` is True for every baseline column, False for none, or their names; by
    default all, or none in a randomized trial too small for that. Weights and imputations also draw
    on the other columns, unless `auxiliary` is False, and on the outcome, unless `use_outcome` is.
    `tipping` names a column whose imputed values are shifted by `deltas`.

    docs/causal.md has the estimators weighting, weighted_regression, matching and msm, and the
    methods mi_indicator, mi_past and mtnn, which takes `loss_weights`. `bootstrap` is the number
    of resamples behind the intervals: by default 500 for msm, and otherwise none.
    """
    names = list(dict.fromkeys([missing] if isinstance(missing, str) else missing))
    if not names or not 0 < alpha < 1:
        raise InputError("Give at least one missing-data method, and an alpha between 0 and 1.")
    if deltas is not None and tipping is None:
        raise InputError("The values of δ need a column to shift. Name one for the tipping point.")
    choose_imputers(trial.schema.variables, imputers)
    if estimator is None and _seldom_changes_arm(trial):
        trial.require_fixed_arm("the default estimator")
    settings = {
        "estimator": estimator and estimator.lower(),
        "outcome": outcome,
        "adjust": [adjust] if isinstance(adjust, str) else adjust is None or adjust,
        "auxiliary": auxiliary,
        "use_outcome": use_outcome,
        "m": m,
        "iterations": iterations,
        "imputers": imputers,
        "loss_weights": list(loss_weights),
    }
    approach = convert(settings, Approach, "estimate")
    question = Question(trial, approach, get_engine(engine), settle(seed))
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
        question = Question(trial, approach, question.engine, question.seed)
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


def _findings(question: Question, names: Sequence[str], resamples: int) -> dict[str, Finding]:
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
