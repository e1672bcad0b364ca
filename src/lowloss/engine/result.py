"""What many runs of one game came to."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lowloss.base.arrays import Floats, Ints
from lowloss.base.checks import Option
from lowloss.base.text import counted, fixed, plot_text, printable
from lowloss.base.units import Units
from lowloss.engine.job import Job
from lowloss.engine.scale import Scale
from lowloss.policies.base import Policy
from lowloss.priors.base import Prior

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

_LABEL_LENGTH = 50


def stderr(values: Floats) -> float | None:
    """The standard error of the mean; None for a single value."""
    if len(values) < 2:
        return None
    # Equal values then give exactly 0.
    return float(np.std(values - values[0], ddof=1)) / math.sqrt(len(values))


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The outcome of `simulate` or `replay`.

    `loss_curve` and `regret_curve` are runs × `checkpoints`. `shares` is checkpoints × options: how
    often each was chosen since the last checkpoint. Attributes count losses in [0, 1], while frames
    and plots are in the table's units.
    """

    checkpoints: Ints
    """How many rounds had been played at each point of the curves; the last is the horizon."""
    loss_curve: Floats
    """Runs × checkpoints: the loss so far."""
    regret_curve: Floats
    """Runs × checkpoints: the loss so far, less that of the best fixed action so far."""
    shares: Floats
    """Checkpoints × options: the share of rounds since the last checkpoint that chose it."""
    _best_loss: Floats
    _job: Job
    _units: Units

    @property
    def loss(self) -> Floats:
        """Each run's total loss."""
        return self.loss_curve[:, -1]

    @property
    def best_loss(self) -> Floats:
        """Each run's L*: the total loss of its best fixed action."""
        return self._best_loss

    @property
    def regret(self) -> Floats:
        """Each run's loss less its L*. A policy that switches can make it negative."""
        return self.regret_curve[:, -1]

    @property
    def options(self) -> tuple[Option, ...]:
        """The names of the options, in the order of `shares`."""
        return self._job.setting.actions.options

    @property
    def policy(self) -> Policy:
        """The policy that was played."""
        return self._job.policy

    @property
    def prior(self) -> Prior | None:
        """The prior that the policy started from, history included; None if it uses none."""
        return self._job.setting.prior

    def to_frame(self, *, curves: bool = False) -> "pl.DataFrame":
        """A Polars frame of run, rounds, loss, best_loss and regret, with a row for each run.

        `curves` gives one for each run and checkpoint. With rewards, loss is what was missed.
        """
        import polars as pl

        marks = slice(None) if curves else slice(-1, None)
        rounds, scale = self.checkpoints[marks], self._scale
        loss, regret = self.loss_curve[:, marks], self.regret_curve[:, marks]
        return pl.DataFrame(
            {
                "run": np.repeat(np.arange(len(loss)), len(rounds)),
                "rounds": np.tile(rounds, len(loss)),
                "loss": scale.loss(loss, rounds.astype(float)).ravel(),
                "best_loss": scale.loss(loss - regret, rounds.astype(float)).ravel(),
                "regret": (regret * self._units.span).ravel(),
            }
        )

    def plot(self, ax: "Axes | None" = None, **line: Any) -> "Axes":
        """Draw the mean regret over time, in a band that holds the middle 80% of the runs.

        It draws on `ax`, or on a new pyplot figure, and returns the axes, so that another result
        can join it. Other keywords, such as `label` or `color`, go to Matplotlib's `plot`.
        """
        if ax is None:
            from matplotlib import pyplot

            _, ax = pyplot.subplots(layout="constrained")
        line.setdefault("label", plot_text(repr(self.policy), _LABEL_LENGTH))
        self._draw(ax, **line)
        ax.legend()
        return ax

    @property
    def _scale(self) -> Scale:
        return Scale.of(self._units, self._job.setting.actions)

    def _draw(self, axes: "Axes", **line: Any) -> None:
        from lowloss.drawing.result import draw_regret

        curves = self.regret_curve * self._units.span
        draw_regret(axes, self.checkpoints, curves, self._scale.unit, **line)

    def _repr_html_(self) -> str:
        from lowloss.drawing.result import notebook_view

        rounds, scale, rows = int(self.checkpoints[-1]), self._scale, []
        for name, values in {
            "Loss": scale.loss(self.loss, rounds),
            "Best fixed action": scale.loss(self.best_loss, rounds),
            "Regret": self.regret * scale.units.span,
        }.items():
            error = stderr(values)
            rows.append((name, f"{values.mean():,.6g}", "" if error is None else fixed(error)))
        summary = f"{counted(len(self.loss), 'run')} of {counted(rounds, 'round')}"
        return notebook_view(printable(repr(self.policy)), summary, rows, scale.meaning, self._draw)

    def __repr__(self) -> str:
        return (
            f"<Result: {self.policy!r}, {len(self.loss):,} runs of {self._job.horizon:,} rounds: "
            f"loss {self.loss.mean():,.6g}, regret {self.regret.mean():,.6g}>"
        )
