"""The model of linked tables: the person's row, then each other table given it.

Events come first, then times to events, then measures. Each table also gets a few summaries of
those before it. This is a pattern-mixture factorization (Little 1993), as follow-up is drawn first.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pandas as pd

from pybridge.base.documents import Document
from pybridge.base.notes import Note, distinct
from pybridge.synth.clusters import apportion
from pybridge.synth.linked.events import AnyEvents, TimesModel, fit_events, fit_times
from pybridge.synth.linked.lives import Lives
from pybridge.synth.linked.measures import MeasuresModel, fit_measures
from pybridge.synth.linked.people import PeopleModel, fit_people
from pybridge.synth.linked.replica import LinkedTargets, choose_linked_targets
from pybridge.trial.linked.derive import Derivations, source_tables, tables_read
from pybridge.trial.linked.follow_up import follow_up
from pybridge.trial.linked.quoted_labels import refuse_unknown_labels
from pybridge.trial.linked.spec import LinkedSpec, Tables
from pybridge.trial.linked.trial import LinkedTrial, numbered


class FittedLinked(Document):
    """Everything that a saved model of linked tables holds, but for the files' layouts."""

    spec: LinkedSpec
    derivations: Derivations
    person: PeopleModel
    events: dict[str, AnyEvents]
    times: dict[str, TimesModel]
    measures: MeasuresModel
    replica: LinkedTargets
    notes: tuple[Note, ...]

    @property
    def people(self) -> int:
        """The size of the real trial."""
        return self.person.fitted.people

    def draw(self, people: int | None, seed: int, replica: bool) -> tuple[Tables, pd.DataFrame]:
        """Clean tables of a new trial or of a replica, and the statistics that it matches."""
        people, rng = people or self.people, np.random.default_rng([seed, 9])
        if replica:
            return self._replica(people, seed, rng)
        sources, lives = self._all_but_measures(self.person.draw(people, seed), rng)
        return self._complete(sources | self.measures.draw(lives, rng)), pd.DataFrame()

    def _replica(
        self, people: int, seed: int, rng: np.random.Generator
    ) -> tuple[Tables, pd.DataFrame]:
        """Choose people by the tables that the statistics read, and balance the other measures."""
        spec, measures = self.spec, self.measures
        sizes = apportion(np.array(self.replica.targets.arm_sizes), people)
        values = self.person.pool(sizes, seed)
        pool, lives = self._all_but_measures(values, rng)
        courses, wanted = measures.courses(lives, rng), self.replica.columns(spec)
        others = set(spec.of_kind("measures")) - _tables_read(spec, wanted)
        wanted[spec.people] = set(self.derivations.forms[spec.people])
        pool |= measures.tables(courses, _tables_read(spec, wanted))
        completed = self.derivations.complete(pool, spec, wanted)
        chosen = self.replica.choose(completed, lives.follow_up, spec, sizes, rng)
        sources = _of_people(pool, spec, chosen, len(values))
        tables = self._complete(sources | measures.tables(courses.take(chosen), others, True))
        return tables, self.replica.matched(tables, lives.follow_up[chosen], spec).to_frame()

    def _all_but_measures(
        self, values: np.ndarray, rng: np.random.Generator
    ) -> tuple[Tables, Lives]:
        """The source tables of the people whose rows the generator drew, and their lives."""
        spec, sources = self.spec, self.person.tables(values, self.spec)
        people = self._complete(sources)[spec.people]
        lives = self.person.lives(values, people, self.person.follow_up(values))
        for name, events in self.events.items():
            sources[name] = events.draw(lives, rng)
            lives = _knowing(lives, name, events, sources[name])
        for name, times in self.times.items():
            sources[name] = times.draw(lives, rng, self._complete(sources))
            lives = _knowing(lives, name, times, sources[name])
        return sources, lives

    def _complete(self, sources: Tables) -> Tables:
        ordered = {name: sources[name] for name in self.spec.tables if name in sources}
        return self.derivations.complete(ordered, self.spec)


def fit_linked(trial: LinkedTrial, seed: int) -> FittedLinked:
    """Fit every table's model, under disclosure control."""
    spec, rng = trial.spec, np.random.default_rng([seed, 8])
    refuse_unknown_labels(trial.tables, spec)
    tables = {name: _without_empty(x, spec.filled(name)) for name, x in trial.tables.items()}
    derivations, sources = Derivations.learn(tables, spec), source_tables(tables, spec)
    own = {name: sources[name] for name in spec.of_kind("people")}
    people = tables[spec.people][derivations.complete(own, spec)[spec.people].columns]
    followed = follow_up(tables, spec)
    person, values = fit_people(sources, people, spec, followed, seed)
    lives, events, times = person.lives(values, people, followed), {}, {}
    for name in spec.of_kind("events"):
        events[name] = fit_events(sources, spec, name, lives, rng)
        lives = _knowing(lives, name, events[name], sources[name])
    for name in spec.of_kind("times"):
        times[name] = fit_times(sources, spec, name, lives, rng)
        lives = _knowing(lives, name, times[name], sources[name])
    measures = fit_measures(sources, spec, lives, rng)
    parts = [x.notes for x in (*events.values(), *times.values())]
    notes = sum(parts, (*_empty_columns(tables, spec), *person.notes)) + measures.notes
    replica = choose_linked_targets(tables, followed.length, spec)
    return FittedLinked(
        spec, derivations, person, events, times, measures, replica, distinct(notes)
    )


def _knowing(lives: Lives, name: str, model: AnyEvents | TimesModel, rows: pd.DataFrame) -> Lives:
    """The lives with the summaries of one more table among their predictors."""
    more = model.summaries(rows, lives).add_prefix(f"{name}: ")
    return dataclasses.replace(lives, predictors=pd.concat([lives.predictors, more], axis=1))


def _tables_read(spec: LinkedSpec, columns: dict[str, set[str]]) -> set[str]:
    return {t for name, own in columns.items() for x in own for t in tables_read(spec, name, x)}


def _of_people(tables: Tables, spec: LinkedSpec, chosen: np.ndarray, people: int) -> Tables:
    """The rows of the chosen people, who are numbered afresh in the same order."""
    number = np.full(people, -1)
    number[chosen] = np.arange(len(chosen))
    return {name: numbered(x, number[x[spec.id].to_numpy()], spec) for name, x in tables.items()}


def _without_empty(table: pd.DataFrame, filled: set[str]) -> pd.DataFrame:
    """The table without the values and labels of its other columns, so that no part learns them."""
    blank = {name: x[:0].reindex(x.index) for name, x in table.items() if name not in filled}
    labelled = {n: x.cat.set_categories([]) for n, x in blank.items() if x.dtype == "category"}
    return pd.DataFrame(dict(table.items()) | blank | labelled, copy=False)


def _empty_columns(tables: Tables, spec: LinkedSpec) -> Iterator[Note]:
    for name, stated in spec.tables.items():
        for column in tables[name].columns.difference(list(spec.filled(name)), sort=False):
            why = "says" if column in stated.empty else "does not name it"
            yield Note("release", f"{name}.{column}", f"left empty, as the spec {why}")
