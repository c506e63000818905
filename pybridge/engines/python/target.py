"""What every imputer is given."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(slots=True)
class Target:
    """An incomplete column, with the table as the current chain has it."""

    column: int
    levels: int  # 0 for a number
    x: np.ndarray  # the whole design, (rows, people); row 0 is the intercept
    gram: np.ndarray  # its cross-products over the donors, for the predictors and the response
    predictors: np.ndarray  # the rows that may predict the column, in mice's order, 0 first
    response: int  # the row that holds the column itself, where it is regressed as a number
    learns: np.ndarray  # per person, 1 for a donor and else 0
    donors: np.ndarray  # the people whose values the model learns from
    values: np.ndarray  # those values
    gaps: np.ndarray  # the people to impute
    shift: np.ndarray | float = 0.0  # for each of them, the departure from missing at random
    start: np.ndarray | None = None  # the last fit, for an imputer that may go on from it
    warnings: set[str] = field(default_factory=set)  # what its imputer has to report
