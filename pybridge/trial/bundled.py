"""The public tables that ship with pybridge. data/README.md gives their credit and licences."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pybridge.base.errors import choose
from pybridge.trial.spec import Spec, read_spec
from pybridge.trial.trial import Trial

_FOLDER = Path(__file__).parent / "data"


@dataclass(frozen=True)
class Bundled:
    """A table, the R package that also holds it, and the part of it that a name stands for."""

    name: str
    about: str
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
        Bundled(
            "actg175",
            "ACTG 175, an HIV trial: 2,139 people, 37% of them without a week-96 CD4 count",
            "actg175.csv",
            "speff2trial",
            "ACTG175",
        ),
        Bundled(
            "actg175-complete",
            "ACTG 175's 1,342 people with a week-96 CD4 count, as the published study used them",
            "actg175.csv",
            "speff2trial",
            "ACTG175",
            complete_in="cd496",
        ),
        Bundled(
            "pbcseq",
            "The Mayo Clinic's liver trial: 312 people, 1,945 visits at irregular times, and death",
            "pbcseq.csv",
            "survival",
            "pbcseq",
        ),
        Bundled(
            "rotterdam",
            "The Rotterdam cohort: 2,982 people with breast cancer, hormonal treatment, and death",
            "rotterdam.csv",
            "survival",
            "rotterdam",
        ),
        Bundled(
            "lalonde",
            "LaLonde's job training data: 185 trainees, 429 survey controls, and later earnings",
            "lalonde.csv",
            "MatchIt",
            "lalonde",
        ),
    )
}


def bundled_trial(name: str) -> Trial:
    """A bundled table with its spec."""
    table = choose("bundled table", name, BUNDLED)
    return Trial(table.part(table.whole()), table.spec())
