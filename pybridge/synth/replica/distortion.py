"""Information loss: how far disclosure control moved the treatment effect that a replica has."""

from collections.abc import Iterator

import numpy as np

from pybridge.analysis.endpoints import endpoints
from pybridge.base.notes import Note
from pybridge.synth.replica.planned_analyses import PlannedAnalyses
from pybridge.synth.replica.regressions import RegressionTarget, fit_target
from pybridge.synth.replica.targets import Targets
from pybridge.trial.trial import Trial

_MAX_SHIFT = 0.3  # of an effect, in standard errors
_MAX_LOG_SE_RATIO = 0.15


def distortion_notes(real: Trial, targets: Targets) -> Iterator[Note]:
    """A note if winsorizing changed the primary effect or its standard error materially.

    It depends on the outliers, so no saved model holds it.
    """
    stored = {target.analysis.name: target for target in targets.analyses}
    for endpoint in endpoints(real.schema)[:1]:
        for analysis in PlannedAnalyses(real, endpoint).primary[:2]:
            after = stored.get(analysis.name)
            before = after and fit_target(analysis, real.schema, real.values, np.ones(len(real)))
            if message := distortion(before, after, len(targets.arm_sizes) - 1):
                yield Note("release", endpoint.name, message)
                break


def distortion(
    before: RegressionTarget | None, after: RegressionTarget | None, contrasts: int
) -> str | None:
    """How a regression's effects changed with disclosure control, if that is material."""
    if not (before and after):
        return None
    if after.analysis.columns[:contrasts] != before.analysis.columns[:contrasts]:
        return None
    arms = slice(1, contrasts + 1)
    change = np.abs(after.coefficients[arms] - before.coefficients[arms])
    shift = (change / before.errors[arms]).max()
    ratio = np.mean(after.errors[arms] / before.errors[arms])
    if not (shift > _MAX_SHIFT or abs(np.log(ratio)) > _MAX_LOG_SE_RATIO):
        return None
    return (
        "one or two outliers, which are never released, sway the effect: without them it moves "
        f"by {shift:.1f} standard errors, and its standard error is {ratio:.0%} of the real one"
    )
