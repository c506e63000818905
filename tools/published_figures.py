"""Refresh the figures and tables of docs/validation/published-study.md from a run of the study.

Usage: published_figures.py RESULTS [VARIANTS]

VARIANTS is a run of actg175/variants. Without it, that table stays as it is.

Each table replaces what stands between `<!-- name -->` and `<!-- end -->`. The prose is left
alone, so read it against the new tables.
"""

import sys
from functools import partial

import pandas as pd
from pages import VALIDATION, extent, markdown, refresh

import pybridge
from pybridge.report.study.figures import select
from pybridge.report.study.generation import DETECTORS, SIMILARITY, across_scenarios, main_scores
from pybridge.report.study.tables import with_error
from pybridge.report.style import render
from pybridge.study.crosscheck.published import STANDARD_ERRORS, compare_means

PAGE = VALIDATION / "published-study.md"
CC, IPW = ["cc_all_stage", "cc_by_stage"], ["ipw_indicator", "ipw_monotone"]
COMPLETE = {"cd420": "ks_complement", "cd496": "ks_complement", "cens": "tvd_complement"}


def wide(rows: pd.DataFrame) -> pd.DataFrame:
    """Means by scenario and method. "ipw" is whichever of the two main weighted methods ran."""
    rows = rows.assign(method=rows.method.replace(IPW, "ipw"))
    return rows.pivot(index="scenario", columns="method", values="mean")


def where(holds: pd.Series) -> str:
    """In how many scenarios something holds, naming the fewer of those that do and do not."""
    text, yes, no = f"{holds.sum()} of {len(holds)}", holds.index[holds], holds.index[~holds]
    if holds.all() or not holds.any():
        return text
    return f"{text} (not {', '.join(no)})" if len(no) < len(yes) else f"{text} ({', '.join(yes)})"


def similarity(measures: dict[str, pd.DataFrame]) -> dict[str, str]:
    worst, better = [], []
    for label, rows in measures.items():
        means = wide(rows)
        behind = means.drop(columns=CC[0]).min(axis=1) - means[CC[0]]
        closest = ", ".join(sorted(behind.nsmallest(2).index))
        worst.append((label, where(behind > 0), closest))
        lead = means[["ipw", "mi"]].min(axis=1) - means[CC].max(axis=1)
        by_share = [lead[lead.index.str[0].isin(list(ids))].mean() for ids in ("3", "15", "46")]
        better.append((label, where(lead > 0), *(f"{mean:+.3f}" for mean in by_share)))
    leads = ["Lead under MAR, 10% missing", "25%", "50%"]
    return {
        "worst": markdown(["Score", "`cc_all_stage` is lowest in", "Least behind in"], worst),
        "better": markdown(["Score", "IPW and `mi` beat both in", *leads], better),
    }


def by_scenario(means: pd.DataFrame, columns: dict[str, str]) -> list[list[str]]:
    shown = means[list(columns)].map(lambda value: "" if pd.isna(value) else f"{value:.3f}")
    return [[name, *row] for name, row in zip(shown.index, shown.to_numpy(), strict=True)]


def missing(rows: pd.DataFrame) -> str:
    columns = {"real": "Real", "ipw": "IPW", "mi": "`mi`"}
    columns["ipw_force_monotone"] = "`ipw_force_monotone`"
    return markdown(["Scenario", *columns.values()], by_scenario(wide(rows), columns))


def odds(rows: pd.DataFrame) -> str:
    means = wide(rows)
    columns = {name: f"`{name}`" for name in (*CC, "ipw", "ipw_force_monotone", "mi")}
    columns["ipw"] = "IPW"
    closest = means[list(columns)].sub(means["real"], axis=0).abs().idxmin(axis=1)
    lines = [[*row, columns[closest[row[0]]]] for row in by_scenario(means, columns)]
    table = markdown(["Scenario", *columns.values(), "Closest"], lines)
    errors = f"Monte Carlo errors are at most {rows.mc_error.max():.3f}."
    return f"{table}\n\nThe real odds ratio is {means['real'].iloc[0]:.3f}. {errors}"


def margins(measures: dict[str, pd.DataFrame]) -> str:
    lines = []
    for label, rows in measures.items():
        means = wide(rows)
        average = (f"{means[name].mean():.3f}" for name in ("cc_by_stage", "ipw", "mi"))
        lines.append((label, where(means.ipw > means.mi), *average))
    return markdown(["Score", "IPW beats `mi` in", "Mean, `cc_by_stage`", "IPW", "`mi`"], lines)


def detection(measures: dict[str, pd.DataFrame]) -> str:
    lines = []
    for label, rows in measures.items():
        means = wide(rows)
        ahead = means[["ipw", "mi"]].min(axis=1) > means[CC].max(axis=1)
        lines.append((label, where(ahead), where(means.mi > means.ipw)))
    return markdown(["Classifier", "IPW and `mi` beat both CC in", "`mi` beats IPW in"], lines)


def agreement(summary: pd.DataFrame) -> str:
    lines = []
    for (script, metric, side), rows in compare_means(summary).groupby(
        ["script", "metric", "side"]
    ):
        expected = {0: "equal", 1: "higher", -1: "lower"}[side]
        means = (f"{rows[name].mean():.3f}" for name in ("mean_published", "mean"))
        counts = [(rows.z < -STANDARD_ERRORS).sum(), (rows.z > STANDARD_ERRORS).sum()]
        within = len(rows) - sum(counts)
        lines.append((script, f"`{metric}`", expected, *means, counts[0], within, counts[1]))
    header = ["Script", "Metric", "Ours should be", "Theirs", "Ours", "Lower", "Equal", "Higher"]
    return markdown(header, lines)


def variants(folder: str) -> str:
    report = pybridge.report_study(folder)
    summary = report.to_frame().query("method != 'real'")
    rows = pd.concat(
        [
            main_scores(summary),
            select(summary, "complete", "tvd_complement", "cens").assign(
                label="1 − TVD, complete cens"
            ),
        ]
    )
    lines = [
        [label, *with_error(own["mean"], own.mc_error)]
        for label, own in rows.groupby("label", sort=False)
    ]
    table = markdown(["Score", *(f"`{name}`" for name in rows.method.unique())], lines)
    count = summary.replicates.max()
    return f"{table}\n\nMeans of {count:,} replicates, with Monte Carlo errors in brackets."


def main(folder: str, variants_folder: str | None = None) -> None:
    report = pybridge.report_study(folder)
    summary = report.to_frame().sort_values("scenario", kind="stable")
    # Last, so that each method has one colour in all the figures.
    summary = summary.sort_values("method", key=lambda method: method == "real", kind="stable")
    observed, complete = (partial(select, summary, name) for name in ("observed", "complete"))
    similar = {label: observed(metric, "all") for metric, label in SIMILARITY.items()}
    detected = {label: observed(metric, "accuracy") for metric, label in DETECTORS.items()}
    gapped = observed("missing_proportion", "cens")
    ratios = complete("odds_ratio", "cens")
    whole = {f"{SIMILARITY[m]}, complete {name}": complete(m, name) for name, m in COMPLETE.items()}

    tables = similarity(similar) | {
        "run": f"The figures and tables are from {extent(report)}.",
        "missing": missing(gapped),
        "odds": odds(ratios),
        "margins": margins(whole),
        "detection": detection(detected),
        "agreement": agreement(summary),
    }
    if variants_folder:
        tables["variants"] = variants(variants_folder)
    refresh(PAGE, tables)
    figures = {
        "similarity": similar,
        "outcome": {"Share of outcomes missing": gapped, "Odds ratio, complete": ratios},
        "margins": whole,
        "detection": detected,
    }
    PAGE.with_suffix("").mkdir(exist_ok=True)
    for name, measures in figures.items():
        picture = render(partial(across_scenarios, measures, len(measures)), "svg")
        (PAGE.with_suffix("") / f"{name}.svg").write_bytes(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
