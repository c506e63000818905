"""The Python engine's imputers: `imputer(target, rows, stream)` returns a `ColumnModel`.

`rows` are the rows of the design that are in use, and `stream` is R's random stream. The imputer
fits its model and draws its parameters. The model then draws values, for this table or a new one.
"""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from pybridge.engines.protocol import Chains


@dataclass(slots=True)
class Target:
    """An incomplete column, with the table as the current chain has it."""

    chains: Chains
    column: int
    levels: int  # 0 for a number
    x: np.ndarray  # the whole design, transposed: (terms, people); row 0 is the intercept
    fixed: int  # the number of its first rows, which never change
    gram: np.ndarray  # its cross-products over the donors, for the predictors and the response
    predictors: np.ndarray  # the rows that may predict the column, in mice's order, 0 first
    response: int  # the row that holds the column itself, where it is regressed as a number
    is_donor: np.ndarray  # per person, 1 for a donor and else 0
    donors: np.ndarray  # the people with an observed value, to whom the model is fitted
    values: np.ndarray  # those values
    recipients: np.ndarray  # the people whose value is to be imputed
    classes: np.ndarray  # of a category: the codes that anybody has, in the order of its model
    shift: np.ndarray | float = 0.0  # for each recipient, the δ adjustment
    warnings: set[str] = field(default_factory=set)  # what its imputer has to report
    # For a set of rows, the last visit's `augmented_table`. A copy with other donors starts empty.
    kept: dict[bytes, tuple[np.ndarray, np.ndarray, int]] = field(default_factory=dict, init=False)


class ColumnModel(Protocol):
    """A fitted model of one column, with one draw of its parameters."""

    def draw(self, x: np.ndarray, people: np.ndarray, stream: np.ndarray) -> np.ndarray:
        """A value for each of these people, who are columns of the design `x`."""

    def pick(self, x: np.ndarray, people: np.ndarray, u: np.ndarray) -> np.ndarray:
        """As `draw`, from one uniform each, so that nobody's value depends on the others."""
