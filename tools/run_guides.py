"""Run the manual's worked examples as a reader would, with the `pybridge` that is on the PATH.

    python tools/run_guides.py [--update] [PAGE ...]

Each page runs from top to bottom in an empty folder. A comment above a block or a picture says what
it holds, and `--update` puts today's content there:

    <!-- output 1-9,12 -->          these lines of what the last block printed; or all
    <!-- output from Notes -->      or all from these words; "from A to B" stops before B
    <!-- show spec.toml 1-20 -->    the same, of a file
    <!-- picture page.html 900 -->  the top of a page, so many pixels high; or a figure's file
    <!-- write spec.toml -->        the reader saves the block under this name,
    <!-- append spec.toml -->       or adds it to this file,
    <!-- edit spec.toml -->         or puts its lines in place of those with the same keys
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from textwrap import fill

DOCS = Path(__file__).resolve().parent.parent / "docs"
STEP = re.compile(
    r"(?:^<!-- (?P<action>\w+) ?(?P<words>.*?) -->\n+)?"
    r"(?:^```(?P<language>\w*)\n(?P<block>(?s:.*?))^```|^!\[.*\]\((?P<picture>.*)\))",
    re.MULTILINE,
)
EDITS = ("write", "append", "edit")
MARK = "--- the last block ---"


def followed(page, folder):
    """The page's text, with what its steps give today. Its pictures are left in the folder."""
    text, printed, script, changes, pictures = page.read_text(encoding="utf-8"), "", "", [], {}
    # A reference page goes on to examples on files that only its reader has.
    end = text.rindex("<!-- ") if page.parent.name == "reference" else len(text)
    for step in (step for step in STEP.finditer(text) if step.start() <= end):
        action, words, block = step["action"], (step["words"] or "").split(), step["block"]
        if action in EDITS:
            edit(folder / words[0], action, block)
        elif action == "output":
            changes.append((step.span("block"), excerpt(printed, " ".join(words))))
        elif action == "show":
            content = (folder / words[0]).read_text(encoding="utf-8")
            changes.append((step.span("block"), excerpt(content, " ".join(words[1:]))))
        elif action == "picture":
            pictures[page.parent / step["picture"]] = picture(folder, *words)
        elif step["language"] == "sh" and "pybridge " in block:
            fetching = r"(?m)^pybridge data .*(?=\npybridge)"  # only what follows is shown
            printed = run(["bash", "-ec", re.sub(fetching, r"\g<0> >/dev/null", block)], folder)
        elif step["language"] == "python":  # earlier blocks run again, for their names
            (folder / "steps.py").write_text(f"{script}print({MARK!r})\n{block}", encoding="utf-8")
            printed, script = run(["python", "steps.py"], folder).split(MARK)[1], script + block
    for (start, end), content in reversed(changes):
        text = text[:start] + content + text[end:]
    return text, pictures


def edit(path, action, block):
    """Do to a file what the page asks of its reader."""
    text = "" if action == "write" else path.read_text(encoding="utf-8")
    for line in block.splitlines() if action == "edit" else ():
        (old,) = re.findall(rf"(?m)^{line.split()[0]} = .*$", text)
        text = text.replace(old, line)
    path.write_text(text if action == "edit" else f"{text}\n{block}", encoding="utf-8")


def run(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{command} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


def excerpt(text, ranges):
    if ranges.startswith("from "):
        first, _, last = ranges.removeprefix("from ").partition(" to ")
        text, ranges = first + text.split(first, 1)[1].split(last or MARK)[0], ""
    lines = [line.rstrip() for line in text.strip("\n").splitlines()]
    spans = [[int(end) for end in span.split("-")] for span in (ranges or "1-999").split(",")]
    lines = [  # a terminal would wrap a long sentence
        fill(line, 100, subsequent_indent="    ") if line.endswith(".") else line for line in lines
    ]
    return "\n...\n".join("\n".join(lines[span[0] - 1 : span[-1]]) for span in spans) + "\n"


def picture(folder, name, height=""):
    if not (folder / name).exists():
        raise SystemExit(f"No {name}, but: {[x.name for x in (folder / name).parent.iterdir()]}")
    if not height:
        return folder / name
    shot = folder / f"{name}.png"
    options = ["--headless", "--no-sandbox", "--hide-scrollbars", f"--window-size=1000,{height}"]
    run(["chromium", *options, f"--screenshot={shot}", (folder / name).as_uri()], folder)
    return shot


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pages", nargs="*", type=Path)
    parser.add_argument("--update", action="store_true", help="rewrite outputs and pictures")
    arguments = parser.parse_args()
    marked = (x for x in sorted(DOCS.rglob("*.md")) if "\n<!-- output" in x.read_text("utf-8"))
    for page in arguments.pages or marked:
        with tempfile.TemporaryDirectory() as folder:
            text, pictures = followed(page, Path(folder))
            same = text == page.read_text(encoding="utf-8")
            print(f"{page.name}: ran, with {'the same' if same else 'other'} output", flush=True)
            if arguments.update:
                page.write_text(text, encoding="utf-8")
                for target, source in pictures.items():
                    shutil.copy(source, target)


if __name__ == "__main__":
    main()
