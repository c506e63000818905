"""Time every feature, through the command line and the Python API, beside its fastest peer.

Run `python benchmarks/speed --out speed.jsonl`, with R and the `benchmarks` extra. Times are CPU
seconds on one thread. A command is compared with the peer's whole script, from a cold start to the
file; a call with the peer's work alone. A peer is stopped once it has clearly lost, and its ratio
is then a lower bound.

Each figure is appended to the file as it is measured, and what the file has is not measured again.
So a run can be resumed, or made in parts, at once or in turn. It prints all that the file holds.
"""

import argparse
import json
import sys
import tempfile
from itertools import product
from pathlib import Path

from bench import Bench
from features import FEATURES

WAITS = "waits"


def saved(out: Path, seed: int) -> dict[tuple, dict]:
    """The latest result for each feature and table."""
    lines = map(json.loads, out.read_text().splitlines() if out.exists() else ())
    return {(x["feature"], x["shape"], x["rows"]): x for x in lines if x["seed"] == seed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the results, as lines of JSON")
    every = [WAITS, *FEATURES]
    parser.add_argument("--features", nargs="*", choices=every, default=every)
    parser.add_argument("--rows", nargs="+", type=int, default=[100, 2000, 20_000])
    parser.add_argument("--shapes", nargs="+", default=["narrow", "wide"])
    parser.add_argument("--seed", type=int, default=2027, help="of the tables; tune on another")
    parser.add_argument("--again", action="store_true", help="measure what the file has, too")
    parser.add_argument("--rscript", default="Rscript", help="of an R with mice")
    parser.add_argument("--mmrm-rscript", help="of an R with mmrm, if that is another")
    given = parser.parse_args()
    tables = list(product(given.shapes, given.rows))
    wanted = [
        (x, *table) for x in given.features for table in ([("", 0)] if x == WAITS else tables)
    ]
    done = {} if given.again else saved(given.out, given.seed)
    failures = 0
    if left := [key for key in wanted if key not in done]:
        rscripts = {"mice": given.rscript, "mmrm": given.mmrm_rscript or given.rscript}
        with tempfile.TemporaryDirectory() as scratch:
            failures = measure(
                left, Bench(Path(scratch), given.seed, rscripts), tables[0], given.out
            )
    from summary import summarize  # only now, as a child starts with its parent's peak memory

    summarize(list(saved(given.out, given.seed).values()), WAITS)
    if failures:
        sys.exit(f"{failures} measurements failed. Run it again to retry them.")


def measure(wanted: list[tuple], bench: Bench, smallest: tuple, out: Path) -> int:
    """Append each result to `out`, and count those that failed."""
    failures = 0
    bench.prepare("calls:compile_loops", bench.table("wide", 200))
    for name, shape, rows in wanted:
        try:
            found = (
                bench.waits() if name == WAITS else _on_table(bench, name, (shape, rows), smallest)
            )
        except RuntimeError as error:
            print(f"{name} FAILED on {shape} {rows}: {error}", file=sys.stderr)
            failures += 1
            continue
        result = {"feature": name, "shape": shape, "rows": rows, "seed": bench.seed, "found": found}
        with out.open("a") as file:
            file.write(json.dumps(result) + "\n")
        print(name, shape, rows or "", file=sys.stderr, flush=True)
    bench.keep(set())
    return failures


def _on_table(bench: Bench, name: str, table: tuple, smallest: tuple) -> list[dict]:
    bench.keep({f"calls:{name}", *FEATURES[name].peers.values()})
    found = bench.measure(name, folder := bench.table(*table))
    if table == smallest:
        bench.over_pandas(name, folder, found)
    return found


if __name__ == "__main__":
    main()
