"""The inputs of `Stage.fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from pybridge.base.disclosure_policy import DisclosurePolicy
from pybridge.privacy.tails import Range, ranges
from pybridge.regression.regressor import Place
from pybridge.synth.margins import QuantileCurve
from pybridge.table.cases import Cases
from pybridge.table.constraints import ordered_with
from pybridge.trial.durations import origin
from pybridge.trial.regressor import TrialRegressor
from pybridge.trial.schema import Schema, Variable

STACKED_ROWS = 3000  # imputed rows of all versions together, in the default stages
_UNBOUNDED = 1e300  # JSON has no infinity


@dataclass(frozen=True)
class StageInputs:
    """The variable j, its predictors, and the cases to fit its stage to."""

    regressor: TrialRegressor
    table: Cases  # everyone
    j: int
    cases: Cases
    scored: Cases  # the same, with predictors on their scales
    predictors: Sequence[int]
    scales: Mapping[int, QuantileCurve]
    policy: DisclosurePolicy
    pooled: bool = False  # average the fits to the completed tables, rather than keep each
    # Set where j is an event flag, to be drawn with its time: the start and end of the interval.
    interval: tuple[float, float | None] | None = None
    followed_until: float = 0.0  # the outcome's time is already drawn if it is earlier than this

    @property
    def schema(self) -> Schema:
        """The trial's schema."""
        return self.regressor.schema

    @property
    def variable(self) -> Variable:
        """The variable to generate."""
        return self.schema.variables[self.j]

    @property
    def place(self) -> Place:
        """Where notes on this stage belong."""
        return ("generate", self.variable.name)

    def where(self, rows: np.ndarray) -> "StageInputs":
        """The same, with only these of the cases."""
        return replace(self, cases=self.cases.where(rows), scored=self.scored.where(rows))

    def stated_bounds(self) -> Range:
        """The least and the greatest value that the spec admits."""
        low, high = self.variable.minimum, self.variable.maximum
        return (-_UNBOUNDED if low is None else low, _UNBOUNDED if high is None else high)

    def bounds(self) -> Range:
        """The least and the greatest value that the stage may release."""
        if not self.policy.enabled or self.variable.discrete:
            return self.stated_bounds()
        return ranges(self.table.only(self.j).having([0]).values[:, 0], self.variable).observed

    def since(self) -> int | None:
        """The earlier date to model this one from, if the duration varies less than the date."""
        if not self.schema.constraints:
            return None
        values, linked = self.cases.values, ordered_with(self.schema.constraints, self.j)
        known = {k for k in linked if k in self.predictors and not np.isnan(values[:, k]).any()}
        return origin(self.schema, values, self.j, known)

    def as_modelled(self, since: int | None) -> Variable:
        """The variable; or, without its bounds, as the time `since` another."""
        if since is None:
            return self.variable
        return msgspec.structs.replace(self.variable, minimum=None, maximum=None)

    def durations(self, since: int | None) -> Cases:
        """The cases, with this variable replaced by the time `since` another, if one is given."""
        if since is None:
            return self.cases
        cases, j = self.cases, self.j
        durations = np.array([t[:, j] - t[:, since] for t in cases.versions()])
        values, imputed = cases.values.copy(order="F"), cases.imputed.copy(order="F")
        values[:, j], draws = durations[0], dict(cases.draws)
        if j in draws or since in draws:
            imputed[:, j] |= imputed[:, since]
            draws[j] = durations[:, imputed[:, j]]
        return replace(cases, values=values, imputed=imputed, draws=draws)
