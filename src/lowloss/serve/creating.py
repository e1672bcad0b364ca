"""Creating an agent from the body of a PUT, and making one match such a body."""

from typing import Annotated, Any, cast

from msgspec import UNSET
from msgspec.structs import replace

from lowloss.agent.agent import Agent
from lowloss.agent.journal.matching import mismatch
from lowloss.agent.journal.replica import DifferentAgent, Replica
from lowloss.agent.ledger.founding import Arguments
from lowloss.agent.ledger.settings import settings_of
from lowloss.agent.verbs import changes, core, parts
from lowloss.agent.verbs.arguments import Whole, by_option
from lowloss.agent.verbs.base import Change, Json, Verb
from lowloss.agent.verbs.beliefs import DryRun
from lowloss.agent.verbs.forms import Form, body_of
from lowloss.agent.views import differences
from lowloss.agent.views.differences import Difference
from lowloss.context.features import declared_names
from lowloss.serve import bodies, verbs
from lowloss.serve.limits import Refusal, check_options


class Create(Verb[None]):
    """The settings of `lowloss init`, with each file's content in place of its path."""

    actions: Annotated[Any, parts.ACTIONS] = None
    history: Annotated[Any, parts.HISTORY] = None
    prior: Annotated[Any, Form(parts.PRIOR.help, json=parts.Description | None)] = None
    policy: Annotated[Any, parts.POLICY] = None
    objective: Annotated[Any, parts.OBJECTIVE] = None
    limits: Annotated[Any, parts.LIMITS] = None
    costs: Annotated[Any, parts.COSTS] = None
    expire_after: Annotated[Any, parts.EXPIRE_AFTER] = None
    expired_outcome: Annotated[Any, parts.EXPIRED_OUTCOME] = None
    round_length: Annotated[Any, parts.ROUND_LENGTH] = None
    horizon: Whole | None = None
    features: list[str] | None = None
    seed: Whole | None = None


class Apply(Create):
    dry_run: DryRun = False


_PLAIN = ("range", "rewards", "round_length", "horizon", "features", "seed", *differences.SINGLE)


class _Exact(Agent):
    """Where the library warns that it goes on with other settings, a PUT is refused."""

    def _goes_without(self, unmet: list[Difference]) -> None:
        self.close()
        raise _differs(f"it would take a change of {differences.listed(unmet)}. /apply makes that")


def create(address: str, timeout: float, data: bytes) -> Json:
    with _created(address, timeout, _arguments(bodies.decoded(data, body_of(Create)))) as agent:
        return verbs.status(agent)


def is_quick(data: bytes) -> bool:
    """Whether this is a default agent, whose code the service has loaded already."""
    body: Any = bodies.decoded(data, body_of(Create))
    slow = body.history, body.prior, body.actions, body.groups, body.edges, body.horizon
    plain = all(each in (None, UNSET) for each in (*slow, body.threshold))
    return plain and body.policy in (None, UNSET, "tracking")


def apply(address: str, timeout: float, data: bytes, new: bool, by: str | None) -> Json:
    """Create the agent if it is `new`, or else change all that differs, in one commit."""
    body: Any = bodies.decoded(data, body_of(Apply))
    given = _arguments(body)
    if new:
        _created(None if body.dry_run else address, timeout, given).close()
        return {"created": True, "changes": []}
    with Agent.open(address, timeout=timeout) as agent:
        journal = cast(Replica, agent._journal)
        with journal.rehearsal():  # This also compiles whatever the changes need.
            found = _match(journal, given, by)
        if not body.dry_run:
            with journal.batch(whole=True):
                found = _match(journal, given, by)
    return {"created": False, "changes": found}


def _match(journal: Replica, given: dict[str, Any], by: str | None) -> list[Difference]:
    found, steps = journal.look(_plan, given)
    for step in steps:
        step.asked_by(by).run(journal)
    return found


def _arguments(body: Any) -> dict[str, Any]:
    """Those of `Agent`."""
    history = parts.table_of(body)
    actions = parts.actions_of(body, history)
    check_options(actions.options)
    options, has_policy = set(actions.options), body.policy or body.threshold is not None
    return {
        "actions": actions,
        "prior": parts.prior_of(body.prior) if isinstance(body.prior, dict) else None,
        "policy": parts.policy_of(body.policy or None, body.threshold) if has_policy else None,
        "history": history,
        "limits": parts.limits_of(body.limits or {}, options),
        "costs": by_option(body.costs or {}, options),
        **{name: None if (x := getattr(body, name)) is UNSET else x for name in _PLAIN},
    }


def _created(address: str | None, timeout: float, given: dict[str, Any]) -> Agent:
    try:
        return _Exact(**given, store=address, timeout=timeout)
    except DifferentAgent as error:
        raise _differs(error.args[1]) from None


def _differs(how: str) -> Refusal:
    return Refusal(409, f"an agent of this name differs: {how}.")


def _plan(state: core.AgentState, given: dict[str, Any]) -> tuple[list[Difference], list[Any]]:
    """How the agent differs from what is `given`, and the changes that would make it match."""
    given, old, store = dict(given), state.settings, state.record.store
    actions, policy, seed = given["actions"], given.pop("policy"), given.pop("seed")
    given["features"] = given["features"] and declared_names(given["features"])
    new = settings_of(**given, probabilities=old.probabilities)
    assert store is not None
    created = store.founding()[0]
    kept = {name: getattr(old, name) for name in differences.SINGLE}
    fixed = replace(new, limits={}, costs={}, **kept)
    arguments = Arguments(actions, given["prior"], seed=seed, settings=fixed)
    if how := mismatch(created, store.changes(), arguments):
        raise _differs(how)

    policy, present = policy or parts.policy_of(None, None), state.learner.policy
    if core.to_data(policy) == created.given.get("policy") and present == state.founding.policy:
        policy = present  # History has made it something else.
    new.check(actions, policy)
    configure = changes.Configure(
        limits=dict.fromkeys(old.limits) | new.limits,
        costs=dict.fromkeys(old.costs) | new.costs,
        policy=policy,
        **{name: given[name] for name in differences.SINGLE},
    )
    found = [*differences.of_settings(old, new)]
    found += differences.of_value("policy", repr(present), repr(policy))
    return _with_actions(state, actions, found, configure)


def _with_actions(
    state: core.AgentState, actions: core.Actions, found: list[Difference], configure: Change[None]
) -> tuple[list[Difference], list[Any]]:
    """An option must be there before it gets a limit, and may go only once the shares allow it."""
    present, retired = state.learner.setting.actions, set(state.ledger.retired)
    active = [option for option in present.options if option not in retired]
    moves = list(differences.of_options(active, actions.options))
    if set(state.controls.drained(state.clock.present())).issuperset(actions.options):
        raise Refusal(422, "that would leave only drained options. Release them first.")
    if actions._any_m and actions._any_m == present._any_m:  # These keep a pin.
        added, gone = ([x["option"] for x in moves if x["after"] is on] for on in (True, False))
        return moves + found, [changes.Add(added), configure, changes.Retire(gone)]  # type: ignore[arg-type]
    if actions != present:
        moves.append(
            Difference(setting="actions", option=None, before=repr(present), after=repr(actions))
        )
    return moves + found, [changes.SetActions(actions), configure]
