"""Every score of one synthetic table, with its yardstick."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from pybridge.base.notes import Note, distinct
from pybridge.base.progress import progress
from pybridge.base.seeds import derive
from pybridge.engines.protocol import Engine
from pybridge.metrics import auc, disclosure, fidelity
from pybridge.metrics.detection import MOST_PEOPLE
from pybridge.metrics.impossible import impossible_values
from pybridge.metrics.inference import EffectPair, compare_effects
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import unreleased_shares, without_extremes, without_rare_labels
from pybridge.metrics.score import ALL, Reading
from pybridge.trial.trial import Trial

_KEY = (
    "ks_complement",
    "tvd_complement",
    "spearman_score",
    "contingency_score",
    "pattern_score",
    "gap_dependence_score",
    "interval_overlap",
    "detection_auc",
    "arm_auc",
    "impossible_rows",
    "copied_rows",
    "close_rows",
    "holdout_share",
)


@dataclass(frozen=True)
class Assessment:
    """The readings, and what the verdict and the report need besides."""

    real: Profile
    synthetic: Profile
    readings: Sequence[Reading]
    effects: Sequence[EffectPair]
    distances: disclosure.Distances
    averaged: tuple[Profile, Profile]  # both tables without lone extremes, for means

    def of(self, *metrics: str, comparison: str = "observed") -> list[Reading]:
        """The readings of these metrics."""
        return [r for r in self.readings if r.metric in metrics and r.comparison == comparison]

    def key_readings(self) -> list[Reading]:
        """One number per main score: its mean over columns, or that of the widest contrast."""
        whole = {r.metric: r for r in self.of(*_KEY) if r.variable == ALL}
        overlaps = [r for r in self.of("interval_overlap") if not r.reason]
        whole |= {r.metric: r for r in overlaps}  # all active arms come last
        return [whole[name] for name in _KEY if name in whole and not whole[name].reason]

    def notes(self) -> tuple[Note, ...]:
        """Where a score rests on a part of the data."""
        messages = []
        if max(len(self.real), len(self.synthetic)) > MOST_PEOPLE:
            messages.append(f"detection and distances use {MOST_PEOPLE:,} random rows of a table")
        if not self.real.paired.all():
            messages.append(f"pairs are scored among {self.real.paired.sum()} of the variables")
        if self.real[unreleased_shares].any():
            messages.append(
                "labels that under 3 real people have are not shown, and their absence from the "
                "synthetic table is not held against it"
            )
        if failed := sum(bool(reading.reason) for reading in self.readings):
            messages.append(f"scores that cannot be computed, and are in no average: {failed:,}")
        pulled_in = (note for table in self.averaged for note in table.trial.notes)
        return distinct([*(Note("evaluate", "", message) for message in messages), *pulled_in])


def assess(
    real: Trial,
    synthetic: Trial,
    engine: Engine,
    seed: int,
    holdout: Trial | None = None,
    complete: tuple[Trial, Trial] | None = None,
) -> Assessment:
    """Score tables that share one encoding. `complete` is the real and synthetic before gaps."""
    schema = without_rare_labels(Profile(real))

    def profile(trial: Trial, grid: Profile | None = None) -> Profile:
        return Profile(Trial.from_values(schema, trial.values), grid)

    def averaged(first: Profile, second: Profile) -> tuple[Profile, Profile]:
        grid = Profile(without_extremes(first.trial, "evaluate"))
        return grid, Profile(without_extremes(second.trial, "evaluate"), grid)

    ours = profile(real)
    theirs = profile(synthetic, ours)
    for_means = averaged(ours, theirs)
    effects = compare_effects(*for_means, engine, "observed")
    held_out = None if holdout is None else profile(holdout, ours)
    near, distances = disclosure.nearness(ours, theirs, held_out, derive(seed, "nearness"))
    steps: list[Callable[[], Iterable[Reading]]] = [
        lambda: fidelity.likeness(ours, theirs, seed, "observed"),
        lambda: fidelity.gap_shares(ours, theirs),
        lambda: fidelity.paper_detection(ours, theirs, seed),
        lambda: [auc.detection_auc(ours, theirs, seed)],
        lambda: [auc.arm_auc(ours, theirs, seed), *auc.arm_imbalance(ours, theirs)],
        lambda: impossible_values(ours, theirs),
        lambda: (
            disclosure.copies(ours, theirs, seed) + disclosure.unique_values(ours, theirs) + near
        ),
    ]
    if complete is not None:
        whole = profile(complete[0])
        other_whole = profile(complete[1], whole)
        effects += compare_effects(*averaged(whole, other_whole), engine, "complete")
        steps.append(lambda: fidelity.likeness(whole, other_whole, seed, "complete"))
    readings = [reading for pair in effects for reading in pair.readings()]
    with progress("Scoring", len(steps)) as advance:
        for step in steps:
            readings += step()
            advance(1)
    return Assessment(ours, theirs, readings, effects, distances, for_means)
