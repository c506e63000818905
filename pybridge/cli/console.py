"""What a command prints: its result on standard output, messages on standard error."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pybridge.base import progress, seeds

if TYPE_CHECKING:
    from pybridge.base.results import Result
    from pybridge.trial.trial import Trial


class Console:
    """Honours `--json` and `--quiet`. Make one first, as it also turns progress bars on."""

    def __init__(self, json: bool, quiet: bool) -> None:
        self.json, self.quiet = json, quiet
        progress.wanted.set(not quiet)

    def say(self, message: str) -> None:
        """Print a message."""
        if not self.quiet:
            print(message, file=sys.stderr)

    def trial(self, data: Path, spec: Path | None) -> "Trial":
        """Read a trial, and say what was decided in reading it."""
        from pybridge.base.notes import brief
        from pybridge.trial.files import read_trial

        trial = read_trial(data, spec)
        for line in brief(trial.notes):
            self.say(f"Note: {line}")
        return trial

    def seed(self, given: int | None) -> int:
        """The user's seed, or a new one. That is printed even under `--quiet`, or it is lost."""
        seed = seeds.settle(given)
        if given is None:
            print(f"Seed: {seed}", file=sys.stderr)
        return seed

    def show(self, result: "Result", **more: Any) -> None:
        """Print the result. `more` adds keys to its JSON, such as the file written."""
        if self.json:
            from pybridge.base.documents import to_json

            print(to_json(result.to_dict() | more).decode())
        elif not self.quiet:
            print(result, flush=True)
