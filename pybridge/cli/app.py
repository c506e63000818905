"""The commands as one program. Each module of `commands` is a command, named after the module."""

import pkgutil
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from pybridge import __version__
from pybridge.base.errors import PybridgeError, out_of_memory
from pybridge.cli import commands
from pybridge.cli.groups import with_groups

_OUT_OF_MEMORY = (
    "The memory ran out. Ask for fewer rows, imputations or workers, keep only the columns "
    "that you need, or give the job more memory."
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"pybridge {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """Synthetic randomized trials with the real one's distributions, effect and dropout.

    For your own trial, run init, generate and evaluate. Each command takes --help.

    Example: pybridge demo
    """


def program(first: str = "") -> typer.Typer:
    """Every command, or to start sooner only the one that the `first` argument names."""
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # its tracebacks could print participants' values
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [first] if first in names else names:
        command = import_module(f"{commands.__name__}.{name}").command
        app.command(name, short_help=(command.__doc__ or "").split(".\n")[0])(with_groups(command))
    return app


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def run(arguments: Sequence[str]) -> None:
    """Run one command. A failure that the user can mend exits with 2, without a traceback."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            program(*arguments[:1])(arguments, prog_name="pybridge")
    except Exception as error:
        short = out_of_memory(error)
        if not (short or isinstance(error, PybridgeError | OSError)):
            raise
        print(f"Error: {_OUT_OF_MEMORY if short else error}", file=sys.stderr)
        sys.exit(2)
