"""The methods: functions from the trial and a seed to a `Plan`, in any module's `METHODS`."""

from pybridge.base.registry import offered
from pybridge.synth.plan import Method

DEFAULT = "calibrated"
METHODS: dict[str, Method] = {method.__name__: method for method in offered(__name__, "METHODS")}
