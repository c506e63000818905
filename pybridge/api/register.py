"""Adding a user's own parts by name."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from pybridge.base.arguments import checked
from pybridge.base.errors import choose

_REGISTRIES = {
    "method": "pybridge.synth.methods:METHODS",
    "stage": "pybridge.synth.stages.stage:STAGES",
    "imputer": "pybridge.imputation.imputers:IMPUTERS",
    "estimator": "pybridge.analysis.estimators:ESTIMATORS",
    "missing-data method": "pybridge.analysis.missing_data:MISSING_DATA_METHODS",
    "score": "pybridge.metrics.registry:SCORES",
    "kind of study": "pybridge.study.kinds:STUDY_KINDS",
}


@checked
def register(kind: str, part: Callable[..., Any], name: str | None = None) -> None:
    """Add a part of your own, which calls and study files in this process then know by name.

    Parameters
    ----------
    kind
        "method", "stage", "imputer", "estimator", "missing-data method", "score" or
        "kind of study".
    part
        A function or class, with the signature that docs/reference/extending.md gives for its kind.
    name
        What to call it; by default its own name. A bundled part's name is refused.

    Examples
    --------
    >>> def hot_deck(observed, predictors, new_predictors, rng):
    ...     return rng.choice(observed, len(new_predictors))
    >>> pybridge.register("imputer", hot_deck)
    >>> imputed = pybridge.impute(pybridge.data("actg175"), m=2, imputers="hot_deck", seed=1)
    >>> bool(imputed.table(1).cd496.isna().any())
    False
    """
    resolve_name(choose("kind of part", kind, _REGISTRIES)).register(part, name)
