"""`lowloss.connect`: a served agent, with the interface of a local one."""

import os
from typing import TYPE_CHECKING

from lowloss.serve import needs_extra

if TYPE_CHECKING:
    from lowloss.agent.ledger.times import Duration
    from lowloss.serve.client.agent import RemoteAgent


def connect(
    url: str, *, token: str | None = None, timeout: "Duration" = 1.0, buffer: int = 10_000
) -> "RemoteAgent":
    """The agent that `lowloss serve` has at `url`, such as http://127.0.0.1:8750/v1/agents/mail.

    It has the methods of `Agent`, and its `aio` has them as coroutines. `token` defaults to the
    variable LOWLOSS_TOKEN. `offline` says whether the service seems down. Up to `buffer` reports
    then wait in memory: `waiting` and `dropped` count them, and `flush()` delivers them now.

    Notes:
        No call waits longer than `timeout`, except those that may fit a prior. `prune` takes no
        `archive`. Every verb that takes a `key` is sent with one. A wrong name or token, a redirect
        or an untrusted certificate raises here, but a service that is down does not.

        The client goes offline when `choose` or a report times out, cannot connect, or gets 429 or
        5xx. It then tries the service in the background twice a second.

        Offline, `choose` draws from the median of the last five sets of probabilities, so that one
        recheck of a poor option does not last the outage. It keeps to `available`, and avoids
        options that were drained or seemed down. For an action set other than `Choose`, it repeats
        one of the last 64 actions. It obeys `retry_after`, keeps the sticky users that this client
        has seen, and keeps rates and quotas as if it were the only client.

        An offline decision's outcomes arrive as a `record`, since the agent did not make it. A
        report that the service refuses is dropped alone, with a warning. A full buffer drops the
        oldest. A `choose` that timed out is cancelled afterwards, so that it does not expire as a
        failure; with your own `key` it is left open for a retry. `close()` and the end of the
        program make a last try at delivering, and warn of what is lost.
    """
    with needs_extra():
        from lowloss.serve.client.agent import RemoteAgent
        from lowloss.serve.client.link import Link

    token = os.environ.get("LOWLOSS_TOKEN") if token is None else token
    return RemoteAgent(Link(url, token, timeout, buffer))
