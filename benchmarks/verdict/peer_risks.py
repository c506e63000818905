"""anonymeter's three risks for a folder of tables. `risks.py` runs it, under another Python."""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from anonymeter.evaluators import InferenceEvaluator, LinkabilityEvaluator, SinglingOutEvaluator


def risks(real: pd.DataFrame, table: pd.DataFrame, holdout: pd.DataFrame) -> dict[str, float]:
    """With its defaults, and with each column in turn as the secret."""
    started, columns = time.process_time(), list(real)
    singling_out = SinglingOutEvaluator(real, table, control=holdout, seed=0).evaluate()
    halves = columns[::2], columns[1::2]
    linkability = LinkabilityEvaluator(real, table, halves, control=holdout).evaluate(n_jobs=1)
    inferences = [
        InferenceEvaluator(
            real,
            table,
            [name for name in columns if name != secret],
            secret,
            regression=real[secret].dtype.kind == "f",
            control=holdout,
        ).evaluate(n_jobs=1)
        for secret in columns
    ]
    return {
        "singling_out_risk": singling_out.risk().value,
        "linkability_risk": linkability.risk().value,
        "inference_risk": float(np.mean([attack.risk().value for attack in inferences])),
        "seconds": time.process_time() - started,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    real, holdout, *tables = (pd.read_parquet(f) for f in sorted(Path(sys.argv[1]).iterdir()))
    risks(real, tables[0], holdout)  # so that compiling is not timed
    print(json.dumps([risks(real, table, holdout) for table in tables]))
