"""The commands of an operator. Each returns the event of one change, or None if there is none."""

from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np
from msgspec import UNSET

from lowloss.actions.base import Actions
from lowloss.agent.commands import keys
from lowloss.agent.commands.contexts import check_change
from lowloss.agent.commands.rollback import belief_before
from lowloss.agent.learners import learner_after, why_not_describable
from lowloss.agent.ledger.settings import costs_given, limits_given
from lowloss.agent.ledger.times import duration_of
from lowloss.agent.state import AgentState
from lowloss.base.arrays import Mask
from lowloss.base.checks import Option, listed, number, position, positions
from lowloss.base.description import holds_code, to_data
from lowloss.base.errors import LowlossError
from lowloss.base.outcomes import as_objective
from lowloss.engine.learner import Learner
from lowloss.policies.base import as_policy
from lowloss.store import events
from lowloss.store.events import Change, Event

Command: TypeAlias = Callable[..., Change | None]

# Past so many retired options, a `Choose` drops all but the latest half of that many.
_MOST_RETIRED = 16


def rehearse(state: AgentState, command: Command, *arguments: Any) -> Change | None:
    """Check a change and build its learner, which compiles what it needs, but change nothing."""
    if (change := command(state, *arguments)) is None:
        return None
    learner = learner_after(state.learner, change, state.ledger)
    retired = state.retired_after(change)
    if learner is state.learner and retired == state.ledger.retired:
        return change
    offer = ~learner.mask(retired)
    learner.check_playable(offer)
    if learner.cheapest(offer & _undrained(state, learner)) is None:
        raise LowlossError("that would leave no action but drained ones. release() them first.")
    settings = state.settings
    if isinstance(change, events.Configured):
        settings = settings.changed(change)
    settings.check(learner.setting.actions, learner.policy)
    if learner is not state.learner:
        check_change(state, learner, change.prior if isinstance(change, events.Refitted) else None)
        learner.restrict(offer)
        learner.choose(state.stream, state.totals.number, state.round_at(state.clock.time))
    describable = state.record.store and not why_not_describable(state.learner)
    if isinstance(change, events.Refitted) and describable:
        change.previous = belief_before(state, change.prior)
    return change


def make(state: AgentState, stamp: keys.Stamp, command: Command, *arguments: Any) -> Event | None:
    """Make a change, unless this request has made it already. Returns its event either way."""
    if (event := earlier(state, stamp)) is not None:
        return event
    event = rehearse(state, command, *arguments)
    if event is None and stamp.key is not None:
        event = events.Unchanged()
    if event is not None:
        event.number, event.time = state.totals.number, event.time or state.clock.present()
        stamp.mark(event)
        state.apply(event)
    return event


def earlier(state: AgentState, stamp: keys.Stamp) -> Event | None:
    """The event that this request has made already, if any."""
    if stamp.key is None:
        return None
    event = keys.made_with(state, stamp.key, stamp.request)
    if isinstance(event, events.Begun):
        raise keys.reused(stamp.key)
    return event


def add(state: AgentState, names: tuple[Option, ...]) -> Change | None:
    actions, index, retired = (
        state.learner.setting.actions,
        state.learner.index,
        state.ledger.retired,
    )
    if not actions._any_m and (new := [name for name in names if name not in index]):
        raise LowlossError(
            f"{type(actions).__name__} must be told where {listed(new)} belongs. Pass a new "
            "action set to agent.set_actions()."
        )
    active = index.keys() - retired
    added = tuple(name for name in names if name not in active)
    return events.Added(options=added) if added else None


def retire(state: AgentState, names: tuple[Option, ...]) -> Change | None:
    _check_known(state, names, "retire")
    learner, active = state.learner, state.learner.index.keys() - state.ledger.retired
    if not (new := tuple(name for name in names if name in active)):
        return None
    change, retired = events.Retired(options=new), (*state.ledger.retired, *new)
    learner.check_playable(~learner.mask(retired))
    changeable = learner.setting.actions._any_m and not why_not_describable(learner)
    if len(retired) > _MOST_RETIRED and changeable:
        change.dropped = retired[: -_MOST_RETIRED // 2]
    return change


def set_actions(state: AgentState, actions: Actions) -> Change | None:
    if actions != state.learner.setting.actions or holds_code(to_data(actions)):
        return events.ActionsSet(actions=actions, options=actions.options)
    return events.ActionsSet() if state.ledger.retired else None


def pin(state: AgentState, names: tuple[Option, ...], duration: int | None) -> Change:
    learner = state.learner
    _check_known(state, names, "pin")
    if retired := [o for o in names if o not in learner.index or o in state.ledger.retired]:
        raise LowlossError(f"cannot pin {listed(retired)}, which is retired. add() brings it back.")
    if state.in_turn:
        raise LowlossError(f"{learner.policy!r} learns only from its own choices: it takes no pin.")
    action = learner.cheapest(learner.mask(names), np.full(len(learner.options), -1.0))
    if action is None or len(action) < len(names):
        raise LowlossError(
            f"cannot pin {listed(names) or 'nothing'}: that is not an action of "
            f"{learner.setting.actions!r}. To steer away from options, drain them."
        )
    # A path's edges must come in their order of travel, as in any other decision.
    places = sorted(action) if learner.setting.actions._any_m else action
    return _imposed(state, events.Pinned, tuple(learner.options[i] for i in places), duration)


def drain(state: AgentState, names: tuple[Option, ...], duration: int | None) -> Change | None:
    learner, drains = state.learner, state.controls.drains
    _check_known(state, names, "drain")
    left = state.pipeline.gates.active & ~learner.mask(learner.index.keys() & names)
    learner.check_playable(left & _undrained(state, learner))
    change = _imposed(state, events.Drained, names, duration)
    # A shorter drain never ends a longer one.
    ends = {name: drains[name].until for name in names if name in drains}
    outlast = {o for o, end in ends.items() if end is None or end >= (change.until or np.inf)}
    change.options = tuple(name for name in names if name not in outlast)
    return change if change.options else None


def release(state: AgentState, names: tuple[Option, ...] | None) -> Change | None:
    pin = state.controls.pin
    held = [*(pin.options if pin else ()), *state.controls.drains]
    if names is not None:
        _check_known(state, names, "release")
        held = [option for option in held if option in names]
    return events.Released(options=tuple(held)) if held else None


def configure(state: AgentState, given: dict[str, Any]) -> Change | None:
    """`given` holds the arguments of `Agent.configure` that were passed."""
    old, learner, change = state.settings, state.learner, events.Configured()
    if "policy" in given and (policy := as_policy(given["policy"])) != learner.policy:
        change.policy = policy
    if "expire_after" in given:
        length = given["expire_after"]
        length = None if length is None else duration_of("expire_after", length)
        change.expire_after = UNSET if length == old.expire_after else length
    if "expired_outcome" in given:
        outcome, units = given["expired_outcome"], old.units
        if outcome is not None:
            outcome = number("expired_outcome", outcome, units.low, units.high)
        change.expired_outcome = UNSET if outcome == old.expired_outcome else outcome
    if "objective" in given and (objective := as_objective(given["objective"])) != old.objective:
        change.objective = objective
    if "limits" in given:
        change.limits = limits_given(given["limits"], state.totals.tallies, old.limits) or UNSET
    if "costs" in given:
        change.costs = costs_given(given["costs"], state.totals.tallies, old.costs) or UNSET
    retired = state.ledger.retired if "limits" in given else ()
    old.changed(change).check(learner.setting.actions, change.policy or learner.policy, retired)
    return None if change == events.Configured() else change


def _check_known(state: AgentState, names: Collection[Option], where: str) -> None:
    tallies = state.totals.tallies
    for name in names:
        if name not in tallies:
            position(name, positions(tallies), where)


def _undrained(state: AgentState, learner: Learner) -> Mask:
    return ~learner.mask(learner.index.keys() & state.controls.drained(state.clock.present()))


def _imposed(
    state: AgentState, kind: type[events.Imposed], options: tuple[Option, ...], duration: int | None
) -> events.Imposed:
    clock = state.clock
    time = clock.present()
    doubt = 0 if clock.leap is None else max(time - clock.confirmed(), 0)
    until = None if duration is None else time + duration
    return kind(time=time, options=options, until=until, doubt=doubt)
