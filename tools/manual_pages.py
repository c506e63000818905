"""MkDocs hooks: the manual's pages that are made from the program and from the changelog."""

from pathlib import Path

import typer
from mkdocs.structure.files import File

from pybridge.cli.app import program

ROOT = Path(__file__).resolve().parent.parent
INTRODUCTION = """\
# Commands

`pybridge COMMAND --help` prints what is below. A command exits with 0 when it succeeds, and with 2
and a message when its input is wrong. Results go to standard output; messages to standard error.
"""


def on_files(files, config):
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "](")
    for path, content in (("changelog.md", changelog), ("reference/commands.md", commands())):
        files.append(File.generated(config, path, content=content))


def commands():
    """The command reference: an index, then each command's usage, example and options."""
    root = typer.main.get_command(program())
    lines = [INTRODUCTION, "| Command | What it does |", "|---|---|"]
    lines += [f"| [`{name}`](#{name}) | {x.short_help} |" for name, x in root.commands.items()]
    for name, command in root.commands.items():
        context = command.context_class(command, info_name=name)
        about, example = command.help.split("Example: ")
        usage = " ".join(["pybridge", name, *command.collect_usage_pieces(context)])
        lines += ["", f"## {name}", "", about, "```sh", usage, example.strip(), "```", ""]
        lines += ["| Argument or option | Meaning |", "|---|---|"]
        for record in filter(None, (each.get_help_record(context) for each in command.params)):
            term, meaning = record[0].replace("|", "&#124;"), record[1]
            for mark in "\\|[]*_":
                meaning = meaning.replace(mark, f"\\{mark}")
            lines.append(f"| <code>{term}</code> | {meaning.replace('<', '&lt;')} |")
    return "\n".join(lines)
