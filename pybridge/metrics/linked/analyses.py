"""The analyses of linked tables on both sides: treatment effects, event rates and survival."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.errors import InputError, MethodError
from pybridge.engines.protocol import Engine
from pybridge.metrics.assessment import winsorized_pair
from pybridge.metrics.null_distribution import ALPHA, proportion_test
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import common_arms
from pybridge.metrics.score import GradedScore
from pybridge.metrics.similarity.survival import survival_curves
from pybridge.metrics.utility.agreement import AnswerPair, compare_answers
from pybridge.metrics.utility.analyses import AnalysisChoices, ComparedAnalysis, Fitted, planned
from pybridge.metrics.wald import WaldStatistic, from_influence, joined, wald_tests
from pybridge.privacy.suppression import is_small_cell
from pybridge.table.expressions import parse
from pybridge.trial.align import align
from pybridge.trial.linked.analyses import EXPOSURE, OUTCOME, Comparison
from pybridge.trial.linked.follow_up import follow_up
from pybridge.trial.linked.spec import LinkedSpec, Tables
from pybridge.trial.trial import Trial

_RATE_MARGIN = 0.15  # of the real rate
_FEWEST_WITH_EVENTS = 10  # real people behind a rate
EVENT_KEYS = ["table", "column", "where", "term", "arm"]

Sides = tuple[Tables, Tables]  # the real tables and the synthetic ones


class Analysed(NamedTuple):
    """The people of one comparison, each with its outcome and covariates."""

    name: str  # short
    comparison: Comparison
    real: Profile
    synthetic: Profile | None  # None if its tables do not give the analysis


def analysed(comparisons: Sequence[Comparison], sides: Sides, spec: LinkedSpec) -> list[Analysed]:
    """The comparisons that the real tables give, but for those of single terms."""
    found: dict[str, Analysed] = {}
    for comparison in (x for x in comparisons if x.label is None):
        name = _short(comparison)
        name, trials = comparison.name if name in found else name, []
        for tables in sides:
            try:
                trials.append(comparison.trial(tables, spec))
                trials = list(align(trials[0], trials[1])) if len(trials) == 2 else trials
            except InputError:
                trials = trials[:1]
                break
        if trials:
            layout = replace(trials[0].schema.layout, labels={OUTCOME: name})
            schema = replace(trials[0].schema, layout=layout)
            ours, *theirs = (Profile(Trial.from_values(schema, one.values)) for one in trials)
            ours, other = winsorized_pair(ours, (theirs or [ours])[0])
            found[name] = Analysed(name, comparison, ours, other if theirs else None)
    return list(found.values())


def _short(comparison: Comparison) -> str:
    """Its table and outcome, and the labels that pick its rows, less flags of one letter."""
    where = comparison.analysis.where
    labels = [str(x) for x in parse(where).labels if len(str(x)) > 1] if where else []
    return ", ".join([comparison.name.split(" where ")[0].split(", adjusted")[0], *labels])


def effects(
    analyses: Sequence[Analysed], records: tuple[Profile, Profile], engine: Engine
) -> tuple[list[AnswerPair], list[GradedScore]]:
    """Each comparison's planned model on both sides. They share one chance of a false alarm."""

    def fit(one: Analysed, model: ComparedAnalysis, record: Trial) -> Fitted:
        people = one.real if record is records[0].trial else one.synthetic
        if people is None:
            raise MethodError("The tables lack its rows or its arms.")
        return model.fit(people.trial)

    chosen = []
    for one in analyses:
        models = [x for x in planned(one.real, AnalysisChoices(), engine) if x.group == "main"]
        chosen += [
            model._replace(
                group="main" if one.comparison.primary else "other",
                outcome=one.name,
                involves=(),
                adjusted_for=(),
                fit=partial(fit, one, model),
            )
            for model in models
            if model.title == models[-1].title
        ]
    return compare_answers(chosen, *records, "observed")


def survival(analyses: Sequence[Analysed]) -> list[GradedScore]:
    """The Kaplan–Meier curves of each time to an event."""
    return [
        replace(score, variable=score.variable.replace(OUTCOME, one.name, 1), involves=())
        for one in analyses
        if one.synthetic is not None
        for score in survival_curves(one.real, one.synthetic)
    ]


def _by_arm(records: tuple[Profile, Profile]) -> Iterator[tuple[str, list[np.ndarray]]]:
    for code, arm in common_arms(records[0]):
        yield arm, [record.columns[record.schema.arm] == code for record in records]


def event_counts(
    comparisons: Sequence[Comparison],
    sides: Sides,
    spec: LinkedSpec,
    records: tuple[Profile, Profile],
) -> pd.DataFrame:
    """Per common term and arm, the people with it and all people, on both sides.

    Where one or two people have it, or lack it, the count is as if two did.
    """
    rows = []
    shares = {  # adjusted and unadjusted analyses count the same people
        (x.table, "" if x.label is None else x.analysis.outcome, x.analysis.where or "", x.label): x
        for x in comparisons
        if x.kind == "share"
    }
    for (*about, label), comparison in shares.items():
        having = [comparison.frame(tables, spec)[OUTCOME].to_numpy() for tables in sides]
        term = "Any event" if label is None else str(label)
        for arm, members in _by_arm(records):
            counts = []
            for cells, among in zip(having, members, strict=True):
                count, total = int(cells[among].sum()), int(among.sum())
                count = MIN_CELL_SIZE - 1 if is_small_cell(count) else count
                count = total - MIN_CELL_SIZE + 1 if is_small_cell(total - count) else count
                counts += [min(max(count, 0), total), total]
            rows.append((*about, term, arm, *counts))
    sizes = ["real", "real_people", "synthetic", "synthetic_people"]
    return pd.DataFrame(rows, columns=[*EVENT_KEYS, *sizes])


def event_shares(counts: pd.DataFrame) -> list[GradedScore]:
    """Fisher's exact test of each of the `event_counts`."""
    return [
        proportion_test(
            "event_share",
            (x, n),
            (k, m),
            variable=f"{table}: {term}" + f" where {where}" * bool(where) + f" in arm {arm}",
            alpha=ALPHA / len(counts),
        )
        for table, _, where, term, arm, x, n, k, m in counts.to_numpy().tolist()
    ]


def event_rates(
    comparisons: Sequence[Comparison],
    sides: Sides,
    spec: LinkedSpec,
    records: tuple[Profile, Profile],
) -> list[GradedScore]:
    """Per arm, events per time at risk over the real rate, with a ratio estimator's variance."""
    names: list[tuple[str, tuple[int, ...]]] = []
    found = []
    lengths = [np.nan_to_num(follow_up(tables, spec).length, posinf=1) for tables in sides]
    for comparison in (x for x in comparisons if x.kind == "count"):
        frames = [
            comparison.frame(tables, spec).fillna({OUTCOME: 0, EXPOSURE: 0}) for tables in sides
        ]
        for arm, members in _by_arm(records):
            both = []
            for frame, length, among in zip(frames, lengths, members, strict=True):
                events = frame[OUTCOME].to_numpy()[among]
                both.append(_log_rate(events, np.asarray(frame.get(EXPOSURE, length))[among]))
            if np.count_nonzero(frames[0][OUTCOME][members[0]]) >= _FEWEST_WITH_EVENTS:
                found.append([one._replace(value=one.value - both[0].value) for one in both])
                names.append((f"{_short(comparison)} in arm {arm}", ()))
    if not found:
        return []
    return wald_tests(
        "event_rate",
        names.__getitem__,
        *joined(found),
        margin=_RATE_MARGIN,
        shown=lambda x: np.exp(x.clip(-50, 50)),
    )


def _log_rate(events: np.ndarray, time: np.ndarray) -> WaldStatistic:
    with np.errstate(invalid="ignore", divide="ignore"):
        total = max(events.sum(), 0.5)  # so that a table without events has a rate
        influence = len(events) * (events / total - time / time.sum())
        return from_influence(influence[None], np.log([total / time.sum()]))
