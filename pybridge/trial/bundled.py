"""The public tables that ship with pybridge. data/README.md gives their credit and licences."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pybridge.base.errors import choose
from pybridge.trial.spec import Spec
from pybridge.trial.spec_parsing import read_spec
from pybridge.trial.trial import Trial

_FOLDER = Path(__file__).parent / "data"


@dataclass(frozen=True)
class Bundled:
    """A table, the R package that also holds it, and the part of it that a name stands for."""

    name: str
    file: str
    package: str
    item: str
    complete_in: str | None = None  # keep the rows with this column, and the spec's columns

    @property
    def spec_file(self) -> Path:
        """The commented spec that goes with the table."""
        return _FOLDER / f"{self.name}.toml"

    def spec(self) -> Spec:
        """The table's spec."""
        return read_spec(self.spec_file)

    def whole(self) -> pd.DataFrame:
        """The table as its R package has it."""
        return pd.read_csv(_FOLDER / self.file, engine="pyarrow").convert_dtypes()

    def part(self, whole: pd.DataFrame) -> pd.DataFrame:
        """The rows and columns of `whole` that this name stands for."""
        if self.complete_in is None:
            return whole
        rows = whole.dropna(subset=[self.complete_in]).reset_index(drop=True)
        schema = Trial(rows, self.spec()).schema
        return rows[[*schema.layout.id, *schema.names]]


BUNDLED = {
    table.name: table
    for table in (
        Bundled("actg175", "actg175.csv", "speff2trial", "ACTG175"),
        Bundled("actg175-complete", "actg175.csv", "speff2trial", "ACTG175", complete_in="cd496"),
        Bundled("pbcseq", "pbcseq.csv", "survival", "pbcseq"),
        Bundled("rotterdam", "rotterdam.csv", "survival", "rotterdam"),
        Bundled("lalonde", "lalonde.csv", "MatchIt", "lalonde"),
    )
}


def bundled_trial(name: str) -> Trial:
    """A bundled table with its spec."""
    table = choose("bundled table", name, BUNDLED)
    return Trial(table.part(table.whole()), table.spec())
