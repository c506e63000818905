"""Non-inferiority: the margin as a point on the effect's scale, on the side that is worse."""

import math

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.estimates import Measure
from pybridge.analysis.estimators import measure_of
from pybridge.base.errors import InputError


def margin_of(context: AnalysisContext) -> float:
    """The effect at which an arm is inferior, on the model's scale; 0 without a margin.

    It is below 0 if higher is better. Unless the options say which is, or a response is counted,
    the side of no effect on which the margin lies is the worse one.
    """
    options = context.options
    if (margin := options.margin) is None:
        if options.better:
            raise InputError("`better` says on which side a margin lies. Give the margin too.")
        return 0.0
    measure = measure_of(context)
    better = options.better or ("higher" if options.responder else None)
    if (
        not math.isfinite(margin)
        or margin == float(measure.ratio)
        or (measure.ratio and margin <= 0)
    ):
        example = "a ratio other than 1, such as 1.3" if measure.ratio else "a number other than 0"
        raise InputError(f"The margin of a {measure.label} is {example}; not {margin:g}.")
    if measure == Measure.RISK_DIFFERENCE and abs(margin) >= 1:
        raise InputError(
            f"The margin of a risk difference is a share, such as 0.1; not {margin:g}."
        )
    value = math.log(margin) if measure.ratio else margin
    return value if better is None else math.copysign(value, 1 if better == "lower" else -1)


def reported_margin(margin: float, measure: Measure) -> float:
    """A margin on the model's scale as the effect is reported: a ratio as a ratio."""
    return math.exp(margin) if measure.ratio else margin


def margin_sentence(margin: float, measure: Measure, alpha: float) -> str:
    """Which direction is better, and what shows non-inferiority."""
    better, side = ("lower", "below") if margin > 0 else ("higher", "above")
    return (
        f"Non-inferiority: a {better} {measure.label} is better. An arm is non-inferior if its "
        f"whole interval lies {side} {reported_margin(margin, measure):.4g} (one-sided level "
        f"{alpha / 2:g})."
    )
