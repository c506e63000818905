"""From the parts that a user gives to `simulate`, the scenarios of an estimation study."""

import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pybridge.analysis.context import AnalysisOptions
from pybridge.analysis.longitudinal.methods import IMPUTATIONS, MMRM
from pybridge.analysis.missing_data import MISSING_DATA_METHODS
from pybridge.base.documents import from_options
from pybridge.base.errors import InputError, MethodError, choose, listing, refuse
from pybridge.engines import get_engine
from pybridge.missingness.mechanisms import Mechanism
from pybridge.missingness.scenario import Scenario
from pybridge.study.design import FULL_DATA, StudyScenario
from pybridge.study.estimation import EstimationAnalyst, as_truth
from pybridge.study.own import steps
from pybridge.study.own.calls import RNG, TABLE, BoundCall
from pybridge.study.own.default_analysis import arm_column, by_convention
from pybridge.study.own.grid import expand, level
from pybridge.study.own.method import NO_ANALYSIS, ChainedMethod, Estimands
from pybridge.study.own.parts import SimulationParts, is_code
from pybridge.study.own.python_code import PythonCode
from pybridge.study.own.tables import (
    AnyTable,
    FunctionMechanism,
    FunctionSource,
    Resampled,
    as_frame,
)
from pybridge.study.replicates import keeping_global_generators
from pybridge.trial.trial import Trial

_COMPLETE_CASES = "complete_cases"


def simulation_scenarios(parts: SimulationParts) -> list[StudyScenario]:
    """A scenario per point of the grid. Each draws a first table, to find faults at once."""
    points = expand(parts.grid)
    # Every part is bound before any is run, which might change what its fingerprint covers.
    builders = [_ScenarioBuilder(parts, point) for point in points.values()]
    named = dict.fromkeys(name for point in points.values() for name in point)
    if unused := [name for name in named if not any(name in b.used for b in builders)]:
        raise InputError(
            f"`grid` has {listing(unused)}, which no source, mechanism, truth or method has among "
            "its parameters."
        )
    with keeping_global_generators():
        return [builder.build(name) for name, builder in zip(points, builders, strict=True)]


class _ScenarioBuilder:
    """Binds the parts to one point of the grid."""

    def __init__(self, parts: SimulationParts, point: Mapping[str, Any]) -> None:
        self.parts, self.point, self.used = parts, point, set[str]()
        plain = (bool, int, float, str, type(None))
        self.grid = {k: v if isinstance(v, plain) else parts.code(v) for k, v in point.items()}
        self.source: Any = parts.table
        if parts.table is None:
            self.source = FunctionSource(self._bind(parts.source, [RNG], "The source"), parts.spec)
        elif parts.resample:
            self.source = Resampled(parts.table)
        self.mechanism = None if parts.missingness else FunctionMechanism()
        if parts.mechanism is not None and not parts.missingness:
            call = self._bind(parts.mechanism, [TABLE, RNG], "The mechanism")
            self.mechanism = FunctionMechanism(call)
        self.truth = parts.truth
        if callable(self.truth) or is_code(self.truth):
            self.truth = self._bind(self.truth, [], "The truth")
        elif isinstance(self.truth, str):
            refuse(
                [f"{self.truth!r} is no parameter of `grid`."] * (self.truth not in point),
                "`truth`",
            )
            self.used.add(self.truth)
            self.truth = point[self.truth]
        self.analysis = None
        if parts.analysis is not None:
            self.analysis = self._step(parts.analysis, "The analysis")
            if not isinstance(self.analysis, steps.FormulaAnalysis | steps.FunctionStep):
                raise InputError('`analysis` must be a formula, such as "y ~ arm", or a function.')
        self.chains = {name: self._chain(name, given) for name, given in parts.methods.items()}

    def _bind(self, part: Any, roles: Sequence[str], what: str) -> BoundCall:
        code = self.parts.code(part)
        if isinstance(code, PythonCode) and not callable(code.value):
            raise InputError(f"{what} must be a function, not a {type(code.value).__name__}.")
        call = BoundCall.bind(code, roles, self.grid, what)
        self.used |= {*call.parameters}
        return call

    def _chain(self, name: str, given: Any) -> list[Any]:
        listed = given if isinstance(given, list | tuple) else [given]
        chain = [self._step(part, f"The method {name!r}") for part in listed]
        problems = ["it has no step."] * (not chain)
        problems += [f"{FULL_DATA!r} must come first."] * (FULL_DATA in chain[1:])
        if any(isinstance(step, steps.FormulaAnalysis) for step in chain[:-1]):
            problems.append("a formula must come last.")
        refuse(problems, f"the method {name!r}")
        return chain

    def _step(self, part: Any, what: str) -> Any:
        """A step, or the name of a bundled method, whose step depends on the table."""
        if isinstance(part, str) and not is_code(part):
            if "~" in part:
                return steps.FormulaAnalysis(part, self.parts.family)
            known = [FULL_DATA, *MISSING_DATA_METHODS, MMRM, *IMPUTATIONS]
            choose("method", part, dict.fromkeys(known))
            self.used |= {"m", "iterations"} if part.startswith("mi") else set()
            return part
        code = self.parts.code(part)
        value: Any = getattr(code, "value", None)
        if not hasattr(value, "fit") and not hasattr(value, "fit_transform"):
            return steps.FunctionStep(self._bind(part, [TABLE], what))
        settable = value.get_params() if hasattr(value, "set_params") else ()
        parameters = {name: item for name, item in self.grid.items() if name in settable}
        self.used |= {*parameters}
        if hasattr(value, "fit_transform") or hasattr(value, "transform"):
            return steps.ImputerStep(code, parameters)
        if hasattr(value, "sample"):
            return steps.GeneratorStep(code, parameters)
        raise InputError(
            f"{what} has a {code.name}, which neither transforms nor samples. To analyse with it, "
            "write a function that returns (estimate, standard_error)."
        )

    def build(self, name: str) -> StudyScenario:
        """The scenario, fitted to what a first table shows."""
        stated, complete = self.parts.missingness, self.source.draw(0)
        if stated and not isinstance(complete, Trial):
            raise InputError(
                "A scenario deletes values from a trial. Give a `spec`, or a function as the "
                "mechanism."
            )
        observed = self.mechanism(complete, 0) if self.mechanism else complete
        if stated:
            Mechanism(stated, complete, "the mechanism")
        frame = as_frame(observed)
        self.on_trial, self.convention = isinstance(observed, Trial), None
        arm = arm_column(frame)
        if isinstance(observed, Trial):
            arm = observed.schema.variables[observed.schema.arm].column
        elif self.analysis is None:
            self.convention = by_convention(frame)
        estimands = Estimands({"": self.parts.term or ""}, arm, tuple(map(str, frame)))
        truth = self._true_values(estimands)
        if isinstance(truth, Mapping):
            estimands = Estimands({key: key for key in truth}, arm, estimands.columns)
        methods = {k: self._method(k, chain, estimands) for k, chain in self.chains.items()}
        for method in methods.values():
            _check_formula(method, [observed, complete])
        analyst = EstimationAnalyst(
            methods, {"": truth} if isinstance(truth, Mapping) else truth, stream=""
        )
        factors = {key: level(value) for key, value in self.point.items()}
        missingness = stated or Scenario()
        return StudyScenario(
            name, self.source, missingness, (*methods,), analyst, factors, mechanism=self.mechanism
        )

    def _method(self, name: str, chain: Sequence[Any], estimands: Estimands) -> ChainedMethod:
        full_data = chain[0] == FULL_DATA
        found = list(self._steps(name, chain[full_data:]))
        named = {f"step {k}": step for k, step in enumerate(found, 1)}
        return ChainedMethod(named, estimands, full_data=full_data)

    def _steps(self, name: str, chain: Sequence[Any]) -> Iterator[steps.Step]:
        """The chain with its bundled names resolved, and then the study's analysis."""
        last, alone = chain[-1] if chain else None, len(chain) == 1 and self.analysis is None
        default = self.analysis
        if default is None and self.on_trial:
            default = steps.TrialAnalysis(self._options(_COMPLETE_CASES))
        elif default is None and self.convention:
            default = steps.FormulaAnalysis(self.convention.formula, self.parts.family)
        if default is None and not isinstance(last, steps.FormulaAnalysis | steps.FunctionStep):
            raise InputError(f"The method {name!r} does not say what to estimate. {NO_ANALYSIS}")
        chain = (
            [*chain, default] if default and not isinstance(last, steps.FormulaAnalysis) else chain
        )
        for step, following in zip(chain, [*chain[1:], None], strict=True):
            if not isinstance(step, str):
                yield step
            elif alone and self.on_trial:
                yield steps.TrialAnalysis(self._options(step))
                return
            elif step in steps.IMPUTATIONS:
                options = self._options(step)
                yield steps.BundledImputation(step, options.m or 0, options.iterations)
            elif step == _COMPLETE_CASES:
                if not isinstance(following, steps.FormulaAnalysis | steps.TrialAnalysis):
                    yield steps.CompleteRows()
            elif alone and self.convention and self.convention.spec and not self.parts.family:
                yield steps.TrialAnalysis(self._options(step), self.convention.spec)
                return
            else:
                raise InputError(
                    f"The method {step!r} goes only with a trial's own analysis. Give a `spec`, "
                    f"and no `analysis`. Any analysis can follow {listing(steps.IMPUTATIONS)}."
                )

    def _options(self, missing: str) -> AnalysisOptions:
        if missing == MMRM:
            return AnalysisOptions(MMRM, "mar")
        counts = {"m": self.parts.m, "iterations": self.parts.iterations}
        if missing.startswith("mi"):
            counts |= {key: self.point[key] for key in counts if key in self.point}
        return from_options(AnalysisOptions, f"the method {missing!r}", missing=missing, **counts)

    def _true_values(self, estimands: Estimands) -> float | dict[str, float]:
        truth = self.truth(0)[0] if isinstance(self.truth, BoundCall) else self.truth
        if truth is None:
            truth = self._full_data_estimates(estimands)
        values = list(truth.values()) if isinstance(truth, Mapping) else [truth]
        if not values or not all(isinstance(v, numbers.Real) and math.isfinite(v) for v in values):
            raise InputError(f"`truth` must be a number, or a dict of numbers, not {truth!r:.80}.")
        if isinstance(truth, Mapping):
            return {str(key): float(value) for key, value in truth.items()}
        return float(truth)

    def _full_data_estimates(self, estimands: Estimands) -> float | dict[str, float]:
        """The truth of a fixed table: its analysis before any value is deleted."""
        table = None if self.parts.table is None else self.parts.table.draw(0)
        if (
            table is None
            or (table.missing if isinstance(table, Trial) else table.isna().values).any()
        ):
            raise InputError(
                "Give `truth`, the value that the methods should find. It can be left out only if "
                "`source` is one table without missing values, whose own estimate is then used."
            )
        (analysis,) = self._steps("truth", [])
        found = analysis(table, 0, steps.StepContext(table, get_engine("python")))
        if not isinstance(found, dict):
            raise InputError("`analysis` must return (estimate, standard_error), not a table.")
        values = {key: as_truth(one.estimate) for key, one in found.items()}
        formula = isinstance(analysis, steps.FormulaAnalysis)
        if len(values) > 1 and not formula and not self.parts.term:
            return values
        return values[estimands.pick(found, "", formula)]


def _check_formula(method: ChainedMethod, tables: Sequence[AnyTable]) -> None:
    """Refuse a formula or a term that suits none of these tables, unless a function precedes it."""
    *before, last = method.steps.values()
    if not isinstance(last, steps.FormulaAnalysis):
        return
    if any(isinstance(step, steps.FunctionStep | steps.ImputerStep) for step in before):
        return
    for table in tables:
        try:
            found = last(table, 0, steps.StepContext(table, get_engine("python")))
            for name in method.estimands.terms:
                method.estimands.pick(found, name, formula=True)
            return
        except MethodError:  # a failure of one table, which replicates count
            return
        except InputError:
            if table is tables[-1]:
                raise
