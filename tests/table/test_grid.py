"""The grid that synthetic numbers keep to."""

import numpy as np
import pytest
from msgspec.structs import replace

from pybridge.table.column import Column
from pybridge.table.grid import common_grid, on_grid


@pytest.mark.parametrize("values", [(1, 0, 0), (10, 0, 20), (25, 50, 100), (2.5, 5, 10)])
def test_the_commonest_value_is_never_rounded_away(values):
    cells, column = np.repeat(values, [90, 30, 30]) * 1.0, Column("dose", "continuous", decimals=1)
    decimals, step = common_grid(cells, column)
    assert (on_grid(cells, replace(column, decimals=decimals, step=step)) == cells).all()
