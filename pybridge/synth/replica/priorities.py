"""Which statistics a replica matches: those that matter most, and one for every four people.

With more, a replica of a small trial would come near its real rows.
"""

import itertools

import numpy as np
from msgspec.structs import replace

from pybridge.base import matrices
from pybridge.synth.replica.candidates import Candidates
from pybridge.synth.replica.targets import (
    Coefficient,
    EstimatingFunctions,
    Statistic,
    Targets,
)
from pybridge.table.cases import Cases
from pybridge.trial.trial import Trial

PEOPLE_PER_STATISTIC, MOST_STATISTICS = 4, 300
_NOVEL = 0.02  # the share of a statistic's variance that those before it must leave
_BATCH = 64  # candidates that are worked out together
_TRIED = 20  # times the limit; a table of copies of one column has no more to offer


def choose_targets(trial: Trial, completed: Cases, merged: np.ndarray) -> Targets:
    """The targets of a trial after disclosure control, which `merged` some cells."""
    schema, most = trial.schema, min(len(trial) // PEOPLE_PER_STATISTIC, MOST_STATISTICS)
    # The effects themselves, as any report of the trial gives them, may take one per two people.
    essential = 2 * len(schema.variables[schema.arm].levels) + 1
    most = max(most, min(essential, len(trial) // 2))
    sizes = np.bincount(trial.values[:, schema.arm].astype(int))
    candidates = Candidates(trial, completed, merged, most)
    offered = itertools.islice(candidates.in_order(), _TRIED * most)
    tables, people = (trial.values, completed.values), np.ones(len(trial))
    basis = np.eye(len(sizes))[:, trial.values[:, schema.arm].astype(int)] / np.sqrt(sizes)[:, None]
    chosen, spreads = list[Statistic](), list[float]()
    while len(chosen) < most and (batch := list(itertools.islice(offered, min(_BATCH, most)))):
        functions = EstimatingFunctions(batch, candidates.analyses, schema, *tables).about(people)
        totals = np.einsum("ij,ij->i", functions, functions)
        functions -= functions @ basis.T @ basis
        novel = matrices.undetermined(functions @ functions.T, _NOVEL * totals + 1e-200)
        kept = np.flatnonzero(novel)[: most - len(chosen)]
        basis = np.r_[basis, np.linalg.qr(functions[kept].T)[0].T]
        chosen += [batch[k] for k in kept]
        spreads += np.sqrt(totals[kept] / len(trial)).tolist()
    used = sorted({s.analysis for s in chosen if isinstance(s, Coefficient)})
    statistics = (
        replace(s, analysis=used.index(s.analysis)) if isinstance(s, Coefficient) else s
        for s in chosen
    )
    analyses = tuple(candidates.analyses[k].released for k in used)
    return Targets(tuple(sizes.tolist()), analyses, tuple(statistics), np.array(spreads))
