"""Building analysis sets from a trial's tables, as every missing-data method does."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.protocol import AnalysisSet
from pybridge.base.errors import MethodError
from pybridge.base.words import counted
from pybridge.table.design import design, main_effects
from pybridge.trial.trial import Trial


def outcome_of(context: AnalysisContext, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The endpoint in the `values` of these rows. After a composite event nobody responds."""
    outcome = context.endpoint.columns(Trial.from_values(context.trial.schema, values))
    if context.failures is None or not context.options.responder:
        return outcome
    return np.where(context.failures[rows], 0.0, outcome)


def analysis_sets(
    context: AnalysisContext, tables: Iterable[np.ndarray], rows: np.ndarray, absent: bool = False
) -> Iterator[AnalysisSet]:
    """These rows of each table, less the people without an arm or for whom no outcome can exist.

    A covariate that is still incomplete gets its mean and a missing indicator. The first table
    fixes the design's terms, so that every set is fitted with the same model. With `absent`, the
    people for whom no outcome can exist stay.
    """
    trial, schema = context.trial, context.trial.schema
    first = next(tables := iter(tables))
    rows = rows & ~np.isnan(first[:, schema.arm])
    if not absent:
        rows &= ~trial.absent[:, context.outcomes].any(axis=1)
    if (j := context.exposure) is not None:  # no time at risk says nothing of a rate
        rows &= schema.variables[j].numbers(trial.values[:, j]) != 0
    clusters = None if schema.cluster is None else trial.values[:, schema.cluster].astype(int)
    if not rows.any():
        raise MethodError("Nobody has every value that this analysis needs.")
    terms = None
    for table in chain([first], tables):
        values = table if rows.all() else np.asfortranarray(table[rows])
        if terms is None:
            terms = main_effects(schema.variables, values, context.covariates)
        outcome = outcome_of(context, values, rows)
        if context.options.responder and not absent and (unknown := np.isnan(outcome).sum()):
            raise MethodError(
                f"The responder rule has no answer for {counted(unknown, 'person', 'people')}, as "
                "after a division by 0. Rewrite it, or count them as failures by non_responder."
            )
        arm = values[:, schema.arm].astype(int)
        yield AnalysisSet(
            rows, values, arm, outcome, design(terms, values), terms, clusters=clusters
        )
    context.note_pooled_levels()
