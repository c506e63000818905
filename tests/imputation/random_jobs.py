"""Random tables and controls, each as pybridge's options and as the R that a user would write."""

import numpy as np
import pandas as pd

from .live_mice import matrix, vector

LABELS = ["b", "A", "10", "2", "c d"]
METHODS = {
    "number": ["pmm", "norm", "norm.nob", "norm.boot", "norm.predict", "mean", "sample"],
    "binary": ["logreg", "logreg.boot", "pmm", "sample"],
    "factor": ["polyreg", "pmm", "sample"],
    "ordered": ["polr", "polyreg", "pmm"],
}


def random_table(rng):
    rows, columns, kinds = rng.integers(60, 160), {}, {}
    shared = rng.normal(size=rows)
    for j in range(rng.integers(3, 7)):
        name, kind = f"x{j}", "number" if j < 2 else rng.choice(list(METHODS))
        latent = rng.uniform(0, 1) * shared + rng.normal(size=rows)
        if kind == "number":
            cells = pd.Series((latent + rng.choice([0, 5])) * rng.choice([1, 30])).round(3)
        else:
            count = 2 if kind == "binary" else rng.integers(3, 5)
            codes = pd.qcut(latent, count, labels=False)
            levels = rng.permutation(LABELS)[:count].tolist()
            cells = pd.Series(pd.Categorical.from_codes(codes, levels, kind == "ordered"))
        share = 0.2 if j == 0 else rng.choice([0, 0.05, 0.3])
        columns[name], kinds[name] = cells.mask(rng.random(rows) < share), kind
    return pd.DataFrame(columns), kinds


def random_job(seed):
    """A table, the options of `impute`, further iterations, and R code that makes the same mids."""
    rng = np.random.default_rng(seed)
    frame, kinds = random_table(rng)
    options = {"m": int(rng.integers(1, 4)), "iterations": int(rng.integers(2, 4)), "seed": seed}
    arguments, methods, setup = [], {}, []

    def chosen(share=0.25):
        return rng.random() < share

    if chosen(0.6):
        methods = {name: str(rng.choice(METHODS[kind])) for name, kind in kinds.items()}
    if chosen():
        frame["product"] = np.nan if chosen(0.5) else frame.x0 * frame.x1 / 10
        methods["product"] = "~I(x0 * x1 / 10)"
    if chosen(0.15):
        methods["x1"] = ""
    if chosen():
        options["where"] = frame.isna() ^ (rng.random(frame.shape) < 0.03)
        if chosen(0.5):
            options["where"] |= frame.isna()
        setup += [f"where <- {matrix(options['where'])} > 0"]
        arguments += ["where = where"]
    if methods:
        options["imputers"] = methods
        setup += [f"method <- mice::make.method(data{', where' * ('where' in options)})"]
        setup += [f"method[{vector(methods)}] <- {vector(methods.values())}"]
        arguments += ["method = method"]
    if chosen(0.15):
        options["predictors"] = "quickpred"
        arguments += ["predictorMatrix = mice::quickpred(data)"]
    elif chosen():
        options["predictors"] = (rng.random((frame.shape[1],) * 2) < 0.7).astype(int)
        np.fill_diagonal(options["predictors"], 0)
        setup += [f"uses <- {matrix(options['predictors'])}", "rownames(uses) <- names(data)"]
        arguments += ["predictorMatrix = uses"]
    if chosen():
        names = [*rng.permutation(frame.columns).tolist(), *["x0"] * chosen(0.5)]
        options["visit"] = (
            names if chosen(0.5) else str(rng.choice(["monotone", "revmonotone", "arabic"]))
        )
        arguments += [f"visitSequence = {vector(np.atleast_1d(options['visit']).tolist())}"]
    elif "product" in methods:  # which mice would visit last, from 3.18
        arguments += ["visitSequence = names(data)"]
    if chosen():
        options["ignore"] = rng.random(len(frame)) < 0.2
        arguments += [f"ignore = {vector(options['ignore'])} > 0"]
    if chosen():
        options["bounds"] = {"x0": tuple(frame.x0.quantile([0.2, 0.7]))}
        squeeze = (
            f"imp[[j]][, i] <- mice::squeeze(imp[[j]][, i], {vector(options['bounds']['x0'])})"
        )
        setup += ["post <- mice::make.post(data)", f"post['x0'] <- '{squeeze}'"]
        arguments += ["post = post"]
    matching = ", quantify = FALSE"  # a factor by its codes, as before mice 3.17
    if chosen():
        options |= {"donors": int(rng.integers(1, 12)), "matchtype": int(rng.integers(3))}
        matching += f", donors = {options['donors']}, matchtype = {options['matchtype']}"
    arguments += [f"m = {options['m']}, maxit = {options['iterations']}, seed = {seed}"]
    call = f"mice::mice(data, {', '.join(arguments)}, printFlag = FALSE{matching})"
    if more := 2 * chosen():
        call = f"mice::mice.mids({call}, maxit = {more}, printFlag = FALSE{matching})"
    return frame, options, more, "\n".join([*setup, call])
