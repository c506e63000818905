"""The tables of docs/validation/performance.md, from the results that were measured."""

import pandas as pd

_COLUMNS = [
    *("feature", "shape", "rows", "way", "seconds", "MB", "peer", "peer MB", "ratio", "at least"),
    *("over pandas", "failed"),
]
_TITLES = {"command": "Times as fast, as a command", "API": "Times as fast, through the API"}


def show(title: str, table: pd.DataFrame, texts: int = 1) -> None:
    """A heading and a Markdown table, whose first `texts` columns are set to the left."""
    rule = ["---"] * texts + ["--:"] * (table.shape[1] - texts)
    print(f"\n### {title}\n")
    for line in (table.columns, rule, *table.fillna("").to_numpy()):
        print(f"| {' | '.join(map(str, line))} |")


def summarize(results: list[dict], waits: str) -> None:
    """Print the ratios, the worst feature first, and how the cost grows with the rows."""
    rows = [x | row for x in results if x["feature"] != waits for row in x["found"]]
    found = pd.DataFrame(rows, columns=_COLUMNS).sort_values(["shape", "rows"], kind="stable")
    found["Feature"] = "`" + found.feature + "`"
    found["Table"] = [f"{x} {n:,}" for x, n in zip(found["shape"], found["rows"], strict=True)]
    found["bound"] = found["at least"].map({True: ">"}).fillna("")
    for way, title in _TITLES.items():
        if len(part := found[found.way == way]):
            show(title, _ratios(part), 2)
    if len(over := found.dropna(subset="over pandas").sort_values("over pandas")):
        table = over[["Feature", "Table"]].assign(Seconds=over["over pandas"].map("{:.2f}".format))
        show("Commands under twice their peer: the time beyond importing pandas", table, 2)
    if found["rows"].nunique() > 1:
        _growth(found[found.way == "API"])
    for result in (x for x in results if x["feature"] == waits):
        lines = [(name, f"{seconds:.2f}") for name, seconds in result["found"].items()]
        show("Starting, and the first use", pd.DataFrame(lines, columns=["On ACTG 175", "Seconds"]))
    for row in (row for row in rows if row["failed"] and row["way"] == "API"):
        print(
            f"\n{', '.join(row['failed'])} failed at {row['feature']},", row["shape"], row["rows"]
        )


def _ratios(part: pd.DataFrame) -> pd.DataFrame:
    """A feature with no peer has its seconds."""
    cells = [
        f"{seconds:.2g} s" if pd.isna(ratio) else f"{bound}{ratio:.{int(ratio < 9.95)}f}"
        for bound, ratio, seconds in zip(part.bound, part.ratio, part.seconds, strict=True)
    ]
    part = part.assign(cell=cells)
    table = part.pivot(index="Feature", columns="Table", values="cell")[part.Table.unique()]
    features = part.groupby("Feature")
    table.insert(0, "Peer", features.peer.agg(lambda tools: ", ".join(tools.dropna().unique())))
    return table.loc[features.ratio.min().sort_values().index].reset_index()


def _growth(calls: pd.DataFrame) -> None:
    *_, fewer, most = sorted(set(calls["rows"]))
    small, large = (
        calls[calls["rows"] == n].set_index(["shape", "Feature"]) for n in (fewer, most)
    )
    growth = (large[["seconds", "MB"]] / small[["seconds", "MB"]]).groupby("Feature").max()
    own = large.loc[shape := large.index[-1][0]]
    peer = own.bound + own["peer MB"].map("{:.0f}".format, na_action="ignore").astype("string")
    table = {
        "Seconds": own.seconds.map("{:.3g}".format),
        "MB": own.MB.map("{:.0f}".format),
        "Peer's MB": peer,
        "Growth in time": growth.seconds.round(1),
        "In memory": growth.MB.round(1),
    }
    title = f"The {shape} table of {most:,} rows, and the most growth from {fewer:,}"
    show(title, pd.DataFrame(table).loc[own.index].reset_index())
