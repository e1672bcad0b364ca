"""What an agent has seen, as data and as a table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from lowloss.agent.ledger.limits import Limit
from lowloss.agent.ledger.parts import Parts
from lowloss.agent.ledger.times import SECOND
from lowloss.agent.ledger.totals import RECENT_REPORTS
from lowloss.agent.state import AgentState
from lowloss.agent.views.by_option import ByOption
from lowloss.agent.views.health import Health, mean_of, spoken
from lowloss.base.checks import Option
from lowloss.base.text import aligned, counted, decimals, fixed, printable

# A printed table shows so many options at most, and so many characters of a name.
_MOST_ROWS, _MOST_CHARACTERS = 30, 40


@dataclass(frozen=True)
class OptionSummary:
    """One option, in the agent's units."""

    observations: int
    loss: float  # the sum of the outcomes reported
    estimate: float | None  # the outcome expected now; None if the agent holds no belief about it
    retired: bool
    recent_share: float  # of the latest 200 or more requests, decided or recorded, those it got
    recent_outcome: float | None  # the mean of its latest 20 reports
    open: int  # decisions that await its outcome
    down: bool  # whether its latest outcomes are an unlikely run of failures, or overdue
    pinned: bool
    drained: bool
    limit: Limit | None
    cost: float
    note: str | None = field(compare=False)  # why it seems down or worse; how long controls last
    quota_used: float | None = None  # the greatest share of any stated quota that is spent
    learned_per_minute: int | None = None  # a quota that nobody stated
    retry_after: float = 0  # the seconds for which it is still left alone
    # Of its next request, if that succeeds. Only an agent with an objective forecasts them.
    expected_seconds: float | None = None
    expected_cost: float | None = None
    total_seconds: float = 0  # the sums of these parts of its outcomes
    total_cost: float = 0


@dataclass(frozen=True, eq=False, repr=False)
class Summary(ByOption[OptionSummary]):
    """A mapping by option, which also counts the decisions."""

    _options: dict[Option, OptionSummary]
    _rewards: bool
    round: int  # of the next decision
    decisions: int
    open: int
    cancelled: int
    expired: int
    recorded: int  # rounds from `record`, which are not decisions
    overflowed: int  # decisions that had to pass a limit
    repeats: int = 0  # decisions that gave a sticky user the same action again

    def __repr__(self) -> str:
        return f"<Summary: {_counts(self)}; {self._options}>"


def summarize(state: AgentState, at: int | None, context: object = None) -> Summary:
    totals, learner, retired = state.totals, state.learner, set(state.ledger.retired)
    time, controls = state.clock.present(at), state.controls
    round, health = state.round_at(time), Health(state, time)
    expected = learner.units.from_loss(
        state.contexts.expected(state.contexts.checked(context), round)
    ).tolist()
    estimates = {o: x for o, x in zip(learner.options, expected, strict=True) if not math.isnan(x)}
    pinned, drained = controls.pinned(time), set(controls.drained(time))
    shares, quotas = totals.recent_shares(learner.setting.actions._largest), state.quotas
    options = {}
    for option, tally in totals.tallies.items():
        reports = tally.recent[-RECENT_REPORTS:]
        gone = option in retired or option not in learner.index
        down = None if gone else health.why_down(option)
        notes = [f"probably down: {down}"] if down else []
        usual = None if context else estimates.get(option)
        if not (gone or down) and (worse := health.why_worse(option, usual)):
            notes.append(worse)
        if not gone and (load := state.load.headroom.in_words(option, time)):
            notes.append(load)
        if pause := quotas.pause(option, time):
            notes.append(f"left alone for {spoken(max(pause, SECOND))} more, as it asked")
        if controls.pin and option in pinned:
            notes.append(f"pinned {_lasting(controls.pin.until, time)}")
        if option in drained:
            notes.append(f"drained {_lasting(controls.drains[option].until, time)}")
        parts = state.ledger.parts.get(option) or Parts.blank()
        forecast = state.load.expected(option)
        options[option] = OptionSummary(
            observations=tally.observations,
            loss=tally.total,
            estimate=estimates.get(option),
            retired=gone,
            recent_share=shares.get(option, 0.0),
            recent_outcome=mean_of(reports)[0],
            open=tally.open,
            down=down is not None,
            pinned=option in pinned,
            drained=option in drained,
            limit=state.settings.limits.get(option),
            cost=state.settings.costs.get(option, 0.0),
            note="; ".join(notes) or None,
            quota_used=quotas.used(option, state.settings.limits.get(option), time),
            learned_per_minute=state.load.headroom.quota(option),
            retry_after=pause / SECOND,
            expected_seconds=forecast.seconds,
            expected_cost=forecast.cost,
            total_seconds=parts.seconds.total + parts.failed_seconds.total,
            total_cost=parts.cost.total + parts.failed_cost.total,
        )
    return Summary(
        options,
        learner.units.rewards,
        round,
        totals.number - totals.recorded,
        state.requests.open.count,
        totals.cancelled,
        totals.expired,
        totals.recorded,
        totals.overflowed,
        totals.repeats,
    )


def as_json(summary: Summary, chances: Mapping[Option, float]) -> dict[str, Any]:
    counts = {name: value for name, value in vars(summary).items() if not name.startswith("_")}
    options = [
        {
            "option": option,
            **vars(row),
            "limit": row.limit and vars(row.limit),
            "probability": chances.get(option),
        }
        for option, row in summary.items()
    ]
    return {**counts, "options": options}


def from_json(data: dict[str, Any], rewards: bool) -> Summary:
    """The inverse of `as_json`. It passes over what a later release may add."""

    def known(kind: type, values: dict[str, Any]) -> dict[str, Any]:
        return {each.name: values[each.name] for each in fields(kind) if each.name in values}

    options = {
        row["option"]: OptionSummary(
            **known(OptionSummary, row | {"limit": row["limit"] and Limit(**row["limit"])})
        )
        for row in data["options"]
    }
    return Summary(options, rewards, **known(Summary, data))


def table(summary: Summary, chances: Mapping[Option, float]) -> str:
    """The options, likeliest first."""
    shown = sorted(summary, key=lambda o: (summary[o].retired, -chances.get(o, 0)))[:_MOST_ROWS]
    places = decimals(max(abs(summary[option].estimate or 0) for option in shown))
    noun = "reward" if summary._rewards else "loss"
    recent = "recent share", f"recent {noun}", "open"
    rows: list[tuple[str, ...]] = [
        ("option", "observations", f"estimated {noun}", "probability", *recent)
    ]
    for option in shown:
        row = summary[option]
        chance = f"{chances[option]:.3f}" if option in chances else "-"
        rows.append(
            (
                printable(option, _MOST_CHARACTERS),
                f"{row.observations:,}",
                "-" if row.estimate is None else fixed(row.estimate, places),
                "retired" if row.retired else chance,
                f"{row.recent_share:.0%}",
                "-" if row.recent_outcome is None else fixed(row.recent_outcome, places),
                f"{row.open:,}",
            )
        )
    for title in ("seconds", "cost"):
        amounts = [getattr(summary[option], f"expected_{title}") for option in shown]
        if any(amount is not None for amount in amounts):
            cells = [title, *("-" if x is None else f"{x:.3g}" for x in amounts)]
            rows = [(*row, cell) for row, cell in zip(rows, cells, strict=True)]
    lines = aligned(rows)
    if len(summary) > len(shown):
        lines.append(f"and {len(summary) - len(shown):,} more")
    notes = [f"{printable(o, _MOST_CHARACTERS)} is {r.note}." for o, r in summary.items() if r.note]
    terms = [f"{printable(o, _MOST_CHARACTERS)}: {t}." for o in shown if (t := _terms(summary[o]))]
    return "\n".join([*lines, _counts(summary), *notes[:_MOST_ROWS], *terms])


def _terms(row: OptionSummary) -> str:
    """An option's limit and cost."""
    limit = row.limit or Limit()
    terms = [
        limit.per_second and f"at most {limit.per_second:g} a second",
        limit.per_minute and f"at most {limit.per_minute:,} a minute",
        limit.per_day and f"at most {limit.per_day:,} a day",
        limit.units_per_minute and f"at most {limit.units_per_minute:,.10g} units a minute",
        row.quota_used and f"{row.quota_used:.0%} of its quota spent",
        limit.in_flight and f"at most {limit.in_flight:,} open",
        limit.min_share and f"a share of at least {100 * limit.min_share:g}%",
        limit.max_share < 1 and f"a share of at most {100 * limit.max_share:g}%",
        row.cost and f"a cost of {row.cost:g}",
    ]
    return ", ".join(term for term in terms if isinstance(term, str))


def _lasting(end: int | None, time: int) -> str:
    return "until it is released" if end is None else f"for {spoken(end - time)} more"


def _counts(summary: Summary) -> str:
    recorded = f", {counted(summary.recorded, 'recorded round')}" if summary.recorded else ""
    overflowed = f", {summary.overflowed:,} past a limit" if summary.overflowed else ""
    return (
        f"round {summary.round:,}: {counted(summary.decisions, 'decision')} ({summary.open:,} "
        f"open, {summary.cancelled:,} cancelled, {summary.expired:,} expired{overflowed})"
        f"{recorded}"
    )
