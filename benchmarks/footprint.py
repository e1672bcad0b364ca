"""The time of short commands and the memory of large games, each in a fresh process."""

import os
import subprocess
import sys
import tempfile

LARGE = (
    "import lowloss as ll; "
    "ll.simulate(ll.Choose({}), ll.Bernoulli(), ll.Thompson(), horizon={}, runs=2, seed=1)"
)


def measured(*arguments):
    """CPU seconds and peak megabytes of Python with these arguments, once its code is cached."""
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            command = [sys.executable, *arguments]
            process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"{command} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6


def main():
    for command, target in (("--help", 0.5), ("demo", 10)):
        print(
            f"lowloss {command}: {measured('-m', 'lowloss', command)[0]:.2f} s (target < {target})"
        )
    for d, rounds in ((100_000, 100_000), (100, 10_000_000)):
        seconds, megabytes = measured("-c", LARGE.format(d, rounds))
        print(
            f"{d:,} options, {rounds:,} rounds, 2 runs: {megabytes:.0f} MB (target < 500), "
            f"{seconds:.1f} s"
        )


if __name__ == "__main__":
    main()
