"""The parts that a user gives to `simulate`, with their files read and their code loaded."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pybridge.base.errors import InputError, refuse
from pybridge.missingness.scenario import Scenario, parse_scenario
from pybridge.study.design import FixedTable, ScenarioGroup
from pybridge.study.own.grid import Grid
from pybridge.study.own.python_code import PythonCode, load_python
from pybridge.study.own.r_code import RCode, is_r_reference
from pybridge.study.own.tables import (
    FixedFrame,
    select_people,
)
from pybridge.trial.bundled import BUNDLED
from pybridge.trial.files import read_table
from pybridge.trial.spec_parsing import as_spec
from pybridge.trial.trial import Trial

_PYTHON_REFERENCE = re.compile(r"[\w./-]+:[\w.]+")


def is_code(part: Any) -> bool:
    """Whether a part is the text "module:function" or "script.R:function"."""
    return isinstance(part, str) and bool(is_r_reference(part) or _PYTHON_REFERENCE.fullmatch(part))


@dataclass(kw_only=True)
class SimulationParts:
    """The arguments of `simulate`, or the keys of its file. Paths are relative to `folder`."""

    source: Any
    methods: Mapping[str, Any]
    mechanism: Any
    truth: Any
    grid: Grid | None
    analysis: Any
    family: str | None
    term: str | None
    spec: Any
    resample: bool
    m: int
    iterations: int
    folder: Path = Path()
    _code: dict[Any, tuple[Any, PythonCode | RCode]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if not self.methods or not all(isinstance(name, str) and name for name in self.methods):
            raise InputError('`methods` must name one method or more, as in {"mine": fit_mine}.')
        self.table, self.missingness = self._table(), self._missingness()

    def code(self, part: Any) -> Any:
        """A function or object, or one that is named in a file. Each is fingerprinted once."""
        key = part if is_code(part) else id(part)
        if key not in self._code:
            if is_code(part) and is_r_reference(part):
                self._code[key] = part, RCode(part, self.folder)
            else:
                value = load_python(part) if is_code(part) else part
                made = value() if isinstance(value, type) and hasattr(value, "fit") else value
                self._code[key] = part, PythonCode(made)
        return self._code[key][1]

    def note_state(self) -> None:
        """See `PythonCode.note_state`."""
        for _, code in self._code.values():
            if isinstance(code, PythonCode):
                code.note_state()

    def _table(self) -> FixedTable | FixedFrame | None:
        """The source, unless it is a function."""
        source, spec = self.source, self.spec
        if isinstance(spec, str | Path):
            spec = self.folder / spec
        self.spec = None if spec is None else as_spec(spec)
        if callable(source) or is_code(source):
            refuse(
                ["it needs a table as the source, not a function."] * self.resample, "`resample`"
            )
            return None
        if isinstance(source, str | Path):
            path = self.folder / source
            if self.spec is None and (source in BUNDLED or path.with_suffix(".toml").exists()):
                return FixedTable.read(str(source), None, self.folder)
            source = read_table(path)
        if isinstance(source, Trial):
            refuse(["a Trial has one already."] * (self.spec is not None), "`spec`")
        elif self.spec is None:
            return FixedFrame(source.copy())
        trial = source if isinstance(source, Trial) else Trial(source, self.spec)
        return FixedTable(select_people(trial, slice(None)))

    def _missingness(self) -> Scenario | None:
        """The mechanism, if it is a scenario and not a function."""
        stated = self.mechanism
        if isinstance(stated, Mapping):
            return parse_scenario(stated)
        if isinstance(stated, str | Path) and not is_code(stated):
            return next(ScenarioGroup(("",), (str(stated),)).read(self.folder))[1]
        return None
