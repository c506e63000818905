"""Taking merged labels out of the text of rules, which a model stores."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from pybridge.table.column import Rule
from pybridge.table.expression_syntax import TOKEN, column_of, literal
from pybridge.table.labels import matcher
from pybridge.table.spec import Label
from pybridge.trial.schema import Variable

_ORDERS = ("<", "<=", ">", ">=")
Versions = dict[str, tuple[Variable, Variable]]  # by name: before and after its labels were merged


def without_lost_labels(before: Sequence[Variable], after: Sequence[Variable]) -> list[Variable]:
    """The variables `after` merging, with rules that name no merged label.

    A rule means what it did for the labels that are left.
    """
    pairs = zip(before, after, strict=True)
    changed = {old.name: (old, new) for old, new in pairs if old.levels != new.levels}
    if not changed:
        return list(after)
    kept = {x for v in after for x in v.levels}
    lost, common = matcher(list({x for v in before for x in v.levels} - kept)), matcher(list(kept))

    def scrubbed(rule: Rule, result: str = "") -> Rule:
        tokens = list(TOKEN.finditer(rule.text))
        edits = dict(_numbers(rule, tokens, changed, result)) | dict(_ranks(tokens, changed))
        rare = [x for x in rule.expression.labels if lost(x) is not None and common(x) is None]
        for token in tokens:
            if token["text"] and _unquoted(token) in rare:
                edits.setdefault(token.start(), f"'(rare {rare.index(_unquoted(token)) + 1})'")
        return replace(rule, text=TOKEN.sub(lambda t: edits.get(t.start(), t[0]), rule.text))

    return [
        replace(
            v,
            derived=v.derived and scrubbed(v.derived, v.name),
            when=v.when and scrubbed(v.when),
            rules=tuple(map(scrubbed, v.rules)),
        )
        for v in after
    ]


def _unquoted(token: re.Match[str]) -> str:
    return token[0][1:-1].replace(token[0][0] * 2, token[0][0])


def _is_lost(label: Label, old: Variable, new: Variable) -> bool:
    at = matcher(old.levels, old.codes)(label)
    return at is not None and old.levels[at] not in new.levels


def _numbers(
    rule: Rule, tokens: Sequence[re.Match[str]], changed: Versions, result: str
) -> Iterator[tuple[int, str]]:
    """Where a number stands for a merged label, and a number of nines that is no label."""
    tree = rule.expression.tree
    constants = [n for n in ast.walk(tree) if isinstance(getattr(n, "value", None), float)]
    constants.sort(key=lambda node: getattr(node, "col_offset", 0))
    places = dict(zip(constants, (t for t in tokens if t["number"]), strict=True))
    for name, node in (*_compared(tree), *((result, node) for node in _results(tree))):
        negative = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)
        token = node and places.get(getattr(node, "operand", node))
        if token and name in changed:
            old, new = changed[name]
            if _is_lost(float(token[0]) * (-1 if negative else 1), old, new):
                known = [abs(x) for x in (*new.levels, *new.codes) if not isinstance(x, str)]
                yield token.start(), "9" * (len(f"{max(known, default=0):.0f}") + 3)


def _compared(tree: ast.expr) -> Iterator[tuple[str, ast.expr | None]]:
    """Each column with what it is tested to equal: by ==, !=, `in` or as a key of recode()."""
    for node in ast.walk(tree):
        match node:
            case ast.Compare():
                sides = pairwise((node.left, *node.comparators))
                for op, pair in zip(node.ops, sides, strict=True):
                    if isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
                        for column, other in (pair, pair[::-1]):
                            for part in getattr(other, "elts", [other]):
                                yield getattr(column, "id", ""), part
            case ast.Call(args=[ast.Name(id=name), ast.Dict(keys=keys), *_]):
                yield from ((name, key) for key in keys)


def _results(node: ast.expr) -> list[ast.expr]:
    """The parts of a formula that it can give as they are."""
    match node:
        case ast.IfExp():
            parts = [node.body, node.orelse]
        case ast.Call(func=ast.Name(id="recode"), args=[_, ast.Dict(values=values), *default]):
            parts = [*values, *default]
        case ast.Call(func=ast.Name(id="cut"), args=[_, _, ast.List(elts=labels)]):
            parts = labels
        case _:
            return [node]
    return [result for part in parts for result in _results(part)]


def _ranks(tokens: Sequence[re.Match[str]], changed: Versions) -> Iterator[tuple[int, str]]:
    """A comparison with a merged label's rank, as in grade >= 'fatal', by a neighbour's."""
    for left, sign, right in zip(tokens, tokens[1:], tokens[2:], strict=False):
        column, text = (right, left) if left["text"] else (left, right)
        if not (sign[0] in _ORDERS and text["text"] and (name := column_of(column)) in changed):
            continue
        old, new = changed[name]
        at = matcher(old.levels, old.codes)(_unquoted(text))
        if at is None or old.levels[at] in new.levels or not new.levels:
            continue
        below = [x for x in old.levels[:at] if x in new.levels][::-1]
        above = [x for x in old.levels[at:] if x in new.levels]
        true, false = (above, below) if (sign[0][0] == ">") == (column is left) else (below, above)
        yield sign.start(), sign[0][0] + "=" * bool(true)
        yield text.start(), literal((true or false)[0])
