"""Many simulations from one TOML file, saved cell by cell."""

import hashlib
import json
import os
from contextlib import closing
from pathlib import Path

import polars as pl

from lowloss import __version__
from lowloss.actions.choose import Choose
from lowloss.base.description import to_data
from lowloss.base.errors import LowlossError
from lowloss.base.output import replacing
from lowloss.engine.grid import Cell, Grid, read_grid
from lowloss.engine.job import Job
from lowloss.engine.run import result_of, simulation
from lowloss.engine.workers import Progress, Scheduler, play_jobs


def sweep(
    plan: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    workers: int | None = None,
    scheduler: "Scheduler | None" = None,
    progress: Progress | None = None,
) -> pl.DataFrame:
    """Simulate every combination in the TOML file `plan`, and write one row a run to `out`.

    `out` ends in .parquet or .csv. Finished cells are kept in the folder `out` + ".cells", so
    that a sweep that was interrupted, or extended, plays only the cells that it lacks.

    Notes:
        A `kind` is a class of `lowloss`, `lowloss.baselines` or `lowloss.theory`, and the other
        keys are its arguments. Unless the plan gives them, `seed` is 0, `runs` 100 and `choose` 1.
        Every cell is checked before any is played, uses the plan's seed, and equals `simulate` with
        that seed. A kept cell is named by a hash of all that decides it, the release included. A
        plan may have 10,000 cells and 1e8 runs in all.
    """
    out, parsed = Path(out), read_grid(Path(plan))
    if out.suffix.lower() not in (".parquet", ".csv"):
        raise LowlossError(f"{out}: a sweep's table must end in .parquet or .csv.")
    folder = out.with_name(out.name + ".cells")
    files = [folder / f"{_identity(cell, parsed)}.parquet" for cell in parsed.cells]
    cells = dict(zip(files, parsed.cells, strict=True))
    # Every game is checked before any is played.
    jobs = {file: _job(cell, parsed) for file, cell in cells.items() if not file.exists()}
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise LowlossError(f"cannot make the folder {folder}: {error.strerror}.") from None

    with closing(play_jobs([*jobs.values()], parsed.runs, workers, scheduler, progress)) as played:
        for (file, job), tallies in zip(jobs.items(), played, strict=False):
            result = result_of(job, tallies)
            outcome = {"loss": result.loss, "best_loss": result.best_loss, "regret": result.regret}
            with replacing(file) as draft:
                pl.DataFrame({"run": range(parsed.runs), **outcome}).write_parquet(draft)

    table = pl.concat(_rows(cell, file) for cell, file in zip(parsed.cells, files, strict=True))
    with replacing(out) as draft:
        table.write_csv(draft) if out.suffix.lower() == ".csv" else table.write_parquet(draft)
    return table


def _identity(cell: Cell, plan: Grid) -> str:
    """A hash of all that decides a cell's result. Names do not."""
    sizes = [cell.labels[key] for key in ("options", "choose", "horizon", "feedback")]
    parts = [cell.prior, cell.truth, cell.policy, sizes, plan.runs, plan.seed, __version__]
    return hashlib.sha256(json.dumps(to_data(parts)).encode()).hexdigest()[:24]


def _job(cell: Cell, plan: Grid) -> Job:
    labels = cell.labels
    try:
        job = simulation(
            Choose(int(labels["options"]), int(labels["choose"])),
            cell.prior,
            cell.policy,
            horizon=int(labels["horizon"]),
            truth=cell.truth,
            feedback=str(labels["feedback"]),
            runs=plan.runs,
            seed=plan.seed,
            checkpoints=None,
        )
        job.start()
    except LowlossError as error:
        where = ", ".join(f"{key} = {value}" for key, value in labels.items())
        raise LowlossError(f"the cell with {where}: {error}") from None
    return job


def _rows(cell: Cell, file: Path) -> pl.DataFrame:
    try:
        outcome = pl.read_parquet(file, glob=False)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise LowlossError(f"{file} is damaged ({error}); delete it to play it again.") from None
    labels = {
        key: pl.lit(value, pl.Int64 if isinstance(value, int) else pl.String)
        for key, value in cell.labels.items()
    }
    return outcome.with_columns(**labels).select(*labels, *outcome.columns)
