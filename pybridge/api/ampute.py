"""Amputation: imposing missing values on a trial by a stated mechanism."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pybridge.base.arguments import checked
from pybridge.base.results import Result, records
from pybridge.base.seeds import settle
from pybridge.missingness.mechanisms import Mechanism
from pybridge.missingness.scenario import Scenario, parse_scenario, read_scenario
from pybridge.trial.trial import Trial


class Amputed(Result):
    """What `ampute` returns: a trial with missing values imposed, and the rates that they reached.

    Attributes
    ----------
    trial : Trial
        The incomplete trial, which every other call takes.
    seed : int
        The seed that was used.

    Examples
    --------
    >>> amputed = pybridge.ampute(pybridge.data("actg175-complete"), "actg175/1A", seed=1)
    >>> bool(amputed.trial.missing.any())
    True
    """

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
        """The incomplete table.

        Returns
        -------
        pandas.DataFrame
            With the ids, index and row order of your table.

        Examples
        --------
        >>> amputed = pybridge.ampute(pybridge.data("actg175-complete"), "actg175/1A", seed=1)
        >>> bool(amputed.to_frame().isna().any(axis=None))
        True
        """
        return self.trial.to_frame()

    def summary(self) -> pd.DataFrame:
        """The rates of missingness, expected and reached.

        Returns
        -------
        pandas.DataFrame
            Per variable: its mechanism (MCAR, MAR or MNAR), its model's intercept, and the values
            hidden, as a count and as a share of those that were there.

        Examples
        --------
        >>> scenario = {"gaps": {"cd496": {"rate": 0.25}}}
        >>> rates = pybridge.ampute(pybridge.data("actg175-complete"), scenario, seed=1).summary()
        >>> rates.mechanism.tolist(), rates.expected.round(2).tolist()
        (['MCAR'], [0.25])
        """
        return self.mechanism.rates(self.trial)

    def to_dict(self) -> dict[str, Any]:
        rates = records(self.summary())
        return {"headline": self.headline(), "seed": self.seed, "table": rates, "notes": self.notes}


@checked
def ampute(
    trial: Trial, scenario: Scenario | Mapping[str, Any] | str | Path, *, seed: int | None = None
) -> Amputed:
    """Impose missing values by a logistic model for each column: MCAR, MAR or MNAR.

    Parameters
    ----------
    trial : Trial
        Usually a complete one. Values that are already missing stay so.
    scenario : str, Path or dict
        A scenario's file, a bundled name such as "actg175/1A", or its keys.
    seed : int, optional
        By default the scenario's own, or else one is drawn.

    Returns
    -------
    Amputed
        The incomplete trial, and the rates reached.

    Examples
    --------
    >>> scenario = {"gaps": {"cd496": {"rate": 0.25, "observed": {"age": 1.0}}}}
    >>> amputed = pybridge.ampute(pybridge.data("actg175-complete"), scenario, seed=1)
    >>> amputed.summary().mechanism.tolist()
    ['MAR']
    """
    trial.require_fixed_arm("amputation")
    source = "scenario"
    if isinstance(scenario, str | Path):
        source, scenario = str(scenario), read_scenario(scenario)
    elif not isinstance(scenario, Scenario):
        scenario = parse_scenario(scenario)
    seed = settle(scenario.seed if seed is None else seed)
    return Amputed(Mechanism(scenario, trial, source), seed)
