"""A part is modelled as a share of its whole, where a derived column gives such shares.

A whole that varies many times over, such as a count of all cells, makes its parts vary with it.
Small errors in a part's model would then be large ones in the share, which could pass 100%.
"""

from dataclasses import replace

import numpy as np

from pybridge.base.documents import Document, VariableIndex
from pybridge.synth.stages.inputs import StageInputs
from pybridge.table.dependencies import Dependencies
from pybridge.trial.schema import Schema

_WIDE = 0.5  # the SD of a whole's logarithm
_FEWEST = 20  # people who have both


class Whole(Document):
    """The variable that a part is a share of."""

    variable: VariableIndex
    typical: float  # a part is modelled as it would be in a whole of this size, to keep its units

    def factors(self, values: np.ndarray) -> np.ndarray:
        """What turns each row's modelled value into its part."""
        return values[:, self.variable] / self.typical


def fit_whole(inputs: StageInputs) -> tuple[Whole | None, StageInputs]:
    """The variable's whole, if it has one, and the inputs for a model of its share.

    It is the denominator of a derived ratio. The variable is the numerator, or else the whole
    explains most of its variance on the log scale. A variable with bounds or detection limits in
    its own units keeps those units.
    """
    j, cases = inputs.j, inputs.cases
    variable = inputs.variable
    bounded = variable.minimum or variable.maximum is not None or variable.limits
    if variable.discrete or bounded or variable.role not in ("baseline", "visit"):
        return None, inputs
    for part, k in sorted(_ratios(inputs.schema), key=lambda pair: pair[0] != j):
        if k not in inputs.predictors or not (cases.values[:, k] > 0).all():
            continue
        both = ~cases.imputed[:, j] & ~cases.imputed[:, k]
        own, whole = cases.values[both][:, [j, k]].T
        if (own > 0).sum() < _FEWEST or (own < 0).any() or np.log(whole).std() < _WIDE:
            continue
        logs = np.log([own[own > 0], whole[own > 0]])
        if part == j or np.var(logs[0] - logs[1]) < logs[0].var() / 2:
            found, inputs = Whole(k, float(2 ** np.log2(whole).mean().round())), inputs.where(both)
            values = inputs.cases.values.copy(order="F")
            values[:, j] /= found.factors(values)
            return found, replace(inputs, cases=replace(inputs.cases, values=values))
    return None, inputs


def _ratios(schema: Schema) -> list[tuple[int, int]]:
    """The numerator and denominator of each derived column that is a multiple of a ratio."""
    variables, found = schema.variables, []
    for rule in (v.derived for v in variables if v.derived and "/" in v.derived.text):
        pair = Dependencies(variables).places(rule.parents)
        if len(pair) == 2 and not any(variables[k].discrete for k in pair):
            columns = [variables[k] for k in pair]
            points = np.array([[3.0, 7.0], [6.0, 7.0], [3.0, 14.0]])
            at, *doubled = rule.expression.evaluate(columns, points)
            for order in (1, -1):
                if at > 0 and np.allclose(doubled[::order], [2 * at, at / 2], atol=0):
                    found.append((pair[::order][0], pair[::order][1]))
    return found
