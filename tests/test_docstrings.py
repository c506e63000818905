"""Everything that users call explains and checks its options, and has an example that runs."""

import doctest
import inspect
import re

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.base.registry import REGISTERED
from pybridge.base.results import Result

PUBLIC = {name: getattr(pybridge, name) for name in pybridge.__all__}
CLASSES = {name: item for name, item in PUBLIC.items() if isinstance(item, type)}
FUNCTIONS = {name: item for name, item in PUBLIC.items() if inspect.isfunction(item)}


def parameters(call):
    return [p for p in inspect.signature(call).parameters.values() if p.name != "self"]


def documented(call):
    """The names in a docstring's Parameters section."""
    section = re.search(
        r"^Parameters\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", inspect.getdoc(call), re.S | re.M
    )
    lines = re.findall(r"^(\*?\w[\w, *]*?)(?: : .*)?$", section[1] if section else "", re.M)
    return {name.lstrip("*") for line in lines for name in line.split(", ")}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.r] * (n.lower() == "crosscheck")) for n in PUBLIC]
)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind, parts in REGISTERED.items():
        monkeypatch.setitem(REGISTERED, kind, dict(parts))
    names = {"pybridge": pybridge, "np": np, "pd": pd}
    parts = [base for base in getattr(PUBLIC[name], "__bases__", ()) if ".api." in base.__module__]
    finder = doctest.DocTestFinder()
    tests = [test for item in (PUBLIC[name], *parts) for test in finder.find(item, globs=names)]
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    results = [runner.run(test) for test in tests]
    assert not sum(result.failed for result in results)
    assert sum(result.attempted for result in results) or name in CLASSES


@pytest.mark.parametrize("name", [*FUNCTIONS, "Trial"])
def test_every_option_is_in_the_signature_and_the_docstring(name):
    found = parameters(PUBLIC[name])
    assert not [p.name for p in found if p.kind is p.VAR_KEYWORD]
    assert documented(PUBLIC[name]) == {p.name for p in found}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_kind_of_result_is_exported(name):
    returned = inspect.signature(FUNCTIONS[name]).return_annotation
    for kind in getattr(returned, "__args__", [returned]):
        assert not (isinstance(kind, type) and issubclass(kind, Result)) or kind in CLASSES.values()


@pytest.mark.parametrize("name", [n for n in [*FUNCTIONS, "Trial"] if parameters(PUBLIC[n])])
def test_every_argument_of_the_wrong_kind_is_named(name):
    typed = [p for p in parameters(PUBLIC[name]) if p.kind is not p.VAR_POSITIONAL]
    with pytest.raises(pybridge.InputError) as refused:
        PUBLIC[name](**{p.name: object() for p in typed})
    assert set(re.findall(r"`(\w+)` must be", str(refused.value))) == {p.name for p in typed}
