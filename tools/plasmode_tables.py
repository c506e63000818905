"""Refresh the tables of docs/validation/plasmode.md from a run of the plasmode study.

Usage: plasmode_tables.py RESULTS

The tables rest on whichever scenarios the run has. The prose is left alone, so check it.
"""

import sys
from pathlib import Path

import pandas as pd
from pages import VALIDATION, extent, markdown, refresh

import pybridge

PAGE = VALIDATION / "plasmode.md"
AUXILIARY = "+auxiliary"
PUBLISHED = {
    "mi_rf": "best",
    "mi": "second",
    "missforest": "behind multiple imputation",
    "ipw": "worst: as biased as complete cases, with more variance",
}


def number(value: float) -> str:
    return f"{value:.3f}".replace("-", "−")


def ranking(rows: pd.DataFrame) -> str:
    means = rows.groupby("method")[["rmse", "bias", "coverage"]].mean().sort_values("rmse")
    lines = [
        (f"`{name}`", number(rmse), number(bias), f"{coverage:.0%}", PUBLISHED.get(name, ""))
        for name, rmse, bias, coverage in means.itertuples()
    ]
    table = markdown(["Method", "RMSE", "Bias", "Coverage", "Published, by RMSE"], lines)
    return (
        f"{table}\n\nIn one scenario, Monte Carlo errors are at most {rows.bias_mcse.max():.3f} "
        f"for a bias and {rows.rmse_mcse.max():.3f} for an RMSE."
    )


def rmse_by(rows: pd.DataFrame, factor: pd.Series) -> str:
    order = rows.groupby("method").rmse.mean().sort_values().index
    means = rows.groupby(["method", factor]).rmse.mean().unstack().loc[order]
    lines = [(f"`{name}`", *map(number, row)) for name, *row in means.itertuples()]
    return markdown(["Method", *means.columns], lines)


def main(folder: str, page: Path = PAGE) -> None:
    report = pybridge.report_study(folder)
    rows = report.performance()
    rows = rows[~(rows.method.astype(str) + AUXILIARY).isin(rows.method)]
    rows = rows.assign(method=rows.method.str.removesuffix(AUXILIARY))
    modified = rows.scenario.str.endswith("-modified")
    plain, effects = rows[~modified], modified.map({False: "Constant", True: "Modified"})
    tables = {
        "run": f"The tables are from {extent(report)}.",
        "ranking": ranking(plain),
        "mechanisms": rmse_by(plain, plain.mechanism),
        "rates": rmse_by(plain, plain.rate.map("{:.0%}".format)),
        "modification": rmse_by(rows, effects),
    }
    refresh(page, tables)


if __name__ == "__main__":
    main(sys.argv[1])
