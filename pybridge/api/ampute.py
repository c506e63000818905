"""Imposing gaps on a table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.results import Result, records
from pybridge.base.seeds import settle
from pybridge.missingness.mechanisms import Mechanism
from pybridge.missingness.scenario import Scenario, parse_scenario, read_scenario
from pybridge.trial.trial import Trial, check_trial


class Amputed(Result):
    """A trial with gaps imposed (`trial`), and the rates that they reached (`summary()`)."""

    def __init__(self, mechanism: Mechanism, seed: int) -> None:
        self.mechanism, self.seed = mechanism, seed
        self.trial = mechanism.impose(seed)
        self.notes = self.trial.notes

    def headline(self) -> str:
        whole = (~self.trial.missing.any(axis=1)).sum()
        about = self.mechanism.scenario.about or self.mechanism.scenario.pattern
        return (
            f"Gaps imposed with seed {self.seed}: {about}\n"
            f"{whole:,} of {len(self.trial):,} people have no gap"
        )

    def to_frame(self) -> pd.DataFrame:
        """The table with its gaps, and with its own ids."""
        return self.trial.to_frame()

    def summary(self) -> pd.DataFrame:
        """Per variable, the values hidden, and their share of those that were there."""
        mechanism, rows = self.mechanism, []
        for j in sorted({j for hides in mechanism.hides.values() for j in hides}):
            held = ~np.isnan(mechanism.trial.values[:, j])
            if held.any():
                hidden = self.trial.missing[held, j]
                rows.append(
                    (
                        self.trial.schema.names[j],
                        mechanism.assumption(j) if j in mechanism.gaps else "follows",
                        mechanism.intercepts.get(j),
                        mechanism.expected[held, j].mean(),
                        hidden.mean(),
                        hidden.sum(),
                        (~hidden).sum(),
                    )
                )
        names = ["variable", "mechanism", "intercept", "expected", "reached", "hidden", "observed"]
        return pd.DataFrame(rows, columns=names)

    def to_dict(self) -> dict[str, Any]:
        rates = records(self.summary())
        return {"headline": self.headline(), "seed": self.seed, "table": rates, "notes": self.notes}


def ampute(
    trial: Trial, scenario: Scenario | Mapping[str, Any] | str | Path, *, seed: int | None = None
) -> Amputed:
    """Hide values as a scenario says: a file, a bundled name such as "actg175/1A", or its keys.

    Without `seed`, the scenario's own is used, or else one is drawn.
    """
    check_trial(trial)
    trial.require_fixed_arm("amputation")
    source = "scenario"
    if isinstance(scenario, str | Path):
        source, scenario = str(scenario), read_scenario(scenario)
    elif not isinstance(scenario, Scenario):
        scenario = parse_scenario(scenario)
    seed = settle(scenario.seed if seed is None else seed)
    return Amputed(Mechanism(scenario, trial, source), seed)
