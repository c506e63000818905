"""Model formulas in Wilkinson and Rogers' notation, as R writes them. Reading one runs no code.

change ~ arm * base + log(age) + I(age^2) + factor(site)
Surv(days, died) ~ arm + `Karnofsky score`
"""

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from pybridge.base.documents import Document, VariableIndex
from pybridge.base.errors import InputError, suggest
from pybridge.table.column import Column

_TOKEN = re.compile(r"`([^`]+)`|([\w.@]+)|(\*\*|\S)")
_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
}
_AS_FACTOR, _AS_NUMBER = ("factor", "as.factor", "C"), ("as.numeric", "I")
_MAX_TOKENS, _MAX_BRACKETS, _MAX_COLUMNS, _MAX_POWER = 400, 80, 1000, 9


class Factor(Document):
    """One variable as a formula uses it."""

    name: str  # as results show it
    variable: VariableIndex
    categorical: bool
    function: str = ""
    power: int = 1

    def cells(self, columns: Sequence[Column], values: np.ndarray) -> np.ndarray:
        """Its codes if it is categorical, or else its numbers. NaN where it has none."""
        cells = values[:, self.variable]
        if self.categorical:
            return cells
        cells = columns[self.variable].numbers(cells)
        with np.errstate(all="ignore"):
            cells = _FUNCTIONS.get(self.function, np.asarray)(cells) ** self.power
        return np.where(np.isfinite(cells), cells, np.nan)


class DesignColumn(Document):
    """One column of a formula's design: a product of numbers and of indicators of levels."""

    name: str
    parts: tuple[tuple[Factor, float | None], ...]  # each with its level, if it is categorical

    @property
    def variables(self) -> set[int]:
        """The variables that it is made of."""
        return {factor.variable for factor, _ in self.parts}

    def cells(self, columns: Sequence[Column], values: np.ndarray) -> np.ndarray:
        """Its value in each row; NaN where a part is missing."""
        product = np.ones(len(values))
        for factor, level in self.parts:
            cells = factor.cells(columns, values)
            product *= cells if level is None else np.where(np.isnan(cells), np.nan, cells == level)
        return product


Terms = list[tuple[Factor, ...]]


@dataclass(frozen=True)
class Formula:
    """A response and its terms. For a time to an event, the response is the time."""

    text: str
    response: Factor
    terms: tuple[tuple[Factor, ...], ...]

    def expand(
        self,
        columns: Sequence[Column],
        values: np.ndarray,
        references: Mapping[int, int] | None = None,
    ) -> list[DesignColumn]:
        """The design's columns but the intercept, with the levels that these rows have.

        Factors have treatment contrasts, against the level that `references` gives for their
        column or else the first. As in R, a factor has a column for every level where the term
        without it is not in the model.
        """
        present = {frozenset(term) for term in ((), *self.terms)}
        references = references or {}
        found: list[DesignColumn] = []
        for term in self.terms:
            options = [
                _levels(columns, values, factor, references, frozenset(term) - {factor} in present)
                for factor in term
            ]
            if len(found) + math.prod(map(len, options)) > _MAX_COLUMNS:
                raise InputError(
                    f"The formula {self.text!r} has over {_MAX_COLUMNS:,} coefficients. "
                    "Leave out an interaction, or a factor with many levels."
                )
            for chosen in itertools.product(*options):
                name = ":".join(name for name, _ in chosen)
                found.append(
                    DesignColumn(name, tuple(zip(term, (x for _, x in chosen), strict=True)))
                )
        return found


def formula_design(
    columns: Sequence[Column], terms: Sequence[DesignColumn], values: np.ndarray
) -> np.ndarray:
    """The model matrix: an intercept and these terms. A row with a missing value holds NaN."""
    return np.array([np.ones(len(values)), *(term.cells(columns, values) for term in terms)]).T


def _levels(
    columns: Sequence[Column],
    values: np.ndarray,
    factor: Factor,
    references: Mapping[int, int],
    contrasted: bool,
) -> list[tuple[str, float | None]]:
    if not factor.categorical:
        return [(factor.name, None)]
    cells, variable = values[:, factor.variable], columns[factor.variable]
    levels = np.unique(cells[~np.isnan(cells)]).tolist()
    levels.sort(key=lambda level: level != references.get(factor.variable))
    labels = [variable.levels[int(x)] if variable.discrete else f"{x:g}" for x in levels]
    return [(f"{factor.name}={a}", b) for a, b in zip(labels, levels, strict=True)][contrasted:]


def parse_formula(
    text: str,
    columns: Sequence[Column],
    aliases: Mapping[str, Sequence[int]] | None = None,
    survival: Sequence[int] = (),
) -> Formula:
    """Read a formula over a table's columns.

    An alias is a further name for one or more columns, such as the visits of a repeated measure:
    it means the last as a response, and otherwise the first. `survival` is the time column and
    the event column that `Surv` may name.
    """
    return _Parser(text, columns, aliases or {}, survival).formula()


class _Parser:
    """Recursive descent, with R's precedence: `:`, then `*`, then `+` and `-`."""

    def __init__(
        self,
        text: str,
        columns: Sequence[Column],
        aliases: Mapping[str, Sequence[int]],
        survival: Sequence[int],
    ) -> None:
        self.text, self.columns, self.survival = text, columns, list(survival)
        self.names = [column.name for column in columns]
        self.named = {**aliases, **{name: [j] for j, name in enumerate(self.names)}}
        # Each token is a name or else a sign.
        self.tokens = [(a or b, sign) for a, b, sign in _TOKEN.findall(text)][::-1]
        self.on_left = True

    def formula(self) -> Formula:
        if len(self.tokens) > _MAX_TOKENS or self.text.count("(") > _MAX_BRACKETS:
            self.fail(f"it has over {_MAX_TOKENS} names and signs, or {_MAX_BRACKETS} brackets")
        response = self.factor()
        self.expect("~")
        self.on_left = False
        terms = self.sum()
        if self.tokens:
            self.fail(f"{''.join(self.tokens[-1])!r} is out of place")
        if any(factor.variable == response.variable for term in terms for factor in term):
            self.fail("the response is also among its terms")
        return Formula(self.text, response, tuple(sorted(terms, key=len)))

    def sum(self) -> Terms:
        terms = self.product()
        while sign := self.take("+", "-"):
            other = self.product()
            gone = set(map(frozenset, other)) if sign == "-" else set()
            terms = [term for term in self.distinct(terms + other) if frozenset(term) not in gone]
        return terms

    def product(self) -> Terms:
        terms = self.interaction()
        while self.take("*"):
            other = self.interaction()
            terms = self.distinct(terms + other + [a + b for a in terms for b in other])
        return terms

    def interaction(self) -> Terms:
        terms = self.group()
        while self.take(":"):
            other = self.group()
            terms = self.distinct([a + b for a in terms for b in other])
        return terms

    def group(self) -> Terms:
        if not self.take("("):
            return [(self.factor(),)]
        terms = self.sum()
        self.expect(")")
        return terms

    def factor(self) -> Factor:
        name = self.name()
        if not self.take("("):
            j = self.variable(name)
            return Factor(self.names[j], j, self.columns[j].discrete)
        j, power = self.variable(self.name()), 1
        variable = self.columns[j]
        if name == "Surv" and self.on_left:
            self.expect(",")
            if [j, self.variable(self.name())] != self.survival:
                self.fail("Surv takes the time and the event of the spec's outcome")
            self.expect(")")
            return Factor(variable.name, j, False)
        if name not in (*_FUNCTIONS, *_AS_FACTOR, *_AS_NUMBER):
            known = [*_FUNCTIONS, *_AS_FACTOR, *_AS_NUMBER]
            self.fail(f"there is no function {name!r}", suggest(name, known))
        if name == "I" and self.take("^", "**"):
            digit = self.name()
            if digit not in map(str, range(1, _MAX_POWER + 1)):
                self.fail(f"a power must be a whole number from 1 to {_MAX_POWER}")
            power = int(digit)
        self.expect(")")
        if name in _AS_FACTOR:
            return Factor(variable.name, j, True)
        if variable.kind == "categorical" and not variable.numbered:
            self.fail(f"{variable.name!r} is a category, so {name}() cannot take it")
        if name in _FUNCTIONS:
            return Factor(f"{name}({variable.name})", j, False, name)
        return Factor(variable.name + f"^{power}" * (power > 1), j, False, power=power)

    def variable(self, name: str) -> int:
        if name not in self.named:
            self.fail(f"there is no modelled column {name!r}", suggest(name, self.names))
        return self.named[name][-1 if self.on_left else 0]

    def name(self) -> str:
        if not self.tokens or not self.tokens[-1][0]:
            self.fail(f"a column's name should come {self.where()}")
        return self.tokens.pop()[0]

    def take(self, *signs: str) -> str:
        return self.tokens.pop()[1] if self.tokens and self.tokens[-1][1] in signs else ""

    def expect(self, sign: str) -> None:
        if not self.take(sign):
            self.fail(f"{sign!r} should come {self.where()}")

    def where(self) -> str:
        return f"before {''.join(self.tokens[-1])!r}" if self.tokens else "at the end"

    def distinct(self, terms: Terms) -> Terms:
        if len(terms) > _MAX_COLUMNS:
            self.fail(f"it has over {_MAX_COLUMNS:,} terms")
        found: dict[frozenset[Factor], tuple[Factor, ...]] = {}
        for term in terms:
            found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        return list(found.values())

    def fail(self, problem: str, remedy: str = "") -> NoReturn:
        remedy = remedy or "Write it as y ~ arm * x + log(z), with `backticks` round an odd name."
        raise InputError(f"In the formula {self.text[:200]!r}, {problem}. {remedy}")
