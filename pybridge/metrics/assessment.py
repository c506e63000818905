"""Runs every score of one synthetic table."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pybridge.base.notes import Note, distinct
from pybridge.base.progress import progress
from pybridge.base.seeds import derive
from pybridge.engines.protocol import Engine
from pybridge.metrics.disclosure import copies, outliers
from pybridge.metrics.disclosure.attacks import Risk, risks
from pybridge.metrics.disclosure.identifiers import identifiers
from pybridge.metrics.disclosure.record_linkage import rows_searched
from pybridge.metrics.disclosure.unscored_rows import copies_in_file
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import rare_label_shares
from pybridge.metrics.registry import SCORES
from pybridge.metrics.score import ALL, GradedScore, Metric
from pybridge.metrics.similarity import auc, moments
from pybridge.metrics.similarity.dependence import dependence
from pybridge.metrics.similarity.detection import MOST_PEOPLE, published_detection
from pybridge.metrics.similarity.grading import similarity_scores
from pybridge.metrics.similarity.missingness import missing_proportions
from pybridge.metrics.similarity.pca import explained_variance
from pybridge.metrics.similarity.survival import survival_curves
from pybridge.metrics.utility.agreement import AnswerPair, compare_answers
from pybridge.metrics.utility.analyses import AnalysisChoices, planned
from pybridge.metrics.utility.interval_overlap import effect_readings
from pybridge.metrics.validity.constraints import RuleCheck, impossible_values, rule_checks
from pybridge.metrics.validity.diversity import diversity
from pybridge.metrics.validity.plausibility import implausible_values
from pybridge.metrics.verdict.faults import Faults
from pybridge.privacy.suppression import mask_rare_labels
from pybridge.privacy.winsorizing import winsorize_like, winsorize_outliers
from pybridge.trial.clusters import cluster_level, with_clusters_of, without_cluster_labels
from pybridge.trial.trial import Trial

_KEY = (
    "ks_complement",
    "tvd_complement",
    "spearman_score",
    "pearson_score",
    "contingency_score",
    "pattern_score",
    "gap_dependence_score",
    "interval_overlap",
    "detection_auc",
    "arm_auc",
    "impossible_rows",
    "copied_rows",
    "linked_rows",
    "close_rows",
    "holdout_share",
)


@dataclass(frozen=True)
class Assessment:
    """The graded scores, and what the verdict and the report need besides."""

    real: Profile
    synthetic: Profile
    scores: Sequence[GradedScore]
    answers: Sequence[AnswerPair]
    risks: Sequence[Risk]
    distances: copies.Distances
    winsorized: tuple[Profile, Profile]  # both tables with outliers winsorized, for means
    has_outcome: bool
    seen_as_given: tuple[bool, bool]  # whether its ids, and its other columns, could be looked at
    outside_metrics: tuple[str, ...]  # the names of the scores that are not bundled
    rules: Sequence[tuple[RuleCheck, RuleCheck]]  # each in the real and in the synthetic table

    def of(self, *metrics: str, comparison: str = "observed") -> list[GradedScore]:
        """The scores of these metrics."""
        return [r for r in self.scores if r.metric in metrics and r.comparison == comparison]

    @cached_property
    def faults(self) -> Faults:
        """The flagged scores, with the columns behind them."""
        return Faults(self.scores)

    def key_scores(self) -> list[GradedScore]:
        """One number per main score: its mean over columns, or that of the widest contrast."""
        names = (*_KEY, *self.outside_metrics)
        whole = {r.metric: r for r in self.of(*names) if r.variable == ALL}
        overlaps = [r for r in self.of("interval_overlap") if not r.reason]
        whole |= {r.metric: r for r in overlaps}  # all active arms come last
        return [whole[name] for name in names if name in whole and not whole[name].reason]

    def notes(self) -> tuple[Note, ...]:
        """Where a score rests on a part of the data."""
        messages = []
        if max(len(self.real), len(self.synthetic)) > MOST_PEOPLE:
            messages.append(f"detection and distances use {MOST_PEOPLE:,} random rows of a table")
        if len(self.synthetic) > (searched := rows_searched(self.real)):
            messages.append(f"disguised copies are looked for in {searched:,} random rows")
        if self.real.schema.cluster is not None:
            messages.append(
                "analyses and limits allow for the clusters. Columns that are constant within a "
                "cluster are left out of the similarity scores"
            )
        if not self.real.paired.all():
            messages.append(f"pairs are scored among {self.real.paired.sum()} of the variables")
        if self.real[rare_label_shares].any():
            messages.append(
                "labels that under 3 real people have are not shown, and their absence from the "
                "synthetic table is not held against it"
            )
        if failed := sum(bool(score.reason) for score in self.scores):
            messages.append(f"scores that cannot be computed, and are in no average: {failed:,}")
        winsorizing = self.winsorized[0].trial.notes
        return distinct([*(Note("evaluate", "", message) for message in messages), *winsorizing])


def assess(
    real: Trial,
    synthetic: Trial,
    given: pd.DataFrame | Trial,
    plan: AnalysisChoices | None,
    metrics: Sequence[Metric],
    engine: Engine,
    seed: int,
    holdout: Trial | None = None,
    complete: tuple[Trial, Trial] | None = None,
    links: Sequence[tuple[RuleCheck, RuleCheck]] = (),
) -> Assessment:
    """Score tables that share one encoding.

    `given` is the synthetic table before that encoding. `complete` is both tables
    before any value went missing. Records of linked tables have no `plan`, as their analyses read
    the tables, and they bring the `links`: the checks of rules in and between those.
    """
    # Synthetic clusters are new ones, so only the analyses tell them apart.
    clustered, real = real, without_cluster_labels(real)
    schema = mask_rare_labels(real)

    def profile(trial: Trial, reference: Profile | None = None) -> Profile:
        return Profile(Trial.from_values(schema, without_cluster_labels(trial).values), reference)

    ours = profile(real)
    theirs, held_out = profile(synthetic, ours), None if holdout is None else profile(holdout, ours)
    winsorized = winsorized_pair(ours, theirs)
    answers, scores = _answers(winsorized, (clustered, synthetic), plan, engine, "observed")
    near, distances = copies.distance_to_closest_record(
        ours, theirs, held_out, derive(seed, "nearness")
    )
    attacks, scored = risks(ours, theirs, held_out, derive(seed, "risks"))
    rules = list(zip(*(rule_checks(real.schema.variables, x) for x in (ours, theirs)), strict=True))
    rules += links
    stated = real.spec.columns if real.spec else {}
    people, trimmed = (
        _of_people(pair, (clustered, synthetic)) for pair in ((ours, theirs), winsorized)
    )
    steps: list[Callable[[], Iterable[GradedScore]]] = [
        lambda: similarity_scores(metrics, *people, seed, "observed"),
        lambda: explained_variance(*people, "observed"),
        lambda: moments.means(*trimmed) + moments.spreads(*trimmed),
        lambda: diversity(*people) + survival_curves(*people),
        lambda: dependence(*people, derive(seed, "dependence")),
        lambda: missing_proportions(*people),
        lambda: published_detection(*people, seed),
        lambda: auc.detection_auc(*people, seed),
        lambda: [auc.arm_auc(*people, seed), *auc.arm_imbalance(*people)],
        lambda: impossible_values(ours, theirs, rules) + implausible_values(ours, theirs),
        lambda: copies.exact_copies(ours, theirs, seed) + copies.unique_values(ours, theirs),
        lambda: copies_in_file(clustered, given, (ours, theirs), derive(seed, "linkage")),
        lambda: near + scored,
        lambda: identifiers(clustered, given, len(synthetic)),
        lambda: outliers.extreme_values(ours, theirs),
        lambda: outliers.rare_labels(
            Profile(real), theirs, [name for name in stated if stated[name].levels]
        ),
    ]
    if complete is not None:
        whole = profile(complete[0])
        other_whole = profile(complete[1], whole)
        more, graded = _answers(
            winsorized_pair(whole, other_whole), complete, plan, engine, "complete"
        )
        answers, scores = answers + more, scores + graded
        completed = _of_people((whole, other_whole), complete)
        steps.append(lambda: similarity_scores(metrics, *completed, seed, "complete"))
        steps.append(lambda: explained_variance(whole, other_whole, "complete"))
    with progress("Scoring", len(steps)) as advance:
        for step in steps:
            scores += step()
            advance(1)
    framed = isinstance(given, pd.DataFrame)
    seen = real.ids is not None and (framed or given.ids is not None), framed
    outcome = bool((plan and plan.outcome) or schema.having("outcome", "time"))
    outside = tuple(metric.name for metric in metrics if metric.name not in SCORES.bundled)
    return Assessment(
        ours, theirs, scores, answers, attacks, distances, winsorized, outcome, seen, outside, rules
    )


def _of_people(
    profiles: tuple[Profile, Profile], originals: tuple[Trial, Trial]
) -> tuple[Profile, Profile]:
    """With the clusters set, but without their own variables, whose few values no test judges."""
    real = originals[0]
    if real.schema.cluster is None:
        return profiles
    emptied, tables = [real.schema.cluster, *cluster_level(real)], []
    for profile in profiles:
        values = profile.trial.values.copy(order="F")
        values[:, emptied] = np.nan
        tables.append(Trial.from_values(profile.schema, values))
    pair = (reference := Profile(tables[0])), Profile(tables[1], reference)
    for profile, original in zip(pair, originals, strict=True):
        profile.clusters = Profile(original).clusters
    return pair


def winsorized_pair(real: Profile, other: Profile) -> tuple[Profile, Profile]:
    reference = Profile(winsorize_outliers(real.trial, "evaluate"))
    return reference, Profile(winsorize_like(other.trial, real.trial, reference.trial), reference)


def _answers(
    profiles: tuple[Profile, Profile],
    originals: tuple[Trial, Trial],
    plan: AnalysisChoices | None,
    engine: Engine,
    comparison: str,
) -> tuple[list[AnswerPair], list[GradedScore]]:
    if plan is None:
        return [], []
    real, other = profiles
    if real.schema.cluster is not None:
        real = Profile(with_clusters_of(real.trial, originals[0]))
        other = Profile(with_clusters_of(other.trial, originals[1]), real)
    answers, scores = compare_answers(planned(real, plan, engine), real, other, comparison)
    return answers, scores + effect_readings(real, other, engine, comparison)
