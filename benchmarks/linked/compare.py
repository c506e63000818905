"""Run a trial's R programs, unchanged, on its real folder and on synthetic ones.

    python benchmarks/linked/compare.py pilot --real FOLDER --seeds 5
    python benchmarks/linked/compare.py cgd --rows
    python benchmarks/linked/compare.py pilot --real FOLDER --synthetic FOLDER2

The synthetic folders come from an unedited draft. Errors are in real standard errors, or for
percentages in points. The tables that are called "Other" are not among a replica's targets.
"""

import argparse
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

HERE = Path(__file__).resolve().parent
ARMS = {"pilot": [], "cgd": ["--arm", "treat"], "pbc": ["--arm", "trt"], "colon": ["--arm", "rx"]}
_COMMONEST = {"4 Adverse events": 10, "4 Body systems": 8}


def results(trial: str, folder: Path) -> pd.DataFrame:
    """What the trial's program prints. Its errors go to the terminal."""
    command = ["Rscript", f"{trial}.R", folder.resolve()]
    run = subprocess.run(command, cwd=HERE / "programs", stdout=subprocess.PIPE, check=False)
    return pd.read_csv(io.BytesIO(run.stdout), index_col=["table", "row"])


def commonest(real: pd.DataFrame) -> pd.DataFrame:
    """Of the tables that list every term, the commonest. The next ones are a table of their own."""
    rows = real.reset_index()
    rows["shown"] = rows.table
    for table, count in _COMMONEST.items():
        terms = rows.row[rows.table == table].str.replace(r", \w+$", "", regex=True)
        rank = terms.map(rows.estimate.groupby(terms).sum().rank(ascending=False, method="first"))
        rows.loc[terms.index, "shown"] = pd.cut(
            rank,
            [0, count, 3 * count],
            labels=[f"{table}, top {count}", f"Other: {table[2:].lower()}, next {2 * count}"],
        ).astype(object)
    return rows.dropna(subset=["shown", "estimate"]).set_index(["table", "row"])


def side_by_side(real: pd.DataFrame, synthetic: pd.DataFrame) -> pd.DataFrame:
    # A term that nobody has is not printed.
    printed = real.index.isin(synthetic.index.unique("table").intersection(_COMMONEST), level=0)
    found = synthetic.estimate.reindex(real.index).mask(lambda x: x.isna() & printed, 0)
    error = (found - real.estimate) / real.se.where(real.unit == "SE", 1)
    return real.assign(synthetic=found, error=error)


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    """Per table, over all folders."""
    by_table = rows.error.abs().groupby([rows.shown.rename("table"), rows.unit])
    return pd.DataFrame(
        {
            "results": by_table.size(),
            "failed": by_table.size() - by_table.count(),
            "median error": by_table.median(),
            "90th percentile": by_table.quantile(0.9),
            "largest": by_table.max(),
        }
    )


def pybridge(*arguments: object) -> None:
    command = [sys.executable, "-m", "pybridge", *map(str, arguments)]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=ARMS)
    parser.add_argument("--real", type=Path, help="by default, from R's survival package")
    parser.add_argument("--synthetic", type=Path, nargs="+", help="folders that are already made")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rows", action="store_true", help="print each result of the first folder")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, made = given.real or Path(scratch, given.trial), given.synthetic
        if not given.real:
            subprocess.run(["Rscript", HERE / "folders.R", scratch], check=True)
        if not made:
            spec, model = Path(scratch, "spec.toml"), Path(scratch, "model.json")
            pybridge("init", folder, *ARMS[given.trial], "--out", spec)
            pybridge("fit", folder, "--spec", spec, "--out", model, "--seed", 1)
            made = [Path(scratch, str(seed + 1)) for seed in range(given.seeds)]
            for out in made:
                pybridge("sample", model, "--replica", "--out", out, "--seed", out.name)
        real = commonest(results(given.trial, folder))
        compared = [side_by_side(real, results(given.trial, out)) for out in made]
    if given.rows:
        print(compared[0].drop(columns="shown").round(3).to_string(), end="\n\n")
    print(summary(pd.concat(compared)).round(2).to_string())


if __name__ == "__main__":
    main()
