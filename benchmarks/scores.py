"""The speed of the scores that SDMetrics has too. Run `python benchmarks/scores.py`."""

from published import cpu_seconds
from threadpoolctl import threadpool_limits

import pybridge
from pybridge.metrics.profile import Profile
from pybridge.metrics.similarity.margins import KS, TVD
from pybridge.metrics.similarity.pairs import CONTINGENCY, PEARSON
from pybridge.trial.align import align


def against_sdmetrics(rows: int) -> None:
    """Column shapes and pair trends, with no summary of either table prepared."""
    from sdmetrics.reports import QualityReport

    source = pybridge.data("actg175-complete")
    model = pybridge.fit(source, seed=1)
    real, synthetic = (model.sample(rows, seed=seed) for seed in (1, 2))
    kinds = {v.name: "categorical" if v.discrete else "numerical" for v in source.schema.variables}
    columns = {name: {"sdtype": kind} for name, kind in kinds.items()}
    metadata = {"tables": {"trial": {"columns": columns}}}
    plain = [{"trial": table[list(kinds)].astype(float)} for table in (real, synthetic)]

    def encoded() -> tuple[pybridge.Trial, pybridge.Trial]:
        return align(pybridge.Trial(real, source.spec), synthetic)

    def scored() -> None:
        first = Profile(a)
        second = Profile(b, first)
        for metric in (KS, TVD, PEARSON, CONTINGENCY):
            metric.scores("observed", first, second, 0)

    a, b = encoded()
    own, reading = cpu_seconds(scored, 3), cpu_seconds(encoded, 3)
    peer = cpu_seconds(lambda: QualityReport().generate(*plain, metadata, verbose=False), 1)
    print(
        f"{rows:,} rows: {own:.3f} s, SDMetrics {peer:.3f} s, {peer / own:.1f} times as fast; "
        f"{peer / (own + reading):.1f} times with the checking and encoding of both DataFrames",
        flush=True,
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        against_sdmetrics(1342)
        against_sdmetrics(100_000)
