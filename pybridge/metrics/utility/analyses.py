"""The analyses that are run on both tables, by the estimators of `estimate`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from pybridge.analysis.analyse import analyse, fit_and_pool
from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.covariates import (
    adjustable_baseline,
    baseline_by_name,
    enough_events,
    most_prognostic,
)
from pybridge.analysis.effects import restricted
from pybridge.analysis.endpoints import Endpoint, choose_endpoint, endpoints
from pybridge.analysis.estimates import EffectEstimate, Measure
from pybridge.analysis.estimators import measure_of
from pybridge.analysis.formula_fit import fit_formula, formula_measure, formula_response
from pybridge.analysis.longitudinal.methods import IMPUTATIONS, MMRM
from pybridge.analysis.missing_data import complete_cases, indicator
from pybridge.analysis.reproduced import named_analysis, usual_mmrm
from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.errors import InputError, MethodError, choose
from pybridge.engines.protocol import Engine
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import common_arms, level_counts
from pybridge.table.formula import DesignColumn, Formula, formula_design
from pybridge.trial.estimand import NO_ESTIMAND
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

Group = Literal["main", "subgroup", "formula", "visit", "other"]
MOST_VISITS = 40  # variables; the others are still compared between the arms
_FEWEST_IN_SUBGROUP, _MOST_LEVELS = 10, 12


class AnalysisChoices(NamedTuple):
    """The user's choices. What they leave open comes from the spec's [analysis]."""

    outcome: str | None = None
    adjust: bool | Sequence[str] | None = None
    subgroups: Sequence[str] = ()
    formulas: Sequence[str] = ()
    estimator: str | None = None
    exposure: str | None = None
    stratify: Sequence[str] = ()


class Fitted(NamedTuple):
    """One table's estimates. A linear model also has its design and response."""

    estimates: Sequence[EffectEstimate]
    linear: tuple[np.ndarray, np.ndarray] | None = None  # the estimates' columns come last


class ComparedAnalysis(NamedTuple):
    """One model, to be fitted to either table."""

    group: Group
    outcome: str  # the endpoint's name
    title: str  # such as "adjusted", with its subgroup; or the formula
    measure: Measure
    involves: tuple[int, ...]  # the outcome's variable, and then the subgroup's
    fit: Callable[[Trial], Fitted]  # it raises `MethodError` where the table gives no estimate
    adjusted_for: tuple[int, ...] = ()
    # Of a formula: the terms that are shown, with their variables.
    terms: dict[str, tuple[int, ...]] | None = None


def planned(real: Profile, plan: AnalysisChoices, engine: Engine) -> list[ComparedAnalysis]:
    """The analyses to compare: the outcome's, then those of subgroups, formulas and visits."""
    schema, stated = real.schema, real.schema.analysis
    adjust = stated.adjust if plan.adjust is None else plan.adjust
    if plan.outcome is not None:
        outcomes = [choose_endpoint(schema, plan.outcome)]
    else:
        outcomes = endpoints(schema) if schema.having("outcome", "time") else []
    outcomes = [endpoint for endpoint in outcomes if has_common_level(real, endpoint)][
        :_MOST_LEVELS
    ]
    effects = partial(_effects, real, adjust, engine)
    found = [one for endpoint in outcomes for one in effects("main", endpoint)]
    if found and len(outcomes) == 1:
        found += _further(real, plan, outcomes[0], found[-1].adjusted_for, engine)
    baseline = baseline_by_name(schema)
    for name in dict.fromkeys([*stated.subgroups, *plan.subgroups]):
        for subgroup in _subgroups(real, choose("baseline column", name, baseline)):
            found += [
                one for endpoint in outcomes for one in effects("subgroup", endpoint, subgroup)
            ]
    for text in dict.fromkeys([*stated.formulas, *plan.formulas]):
        found.append(_formula(real, schema.formula(text), engine))
    taken = {endpoint.variable for endpoint in outcomes}
    visits = [j for j in analysed_visits(real) if j not in taken]
    for at in np.unique(np.linspace(len(visits) - 1, 0, min(len(visits), MOST_VISITS)).round()):
        found += effects("visit", choose_endpoint(schema, schema.names[visits[int(at)]]))
    return found


def _further(
    real: Profile,
    plan: AnalysisChoices,
    endpoint: Endpoint,
    covariates: Sequence[int],
    engine: Engine,
) -> Iterator[ComparedAnalysis]:
    """The named estimator; a repeated score's MMRM; and, under an estimand, its imputations."""
    trial, schema, chosen = real.trial, real.schema, {}
    named = AnalysisOptions(
        plan.estimator, outcome=endpoint.name, exposure=plan.exposure, stratify=tuple(plan.stratify)
    ).as_planned(schema)
    if mixed := usual_mmrm(trial, endpoint.name, covariates):
        chosen["MMRM"] = mixed
    if named.names_estimator:
        named = named_analysis(trial, named, covariates)
        label = "MMRM" if named.estimator == MMRM else str(named.estimator).replace("_", " ")
        chosen[f"stratified {label}" if named.stratify else label] = named
    if "MMRM" in chosen and schema.estimand != NO_ESTIMAND and schema.cluster is None:
        for name in dict.fromkeys(["j2r", schema.estimand.impute]):
            if name and name != "mar" and not name.startswith("retrieved"):
                chosen[IMPUTATIONS[name].label] = replace(chosen["MMRM"], missing=name)
    arms = [code for code, _ in common_arms(real)]
    for label, options in chosen.items():
        context = AnalysisContext(trial, options, engine, 0)
        title, adjusted = label + ", adjusted" * bool(context.covariates), tuple(context.covariates)
        fit, j = partial(_fit_whole, options, arms, engine), endpoint.variable
        yield ComparedAnalysis(
            "main", endpoint.name, title, measure_of(context), (j,), fit, adjusted
        )


def _fit_whole(
    options: AnalysisOptions, arms: Sequence[int], engine: Engine, trial: Trial
) -> Fitted:
    """An analysis that may read any visit. Dropout is the event, as both tables record that."""
    schema = replace(trial.schema, estimand=NO_ESTIMAND)
    arm, endpoint = trial.values[:, schema.arm], choose_endpoint(schema, options.outcome)
    known = ~np.isnan(endpoint.columns(trial)).any(axis=0)
    rows = np.isin(arm, [k for k in arms if (known & (arm == k)).sum() >= MIN_CELL_SIZE])
    rows &= ~np.isnan(trial.values[:, schema.having("cluster")]).any(axis=1)
    found = analyse(Trial.from_values(schema, trial.values[rows]), options, engine, 0)
    return Fitted(found.estimates)


def analysed_visits(real: Profile) -> list[int]:
    """The variables after baseline that have one effect: no category, date or time of a visit."""
    schema, long = real.schema, real.schema.layout.long
    return [
        j
        for j in schema.having("visit", "outcome")
        if schema.variables[j].kind not in ("categorical", "date")
        and schema.variables[j].column != (long and long.time)
        and schema.variables[j].arms is None
    ]


def has_common_level(real: Profile, endpoint: Endpoint) -> bool:
    """False for one level against the rest, if that level is too rare to be named."""
    if real.schema.variables[endpoint.variable].kind != "categorical":
        return True
    return bool(real[level_counts][endpoint.variable][endpoint.levels] >= MIN_CELL_SIZE)


class _Subgroup(NamedTuple):
    label: str
    variable: int
    low: float  # exclusive
    high: float

    def members(self, values: np.ndarray) -> np.ndarray:
        return (values[:, self.variable] > self.low) & (values[:, self.variable] <= self.high)


def _subgroups(real: Profile, j: int) -> Iterator[_Subgroup]:
    """A category's commonest levels, or a number's halves at the real median."""
    label, counts = real.labels[j], real[level_counts][j]
    if real.discrete[j]:
        for k in np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS]).tolist():
            if counts[k] >= _FEWEST_IN_SUBGROUP:
                yield _Subgroup(f"{label} = {real.schema.variables[j].levels[k]}", j, k - 1, k)
    elif len(real.ordered[j]) >= 2 * _FEWEST_IN_SUBGROUP:
        median = float(np.median(real.ordered[j]))
        yield _Subgroup(f"{label} up to its median", j, -np.inf, median)
        yield _Subgroup(f"{label} above its median", j, median, np.inf)


def _effects(
    real: Profile,
    adjust: bool | Sequence[str] | None,
    engine: Engine,
    group: Group,
    endpoint: Endpoint,
    subgroup: _Subgroup | None = None,
) -> Iterator[ComparedAnalysis]:
    """The unadjusted and the adjusted analysis of an endpoint, by arm and for all active arms."""
    trial = real.trial
    if subgroup is not None:
        trial = Trial.from_values(trial.schema, trial.values[subgroup.members(trial.values)])
    named = real[_default_covariates] if adjust is None else adjust
    named = named if isinstance(named, bool) else tuple(named)
    context = AnalysisContext(
        trial, AnalysisOptions(outcome=endpoint.name, adjust=named), engine, 0
    )
    covariates = context.covariates
    with suppress(MethodError):  # without two arms to compare, its fits will say so
        if (
            adjust is None
            and covariates
            and not enough_events(trial, endpoint, covariates, len(context.arms))
        ):
            covariates = most_prognostic(trial, endpoint, covariates)
    known = ~np.isnan(endpoint.columns(trial)).any(axis=0)
    complete = ~np.isnan(trial.values[np.ix_(known, covariates)]).any(axis=1)
    indicators = complete.sum() < known.sum() / 2
    measure = measure_of(context)
    involves = (endpoint.variable, *([subgroup.variable] if subgroup else []))
    arms = [code for code, _ in common_arms(real)]
    for chosen in dict.fromkeys([(), tuple(covariates)]):
        title = (
            "adjusted" + ", with missing indicators" * int(indicators) if chosen else "unadjusted"
        )
        title = f"{subgroup.label}, {title}" if subgroup else title
        for pooled in (False, True)[: 1 + (group == "main" and len(arms) > 2)]:
            model = _Model(endpoint, chosen, arms, pooled)
            fit = partial(_fit_effects, model, subgroup, indicators, engine)
            yield ComparedAnalysis(group, endpoint.name, title, measure, involves, fit, chosen)


def _default_covariates(real: Profile) -> list[str]:
    return real.names(adjustable_baseline(real.trial))


class _Model(NamedTuple):
    endpoint: Endpoint
    covariates: tuple[int, ...]
    arms: Sequence[int]  # those that may be named
    pooled: bool


def _narrowed(trial: Trial, model: _Model, subgroup: _Subgroup | None) -> Trial:
    """The model's variables, of the people with its outcome, in arms that have three of them."""
    arm = trial.values[:, trial.schema.arm]
    rows = ~np.isnan(model.endpoint.columns(trial)).any(axis=0) & np.isin(arm, model.arms)
    if subgroup is not None:
        rows &= subgroup.members(trial.values)
    codes, counts = np.unique(arm[rows], return_counts=True)
    rows &= np.isin(arm, codes[counts >= MIN_CELL_SIZE])
    return restricted(trial, model.endpoint, model.covariates, rows, model.pooled)


def _fit_effects(
    model: _Model, subgroup: _Subgroup | None, indicators: bool, engine: Engine, trial: Trial
) -> Fitted:
    trial = _narrowed(trial, model, subgroup)
    context = AnalysisContext(trial, AnalysisOptions(outcome=model.endpoint.name), engine, 0)
    (analysis_set,) = (indicator if indicators else complete_cases)(context)
    if np.bincount(analysis_set.arm)[np.unique(analysis_set.arm)].min() < MIN_CELL_SIZE:
        raise MethodError("Under 3 people in an arm have every value that this analysis needs.")
    found = fit_and_pool(context, [analysis_set])
    if found.estimator != "linear":
        return Fitted(found.estimates)
    x = np.c_[analysis_set.covariates, analysis_set.arm[:, None] == np.array(context.arms)]
    return Fitted(found.estimates, (x, analysis_set.outcome[0]))


def _formula(real: Profile, formula: Formula, engine: Engine) -> ComparedAnalysis:
    """A coefficient that rests on under three real people is fitted, but not shown."""
    schema, values = real.schema, real.trial.values
    measure, factors = formula_measure(schema, formula), {f for term in formula.terms for f in term}
    if not factors:
        raise InputError(f"The formula {formula.text!r} has no terms. Name at least one.")
    levels = {}
    for j in {factor.variable for factor in factors if factor.categorical}:
        codes, counts = np.unique(real.ordered[j], return_counts=True)
        levels[j] = codes[counts >= MIN_CELL_SIZE]
    columns = formula.expand(
        schema.variables, values[_with_levels(values, levels)], schema.references
    )
    x, *_ = _complete_design(schema, formula, columns, levels, values)
    terms = {
        column.name: tuple(sorted(column.variables))
        for column, cells in zip(columns, x.T[1:], strict=True)
        if len(x) and np.count_nonzero(cells != np.median(cells)) >= MIN_CELL_SIZE
    }

    def fit(trial: Trial) -> Fitted:
        x, y, clusters = _complete_design(schema, formula, columns, levels, trial.values)
        if not columns:
            raise MethodError("None of its terms varies.")
        names = [column.name for column in columns]
        estimates = fit_formula(x, y, measure, names, engine, clusters)
        return Fitted(estimates, (x, y[0]) if measure == Measure.COEFFICIENT else None)

    j = formula.response.variable
    return ComparedAnalysis(
        "formula", schema.names[j], formula.text, measure, (j,), fit, terms=terms
    )


def _with_levels(values: np.ndarray, levels: dict[int, np.ndarray]) -> np.ndarray:
    rows = np.ones(len(values), dtype=bool)
    for j, codes in levels.items():
        rows &= np.isin(values[:, j], codes)
    return rows


def _complete_design(
    schema: Schema,
    formula: Formula,
    columns: Sequence[DesignColumn],
    levels: dict[int, np.ndarray],
    values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The design, response and any clusters of the people with every value.

    A rare level is left out, as a generator may omit it.
    """
    x = formula_design(schema.variables, columns, values)
    y = formula_response(schema, formula, values)
    rows = _with_levels(values, levels) & ~np.isnan(x).any(axis=1) & ~np.isnan(y).any(axis=0)
    if schema.cluster is None:
        return x[rows], y[:, rows], None
    rows &= ~np.isnan(values[:, schema.cluster])
    return x[rows], y[:, rows], values[rows, schema.cluster].astype(int)
