"""The routes, on a real service: what they answer, and what they refuse."""

import http.client
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families
from serve.helpers import Agent
from servers import until
from support import fits
from typer.testing import CliRunner

import lowloss as ll
from lowloss.cli import app
from lowloss.serve.limits import MAX_BATCH, MAX_BODY, MAX_OPTIONS

HOSTILE = '<img src=x onerror=alert(1)>"\\\n{a="b"} 1'


def command(*arguments):
    return json.loads(CliRunner().invoke(app, list(map(str, arguments))).stdout)


def metrics(served, agent):
    families = text_string_to_metric_families(served.http.get("/metrics").text)
    return {
        (sample.name.removeprefix("lowloss_"), sample.labels.get("option")): sample.value
        for family in families
        for sample in family.samples
        if sample.labels.get("agent") == agent.name
    }


def test_the_service_and_the_commands_share_an_agent_and_answer_alike(agent, folder):
    store = folder / f"{agent.name}.db"
    ours, theirs = agent.post("choose"), command("choose", store)
    assert ours.keys() == theirs.keys()
    assert sorted(ours["options"] + ours["fallbacks"]) == ["a", "b", "c"]
    agent.post("observe", id=theirs["id"], losses={theirs["options"][0]: 1})
    command("observe", store, ours["id"], f"{ours['options'][0]}=0")
    assert agent.get() == command("status", store, "--json")
    assert sum(agent.column("observations").values()) == 2


def test_an_agent_made_by_the_library_is_served_with_its_numbered_options(served, folder):
    ll.Agent(ll.Choose(3), store=folder / "numbered.db").close()
    agent = Agent(served, "numbered")
    decision = agent.post("choose", available=["2"])
    assert decision["options"] == [2]
    agent.post("observe", id=decision["id"], losses={"2": True})
    assert agent.column("loss") == {0: 0, 1: 0, 2: 1}


def test_many_gateways_may_put_the_same_agent_at_once(served):
    agent = Agent(served)
    with ThreadPoolExecutor(12) as pool:
        puts = pool.map(lambda _: served.http.put(agent.path, json={"options": [1, 2]}), range(12))
        assert Counter(response.status_code for response in puts) == {200: 11, 201: 1}
    agent.create(200, options=[1, 2])
    assert "range" in agent.create(409, options=[1, 2], range=[0, 9]).created["error"]


def test_a_key_gives_the_same_decision_from_the_body_the_header_or_a_batch(agent):
    first = agent.post("choose", key="order")
    again = agent.http.post(f"{agent.path}/choose", headers={"Idempotency-Key": "order"}).json()
    batch = agent.post("choose/batch", requests=[{"key": "order"}, {"key": "new"}, {"key": "new"}])
    ids = [result["id"] for result in batch["results"]]
    assert first["id"] == again["id"] == ids[0] != ids[1] == ids[2]
    assert again["probabilities"] == first["probabilities"]
    assert agent.get()["decisions"] == 2


def test_a_key_in_the_header_makes_a_whole_batch_safe_to_repeat(agent):
    def twice(verb, requests):
        path, headers = f"{agent.path}/{verb}/batch", {"Idempotency-Key": verb}
        for _ in range(2):
            yield agent.http.post(path, json={"requests": requests}, headers=headers).json()

    first, again = twice("choose", [{}, 7, {}, {"key": "own"}])
    ids = [result.get("id") for result in first["results"]]
    assert ids == [result.get("id") for result in again["results"]]
    assert ids[3] == agent.post("choose", key="own")["id"]
    list(twice("record", [{"losses": {"a": 0}}] * 2))
    assert (agent.get()["decisions"], agent.get()["recorded"]) == (3, 2)


def test_decisions_from_a_shared_pool_follow_their_logged_probabilities(agent):
    agent.post("record", losses={"a": [3, 10], "b": [4, 10], "c": [5, 10]})
    made = agent.post("choose/batch", requests=[{}] * MAX_BATCH)["results"]
    laws = Counter(tuple(decision["probabilities"].values()) for decision in made)
    law = [sum(each[i] * count for each, count in laws.items()) / len(made) for i in range(3)]
    counts = [sum(decision["options"] == [option] for decision in made) for option in "abc"]
    assert len(laws) < len(made) / 4
    assert fits(counts, law)
    assert not fits(counts, [1 / 3] * 3)


def test_a_bad_request_spoils_no_other_in_its_batch(agent):
    requests = [{}, {"available": ["z"]}, 7, {"availabel": []}, {"available": ["b"]}]
    results = agent.post("choose/batch", requests=requests)["results"]
    assert [result.get("status") for result in results] == [None, 422, 422, 422, None]
    id = results[-1]["id"]
    reports = [{"id": id, "losses": {"b": x}} for x in (7, 1, 1, 0)] + [{"id": "x", "losses": {}}]
    results = agent.post("observe/batch", requests=reports)["results"]
    assert [result.get("status") for result in results] == [422, None, None, 422, 404]
    counts = [{"losses": {"a": [2, 5.0], "c": [0, 0]}}, {"losses": {"a": [6, 5]}}]
    results = agent.post("record/batch", requests=counts)["results"]
    assert [result.get("status") for result in results] == [None, 422]
    assert agent.column("observations") == {"a": 5, "b": 1, "c": 0}


@pytest.mark.parametrize(
    ("verb", "body", "status", "cause"),
    [
        ("choose", b"{", 400, "not JSON"),
        ("choose", b"\xff\xfe{\x00}\x00", 400, "not JSON"),
        ("choose", b"[" * 100_000, 400, "not JSON"),
        ("choose", b'{"key": "\\ud800"}', 400, "not JSON"),
        ("choose", b"[]", 422, "object"),
        ("choose", b'{"avail": []}', 422, "avail: there is no such field"),
        ("choose", b'{"available": []}', 422, "available"),
        ("choose", b'{"at": "soon"}', 422, "soon"),
        ("choose", b'{"context": {"x": {"y": 1}}}', 422, "'x'"),
        ("record", b'{"losses": {"a": NaN}}', 400, "NaN"),
        ("record", b'{"losses": {"a": "1"}}', 422, "got string"),
        ("observe", b'{"id": "x-0", "losses": {"a": 0}}', 404, "unknown decision"),
        ("drain", b'{"options": ["a", "b", "c"]}', 422, "no action"),
        ("prune", b'{"keep": "1d", "archive": "old.parquet"}', 422, "archive"),
        ("choose/batch", json.dumps({"requests": [{}] * (MAX_BATCH + 1)}), 413, "1,000"),
        ("add", json.dumps({"options": list(range(MAX_OPTIONS))}), 413, "10,000"),
        ("changes", b"{}", 405, "GET"),
        ("chose", b"{}", 404, "/openapi.json"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_is_refused_with_its_cause_and_changes_nothing(served, verb, body, status, cause):
    served.http.put("/v1/agents/untouched", json={"options": ["a", "b", "c"]})
    agent = Agent(served, "untouched")
    before, answer = agent.get(), served.http.post(f"{agent.path}/{verb}", content=body)
    assert (answer.status_code, answer.json()["status"]) == (status, status)
    assert cause in answer.json()["error"]
    assert agent.get() == before


def test_a_body_saved_with_a_byte_order_mark_is_read(agent):
    body = '{"available": ["c"]}\r\n'.encode("utf-8-sig")
    assert agent.http.post(f"{agent.path}/choose", content=body).json()["options"] == ["c"]


def test_a_large_body_is_refused_before_it_is_sent_or_as_it_arrives(served, agent):
    connection = http.client.HTTPConnection("127.0.0.1", served.port)
    connection.request("POST", f"{agent.path}/choose", headers={"Content-Length": MAX_BODY + 1})
    assert connection.getresponse().status == 413
    connection.close()
    chunks = iter([b" " * MAX_BODY, b"{}"])
    assert served.http.post(f"{agent.path}/choose", content=chunks).status_code == 413


def test_no_request_names_a_file_or_supplies_code(served, folder, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("a,b\n0,1\n")
    before = set(folder.parent.rglob("*.db"))
    for name in ("..%2Fout", "%2E%2E", ".hidden", "a%00b", "a%3Fagent=b", "a" * 56):
        assert served.http.put(f"/v1/agents/{name}", json={"options": [1]}).status_code in (
            404,
            422,
        )
    subquery = f"a in (select a from read_csv('{table}'))"
    code = {"$type": "CustomPolicy", "start": {"$code": "f"}}
    for settings, cause in [
        ({"history": str(table)}, "not a path"),
        ({"history": "a,b\n0,1\n", "where": subquery}, "subquery"),
        ({"options": [1], "prior": str(table)}, "prior"),
        ({"options": [1], "store": str(table)}, "no such field"),
        ({"options": [1], "policy": code}, "own code"),
        ({"options": [1], "policy": {"$type": "Popen"}}, "does not have"),
    ]:
        assert cause in Agent(served).create(422, **settings).created["error"]
    assert set(folder.parent.rglob("*.db")) == before


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://shop.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "shop.example"},
        {"Host": "localhost.example", "Origin": "http://localhost.example"},
    ],
    ids=str,
)
def test_with_no_token_other_origins_and_host_names_are_refused(served, agent, headers):
    body, path = {"options": ["a"]}, f"{agent.path}/drain"
    assert served.http.post(path, json=body, headers=headers).status_code == 403
    assert served.http.get(agent.path, headers=headers).status_code == 403
    assert not agent.column("drained")["a"]
    assert served.http.post(path, json=body, headers={"Origin": served.url}).status_code == 200


def test_metrics_count_the_agent_and_keep_names_as_text(served):
    options = [HOSTILE, *range(150)]
    agent = Agent(served).create(options=options, range=[0, 200], limits={"0": {"in_flight": 1}})
    for option in (HOSTILE, 140, 141):
        agent.post(
            "observe", id=agent.post("choose", available=[option])["id"], losses={option: 50}
        )
    agent.post("choose/batch", requests=[{"available": [0]}] * 2)
    found = until(lambda: (m := metrics(served, agent)).get(("overflow_total", None)) and m)
    name = HOSTILE.replace("\n", "\\n")
    assert found["decisions_total", name] == found["outcomes_total", name] == 1
    assert found["loss_total", name] == 0.25
    assert found["estimate", name] == pytest.approx(agent.column("estimate")[HOSTILE])
    assert (found["decisions_total", "(others)"], found["open_decisions", "0"]) == (2, 2)
    assert len({option for _, option in found} - {None}) == 101
    assert 'lowloss_request_seconds_count{route="observe"' in served.http.get("/metrics").text


def test_polling_and_posting_counts_leaves_a_dead_option_and_returns(served):
    limits = {option: {"min_share": 0.01} for option in "abc"}
    agent = Agent(served).create(options=list("abc"), round_length="1s", limits=limits)
    shares = []
    for second in range(60):
        rates = {"a": 1 if 20 <= second < 40 else 0.01, "b": 0.05, "c": 0.2}
        chances = agent.post("probabilities", at=second)["probabilities"]
        sent = {option: round(10_000 * chance) for option, chance in chances.items()}
        counts = {option: [round(n * rates[option]), n] for option, n in sent.items()}
        agent.post("record", losses=counts, at=second)
        shares.append(chances["a"])
    assert min(sum(shares[5:20]), sum(shares[45:])) > 0.8 * 15
    assert sum(shares[22:40]) < 0.1 * 18


def test_a_broken_store_affects_no_other_agent(served, folder, agent):
    (folder / "broken.db").write_text("This is no database. " * 50)
    assert "damaged" in Agent(served, "broken").post("choose", 503)["error"]
    agent.post("choose")
    assert served.http.get("/healthz").status_code == 200
    (folder / "broken.db").unlink()
    until(lambda: served.http.get("/v1/agents/broken").status_code == 404)
