"""A real Router, against upstreams on loopback. test_litellm.py runs this in LiteLLM's Python."""

import asyncio
import inspect
import time
from functools import wraps

import pytest
from integrations.litellm_setup import deployment, import_litellm
from integrations.recipes import recipe
from integrations.upstreams import BrokenStream, Brownout, Hang, Outage, Quota, running

import lowloss as ll

litellm = import_litellm()

from lowloss.integrations.litellm import Steering  # noqa: E402

ASK = {"model": "chat", "messages": [{"role": "user", "content": "hi"}]}
STRATEGIES = (
    "simple-shuffle least-busy usage-based-routing-v2 latency-based-routing cost-based-routing"
)
# LiteLLM keeps clients and a worker for its logs, which belong to one loop.
RUNNER = asyncio.Runner()


def on_loop(test):
    assert inspect.iscoroutinefunction(test)
    return wraps(test)(lambda *arguments, **keywords: RUNNER.run(test(*arguments, **keywords)))


@pytest.fixture
def ups():
    with running(a=0.001, b=0.001, c=0.001) as upstreams:
        yield upstreams
    litellm.logging_callback_manager._reset_all_callbacks()


def steer(models, share=1, **settings):
    """The agent keeps its reports in `heard`, each an option and an Outcome."""
    agent = ll.Agent(ll.Choose(["a", "b"], 1), objective=ll.Objective(1, 0.1, 10), seed=1)
    agent.cancel(agent.choose().id)
    agent.heard, observe, record = [], agent.observe, agent.record
    agent.observe = lambda id, losses: (observe(id, losses), agent.heard.extend(losses.items()))
    agent.record = lambda losses: (record(losses), agent.heard.extend(losses.items()))
    router = litellm.Router(model_list=models, **settings)
    return router, Steering(router, agent, patience=60, share=share)


async def settled(steering):
    """Wait for LiteLLM's logs and then for the reports."""
    deadline = time.monotonic() + 30
    while any(request.is_open for request in steering._requests.values()):
        assert time.monotonic() < deadline
        await asyncio.sleep(0.002)
    await steering.flush()
    assert steering._requests == {}
    return steering.agent.heard


async def text_of(router, stream=False, **more):
    answer = await router.acompletion(**ASK, stream=stream, **more)
    if not stream:
        return answer.choices[0].message.content
    return "".join([part.choices[0].delta.content or "" async for part in answer if part.choices])


def priced(upstream, price, **more):
    return deployment(upstream, input_cost_per_token=price, output_cost_per_token=price, **more)


@pytest.mark.parametrize(
    ("incident", "stream"),
    [
        (Outage(), False),
        (Outage(None), True),
        (Brownout(0.8), False),
        (Hang(), True),
        (Quota(0, 600), False),
        (BrokenStream(), True),
    ],
    ids=repr,
)
@on_loop
async def test_traffic_leaves_the_cheapest_in_an_incident(ups, incident, stream):
    lost, a = 0, ups["a"]
    models = [priced(a, 1e-6, timeout=1 if incident == Hang() else 60), priced(ups["b"], 1e-3)]
    (router, steering), a.incident = steer(models, disable_cooldowns=True), incident
    for _ in range(25):
        try:
            assert await text_of(router, stream) in ("from a", "from b")
        except litellm.APIConnectionError:
            lost += 1
        heard = await settled(steering)
    assert lost == a.seen["broken"]
    assert 1 <= a.seen["tries"] <= (1 if isinstance(incident, Quota) else 12)
    assert [o for o, outcome in heard if outcome.failed] == ["a"] * (a.seen["tries"] - a.seen["ok"])
    assert str(steering.trial).splitlines()[:2] == [
        "requests: 25 by lowloss, 0 by the host",
        f"failures: {lost * 4:.2f}%",
    ]


@on_loop
async def test_a_broken_stream_is_timed_to_its_first_token(ups):
    ups["a"].seconds, ups["a"].incident = 0.2, BrokenStream()  # It breaks as much later again.
    (router, steering), began = steer([priced(ups["a"], 0.001)], num_retries=0), time.time()
    stream = await router.acompletion(**ASK, stream=True)
    await anext(stream)
    waited = time.time() - began
    with pytest.raises(litellm.APIConnectionError):
        await anext(stream)
    ((_, outcome),) = await settled(steering)
    assert outcome.failed
    assert 0.2 <= outcome.seconds <= waited


@pytest.mark.parametrize("stream", [False, True])
@on_loop
async def test_tokens_cost_and_time_are_reported(ups, stream):
    ups["c"].seconds = 0.1
    router, steering = steer([priced(ups["c"], 0.001)])
    began = time.perf_counter()
    await text_of(router, stream, **({"stream_options": {"include_usage": True}} if stream else {}))
    ((option, outcome),) = await settled(steering)
    assert (option, outcome.units, outcome.cost) == ("c", 13, pytest.approx(0.013))
    assert 0.1 <= outcome.seconds <= time.perf_counter() - began


@pytest.mark.parametrize(
    ("call", "arguments"),
    [
        ("aembedding", {"input": ["hi"], "mock_response": [0.5]}),
        ("aresponses", {"input": "hi", "mock_response": "hello"}),
        ("aresponses", {"input": "hi", "stream": True, "use_chat_completions_api": True}),
        ("aanthropic_messages", {"messages": ASK["messages"], "max_tokens": 9}),
        ("aanthropic_messages", {"messages": ASK["messages"], "max_tokens": 9, "stream": True}),
    ],
)
@on_loop
async def test_other_kinds_of_call_are_routed_and_reported_once(ups, call, arguments):
    kind = "hosted_vllm" if "messages" in arguments else "openai"
    router, steering = steer([deployment(ups[n], model=f"{kind}/m") for n in "ab"])
    steering.agent.pin("b")
    answer = await getattr(router, call)(model="chat", **arguments)
    if arguments.get("stream"):
        assert [part async for part in answer]
    assert [(option, x.failed) for option, x in await settled(steering)] == [("b", False)]


@on_loop
async def test_an_answer_from_the_cache_is_not_reported(ups, monkeypatch):
    monkeypatch.setattr(litellm, "cache", None)
    router, steering = steer([deployment(ups["a"])], cache_responses=True)
    for _ in range(4):
        await text_of(router)
        await settled(steering)
    assert len(steering.agent.heard) == ups["a"].seen["tries"] < 4


@on_loop
async def test_prices_and_quotas_come_from_the_settings(ups):
    listed = deployment(ups["b"], model="openai/gpt-4")  # at LiteLLM's own price
    router, steering = steer([priced(ups["a"], 1e-9, rpm=8), listed])
    long = [{"role": "user", "content": "word " * 4000}]
    for _ in range(12):
        await router.acompletion("chat", long)
        await settled(steering)
    assert [o for o, _ in steering.agent.heard] == ["a"] * 8 + ["b"] * 4


@pytest.mark.parametrize("strategy", STRATEGIES.split())
@on_loop
async def test_the_agent_outranks_every_strategy_and_order(ups, strategy):
    models = [priced(ups["a"], 1e-9, order=1), priced(ups["b"], 1e-3, order=2)]
    router, steering = steer(models, routing_strategy=strategy)
    steering.agent.pin("b")
    assert [await text_of(router) for _ in range(3)] == ["from b"] * 3
    assert [model["litellm_params"]["order"] for model in router.model_list] == [1, 2]
    await settled(steering)


@on_loop
async def test_a_retry_goes_up_a_priority_list_to_what_was_not_tried(ups):
    ups["b"].incident = Outage()
    models = [deployment(ups["a"], order=1), deployment(ups["b"], order=2)]
    router, steering = steer(models)
    steering.agent.pin("b")
    assert await text_of(router) == "from a"
    assert len(await settled(steering)) == 2
    assert steering.trial.counts == {"agent": 1, "host": 0}


@on_loop
async def test_tags_still_hold(ups):
    models = [deployment(ups["a"], tags=["eu"]), deployment(ups["b"], tags=["us"])]
    router, steering = steer(models, enable_tag_filtering=True, num_retries=0)
    steering.agent.pin("b")
    assert await text_of(router, metadata={"tags": ["eu"]}) == "from a"
    assert [option for option, _ in await settled(steering)] == ["a"]


@on_loop
async def test_context_windows_still_hold(ups):
    models = [
        deployment(ups["a"], model="openai/gpt-4o"),
        deployment(ups["b"], model="openai/gpt-4"),
    ]
    router, steering = steer(models, enable_pre_call_checks=True, num_retries=0)
    steering.agent.pin("b")
    for words in (10, 10_000):
        await router.acompletion("chat", [{"role": "user", "content": "word " * words}])
        await settled(steering)
    assert [option for option, _ in steering.agent.heard] == ["b", "a"]


@on_loop
async def test_a_fault_of_the_callers_and_a_caller_who_leaves_count_for_nothing(ups):
    a = ups["a"]
    (router, steering), a.incident = steer([deployment(a)]), Outage(400)
    with pytest.raises(litellm.BadRequestError):
        await text_of(router)
    a.incident, sending = Hang(), asyncio.create_task(text_of(router))
    while not a.seen["hung"]:
        await asyncio.sleep(0.002)
    sending.cancel()
    assert await settled(steering) == []
    assert steering.trial.counts == {"agent": 0, "host": 0}


@on_loop
async def test_a_share_of_0_only_watches(ups):
    router, steering = steer([deployment(ups[n], order=k) for k, n in enumerate("cb", 1)], share=0)
    steering.agent.pin("b")
    assert [await text_of(router) for _ in range(3)] == ["from c"] * 3
    assert [option for option, _ in await settled(steering)] == ["c"] * 3
    assert steering.trial.counts == {"agent": 0, "host": 3}


@on_loop
async def test_closing_the_agent_under_load_fails_no_request(ups):
    router, steering = steer([deployment(ups[n], order=k) for k, n in enumerate("ab", 1)])
    steering.agent.pin("b")
    sending = [asyncio.create_task(text_of(router)) for _ in range(10)]
    await sending[0]
    steering.agent.close()
    assert (await asyncio.gather(*sending))[0] == "from b"
    assert await text_of(router) == "from a"
    await settled(steering)


@on_loop
async def test_the_recipe_makes_its_own_agent_and_names_the_deployments(ups):
    models = [deployment(up) | {"model_info": {}} for up in ups.values()]
    exec(recipe("LiteLLM", "py", {}), names := {"router": litellm.Router(model_list=models)})
    router, steering = names["router"], names["steering"]
    while not steering.trial.counts["agent"]:
        await text_of(router)
    expected = [f"openai-{id[:8]}" for id in router.get_model_ids()]
    assert list(steering.agent.probabilities()) == expected
