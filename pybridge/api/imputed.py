"""`Imputed`: the result of multiple imputation, as mice's `mids`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.api.imputed_analysis import ImputedAnalysis
from pybridge.base.arguments import checked
from pybridge.base.errors import InputError
from pybridge.base.notes import Note, distinct
from pybridge.base.resources import require_memory
from pybridge.base.results import Result, records
from pybridge.base.seeds import derive, settle
from pybridge.base.words import counted
from pybridge.engines import get_engine
from pybridge.imputation.chained_equations import Imputations, check_counts, default_m
from pybridge.imputation.checks import means_table
from pybridge.imputation.convergence import mixing_notes
from pybridge.imputation.plan import ImputationPlan
from pybridge.table.formats import is_text
from pybridge.table.plain_table import PlainTable
from pybridge.trial.files import write_table
from pybridge.trial.trial import Trial

MICE_TABLES = 5
_NUMBER, _ROW = ".imp", ".id"
_CELL_BYTES = 32  # the values, the tables, their stack, and a writer's copy


@dataclass(repr=False, eq=False)
class Imputed(ImputedAnalysis, Result):
    """The m completed tables that `impute` returns. They hold the real people and their ids.

    Attributes
    ----------
    m, iterations, seed : int
        The settings that were used, with the defaults filled in.
    engine : str
        "python" or "r".
    notes : tuple
        What was decided for you, such as a predictor that was left out.

    Examples
    --------
    >>> imputed = pybridge.impute(pybridge.data("actg175"), m=2, iterations=2, seed=1)
    >>> imputed.m, imputed.engine
    (2, 'python')
    """

    source: Trial | PlainTable
    imputations: Imputations
    engine: str
    iterations: int
    seed: int
    plan: ImputationPlan
    parts: Sequence[Imputations]  # by group, as the engine left them; none for new rows
    resumed: tuple[int, ...] = ()  # the iterations that each `resume` added

    def __post_init__(self) -> None:
        self.m = self.imputations.m

    @cached_property
    def notes(self) -> tuple[Note, ...]:  # type: ignore[override]
        """What was decided for you, and the found rules that imputed rows break."""
        read = self.source.table.notes if isinstance(self.source, PlainTable) else ()
        drawn = (*self.imputations.notes, *self.plan.rule_warnings(self.imputations))
        return distinct((*mixing_notes(self.chain_means), *read, *drawn))

    @property
    def trial(self) -> Trial | None:
        """The trial that was imputed, or None for a table with no spec."""
        return self.source if isinstance(self.source, Trial) else None

    @property
    def original(self) -> pd.DataFrame:
        """The table as it was given, with its missing values; mice's `imp$data`."""
        return self.source.to_frame()

    @property
    def where(self) -> pd.DataFrame:
        """Which cells of `original` were imputed; mice's `imp$where`."""
        values = self.imputations.table(0)
        shown = self.source.to_frame(values)
        if isinstance(self.source, PlainTable):
            return pd.DataFrame(self.imputations.imputed, shown.index, shown.columns, copy=True)
        hidden = self.source.to_frame(np.where(self.imputations.imputed, np.nan, values))
        return shown.notna() & hidden.reindex_like(shown).isna()

    @checked
    def table(self, number: int) -> pd.DataFrame:
        """One completed table, as mice's `complete(imp, number)`.

        Parameters
        ----------
        number : int
            From 1 to m.

        Returns
        -------
        pandas.DataFrame
            With the shape, index and row order of your table.

        Examples
        --------
        >>> imputed = pybridge.impute(pybridge.data("actg175"), m=2, iterations=2, seed=1)
        >>> bool(imputed.table(1).cd496.isna().any())
        False
        """
        if number not in range(1, self.m + 1):
            raise InputError(f"The tables are numbered from 1 to {self.m}, not {number!r}.")
        return self.source.to_frame(self.imputations.table(number - 1))

    @checked
    def to_frame(self, include_original: bool = False) -> pd.DataFrame:
        """All the completed tables, stacked, as mice's `complete(imp, "long")`.

        Parameters
        ----------
        include_original : bool, default False
            Put the incomplete table first, as number 0, and number the rows in `.id`. This is what
            mice's `as.mids` reads.

        Returns
        -------
        pandas.DataFrame
            Each table repeats your index, and has its number in the column `.imp`.

        Examples
        --------
        >>> imputed = pybridge.impute(pybridge.data("actg175"), m=2, iterations=2, seed=1)
        >>> imputed.to_frame()[".imp"].unique().tolist()
        [1, 2]
        """
        check_stack(self.source, self.m)
        tables = [self.imputations.table(i) for i in range(self.m)]
        numbers = np.arange(0 if include_original else 1, self.m + 1)
        if isinstance(self.source, PlainTable):
            stacked = self.source.stacked([self.source.table.values] * include_original + tables)
            sizes = [len(self.source)] * len(numbers)
        else:
            frames = [
                self.source.to_frame(values)
                for values in [self.source.values] * include_original + tables
            ]
            stacked, sizes = pd.concat(frames), [len(frame) for frame in frames]
            stacked.attrs = frames[-1].attrs
        added = (_NUMBER, _ROW) if include_original else (_NUMBER,)
        if taken := [name for name in added if name in stacked]:
            raise InputError(f"The table already has a column {taken[0]!r}. Rename it.")
        if include_original:
            stacked.insert(0, _ROW, np.concatenate([np.arange(size) + 1 for size in sizes]))
        stacked.insert(0, _NUMBER, np.repeat(numbers, sizes))
        return stacked

    @checked
    def save(self, path: str | Path, include_original: bool = False) -> None:
        """Write the stacked tables of `to_frame`.

        Parameters
        ----------
        path : str or Path
            Its suffix names the format. It cannot be a file that the table was read from.
        include_original : bool, default False
            As in `to_frame`. A text file then has NA for a missing label, as R needs it.

        Examples
        --------
        >>> imputed = pybridge.impute(pybridge.data("actg175"), m=2, iterations=2, seed=1)
        >>> imputed.save("completed.csv")
        """
        stacked = self.to_frame(include_original)
        if include_original and is_text(Path(path)):
            for k, (_, cells) in enumerate(stacked.items()):
                if cells.dtype.kind not in "iufM" and cells.hasnans:
                    stacked.isetitem(k, cells.astype("string").fillna("NA"))
        write_table(stacked, path, self.source.sources)

    @checked
    def resume(self, iterations: int = 1) -> "Imputed":
        """Run the chains for longer, as mice's `mice.mids`.

        Parameters
        ----------
        iterations : int, default 1
            The further passes over the incomplete columns.

        Returns
        -------
        Imputed
            A new result. Without `by`, it equals one run of all the iterations.

        Examples
        --------
        >>> imputed = pybridge.impute(pybridge.data("actg175"), m=2, iterations=2, seed=1)
        >>> imputed.resume(3).iterations
        5
        """
        self._require_chains()
        parts = self.plan.run(get_engine(self.engine), self.m, iterations, self.seed, self.parts)
        total, resumed = self.iterations + iterations, (*self.resumed, iterations)
        joined = self.plan.joined(parts)
        return replace(self, imputations=joined, iterations=total, parts=parts, resumed=resumed)

    @checked
    def impute_new(self, frame: pd.DataFrame, seed: int | None = None) -> "Imputed":
        """Impute other rows by this run's models, which those rows do not change.

        Each chain gives one model per column, fitted to its completed table when first needed. A
        column that was complete may have missing values here. A row's values depend on its own
        cells and the seed alone, so equal rows get equal values.

        Parameters
        ----------
        frame : DataFrame
            With the columns of the DataFrame that was imputed, and no new level.
        seed : int, optional
            By default it follows from this run's seed.

        Returns
        -------
        Imputed
            The m completed tables of the new rows.

        Examples
        --------
        >>> frame = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6], "y": [2.5, None, 2.0, 5.5, None, 4.0]})
        >>> new = pd.DataFrame({"x": [3], "y": [None]})
        >>> pybridge.impute(frame, imputers="mean", seed=1).impute_new(new).table(1).y.tolist()
        [3.5]
        """
        self._require_chains()
        if not isinstance(self.source, PlainTable) or self.plan.controls.r_methods:
            raise InputError("New rows need a run on a DataFrame, with imputers that Python has.")
        new = self.source.like(frame)
        seed = derive(self.seed, "new rows") if seed is None else settle(seed)
        found = self.plan.impute_new(self.parts, new.table, self.iterations, (self.seed, seed))
        return Imputed(new, found, "python", self.iterations, seed, self.plan, ())

    def r_script(self) -> str:
        """The plain R that gives the same tables, with mice alone.

        Returns
        -------
        str
            It holds the real table, unless that came from a CSV file that R reads alike.

        Examples
        --------
        >>> frame = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6], "y": [2.5, None, 2.0, 5.5, None, 4.0]})
        >>> 'method["y"] <- "pmm"' in pybridge.impute(frame, seed=1).r_script()
        True
        """
        from pybridge.imputation.r_script import r_script

        self._require_chains()
        runs = (self.iterations - sum(self.resumed), *self.resumed)
        file = self.source.csv if isinstance(self.source, PlainTable) else None
        return r_script(self.plan, self.imputations, runs, self.seed, file)

    def _require_chains(self) -> None:
        if not self.parts:
            raise InputError("These are new rows. Go on from the result that `impute` returned.")

    def headline(self) -> str:
        data, rows = self.imputations.data, "people" if isinstance(self.source, Trial) else "rows"
        return (
            f"{counted(self.m, 'completed table')} of {len(data):,} {rows}, with "
            f"{self.imputations.imputed.sum():,} gaps filled ({self.engine} engine, "
            f"{self.iterations} iterations, seed {self.seed})"
        )

    def summary(self) -> pd.DataFrame:
        """The imputed values beside the observed ones.

        Returns
        -------
        pandas.DataFrame
            Per incomplete variable: its missing values (`gaps`), its imputer, and for a number the
            observed and the imputed mean.

        Examples
        --------
        >>> imputed = pybridge.impute(pybridge.data("actg175"), m=2, iterations=2, seed=1)
        >>> imputed.summary().set_index("variable").imputer["cd496"]
        'pmm'
        """
        return self._means.copy()

    @cached_property
    def _means(self) -> pd.DataFrame:
        return means_table(self.imputations, rounded=self.trial is not None)

    def to_dict(self) -> dict[str, Any]:
        """The settings and the summary, without anybody's record."""
        settings = {key: getattr(self, key) for key in ("m", "iterations", "seed", "engine")}
        table = records(self.summary())
        return {"headline": self.headline(), **settings, "table": table, "notes": self.notes}


def check_stack(source: Trial | PlainTable, m: int | None) -> None:
    """Refuse m stacked tables that the memory could not hold and write."""
    if m is None:
        m = default_m(source.table) if isinstance(source, Trial) else MICE_TABLES
    check_counts(m=m)
    rows, width = source.table.values.shape
    if isinstance(source, Trial):
        layout = source.schema.layout
        rows, width = rows * (len(layout.long.schedule) if layout.long else 1), len(layout.columns)
    require_memory(
        _CELL_BYTES * m * rows * (width + 2),  # with `.imp` and the index
        f"Stacking {m:,} tables of {rows:,} rows",
        "Use a smaller m, or in Python take one table at a time with `table(number)`.",
    )
