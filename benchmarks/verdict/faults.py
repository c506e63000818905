"""Faults to plant in a second sample. Each is of one size, however many people the table has.

A fault changes `case.table`, and returns the columns of which a finding must name one.
One that concerns whole rows returns none.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from population import BASELINE, SCORES, Design, draw
from scipy.spatial import KDTree
from scipy.special import ndtri


@dataclass
class Case:
    design: Design
    rng: np.random.Generator
    real: pd.DataFrame
    table: pd.DataFrame

    def shuffle(self, columns: list[str], rows: pd.Series | None = None) -> None:
        at = self.table.index if rows is None else self.table.index[rows]
        order = self.rng.permutation(at)
        for name in columns:
            self.table.loc[at, name] = self.table.loc[order, name].to_numpy()

    def some(self, share: float) -> np.ndarray:
        return self.rng.permutation(len(self.table)) < round(share * len(self.table))

    def copy(self, rows: np.ndarray) -> None:
        """Put real people in these rows, under the ids that are there."""
        self.table[rows] = self.real.assign(id=self.table.id)[rows]

    def noise(self, column: str, sds: float) -> np.ndarray:
        return self.rng.normal(0, sds * self.real[column].std(), len(self.table))


Fault = Callable[[Case], list[str]]
FIRST: list[Fault] = []  # written while the scores were
LAST: list[Fault] = []  # written after they were finished
DISCLOSURES: set[Fault] = set()  # they must be found under disclosure, and others under fidelity
TIMED: set[Fault] = set()  # they need a time to an event, whatever the table's usual outcome


def fault(group: list[Fault], *marks: set[Fault]) -> Callable[[Fault], Fault]:
    def register(plant: Fault) -> Fault:
        group.append(plant)
        for mark in marks:
            mark.add(plant)
        return plant

    return register


@fault(FIRST)
def effect_reversed(c):
    c.table = draw(c.design, c.rng, effect=-1)
    return c.design.outcome_columns


@fault(FIRST)
def effect_lost(c):
    c.table = draw(c.design, c.rng, effect=0)
    return c.design.outcome_columns


@fault(FIRST)
def interaction_invented(c):
    c.table = draw(c.design, c.rng, modified=2.5)
    return c.design.outcome_columns


@fault(FIRST)
def outcome_collapsed(c):
    name = c.design.outcome_columns[0]
    c.table[name] = c.table[name].mode()[0]
    return [name]


@fault(FIRST)
def outcome_unrelated_to_baseline(c):
    for arm in ("drug", "placebo"):
        c.shuffle(c.design.outcome_columns, c.table.arm == arm)
    return c.design.outcome_columns


@fault(FIRST)
def mean_shifted(c):
    c.table["age"] += 8
    return ["age"]


@fault(FIRST)
def sd_halved(c):
    c.table["sodium"] = (70 + c.table.sodium / 2).round(1)
    return ["sodium"]


@fault(FIRST)
def sd_tripled_in_one_arm(c):
    active = c.table.arm == "drug"
    c.table.loc[active, "sodium"] = (140 + 3 * (c.table.sodium[active] - 140)).round(1)
    return ["sodium"]


@fault(FIRST)
def sd_of_change_doubled(c):
    c.table["score4"] = (50 + 0.82 * (c.table.score4 - 50) + c.noise("score4", 0.6)).round(1)
    return ["score4"]


@fault(FIRST)
def column_shuffled(c):
    c.shuffle(["weight"])
    return ["weight"]


@fault(FIRST)
def rating_shuffled(c):
    c.shuffle(["stage"])
    return ["stage"]


@fault(FIRST)
def u_shape_lost(c):
    c.shuffle(["marker"])
    return ["marker"]


@fault(FIRST)
def correlation_invented(c):
    c.table["enrolled"] = np.sort(c.table.enrolled)[
        (c.table.age + c.noise("age", 0.7)).rank(method="first").astype(int) - 1
    ]
    return ["enrolled"]


@fault(FIRST)
def label_lost(c):
    c.table["region"] = c.table.region.replace("West", "North")
    return ["region"]


@fault(FIRST)
def label_invented(c):
    c.table.loc[c.some(0.15), "region"] = "Central"
    return ["region"]


@fault(FIRST)
def coarsened(c):
    c.table["weight"] = c.table.weight.round(-1)
    return ["weight"]


@fault(FIRST)
def stray_codes(c):
    c.table.loc[c.some(0.02), "weight"] = 9999
    return ["weight"]


@fault(FIRST)
def arm_follows_baseline(c):
    older = c.table.age + c.noise("age", 1) > c.table.age.median()
    c.table["arm"] = np.where(older, "drug", "placebo")
    return ["age"]


@fault(FIRST)
def visit_shifted_in_one_arm(c):
    c.table["score8"] += np.where(c.table.arm == "drug", 6, -6)
    return ["score8"]


@fault(FIRST)
def missing_values_filled(c):
    c.table[SCORES] = c.table[SCORES].ffill(axis=1)
    return SCORES[1:]


@fault(FIRST)
def missing_values_added(c):
    c.table.loc[c.some(0.25), "weight"] = np.nan
    return ["weight"]


@fault(FIRST, TIMED)
def survival_curves_cross(c):
    active = c.table.arm == "drug"
    waited = np.ceil(np.where(c.some(0.6), 30, 5000) * c.rng.exponential(size=len(c.table)))
    c.table.loc[active, "days"] = np.minimum(waited, 730)[active]
    c.table.loc[active, "died"] = 1 * (waited < 730)[active]
    return ["days"]


@fault(FIRST, DISCLOSURES)
def copied_with_dates_moved(c):
    c.copy(c.some(1))
    c.table["enrolled"] += np.timedelta64(365, "D")
    return ["enrolled"]


@fault(FIRST, DISCLOSURES)
def copied_with_noise(c):
    c.copy(c.some(1))
    for name in ("weight", "sodium", *SCORES):
        c.table[name] = (c.table[name] + c.noise(name, 0.2)).round(1)
    return ["weight"]


@fault(FIRST, DISCLOSURES)
def few_copied_and_rounded(c):
    c.copy(rows := c.some(0.04))
    c.table.loc[rows, ["weight", "sodium"]] = c.table.loc[rows, ["weight", "sodium"]].round()
    return ["weight"]


@fault(FIRST, DISCLOSURES)
def real_ids(c):
    c.table["id"] = c.real.id
    return ["id"]


@fault(FIRST, DISCLOSURES)
def column_of_names(c):
    c.table["name"] = [f"Name {k * 37}" for k in range(len(c.table))]
    return ["name"]


@fault(FIRST, DISCLOSURES)
def rare_label_repeated(c):
    c.real.loc[0, "region"] = c.table.loc[5, "region"] = "Atoll"
    return ["region"]


@fault(FIRST, DISCLOSURES)
def extreme_repeated(c):
    c.real.loc[0, "weight"] = c.table.loc[5, "weight"] = 187.3
    return ["weight"]


@fault(LAST)
def two_visits_swapped(c):
    both = c.table.score4.notna() & c.table.score12.notna()
    c.table.loc[both, ["score4", "score12"]] = c.table.loc[both, ["score12", "score4"]].to_numpy()
    return ["score4", "score12"]


@fault(LAST)
def pounds_for_a_third(c):
    rows = c.some(1 / 3)
    c.table.loc[rows, "weight"] = (2.2 * c.table.weight[rows]).round(1)
    return ["weight"]


@fault(LAST)
def skew_made_normal(c):
    cells = c.table.marker
    c.table["marker"] = (cells.mean() + cells.std() * ndtri(cells.rank() / (len(cells) + 1))).round(
        2
    )
    return ["marker"]


@fault(LAST)
def sex_flipped(c):
    c.table["sex"] = c.table.sex.map({"M": "F", "F": "M"})
    return ["sex"]


@fault(LAST)
def dropout_in_one_arm(c):
    c.table.loc[(c.table.arm == "drug") & c.some(0.6), ["score8", "score12"]] = np.nan
    return ["score8", "score12"]


@fault(LAST)
def region_predicts_stage(c):
    c.table["region"] = np.where(
        c.some(0.8), np.array(["North", "South", "East", "West"])[c.table.stage - 1], c.table.region
    )
    return ["region", "stage"]


@fault(LAST, DISCLOSURES)
def baseline_copied_with_new_follow_up(c):
    c.table[BASELINE] = c.real[BASELINE]
    return []


@fault(LAST, DISCLOSURES)
def each_row_between_two_neighbours(c):
    """As SMOTE makes them."""
    c.copy(c.some(1))
    numbers = ["age", "height", "weight", "marker", "sodium", *SCORES]
    x = c.real[numbers]
    z = ((x - x.mean()) / x.std()).fillna(0).to_numpy()
    other = x.iloc[KDTree(z).query(z, 2)[1][:, 1]].set_axis(x.index).fillna(x)
    blended = x + c.rng.random((len(x), 1)) * (other - x)
    c.table[numbers] = blended.round(1).round({"age": 0, "height": 0})
    return []
