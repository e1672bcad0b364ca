"""The methods `attempt`, `call` and `acall`."""

from abc import ABC
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

from lowloss.agent.calling.attempt import Attempt, Errors, Measure, Overflow
from lowloss.agent.calling.caller import Caller
from lowloss.agent.calling.tries import Hedge, Tries
from lowloss.agent.ledger.times import Duration
from lowloss.base.checks import Key, Option

Result = TypeVar("Result")


class Calls(Caller, ABC):
    def attempt(
        self,
        available: Iterable[Option] | None = None,
        *,
        outcome: Measure | None = None,
        errors: Errors = Exception,
        context: Mapping[str, Any] | None = None,
        units: float = 1,
        costs: Mapping[Key, float] | None = None,
        sticky: str | int | None = None,
        sticky_for: Duration | None = None,
        overflow: Overflow = "send",
    ) -> Attempt:
        """One try, as a `with` or `async with` block, which suits a stream. Nothing is retried.

        The block has the `option` and its `decision`. `first_token()` stops the timer,
        `set(**parts)` gives parts of the `Outcome`, and `cancel()` reports nothing of the option.
        One of `errors` makes the try a failure, even after the first token.

        Notes:
            Without `first_token()`, the time is the whole block's. A cancelled task or a closed
            generator is a cancelled try, as in `acall`. A success that `outcome` turns into a
            number has no parts. The arguments are those of `call`.
        """
        request = _request(context, units, costs, sticky, sticky_for) | {"available": available}
        return Attempt(self, request, outcome, errors, overflow)

    def call(
        self,
        send: Callable[[Any], Result],
        tries: int = 2,
        *,
        available: Iterable[Option] | None = None,
        outcome: Measure | None = None,
        failed: Callable[[Result], bool] | None = None,
        errors: Errors = Exception,
        context: Mapping[str, Any] | None = None,
        units: float = 1,
        costs: Mapping[Key, float] | None = None,
        sticky: str | int | None = None,
        sticky_for: Duration | None = None,
        overflow: Overflow = "send",
        hedge_after: Hedge | None = None,
        hedge_budget: float = 0.1,
        retry_budget: float = 0.1,
    ) -> Result:
        """Choose an option, run `send(option)`, report how it went, and return its result.

        A try fails if `send` raises one of `errors`, or if `failed(result)` is true. Another option
        is then tried, up to `tries` in all. The last failure is raised or returned. Any other
        exception cancels the decision, and is raised at once.

        Each try is reported as an `Outcome`, with its seconds. To report something else, give
        `outcome`: "seconds", "milliseconds", or a function of the result and the seconds.

        Notes:
            An action must be one option. Each try is a decision among the options not yet tried,
            with its own true probability. If a report cannot be stored, you get a warning and still
            the result. An exception with seconds in an attribute `retry_after` pauses its option.

            A number from `outcome` is clipped to the range. Where outcomes are numbers, `outcome`
            is required unless the range is 0 to 1. With `overflow="raise"`, a request that fits no
            limit raises `LimitError` and is not sent.

            A second try, the hedge, starts if the first takes longer than `hedge_after`. That is
            seconds, or "p95" of the option's recent answers once there are 20. The first success is
            returned. A hedge counts among the `tries`, and never passes a limit. `acall` cancels
            the loser. `call` runs the tries in threads, so the loser runs to its end and is
            reported.

            `hedge_budget` and `retry_budget` are the extra tries allowed, as a share of the calls.
            They belong to one `Agent` object or connection, and may be spent 100 calls ahead. A
            retry needs the budget only if the latest retry failed, or the latest try of every other
            option did. It is refunded if it succeeds.

            The other arguments are those of `choose`.
        """
        request = _request(context, units, costs, sticky, sticky_for)
        rules = outcome, failed, errors, overflow, hedge_after, hedge_budget, retry_budget
        return cast(Result, Tries(self, send, tries, available, request, *rules).run())

    async def acall(
        self,
        send: Callable[[Any], Awaitable[Result]],
        tries: int = 2,
        *,
        available: Iterable[Option] | None = None,
        outcome: Measure | None = None,
        failed: Callable[[Result], bool] | None = None,
        errors: Errors = Exception,
        context: Mapping[str, Any] | None = None,
        units: float = 1,
        costs: Mapping[Key, float] | None = None,
        sticky: str | int | None = None,
        sticky_for: Duration | None = None,
        overflow: Overflow = "send",
        hedge_after: Hedge | None = None,
        hedge_budget: float = 0.1,
        retry_budget: float = 0.1,
    ) -> Result:
        """`call`, for a coroutine function. A store is used from a thread, off the event loop.

        Notes:
            A try that is cancelled, as under `asyncio.wait_for`, is closed with
            `cancel(id, waited=seconds)`. It counts as failed only if it shows a hang. That is a
            wait of over four times the slowest of the option's recent answers (but not a hedge's
            loser's), or a run of waits with no answer that had under one chance in 1,000.
        """
        request = _request(context, units, costs, sticky, sticky_for)
        rules = outcome, failed, errors, overflow, hedge_after, hedge_budget, retry_budget
        return cast(Result, await Tries(self, send, tries, available, request, *rules).run_async())


def _request(*values: object) -> dict[str, Any]:
    return dict(zip(("context", "units", "costs", "sticky", "sticky_for"), values, strict=True))
