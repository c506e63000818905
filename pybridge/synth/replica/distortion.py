"""How far disclosure control moved the trial's answers, which a replica then has."""

from collections.abc import Iterator

import numpy as np

from pybridge.analysis.effects import endpoints
from pybridge.base.notes import Note
from pybridge.synth.replica.analyses import estimate
from pybridge.synth.replica.planned import Planned
from pybridge.synth.replica.targets import Targets
from pybridge.trial.trial import Trial

_MOVED, _WIDENED = 0.3, 0.15  # standard errors; and the log ratio of two of them


def distortions(real: Trial, targets: Targets) -> Iterator[Note]:
    """A note where outliers decide an effect. It depends on them, so no saved model holds it."""
    stored = {found.analysis.name: found for found in targets.analyses}
    arms = slice(1, len(targets.arm_sizes))
    for endpoint in endpoints(real.schema)[:1]:
        for analysis in Planned(real, endpoint).primary[:2]:
            ours = stored.get(analysis.name)
            theirs = ours and estimate(analysis, real.schema, real.values, np.ones(len(real)))
            if (
                not ours
                or not theirs
                or ours.analysis.columns[: arms.stop - 1]
                != theirs.analysis.columns[: arms.stop - 1]
            ):
                continue
            moved = (
                np.abs(ours.coefficients[arms] - theirs.coefficients[arms]) / theirs.errors[arms]
            ).max()
            ratio = np.mean(ours.errors[arms] / theirs.errors[arms])
            if moved > _MOVED or abs(np.log(ratio)) > _WIDENED:
                message = (
                    "one or two outliers, which are never released, sway the effect: without "
                    f"them it moves by {moved:.1f} standard errors, and its standard error is "
                    f"{ratio:.0%} of the real one"
                )
                yield Note("release", endpoint.name, message)
                break
