"""SDV's HMA on a folder of linked tables. Nothing here imports pybridge.

    python benchmarks/linked/hma.py REAL OUT ID TABLE ... [--read-by PROGRAM.R]

The first table has a row per person. With `--read-by`, HMA gets only the columns that the program
names, as its model grows with the square of a table's columns. It refuses more than five tables.
The output has the input's formats.
"""

import argparse
import re
import resource
import time
import warnings
from pathlib import Path

import pandas as pd
import pyreadstat
import rdata


def read(path: Path) -> pd.DataFrame:
    if path.suffix == ".xpt":
        return pyreadstat.read_xport(path, disable_datetime_conversion=True)[0]
    if path.suffix == ".rda":
        (table,) = rdata.read_rda(path).values()
        table = table.rename(columns=str).reset_index(drop=True)
        return table.apply(lambda c: c.astype(float if c.dtype.kind in "if" else object))
    return pd.read_csv(path)


def write(table: pd.DataFrame, path: Path) -> None:
    if path.suffix == ".xpt":
        pyreadstat.write_xport(table, path)
    elif path.suffix == ".rda":
        texts = dict.fromkeys(table.select_dtypes(object), "string")
        rdata.write_rda(path, {path.stem: table.astype(texts)})
    else:
        table.to_csv(path, index=False)


def synthesize(tables: dict[str, pd.DataFrame], key: str) -> dict[str, pd.DataFrame]:
    from sdv.metadata import Metadata
    from sdv.multi_table import HMASynthesizer

    def sdtype(column: pd.Series) -> str:
        numeric = column.dtype.kind in "if" and column.nunique() > 12
        return "id" if column.name == key else "numerical" if numeric else "categorical"

    people, *children = tables
    described = {
        name: {"columns": {column: {"sdtype": sdtype(table[column])} for column in table}}
        for name, table in tables.items()
    }
    described[people]["primary_key"] = key
    link = {"parent_table_name": people, "parent_primary_key": key, "child_foreign_key": key}
    links = [link | {"child_table_name": child} for child in children]
    metadata = Metadata.load_from_dict({"tables": described, "relationships": links})
    synthesizer = HMASynthesizer(metadata, verbose=False)
    synthesizer.fit(tables)
    print(f"fitted after {time.process_time():.0f} CPU seconds", flush=True)
    return synthesizer.sample(len(tables[people]), people)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("id")
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--read-by", type=Path)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    files = {name: next(given.real.glob(f"{name}.*")) for name in given.tables}
    tables = {name: read(path) for name, path in files.items()}
    if given.read_by:
        words = set(re.findall(r"\w+", given.read_by.read_text()))
        tables = {name: table.loc[:, table.columns.isin(words)] for name, table in tables.items()}
    print({name: table.shape for name, table in tables.items()}, flush=True)
    given.out.mkdir(exist_ok=True)
    for name, table in synthesize(tables, given.id).items():
        write(table, given.out / files[name].name)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{time.process_time():.1f} CPU seconds, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
