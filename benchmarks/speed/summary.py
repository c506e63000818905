"""The tables of docs/validation/performance.md, from the rows that were measured."""

from pathlib import Path

import pandas as pd


def markdown(table: pd.DataFrame) -> str:
    lines = [table.columns, ["---"] + ["--:"] * (table.shape[1] - 1), *table.to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def summarize(rows: list[dict], out: Path | None) -> None:
    """Print the ratios, the worst feature first, and how the cost grows with the rows."""
    found = pd.DataFrame(rows)
    if out:
        found.to_csv(out, index=False, float_format="%.4g")
    found["table"] = found["shape"] + " " + found["rows"].map("{:,}".format)
    bound = found["at least"].map({True: ">"}).fillna("")
    found["cell"] = bound + found.ratio.map(lambda r: f"{r:.{int(r < 9.95)}f}".replace("nan", ""))
    for way, part in found.groupby("way", sort=False):
        features = part.groupby("feature")
        table = part.pivot(index="feature", columns="table", values="cell")[part.table.unique()]
        table.insert(0, "peer", features.peer.agg(lambda tools: ", ".join(tools.dropna().unique())))
        worst_first = features.ratio.min().sort_values().index
        print(f"\nTimes as fast, by {way}\n\n{markdown(table.loc[worst_first].reset_index())}")

    if len(sizes := sorted(set(found["rows"]))) > 1:
        calls = found[found.way == "API"].set_index(["rows", "shape", "feature"])
        large, costs = calls.loc[sizes[-1]], ["seconds", "MB"]
        growth = (large[costs] / calls.loc[sizes[-2]][costs]).groupby("feature").max()
        table = large.loc[found["shape"].iloc[-1]]
        bound = table["at least"].map({True: ">"}).fillna("")
        table = table[[]].assign(
            seconds=table.seconds.map("{:.3g}".format),
            MB=table.MB.map("{:.0f}".format),
            peer=bound + table["peer MB"].map("{:.0f}".format),
            time=growth.seconds.round(1),
            memory=growth.MB.round(1),
        )
        table.columns = ["seconds", "MB", "peer's MB", "growth in time", "in memory"]
        print(f"\nThe API at {sizes[-1]:,} rows, and its most growth from {sizes[-2]:,}\n")
        print(markdown(table.reset_index()))
