"""The model of a person's row: the default generator, and the `Lives` of the people it draws."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.base.notes import Note
from pybridge.synth.fitted_model import FittedModel
from pybridge.synth.generator import Generator
from pybridge.synth.linked.lives import Lives
from pybridge.synth.linked.person_row import (
    LENGTH,
    START,
    TO_CUTOFF,
    PersonRow,
    SourceColumn,
    has_name,
)
from pybridge.synth.methods.calibrated import calibrated
from pybridge.synth.plan import GenerationPlan, TrainingData
from pybridge.synth.replica.sampling import draw_pool
from pybridge.table.design import MOST_LEVELS, common_levels, round_centres
from pybridge.table.labels import plain
from pybridge.table.spec import Label
from pybridge.trial.linked.follow_up import FollowUp
from pybridge.trial.linked.spec import LinkedSpec, Tables
from pybridge.trial.trial import Trial

_MAX_SCORE = 4.0  # SDs from its mean, at which a predictor is capped


class Predictor(Document):
    """A standardized number, or the indicator of a level. It is 0 where the value is missing."""

    name: str
    variable: int
    level: int | None = None
    centre: float = 0.0
    scale: float = 1.0

    def cells(self, values: np.ndarray) -> np.ndarray:
        """Its value for each person."""
        cells = values[:, self.variable]
        if self.level is not None:
            return (cells == self.level).astype(float)
        return np.nan_to_num((cells - self.centre) / self.scale).clip(-_MAX_SCORE, _MAX_SCORE)


class PeopleModel(Document):
    """The generator of people, and what turns its rows into tables and into `Lives`."""

    fitted: FittedModel
    columns: tuple[SourceColumn, ...]
    predictors: tuple[Predictor, ...]
    dated: bool
    followed: bool  # some table tells how long
    cutoff: float | None = None  # the day on which the study ended, for those still in it
    labels: tuple[tuple[str, Label], ...] = ()  # of derived columns, which are predictors too

    @property
    def notes(self) -> tuple[Note, ...]:
        """What was decided in the fit."""
        return self.fitted.notes

    def draw(self, people: int, seed: int) -> np.ndarray:
        """The encoded rows of a new trial's people."""
        start = self.fitted.draw_baseline(people, (seed, 0))
        return self._cut_off(self.fitted.draw_follow_up(start, (seed, 0))[1])

    def pool(self, sizes: np.ndarray, seed: int) -> np.ndarray:
        """Those of many more people than a replica with these arms."""
        return self._cut_off(draw_pool(self.fitted, sizes, (seed, 0), int(sizes.sum()))[1])

    def _cut_off(self, values: np.ndarray) -> np.ndarray:
        """Administrative censoring: follow-up ends by the cutoff, and for some shortly before."""
        if self.cutoff is not None:
            schema = self.fitted.schema
            j, k = schema.index(LENGTH), schema.index(TO_CUTOFF)
            most = self.cutoff - values[:, schema.index(START)]
            before = schema.variables[k].numbers(values[:, k])
            length = np.where(np.isnan(before), np.minimum(values[:, j], most), most - before)
            values[:, j] = np.maximum(length, 0)
        return values

    def follow_up(self, values: np.ndarray) -> FollowUp:
        """The follow-up of people whom the generator drew."""
        schema = self.fitted.schema
        start, length = (
            schema.variables[j].numbers(values[:, j]) for j in map(schema.index, (START, LENGTH))
        )
        return FollowUp(start, length if self.followed else length + np.inf, self.dated)

    def tables(self, values: np.ndarray, spec: LinkedSpec) -> Tables:
        """The source tables of people whom the generator drew."""
        schema, times, tables = self.fitted.schema, self.follow_up(values), {}
        for name in spec.of_kind("people"):
            own = {
                x.column: x.cells(schema, values, times) for x in self.columns if x.table == name
            }
            table = pd.DataFrame({spec.id: np.arange(len(values))} | own)
            if has_name(name) in schema.names:
                j = schema.index(has_name(name))
                table = table[schema.variables[j].numbers(values[:, j]) == 1]
            tables[name] = table.reset_index(drop=True)
        return tables

    def lives(self, values: np.ndarray, people: pd.DataFrame, times: FollowUp) -> Lives:
        """The people with these encoded rows, whose completed table is `people`."""
        schema = self.fitted.schema
        code = values[:, schema.arm].astype(int)
        arm = np.where(code == schema.control, 0, code + (code < schema.control))
        predictors = {x.name: x.cells(values) for x in self.predictors}
        predictors |= {f"{x}={label}": (people[x] == label) * 1.0 for x, label in self.labels}
        return Lives(people, arm, times.start, times.length, pd.DataFrame(predictors, people.index))


def fit_people(
    sources: Tables, people: pd.DataFrame, spec: LinkedSpec, times: FollowUp, seed: int
) -> tuple[PeopleModel, np.ndarray]:
    """The model, and the real people's encoded rows after disclosure control."""
    row = PersonRow(spec, times)
    for name in spec.of_kind("people"):
        row.add_table(name, sources[name])
    cutoff = row.add_cutoff()
    generator = Generator(row.trial())
    fitted, released = generator.fit(_without_replica, seed).fitted, generator.released
    followed = bool(np.isfinite(times.length).all())
    model = PeopleModel(
        fitted, (*row.columns,), (*_predictors(released),), times.dated, followed, cutoff
    )
    derived = people.drop(columns=list(sources[spec.people]))
    labels = _derived_labels(derived, model.lives(released.values, people, times))
    return replace(model, labels=tuple(labels)), released.values


def _without_replica(data: TrainingData, seed: int) -> GenerationPlan:
    return dataclasses.replace(calibrated(data, seed), replicable=False)


def _predictors(released: Trial) -> Iterator[Predictor]:
    schema = released.schema
    for j, (variable, cells) in enumerate(zip(schema.variables, released.values.T, strict=True)):
        cells = cells[~np.isnan(cells)]
        if j == schema.arm or variable.name == TO_CUTOFF or not len(cells) or not np.ptp(cells):
            continue
        if variable.kind in ("binary", "categorical"):
            common = common_levels(cells, np.ones(len(cells)), MIN_CELL_SIZE)
            for k in sorted(common, key=lambda k: -(cells == k).sum())[1:]:
                yield Predictor(f"{variable.name}={variable.levels[k]}", j, k)
        else:
            centre, scale = round_centres(np.array([cells.mean(), cells.std()]), cells.std())
            yield Predictor(variable.name, j, None, float(centre), float(scale))


def _derived_labels(people: pd.DataFrame, lives: Lives) -> Iterator[tuple[str, Label]]:
    """The common labels that say more than the arm and than any one predictor or its opposite."""
    known = {x.tobytes() for _, cells in lives.predictors.items() for x in [cells.to_numpy() == 1]}
    for column, cells in people.select_dtypes("category").items():
        counts = cells.value_counts()
        for label in counts.index[1 - cells.hasnans : MOST_LEVELS].tolist():
            having = (cells == label).to_numpy()
            by_arm = np.bincount(lives.arm, having) % np.bincount(lives.arm)
            new = known.isdisjoint((having.tobytes(), (~having).tobytes()))
            if new and by_arm.any() and min(having.sum(), (~having).sum()) >= MIN_CELL_SIZE:
                known.add(having.tobytes())
                yield str(column), plain(label)
