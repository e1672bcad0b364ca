"""Run every benchmark, or those named: `make bench`, or `make bench ONLY="sampler peers"`.

Each runs in a process of its own, and prints ratios that it measured within that run. The
last two boards play the tables of each folder that is given, as in `make bench TABLES="a b"`.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

NAMES = (
    "sampler",
    "peers",
    "agent",
    "against_release",
    "context",
    "paths",
    "learning",
    "footprint",
    "first_run",
    "starting",
    "store",
    "open_decisions",
    "service",
    "proxies",
    "litellm_routing",
    "bodies",
    "reading",
    "request_logs",
    "hidden_logs",
    "trials",
)
BOARDS = ("worlds", "mixes", "traffic", "queues", "backends", "scoreboard", "probes", "mechanisms")
ON_TABLES = BOARDS[-3:]


def main():
    known = (*BOARDS, *NAMES)
    names = sys.argv[1:] or known
    if unknown := set(names) - set(known):
        sys.exit(f"unknown benchmark {', '.join(unknown)}; choose from {', '.join(known)}")
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    folders = [[folder] for folder in shlex.split(os.environ.get("TABLES", ""))]
    for name in names:
        script = Path(__file__).parent / ("boards" if name in BOARDS else "") / f"{name}.py"
        if name in ON_TABLES and not folders:
            print(f"\n== {name} needs tables of your own: make bench TABLES=FOLDER")
        for words in folders if name in ON_TABLES else [[]]:
            print("\n==", name, *words, flush=True)
            subprocess.run([sys.executable, "-u", script, *words], check=True, env=one_thread)


if __name__ == "__main__":
    main()
