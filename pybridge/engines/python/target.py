"""What the Python engine's imputers are given: `imputer(target, rows, stream)`.

`rows` are the rows of the design that are in use, and `stream` is R's random stream. An imputer
returns one draw of the recipients' values.
"""

from dataclasses import dataclass, field

import numpy as np


@dataclass(slots=True)
class Target:
    """An incomplete column, with the table as the current chain has it."""

    column: int
    levels: int  # 0 for a number
    x: np.ndarray  # the whole design, transposed: (terms, people); row 0 is the intercept
    gram: np.ndarray  # its cross-products over the donors, for the predictors and the response
    predictors: np.ndarray  # the rows that may predict the column, in mice's order, 0 first
    response: int  # the row that holds the column itself, where it is regressed as a number
    is_donor: np.ndarray  # per person, 1 for a donor and else 0
    donors: np.ndarray  # the people with an observed value, to whom the model is fitted
    values: np.ndarray  # those values
    recipients: np.ndarray  # the people with a missing value
    shift: np.ndarray | float = 0.0  # for each of them, the δ adjustment
    start: np.ndarray | None = None  # the last fit, as a warm start for the next
    warnings: set[str] = field(default_factory=set)  # what its imputer has to report
