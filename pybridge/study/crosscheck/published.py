"""An engine against the published R implementation, whose figures are in data/."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.missingness.mechanisms import Mechanism
from pybridge.study.crosscheck.checks import EXACT, SEPARATED, Check, by_term, largest, relative
from pybridge.study.design import Study, StudyScenario
from pybridge.study.parquet import KEYS
from pybridge.study.runner import run_study
from pybridge.study.store import Shard
from pybridge.study.summaries import StudyResults
from pybridge.synth.generator import Generator
from pybridge.synth.settings import Settings
from pybridge.trial.trial import Trial

# Some 300 means are compared at once, so 2 standard errors would raise a false alarm every time.
STANDARD_ERRORS = 4.0
_DATA = Path(__file__).parent / "data"


def published(name: str) -> pd.DataFrame:
    """The "sizes", "coefficients", "weights" or "scores" of the authors' script."""
    return pd.read_csv(_DATA / f"{name}.csv")


def masked(case: StudyScenario) -> Trial:
    """The one table of a published scenario."""
    return Mechanism(case.missingness, case.source.draw(0)).impose()


def check_fits(case: StudyScenario, engine: str) -> Iterator[Check]:
    """The sample sizes, and where they are known the coefficients and the weights' totals."""
    trial = masked(case)
    sizes = published("sizes").set_index("scenario").loc[case.name]
    seen = pd.DataFrame(~trial.missing, columns=trial.schema.names)
    counts = seen.assign(complete=seen.all(axis=1))[sizes.index].sum()
    yield largest((case.name, ""), "sample sizes", (counts - sizes).abs(), 0, "people")

    # The baseline's model plays no part in these fits, and the chain is the quicker.
    generator = Generator(trial, engine, Settings(baseline="chain", margins="raw"))
    for method, rows in _of(case, "coefficients"):
        theirs = by_term(rows)
        ours = by_term(generator.fit(method, 0).coefficients()).reindex(theirs.index)
        apart = pd.Series(relative(ours.to_numpy(), theirs.to_numpy()), theirs.index)
        yield largest((case.name, method), "coefficients", apart, EXACT)
    for method, rows in _of(case, "weights"):
        weights = generator.weights(method).reindex(columns=rows.stage)
        apart = pd.Series(relative(weights.sum().to_numpy(), rows.total.to_numpy()), rows.stage)
        apart[weights.count().to_numpy() != rows.people.to_numpy()] = np.inf
        yield largest((case.name, method), "weight totals", apart, SEPARATED)


def _of(case: StudyScenario, name: str) -> list[tuple[str, pd.DataFrame]]:
    table = published(name)
    return list(table[table.scenario == case.name].groupby("method", sort=False))


def check_scores(study: Study, cases: Sequence[StudyScenario], jobs: int | None) -> Iterator[Check]:
    """Run the scenarios whose mean scores are known, and compare those."""
    known = set(published("scores").scenario)
    if not (only := [case.name for case in cases if case.name in known]):
        return
    with tempfile.TemporaryDirectory() as folder:
        run_study(study, cases, Path(folder), only=only, shard=Shard(), jobs=jobs, scheduler=None)
        means = compare_means(StudyResults([Path(folder)]).summary())
    for (name, method, what), rows in means.groupby(["scenario", "method", "what"], sort=False):
        labels = rows.comparison + " " + rows.metric + " " + rows.variable
        apart = rows.apart.set_axis(labels)
        yield largest((name, method), what, apart, STANDARD_ERRORS, "standard errors")


def compare_means(summary: pd.DataFrame) -> pd.DataFrame:
    """The authors' means beside a study's, for the scenarios that it has.

    `z` is ours less theirs, in standard errors. `apart` is how far that is on the wrong side:
    where a slip of their script moves a score one way, ours may lie any distance the other way.
    """
    theirs = published("scores")
    table = theirs[theirs.scenario.isin(summary.scenario)].merge(
        summary, "left", list(KEYS), suffixes=("_published", "")
    )
    # A variable that is complete on either side gets no row of ours.
    complete = (table.metric == "missing_proportion") & (table.mean_published == 0)
    table = table[~(complete & table.n.isna())].copy()
    n, m = table.n, table.n_published
    pooled = ((n - 1) * table.sd.fillna(0) ** 2 + (m - 1) * table.sd_published**2) / (n + m - 2)
    change = table["mean"] - table.mean_published
    table["z"] = (change / np.sqrt(pooled * (1 / n + 1 / m))).mask(change == 0, 0)
    table["side"] = [_side(row) for row in table.itertuples()]
    wrong = np.where(table.side == 0, table.z.abs(), np.maximum(-table.side * table.z, 0))
    table["apart"] = np.where(table.z.isna() | (table.failed > 0), np.inf, wrong)
    table["what"] = np.where(table.side == 0, "mean scores", "mean scores with a slip")
    table.loc[table.script == "repaired", "what"] = "mean scores, script repaired"
    return table


def _side(row: Any) -> int:
    """1 where the script's slips lower its mean, -1 where they raise it, and otherwise 0."""
    if row.metric in ("contingency_score", "xgboost_complement", "knn_complement"):
        return 1  # the vine's margins; shares of all rows; bins; the KNN's unscaled columns
    if row.script == "repaired":
        return 0
    if row.variable == "all" and row.metric in ("spearman_score", "tvd_complement"):
        return 1  # the vine's margins; the Karnofsky labels
    if row.metric == "missing_proportion":
        if row.variable == "cens" and row.scenario.endswith("A") and row.mean_published > 0:
            return -1  # week 20 counted twice; a stray indicator
        if row.scenario == "6B" and row.method in ("cc_by_stage", "ipw_monotone"):
            return -1  # rows left blank for want of a Karnofsky level
    return 0
