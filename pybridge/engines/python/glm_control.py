"""The limits at which R's `lm` and `glm` stop iterating, or leave a column out."""

import sys

EPSILON = sys.float_info.epsilon
MAX_ITERATIONS = 25
CONVERGED = 1e-8  # the relative change of deviance at which `glm` stops
LM_ALIASED, GLM_ALIASED = 1e-7, 1e-11  # the share of a column's norm that must be new
