"""The syntax of expressions: a small part of Python's, read into a tree and never executed."""

import ast
import inspect
import keyword
import re
from typing import Any

from pybridge.base.errors import InputError, suggest
from pybridge.table.expression_values import FUNCTIONS
from pybridge.table.spec import LARGEST, Label

_MAX_LENGTH, _MAX_DEPTH = 100_000, 150
_NAME = r"[^\W\d][\w.]*(?:@-?[\w.]+)?"
TOKEN = re.compile(
    r"(?P<text>'[^']*(?:''[^']*)*'|\"[^\"]*(?:\"\"[^\"]*)*\")"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<quoted>`[^`]*(?:``[^`]*)*`(?:@-?[\w.]+)?)"
    rf"|(?P<name>{_NAME})(?P<call>\s*\()?"
    r"|(?P<sign>\*\*|//|[<>=!]=|&&|\|\||%in%|%/?%|\S)"
)
_WORDS = ("and", "or", "not", "in", "if", "else")
_CONSTANTS = {"true": "1", "false": "0", "True": "1", "False": "0", "TRUE": "1", "FALSE": "0"}
_SIGNS = {sign: sign for sign in "+ - * / // % ** < <= > >= == != ( ) [ ] { } , :".split()}  # noqa: SIM905
# R's spellings are read too.
_SIGNS |= {"^": "**", "%%": "%", "%/%": "//", "%in%": "in", "!": "not"}
_SIGNS |= {"&": "and", "&&": "and", "|": "or", "||": "or"}
_SYNONYMS = {"pmin": "min", "pmax": "max", "ceiling": "ceil", "is.na": "is_missing"}
_SYNONYMS |= {"as.numeric": "", "I": ""}
_NODES = (
    ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call, ast.Name, ast.Constant,
    ast.List, ast.Tuple, ast.Dict,
)  # fmt: skip


def quote(name: str) -> str:
    """A column's name as an expression writes it: in backticks, unless it is plain."""
    reserved = keyword.iskeyword(name) or name in _CONSTANTS
    return name if re.fullmatch(_NAME, name) and not reserved else f"`{name.replace('`', '``')}`"


def literal(label: Label) -> str:
    """A label or a number as an expression writes it."""
    if isinstance(label, str):
        return "'" + label.replace("'", "''") + "'"
    return str(label).lower() if isinstance(label, bool) else repr(label + 0).removesuffix(".0")


def column_of(token: re.Match[str]) -> str | None:
    """The column that a token names, if it does."""
    if token["quoted"]:
        name, _, visit = token["quoted"][1:].rpartition("`")
        return name.replace("``", "`") + visit
    reserved = token["call"] or token["name"] in _WORDS or token["name"] in _CONSTANTS
    return None if reserved else token["name"]


def column_names(text: str) -> tuple[str, ...]:
    """The columns that the text names, each once, from left to right."""
    return tuple(dict.fromkeys(n for n in map(column_of, TOKEN.finditer(text)) if n is not None))


def rename(text: str, names: dict[str, str]) -> str:
    """The text with other names for some of its columns."""
    return TOKEN.sub(lambda t: quote(names[n]) if (n := column_of(t)) in names else t[0], text)


def syntax_tree(text: str) -> ast.expr:
    """The checked tree of an expression, whose `Name`s are columns."""
    if len(text) > _MAX_LENGTH:
        raise InputError(f"it has over {_MAX_LENGTH:,} characters.")
    atoms: dict[str, ast.expr] = {}
    source = " ".join(_as_python(token, atoms) for token in TOKEN.finditer(text))
    try:
        return _restored(ast.parse(source, mode="eval").body, atoms, 0)
    except (RecursionError, MemoryError):
        raise InputError("it is nested too deeply.") from None
    except SyntaxError:
        raise InputError(
            "it cannot be read. Check its brackets and operators, and write a name that has "
            "spaces or signs in `backticks`."
        ) from None


def _as_python(token: re.Match[str], atoms: dict[str, ast.expr]) -> str:
    """A token for Python's parser, which sees placeholders for all that the user named."""
    if sign := token["sign"]:
        if sign in _SIGNS:
            return _SIGNS[sign]
        hint = "Write ==." if sign == "=" else "Check its quotes and `backticks`."
        raise InputError(f"{sign!r} has no meaning here. {hint}")
    if token["number"]:
        if float(token["number"]) >= LARGEST:
            raise InputError(f"{token['number'][:20]} is too large.")
        return repr(float(token["number"]))
    if text := token["text"]:
        atom: ast.expr = ast.Constant(text[1:-1].replace(text[0] * 2, text[0]))
    elif (name := column_of(token)) is not None:
        atom = ast.Name(name)
    elif token["call"] and token["name"] in _SYNONYMS:
        return _SYNONYMS[token["name"]] + "("
    elif token["call"] and token["name"] not in (*_WORDS, *FUNCTIONS, "c", "ifelse"):
        raise InputError(f"there is no {token['name']}(). {suggest(token['name'], FUNCTIONS)}")
    else:
        return _CONSTANTS.get(token[0], token[0])
    atoms[placeholder := f"_{len(atoms)}"] = atom
    return placeholder


def _restored(node: Any, atoms: dict[str, ast.expr], depth: int) -> Any:
    """The node with its placeholders replaced, once each part is known to be allowed."""
    if isinstance(node, list):
        return [_restored(item, atoms, depth) for item in node]
    if isinstance(node, ast.operator | ast.unaryop | ast.boolop | ast.cmpop | ast.expr_context):
        return node
    if depth > _MAX_DEPTH:
        raise InputError(f"it is over {_MAX_DEPTH} operations deep. Use sum() for a long sum.")
    if not isinstance(node, _NODES):
        raise SyntaxError
    if isinstance(node, ast.Name | ast.Constant):
        return atoms.get(getattr(node, "id", ""), node)
    if isinstance(node, ast.Call):
        name = getattr(node.func, "id", "")
        if name == "c":
            return ast.List(_restored(node.args, atoms, depth + 1))
        if name == "ifelse" and len(node.args) == 3:
            return ast.IfExp(*_restored(node.args, atoms, depth + 1))
        if name not in FUNCTIONS:
            raise SyntaxError
        try:
            inspect.signature(FUNCTIONS[name]).bind(*node.args)
        except TypeError:
            raise InputError(f"{name}() cannot take {len(node.args)} values.") from None
    for field, child in ast.iter_fields(node):
        setattr(node, field, _restored(child, atoms, depth + 1))
    return node
