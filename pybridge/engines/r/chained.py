"""From `Chains` to the arguments of R/impute.R, and from its answer to `Draws`."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from pybridge.engines.predictors import contrasts
from pybridge.engines.protocol import LEFT_OUT, NOT_ORDINAL, RIDGE, SPLIT_TIES, Chains, Draws, Event

_WORDING = {"ridge penalty": RIDGE, "polr falls back": NOT_ORDINAL}
_TERM = r"\bv(\d+)_"


def mice_job(chains: Chains) -> dict[str, Any]:
    """What `run_mice` takes."""
    columns = range(len(chains.levels))

    def each(by_column: dict[int, Any]) -> list[np.ndarray | None]:
        return [np.array(by_column[j]) if j in by_column else None for j in columns]

    def compute(column: np.ndarray, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
        passive = chains.passive[int(column[0])]
        return passive.compute(cells.reshape(len(passive.parents), int(rows[0])).T)

    factors = {j: contrasts(k, chains.ordered[j]) for j, k in enumerate(chains.levels) if k}
    return {
        "values": chains.values,
        "absent": chains.absent,
        "contrasts": each(factors),
        "sorted_as": each(chains.sorted_as),
        "imputers": tuple(imputer.name if imputer else "" for imputer in chains.imputers),
        "bundled": np.array([bool(imputer and imputer.draw) for imputer in chains.imputers]),
        "predictors": chains.predictors,
        "shifts": each(chains.shifts),
        "where": chains.imputed,
        "ignore": chains.ignore,
        "visit": np.array(chains.sequence),
        "bounds": each(chains.bounds),
        "parents": each({j: passive.parents for j, passive in chains.passive.items()}),
        "compute": compute,
        "donors": int(chains.donors),
        "matchtype": int(chains.matchtype),
        "as_mice": bool(chains.as_mice),
        "stream": chains.stream,
        "start": chains.start and each(chains.start),
    }


def mice_draws(chains: Chains, m: int, result: dict[str, Any], warnings: list[str]) -> Draws:
    """What `run_mice` returned."""
    targets = [j for j, imputer in enumerate(chains.imputers) if imputer]
    cells = {j: flat.reshape(m, -1) for j, flat in zip(targets, result["cells"], strict=True)}
    moments = {
        j: np.reshape(pair, (2, m, -1)).transpose(0, 2, 1)
        for j, *pair in zip(targets, result["means"], result["variances"], strict=True)
    }
    said = [Event(None, f"R warned: {text}") for text in warnings if "logged events" not in text]
    events = (*_events(chains, targets, result), *said)
    return Draws(cells, events, moments, result["stream"].astype(np.uint32))


def _events(chains: Chains, targets: list[int], result: dict[str, Any]) -> Iterator[Event]:
    """The predictors that each target's model left out, then whatever else mice logged."""
    for j, terms in zip(targets, result["used"], strict=True):
        if terms is not None:
            counts = Counter(map(int, re.findall(_TERM, " ".join(terms))))
            wanted = np.flatnonzero(chains.predictors[j]).tolist()
            if others := tuple(k for k in wanted if counts[k] < max(chains.levels[k] - 1, 1)):
                yield Event(j, LEFT_OUT, others)
    yield from (Event(int(j), SPLIT_TIES) for j in result["split"])
    for column, logged in zip(result["event_columns"], result["event_messages"], strict=True):
        where, text = None if np.isnan(column) else int(column), " ".join(logged.split())
        if others := tuple(sorted(set(map(int, re.findall(_TERM, text))))):
            if where is not None and result["used"][targets.index(where)] is None:
                yield Event(where, LEFT_OUT, others)
        elif not text.startswith(("mask", "All predictors are constant")):
            worded = (ours for theirs, ours in _WORDING.items() if theirs in text)
            yield Event(where, next(worded, f"mice logged: {text}"))
