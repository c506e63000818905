"""A run as a plain R script: one that needs mice, and nothing of pybridge."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pybridge.base.errors import InputError
from pybridge.imputation.chained_equations import Imputations
from pybridge.imputation.imputers import LOGREG, PMM, POLR, POLYREG, choose_imputers
from pybridge.imputation.plan import Group, ImputationPlan
from pybridge.imputation.predictor_matrix import CLUSTER
from pybridge.imputation.predictor_selection import Dropped
from pybridge.imputation.prepared_table import MAX_LEVELS, ColumnCoding, PreparedTable
from pybridge.imputation.r_code import formula, level_labels, literal, vector
from pybridge.table.column import Column

_HEAD = """\
# The same imputations in plain R. `completed` holds the tables, as complete(imp, "long") does.
library(mice)
RNGkind("Mersenne-Twister", "Inversion", "Rejection")"""
_KEEP_TIES = 'options(matprod = "internal") # BLAS can round equal rows unequally, and split ties'


def r_script(
    plan: ImputationPlan, result: Imputations, runs: Sequence[int], seed: int, file: Path | None
) -> str:
    """The script. `runs` are the iterations of the first call, and of each that went on from it.

    It reads `file` if there is one, which must be a CSV file that R reads alike. Otherwise it holds
    the table itself.
    """
    script = _Script(plan, result.m)
    lines = [*_head(plan), *script.data(file), "", f"set.seed({seed})"]
    setups = [plan.prepared(group) for group in plan.groups]
    for g, (group, prepared) in enumerate(zip(plan.groups, setups, strict=True), 1):
        lines += ["", *script.mice_call(g, group, prepared, runs[0])]
    for more in runs[1:]:
        lines += [
            f"imp[[{g}]] <- mice.mids(imp[[{g}]], maxit = {more}, {_passed_on(prepared)})"
            for g, prepared in enumerate(setups, 1)
            if prepared.chains
        ]
    lines += ["", *script.stack(setups), *script.repairs(result, setups)]
    if Dropped.COLLINEAR in result.dropped and any(
        p.chains and not p.chains.as_mice for p in setups
    ):
        lines += ["# A model lost a collinear predictor, by a rule that mice lacks. It may differ."]
    return "\n".join([*lines, "names(completed)[-(1:2)] <- own_names", ""])


def plain_mice_script(plan: ImputationPlan, m: int, iterations: int, seed: int) -> str:
    """A bare `mice()` call on the table, with no argument but the methods that the user chose."""
    script, columns = _Script(plan, m), plan.table.columns
    lines = [*_head(plan), *script.data(None), "method <- make.method(data)"]
    defaults, chosen = choose_imputers(columns, None), choose_imputers(columns, plan.imputers)
    for j in plan.order:
        if chosen[j].name != defaults[j].name and plan.table.missing[:, j].any():
            lines += [f"method[{script.at[j]}] <- {literal(chosen[j].name)}"]
    call = f"mice(data, {m}, method, maxit = {iterations}, seed = {seed}, printFlag = FALSE)"
    return "\n".join([*lines, f'completed <- complete({call}, "long")', ""])


def _head(plan: ImputationPlan) -> list[str]:
    """A method that only R has runs with R's default rounding, as it does on the R engine."""
    return [_HEAD, *[_KEEP_TIES] * (not plan.controls.r_methods), ""]


def _passed_on(prepared: PreparedTable) -> str:
    """The arguments that mice hands to its imputers, and forgets afterwards."""
    chains = prepared.chains
    assert chains is not None
    given = ["printFlag = FALSE"] + ["eps = 0"] * (not chains.as_mice)
    given += [f"donors = {chains.donors}"] * (chains.donors != 5)
    given += [f"matchtype = {chains.matchtype}"] * (chains.matchtype != 1)
    factors = (j for j, coding in prepared.codings.items() if coding.codes is not None)
    # From 3.17, mice would match a factor on canonical scores.
    given += ["quantify = FALSE"] * any(
        prepared.imputers.get(prepared.sources[j]) is PMM for j in factors
    )
    searched = {POLYREG, POLR} & set(chains.imputers)
    return ", ".join(given + ["nnet.MaxNWts = 1e6"] * bool(searched))


class _Script:
    """The lines of each part. R knows a column by its name if that is a plain one."""

    def __init__(self, plan: ImputationPlan, m: int) -> None:
        self.plan, self.table, self.m = plan, plan.table, m
        self.at = {j: place for place, j in enumerate(plan.order, 1)}
        plain = all(_is_plain(name) for name in self.table.names)
        self.names = {j: self.table.names[j] if plain else f"v{self.at[j]}" for j in plan.order}

    def data(self, file: Path | None) -> Iterator[str]:
        columns = self.table.columns
        if file is not None:
            yield f"file <- {literal(str(file))}"
            yield 'data <- read.csv(file, stringsAsFactors = TRUE, encoding = "UTF-8")'
            yield f"names(data) <- {vector(self.names.values())}"
        else:
            yield "# This is the real table. Keep the script as safe as the data."
            yield f"data <- data.frame(row.names = seq_len({len(self.table)}))"
        for j, name in self.names.items():
            cells, column = self.table.values[:, j], columns[j]
            if not column.discrete:
                numbers = f"data${name}" if file else vector(cells)
                if not file or np.isnan(cells).all():
                    yield f"data${name} <- as.numeric({numbers})"
                continue
            ordered = ", ordered = TRUE" * (column.kind == "ordinal")
            codes = f"data${name}" if file else f"{vector(cells + 1)}, 1:{len(column.levels)}"
            yield f"data${name} <- factor({codes}, {vector(level_labels(column))}{ordered})"
        yield f"own_names <- {vector(columns[j].name for j in self.names)}"
        yield "imp <- rows <- list()"

    def mice_call(
        self, g: int, group: Group, prepared: PreparedTable, iterations: int
    ) -> Iterator[str]:
        chains, by = prepared.chains, self.plan.controls.by
        rows = "seq_len(nrow(data))"
        if by is not None:
            value = self._cell(self.table.columns[by], group.table.values[0, by])
            rows = f"which(data${self.names[by]} == {value})"
        yield f"rows[[{g}]] <- {rows}"
        if chains is None:
            return
        self._refuse(group, prepared)
        codings = {c.source: c for c in prepared.every_coding}
        yield f"part <- data[rows[[{g}]], , drop = FALSE]"
        yield from self._recoded(prepared)
        yield 'method <- post <- setNames(rep("", ncol(part)), names(part))'
        yield "predictors <- 0 * make.predictorMatrix(part)"
        yield "where <- is.na(part)"
        for k, coding in prepared.codings.items():
            yield from self._model(k, coding.source, prepared, codings)
        targets = [self.names[prepared.sources[k]] for k in chains.sequence]
        arguments = f"m = {self.m}, method = method, predictorMatrix = predictors, where = where"
        reordered = targets != [name for name in self.names.values() if name in targets]
        reordered |= bool(chains.passive)  # which mice would visit last, from 3.18
        put_off = reordered and iterations == 1  # at which mice 3.16 stops, given a sequence
        arguments += f", post = post,\n  maxit = {0 if put_off else iterations}"
        if reordered:
            yield f"visit <- {vector(targets)}"
            arguments += ", visitSequence = visit"
        if chains.ignore is not None:
            yield f"ignore <- seq_len(nrow(part)) %in% {vector(np.flatnonzero(chains.ignore) + 1)}"
            arguments += ", ignore = ignore"
        if chains.passive or not chains.as_mice:
            arguments += ", remove.constant = FALSE, remove.collinear = FALSE"
        arguments += f",\n  {_passed_on(prepared)}"
        yield f"imp[[{g}]] <- mice(\n  part, {arguments}\n)"
        if put_off:
            yield f"imp[[{g}]] <- mice.mids(imp[[{g}]], maxit = 1, {_passed_on(prepared)})"

    def _refuse(self, group: Group, prepared: PreparedTable) -> None:
        if outside := [one.name for one in prepared.imputers.values() if one.outside]:
            raise InputError(f"R has no imputer {outside[0]!r}, so no script gives this result.")
        large = self.plan.options and any(len(c.levels) > MAX_LEVELS for c in self.table.columns)
        if large or group.table.absent.any():
            raise InputError(
                "This trial has values that cannot exist, or a category with over 50 levels, and "
                "no plain call of mice treats those as pybridge does. Use the R engine instead."
            )

    def _recoded(self, prepared: PreparedTable) -> Iterator[str]:
        """The lines that give a column the units or the levels that its models had."""
        for j, coding in {c.source: c for c in prepared.every_coding}.items():
            cells = f"part${self.names[j]}"
            if coding.codes is None:
                if (coding.offset, coding.scale) != (0, 1):
                    yield f"{cells} <- {_encoded(cells, coding)}"
            elif not self.table.columns[j].discrete:
                yield f"{cells} <- factor({cells})"
            elif _is_cluster(prepared, j):
                yield f"{cells} <- as.integer({cells})"
            elif self._relabelled(prepared, coding):
                labels = vector(np.array(level_labels(self.table.columns[j]))[coding.codes])
                padded = f'sprintf("%04d", seq_len({len(coding.codes)}))'
                yield f"{cells} <- factor({cells}, {labels}, {padded}) # mice sorts labels as text"

    def _relabelled(self, prepared: PreparedTable, coding: ColumnCoding) -> bool:
        assert prepared.chains is not None and coding.codes is not None
        j, k = coding.source, prepared.sources.index(coding.source)
        unsorted = prepared.imputers.get(j) in (LOGREG, POLYREG, POLR)
        own = np.array_equal(coding.codes, np.arange(len(self.table.columns[j].levels)))
        return (unsorted and k not in prepared.chains.sorted_as) or not own

    def _model(
        self, k: int, j: int, prepared: PreparedTable, codings: dict[int, ColumnCoding]
    ) -> Iterator[str]:
        chains, name, columns = prepared.chains, literal(self.names[j]), self.table.columns
        assert chains is not None
        if k in chains.passive:
            read = {
                columns[i].name: (columns[i], self._decoded(self.names[i], prepared, coding))
                for i, coding in codings.items()
            }
            code, own = formula(self.plan.controls.passive[j], columns[j], read), codings[j]
            if (own.offset, own.scale) != (0, 1):
                code = _encoded(code, own)
            yield f"method[{name}] <- {literal(f'~ I({code})')}"
        else:
            package, _, method = prepared.imputers.get(j, PMM).name.rpartition("::")
            if package:
                yield f"library({literal(package)}, character.only = TRUE)"
            yield f"method[{name}] <- {literal(method)}"
        codes = chains.predictors[k].astype(int)
        for code_ in np.unique(codes[codes != 0]).tolist():
            used = dict.fromkeys(
                self.names[prepared.sources[i]] for i in np.flatnonzero(codes == code_)
            )
            yield f"predictors[{name}, {vector(used)}] <- {code_}"
        if not np.array_equal(chains.imputed[:, k], np.isnan(chains.values[:, k])):
            rows = vector(np.flatnonzero(chains.imputed[:, k]) + 1)
            yield f"where[, {name}] <- seq_len(nrow(part)) %in% {rows}"
        if k in chains.bounds:
            squeeze = f"imp[[j]][, i] <- squeeze(imp[[j]][, i], {vector(chains.bounds[k])})"
            yield f"post[{name}] <- {literal(squeeze)}"

    def _decoded(self, code: str, prepared: PreparedTable, coding: ColumnCoding) -> str:
        """R code for a column in its own units or labels, from the code for it as recoded."""
        column = self.table.columns[coding.source]
        if coding.codes is None:
            if (coding.offset, coding.scale) == (0, 1):
                return code
            return f"({code} * {literal(coding.scale)} + {literal(coding.offset)})"
        if not column.discrete:
            return f"(as.integer({code}) - 1)"
        if not (_is_cluster(prepared, coding.source) or self._relabelled(prepared, coding)):
            return code
        labels, ordered = np.array(level_labels(column)), literal(column.kind == "ordinal")
        own = f"{vector(labels[coding.codes])}[as.integer({code})]"
        return f"factor({own}, {vector(labels)}, ordered = {ordered})"

    def stack(self, setups: Sequence[PreparedTable]) -> Iterator[str]:
        yield f"row <- rep(seq_len(nrow(data)), {self.m})"
        yield f"completed <- data.frame(.imp = rep(1:{self.m}, each = nrow(data)), .id = row)"
        yield "completed[names(data)] <- data[row, ]"
        for g, prepared in enumerate(setups, 1):
            yield f"own <- row %in% rows[[{g}]]"
            if prepared.chains:
                yield f'long <- complete(imp[[{g}]], "long")'
            for coding in prepared.codings.values():
                name = self.names[coding.source]
                cells = self._decoded(f"long${name}", prepared, coding)
                yield f"completed${name}[own] <- {cells}"

    def repairs(self, result: Imputations, setups: Sequence[PreparedTable]) -> Iterator[str]:
        """The cells that no model drew, or that were rounded, or moved to keep a rule."""
        tables = np.vstack([result.table(i) for i in range(self.m)])
        drawn = np.tile(self.table.values, (self.m, 1))
        for j in result.moments:
            drawn[np.tile(result.imputed[:, j], self.m), j] = result.cells[j].ravel()
        if self.plan.controls.by is not None:
            by_table = drawn.reshape(self.m, len(self.table), -1)
            for group, prepared in zip(self.plan.groups, setups, strict=True):
                for j in prepared.constants:
                    by_table[:, group.rows, j] = group.table.values[:, j]
        changed = (tables != drawn) & ~(np.isnan(tables) & np.isnan(drawn))
        if changed.any():
            yield "# Where pybridge departs from mice: constants, rounding, and rules that it kept."
        for j in np.flatnonzero(changed.any(axis=0)).tolist():
            rows, column = np.flatnonzero(changed[:, j]), self.table.columns[j]
            cells = vector(tables[rows, j] + column.discrete)
            cells = f"levels(completed${self.names[j]})[{cells}]" if column.discrete else cells
            yield f"completed${self.names[j]}[{vector(rows + 1)}] <- {cells}"

    @staticmethod
    def _cell(column: Column, value: float) -> str:
        return literal(level_labels(column)[int(value)] if column.discrete else float(value))


def _is_cluster(prepared: PreparedTable, j: int) -> bool:
    assert prepared.chains is not None
    return bool((prepared.chains.predictors[:, prepared.sources.index(j)] == CLUSTER).any())


def _encoded(code: str, coding: ColumnCoding) -> str:
    return f"({code} - {literal(coding.offset)}) / {literal(coding.scale)}"


def _is_plain(name: str) -> bool:
    reserved = "if else repeat while function for next break in TRUE FALSE NULL Inf NaN NA"
    letters = name.replace(".", "_")
    simple = letters.isascii() and letters.isidentifier() and name[0].isalpha()
    return simple and name not in reserved.split() and not name.startswith("NA_")
