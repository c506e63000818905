"""The statistics of Table 1: each variable by arm, real beside synthetic."""

from collections.abc import Iterable

import numpy as np

from pybridge.metrics.descriptive.distributions import pooled_counts
from pybridge.metrics.profile import Profile
from pybridge.privacy.summaries import mean_and_sd


class ArmStatistics:
    """Summaries of groups of people: for each of the arms, its real and then its synthetic ones.

    Counts are exact. Pass them through `format_counts` before they are shown.
    """

    def __init__(self, real: Profile, other: Profile, arms: Iterable[int]) -> None:
        self.real, j = real, real.schema.arm
        self._groups = [(t, t.columns[j] == arm) for arm in arms for t in (real, other)]
        self.sizes = [int(rows.sum()) for _, rows in self._groups]

    def means_and_sds(self, j: int) -> list[tuple[float, float]]:
        """Per group, of number j. They are NaN where they would describe one or two people."""
        return [mean_and_sd(table.columns[j, rows]) for table, rows in self._groups]

    def overall_sd(self, j: int) -> float:
        """Of number j in the whole real table."""
        return mean_and_sd(self.real.columns[j])[1]

    def level_counts(self, j: int, most: int) -> tuple[list[str], np.ndarray]:
        """The labels of variable j, with rare ones pooled; and (groups, labels): their counts."""
        return pooled_counts(self.real, j, [t.columns[j, rows] for t, rows in self._groups], most)

    def missing_counts(self, j: int) -> np.ndarray:
        """(groups, 2): the people who do not miss variable j, and those who do."""
        missing = (table.trial.missing[rows, j] for table, rows in self._groups)
        return np.array([np.bincount(cells, minlength=2) for cells in missing])
