"""The methods. Each is a function from the trial and a seed to a `Plan`."""

from pybridge.synth.methods import aipw, calibrated, complete_cases, imputed, neural_ode, weighted
from pybridge.synth.plan import Method

DEFAULT = "calibrated"

METHODS: dict[str, Method] = {
    method.__name__: method
    for method in (
        calibrated.calibrated,
        complete_cases.cc_all_stage,
        complete_cases.cc_by_stage,
        weighted.ipw_indicator,
        weighted.ipw_force_monotone,
        weighted.ipw_monotone,
        imputed.mi,
        imputed.mi_pooled,
        aipw.aipw,
        neural_ode.neural_ode,
    )
}
