"""The CPU time of a first default agent and a first demo, against an earlier commit's.

    python benchmarks/first_run.py [COMMIT]

Each runs in a fresh process with no compiled code to find. It needs a clone with that commit.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from against_release import RELEASE, ROOT, source_of

AGENT = (
    "import lowloss as ll; agent = ll.Agent(ll.Choose(3)); decision = agent.choose(); "
    "agent.observe(decision.id, {decision.options[0]: 0})"
)
CASES = {"a default agent": ["-c", AGENT], "lowloss demo": ["-m", "lowloss", "demo"]}


def cpu_seconds(source: Path, arguments: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(source, Path(folder, "src"), ignore=shutil.ignore_patterns("cached"))
        homes = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), folder)
        environment = os.environ | homes | {"PYTHONPATH": str(Path(folder, "src"))}
        before = os.times()
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
        after = os.times()
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system


def main(commit: str = RELEASE) -> None:
    for label, arguments in CASES.items():
        before, now = (cpu_seconds(each, arguments) for each in (source_of(commit), ROOT / "src"))
        ratio = f"{now / before:.2f} × {commit} ({before:.1f} s)"
        print(f"{label:<18}{now:6.1f} s {ratio}, target ≤ 0.4")


if __name__ == "__main__":
    main(*sys.argv[1:])
