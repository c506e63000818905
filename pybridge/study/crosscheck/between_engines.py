"""The Python engine against the R engine, on one trial and one seed."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.errors import MethodError
from pybridge.base.notes import Note
from pybridge.engines import get_engine
from pybridge.imputation.chained_equations import Imputations, default_m
from pybridge.imputation.imputers import BUNDLED_IMPUTERS
from pybridge.missingness.trial_imputation import impute_trial
from pybridge.regression.regressor import SEPARATION
from pybridge.study.crosscheck.checks import EXACT, SEPARATED, Check, by_term, largest, relative
from pybridge.synth.generator import Generator
from pybridge.synth.model import Model
from pybridge.synth.settings import Settings
from pybridge.trial.trial import Trial

_ENGINES = ("python", "r")
_EXACT_IMPUTERS = {
    "constant",
    "computed",
    *(imputer.name for imputer in BUNDLED_IMPUTERS if imputer.exact),
}
_INFINITE = 8  # in log odds: a factor of 3,000
_TABLES = 20  # at least, to compare distributions
_FALSE_ALARM = 1e-3  # the probability, over all of a trial's statistics, that equal imputers differ


def compare_engines(
    name: str, trial: Trial, methods: Sequence[str], settings: Settings, seed: int
) -> Iterator[Check | Note]:
    """Imputations, then each method's weights, coefficients and synthetic cells."""
    exact = True
    if trial.missing.any():

        def impute(engine: str, m: int) -> Imputations:
            return _impute(trial, engine, replace(settings, m=m), seed)

        for check in compare_imputations(name, impute, settings.m or default_m(trial.table)):
            exact = check.unit == "relative"
            yield check

    generators = [Generator(trial, engine, settings) for engine in _ENGINES]
    for method in methods:
        ours, theirs = (_fit(generator, method, seed) for generator in generators)
        if isinstance(ours, str) and isinstance(theirs, str):
            yield Note(name, method, f"not compared, as neither engine can fit it: {ours}")
        elif isinstance(ours, str) or isinstance(theirs, str):
            cause = f"Python: {ours}" if isinstance(ours, str) else f"R: {theirs}"
            yield Check(name, method, "fits", 1, np.inf, 0, "relative", cause)
        elif not exact and ours.fitted.seed is not None:
            yield Note(name, method, "not compared: its imputations agree only in distribution")
        else:
            yield from _compare_weights((name, method), generators, seed)
            yield from _compare_models((name, method), ours, theirs, len(trial), seed)


def compare_imputations(
    name: str, impute: Callable[[str, int], Imputations], m: int
) -> Iterator[Check]:
    """`impute(engine, m)` on both engines: cell for cell, or in distribution if it uses trees."""
    first = impute("python", m)
    if not set(first.imputers.values()) <= _EXACT_IMPUTERS:
        yield _compare_distributions(name, *(impute(e, max(m, _TABLES)) for e in _ENGINES))
    elif first.cells:  # or else every missing value is computed, and no engine runs
        yield _compare_cells(name, first, impute("r", m))


def _impute(trial: Trial, engine: str, settings: Settings, seed: int) -> Imputations:
    options = {"m": settings.m, "iterations": settings.iterations, "imputers": settings.imputers}
    return impute_trial(trial, get_engine(engine), seed=seed, **options)


def _fit(generator: Generator, method: str, seed: int) -> Model | str:
    try:
        return generator.fit(method, seed)
    except MethodError as error:
        return str(error)


def _cells(ours: np.ndarray, theirs: np.ndarray, name: str) -> pd.Series:
    """The differences in one variable's cells. One near zero is judged by the typical size."""
    held = np.abs(theirs[~np.isnan(theirs)])
    apart = relative(ours, theirs, held.mean() if len(held) else 0).ravel()
    return pd.Series(apart, pd.CategoricalIndex([name]).repeat(len(apart)))


def _compare_cells(name: str, ours: Imputations, theirs: Imputations) -> Check:
    names = ours.data.names
    apart = [_cells(cells, theirs.cells[j], names[j]) for j, cells in ours.cells.items()]
    return largest((name, ""), "imputations", pd.concat(apart), EXACT)


def _compare_distributions(name: str, ours: Imputations, theirs: Imputations) -> Check:
    """Welch's statistic, over the tables, for the share of imputed cells up to each cut."""
    from scipy.special import stdtrit

    apart = {}
    for j, cells in ours.cells.items():
        variable = ours.data.columns[j]
        both = np.array([cells, theirs.cells[j]])  # (engines, tables, cells)
        if variable.discrete:
            marked = [both == code for code in range(len(variable.levels))]
        else:
            marked = [both <= cut for cut in np.quantile(both, [0.1, 0.25, 0.5, 0.75, 0.9])]
        for k, shares in enumerate(np.mean(marked, axis=3)):
            difference = abs(shares[0].mean() - shares[1].mean())
            # No less than the error of one cell in all the tables, for a share that never varies.
            error = max(np.sqrt(shares.var(axis=1, ddof=1).sum() / ours.m), 1 / cells.size)
            apart[f"{variable.name}, share {k + 1}"] = difference / error
    limit = float(stdtrit(ours.m - 1, 1 - _FALSE_ALARM / 2 / len(apart)))
    what = "imputations, in distribution"
    return largest((name, ""), what, pd.Series(apart), limit, "standard errors")


def _compare_weights(
    cell: tuple[str, str], generators: Sequence[Generator], seed: int
) -> Iterator[Check]:
    ours, theirs = (generator.weights(cell[1], seed) for generator in generators)
    ours, theirs = ours.align(theirs)
    if ours.size:
        apart = pd.DataFrame(relative(ours.to_numpy(), theirs.to_numpy()), columns=ours.columns)
        used = (ours.notna() | theirs.notna()).to_numpy().ravel()
        yield largest(cell, "weights", apart.stack().droplevel(0)[used], SEPARATED)


def _compare_models(
    cell: tuple[str, str], ours: Model, theirs: Model, rows: int, seed: int
) -> Iterator[Check | Note]:
    first, second = by_term(ours.coefficients()).align(by_term(theirs.coefficients()))
    apart = pd.Series(relative(first.to_numpy(float), second.to_numpy(float)), first.index)
    noise = apart.index.isin(_infinite(ours) & _infinite(theirs)) & (apart > EXACT)
    for fit, count in Counter(label.partition(": ")[0] for label in apart.index[noise]).items():
        yield Note(cell[0], fit, f"{count} terms have no finite estimate, and are not compared")
    if not noise.all():
        yield largest(cell, "coefficients", apart[~noise], EXACT)
    draws = [model.draw(rows, seed) for model in (ours, theirs)]
    a, b = (np.vstack([draw.complete.values, draw.observed.values]) for draw in draws)
    cells = [_cells(a[:, j], b[:, j], name) for j, name in enumerate(ours.schema.names)]
    yield largest(cell, "synthetic cells", pd.concat(cells), EXACT)


def _infinite(model: Model) -> set[str]:
    """The terms of separated fits that have run off to infinity.

    Where the iterations leave those is rounding noise, in R too. What such a fit predicts is still
    compared, in the weights and the cells.
    """
    table = model.coefficients()
    if table.empty:  # as with a baseline alone
        return set()
    separated = (note for note in model.notes if note.kind == SEPARATION)
    fits = tuple(f"{note.step}_{note.column}" for note in separated)
    far = table.model.str.startswith(fits) & (table.estimate.abs() > _INFINITE)
    # A category's levels run off together, with the intercept, if its reference level is to blame.
    far = far.groupby([table.model, table.term.str.partition("=")[0]]).transform("any")
    intercepts = (table.term == "intercept") & table.model.isin(table.model[far])
    return set(by_term(table[far | intercepts]).index)
