"""Information loss: how far disclosure control moved the treatment effect that a replica has."""

from collections.abc import Iterator

import numpy as np

from pybridge.analysis.endpoints import endpoints
from pybridge.base.notes import Note
from pybridge.synth.replica.planned_analyses import PlannedAnalyses
from pybridge.synth.replica.regressions import fit_target
from pybridge.synth.replica.targets import Targets
from pybridge.trial.trial import Trial

_MAX_SHIFT = 0.3  # of an effect, in standard errors
_MAX_LOG_SE_RATIO = 0.15


def distortion_notes(real: Trial, targets: Targets) -> Iterator[Note]:
    """A note if winsorizing changed the primary effect or its standard error materially.

    It depends on the outliers, so no saved model holds it.
    """
    stored = {target.analysis.name: target for target in targets.analyses}
    contrasts = len(targets.arm_sizes) - 1
    arms = slice(1, contrasts + 1)
    for endpoint in endpoints(real.schema)[:1]:
        for analysis in PlannedAnalyses(real, endpoint).primary[:2]:
            after = stored.get(analysis.name)
            before = after and fit_target(analysis, real.schema, real.values, np.ones(len(real)))
            if not after or not before:
                continue
            if after.analysis.columns[:contrasts] != before.analysis.columns[:contrasts]:
                continue
            change = np.abs(after.coefficients[arms] - before.coefficients[arms])
            shift = (change / before.errors[arms]).max()
            ratio = np.mean(after.errors[arms] / before.errors[arms])
            if shift > _MAX_SHIFT or abs(np.log(ratio)) > _MAX_LOG_SE_RATIO:
                message = (
                    "one or two outliers, which are never released, sway the effect: without "
                    f"them it moves by {shift:.1f} standard errors, and its standard error is "
                    f"{ratio:.0%} of the real one"
                )
                yield Note("release", endpoint.name, message)
                break
