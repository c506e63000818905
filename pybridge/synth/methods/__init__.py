"""The registry of generation methods.

A method is a function `(data: TrainingData, seed: int) -> GenerationPlan`.
"""

import inspect
from functools import wraps
from typing import Any

from pybridge.base.errors import InputError
from pybridge.base.registry import Registry
from pybridge.synth.plan import GenerationPlan, Method, TrainingData
from pybridge.table.cases import Cases

DEFAULT = "calibrated"


def _checked(name: str, method: Any) -> Method:
    """A method from outside the package, with a check of what it takes and returns."""
    try:
        inspect.signature(method).bind("data", "seed")
    except (TypeError, ValueError):
        raise InputError(f"The method {name!r} must be a function of (data, seed).") from None

    @wraps(method)
    def checking(data: TrainingData, seed: int) -> GenerationPlan:
        plan = method(data, seed)
        if not (isinstance(plan, GenerationPlan) and isinstance(plan.cases, Cases)):
            raise InputError(
                f"The method {name!r} must return a GenerationPlan of Cases, such as "
                "GenerationPlan(data.everyone)."
            )
        return plan

    return checking


METHODS: Registry[Method] = Registry(
    "method",
    {
        name: f"{__name__}.{module}:{name}"
        for module, names in {
            "calibrated": ["calibrated"],
            "aipw": ["aipw"],
            "imputed": ["mi", "mi_pooled"],
            "weighted": ["ipw_indicator", "ipw_force_monotone", "ipw_monotone"],
            "complete_cases": ["cc_all_stage", "cc_by_stage"],
            "neural_ode": ["neural_ode"],
        }.items()
        for name in names
    },
    _checked,
)
