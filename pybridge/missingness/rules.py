"""Keeping rules about missing values, such as that an unfilled form has no tick."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pybridge.trial.schema import Schema

if TYPE_CHECKING:
    from pybridge.missingness.response_models import ResponseModel


def forced_response(
    schema: Schema, models: Sequence["ResponseModel"], j: int, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows in which the rules need variable j observed, and those where they need it missing.

    What would be lost with it, as later visits are under dropout, counts too.
    """
    kept, hidden = np.zeros((2, len(values)), dtype=bool)
    lost = {j}
    for model in models if schema.missingness_rules else ():
        if lost.intersection(model.monotone_parents):
            lost.add(model.variable)
    for rule in schema.missingness_rules:
        if places := [at for at, k in enumerate(rule.reads) if k in lost]:
            without = values[:, rule.reads]
            without[:, places] = np.nan
            before, after = rule.breaks(values), rule.broken(without)
            kept, hidden = kept | (after & ~before), hidden | (before & ~after)
    return kept, hidden & ~kept
