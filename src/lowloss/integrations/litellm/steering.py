"""The callback. It picks the deployment for each try, and LiteLLM does all the rest."""

import asyncio
import secrets
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from functools import partial, wraps
from typing import Any, ParamSpec

import litellm
from litellm.integrations.custom_logger import CustomLogger

from lowloss.actions.choose import Choose
from lowloss.agent.agent import Agent
from lowloss.agent.calling.caller import Experience
from lowloss.agent.choice.decision import Decision
from lowloss.agent.ledger.limits import Limit
from lowloss.base.checks import number
from lowloss.base.errors import LowlossError
from lowloss.base.outcomes import Objective, as_objective
from lowloss.base.threads import in_thread
from lowloss.integrations.guard import PATIENCE, AnyAgent, Guard, log
from lowloss.integrations.litellm import deployments
from lowloss.integrations.litellm.allowed import allowed, asking
from lowloss.integrations.litellm.deployments import Deployment, id_of
from lowloss.integrations.litellm.requests import Request
from lowloss.integrations.route import tokens_in
from lowloss.integrations.trial import Trial

Arguments = ParamSpec("Arguments")

# A failed try is as bad as ten seconds of waiting, or ten cents.
OBJECTIVE = Objective(failure=1, per_second=0.1, per_cost=10)
PROXY = object()
_KEY = "lowloss_request"
_SECONDS_BETWEEN_LOGS = 60
# The weight of the latest answer in the usual length of one.
_LATEST = 0.05


def _harmless(
    hook: Callable[Arguments, Coroutine[Any, Any, Any]],
) -> Callable[Arguments, Coroutine[Any, Any, Any]]:
    """LiteLLM would fail the request with a hook's error."""

    @wraps(hook)
    async def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Any:
        try:
            return await hook(*arguments, **keywords)
        except Exception:
            log.exception("lowloss: a request goes on by LiteLLM's own rule.")
            return None

    return guarded


class Steering(CustomLogger):  # type: ignore[misc]
    """Routes the async calls of a `litellm.Router`, from now on.

    With no `agent`, it makes one in memory, with the `objective`. Deployments are added to the
    agent as they are met, with their quotas. `share` is that of the `trial`. The agent has
    `patience` seconds to decide.
    """

    def __init__(
        self,
        router: Any,
        agent: "AnyAgent | None" = None,
        *,
        objective: Objective | None = None,
        share: float = 1,
        patience: float = PATIENCE,
    ) -> None:
        super().__init__()
        if router is not PROXY and not hasattr(router, "async_get_healthy_deployments"):
            raise LowlossError(f"router must be a litellm.Router, not a {type(router).__name__}.")
        if agent is not None and objective is not None:
            raise LowlossError("an agent has its own objective, so give only one of the two.")
        self.trial, self._patience = Trial(share), number("patience", patience, 0, 3600)
        self.guard = None if agent is None else Guard(agent, patience)
        self._objective, self._experience = as_objective(objective) or OBJECTIVE, Experience()
        self._founding: Future[None] | None = None
        self._requests: dict[str, Request] = {}
        self._known: dict[str, Limit | None] = {}  # the deployments that the agent was told of
        self._telling = threading.Lock()
        self._answer_tokens = 0.0
        self._logged, self._given = time.monotonic(), router
        if router is not PROXY:  # The proxy adds what its config names.
            litellm.callbacks.append(self)

    @property
    def agent(self) -> "AnyAgent | None":
        """None until the first request, unless one was given."""
        return None if self.guard is None else self.guard.agent

    async def flush(self) -> None:
        """Deliver what is known so far. A request that is between tries counts as failed."""
        for request in list(self._requests.values()):
            if not request.is_open:
                request.finish()
        if self.guard is not None:
            await asyncio.to_thread(self.guard.flush)

    async def async_filter_deployments(
        self,
        model: str,
        healthy_deployments: list[Deployment],
        messages: object,
        request_kwargs: dict[str, Any] | None = None,
        parent_otel_span: object = None,
    ) -> list[Deployment]:
        kept = await self._pick(model, healthy_deployments, messages, request_kwargs or {})
        return kept or healthy_deployments

    @_harmless
    async def async_pre_call_deployment_hook(self, kwargs: dict[str, Any], call_type: Any) -> None:
        if (request := self._request_of(kwargs)) is not None:
            id, record = _metadata(kwargs)["model_info"]["id"], kwargs.get("litellm_logging_obj")
            request.sent(
                str(id),
                bool(kwargs.get("stream")),
                lambda: getattr(record, "completion_start_time", None),
            )

    @_harmless
    async def async_post_call_failure_deployment_hook(
        self, request_data: Mapping[str, Any], exception: Exception, call_type: Any
    ) -> None:
        if (request := self._request_of(request_data)) is not None:
            request.failed(exception)

    @_harmless
    async def async_log_failure_event(
        self, kwargs: dict[str, Any], response_obj: Any, start_time: Any, end_time: Any
    ) -> None:
        """Only this tells a Router of a stream that broke."""
        if (request := self._request_in_log(kwargs)) is not None:
            request.failed(kwargs.get("exception"))

    @_harmless
    async def async_post_call_failure_hook(
        self, request_data: dict[str, Any], original_exception: Exception, *_: Any, **__: Any
    ) -> None:
        """The proxy has given up on a request."""
        if (request := self._request_of(request_data)) is not None:
            request.failed(original_exception)
            request.finish()

    @_harmless
    async def async_log_success_event(
        self, kwargs: dict[str, Any], response_obj: Any, start_time: Any, end_time: Any
    ) -> None:
        if (request := self._request_in_log(kwargs)) is None:
            return
        if kwargs.get("cache_hit"):
            request.finish(counts=False)
            return
        logged = kwargs.get("standard_logging_object") or {}
        made = logged.get("completion_tokens") or 0
        self._answer_tokens += (made - self._answer_tokens) * (
            _LATEST if self._answer_tokens else 1
        )
        began = (kwargs.get("stream") and kwargs.get("completion_start_time")) or end_time
        request.succeeded(
            began.timestamp(), logged.get("total_tokens") or None, kwargs.get("response_cost")
        )

    @_harmless
    async def _pick(
        self, model: str, offer: list[Deployment], messages: object, kwargs: dict[str, Any]
    ) -> list[Deployment] | None:
        # LiteLLM also asks which deployments are healthy when it has nothing to send.
        if asking.get() or not offer or "model_group" not in _metadata(kwargs):
            return None
        # Callbacks are told of every router's requests.
        if (router := self._router()) is None or not router.has_model_id(id_of(offer[0])):
            return None
        named = {deployments.name_of(deployment): deployment for deployment in offer}
        if (guard := self.guard) is None:
            self._founding = self._founding or in_thread(self._found, list(named))
            return None
        request, decision = self._next_try(guard, kwargs), None
        # Once its retries are spent, LiteLLM may fall back to the next `order`, and takes no other.
        steers = request.steered and kwargs.get("_target_order") is None
        if steers and (fit := await allowed(router, model, offer, messages, kwargs)):
            usual = [d for d in fit if not deployments.is_spare(d)] or fit
            fresh = [d for d in usual if id_of(d) not in request.tried] or usual
            tokens = tokens_in(messages or kwargs.get("input") or kwargs.get("messages"))
            ask = partial(self._choose, guard, named, list(map(deployments.name_of, fresh)), tokens)
            decision = await guard.aask(ask, lambda late: guard.agent.cancel(late.id))
        elif not self._has_told(named):
            await guard.aask(partial(self._tell_of, guard.agent, named))
        request.offered({id_of(d): name for name, d in named.items()}, decision)
        self._log_trial()
        return None if decision is None else [named[str(decision.options[0])]]

    def _router(self) -> Any:
        """The proxy makes its router after its callbacks."""
        if self._given is PROXY:
            return sys.modules["litellm.proxy.proxy_server"].llm_router
        return self._given

    def _next_try(self, guard: Guard, kwargs: dict[str, Any]) -> Request:
        earlier, trace = self._request_of(kwargs), kwargs.get("litellm_trace_id")
        # A caller may use one dictionary of metadata for call after call.
        if earlier is not None and earlier.trace == trace:
            earlier.between_tries()
            return earlier
        key = _metadata(kwargs)[_KEY] = secrets.token_hex(8)
        forget = partial(self._requests.pop, key, None)
        request = self._requests[key] = Request(guard, self.trial, self._experience, trace, forget)
        return request

    def _request_of(self, kwargs: Mapping[str, Any]) -> Request | None:
        key = _metadata(kwargs).get(_KEY)
        return self._requests.get(key) if isinstance(key, str) else None

    def _request_in_log(self, kwargs: Mapping[str, Any]) -> Request | None:
        """Logs are written in the background, perhaps when the next try has already begun."""
        request = self._request_of(kwargs["litellm_params"])
        id = (kwargs.get("standard_logging_object") or {}).get("model_id")
        return None if request is None or (id and id != request.deployment) else request

    def _found(self, names: list[str]) -> None:
        """The first decision may have to compile, and LiteLLM routes until that is done."""
        try:
            agent = Agent(Choose(names, 1), objective=self._objective)
            agent.cancel(agent.choose().id)
            self.guard = Guard(agent, self._patience)
        except Exception:
            log.exception("lowloss: no agent could be made, so LiteLLM's own rule holds.")

    def _choose(
        self, guard: Guard, named: dict[str, Deployment], available: list[str], tokens: float
    ) -> Decision:
        self._tell_of(guard.agent, named)
        prices = {name: deployments.prices_of(named[name]) for name in available}
        costs = {n: p[0] * tokens + p[1] * self._answer_tokens for n, p in prices.items() if p}
        units = max(tokens + self._answer_tokens, 1)
        return guard.decide(available=available, units=units, costs=costs or None)

    def _has_told(self, named: dict[str, Deployment]) -> bool:
        return all(self._known.get(n, ...) == deployments.limit_of(d) for n, d in named.items())

    def _tell_of(self, agent: AnyAgent, named: dict[str, Deployment]) -> None:
        if self._has_told(named):
            return
        with self._telling:
            limits = {name: deployments.limit_of(deployment) for name, deployment in named.items()}
            if new := [name for name in named if name not in agent._game().options]:
                agent.add(new)
            if changed := {n: limit for n, limit in limits.items() if limit != self._known.get(n)}:
                agent.configure(limits=changed)
            self._known |= limits

    def _log_trial(self) -> None:
        if self.trial.share < 1 and time.monotonic() - self._logged > _SECONDS_BETWEEN_LOGS:
            self._logged = time.monotonic()
            log.info("lowloss: the trial so far\n%s", self.trial)


def _metadata(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """LiteLLM's own. For some calls, "metadata" is the provider's."""
    metadata: dict[str, Any] = kwargs.get("litellm_metadata") or kwargs.get("metadata") or {}
    # A mirrored request starts with a copy of its original's.
    return {} if metadata.get("is_silent_experiment") else metadata
