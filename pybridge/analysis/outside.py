"""Estimators and missing-data methods that are plain functions on pandas tables."""

import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from inspect import signature
from typing import Any, get_args

import numpy as np
import pandas as pd

from pybridge.analysis.analysis_sets import analysis_sets
from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.endpoints import EndpointKind
from pybridge.analysis.estimates import EffectEstimate, Measure
from pybridge.analysis.imputations import permitted_variables
from pybridge.analysis.protocol import AnalysisSet, Estimator, EstimatorFit, MissingDataMethod
from pybridge.base.errors import InputError, MethodError, choose, listing
from pybridge.trial.schema import Variable

_UNSTATED = "see its own documentation"


def outside_estimator(name: str, function: Any) -> Estimator:
    """An estimator from `function(frame, outcome, arm, control, covariates, weights)`.

    It returns `{arm: (estimate, standard_error)}`, with the degrees of freedom as an optional third
    number. Its optional attributes are `measure` and `assumes`. See docs/reference/estimate.md.
    """
    if isinstance(function, Estimator):
        return function
    arguments = ("frame", "outcome", "arm", "control", "covariates", "weights")
    _check_signature(f"estimator {name!r}", function, arguments)
    known = {str(measure): measure for measure in Measure}
    measure = choose("measure", getattr(function, "measure", "effect"), known)
    return Estimator(
        lambda context: partial(_fit, name, function, context),
        dict.fromkeys(get_args(EndpointKind), measure),
        f"The {name} estimator",
        getattr(function, "assumes", _UNSTATED),
    )


def outside_method(name: str, function: Any) -> MissingDataMethod:
    """A missing-data method from `function(frame, rng)`, which returns completed copies of it."""
    if isinstance(function, MissingDataMethod):
        return function
    _check_signature(f"missing-data method {name!r}", function, ("frame", "rng"))
    assumes = getattr(function, "assumes", _UNSTATED)
    return MissingDataMethod(partial(_completed_sets, name, function), name, assumes)


def _check_signature(what: str, function: Any, arguments: tuple[str, ...]) -> None:
    try:
        signature(function).bind(*arguments)
    except (TypeError, ValueError):
        raise InputError(f"The {what} must be a function of ({', '.join(arguments)}).") from None


def _fit(
    name: str, function: Callable[..., Any], context: AnalysisContext, analysis_set: AnalysisSet
) -> EstimatorFit:
    schema, x = context.trial.schema, analysis_set.covariates[:, 1:]
    arm, outcomes = schema.variables[schema.arm], [schema.names[j] for j in context.outcomes]
    covariates = [term.name(schema.variables) for term in analysis_set.terms]
    covariates += [f"was_missing({k + 1})" for k in range(x.shape[1] - len(covariates))]
    frame = pd.DataFrame(
        dict(zip(covariates, x.T, strict=True))
        | {arm.name: pd.Series(arm.levels).to_numpy()[analysis_set.arm]}
        | dict(zip(outcomes, analysis_set.outcome, strict=True))
    )
    outcome = outcomes[0] if len(outcomes) == 1 else tuple(outcomes)
    weights = analysis_set.case_weights.copy()
    returned = function(frame, outcome, arm.name, arm.levels[schema.control], covariates, weights)

    labels = [context.arm_labels[k] for k in context.arms]
    rows = {str(k): row for k, row in returned.items()} if isinstance(returned, Mapping) else {}
    if not all(_is_estimate(rows.get(label)) for label in labels):
        raise InputError(
            f"The estimator {name!r} must return {{arm: (estimate, standard_error)}} for "
            f"{listing(labels)}, with a positive standard error, or NaN for no estimate. It "
            f"returned {returned!r:.200}."
        )
    estimates = [_record(label, *map(float, rows[label])) for label in labels]
    if all(one.reason for one in estimates):
        raise MethodError(f"The estimator {name!r} gave no estimate.")
    return EstimatorFit(estimates)


def _is_estimate(row: Any) -> bool:
    if not isinstance(row, tuple | list | np.ndarray) or len(row) not in (2, 3):
        return False
    return all(isinstance(x, numbers.Real) for x in row) and not any(x <= 0 for x in row[1:])


def _record(label: str, estimate: float, error: float, df: float = math.inf) -> EffectEstimate:
    if not math.isfinite(estimate + error) or math.isnan(df):
        return EffectEstimate(label, reason="the estimator gave none")
    return EffectEstimate(label, estimate, error, df, residual_df=df)


def _completed_sets(
    name: str, function: Callable[..., Any], context: AnalysisContext
) -> Iterator[AnalysisSet]:
    """Only missing cells are read back. People who are still incomplete are left out."""
    trial, shown = context.trial, sorted(permitted_variables(context))
    variables = trial.schema.variables
    frame = pd.DataFrame(
        {variables[j].name: _column(variables[j], trial.values[:, j]) for j in shown}
    )
    returned = function(frame.copy(), np.random.default_rng(context.seed))
    frames = list(returned) if isinstance(returned, list | tuple | Iterator) else [returned]
    if not frames or not all(_is_copy(one, frame) for one in frames):
        raise InputError(
            f"The missing-data method {name!r} must return a DataFrame, or a list of them, with "
            "the rows and columns that it was given."
        )
    tables, rows = [], np.ones(len(trial), dtype=bool)
    for one in frames:
        values = trial.values.copy(order="F")
        for j in shown:
            missing = trial.missing[:, j]
            values[missing, j] = _codes(name, variables[j], one[variables[j].name][missing])
        rows &= ~(np.isnan(values) & trial.missing)[:, context.model_variables].any(axis=1)
        tables.append(values)
    return analysis_sets(context, tables, rows)


def _is_copy(table: Any, frame: pd.DataFrame) -> bool:
    if not isinstance(table, pd.DataFrame):
        return False
    return table.index.equals(frame.index) and set(frame.columns) <= set(table.columns)


def _column(variable: Variable, cells: np.ndarray) -> Any:
    if not variable.discrete:
        return cells
    codes = np.nan_to_num(cells, nan=-1).astype(int)
    return pd.Categorical.from_codes(codes, pd.Index(variable.levels), variable.kind == "ordinal")


def _codes(name: str, variable: Variable, cells: pd.Series) -> np.ndarray:
    if variable.discrete:
        codes = pd.Index(variable.levels).get_indexer(pd.Index(cells.astype(object)))
        values = np.where(codes < 0, np.nan, codes)
    else:
        values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    if (wrong := cells.notna().to_numpy() & ~np.isfinite(values)).any():
        raise InputError(
            f"The missing-data method {name!r} filled {variable.name!r} with "
            f"{cells[wrong].tolist()[0]!r}, which is no value of that column."
        )
    return values
