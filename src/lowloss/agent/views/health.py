"""Which options seem down or worse than usual, and the evidence for that in the user's terms."""

from collections.abc import Sequence
from itertools import takewhile

from lowloss.agent.evidence.trouble import Trouble
from lowloss.agent.ledger.times import SECOND
from lowloss.agent.ledger.totals import RECENT_REPORTS, Report
from lowloss.agent.state import AgentState
from lowloss.base.checks import Option
from lowloss.base.text import counted, fixed
from lowloss.base.units import Units

# An option seems down after a run of the worst outcome that had less than this chance at its usual
# rate. Beside a forecast, that is only for outages that it has forgotten or never saw begin, so the
# run must be all but impossible at the best forecast too.
_UNLIKELY, _UNLIKELY_FOR_THE_BEST = 1e-3, 1e-9
# The model may also take an outage for a fall of the level, above all where successes are rare. So
# an option seems down if it is expected to earn under this share of both what the best option
# does and its own average. So many of its successes are left out of that, as they may be luck.
_LEFT, _LUCKY = 0.1, 5
# An estimate needs a reason if it lies this share of the range above the option's own mean.
_SURPRISING = 0.1
_UNITS_OF_TIME = (("d", 86_400), ("h", 3600), ("min", 60))


class Health:
    """The options at one time, as the default model and the open requests show them."""

    def __init__(self, state: AgentState, time: int) -> None:
        self._state, self._time, learner = state, time, state.learner
        self._troubles = {o: t for o, t in state.evidence.present(time).items() if t.shown}
        forecaster = learner.forecaster
        forecast = forecaster.forecast(state.round_at(time)) if forecaster.active else None
        self._down = forecaster.seeming_down()
        self._usual = (
            {}
            if forecast is None
            else dict(zip(learner.options, forecast.usual.tolist(), strict=True))
        )
        self._best = min(max(min(self._usual.values(), default=0.0), 0.0), 1.0)

    def why_down(self, option: Option) -> str | None:
        """The evidence that `option` is down, if it seems so."""
        state, trouble = self._state, self._troubles.get(option)
        if trouble and trouble.share > 1 / 2:
            return self._of_trouble(trouble)
        reports = state.totals.tallies[option].recent[-RECENT_REPORTS:]
        length = sum(report[3] for report in _run(reports, state.settings.units))
        down = (
            option in self._down
            or (length > 1 and self._has_fallen(option))
            or (
                self._best**length < _UNLIKELY_FOR_THE_BEST and has_run_down(state, option, reports)
            )
        )
        return of_outage(reports, state.settings.units, self._time) if down else None

    def why_worse(self, option: Option, estimate: float | None) -> str | None:
        """The evidence that it is doing worse than usual, by open requests or by its `estimate`."""
        if trouble := self._troubles.get(option):
            return f"in trouble: {self._of_trouble(trouble)}"
        units, tally = self._state.settings.units, self._state.totals.tallies[option]
        if estimate is None or tally.observations < RECENT_REPORTS or not tally.recent:
            return None
        mean = tally.total / tally.observations
        if units.to_loss(estimate) < units.to_loss(mean) + _SURPRISING:
            return None

        def excess(reports: Sequence[Report]) -> float:
            # In standard errors, but for a factor that all runs share.
            above = sum((units.to_loss(x) - units.to_loss(mean)) * n for *_, x, n in reports)
            return float(above / mean_of(reports)[1] ** 0.5)

        latest = tally.recent[-RECENT_REPORTS:]
        run = max((latest[k:] for k in range(len(latest))), key=excess)
        start = f"expected to do worse than its mean of {fixed(mean)}"
        age = spoken(self._time - run[-1][1])
        if excess(run) <= 0:
            return f"{start}, though its own latest reports, {age} ago, were no worse"
        return f"{start}: {of_reports(run, units)}, up to {age} ago"

    def _has_fallen(self, option: Option) -> bool:
        tally = self._state.totals.tallies[option]
        earned = tally.observations - tally.losses(self._state.settings.units) - _LUCKY
        requests = tally.observations + tally.open  # Successes may be reported first.
        left = (1 - self._usual.get(option, 0.0)) / _LEFT
        return bool(left * requests < earned and left < 1 - self._best)

    def _of_trouble(self, trouble: Trouble) -> str:
        age = self._state.evidence.age(trouble, self._time)
        since = "" if age is None else f", the first of them sent {spoken(age)} ago"
        what = "have no report" if trouble.hangs else _worst(self._state.settings.units)
        if trouble.share > 1 / 2:
            return f"its last {trouble.requests:,} requests {what}{since}"
        return f"{trouble.requests:,} of its recent requests {what}, far more than usual{since}"


def has_run_down(state: AgentState, option: Option, reports: Sequence[Report]) -> bool:
    """Whether the option's latest `reports` end in an unlikely run of the worst outcome."""
    tallies, units = state.totals.tallies, state.settings.units
    tally, length = tallies[option], sum(report[3] for report in _run(reports, units))
    if length < 2 or not tally.observations:
        return False
    if tally.losses(units) >= tally.observations:  # It has only failed, so the best stands in.
        usual = min(tallies[other].mean_loss(units) for other in state.learner.options)
    else:
        usual = tally.mean_loss(units, length)
    return usual**length < _UNLIKELY


def of_outage(reports: Sequence[Report], units: Units, time: int) -> str:
    """What the latest reports of an option that seems down have shown."""
    if not reports:
        return "it was so when its history ended"
    length, age = sum(report[3] for report in _run(reports, units)), spoken(time - reports[-1][1])
    if length > 1:
        return f"its last {length:,} requests {_worst(units)}, the latest {age} ago"
    return f"{of_reports(reports[-5:], units)}, up to {age} ago"


def of_reports(reports: Sequence[Report], units: Units) -> str:
    mean, count = mean_of(reports)
    if mean is None:
        return "nothing had been reported of it lately"
    if any(units.to_loss(report[2]) not in (0, 1) for report in reports):
        return f"its last {counted(count, 'outcome')} averaged {fixed(mean)}"
    failed = round(units.to_loss(mean) * count)
    number, what = (count - failed, "succeeded") if units.rewards else (failed, "failed")
    if count == 1:
        return f"its last request had {'' if number else 'not '}{what}"
    return f"{number:,} of its last {counted(count, 'request')} had {what}"


def mean_of(reports: Sequence[Report]) -> tuple[float | None, int]:
    """The mean outcome of some reports, and the number of outcomes."""
    count = sum(report[3] for report in reports)
    return sum(report[2] * report[3] for report in reports) / count if count else None, count


def spoken(duration: int) -> str:
    seconds = max(duration, 0) / SECOND
    unit, length = next((pair for pair in _UNITS_OF_TIME if seconds >= 2 * pair[1]), ("s", 1))
    return f"{seconds / length:,.0f} {unit}"


def _run(reports: Sequence[Report], units: Units) -> list[Report]:
    return list(takewhile(lambda report: units.to_loss(report[2]) == 1, reversed(reports)))


def _worst(units: Units) -> str:
    return "earned nothing" if units.rewards else "failed"
