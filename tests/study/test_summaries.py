import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from pybridge.metrics.score import Score
from pybridge.study.design import MethodOutput
from pybridge.study.manifest import Manifest, ScenarioRecord
from pybridge.study.parquet import ResultsPart, Unit
from pybridge.study.store import Shard, writing
from pybridge.study.summaries import StudyResults

MANIFEST = Manifest(1, "toy", "", 1, "python", {}, {"s": ScenarioRecord("", ("m",), {})}, {"s": 1})
VALUES = st.floats(-1e6, 1e6, width=32) | st.just(np.nan)
REPLICATES = st.lists(st.dictionaries(st.sampled_from("abc"), VALUES, min_size=1), min_size=1)


def summarize(replicates, order, size):
    with tempfile.TemporaryDirectory() as folder:
        with writing(Path(folder), Shard()) as writer:
            writer.begin(MANIFEST)
            for start in range(0, len(order), size):
                part = ResultsPart()
                for k in order[start : start + size]:
                    part.start("s", MANIFEST.digest("s"), k + 1, 0)
                    scores = [Score("", "x", name, value) for name, value in replicates[k].items()]
                    part.add("m", MethodOutput(scores), 0.1)
                writer.add(Unit("s", start), part.to_bytes())
        return StudyResults([Path(folder)]).summary()


@given(REPLICATES, st.randoms(), st.integers(1, 4))
def test_a_summary_equals_pandas_however_the_results_were_cut(replicates, random, size):
    order = list(range(len(replicates)))
    ours = summarize(replicates, order, len(order))
    random.shuffle(order)
    assert summarize(replicates, order, size).to_csv() == ours.to_csv()

    table = pd.DataFrame(replicates).sort_index(axis=1)
    theirs = table.describe().T.assign(error=table.sem())
    assert ours.variable.tolist() == theirs.index.tolist()
    np.testing.assert_allclose(
        ours[["n", "mean", "sd", "min", "q1", "median", "q3", "max", "mc_error"]].astype(float),
        theirs,
        rtol=1e-9,
        atol=1e-6,
    )
