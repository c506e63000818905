"""The notation of model formulas (Wilkinson and Rogers 1973), as R writes it. It runs no code.

This reads a formula's structure. Each variable, such as `log(age)`, stays a piece of text, spelled
as R prints it.
"""

import itertools
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

import numpy as np

from pybridge.base.errors import InputError
from pybridge.table.expression_syntax import TOKEN, column_names, column_of, quote

MAX_COLUMNS = 1000  # of a formula's design
_MAX_TOKENS, _MAX_BRACKETS = 1000, 40
_ADVICE = "Write it as y ~ arm * x + log(z), with `backticks` round an odd name."
_TIGHT = ("/", "^", ":", "%%", "%/%", "!", "(", ")", "[", "]")  # R prints no space round these

Token = re.Match[str]
Terms = list[tuple[str, ...]]


class WrittenFormula(NamedTuple):
    """A formula's parts, with the terms in R's order: main effects, then pairs, and so on."""

    response: str
    terms: tuple[tuple[str, ...], ...]
    intercept: bool


class Call(NamedTuple):
    """A function's name and its arguments, as text."""

    name: str
    arguments: list[str]
    keywords: dict[str, str]


@contextmanager
def in_formula(text: str) -> Iterator[None]:
    """Name the formula in any `InputError`."""
    try:
        yield
    except InputError as error:
        problem = str(error)
        raise InputError(
            f"In the formula {text[:200]!r}, {problem[:1].lower()}{problem[1:]}"
        ) from None


def read_formula(text: str, names: Sequence[str]) -> WrittenFormula:
    """Read a formula. A dot stands for those of `names` that the response does not use."""
    return _Parser(text, names).formula()


def contrasted(term: Sequence[Hashable], factor: Hashable, earlier: Iterable[Sequence]) -> bool:
    """Whether a factor of a term has contrasts, and not a column for every level.

    As in R, it has where an earlier term holds the rest of this one.
    """
    rest = set(term) - {factor}
    return not rest or any(rest <= set(other) for other in earlier)


def as_column(variable: str) -> str | None:
    """The column's name, if the text is one and nothing more."""
    token = TOKEN.fullmatch(variable)
    return token and column_of(token)


def as_call(variable: str) -> Call | None:
    """The call, if the text is one and nothing more."""
    tokens = list(TOKEN.finditer(variable))
    if not tokens or not tokens[0]["call"] or _closing(tokens, 0) != len(tokens) - 1:
        return None
    pieces: list[list[Token]] = [[]]
    depth = 0
    for token in tokens[1:-1]:
        depth += _nesting(token)
        if token[0] == "," and not depth:
            pieces.append([])
        else:
            pieces[-1].append(token)
    call = Call(tokens[0]["name"], [], {})
    for piece in filter(None, pieces):
        if len(piece) > 2 and piece[1][0] == "=":
            call.keywords[piece[0][0]] = _printed(piece[2:])
        else:
            call.arguments.append(_printed(piece))
    return call


def calls_in(text: str, names: Iterable[str]) -> Iterator[tuple[int, int]]:
    """The start and end of each outermost call to one of these functions, from right to left."""
    tokens, spans, at = list(TOKEN.finditer(text)), [], 0
    while at < len(tokens):
        if tokens[at]["call"] and tokens[at]["name"] in names:
            start, at = tokens[at].start(), _closing(tokens, at)
            spans.append((start, tokens[at].end()))
        at += 1
    return reversed(spans)


def r_number(x: float) -> str:
    """A number as R prints it: to 15 digits, and in scientific notation if that is shorter."""
    fixed = np.format_float_positional(x + 0.0, 15, fractional=False, trim="-")
    scientific = np.format_float_scientific(float(f"{x:.15g}"), trim="-", exp_digits=2)
    return min(fixed, scientific, key=len)


def _spelled(name: str) -> str:
    return name if as_column(name) == name else quote(name)


def _nesting(token: Token) -> int:
    return bool(token["call"] or token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))


def _closing(tokens: Sequence[Token], start: int) -> int:
    """Where the bracket that opens at `start` closes."""
    depths = itertools.accumulate(map(_nesting, tokens[start:]))
    for at, depth in enumerate(depths, start):
        if not depth:
            return at
    raise InputError(f"')' should come at the end. {_ADVICE}")


def _printed(tokens: Sequence[Token]) -> str:
    """The tokens with R's spacing and spelling."""
    text, after_value = "", False
    for token in tokens:
        sign = "^" if token["sign"] == "**" else token["sign"]
        if sign == ",":
            text += ", "
        elif sign:
            text += f" {sign} " if after_value and sign not in _TIGHT else sign
        else:
            text += " " * (after_value or text[-1:].isalpha()) + _atom(token)
        after_value = sign in (")", "]") or not (sign or token["call"])
    return text


def _atom(token: Token) -> str:
    if token["number"]:
        return r_number(float(token["number"]))
    if token["text"] and '"' not in token[0] and "'" not in token[0][1:-1]:
        return f'"{token[0][1:-1]}"'
    if token["quoted"]:
        return _spelled(column_of(token) or "")
    return f"{token['name']}(" if token["call"] else token[0]


class _Parser:
    """Recursive descent, with R's precedence: `^`, `:`, `%in%`, `*` and `/`, then `+` and `-`."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self.tokens = list(itertools.islice(TOKEN.finditer(text), _MAX_TOKENS + 1))
        self.at, self.others = 0, list(names)
        self.intercept, self.removing = True, False
        self.order: dict[str, int] = {}  # of the variables, as they first appear

    def formula(self) -> WrittenFormula:
        depth = max(itertools.accumulate(map(_nesting, self.tokens)), default=0)
        if len(self.tokens) > _MAX_TOKENS or depth > _MAX_BRACKETS:
            self.fail(
                f"it has over {_MAX_TOKENS:,} names and signs, or brackets over "
                f"{_MAX_BRACKETS} deep"
            )
        self.at = next((k for k, token in enumerate(self.tokens) if token[0] == "~"), 1)
        if not self.at:
            self.fail("the response should come before '~'")
        response = _printed(self.tokens[: self.at])
        self.expect("~")
        self.others = [name for name in self.others if name not in column_names(response)]
        terms = self.sum()
        if self.at < len(self.tokens):
            self.fail(f"{self.tokens[self.at][0]!r} is out of place")
        ordered = (tuple(sorted(term, key=self.order.__getitem__)) for term in terms)
        return WrittenFormula(response, tuple(sorted(ordered, key=len)), self.intercept)

    def sum(self) -> Terms:
        terms: Terms = []
        sign = self.take("+", "-") or "+"
        while sign:
            self.removing ^= sign == "-"
            other = self.product()
            self.removing ^= sign == "-"
            gone = set(map(frozenset, other)) if sign == "-" else set()
            terms = [term for term in self.distinct(terms + other) if frozenset(term) not in gone]
            sign = self.take("+", "-")
        return terms

    def product(self) -> Terms:
        terms = self.nested()
        while sign := self.take("*", "/"):
            other = self.nested()
            if sign == "*":
                terms = self.distinct(terms + other + self.crossed(terms, other))
            else:
                terms = self.distinct(terms + self.crossed([sum(terms, ())], other))
        return terms

    def nested(self) -> Terms:
        terms = self.interaction()
        while self.take("%in%"):
            terms = self.crossed(terms, [sum(self.interaction(), ())])
        return terms

    def interaction(self) -> Terms:
        terms = self.power()
        while self.take(":"):
            terms = self.crossed(terms, self.power())
        return terms

    def power(self) -> Terms:
        terms = base = self.group()
        if self.take("^", "**"):
            degree = self.take(*"123456789")
            if not degree:
                self.fail("a power must be a whole number from 1 to 9")
            for _ in range(int(degree) - 1):
                terms = self.crossed(base, terms)
        return terms

    def group(self) -> Terms:
        if self.take("("):
            terms = self.sum()
            if self.take("|", "||"):
                raise InputError("a mixed model's terms cannot be fitted. Pass `fit` a function.")
            self.expect(")")
            return terms
        if digit := self.take("0", "1"):
            self.intercept = (digit == "1") != self.removing
            return []
        variables = list(map(_spelled, self.others)) if self.take(".") else [self.variable()]
        for variable in variables:
            self.order.setdefault(variable, len(self.order))
        return [(variable,) for variable in variables]

    def variable(self) -> str:
        token = self.tokens[self.at] if self.at < len(self.tokens) else None
        if token is None or not (token["name"] or token["quoted"]):
            self.fail(f"a column's name should come {self.where()}")
        start, self.at = self.at, _closing(self.tokens, self.at) + 1
        return _printed(self.tokens[start : self.at])

    def take(self, *signs: str) -> str:
        if self.at >= len(self.tokens) or self.tokens[self.at][0] not in signs:
            return ""
        self.at += 1
        return self.tokens[self.at - 1][0]

    def expect(self, sign: str) -> None:
        if not self.take(sign):
            self.fail(f"{sign!r} should come {self.where()}")

    def where(self) -> str:
        return f"before {self.tokens[self.at][0]!r}" if self.at < len(self.tokens) else "at the end"

    def crossed(self, left: Terms, right: Terms) -> Terms:
        return self.distinct(a + b for a in left for b in right)

    def distinct(self, terms: Iterable[tuple[str, ...]]) -> Terms:
        found: dict[frozenset[str], tuple[str, ...]] = {}
        for term in terms:
            found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
            if len(found) > MAX_COLUMNS:
                self.fail(f"it has over {MAX_COLUMNS:,} terms")
        return list(found.values())

    def fail(self, problem: str) -> NoReturn:
        raise InputError(f"{problem}. {_ADVICE}")
