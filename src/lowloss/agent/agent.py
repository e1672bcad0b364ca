"""The agent: the game step, driven one decision at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn, Self

from lowloss.actions.base import Actions, as_actions
from lowloss.agent.calling.caller import Experience, Game
from lowloss.agent.calling.calls import Calls
from lowloss.agent.choice.decision import Decision
from lowloss.agent.journal.memory import Journal
from lowloss.agent.journal.replica import Replica
from lowloss.agent.ledger.founding import Arguments
from lowloss.agent.ledger.limits import Limit
from lowloss.agent.ledger.settings import Settings, settings_of
from lowloss.agent.ledger.times import SECOND, Duration, duration_of
from lowloss.agent.state import AgentState
from lowloss.agent.verbs import Methods
from lowloss.agent.verbs.base import Verb, with_methods
from lowloss.agent.views import differences
from lowloss.agent.views.differences import Difference
from lowloss.agent.views.summary import table
from lowloss.base.checks import Key
from lowloss.base.errors import LowlossError, warn
from lowloss.base.outcomes import Objective
from lowloss.context.features import declared_names
from lowloss.policies import Thompson, Tracking
from lowloss.policies.base import Policy, as_policy
from lowloss.priors.base import Prior, as_prior
from lowloss.store.database import DEFAULT_TIMEOUT
from lowloss.table import LossTable, as_table

__all__ = ["Agent", "Decision"]

_LONGEST_TIMEOUT = 86_400


def _local(verb: type[Verb[Any]]) -> Callable[..., Any]:
    def method(self: "Agent", /, *arguments: Any, **keywords: Any) -> Any:
        return verb(*arguments, **keywords).run(self._journal)

    return method


@with_methods(_local)
class Agent(Methods, Calls):
    """Chooses actions, and learns from the outcomes that you report. Threads may share one.

    Args:
        prior: By default, one fitted to `history`, or else a broad one.
        policy: By default, `Tracking()`.
        objective: The weights of failures, latency and cost. Each try is then an `Outcome`.
        history: A table of past outcomes. It informs the prior, and counts in no total.
        horizon: The number of rounds, if it is known. It cannot go with `round_length`.
        probabilities: With False, decisions are faster and carry no probabilities.
        store: A SQLite file or a PostgreSQL URL, which processes may share.
        range: The least and the greatest outcome. By default the history's, or 0 and 1.
        rewards: Whether higher outcomes are better. By default, as in the history.
        round_length: With it, rounds follow the clock. Without it, each decision is a round.
        expire_after: How long a decision may stay open.
        expired_outcome: What an expired decision's unreported options count as.
        limits: A `Limit` by option.
        costs: A known price by option, which counts against it when choosing.
        features: The only names that a context may have.
        timeout: How long a call waits for the store.
    """

    def __init__(
        self,
        actions: Actions,
        prior: Prior | None = None,
        policy: Policy | None = None,
        *,
        objective: Objective | None = None,
        history: LossTable | None = None,
        horizon: int | None = None,
        seed: int | None = None,
        probabilities: bool = True,
        store: str | os.PathLike[str] | None = None,
        range: tuple[float, float] | None = None,
        rewards: bool | None = None,
        round_length: Duration | None = None,
        expire_after: Duration | None = None,
        expired_outcome: float | None = None,
        limits: Mapping[Key, Limit] | None = None,
        costs: Mapping[Key, float] | None = None,
        features: Iterable[str] | None = None,
        timeout: Duration = DEFAULT_TIMEOUT,
    ) -> None:
        actions = as_actions(actions)
        prior = None if prior is None else as_prior(prior)
        policy = None if policy is None else as_policy(policy)
        history = None if history is None else as_table(history, "history")
        settings = settings_of(
            actions,
            prior,
            history,
            horizon=horizon,
            probabilities=probabilities,
            range=range,
            rewards=rewards,
            round_length=round_length,
            expire_after=expire_after,
            expired_outcome=expired_outcome,
            limits=limits,
            costs=costs,
            features=None if features is None else declared_names(features),
            objective=objective,
        )
        self._begin(Arguments(actions, prior, policy, history, seed, settings), store, timeout)
        if store is not None and (unmet := self._journal.look(_unmet, settings, policy)):
            self._goes_without(unmet)

    @classmethod
    def open(
        cls,
        store: str | os.PathLike[str],
        *,
        actions: Actions | None = None,
        prior: Prior | None = None,
        policy: Policy | None = None,
        timeout: Duration = DEFAULT_TIMEOUT,
    ) -> Self:
        """Resume the agent in `store`. Pass again only the parts that are your own code."""
        if store is None:
            raise LowlossError("store must be a path or a URL, not None.")
        arguments = Arguments(
            None if actions is None else as_actions(actions),
            None if prior is None else as_prior(prior),
            None if policy is None else as_policy(policy),
        )
        agent = cls.__new__(cls)
        agent._begin(arguments, store, timeout)
        return agent

    def close(self) -> None:
        """Release the store. Open decisions stay open in it."""
        self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __str__(self) -> str:
        return repr(self) if self._journal.closed else table(*self._status())

    def __repr__(self) -> str:
        journal = self._journal
        if journal.store is not None and not journal.closed:
            return f"<Agent: stored in {journal.store.name}>"
        if journal.state is None:
            return "<Agent: closed>"
        learner = journal.state.learner
        return f"<Agent: {learner.policy!r} on {learner.setting.actions!r}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Agent cannot be pickled or copied. Give it a store, and open that.")

    def _begin(
        self, arguments: Arguments, store: str | os.PathLike[str] | None, timeout: Duration
    ) -> None:
        seconds = min(duration_of("timeout", timeout) / SECOND, _LONGEST_TIMEOUT)
        self._experience = Experience()
        if store is None:
            self._journal = Journal()
        else:
            self._journal = Replica(store, create=arguments.settings is not None, timeout=seconds)
        self._journal.open(arguments)

    def _goes_without(self, unmet: list[Difference]) -> None:
        """Workers with older code must still join, and must not undo what an operator did."""
        warn(
            "the store's settings have changed since these were given, and stay as they are. "
            f"configure() or `lowloss apply` would change {differences.listed(unmet)}."
        )

    @property
    def _may_wait(self) -> bool:
        return self._journal.store is not None

    def _game(self) -> Game:
        def game(state: AgentState) -> Game:
            actions = state.learner.setting.actions
            single = actions._smallest == actions._largest == 1
            unfit, settings = "" if single else repr(actions), state.settings
            return Game(actions.options, unfit, settings.units, settings.objective)

        return self._journal.known(game)

    @contextmanager
    def _batch(self, keys: Iterable[str] = (), *, reuse_pools: bool = True) -> Iterator[None]:
        """Commit all this thread's calls in the block together, at its end.

        No answer may be passed on before then. A call that is refused with a `LowlossError`
        spoils no other. After a `StoreError`, from a call or from the end of the block, none of
        them has left a trace in memory. Idempotency `keys` that are named here are looked up in
        one query. With `reuse_pools`, decisions of one option that follow each other with nothing
        learned in between are drawn from one pool: much faster, but not fixed by the seed.
        """
        journal = self._journal
        with journal.batch(keys):
            before, journal.reuses_pools = journal.reuses_pools, reuse_pools
            try:
                yield
            finally:
                journal.reuses_pools = before


def _unmet(state: AgentState, given: Settings, policy: Policy | None) -> list[Difference]:
    """The values that were given to a stored agent, and that it has had but has no longer."""
    unmet = [x for x in differences.of_settings(state.settings, given) if x["after"] is not None]
    present = state.learner.policy
    # Only these can replace each other.
    if isinstance(policy, Tracking | Thompson) and isinstance(present, Tracking | Thompson):
        unmet += differences.of_value("policy", repr(present), repr(policy))
    return unmet
