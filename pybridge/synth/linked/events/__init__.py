"""The models of tables of events, of start-stop rows, and of times to events.

model       a table of events, from the parts below
terms       rare terms, replaced within their class
occurrence  who has which terms, by `rates`
episodes    each term's episodes, with their `timing` and their `ends`
columns     the other columns and the links to the person's row, as `attributes` drawn by `trees`
intervals   start-stop rows of recurrent events
times       times to events
"""

import numpy as np

from pybridge.synth.linked.events.intervals import IntervalsModel
from pybridge.synth.linked.events.model import EventsModel
from pybridge.synth.linked.events.times import TimesModel, fit_times
from pybridge.synth.linked.lives import Lives
from pybridge.trial.linked.spec import Events, LinkedSpec, Tables

__all__ = ["AnyEvents", "TimesModel", "fit_events", "fit_times"]

AnyEvents = EventsModel | IntervalsModel


def fit_events(
    sources: Tables, spec: LinkedSpec, name: str, lives: Lives, rng: np.random.Generator
) -> AnyEvents:
    """The model of a table of events. It takes no random numbers."""
    stated = spec.tables[name]
    assert isinstance(stated, Events)
    kind = IntervalsModel if stated.event and stated.end else EventsModel
    return kind.fit(sources[name], stated, spec.id, name, lives)
