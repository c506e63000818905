"""Trajectory studies: longitudinal similarity, and counterfactuals where the truth is known."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from pybridge.base.documents import Document
from pybridge.base.errors import choose, refuse
from pybridge.base.seeds import derive
from pybridge.metrics.descriptive.trajectories import describe_trajectories
from pybridge.metrics.score import ALL, Score
from pybridge.metrics.similarity.trajectories import (
    correlation_error,
    jensen_shannon,
    repeated_variables,
)
from pybridge.missingness.scenario import Scenario
from pybridge.study.design import (
    FixedTable,
    MethodOutput,
    Names,
    People,
    Replicate,
    Study,
    StudyScenario,
)
from pybridge.study.sources.progression import DAYS, simulate
from pybridge.synth.generator import Generator
from pybridge.synth.methods import METHODS
from pybridge.synth.model import Model
from pybridge.synth.ode.counterfactuals import predict
from pybridge.synth.ode.fitting import ode_stages, trained_network
from pybridge.synth.ode.quantities import quantities
from pybridge.synth.ode.trained import NetworkRunner
from pybridge.synth.settings import Settings
from pybridge.synth.state import SimulationState
from pybridge.table.dependencies import forgetting, settle
from pybridge.trial.align import align
from pybridge.trial.trial import Trial

_NEW_PATIENTS = 2000  # on whom counterfactuals are checked
_LARGE = 8000  # synthetic people, among whom a model's effect is measured


class ProgressionSource(Document):
    """The source that simulates the progressive disease afresh in each replicate."""

    people: People = 600
    slowing: Annotated[float, Meta(ge=-1, le=1)] = 0.4  # the share of the decay that is prevented

    @property
    def fixed(self) -> bool:
        """See `TableSource`."""
        return False

    def draw(self, seed: int) -> Trial:
        """See `TableSource`."""
        return simulate(self.people, self.slowing, seed).trial()

    def identity(self) -> Any:
        """See `TableSource`."""
        return {"people": self.people, "slowing": self.slowing}


class TrajectoryScenario(Document):
    """One scenario: a simulated trial, or a file or a bundled table."""

    about: str = ""
    simulate: ProgressionSource | None = None
    data: str | None = None
    spec: str | None = None
    outcome: bool = True  # false leaves it out; visits after a terminal event are then missing


class TrajectoryAnalyst(Document):
    """Fits each method and measures its synthetic trials and its counterfactuals."""

    settings: Settings
    slowing: float | None  # of a simulated trial

    def analysis(self, complete: Trial, observed: Trial, engine: str) -> "PreparedTrajectories":
        """See `Analyst`. No value is deleted; the source's table has the visits' actual times."""
        return PreparedTrajectories(
            complete, Generator(complete, engine, self.settings), self.slowing
        )


class TrajectoryStudy(Study, kw_only=True):
    """The file of a trajectory study."""

    scenarios: Annotated[dict[str, TrajectoryScenario], Meta(min_length=1)]
    methods: Names = ("neural_ode", "calibrated")
    settings: Settings = Settings()

    view = "pybridge.report.study.trajectories:TrajectoryView"

    def build_scenarios(self, folder: Path) -> Iterator[StudyScenario]:
        for method in self.methods:
            choose("method", method, METHODS)
        for name, stated in self.scenarios.items():
            place = f"[scenarios.{name}]"
            if (stated.simulate is None) == (stated.data is None):
                refuse(["it needs either `simulate` or `data`, and not both."], place)
            source = stated.simulate or _table(stated, folder, place)
            slowing = stated.simulate.slowing if stated.simulate else None
            analyst = TrajectoryAnalyst(self.settings, slowing)
            yield StudyScenario(
                name, source, Scenario(about=stated.about), self.methods, analyst, redraw_mask=False
            )


def _table(stated: TrajectoryScenario, folder: Path, place: str) -> FixedTable:
    table = FixedTable.read(stated.data or "", stated.spec, folder)
    schema = table.trial.schema
    if not repeated_variables(schema):
        refuse(["its spec names no `visits`."], place)
    if stated.outcome:
        return table
    count = 1 + max(repeated_variables(schema))
    variables = forgetting(schema.variables[:count], schema.names[count:])
    schema = replace(schema, variables=variables, events=(), terminal=False)
    return FixedTable(table.trial.recoded(schema, table.trial.values[:, :count]))


class PreparedTrajectories:
    """The methods and the measures, on one trial."""

    def __init__(self, trial: Trial, generator: Generator, slowing: float | None) -> None:
        self.trial, self.generator, self.slowing = trial, generator, slowing

    def run(self, method: str, replicate: Replicate) -> MethodOutput:
        """See `PreparedAnalysis`."""
        model = self.generator.fit(method, derive(replicate.seed, "fit"))
        seed, is_ode = derive(replicate.seed, "draw"), method == "neural_ode"
        drawn = model.draw(len(self.trial), seed)
        scores = self._similarity("observed", drawn.observed)
        if not self.trial.schema.terminal:  # with one, a synthetic person has an end of their own
            scores += self._similarity("masked", drawn.complete, masked=True)
            if is_ode:
                scores += self._similarity("posterior", self._posterior(model, seed), masked=True)
        if self.slowing is not None:
            scores.append(_synthetic_effect(model, seed))
            if is_ode:
                scores += _counterfactuals(model, self.slowing, derive(replicate.seed, "new"))
        if replicate.number > 1:
            return MethodOutput(scores, model.notes)
        plot_data = describe_trajectories(*align(self.trial, drawn.observed))
        return MethodOutput(scores, model.notes, plot_data)

    def _similarity(self, comparison: str, other: Trial, masked: bool = False) -> list[Score]:
        """`masked` copies the real missingness pattern onto the other table, row for row."""
        real, other = align(self.trial, other)
        if masked:
            other = other.recoded(other.schema, np.where(real.missing, np.nan, other.values))
        return [
            Score(comparison, measure.__name__, ALL, measure(real, other))
            for measure in (correlation_error, jensen_shannon)
        ]

    def _posterior(self, model: Model, seed: int) -> Trial:
        """A posterior predictive draw for each real person. It is measured and never kept."""
        schema, rng = model.schema, np.random.default_rng(seed)
        runner = NetworkRunner(trained_network(model.fitted))
        baseline_stage, chain = ode_stages(model.fitted)[0], model.fitted.baseline.chain
        state = SimulationState(schema, SimulationState.blank(schema, len(self.trial)), rng)
        baseline_stage.draw(state, runner.from_posterior(runner.coding.tensors(self.trial), rng))
        replace(chain, stages=chain.stages[1:]).draw(state)
        state.put(schema.arm, self.trial.values[:, schema.arm])
        model.fitted.follow_up.draw(state)
        settle(schema.variables, state.values)
        return Trial.from_values(schema, state.values)


def _synthetic_effect(model: Model, seed: int) -> Score:
    """The arms' difference in the last FVC, before dropout, with the same people in both."""
    schema, fitted = model.schema, model.fitted
    start, last = fitted.draw_baseline(_LARGE, (seed,)), schema.index(f"fvc@{DAYS[-1]}")
    means = []
    for arm in (0, 1):
        start[:, schema.arm] = arm
        means.append(fitted.draw_follow_up(start, (seed,))[0][:, last].mean())
    return Score("complete", "effect", "fvc", float(means[1] - means[0]))


def _counterfactuals(model: Model, slowing: float, seed: int) -> list[Score]:
    """The last FVC of new patients in the arm that they were not in, against the truth."""
    runner = NetworkRunner(trained_network(model.fitted))
    new = simulate(_NEW_PATIENTS, slowing, seed)
    people = runner.coding.tensors(trial := new.trial())
    wanted = quantities(runner.coding, trial, "fvc")
    truth = np.column_stack([new.true_fvc(arm, DAYS[-1:]) for arm in (0, 1)])
    measured = new.measure_fvc(truth, np.random.default_rng([seed, 1]))
    other, scores = people.arm == 0, []
    for comparison, known in (("full", people), ("baseline", people.at_baseline())):
        found = predict(runner, known, DAYS[-1:], wanted, seed)
        effects = found.effect[:, 1, 0, 0]
        inside = (found.lower[..., 0, 0] <= measured) & (measured <= found.upper[..., 0, 0])
        values = {
            "effect": effects.mean(),
            "rmse": _root_mean_square((found.estimate[..., 0, 0] - truth)[other]),
            "effect_rmse": _root_mean_square(effects - (truth[:, 1] - truth[:, 0])),
            "interval_coverage": inside[other].mean(),
        }
        scores += [Score(comparison, name, "fvc", float(x)) for name, x in values.items()]
    return scores


def _root_mean_square(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))
