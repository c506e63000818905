"""The page that checks an imputation."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pybridge.base.notes import Note
from pybridge.base.words import counted, some
from pybridge.imputation.checks import ImputedVariable
from pybridge.imputation.convergence import FEWEST_ITERATIONS, STEP
from pybridge.report import imputation_figures as figures
from pybridge.report.imputation_figures import MOST_CHAINS
from pybridge.report.page import Block, Callout, Folded, Page, Picture, Section, TableBlock

MOST_VARIABLES = 24  # that are drawn
_MOST_PATTERNS, _MOST_COLUMNS = 25, 40
_REAL = Callout(
    "This page holds real values",
    "caution",
    "It shows single people's values, rare labels and small counts. Keep it with the data, and "
    "share it only with those who may see them.",
)
_HEADINGS = {
    "variable": "Variable",
    "imputed": "Imputed values",
    "r_hat_mean": "R-hat of the mean",
    "r_hat_variance": "R-hat of the variance",
    "autocorrelation": "Autocorrelation",
    "mixed": "Verdict",
}


def unmixed(convergence: pd.DataFrame) -> list[str]:
    """The variables whose chains have not mixed."""
    return convergence.variable[convergence.mixed.eq(False).fillna(False)].tolist()


def verdict(convergence: pd.DataFrame) -> Callout:
    """Whether the chains have mixed, and what to do if not."""
    if names := unmixed(convergence):
        return Callout(
            f"The chains of {some(names, 6)} have not mixed",
            "bad",
            "Their imputations still depend on the random start. Use several times as many "
            "iterations. If that fails, look for columns that determine each other, such as a "
            "total and its parts, and take one out of the others' predictors.",
        )
    if convergence.mixed.isna().all():
        text = f"It takes {FEWEST_ITERATIONS} iterations or more, and imputed values that vary."
        return Callout("Convergence was not checked", "plain", text)
    return Callout(
        "No sign that the chains have failed to mix",
        "good",
        "Chain means can miss a slow drift in a correlation. For a final analysis, check that more "
        "iterations give the same estimates.",
    )


def imputation_page(
    subtitle: str,
    convergence: pd.DataFrame,
    moments: Mapping[str, np.ndarray],
    variables: Sequence[ImputedVariable],
    patterns: pd.DataFrame,
    flux: pd.DataFrame,
    notes: Sequence[Note],
) -> Page:
    """The whole page. `moments` and `variables` hold what is drawn."""
    more = ""
    if len(convergence) > len(variables):
        more = (
            f" Of {len(convergence):,} variables, those not mixed and those with most imputed "
            "values are drawn."
        )
    sections = [
        Section("Summary", [verdict(convergence), _REAL]),
        Section("Convergence", _convergence(convergence, moments, more)),
        Section("Observed and imputed", _distributions(variables, more)),
        Section("Missing-data pattern", _patterns(patterns)),
        Section("Influx and outflux", _flux(flux)),
    ]
    return Page("Imputation check", subtitle, sections, [n for n in notes if n.step != STEP])


def _convergence(table: pd.DataFrame, moments: Mapping[str, np.ndarray], more: str) -> list[Block]:
    if not moments:
        return []
    names = unmixed(table)
    shown = table.assign(mixed=table.mixed.map({True: "no warning", False: "not mixed"}))
    return [
        Picture(
            "traces",
            f"The mean and SD of the imputed values, a line per chain ({MOST_CHAINS} at most). "
            "Mixed chains cross each other freely and have no trend. A factor counts by its codes."
            + more,
            lambda: figures.traces(moments, names),
        ),
        TableBlock(
            shown.rename(columns=_HEADINGS),
            "R-hat nears 1 in long mixed chains, but is noisy in short ones, where 1.3 is common. "
            "So the verdict rests on a test of the autocorrelation of the means.",
            digits=2,
            marked=np.flatnonzero(table.variable.isin(names)).tolist(),
        ),
    ]


def _distributions(variables: Sequence[ImputedVariable], more: str) -> list[Block]:
    caption = (
        f"Observed values, and those imputed in each table ({MOST_CHAINS} at most). They may "
        "rightly differ if values are missing at random. Look for impossible values, and for "
        "differences that the other columns cannot explain." + more
    )
    picture = Picture("distributions", caption, lambda: figures.distributions(variables))
    return [picture] if variables else []


def _patterns(table: pd.DataFrame) -> list[Block]:
    counts = table.index.to_numpy()
    common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_PATTERNS])
    shown, complete = table.iloc[common, -_MOST_COLUMNS:], counts[table.all(axis=1)].sum()
    caption = (
        f"{counted(len(table), 'pattern')} of missing values. {complete:,} of {counts.sum():,} "
        "rows are complete."
    )
    if len(shown) < len(table):
        caption += f" The {len(shown)} commonest are drawn, with {counts[common].sum():,} rows."
    if table.shape[1] > _MOST_COLUMNS:
        caption += f" Only the {_MOST_COLUMNS} least complete variables are drawn."
    return [Picture("patterns", caption, lambda: figures.patterns(shown))]


def _flux(table: pd.DataFrame) -> list[Block]:
    caption = (
        "Influx is how well a variable's missing values are connected to others' observed ones. "
        "Outflux is how well its observed values are connected to others' missing ones: a "
        "variable with little of it is of little use as a predictor."
    )
    names = {
        "variable": "Variable",
        "pobs": "Share observed",
        "influx": "Influx",
        "outflux": "Outflux",
    }
    numbers = TableBlock(table.reset_index()[list(names)].rename(columns=names), digits=2)
    return [Picture("flux", caption, lambda: figures.flux(table)), Folded("The numbers", [numbers])]
