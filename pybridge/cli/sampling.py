"""Writing a synthetic trial, as `generate` and `sample` do."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pybridge.base.errors import InputError
from pybridge.cli import options
from pybridge.cli.console import Console

if TYPE_CHECKING:
    from pybridge import LinkedModel, LinkedTrial, Model, Trial
    from pybridge.base.results import Result


@dataclass(frozen=True)
class Sampling:
    """What is drawn from a model."""

    rows: options.Rows = None
    complete: options.Complete = False
    replica: options.Replica = None

    def check(self, out: Path, source: "Trial | LinkedTrial | Model | LinkedModel") -> None:
        """Refuse, before any long work, an output that could not be written."""
        from pybridge.trial.files import check_table_output

        if (layouts := getattr(source, "layouts", None)) is None:
            return check_table_output(out, source.sources)
        from pybridge.trial.linked.folder import output_files

        if self.complete:
            raise InputError("Linked tables take no --complete: their rows follow each life.")
        output_files(out, {name: layout.attrs for name, layout in layouts.items()}, source.sources)
        return None

    def write(
        self,
        model: "Model | LinkedModel",
        replica: bool,
        seed: int,
        out: Path,
        console: Console,
        **more: Any,
    ) -> None:
        """Draw, write and report. `replica` is the command's default; `more` goes in its JSON."""
        from pybridge.synth.model import Model
        from pybridge.trial.files import write_table

        replica, rows = replica if self.replica is None else self.replica, self.rows
        chosen: Result | None = None
        if isinstance(model, Model):
            if replica:
                chosen = one = model.replica(rows, seed=seed, complete=self.complete)
            table = one.table if replica else model.sample(rows, seed=seed, complete=self.complete)
            write_table(table, out, model.sources)
        else:
            from pybridge.trial.linked.folder import write_tables

            if replica:
                chosen = linked = model.replica(rows, seed=seed)
            write_tables(
                linked.tables if replica else model.sample(rows, seed=seed), out, model.sources
            )
        listed = chosen.to_dict()["table"] if chosen and console.json else None
        console.show(model, out=out, seed=seed, replica=listed, **more)
        console.show_below(chosen)
        console.say(f"Wrote {out}, with {rows or model.fitted.people:,} people")
