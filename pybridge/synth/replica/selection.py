"""Which statistics a replica matches: those that matter most, and one for every four people.

With more, a replica of a small trial would come near its real rows.
"""

import itertools

import numpy as np
from msgspec.structs import replace

from pybridge.base import matrices
from pybridge.synth.replica.candidates import Candidates
from pybridge.synth.replica.targets import (
    ArmEffect,
    Coefficient,
    EstimatingFunctions,
    Statistic,
    Targets,
)
from pybridge.table.cases import Cases
from pybridge.trial.trial import Trial

PEOPLE_PER_STATISTIC, MAX_STATISTICS = 4, 300
_MIN_RESIDUAL_SHARE = 0.02  # of a statistic's variance, given those before it
_MIN_OF_ESTIMATOR = 0.001  # and of the first other estimator's, which is always near a regression's
_BATCH = 64  # candidates that are worked out together
_MAX_TRIED = 20  # times the limit; a table of copies of one column has no more to offer


def choose_targets(trial: Trial, completed: Cases, merged: np.ndarray) -> Targets:
    """Take candidates in order of priority, passing over those that earlier ones nearly determine.

    That is Gram-Schmidt selection on their estimating functions. `trial` is the one after
    disclosure control, and `merged` marks the cells whose rare label that replaced.
    """
    schema, limit = trial.schema, min(len(trial) // PEOPLE_PER_STATISTIC, MAX_STATISTICS)
    # The effects themselves, as any report of the trial gives them, may take one per two people.
    essential = 2 * len(schema.variables[schema.arm].levels) + 1
    limit = max(limit, min(essential, len(trial) // 2))
    return select(Candidates(trial, completed, merged, limit))


def select(candidates: Candidates) -> Targets:
    """The first candidates that earlier ones do not nearly determine, up to their limit."""
    trial, completed, limit = candidates.trial, candidates.completed, candidates.limit
    schema = trial.schema
    sizes = np.bincount(trial.values[:, schema.arm].astype(int))
    offered = itertools.islice(candidates.in_order(), _MAX_TRIED * limit)
    tables, people = (trial.values, completed.values), np.ones(len(trial))
    basis = np.eye(len(sizes))[:, trial.values[:, schema.arm].astype(int)] / np.sqrt(sizes)[:, None]
    chosen, spreads = list[Statistic](), list[float]()
    while len(chosen) < limit and (batch := list(itertools.islice(offered, min(_BATCH, limit)))):
        functions = EstimatingFunctions(batch, candidates.analyses, schema, *tables).linearized(
            people
        )
        totals = np.einsum("ij,ij->i", functions, functions)
        functions -= functions @ basis.T @ basis
        first = next((x.by for x in [*chosen, *batch] if isinstance(x, ArmEffect)), None)
        foremost = [isinstance(x, ArmEffect) and x.by == first for x in batch]
        least = np.where(foremost, _MIN_OF_ESTIMATOR, _MIN_RESIDUAL_SHARE)
        gram = functions @ functions.T
        independent = matrices.not_aliased(gram, least * totals + 1e-200)
        kept = np.flatnonzero(independent)[: limit - len(chosen)]
        root = np.linalg.cholesky(gram[np.ix_(kept, kept)])
        basis = np.r_[basis, np.linalg.inv(root) @ functions[kept]]
        chosen += [batch[k] for k in kept]
        spreads += np.sqrt(totals[kept] / len(trial)).tolist()
    used = sorted({s.analysis for s in chosen if isinstance(s, Coefficient)})
    statistics = (
        replace(s, analysis=used.index(s.analysis)) if isinstance(s, Coefficient) else s
        for s in chosen
    )
    analyses = tuple(candidates.analyses[k].with_rounded_intercept() for k in used)
    return Targets(tuple(sizes.tolist()), analyses, tuple(statistics), np.array(spreads))
