"""Our disclosure risks beside anonymeter's, on ten tables from fresh to copied.

anonymeter needs NumPy 1, so it runs under a Python of its own, with pyarrow:
python benchmarks/verdict/risks.py PYTHON_WITH_ANONYMETER
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import pybridge
from pybridge.metrics.disclosure.attacks import risks
from pybridge.metrics.profile import Profile
from pybridge.trial.align import align


def ten_tables(real: pybridge.Trial, fresh: np.ndarray) -> dict[str, np.ndarray]:
    rng, values = np.random.default_rng(1), real.values
    drawn = align(real, pybridge.fit(real, seed=1).sample(seed=1))[1]
    tables = {"fresh": fresh, "generated": drawn.values}
    for share in (0.1, 0.2, 0.35, 0.5, 0.75):
        tables[f"{share:.0%} copied"] = np.where(rng.random((len(real), 1)) < share, values, fresh)
    spreads = np.nanstd(values, axis=0) * [not v.discrete for v in real.schema.variables]
    for sds in (0.5, 0.1):
        tables[f"noise of {sds} SD"] = values + sds * spreads * rng.normal(size=values.shape)
    return {name: rng.permutation(table) for name, table in (tables | {"copied": values}).items()}


def ours(real: pybridge.Trial, table: np.ndarray, holdout: np.ndarray | None) -> dict[str, float]:
    started, grid = time.process_time(), Profile(real)
    other, held_out = (
        None if values is None else Profile(pybridge.Trial.from_values(real.schema, values), grid)
        for values in (table, holdout)
    )
    found = {r.metric: r.risk for r in risks(grid, other, held_out, 0)[0] if r.variable == "all"}
    return found | {"seconds": time.process_time() - started}


def theirs(python: str, real: pybridge.Trial, tables: list[np.ndarray]) -> pd.DataFrame:
    levels = {v.name: str for v in real.schema.variables if v.discrete}
    with tempfile.TemporaryDirectory() as folder:
        for k, values in enumerate([real.values, *tables]):
            frame = pd.DataFrame(values, columns=real.schema.names).astype(levels)
            frame.to_parquet(Path(folder) / f"{k:02}.parquet")
        command = [python, Path(__file__).with_name("peer_risks.py"), folder]
        return pd.DataFrame(json.loads(subprocess.check_output(command)))


if __name__ == "__main__":
    whole = pybridge.data("actg175")
    seen, holdout, fresh = np.split(np.random.default_rng(0).permutation(whole.values), 3)
    real = pybridge.Trial.from_values(whole.schema, seen)
    tables = ten_tables(real, fresh)
    ours(real, fresh, holdout)  # so that compiling is not timed
    found = {
        "holdout": pd.DataFrame(ours(real, table, holdout) for table in tables.values()),
        "leave-one-out": pd.DataFrame(ours(real, table, None) for table in tables.values()),
        "anonymeter": theirs(sys.argv[1], real, [holdout, *tables.values()]),
    }
    for name, table in found.items():
        print(f"\n{name}\n{table.set_axis(list(tables)).round(3).to_string()}")
    peer = found.pop("anonymeter")
    for name, table in found.items():
        agreement = table.drop(columns="seconds").corrwith(peer, method="spearman", drop=True)
        print(f"\n{name}: {peer.seconds.sum() / table.seconds.sum():.0f} times as fast")
        print("Spearman's correlation with anonymeter:", agreement.round(2).to_dict())
