"""An imputation against a plain `mice()` call, which nothing of pybridge's has prepared."""

from collections.abc import Iterator

import numpy as np

from pybridge.base.errors import MethodError
from pybridge.base.notes import Note
from pybridge.engines.r import session
from pybridge.imputation.chained_equations import TIED_DONORS, Imputations
from pybridge.imputation.imputers import BUNDLED_IMPUTERS
from pybridge.imputation.plan import ImputationPlan
from pybridge.imputation.r_script import plain_mice_script
from pybridge.study.crosscheck.checks import EXACT, Check, relative

_INEXACT = {imputer.name for imputer in BUNDLED_IMPUTERS if not imputer.exact}


def compare_with_mice(
    name: str, plan: ImputationPlan, ours: Imputations, iterations: int, seed: int
) -> Iterator[Check | Note]:
    """The number of imputed cells that differ from mice's, and the notes that may say why."""
    table, cells = plan.table, np.tile(ours.imputed, (ours.m, 1))
    if not cells.any():
        return
    if _INEXACT & set(ours.imputers.values()):
        yield Note(name, "", "not compared with plain mice: trees agree only in distribution")
        return
    try:
        script = plain_mice_script(plan, ours.m, iterations, seed)
        found = session.call("run_script", script, seed).value.reshape(len(plan.order), -1).T
    except MethodError as error:
        yield Note(name, "", f"not compared with plain mice, which fails here. {error}")
        return
    theirs = found[:, np.argsort(plan.order)] - [column.discrete for column in table.columns]
    for j in ours.rounded:  # a trial's numbers keep their recorded decimals
        theirs[:, j] = theirs[:, j].round(table.columns[j].decimals)
    tables = np.vstack([ours.table(i) for i in range(ours.m)])
    typical = np.nan_to_num(np.abs(tables)).mean(axis=0)
    differing = ((relative(tables, theirs, typical) > EXACT) & cells).sum(axis=0)
    where = table.names[differing.argmax()] if differing.any() else ""
    what = "imputations, against plain mice"
    yield Check(name, "", what, int(cells.sum()), float(differing.sum()), 0, "cells", where)
    yield from (note for note in ours.notes if differing.any() or note.kind == TIED_DONORS)
