"""One request's tries, pieced together from LiteLLM's callbacks."""

import asyncio
import time
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

import litellm

from lowloss.agent.calling.attempt import Attempt
from lowloss.agent.calling.caller import Experience
from lowloss.agent.choice.decision import Decision
from lowloss.integrations.guard import Guard
from lowloss.integrations.route import Route, by_host, is_providers_fault, retry_after
from lowloss.integrations.trial import Trial

# No callback says that LiteLLM has given up, so a request has failed if no try follows in this
# many seconds. Its longest backoff is 8.
_BETWEEN_TRIES = 10
# Nor does any say that a stream was dropped half read.
_LONGEST_TRY = 900


class Request(Route):
    """All its methods run on the request's event loop."""

    def __init__(
        self,
        guard: Guard,
        trial: Trial,
        experience: Experience,
        trace: object,
        forget: Callable[[], object],
    ) -> None:
        super().__init__(guard, trial, experience, (), self._take)
        self.trace, self._forget = trace, forget
        self.tried: set[str] = set()  # the ids of deployments
        self.deployment: str | None = None  # the id of the latest try's
        self._names: Mapping[str, str] = {}  # of the deployments on offer, by id
        self._decision: Decision | None = None  # for the try that is about to be sent
        self._attempt: Attempt | None = None
        self._failed = self._ended = False  # the first is of the latest try that counts
        self._timer: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[Any] | None = None

    def between_tries(self) -> None:
        # A stream that breaks is logged late, or not at all if an earlier try has failed.
        if self._attempt is not None and self._streams:
            self.failed(None)
        self._drop()

    def offered(self, names: Mapping[str, str], decision: Decision | None) -> None:
        self._names, self._decision = names, decision
        self._end_in(_BETWEEN_TRIES)

    def sent(self, id: str, streams: bool, first_token: Callable[[], datetime | None]) -> None:
        # One call may be carried out by another, and then this is told twice.
        if self._attempt is not None or (name := self._names.get(id)) is None:
            return
        if self._decision is None or self._decision.options != (name,):
            self._drop()
            self._decision = by_host(name)
        self.tried.add(id)
        self.deployment = id
        self._streams, self._sent, self._first_token = streams, time.time(), first_token
        self._attempt = self.attempt().__enter__()
        self._end_in(_LONGEST_TRY)
        if (task := asyncio.current_task()) is not None:
            self._task = task
            task.add_done_callback(self._task_ended)

    def failed(self, error: BaseException | None) -> None:
        if self._attempt is None:
            return
        error = getattr(error, "original_exception", None) or error
        status = getattr(error, "status_code", None)
        # The caller names only a group of models, so a 404 is the deployment's fault.
        if not isinstance(status, int) or status < 400 or status == 404:
            self._failed = not isinstance(error, litellm.BudgetExceededError)
        else:
            self._failed = is_providers_fault(status)
        if self._failed:
            pause = retry_after(_headers_of(error))
            # A stream that breaks off after a minute was not slow to begin.
            self._attempt.set(failed=True, seconds=self._seconds_to_begin(), retry_after=pause)
        else:
            self._attempt.cancel()
        self.answered()
        self._close()
        self._end_in(_BETWEEN_TRIES)

    def succeeded(self, began: float, tokens: float | None, cost: float | None) -> None:
        """`began` is when the answer did, by the clock."""
        if self._attempt is not None:
            began = max(began, self._sent)
            self._attempt.set(seconds=began - self._sent, units=tokens, cost=cost)
            self._close()
            self.answered(ago=time.time() - began)
            self._failed = False
            self.end(False)
        self.finish()

    def finish(self, counts: bool = True) -> None:
        """Nothing more will be heard. An open try or a caller's fault counts for nothing."""
        if self._timer is not None:
            self._timer.cancel()
        if counts and self._failed and not self._ended:
            self.end(True)
        self._ended = True
        self._drop()
        self._forget()

    @property
    def is_open(self) -> bool:
        return self._attempt is not None

    def _take(self, **_: object) -> Decision:
        decision, self._decision = self._decision, None
        assert decision is not None
        return decision

    def _seconds_to_begin(self) -> float | None:
        """None if this try's stream has not begun. LiteLLM may keep an earlier try's time."""
        began = self._first_token() if self._streams else None
        return (
            None
            if began is None or began.timestamp() < self._sent
            else began.timestamp() - self._sent
        )

    def _drop(self) -> None:
        if self._decision is not None:
            self.cancel(self._take().id)
        if self._attempt is not None:
            self._attempt.cancel()
            self._close()

    def _close(self, error: BaseException | None = None) -> None:
        attempt, self._attempt = self._attempt, None
        assert attempt is not None
        attempt.__exit__(None, error, None)
        if self._task is not None:
            self._task.remove_done_callback(self._task_ended)

    def _task_ended(self, task: "asyncio.Task[Any]") -> None:
        """Nor is there a callback for a caller that stops waiting."""
        if (attempt := self._attempt) is None:
            return
        if task.cancelled():
            if (
                self._seconds_to_begin() is not None
            ):  # A reader who leaves says nothing of the deployment.
                attempt.cancel()
            self._close(asyncio.CancelledError())
            self._failed = attempt._has_failed
            self.answered()
            self.finish()

    def _end_in(self, seconds: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self.finish)


def _headers_of(error: BaseException | None) -> Mapping[str, str]:
    headers = getattr(error, "litellm_response_headers", None)
    headers = headers or getattr(getattr(error, "response", None), "headers", None) or {}
    return {name.lower(): value for name, value in headers.items()}
