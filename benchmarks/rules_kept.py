"""Broken rows and margins of 10,000 synthetic people, from unedited drafts of tables with rules.

Run `python benchmarks/rules_kept.py FOLDER [METHOD ...]`. The folder has a `data.csv` under each
name in CASES. The checks share no code with pybridge.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

import pybridge

ROWS, SEEDS = 10_000, (1, 2, 3)


def derived_columns(t: pd.DataFrame, real: pd.DataFrame) -> pd.Series:
    groups = pd.cut(t.age, [0, 49, 64, 200], labels=["under 50", "50-64", "65+"]).astype(str)
    return (
        ((t.weight / (t.height / 100) ** 2 - t.bmi).abs() > 0.0501)
        | ((100 * (t.y2 - t.y0) / t.y0 - t.pchg).abs() > 0.0501)
        | ((t.pchg >= 10) != (t.responder == 1))
        | (groups != t.agegrp)
    )


def skip_logic(t: pd.DataFrame, real: pd.DataFrame) -> pd.Series:
    asked = {"cigs": t.smoker == "yes", "pregnant": t.sex == "F", "ae_grade": t.ae == "yes"}
    return (t[list(asked)].notna() != pd.DataFrame(asked)).any(axis=1)


def visit_windows(t: pd.DataFrame, real: pd.DataFrame) -> pd.Series:
    dates = pd.to_datetime(t.visit_date)
    first = dates.where(t.week == 0).groupby(t.id).transform("max")
    return ((dates - first).dt.days - 7 * t.week).abs() > 2


CASES: dict[str, Callable[[pd.DataFrame, pd.DataFrame], pd.Series]] = {
    "item-total": lambda t, _: t.filter(regex=r"^q\d").sum(axis=1) != t.total,
    "derived-columns": derived_columns,
    "death-before-progression": lambda t, _: (t.pfs_days > t.os_days) | (t.os_event > t.pfs_event),
    "site-in-country": lambda t, r: t.site.map(r.groupby("site").country.first()) != t.country,
    "skip-logic": skip_logic,
    "visit-windows": visit_windows,
    "impute-relation": lambda t, _: (t.y - t.b).fillna(99) != t.chg.fillna(99),
    "redcap-checkbox": lambda t, _: t.score.isna() & (t.filter(like="sym___") == 1).any(axis=1),
}


def margin(real: pd.Series, synthetic: pd.Series) -> float:
    """The Kolmogorov-Smirnov distance of numbers and dates, or the total variation of labels."""
    a, b = real.dropna(), synthetic.dropna()
    if "date" in str(real.name):
        a, b = (pd.to_datetime(x).map(pd.Timestamp.toordinal) for x in (a, b))
    if pd.api.types.is_numeric_dtype(a):
        return float(ks_2samp(a, b, method="asymp").statistic)
    shares = [x.value_counts(normalize=True) for x in (a, b)]
    return float(shares[0].sub(shares[1], fill_value=0).abs().sum() / 2)


def measure(path: Path, case: str, method: str, scratch: Path) -> dict[str, float]:
    """Broken rows, summed over the seeds, and the mean and the worst column's distance."""
    spec, real = scratch / f"{case}-{method}.toml", pd.read_csv(path)
    draft = [
        sys.executable,
        "-m",
        "pybridge",
        "init",
        str(path),
        "--arm",
        "arm",
        "--out",
        str(spec),
    ]
    subprocess.run(draft, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    model = pybridge.fit(pybridge.read_trial(path, spec), method=method, seed=1)

    def drawn(seed: int, **options: bool) -> pd.DataFrame:
        pybridge.write_table(model.sample(ROWS, seed=seed, **options), scratch / "drawn.csv")
        return pd.read_csv(scratch / "drawn.csv")

    def broken(tables: list[pd.DataFrame]) -> int:
        return sum(int(CASES[case](table, real).sum()) for table in tables)

    tables = [drawn(seed) for seed in SEEDS]
    columns = [name for name in real if name not in ("id", "record_id") and name in tables[0]]
    distances = np.mean([[margin(real[c], t[c]) for c in columns] for t in tables], axis=0)
    found = {"broken": broken(tables), "complete": broken([drawn(1, complete=True)])}
    if model.replicable:
        found["replica"] = broken([drawn(1, replica=True)])
    if "pfs_days" in real:
        found["ties"] = (tables[0].pfs_days == tables[0].os_days).mean()
    return found | {"mean margin": distances.mean(), "worst": distances.max()}


def main() -> None:
    folder, methods = Path(sys.argv[1]), sys.argv[2:] or ["calibrated"]
    with tempfile.TemporaryDirectory() as scratch:
        rows = {
            (case, method): measure(folder / case / "data.csv", case, method, Path(scratch))
            for method in methods
            for case in CASES
        }
    print(pd.DataFrame(rows).T.round(4).to_string())


if __name__ == "__main__":
    main()
