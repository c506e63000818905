"""What a command prints: its result on standard output, messages on standard error."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pybridge.base import progress, seeds
from pybridge.base.outputs import check_output, together
from pybridge.cli import options
from pybridge.cli.figures import FigureFiles

if TYPE_CHECKING:
    from pybridge.base.results import Result
    from pybridge.table.plain_table import PlainTable
    from pybridge.trial.linked.trial import LinkedTrial
    from pybridge.trial.trial import Trial

_NO_FIGURES = FigureFiles()


@dataclass(frozen=True)
class Console:
    """Honours `--json` and `--quiet`, and turns progress bars on."""

    json: options.Json = False
    quiet: options.Quiet = False

    def __post_init__(self) -> None:
        progress.wanted.set(not self.quiet)

    @property
    def prints_text(self) -> bool:
        """Whether results are printed for a person to read."""
        return not (self.json or self.quiet)

    def say(self, message: str) -> None:
        """Print a message."""
        if not self.quiet:
            print(message, file=sys.stderr)

    def wrote(self, *paths: Path | None) -> None:
        """Name the files that were written, if any."""
        if any(paths):
            *others, last = (str(path) for path in paths if path)
            self.say(f"Wrote {', '.join(others)} and {last}" if others else f"Wrote {last}")

    def trial(self, data: Path, spec: Path | None) -> "Trial":
        """Read a trial, and say what was decided in reading it."""
        from pybridge.trial.files import read_trial

        trial = read_trial(data, spec)
        self._say_notes(trial)
        return trial

    def trial_or_linked(self, data: Path, spec: Path | None) -> "Trial | LinkedTrial":
        """Read a trial from its file, or from its folder of linked tables."""
        if not data.is_dir():
            return self.trial(data, spec)
        from pybridge.trial.linked.folder import read_linked

        trial = read_linked(data, spec)
        self._say_notes(trial)
        return trial

    def _say_notes(self, result: "Result") -> None:
        from pybridge.base.notes import brief

        for line in brief(result.notes):
            self.say(f"Note: {line}")

    def trial_or_table(self, data: Path, spec: Path | None) -> "Trial | PlainTable":
        """Read a trial if it has a spec, named or beside it, and else a table as R would."""
        from pybridge.table.plain_files import read_plain

        if spec is None and not (data.name and data.with_suffix(".toml").exists()):
            return read_plain(data)
        return self.trial(data, spec)

    def check_page(self, out: Path | None, inputs: Iterable[Path | None]) -> None:
        """Refuse, before any long work, a name that a page could not be saved under."""
        if out is not None:
            from pybridge.report.page import check_page_name

            check_output(check_page_name(out), inputs)

    def seed(self, given: int | None) -> int:
        """The user's seed, or a new one. That is printed even under `--quiet`, or it is lost."""
        seed = seeds.settle(given)
        if given is None:
            print(f"Seed: {seed}", file=sys.stderr)
        return seed

    def show_and_save(
        self, result: Any, out: Path | None, plots: FigureFiles = _NO_FIGURES
    ) -> None:
        """Save the result if a file is named, and its figures if a folder is; and print it."""
        with together():
            if out is not None:
                result.save(out)
            plots.write(lambda: result.page())
        self.show(result, out=out)
        self.wrote(out, plots.figures)

    def show(self, result: "Result", **more: Any) -> None:
        """Print the result. `more` adds keys to its JSON, such as the file written."""
        if self.json:
            from pybridge.base.documents import to_json

            print(to_json(result.to_dict() | more).decode())
        elif not self.quiet:
            print(result, flush=True)

    def show_below(self, result: "Result | None") -> None:
        """Print a second result, if there is one. In JSON it is a key of the first."""
        if result is not None and self.prints_text:
            print(f"\n{result}", flush=True)
