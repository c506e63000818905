"""The one table that both engines impute.

An ordinary table is prepared as mice would see it, so the result equals a plain `mice()` call.
Everything on which mice would leave gaps, lose predictors, stop or crawl is settled here first.
"""

from dataclasses import dataclass

import numpy as np

from pybridge.base.disclosure_policy import NO_CONTROL, DisclosurePolicy
from pybridge.base.errors import MethodError, listing
from pybridge.base.notes import Note
from pybridge.engines.predictors import contrasts
from pybridge.engines.protocol import Chains
from pybridge.imputation.imputers import Imputers, choose_imputers
from pybridge.imputation.predictor_selection import PreparedColumn, select_predictors
from pybridge.table.spec import Label
from pybridge.trial.schema import Variable
from pybridge.trial.trial import Trial

MAX_LEVELS = 50  # the most that mice's models for categories take
_FAR = 1000  # a column this many standard deviations from 0 is centred
_SHRINKAGE = 5  # the number of average people added to each level of a large factor
_SCORES = 5  # the most categories of a target that such a factor gets a score for


@dataclass(frozen=True)
class ColumnCoding:
    """How a variable's values are written for the engines."""

    variable: int
    codes: np.ndarray | None = None  # of categories: the trial's code for each of the engines'
    offset: float = 0.0
    scale: float = 1.0  # a power of two, which changes no digit of any result

    def encode(self, values: np.ndarray) -> np.ndarray:
        """From the trial's values to the engines'."""
        if self.codes is None:
            return (values - self.offset) / self.scale
        order = np.argsort(self.codes)
        return np.interp(values, self.codes[order], order)

    def decode(self, cells: np.ndarray) -> np.ndarray:
        """From the engines' values to the trial's."""
        if self.codes is None:
            return cells * self.scale + self.offset
        return self.codes[cells.astype(int)].astype(float)


@dataclass(frozen=True)
class Prepared:
    """A trial as the engines take it, and what it takes to read their answer."""

    chains: Chains | None  # None if nothing is left to model
    owners: list[int]  # each prepared column's variable
    codings: dict[int, ColumnCoding]  # of the prepared columns that are imputed
    constants: dict[int, float]  # the incomplete variables that have one value only
    imputers: dict[int, str]  # for each incomplete variable, what fills it
    notes: list[Note]


def prepare(
    trial: Trial, imputers: Imputers, sparing: bool = False, policy: DisclosurePolicy = NO_CONTROL
) -> Prepared:
    """Prepare a trial for chained equations, or refuse it by the name of the column at fault."""
    variables, names = trial.schema.variables, trial.schema.names
    chosen = choose_imputers(variables, imputers)
    incomplete = trial.missing.any(axis=0)
    _refuse_hopeless(trial, incomplete)
    columns: list[PreparedColumn] = []
    codings, constants, used, notes, large = {}, {}, {}, [], []

    for j in sorted(range(len(variables)), key=lambda j: variables[j].position):
        cells = trial.values[:, j]
        seen = cells[~np.isnan(cells)]
        if _computable(trial, j):
            used[j] = "computed"
        elif not len(seen):
            continue
        elif seen.min() == seen.max():
            if incomplete[j]:
                constants[j], used[j] = seen[0], "constant"
                notes.append(Note("impute", names[j], "has one value only, which fills its gaps"))
        else:
            coding = _coding(j, variables[j], seen)
            stand_in = np.sort(seen)[len(seen) // 2] if trial.absent[:, j].any() else 0
            cells = coding.encode(np.where(trial.absent[:, j], stand_in, cells))
            column = _column(j, variables[j], cells, coding, chosen[j] if incomplete[j] else "")
            if not column.predicts:
                large.append(column)
            if incomplete[j]:
                codings[len(columns)], used[j] = coding, column.imputer
                columns.append(column)
            elif column.predicts:
                columns += _design_columns(column)
    used = {j: name for j, name in used.items() if incomplete[j]}
    if not codings:
        return Prepared(None, [], {}, constants, used, notes)

    for factor in large:
        notes.append(Note("impute", names[factor.variable], _about_large(factor)))
        for k in codings:
            if columns[k] is not factor:
                columns += _level_scores(factor, columns[k], k, trial.absent)
    patterns = {cells.tobytes(): j for j, cells in enumerate(trial.absent.T) if cells.any()}
    columns += [
        PreparedColumn(j, trial.absent[:, j].astype(float), marks=True) for j in patterns.values()
    ]

    values = np.array([column.cells for column in columns]).T
    absent = np.array([trial.absent[:, c.variable] & bool(c.imputer) for c in columns]).T
    predictors, choices = select_predictors(columns, values, absent, trial.schema, sparing, policy)
    for k in codings:
        if not predictors[k].any():  # matching on equal scores would use five donors for all
            columns[k].imputer = used[columns[k].variable] = "sample"
    chains = Chains(
        values,
        absent,
        tuple(column.levels for column in columns),
        tuple(column.ordered for column in columns),
        tuple(column.imputer for column in columns),
        predictors,
    )
    owners = [column.variable for column in columns]
    return Prepared(chains, owners, codings, constants, used, notes + choices)


def _refuse_hopeless(trial: Trial, incomplete: np.ndarray) -> None:
    names, arm = trial.schema.names, trial.schema.arm
    if incomplete[arm]:
        raise MethodError(
            f"The arm {names[arm]!r} has gaps, and is never imputed. Leave those people out."
        )
    empty = np.flatnonzero(incomplete & np.isnan(trial.values).all(axis=0)).tolist()
    if hopeless := [names[j] for j in empty if not _computable(trial, j)]:
        raise MethodError(
            f"Nobody has a value in {listing(hopeless)}, so there is nothing to impute from. "
            "Leave it out of the spec."
        )


def _computable(trial: Trial, j: int) -> bool:
    """Whether a variable follows from others that exist wherever it has a gap."""
    relation = trial.schema.variables[j].relation
    if relation is None:
        return False
    parents = [trial.schema.index(name) for name in relation.parents]
    return not trial.absent[np.ix_(trial.missing[:, j], parents)].any()


def _coding(j: int, variable: Variable, seen: np.ndarray) -> ColumnCoding:
    """Keep the levels that somebody has, sorted; or bring a number to a spread of about 3."""
    if variable.discrete:
        codes = np.flatnonzero(np.bincount(seen.astype(int))).tolist()
        if variable.kind != "ordinal":
            codes.sort(key=lambda code: _as_r_sorts(variable.levels[code]))
        return ColumnCoding(j, np.array(codes))
    size = np.abs(seen).max()
    spread, centre = (seen / size).std() * size, np.sort(seen)[len(seen) // 2]
    offset = centre if abs(centre) > _FAR * spread else 0.0
    return ColumnCoding(j, None, offset, 2.0 ** (np.floor(np.log2(spread)) - 1))


def _as_r_sorts(label: Label) -> tuple[float, str, str]:
    return (0, label.casefold(), label.swapcase()) if isinstance(label, str) else (label, "", "")


def _column(
    j: int, variable: Variable, cells: np.ndarray, coding: ColumnCoding, imputer: str
) -> PreparedColumn:
    levels, ordered = 0 if coding.codes is None else len(coding.codes), variable.kind == "ordinal"
    if levels > MAX_LEVELS:
        return PreparedColumn(j, cells, imputer=imputer and "pmm", predicts=ordered)
    if levels == 2 and imputer in ("polyreg", "polr"):
        imputer = "logreg"
    return PreparedColumn(j, cells, levels, ordered, imputer)


def _design_columns(column: PreparedColumn) -> list[PreparedColumn]:
    """A complete factor as the numbers that mice makes of it, so that each can be left out."""
    if not column.levels:
        return [column]
    design = contrasts(column.levels, column.ordered).T[:, column.cells.astype(int)]
    return [PreparedColumn(column.variable, cells) for cells in design]


def _level_scores(
    factor: PreparedColumn, target: PreparedColumn, index: int, absent: np.ndarray
) -> list[PreparedColumn]:
    """A large factor as the shrunken mean of the target among the others at a person's level."""
    known = ~np.isnan(factor.cells)
    learns = known & ~np.isnan(target.cells) & ~absent[:, target.variable]
    if not learns.any():
        return []
    level = np.where(known, factor.cells + 1, 0).astype(int)
    outcomes = [target.cells]
    if target.levels > 2 and not target.ordered:
        common = np.argsort(-np.bincount(target.cells[learns].astype(int)), kind="stable")
        outcomes = [target.cells == code for code in common[:-1][:_SCORES]]
    scores = []
    for outcome in outcomes:
        own = np.where(learns, outcome - outcome[learns].mean(), 0)
        others = np.bincount(level, learns)[level] - learns
        score = (np.bincount(level, own)[level] - own) / (others + _SHRINKAGE)
        scores.append(PreparedColumn(factor.variable, score / (score.std() or 1), only_for=index))
    return scores


def _about_large(factor: PreparedColumn) -> str:
    about = f"has over {MAX_LEVELS} levels, so it predicts a column by that column's mean per level"
    if factor.imputer:
        about += "; its own gaps are matched on the levels' sorted order, which may say little"
    return about
