"""A plain `mice()` call, written by hand: nothing of pybridge's set-up comes between."""

import numpy as np
import pandas as pd

from pybridge.engines import get_engine


def r(code):
    get_engine("r")
    from rpy2 import rinterface

    quiet = (
        f"local({{ before <- options(matprod = 'internal'); on.exit(options(before))\n{code} }})"
    )
    return rinterface.evalr(f"suppressWarnings(try({quiet}, silent = TRUE))")


def vector(values):
    def one(x):
        if pd.isna(x):
            return "NA"
        return repr(x) if isinstance(x, str) else float(x).hex()

    return f"c({', '.join(map(one, values))})"


def data_frame(frame):
    def column(cells):
        if isinstance(cells.dtype, pd.CategoricalDtype):
            ordered = str(cells.cat.ordered).upper()
            return f"factor({vector(cells)}, {vector(cells.cat.categories)}, ordered = {ordered})"
        if pd.api.types.is_bool_dtype(cells):
            return f"as.logical({vector(cells)})"
        return vector(cells) if cells.dtype.kind in "iuf" else f"factor({vector(cells)})"

    return f"data.frame({', '.join(f'{name} = {column(cells)}' for name, cells in frame.items())})"


def matrix(cells):
    flat, rows = vector(np.asarray(cells).ravel("F")), len(cells)
    return f"matrix({flat}, {rows}, dimnames = list(NULL, names(data)))"


def completed(frame, code):
    """The numbers of the stacked tables of `code`, a mids of `data`; None if R stops."""
    found = r(
        f"data <- {data_frame(frame)}\nimputed <- {{ {code} }}\n"
        "as.double(data.matrix(mice::complete(imputed, 'long')[names(data)]))"
    )
    return None if "try-error" in found.rclass else np.reshape(list(found), (frame.shape[1], -1)).T


def numbers(stacked):
    """Stacked tables as R's `data.matrix` gives them: a Categorical's codes count from 1."""
    columns = [
        cells.cat.codes.replace(-1, np.nan) + 1 if cells.dtype == "category" else cells
        for _, cells in stacked.drop(columns=".imp").items()
    ]
    return np.column_stack([cells.to_numpy(float, na_value=np.nan) for cells in columns])


def differing(ours, theirs):
    return int((~np.isclose(ours, theirs, rtol=1e-7, atol=1e-9, equal_nan=True)).sum())


def scripted(imputed):
    """The numbers of the tables that a result's own R script gives."""
    script = f"options(matprod = 'default')\n{imputed.r_script()}"
    found = r(script + "as.double(data.matrix(completed[-(1:2)]))")
    assert "try-error" not in found.rclass, found[0]
    return np.reshape(list(found), (imputed.original.shape[1], -1)).T
