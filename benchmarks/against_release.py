"""The cost of a default decision and its outcome, against an earlier commit's, in one run.

    python benchmarks/against_release.py [COMMIT]

Each version runs in a process of its own, and the two take turns. A figure is the least CPU time
of several batches. It needs a clone with that commit.
"""

import os
import subprocess
import sys
import tarfile
import time
from io import BytesIO
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RELEASE, BATCHES, ROUNDS = "6f4905a", 9, 500
CASES = [
    (d, losses, history)
    for d in (10, 100)
    for losses in ("failures", "latencies")
    for history in (0, 1000)
]


def serve() -> None:
    """For each case number that is read, play a batch and print its microseconds a round."""
    import numpy as np

    import lowloss as ll

    games = {}
    for line in sys.stdin:
        d, losses, history = case = CASES[int(line)]
        rng = np.random.default_rng(0)
        levels = rng.uniform(0.01, 0.3, d)
        if case not in games:
            shape = (history + 10_000, d)
            if losses == "failures":
                table = (rng.random(shape) < levels).astype(float)
            else:
                table = (levels * rng.lognormal(0, 0.3, shape)).clip(0, 1)
            past = ll.LossTable(table[:history], range(d)) if history else None
            games[case] = (
                ll.Agent(ll.Choose(d), history=past, seed=1),
                iter(table[history:].tolist()),
            )
        agent, rows = games[case]
        start = time.process_time()
        for _, row in zip(range(ROUNDS), rows, strict=False):
            decision = agent.choose()
            agent.observe(decision.id, {decision.options[0]: row[decision.options[0]]})
        print((time.process_time() - start) / ROUNDS * 1e6, flush=True)


def worker(source: Path) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, __file__, "--serve"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(source)},
    )


def batch(process: subprocess.Popen, case: int) -> float:
    print(case, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def source_of(commit: str) -> Path:
    if not (folder := ROOT / "build" / commit).exists():
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder / "src"


def main(commit: str = RELEASE) -> None:
    with worker(source_of(commit)) as old, worker(ROOT / "src") as new:
        for case, (d, losses, history) in enumerate(CASES):
            times = [(batch(old, case), batch(new, case)) for _ in range(BATCHES + 2)][2:]
            before, now = map(min, zip(*times, strict=True))
            label = f"d = {d}, {losses}, {'with' if history else 'no'} history"
            print(f"{label:<36}{now:7.1f} µs {now / before:5.2f} × {commit}, target ≤ 1.25")


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["--serve"] else main(*sys.argv[1:])
