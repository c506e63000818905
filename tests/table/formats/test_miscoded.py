"""Text in the wrong encoding stops a file only in a column that is used."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from pybridge import InputError, Trial, evaluate, init, read_trial
from pybridge.trial.spec_parsing import parse_spec

WRITERS = {
    "csv": lambda table, path, column_labels: table.to_csv(path, index=False),
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
}


def saved(folder, suffix):
    """A table in UTF-8, but for a cell of `note` and the label of `hb`, which are in Latin-1."""
    table = pd.DataFrame(
        {"arm": ["é", "b"] * 3, "x": [1.5, 2, 3, 4, 5, 6], "hb": 1.0, "note": [*"abcde", "QQQ"]}
    )
    path = folder / f"t.{suffix}"
    WRITERS[suffix](table, path, column_labels={"x": "Größe", "hb": "QQQ"})
    path.write_bytes(path.read_bytes().replace(b"QQQ", b"Q\xe9Q"))
    return path


def read(path, *baseline, **keys):
    return read_trial(path, parse_spec({"arm": "arm", "baseline": list(baseline), **keys}))


@pytest.mark.parametrize("suffix", WRITERS)
def test_only_a_named_column_stops_the_file(suffix, tmp_path):
    path = saved(tmp_path, suffix)
    table = read(path, "x").to_frame()
    assert table["arm"].tolist() == ["é", "b"] * 3
    assert table["x"].tolist() == [1.5, 2, 3, 4, 5, 6]
    with pytest.raises(InputError, match=r"'note' has text that is not UTF-8 in row [67].*cp1252"):
        read(path, "note")
    assert "cp1252" in init(path, "arm").left_out["note"]
    if suffix != "csv":
        assert table.attrs["labels"]["x"] == "Größe"
        with pytest.raises(InputError, match="'hb' has a name or label that is not UTF-8"):
            read(path, "hb")


def test_a_miscoded_name_is_never_used(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("arm,x,Größe\na,1,170\nb,2,181\na,4,165\n", encoding="cp1252")
    assert len(read(path, "x")) == 3
    with pytest.raises(InputError, match=r"no column 'Größe', and some names are not UTF-8"):
        read(path, "Größe")
    assert init(path, "arm").spec.named == ("arm", "x")
    assert len(read(path, "Größe", file={"encoding": "cp1252"})) == 3


def test_miscoded_names_in_a_synthetic_table_are_still_seen(tmp_path):
    rng = np.random.default_rng(0)
    real, made = (pd.DataFrame({"arm": [0, 1] * 30, "y": rng.normal(size=60)}) for _ in range(2))
    made["who"] = ["".join(rng.choice(list("абвгдежзиклм"), 6)) for _ in range(60)]
    made.to_csv(tmp_path / "s.csv", index=False, encoding="cp1251")
    result = evaluate(Trial(real, arm="arm", outcome="y"), tmp_path / "s.csv")
    assert "who (a different text for most people" in result.headline()
