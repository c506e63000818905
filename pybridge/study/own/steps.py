"""The steps that a method is made of. Each turns a table into further tables, or into estimates."""

import copy
import inspect
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.analysis.analyse import analyse
from pybridge.analysis.context import AnalysisOptions
from pybridge.analysis.model_data import ModelFormula
from pybridge.analysis.table_fits import fit_table
from pybridge.base.errors import MethodError
from pybridge.base.notes import Note
from pybridge.engines.protocol import INFINITE, NOT_CONVERGED, Engine
from pybridge.imputation.chained_equations import impute_table
from pybridge.missingness.trial_imputation import impute_trial, missforest_trial
from pybridge.study.own.calls import BoundCall, unwrapped
from pybridge.study.own.python_code import PythonCode
from pybridge.study.own.returned import Estimates, read_returned
from pybridge.study.own.tables import AnyTable, as_frame, as_trial
from pybridge.table.plain_table import PlainTable
from pybridge.trial.spec import Spec
from pybridge.trial.trial import Trial

MISSFOREST = "missforest"
# The bundled methods that any analysis can follow, and their imputers.
IMPUTATIONS = {"mi": None, "mi_norm": "norm", "mi_cart": "cart", "mi_rf": "rf", MISSFOREST: None}


@dataclass(frozen=True)
class StepContext:
    """What the steps of one method share in one replicate."""

    original: AnyTable  # as the first step got it
    engine: Engine
    notes: list[Note] = field(default_factory=list)


class Step(Protocol):
    """A dataclass, whose fields go into the manifest."""

    def __call__(
        self, table: AnyTable, seed: int, context: StepContext
    ) -> Estimates | list[Any]: ...


@dataclass(frozen=True)
class FunctionStep:
    """A user's function, in Python or R."""

    call: BoundCall

    def __call__(self, table: AnyTable, seed: int, context: StepContext) -> Estimates | list[Any]:
        value, warnings = self.call(seed, as_frame(table))
        context.notes.extend(Note("R", "", warning) for warning in warnings)
        return read_returned(value)


@dataclass(frozen=True)
class CompleteRows:
    """Listwise deletion, for a function that cannot be asked which columns it uses."""

    def __call__(self, table: AnyTable, seed: int, context: StepContext) -> list[Any]:
        return [as_frame(table).dropna()]


@dataclass(frozen=True)
class BundledImputation:
    """Multiple imputation as `impute` does it from the same seed, or missForest."""

    name: str
    m: int
    iterations: int

    def __call__(self, table: AnyTable, seed: int, context: StepContext) -> list[Any]:
        from pybridge.imputation.missforest import missforest

        source = table if isinstance(table, Trial) else PlainTable.of(table)
        if not source.table.missing.any():
            return [table]
        options: dict[str, Any] = {"iterations": self.iterations, "seed": seed}
        if self.name != MISSFOREST:
            options |= {"engine": context.engine, "m": self.m, "imputers": IMPUTATIONS[self.name]}
        if isinstance(source, Trial):
            drawn = (missforest_trial if self.name == MISSFOREST else impute_trial)(
                source, **options
            )
            tables: list[Any] = [
                source.recoded(source.schema, drawn.table(k)) for k in range(drawn.m)
            ]
        else:
            drawn = (missforest if self.name == MISSFOREST else impute_table)(
                source.table, **options
            )
            tables = [source.to_frame(drawn.table(k)) for k in range(drawn.m)]
        context.notes.extend(drawn.notes)
        return tables


@dataclass(frozen=True)
class ImputerStep:
    """A fresh copy of a scikit-learn imputer, or of anything with `fit_transform`."""

    imputer: PythonCode
    parameters: Mapping[str, Any]

    def __call__(self, table: AnyTable, seed: int, context: StepContext) -> list[Any]:
        frame = as_frame(table)
        with self.imputer.seeded(seed):
            imputer = _fresh(self.imputer, self.parameters, seed)
            if type(imputer).__module__.startswith("sklearn.impute"):
                variables = table.schema.variables if isinstance(table, Trial) else ()
                coded = {v.column: frame[v.column].dtype for v in variables if v.discrete}
                factors = frame.astype(dict.fromkeys(coded, "category"))
                return [_impute_as_numbers(imputer, factors).astype(coded)]
            return [_transformed(imputer, frame)]


@dataclass(frozen=True)
class GeneratorStep:
    """A fresh copy of a generator, fitted to the table. It samples as many rows."""

    generator: PythonCode
    parameters: Mapping[str, Any]

    def __call__(self, table: AnyTable, seed: int, context: StepContext) -> list[Any]:
        frame = as_frame(table)
        rows, columns = len(frame), frame.columns
        with self.generator.seeded(seed):
            generator = _fresh(self.generator, self.parameters, seed)
            name = _sdv_table(generator)
            generator.fit({name: frame} if name else frame)
            if hasattr(generator, "_set_random_state"):  # or SDV starts every sample from one seed
                generator._set_random_state(seed)
            seeds = {"seed": seed, "random_state": seed, "rng": np.random.default_rng(seed)}
            named = inspect.signature(generator.sample).parameters
            sample = generator.sample(rows, **{k: v for k, v in seeds.items() if k in named})
            sample = sample[name] if name else sample
            sample = sample[0] if isinstance(sample, tuple) else sample  # a mixture adds its labels
            return [sample if isinstance(sample, AnyTable) else pd.DataFrame(sample, None, columns)]


@dataclass(frozen=True)
class FormulaAnalysis:
    """A regression, as `Imputed.fit` fits it. Rows with a missing value in it are left out."""

    formula: str
    family: str | None = None

    def __call__(self, table: AnyTable, seed: int, context: StepContext) -> Estimates:
        schema = table.schema if isinstance(table, Trial) else None
        data = table.table if isinstance(table, Trial) else PlainTable.of(self._named(table)).table
        formula = ModelFormula(self.formula, self.family, None, data.columns, schema)
        fit = fit_table(formula.data(data.values), context.engine)
        for warning in fit.warnings:
            if warning in (NOT_CONVERGED, INFINITE):
                raise MethodError(warning)
            context.notes.append(Note("fit", "", warning))
        return {one.arm: one for one in fit.effects(fit.residual_df)}

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        """Only the formula's columns, if it is plain sums and products. Encoding takes the time."""
        names = {word.strip() for word in re.split(r"[~+*:]", self.formula)}
        return table.loc[:, [x in names for x in table]] if names <= set(table) else table


@dataclass(frozen=True)
class TrialAnalysis:
    """Each arm's effect, as `estimate` gives it. `spec` reads a table that is no trial's."""

    options: AnalysisOptions
    spec: Spec | None = None

    def __call__(self, table: AnyTable, seed: int, context: StepContext) -> Estimates:
        original = context.original
        if isinstance(original, Trial):
            trial = as_trial(table, original)
        else:
            trial = Trial(as_frame(table), self.spec)
        planned = trial.schema.analysis.adjust
        options = self.options if planned is None else replace(self.options, adjust=planned)
        result = analyse(trial, options.as_planned(trial.schema), context.engine, seed)
        context.notes.extend(result.notes)
        return {one.arm: one for one in result.estimates}  # of several visits, the last


def _fresh(part: PythonCode, parameters: Mapping[str, Any], seed: int) -> Any:
    """A copy with the scenario's parameters, and the seed for any `random_state` that is None."""
    fresh = copy.deepcopy(part.value)
    if hasattr(fresh, "set_params"):
        unset = [
            k for k, v in fresh.get_params().items() if k.endswith("random_state") and v is None
        ]
        fresh.set_params(**dict.fromkeys(unset, seed) | unwrapped(parameters))
    return fresh


def _sdv_table(generator: Any) -> str | None:
    """From version 2, SDV's synthesizers take and give a dict of tables, by their names."""
    if not hasattr(generator, "get_metadata") or "sdv" not in sys.modules:
        return None
    if int(sys.modules["sdv"].__version__.split(".")[0]) < 2:
        return None
    return next(iter(generator.get_metadata().to_dict()["tables"]))


def _transformed(imputer: Any, frame: pd.DataFrame) -> pd.DataFrame:
    index, names = frame.index, frame.columns
    if hasattr(imputer, "fit_transform"):
        result = imputer.fit_transform(frame)
    else:
        imputer.fit(frame)
        result = imputer.transform(frame)
    if isinstance(result, pd.DataFrame):
        return result
    with suppress(AttributeError):
        names = imputer.get_feature_names_out()  # it may drop, add or reorder columns
    return pd.DataFrame(result, index, names).infer_objects()


def _impute_as_numbers(imputer: Any, frame: pd.DataFrame) -> pd.DataFrame:
    """scikit-learn's imputers take numbers: a factor goes as indicators, and the largest wins."""
    plain = PlainTable.of(frame)
    columns, values = plain.table.columns, plain.table.values.copy()
    blocks = [
        np.where(np.isnan(cells), np.nan, cells == np.arange(len(c.levels)))
        if len(c.levels) > 2
        else cells
        for c, cells in zip(columns, values.T[:, :, None], strict=True)
    ]
    numbers = np.hstack(blocks)
    if np.isnan(numbers).all(axis=0).any():
        raise MethodError("a column has no observed value")
    filled = np.asarray(imputer.fit_transform(numbers), dtype=float)
    *parts, indicators = np.split(filled, np.cumsum([b.shape[1] for b in blocks]), axis=1)
    for j, part in enumerate(parts):
        missing = np.isnan(values[:, j])
        cells = part.argmax(axis=1) if part.shape[1] > 1 else part[:, 0]
        if count := len(columns[j].levels):
            cells = cells.round().clip(0, count - 1)
        values[missing, j] = cells[missing]
    completed = plain.to_frame(values)
    if indicators.shape[1]:  # under `add_indicator`
        for name in frame.columns[frame.isna().any()]:
            completed[f"missingindicator_{name}"] = 1.0 * frame[name].isna()
    return completed
