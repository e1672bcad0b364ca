"""The CPU time from a fresh process to the README's first decision, against importing libraries.

The package is copied elsewhere with the code of `lowloss warm` inside, as a wheel holds it. The
copy is read-only and there is no home folder. Root could still write, so root runs it as nobody.
The first `lowloss warm` takes minutes, and is not timed.
"""

import compileall
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import lowloss
from lowloss.compiled import disk

PAIRS, NOBODY = 5, 65534
IMPORTS = "import numba, polars, scipy.stats"
EXAMPLE = """
import lowloss as ll
history = ll.demo_table()
agent = ll.Agent(ll.Choose(history.options, 2), history=history, store="agent.db")
agent.choose()
from lowloss.compiled.cache import compilations
assert compilations() == 0, "it had to compile"
"""
# Python itself may lie where nobody cannot read, so the process keeps the one right to read.
AS_NOBODY = [
    *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
]


def cpu_seconds(program, path):
    """Of `program`, up to its last line."""
    environment = {"PATH": os.environ["PATH"], "HOME": "/nonexistent", "PYTHONPATH": str(path)}
    user = AS_NOBODY if os.geteuid() == 0 else []
    command = [*user, sys.executable, "-c", f"{program}\nimport os; os._exit(0)"]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, cwd=folder, env=environment, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "lowloss", "warm"], check=True)
        # An installer may have left the libraries' bytecode for their first import to write.
        subprocess.run([sys.executable, "-c", IMPORTS], env={}, check=True)
        copy = Path(folder, "lowloss")
        unwanted = shutil.ignore_patterns("cached", "__pycache__")
        shutil.copytree(Path(lowloss.__file__).parent, copy, ignore=unwanted)
        shutil.copytree(disk.folders()[0], copy / "compiled" / "cached")
        compileall.compile_dir(copy, quiet=1)  # as pip does
        subprocess.run(["chmod", "-R", "a+rX,a-w", folder], check=True)
        pairs = [(cpu_seconds(EXAMPLE, folder), cpu_seconds(IMPORTS, folder)) for _ in range(PAIRS)]
    ours, imports = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(ours / imports for ours, imports in pairs)
    print(
        f"first decision {ours:.2f} CPU seconds, the imports alone {imports:.2f}: "
        f"{ratio:.2f} × (target ≤ 3); medians of {PAIRS} pairs"
    )


if __name__ == "__main__":
    main()
