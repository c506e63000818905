import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pybridge.cli import options
from pybridge.cli.console import Console


def command(
    *,
    file: Annotated[
        str, Argument(metavar="FILE", help="A study's file, or a bundled study such as actg175.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")],
    replicates: Annotated[int | None, Option(metavar="N", help="[default: the file's]")] = None,
    only: Annotated[str | None, Option(metavar="1A,1B", help="Run just these scenarios.")] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Run the Ith of N shares of the replicates.")
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="[default: the file's, or one drawn and printed]")
    ] = None,
    engine: Annotated[str | None, Option(metavar="python|r", help="[default: the file's]")] = None,
    allow_code: Annotated[
        bool, Option("--allow-code", help="Run the Python and R functions that the file names.")
    ] = False,
    console: Console,
) -> None:
    """Run a simulation study. Run it again to resume, or to add replicates.

    Example: pybridge study actg175 --out results --only 1A,1B --replicates 20
    """
    from pybridge.api.study import run_study

    try:
        result = run_study(
            file,
            out,
            replicates=replicates,
            only=only,
            seed=seed,
            engine=engine,
            jobs=jobs,
            scheduler=scheduler,
            shard=shard,
            allow_code=allow_code,
        )
    except KeyboardInterrupt:
        console.say("Stopped. Finished replicates are saved: run the same command to resume.")
        raise
    console.show(result, out=result.folder, seed=result.results.manifest.seed, ran=result.ran)
    command = shlex.join(["pybridge", "report", str(out)])
    console.say(f"Results are in {result.folder}. Summarize them with: {command}")
