"""A simulated trial with every kind of column, from which real tables and second samples come."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import pybridge

SCORES = ["score0", "score4", "score8", "score12"]
BASELINE = ["age", "sex", "height", "weight", "marker", "sodium", "stage", "region", "enrolled"]


class Design(NamedTuple):
    people: int
    outcome: str  # "number", "binary" or "time"
    long: bool = False

    @property
    def outcome_columns(self) -> list[str]:
        return {"number": ["pain"], "binary": ["responded"], "time": ["days", "died"]}[self.outcome]


DESIGNS = [Design(100, "number"), Design(500, "binary", long=True), Design(2000, "time")]


def draw(
    design: Design, rng: np.random.Generator, effect: float = 1.0, modified: float = 0.0
) -> pd.DataFrame:
    """A row per person. `effect` scales the outcome's, and `modified` makes it differ by sex."""
    n = design.people
    ill, male, active = rng.normal(size=n), rng.random(n) < 0.5, rng.permutation(n) % 2
    height = 163 + 13 * male + rng.normal(0, 6, n)
    sodium = rng.normal(size=n)
    table = pd.DataFrame(
        {
            "id": [f"P{k}" for k in rng.choice(np.arange(10**6, 10**7, 7), n, replace=False)],
            "arm": np.where(active, "drug", "placebo"),
            "age": (58 + 6 * ill + rng.normal(0, 7, n)).round(),
            "sex": np.where(male, "M", "F"),
            "height": height.round(),
            "weight": (75 + 1.1 * (height - 170) + rng.normal(0, 8, n)).round(1),
            "marker": np.exp(1 + 0.5 * sodium**2 / 2 + rng.normal(0, 0.15, n)).round(2),
            "sodium": (140 + 3 * sodium).round(1),
            "stage": 1 + np.digitize(ill + rng.normal(0, 0.6, n), [-0.8, 0.2, 1.1]),
            "region": rng.choice(["North", "South", "East", "West"], n, p=[0.3, 0.3, 0.2, 0.2]),
            "enrolled": np.datetime64("2020-01-01") + rng.integers(0, 900, n),
        }
    )
    level, present = ill, np.ones(n, dtype=bool)
    for visit, name in enumerate(SCORES):
        if visit:
            present = present & (rng.random(n) < expit(2.9 - 1.8 * level))
            level = 0.92 * level - 0.1 * active + rng.normal(0, 0.35, n)
        table[name] = np.where(present, (50 + 10 * level).round(1), np.nan)
    benefit = active * (effect + modified * np.where(male, 1, -1))
    if design.outcome == "number":
        table["pain"] = (40 + 9 * ill - 7 * benefit + rng.normal(0, 5, n)).round(1)
    elif design.outcome == "binary":
        table["responded"] = 1 * (rng.random(n) < expit(-0.7 - ill + 1.4 * benefit))
    else:
        waited = np.ceil(300 * rng.exponential(size=n) / np.exp(0.6 * ill - 0.6 * benefit))
        table["days"], table["died"] = np.minimum(waited, 730), 1 * (waited < 730)
    return table


def shaped(design: Design, table: pd.DataFrame) -> pd.DataFrame:
    """The table as its file has it. A long one has a row per visit attended."""
    if not design.long:
        return table
    rows = table.melt([c for c in table if c not in SCORES], SCORES, "week", "score")
    rows["week"] = rows.week.str.removeprefix("score").astype(int)
    return rows[rows.score.notna() | (rows.week == 0)]


def variable(design: Design, column: str) -> str:
    """What results call a column of the table that `draw` gives."""
    return column.replace("score", "score@") if design.long else column


def trial(design: Design, table: pd.DataFrame) -> pybridge.Trial:
    first, *event = design.outcome_columns
    spec = {"id": "id", "arm": "arm", "control": "placebo"}
    spec["outcome"] = {"time": first, "event": event[0]} if event else first
    if design.long:
        spec |= {"baseline": [*BASELINE, "score"], "visits": ["score"], "long": {"visit": "week"}}
    else:
        spec |= {"baseline": [*BASELINE, SCORES[0]], "visits": SCORES[1:]}
    return pybridge.Trial(shaped(design, table), spec)
