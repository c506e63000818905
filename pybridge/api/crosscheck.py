"""The two engines side by side, or either against the published implementation."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd
from msgspec.structs import replace

from pybridge.api.impute import impute
from pybridge.api.imputed import Imputed
from pybridge.api.study import select_scenarios
from pybridge.base.arguments import checked
from pybridge.base.documents import from_options
from pybridge.base.errors import MethodError, refuse
from pybridge.base.notes import Note, distinct
from pybridge.base.progress import progress
from pybridge.base.resources import shipped
from pybridge.base.results import Result
from pybridge.base.seeds import settle
from pybridge.engines import get_engine
from pybridge.imputation.imputers import Imputers
from pybridge.study.crosscheck.between_engines import compare_engines, compare_imputations
from pybridge.study.crosscheck.checks import Check
from pybridge.study.crosscheck.plain_mice import compare_with_mice
from pybridge.study.crosscheck.published import check_fits, check_scores, masked
from pybridge.study.design import MOST_REPLICATES, Study, StudyScenario
from pybridge.study.kinds import read_study
from pybridge.study.kinds.generation import REAL
from pybridge.study.versions import versions
from pybridge.synth.settings import Settings
from pybridge.table.plain_table import PlainTable
from pybridge.trial.trial import Trial

_NAMED = ("pybridge", "numpy", "scipy", "R", "mice", "survival")  # whose versions are printed
_ON_A_USERS_TRIAL = (
    "calibrated",
    "aipw",
    "mi",
    "ipw_indicator",
    "ipw_force_monotone",
    "ipw_monotone",
    "cc_by_stage",
    "cc_all_stage",
)


class Crosscheck(Result):
    """What `crosscheck` and `crosscheck_published` return: each comparison's largest difference.

    Attributes
    ----------
    agrees : bool
        Whether every difference is within its limit.
    versions : dict
        Of the software that was compared.
    notes : tuple
        What could not be compared, and why.

    Examples
    --------
    >>> pybridge.crosscheck_published(only="1A", replicates=0).agrees
    True
    """

    def __init__(self, subject: str, engine: str, found: Iterable[Check | Note]) -> None:
        found = list(found)
        self.subject = subject
        self.versions = {name: v for name, v in versions(engine).items() if name in _NAMED}
        self.checks = [item for item in found if isinstance(item, Check)]
        self.notes = distinct(item for item in found if isinstance(item, Note))
        if not self.checks:
            raise MethodError("\n  ".join(["There is nothing to compare.", *map(str, self.notes)]))
        self.agrees = all(check.agrees for check in self.checks)

    def headline(self) -> str:
        differing = sum(not check.agrees for check in self.checks)
        verdict = f"{differing} of {len(self.checks)} checks DIFFER"
        software = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        verdict = verdict if differing else f"All {len(self.checks)} checks agree"
        return f"{self.subject}\n{software}\n{verdict}"

    def to_frame(self) -> pd.DataFrame:
        """Every check.

        Returns
        -------
        pandas.DataFrame
            A row per scenario, method and quantity, with its largest `difference`, the `limit`,
            their `unit`, and whether it `agrees`.

        Examples
        --------
        >>> found = pybridge.crosscheck_published(only="1A", replicates=0)
        >>> bool(found.to_frame().agrees.all())
        True
        """
        return pd.DataFrame(self.checks).assign(agrees=[check.agrees for check in self.checks])

    def summary(self) -> pd.DataFrame:
        """The checks that differ, or else the largest difference of each kind.

        Returns
        -------
        pandas.DataFrame
            With the columns of `to_frame`, but for `agrees`.

        Examples
        --------
        >>> found = pybridge.crosscheck_published(only="1A", replicates=0)
        >>> found.summary().what.iloc[0]
        'sample sizes'
        """
        table = self.to_frame()
        if self.agrees:
            kinds = table.groupby("what", sort=False)
            totals = kinds["values"].transform("sum")
            table = table.assign(values=totals).loc[kinds.difference.idxmax()]
            table.loc[table.difference == 0, ["scenario", "method"]] = ""
        else:
            table = table[~table.agrees]
        return table[
            ["what", "values", "difference", "limit", "unit", "scenario", "method", "where"]
        ]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"agrees": self.agrees, "versions": self.versions}


@checked
def crosscheck(
    trial: Trial | pd.DataFrame | PlainTable | None = None,
    *,
    only: str | Sequence[str] | None = None,
    seed: int | None = None,
    m: int = 5,
    iterations: int | None = None,
    imputers: Imputers = None,
    plain: bool = False,
) -> Crosscheck:
    """Compare the Python engine with R: imputations, weights, coefficients and synthetic cells.

    The imputations are also compared with those of a plain `mice()` call.

    Parameters
    ----------
    trial : Trial or DataFrame, optional
        By default, the twelve published scenarios of ACTG 175. Of a DataFrame, only the imputations
        are compared.
    only : str or list of str, optional
        Some of those scenarios, such as "1A". Not with a trial.
    seed : int, optional
        Both engines get it. By default one is drawn.
    m, iterations : int
        The number of imputations, and of passes over the incomplete columns. Those are by
        default 10, or for a DataFrame 5.
    imputers : str or dict, optional
        As in `impute`, but by mice's names only.
    plain : bool, default False
        Compare `impute(plain=True)` with mice, in place of the default imputation.

    Returns
    -------
    Crosscheck

    Examples
    --------
    This needs R, with mice.

    >>> pybridge.crosscheck(only="1A", m=2, seed=1).agrees
    True
    """
    get_engine("r")
    seed, found = settle(seed), list[Check | Note]()
    subject = f"The Python engine against R, with seed {seed}"
    refuse(
        ["`only` names published scenarios. Leave it out with a trial."]
        * bool(only and trial is not None)
    )

    def imputed(source: Any, engine: str, m: int) -> Imputed:
        return impute(
            source,
            m=m,
            iterations=iterations,
            imputers=imputers,
            plain=plain,
            engine=engine,
            seed=seed,
        )

    def against_mice(name: str, source: Any) -> Iterator[Check | Note]:
        ours = imputed(source, "python", m)
        shown = dataclasses.replace(ours.imputations, notes=ours.notes)
        return compare_with_mice(name, ours.plan, shown, ours.iterations, seed)

    if trial is not None and not isinstance(trial, Trial):
        found += compare_imputations("table", lambda *run: imputed(trial, *run).imputations, m)
        return Crosscheck(subject, "r", [*found, *against_mice("table", trial)])
    # The baseline's model is the same code on both engines, and the chain is the quicker.
    settings = from_options(
        Settings, "crosscheck", baseline="chain", m=m, iterations=iterations, imputers=imputers
    )
    if trial is None:
        cases, settings = _published_study(only)[1], replace(settings, margins="raw")
        tables = [(c.name, masked(c), [m for m in c.methods if m != REAL]) for c in cases]
    else:
        tables = [("trial", trial, list(_ON_A_USERS_TRIAL))]
    with progress("Comparing", len(tables)) as advance:
        for name, table, methods in tables:
            found += compare_engines(name, table, methods, settings, seed)
            found += against_mice(name, table)
            advance(1)
    return Crosscheck(subject, "r", found)


@checked
def crosscheck_published(
    engine: str = "python",
    *,
    only: str | Sequence[str] | None = None,
    replicates: int = 10,
    seed: int | None = None,
    jobs: int | None = None,
) -> Crosscheck:
    """Compare an engine with the figures of Petrakos, Moodie and Savy's own script.

    Parameters
    ----------
    engine : {"python", "r"}, default "python"
    only : str or list of str, optional
        Some of the twelve scenarios, such as "1A".
    replicates : int, default 10
        For the mean scores. With 0, only sample sizes, coefficients and weights are compared.
    seed : int, optional
        By default the published study's.
    jobs : int, optional
        The processes that run the replicates.

    Returns
    -------
    Crosscheck

    Examples
    --------
    >>> pybridge.crosscheck_published(only="1A", replicates=0).agrees
    True
    """
    if not 0 <= replicates <= MOST_REPLICATES:
        refuse([f"Replicates must be from 0 to {MOST_REPLICATES:,}, not {replicates}."])
    engine = get_engine(engine).name
    study, cases = _published_study(only)
    seed = settle(study.seed if seed is None else seed)
    found: list[Check | Note] = [check for case in cases for check in check_fits(case, engine)]
    if replicates:
        study = replace(study, engine=engine, replicates=replicates, seed=seed)
        found += check_scores(study, cases, jobs)
    else:
        found.append(Note("crosscheck", "", "mean scores were not compared"))
    subject = f"The {engine.title()} engine against the published implementation"
    return Crosscheck(subject, engine, found)


def _published_study(only: str | Sequence[str] | None) -> tuple[Study, list[StudyScenario]]:
    study, cases = read_study(shipped("scenarios") / "actg175")
    names = select_scenarios(only, [case.name for case in cases])
    return study, [case for case in cases if case.name in names]
