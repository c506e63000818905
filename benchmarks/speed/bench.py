"""One feature on one table: its command, its call and its peers, in turn."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from features import FEATURES, ITERATIONS, Feature, M
from watch import ENVIRONMENT, UNLIMITED, Limit, Run, run

_HERE = Path(__file__).parent
_PYBRIDGE = [sys.executable, "-m", "pybridge"]
_PANDAS = [sys.executable, "-c", "import pandas"]
_TARGET, _LOST = 2, 2.2  # times pybridge's seconds; after the latter, a peer is stopped
_LEAST_WORK = 1.5  # seconds that a peer gets in any case
_LONG = 3  # seconds of a command, from which it may stand for its call
_MADE_BY = {"model.json": "fit", "synthetic.csv": "generate"}


class Bench:
    """The tables' folders, and the processes of the jobs in hand."""

    def __init__(self, scratch: Path, seed: int, rscripts: dict[str, str]) -> None:
        self.scratch, self.seed, self.rscripts = scratch, seed, rscripts
        self.processes: dict[str, subprocess.Popen] = {}
        self.finished: dict[tuple[str, Path], Run] = {}
        self.small = self.table("narrow", 200)

    def table(self, shape: str, rows: int) -> Path:
        folder = self.scratch / f"{shape}-{rows}"
        if not folder.exists():
            folder.mkdir()
            self.prepare(f"tables:make:.:{shape}:{rows}:{self.seed}", folder)
        return folder

    def prepare(self, name: str, folder: Path) -> None:
        run([sys.executable, str(_HERE / "job.py"), name], folder)

    def provide(self, feature: Feature, folder: Path) -> None:
        """The files that a feature reads, unless earlier ones have left them."""
        if "linked" in feature.command.split() and not (folder / "linked").exists():
            self.prepare(f"tables:linked:{folder.name.replace('-', ':')}:{self.seed}", folder)
        for file in set(feature.command.partition(" --")[0].split()) & set(_MADE_BY):
            if not (folder / file).exists():
                self.command(FEATURES[_MADE_BY[file]], folder)
            if file == "model.json" and not (folder / "sdv.pkl").exists():
                self.job("peers:sdv_store", folder)

    def command(self, feature: Feature, folder: Path, **variables: str) -> Run:
        shutil.rmtree(folder / "out", ignore_errors=True)
        (folder / "out.toml").unlink(missing_ok=True)
        arguments = feature.command.format(rows=folder.name.partition("-")[2]).split()
        return run([*_PYBRIDGE, *arguments], folder, **variables)

    def job(self, name: str, folder: Path, limit: Limit = UNLIMITED) -> Run:
        module, function, *_ = name.split(":")
        if module in self.rscripts:
            script = [self.rscripts[module], _HERE / "peers.R", function, M, ITERATIONS]
            return run([*map(str, script)], folder, limit)
        if name not in self.processes:
            self.processes[name] = subprocess.Popen(
                [sys.executable, _HERE / "job.py", name],
                cwd=self.small,
                env=ENVIRONMENT,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        process = self.processes[name]
        try:
            print(json.dumps([str(folder), limit]), file=process.stdin, flush=True)
        except BrokenPipeError:
            raise RuntimeError("it did not start") from None
        answer = json.loads(process.stdout.readline() or '"it did not start"')
        if isinstance(answer, str):
            raise RuntimeError(answer)
        return Run(*answer)

    def keep(self, names: set[str]) -> None:
        """End the processes of all other jobs."""
        for name in set(self.processes) - names:
            self.processes.pop(name).communicate()

    def peers(self, feature: Feature, folder: Path, limit: Limit) -> dict[str, Run]:
        """Each peer's run. One is also stopped once another has beaten it both ways."""
        found = {}
        for tool, name in feature.peers.items():
            try:
                found[tool] = peer = self.finished.get((name, folder)) or self.job(
                    name, folder, limit
                )
            except (RuntimeError, OSError) as error:
                print(f"{tool} failed: {error}", file=sys.stderr)
                continue
            if not peer.stopped:
                self.finished[name, folder] = peer
                limit = Limit(min(limit.cold, peer.cold), min(limit.warm, peer.warm))
        return found

    def measure(self, name: str, folder: Path) -> list[dict]:
        """The command and the call, each beside the peer that was fastest there."""
        feature, call = FEATURES[name], None
        for each in (self.small, folder):
            self.provide(feature, each)
        command = self.command(feature, folder) if feature.command else None
        if not command or command.cold < _LONG:
            call = self.job(f"calls:{name}", folder)
        work = max(_LOST * (call.warm if call else command.cold), _LEAST_WORK)
        peers = self.peers(feature, folder, Limit(_LOST * command.cold if command else 0, work))
        if not call and not (peers and all(peer.stopped for peer in peers.values())):
            call = self.job(f"calls:{name}", folder)
        # Against peers that lost to the whole command, that stands for the call.
        sides = {"command": command, "API": call or command._replace(warm=command.cold)}
        found = []
        for side, (way, ours) in enumerate(sides.items()):
            if ours:
                row = {"way": way, "seconds": ours[side], "MB": (command or ours).megabytes}
                if peers:
                    tool, best = min(peers.items(), key=lambda peer: peer[1][side])
                    row |= {"peer": tool, "peer seconds": best[side], "peer MB": best.megabytes}
                    row |= {"ratio": best[side] / ours[side], "at least": best.stopped}
                found.append(row | {"failed": sorted(set(feature.peers) - set(peers))})
        return found

    def over_pandas(self, name: str, folder: Path, rows: list[dict]) -> None:
        """Give a command that is under its target its seconds beyond importing pandas."""
        row, feature = rows[0], FEATURES[name]
        if feature.command and row.get("ratio", _TARGET) < _TARGET and row["seconds"] < _LONG:
            pairs = [(self.command(feature, folder), run(_PANDAS, folder)) for _ in range(3)]
            own, pandas = (min(side).cold for side in zip(*pairs, strict=True))
            row["over pandas"] = own - pandas

    def waits(self) -> dict[str, float]:
        """Starting, and what the first use on a machine adds on ACTG 175."""
        folder, found = self.table("actg175", 0), {}
        for name, command in (("`--help`", [*_PYBRIDGE, "--help"]), ("Importing pandas", _PANDAS)):
            found[name] = min(run(command, folder).cold for _ in range(5))
        cache = tempfile.mkdtemp(dir=self.scratch)
        for name in ("generate", "evaluate"):
            first, later = (
                self.command(FEATURES[name], folder, NUMBA_CACHE_DIR=cache).cold for _ in range(2)
            )
            found |= {f"`{name}`": later, f"Compiling for the first `{name}`": first - later}
        return found
