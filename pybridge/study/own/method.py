"""A method that is a chain of steps, such as an imputer and then an analysis."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.pooling import pool_estimates
from pybridge.base.errors import InputError, MethodError, listing
from pybridge.base.notes import Note, distinct
from pybridge.base.seeds import derive
from pybridge.engines.protocol import Engine
from pybridge.regression.model_matrix import INTERCEPT
from pybridge.study.estimation import EstimationMethod, MethodEstimates
from pybridge.study.own.returned import Estimates
from pybridge.study.own.steps import FormulaAnalysis, Step, StepContext
from pybridge.study.own.tables import AnyTable
from pybridge.study.performance import AnyEstimate

NOTE_STEP = "simulate"
NO_ANALYSIS = (
    'Give `analysis`, as a formula such as "y ~ arm + x" or as a function, or give a `spec`. '
    "Without them, the table needs an outcome called y or outcome, and either a column called arm, "
    "treatment, treat, trt or group, or just one other column."
)


@dataclass(frozen=True)
class Estimands:
    """Which of an analysis's estimates are compared with the truth."""

    terms: Mapping[str, str] = field(default_factory=lambda: {"": ""})  # by name in the results
    arm: str = ""  # the column whose coefficient is meant where no term is named
    columns: tuple[str, ...] = ()

    def pick(self, found: Estimates, name: str, formula: bool) -> str:
        """The key in `found` of one estimand. A formula's default is its arm, or its first term."""
        term = self.terms[name]
        if term in found:
            return term
        matches = self._coefficients(found, term or self.arm) if term or self.arm else []
        matches += [self.arm + term] * (bool(term) and self.arm + term in found)
        if not matches and len(found) == len(self.terms) == 1 and not (formula and term):
            matches = list(found)
        if not matches and formula and not term:
            matches = [key for key in found if key != INTERCEPT][:1]
        if len(matches) != 1:
            asked = f"which of them is {term!r}" if term else "which one the truth is of"
            raise InputError(
                f"The analysis estimates {listing(found)}, and it is not clear {asked}. Name one "
                "in `term`, or give `truth` as a dict with these keys."
            )
        return matches[0]

    def _coefficients(self, found: Estimates, column: str) -> list[str]:
        """Those of one column, named as R or statsmodels names them."""
        longer = tuple(c for c in self.columns if c != column and c.startswith(column))
        own = (column, f"factor({column})", f"C({column})", f"relevel({column},")
        return [k for k in found if k.startswith(own) and not k.startswith(longer) and ":" not in k]


@dataclass(frozen=True)
class ChainedMethod(EstimationMethod):
    """Runs its steps until one gives estimates. Several tables are pooled by Rubin's rules."""

    steps: Mapping[str, Step]
    estimands: Estimands

    def apply(
        self, trial: AnyTable, engine: Engine, seed: int, cache: dict[Any, Any]
    ) -> MethodEstimates:
        context, tables = StepContext(trial, engine), [trial]
        for position, step in enumerate(self.steps.values()):
            outputs = [
                step(table, derive(seed, position, k) if position else seed, context)
                for k, table in enumerate(tables)
            ]
            if fits := [output for output in outputs if isinstance(output, dict)]:
                estimates = [
                    self._pooled(fits, name, step, context) for name in self.estimands.terms
                ]
                return MethodEstimates({"": estimates}, notes=distinct(context.notes))
            tables = [table for output in outputs for table in output]
        raise InputError(f"it returned a table, which nothing analyses. {NO_ANALYSIS}")

    def _pooled(
        self, fits: Sequence[Estimates], name: str, step: Step, context: StepContext
    ) -> AnyEstimate:
        key = self.estimands.pick(fits[0], name, isinstance(step, FormulaAnalysis))
        if isinstance(step, FormulaAnalysis) and not self.estimands.terms[name]:
            message = f"the estimate is the coefficient {key} of {step.formula}"
            context.notes.append(Note(NOTE_STEP, "", message))
        found = [fit.get(key, EffectEstimate()) for fit in fits]
        if len(found) > 1:
            if any(math.isnan(one.standard_error) for one in found):
                raise MethodError("Rubin's rules need a standard error from every table")
            found[:] = pool_estimates([[_for_pooling(one)] for one in found])
        if math.isnan(found[0].estimate) and not name:
            raise MethodError(getattr(found[0], "reason", "") or f"{key} has no estimate")
        return found[0]._replace(arm=name)


def _for_pooling(one: AnyEstimate) -> EffectEstimate:
    if isinstance(one, EffectEstimate):
        return one
    return EffectEstimate("", one.estimate, one.standard_error, one.df, residual_df=one.df)
