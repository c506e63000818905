"""Writing a synthetic trial, as `generate` and `sample` do."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pybridge.cli import options
from pybridge.cli.console import Console

if TYPE_CHECKING:
    from pybridge.synth.model import Model


@dataclass(frozen=True)
class Sampling:
    """What is drawn from a model."""

    rows: options.Rows = None
    complete: options.Complete = False
    replica: options.Replica = None

    def write(
        self, model: "Model", replica: bool, seed: int, out: Path, console: Console, **more: Any
    ) -> None:
        """Draw, write and report. `replica` is the command's default; `more` goes in its JSON."""
        from pybridge.trial.files import write_table

        chosen = None
        if replica if self.replica is None else self.replica:
            chosen = model.replica(self.rows, seed=seed, complete=self.complete)
        table = (
            chosen.table if chosen else model.sample(self.rows, seed=seed, complete=self.complete)
        )
        write_table(table, out, model.sources)
        listed = chosen.to_dict()["table"] if chosen and console.json else None
        console.show(model, out=out, seed=seed, replica=listed, **more)
        if chosen and not (console.json or console.quiet):
            print(f"\n{chosen}", flush=True)
        console.say(f"Wrote {out}, with {self.rows or model.fitted.people:,} people")
