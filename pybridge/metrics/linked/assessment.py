"""Runs every score of a synthetic trial in linked tables."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from msgspec.structs import replace

from pybridge.base.seeds import derive
from pybridge.engines.protocol import Engine
from pybridge.metrics.assessment import Assessment, assess, winsorized_pair
from pybridge.metrics.linked import analyses
from pybridge.metrics.linked.disclosure import table_disclosure
from pybridge.metrics.linked.reading import OtherTables
from pybridge.metrics.linked.records import person_records, thinned
from pybridge.metrics.linked.rules import filled_columns, link_checks
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import GradedScore, Metric
from pybridge.metrics.similarity import moments
from pybridge.metrics.verdict.titles import subject_label
from pybridge.privacy.suppression import mask_rare_labels
from pybridge.trial.linked.analyses import comparisons
from pybridge.trial.linked.trial import LinkedTrial
from pybridge.trial.trial import Trial

# The first two are found in the whole tables. The last needs one schedule of visits for all.
_NOT_OF_RECORDS = ("rare_label", "extreme_value", "broken_dropout")


@dataclass(frozen=True)
class LinkedAssessment:
    """All scores, and what the report of linked tables needs besides."""

    people: Assessment  # of one record per person, with the scores of the tables added
    courses: tuple[Profile, Profile]  # the records with every visit, and outliers winsorized
    analyses: Sequence[analyses.Analysed]
    event_counts: pd.DataFrame
    tables: pd.DataFrame  # each one's kind, and its rows on both sides


def assess_linked(
    real: LinkedTrial,
    synthetic: OtherTables,
    holdout: OtherTables | None,
    metrics: Sequence[Metric],
    engine: Engine,
    seed: int,
) -> LinkedAssessment:
    """Score the records as one table, and add the checks that need the tables themselves."""
    spec, sides = real.spec, (real.tables, synthetic.tables)
    records = person_records(real, [*sides, *([holdout.tables] if holdout else [])], spec.tables)
    thin = thinned(records)
    ours, theirs, held_out = thin[0], thin[1], thin[2] if holdout else None
    links = link_checks(real, synthetic.tables)
    found = assess(ours, theirs, theirs, None, metrics, engine, seed, held_out, links=links)
    schema, pair = mask_rare_labels(records[0]), (found.real, found.synthetic)
    courses = winsorized_pair(*(Profile(Trial.from_values(schema, x.values)) for x in records[:2]))
    planned = comparisons(real.tables, spec)
    analysed = analyses.analysed(planned, sides, spec)
    answers, differences = analyses.effects(analysed, pair, engine)
    counts = analyses.event_counts(planned, sides, spec, pair)
    scores = [
        *(score for score in found.scores if score.metric not in _NOT_OF_RECORDS),
        *synthetic.faults,
        *filled_columns(real, synthetic),
        *differences,
        *analyses.survival(analysed),
        *analyses.event_shares(counts),
        *analyses.event_rates(planned, sides, spec, pair),
        *_other_visits(courses, set(ours.schema.names)),
        *table_disclosure(real, synthetic, derive(seed, "tables")),
    ]
    found = dataclasses.replace(
        found,
        scores=scores,
        answers=answers,
        has_outcome=bool(analysed),
        seen_as_given=(True, True),
    )
    sizes = [
        (name, spec.tables[name].kind, len(real.tables[name]), len(synthetic.whole[name]))
        for name in real.layouts
    ]
    tables = pd.DataFrame(sizes, columns=["table", "kind", "real", "synthetic"])
    return LinkedAssessment(found, courses, analysed, counts, tables)


def _other_visits(courses: tuple[Profile, Profile], scored: set[str]) -> list[GradedScore]:
    """Means and SDs, also of changes, at the visits that the thinned records lack."""
    real = courses[0]
    metrics = {
        "mean_shift": "visit_mean_shift",
        "sd_ratio": "visit_sd_ratio",
        "change_sd_ratio": "visit_sd_ratio",
    }
    return [
        replace(r, metric=metrics[r.metric], variable=subject_label(real, r), involves=())
        for r in moments.means(*courses) + moments.spreads(*courses)
        if r.metric in metrics and not scored.issuperset(real.names(r.involves))
    ]
