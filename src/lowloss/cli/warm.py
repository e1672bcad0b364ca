"""`lowloss warm`."""

import warnings
from itertools import product
from typing import Annotated

import typer

from lowloss.base.errors import LowlossError, LowlossWarning
from lowloss.cli.progress import progress_bar


def warm(
    *,
    all_cpus: Annotated[
        bool,
        typer.Option("--all-cpus", help="Also for the other CPUs that an image may run on."),
    ] = False,
) -> None:
    """Compile now what default agents, fitting and replays need."""
    import numba

    from lowloss.cli import rehearsal
    from lowloss.compiled import cache, cpus, disk

    if numba.config.DISABLE_JIT:
        raise LowlossError("NUMBA_DISABLE_JIT is set, so nothing can be compiled. Unset it.")
    # Code in any other folder would be missed by the image or the user that it is meant for.
    folder = disk.folders()[0]
    unwritable = f"cannot write to {folder}. Set NUMBA_CACHE_DIR to a folder that you can write."
    if disk.writable_folder() != folder:
        raise LowlossError(unwritable)

    levels = cpus.family() if all_cpus else cpus.usable()[:1]
    steps = rehearsal.agent_steps() | rehearsal.replay_steps()
    with progress_bar() as bar, warnings.catch_warnings():
        warnings.simplefilter("ignore", LowlossWarning)  # they would be about the made-up data
        for done, (name, step) in enumerate(steps.items()):
            bar.stage(name)
            bar(done, len(steps))
            step()
        entries = {entry.key: entry for entry in cache.entries_used()}
        bar.stage("Keeping the code")
        for done, (entry, cpu) in enumerate(product(entries.values(), levels)):
            bar(done, len(entries) * len(levels))
            if not cache.keep(entry, cpu):
                raise LowlossError(unwritable)
    print(f"{folder} holds the code of {len(entries)} functions, for {', '.join(levels)}.")
