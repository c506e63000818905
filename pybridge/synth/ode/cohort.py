"""An external cohort: reading its baseline, its covariate overlap with the trial, and matching."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.analysis.causal.balance import standardized_difference
from pybridge.analysis.causal.propensity import match, propensity_logits
from pybridge.base.errors import MethodError
from pybridge.base.notes import Note
from pybridge.base.words import counted
from pybridge.engines import get_engine
from pybridge.regression.forward_selection import PEOPLE_PER_WEIGHT_TERM
from pybridge.table.reading_log import ReadingLog
from pybridge.trial.align import align
from pybridge.trial.encode_like import encode_like, spec_like
from pybridge.trial.people import PeopleRows
from pybridge.trial.regressor import trial_regressor
from pybridge.trial.rows import find_columns
from pybridge.trial.trial import Trial

POOR_OVERLAP = 0.25  # a standardized difference beyond this leaves the network extrapolating
_MAX_OUTSIDE = 0.25  # and so does this share of people outside the trial's range


def read_cohort(table: pd.DataFrame, trial: Trial) -> Trial:
    """The cohort's baseline, in the trial's encoding. It needs no arm, follow-up or id."""
    schema, long, log = trial.schema, trial.schema.layout.long, ReadingLog("The cohort")
    ids, arm = schema.layout.id, schema.variables[schema.arm]
    found = find_columns(table, schema.layout.columns)
    needed = {schema.variables[j].column for j in schema.having("baseline")}
    added: dict[str, object] = {
        name: np.nan for name in found if not found[name] and name not in {*needed, *ids}
    }
    if long and long.column in added:  # one row per person
        added[long.column] = long.schedule[0]
    if not long or long.column in added:
        added |= {name: np.arange(1, len(table) + 1) for name in ids if not found[name]}
    table = table.drop(columns=table.columns[found[arm.column]])
    table = table.assign(**added | {arm.column: arm.levels[schema.control]})
    spec = replace(spec_like(schema, trial.spec), filter={})
    theirs, values = encode_like(table, schema, spec, log)
    later = [j for j, variable in enumerate(schema.variables) if variable.follow_up]
    if not np.isnan(values[:, later]).all():
        log.note("", "the cohort's follow-up is not used: it is predicted from baseline alone")
    values[:, later] = np.nan
    cohort = Trial.from_values(theirs, values, tuple(log.notes))
    cohort.ids = PeopleRows(table, replace(spec, id=ids), log, real=False).ids
    log.raise_problems()
    return cohort


def overlap(trial: Trial, cohort: Trial, partners: np.ndarray | None = None) -> pd.DataFrame:
    """Per baseline variable: the standardized difference, and the share outside the trial's range.

    Outside a category's range is a label that nobody in the trial has. After matching, the
    difference is from the `partners`, who are rows of the trial.
    """
    trial, cohort = align(trial, cohort)
    rows = []
    for j in trial.schema.having("baseline"):
        variable = trial.schema.variables[j]
        ours, theirs = (t.values[~np.isnan(t.values[:, j]), j] for t in (trial, cohort))
        difference = outside = np.nan
        if len(ours) and len(theirs):
            known = np.clip(theirs, ours.min(), ours.max()) == theirs
            outside = 1 - (np.isin(theirs, ours) if variable.discrete else known).mean()
        if partners is not None:
            ours = trial.values[partners, j][~np.isnan(trial.values[partners, j])]
        if min(len(ours), len(theirs)) > 1:
            difference = standardized_difference(theirs, ours, variable.discrete)
        rows.append((variable.name, difference, outside, 1 - len(theirs) / len(cohort)))
    return pd.DataFrame(rows, columns=["variable", "difference", "outside", "missing"])


def poor_overlap(overlap: pd.DataFrame) -> pd.Series:
    """Which variables of an `overlap` differ too much, or lie beyond the trial too often."""
    return (overlap.difference.abs() > POOR_OVERLAP) | (overlap.outside > _MAX_OUTSIDE)


def overlap_notes(overlap: pd.DataFrame, matched: bool) -> list[Note]:
    """Where the cohort is unlike the trial, beyond its range, or mostly without a value."""
    advice = "" if matched else "; --match keeps the people who are like the trial's"
    notes = []
    for name, difference, beyond, missing in overlap.itertuples(index=False):
        if abs(difference) > POOR_OVERLAP:
            message = f"poor overlap: a standardized difference of {difference:.2f}{advice}"
            notes.append(Note("overlap", name, message))
        if beyond > 0.05:
            notes.append(Note("overlap", name, f"{beyond:.0%} are beyond all that the trial has"))
        if missing > 0.5:
            notes.append(Note("overlap", name, f"{missing:.0%} of the cohort lack it"))
    return notes


def match_cohort(trial: Trial, cohort: Trial) -> tuple[Trial, np.ndarray]:
    """Propensity-score matching of the cohort to the trial, on the probability of being in it.

    Returns the cohort's matched people, and their partners' rows in the trial.
    """
    trial, aligned = align(trial, cohort)
    values = np.concatenate([trial.values, aligned.values])
    covariates = [j for j in trial.schema.having("baseline") if not cohort.missing[:, j].all()]
    inside = np.arange(len(values)) < len(trial)
    regressor = trial_regressor(trial.schema, get_engine("python")).copy(
        penalize=True, people_per_term=PEOPLE_PER_WEIGHT_TERM
    )
    logits = propensity_logits(regressor, values, inside, covariates)
    # The smaller group chooses, from those of its people who are hardest to match.
    choosing = inside if len(trial) <= len(cohort) else ~inside
    pairs = match(logits if choosing[0] else -logits, choosing)
    rows = np.sort(pairs.max(axis=1)) - len(trial)
    if not len(rows):
        raise MethodError(
            "Nobody in the cohort is like anybody in the trial, so none can be matched. Check "
            "that its columns have the trial's units and labels."
        )
    left = counted(len(cohort) - len(rows), "person", "people")
    against = "differences are from their partners in the trial"
    note = Note("overlap", "", f"matching left out {left} of {len(cohort):,}; {against}")
    kept = Trial.from_values(cohort.schema, cohort.values[rows], (*cohort.notes, note))
    numbered = pd.DataFrame({"row": np.arange(1, len(cohort) + 1)})
    kept.ids = (numbered if cohort.ids is None else cohort.ids).iloc[rows].reset_index(drop=True)
    return kept, pairs.min(axis=1)
