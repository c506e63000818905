"""Rubin's rules, applied to the estimates of several completed tables.

The arithmetic is in `pybridge.imputation.rubins_rules`.
"""

import math
from collections.abc import Sequence

import numpy as np

from pybridge.analysis.estimates import EffectEstimate
from pybridge.imputation.rubins_rules import pool


def pool_estimates(fits: Sequence[Sequence[EffectEstimate]]) -> list[EffectEstimate]:
    """Each row pooled over the tables. One table's estimates are returned as they are."""
    if len(fits) == 1:
        return list(fits[0])
    return [_pooled(row) for row in zip(*fits, strict=True)]


def _pooled(row: Sequence[EffectEstimate]) -> EffectEstimate:
    for one in row:
        if math.isnan(one.estimate):
            return one
    estimates, errors = np.array([(one.estimate, one.standard_error) for one in row]).T[:, :, None]
    pooled = pool(estimates, errors**2, min(one.residual_df for one in row))
    return row[0]._replace(
        estimate=pooled.estimate.item(),
        standard_error=math.sqrt(pooled.variance.item()),
        df=pooled.df.item(),
        missing_information=pooled.missing_information.item(),
        mc_error=pooled.mc_error.item(),
        within_variance=pooled.within.item(),
        between_variance=pooled.between.item(),
    )
