import pandas as pd
import pytest

from pybridge import read_trial
from pybridge.trial.spec import parse_spec


@pytest.fixture
def column(tmp_path):
    """Read these cells as the CSV column x. The result is the trial and the column written back."""

    def read(cells, separator=",", stated=None, **keys):
        rows = [f'{"AB"[k % 2]}{separator}"{cell}"' for k, cell in enumerate(cells)]
        path = tmp_path / "t.csv"
        path.write_text("\n".join([f"arm{separator}x", *rows]), encoding="utf-8")
        spec = {"arm": "arm", "control": "A", "baseline": ["x"], "columns": {"x": stated or {}}}
        trial = read_trial(path, parse_spec(spec | keys))
        return trial, [None if pd.isna(x) else x for x in trial.to_frame()["x"]]

    return read
