"""What is printed of a longitudinal analysis."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from pybridge.analysis.longitudinal.results import LongitudinalResult
from pybridge.trial.estimand import REFERENCE_BASED


def variance_lines(results: Mapping[str, LongitudinalResult]) -> list[str]:
    """Which variance each method shows. Methods that share one share a line."""
    methods: dict[str, list[str]] = {}
    for name, result in results.items():
        methods.setdefault(result.variance_meaning, []).append(name)
    return [f"{', '.join(names)}: {meaning}." for meaning, names in methods.items()]


def ls_mean_lines(means: pd.DataFrame) -> list[str]:
    """The first method's LS means, a line per visit."""
    if means.empty:
        return []
    first = means[means.missing == means.missing[0]]
    return [
        f"Under {first.missing[0]}, with {first.weights[0]} weights:",
        *(
            f"{visit}: "
            + ", ".join(f"{r.estimate:.4g} in arm {r.arm} ({r.n})" for r in rows.itertuples())
            for visit, rows in first.groupby("visit", sort=False)
        ),
    ]


def event_lines(strategies: pd.DataFrame, with_imputation: bool) -> list[str]:
    """Per reason, the people in each arm and what is done about them."""
    return [
        f"{reason}: {'; '.join(_handlings(rows, with_imputation))}."
        for reason, rows in strategies.groupby("reason", sort=False)
    ]


def _handlings(rows: pd.DataFrame, with_imputation: bool) -> Iterator[str]:
    arms: dict[str, list[str]] = {}
    for row in rows.itertuples():
        arms.setdefault(_handling(row, with_imputation), []).append(
            f"{row.people} in arm {row.arm}"
        )
    return (f"{', '.join(counts)} ({handling})" for handling, counts in arms.items())


def _handling(row: Any, with_imputation: bool) -> str:
    parts = [f"strategy {row.strategy.replace('_', ' ')}"]
    if pd.notna(row.value):
        parts.append(f"failure is {row.value}")
    if with_imputation and pd.notna(row.impute):
        towards = f" with reference {row.reference}" * (row.impute in REFERENCE_BASED)
        parts.append(f"by_reason imputes {row.impute}{towards}")
        parts += [f"δ = {row.delta:g}" + " per visit" * row.accumulate] if row.delta else []
    return ", ".join(parts)
