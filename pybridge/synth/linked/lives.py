"""What every table's model knows of the people whose rows it draws."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Lives:
    """Real or synthetic people. Person k is row k of `people`, and has the id k in every table."""

    people: pd.DataFrame  # their row, with all columns but those derived from other tables
    arm: np.ndarray  # 0 is the control
    start: np.ndarray  # of follow-up: days since 1970 if it is a date, and 0 if there is none
    follow_up: np.ndarray  # its length; infinite if no table tells
    predictors: pd.DataFrame  # complete numbers: of their row, and of the tables drawn so far
