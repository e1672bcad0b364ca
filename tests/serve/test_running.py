"""Running agents for a team: applying a file, tokens, deleting, keeping, alerts and backups."""

import json
import os
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
from commands import lowloss
from serve.helpers import Agent, tool
from servers import TOKEN, Served, until

import lowloss as ll
from lowloss.agent.journal.replica import Replica
from lowloss.serve import creating
from lowloss.serve.guard import Tokens
from lowloss.serve.routes import ROUTES

ROOT = Path(__file__).parents[2]
FIRST = """
[mail]
options = ["a", "b", "c"]
limits.a.per_second = 10
"""
SECOND = """
[mail]
options = ["b", "a", "d"]
limits.a.per_second = 500
limits.d.min_share = 0.1
costs.b = 0.5
expire_after = "1m"
policy = "tracking"
objective.failure = 2
threshold = 0.01
"""
TOKENS = """
[gateway]
token = "of-gateway"
role = "traffic"
agents = ["mail"]

[on-call]
token = "of-on-call"
role = "operator"
"""


def settings(store):
    with ll.Agent.open(store) as agent:
        state, rows = agent._journal.state, agent.summary()
        options = {o: (row.limit, row.cost) for o, row in rows.items() if not row.retired}
        return options, state.settings.expire_after, state.learner.policy, state.settings.objective


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    (folder / "tokens.toml").write_text(TOKENS)
    flags = "--tokens", folder / "tokens.toml", "--keep", "2s", "--archive", folder / "archive"
    with Served(
        folder / "agents", *flags, "--timeout", 300, env={"LOWLOSS_TOKEN": TOKEN}
    ) as served:
        served.folder = folder
        yield served
        assert served.stop() == 0
        assert not re.search("Traceback|of-gateway|of-on-call", served.log())


@pytest.mark.parametrize("over_http", [False, True])
def test_applying_a_file_and_then_reverting_it(tmp_path, team, over_http, monkeypatch):
    monkeypatch.setenv("LOWLOSS_TOKEN", TOKEN)
    folder = team.folder / "agents" if over_http else tmp_path / "agents"
    file, store = tmp_path / "agents.toml", folder / "applied.db"

    def apply(text, *flags):
        file.write_text(text.replace("mail", "applied"), encoding="utf-8-sig")
        return lowloss("apply", file, team.url if over_http else folder, *flags)

    assert apply(FIRST, "--dry-run").prose == "applied: would create it"
    assert not store.exists()
    assert apply(FIRST).prose == "applied: created"
    first = settings(store)
    plan = apply(SECOND, "--dry-run").prose
    assert "limits of a from per_second=10 to per_second=500" in plan
    assert "would change the options, retiring c" in plan
    assert settings(store) == first
    assert len(apply(SECOND, "--json").data["applied"]["changes"]) == 8
    limits = {"a": (ll.Limit(500), 0), "b": (None, 0.5), "d": (ll.Limit(min_share=0.1), 0)}
    assert settings(store) == (limits, 60_000_000, ll.Tracking(0.01), ll.Objective(2))
    assert apply(SECOND).prose == "applied: it matches"
    assert apply(FIRST).code == 0
    assert settings(store) == first


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[other]\noptions = [1]\nlimits.1.rate = 5", "no such field"),
        ("[other]\noptions = [1]\ndry_run = false", "no such field"),
        ("[other]\noptions = [1, 2]\nlimits.3.per_second = 5", "unknown option"),
        ("[other]\noptions = [1]\ncosts.1 = nan", "nan"),
        ("[other]\nhistory = 'missing.csv'", "missing.csv"),
        ("['../other']\noptions = [1]", "agent's name"),
        ("range = [0, 9]", "range"),
        ("[other", "not TOML"),
    ],
)
def test_a_mistake_anywhere_in_the_file_changes_no_agent(tmp_path, text, cause):
    file = tmp_path / "agents.toml"
    file.write_text(FIRST)
    lowloss("apply", file, tmp_path)
    before = settings(tmp_path / "mail.db")
    file.write_text(SECOND + text)
    assert cause in lowloss("apply", file, tmp_path).refusal
    assert settings(tmp_path / "mail.db") == before
    assert [path.name for path in tmp_path.glob("*.db")] == ["mail.db"]


def test_a_last_step_that_is_refused_changes_no_agent(tmp_path):
    file, store = tmp_path / "agents.toml", tmp_path / "pair.db"
    file.write_text(FIRST + "[pair]\noptions = ['a', 'b', 'c']\nchoose = 2")
    lowloss("apply", file, tmp_path)
    lowloss("drain", store, "a")
    before = settings(tmp_path / "mail.db"), settings(store)
    # It can add d and set its cost. But b and c cannot go while a is drained.
    file.write_text(SECOND + "[pair]\noptions = ['a', 'd']\nchoose = 2\ncosts.d = 0.5")
    for flags in (["--dry-run"], []):
        assert "drained" in lowloss("apply", file, tmp_path, *flags).refusal
        assert (settings(tmp_path / "mail.db"), settings(store)) == before


def test_a_step_that_is_refused_only_after_the_rehearsal_undoes_the_others(tmp_path, monkeypatch):
    store, rehearsal = tmp_path / "pair.db", Replica.rehearsal
    other = ll.Agent(ll.Choose(["a", "b", "c"], 2), store=store)

    @contextmanager
    def and_then_a_drain(journal):
        with rehearsal(journal):
            yield
        other.drain(["a"])

    monkeypatch.setattr(Replica, "rehearsal", and_then_a_drain)
    before, body = settings(store), b'{"options": ["a", "d"], "choose": 2, "costs": {"d": 0.5}}'
    with other, pytest.raises(ll.LowlossError, match="drained"):
        creating.apply(str(store), 60, body, False, None)
    assert settings(store) == before


def test_a_setting_that_the_agent_no_longer_has_is_never_passed_over(served, folder):
    first = {"options": ["a", "b"], "limits": {"a": {"per_second": 10}}}
    agent = Agent(served).create(**first)
    agent.post("configure", costs={"b": 1}, expire_after=60)
    agent.create(200, **first)
    agent.post("configure", limits={"a": {"per_second": 500}})
    assert "per_second=500 to per_second=10" in agent.create(409, **first).created["error"]
    store = folder / f"{agent.name}.db"
    with pytest.warns(ll.LowlossWarning, match="per_second=500 to per_second=10"):
        ll.Agent(ll.Choose(["a", "b"]), limits={"a": ll.Limit(10)}, store=store).close()


def test_a_token_does_only_what_its_role_allows_and_only_to_its_agents(team):
    Agent(team, "mail").create(options=["a", "b"])
    Agent(team, "secret").create(options=["a", "b"])

    def allowed(token, name):
        headers = {"Authorization": f"Bearer {token}"}
        return {
            route.name
            for route in ROUTES
            if "{name}" in route.path
            and team.http.request(
                route.method, route.path.format(name=name, id="x"), headers=headers, content="["
            ).status_code
            != 403
        }

    gateway, operator = allowed("of-gateway", "mail"), allowed("of-on-call", "secret")
    assert gateway >= {"choose", "observe-batch", "record", "cancel", "status", "poll"}
    assert gateway.isdisjoint({"drain", "pin", "configure", "refit", "rollback", "retire"})
    assert allowed(TOKEN, "mail") - operator == {"create", "apply", "delete", "prune"}
    assert allowed("of-gateway", "secret") == allowed("of-gateway", "nobody") == set()
    headers = {"Authorization": "Bearer of-gateway"}
    listing = team.http.get("/v1/agents", headers=headers).json()
    assert ([each["name"] for each in listing["agents"]], listing["may_change"]) == (
        ["mail"],
        False,
    )
    assert team.http.get("/metrics", headers=headers).status_code == 403


@pytest.mark.parametrize(
    "text",
    [
        "",
        TOKENS.replace("traffic", "root"),
        TOKENS.replace("agents", "agent"),
        TOKENS.replace("of-on-call", "of-gateway"),
        TOKENS.replace("of-on-call", ""),
    ],
)
def test_a_file_of_tokens_with_a_mistake_is_refused_without_showing_one(tmp_path, text):
    (tmp_path / "tokens.toml").write_text(text)
    with pytest.raises(ll.LowlossError) as refusal:
        Tokens(file=tmp_path / "tokens.toml")
    assert "of-gateway" not in str(refusal.value)


def test_the_record_of_changes_says_who_and_the_values_before_and_after(team, monkeypatch):
    agent = Agent(team).create(options=["a", "b"], costs={"a": 1})
    headers = {"Authorization": "Bearer of-on-call"}
    team.http.post(f"{agent.path}/configure", json={"costs": {"a": 2}}, headers=headers)
    team.http.post(f"{agent.path}/pin", json={"options": ["b"]}, headers=headers)
    agent.post("drain", options=["b"])
    monkeypatch.setenv("LOGNAME", "deployer")
    lowloss("add", team.folder / "agents" / f"{agent.name}.db", "c")
    changes = agent.get("changes")["changes"][::-1]
    assert changes[0]["text"] == "Changed costs of a from 1 to 2."
    assert [(each["by"], *(tuple(x.values()) for x in each["values"])) for each in changes] == [
        ("on-call", ("costs", "a", 1, 2)),
        ("on-call", ("pinned", "b", False, True)),
        ("LOWLOSS_TOKEN", ("pinned", "b", True, False), ("drained", "b", False, True)),
        ("deployer", ("active", "c", False, True)),
    ]


def test_deleting_an_agent_needs_its_name_and_frees_it(served, agent, folder):
    old = agent.post("choose")["id"]
    for query in ("", "?confirm=other", f"?confirm={agent.name}&dry_run=true"):
        assert served.http.delete(agent.path + query).status_code == 422
    path = f"{agent.path}?confirm={agent.name}"
    assert [served.http.delete(path).status_code for _ in range(2)] == [200, 404]
    assert not list(folder.glob(f"{agent.name}.db*"))
    agent.post("choose", 404)
    agent.create(options=["x", "y"]).post("observe", 404, id=old, losses={"x": 0})


def test_keep_archives_every_decision_once_and_then_prunes_it(team):
    agent, made = Agent(team).create(options=["a", "b"]), []
    for _ in range(2):
        decisions = agent.post("choose/batch", requests=[{}] * 5)["results"]
        reports = [{"id": each["id"], "losses": {each["options"][0]: 0}} for each in decisions]
        agent.post("observe/batch", requests=reports)
        made += [each["id"] for each in decisions]
        until(lambda: not agent.get("decisions")["decisions"], pause=0.2)
    archive = pl.read_parquet(team.folder / "archive" / agent.name / "*.parquet")
    assert sorted(archive.filter(chosen=1)["decision"]) == sorted(made)
    assert sum(agent.column("observations").values()) == 10
    (change,) = agent.get("changes")["changes"]
    assert (change["by"], change["values"][0]["before"]) == ("--keep", 0)


def test_an_agent_that_cannot_be_archived_is_not_pruned_and_the_metrics_say_so(team):
    (team.folder / "archive" / "blocked").write_text("A file is in the folder's place.")
    agent = Agent(team, "blocked").create(options=["a", "b"])
    agent.post("cancel", id=agent.post("choose")["id"])
    until(lambda: 'prune_failed{agent="blocked"} 1' in team.http.get("/metrics").text, pause=0.2)
    time.sleep(3.5)
    assert len(agent.get("decisions")["decisions"]) == 1


def test_promtool_accepts_the_metrics_and_each_alert_fires_only_when_it_should(agent, tmp_path):
    promtool, rules = tool("promtool"), ROOT / "deploy" / "alerts.yml"
    agent.post("choose")
    metrics = agent.http.get("/metrics").text
    subprocess.run([promtool, "check", "metrics"], input=metrics, text=True, check=True)
    subprocess.run([promtool, "check", "rules", rules], check=True)
    assert [
        x for x in re.findall(r"lowloss_\w+", rules.read_text()) if f"\n{x}" not in metrics
    ] == []

    one, seconds = 'agent="mail",option="a"', "lowloss_request_seconds"
    # A series, its value or step while all is well, and the one that sets off the alert.
    faults = {
        "Down": ('up{job="lowloss"}', "1+0", "0+0"),
        "StoreDown": ('lowloss_store_up{agent="mail"}', "1+0", "0+0"),
        "Refusing": (f'{seconds}_count{{status="503"}}', "0+1", "0+50"),
        "Slow": (f'{seconds}_bucket{{route="choose",le="0.1"}}', "0+1000", "0+900"),
        "OptionDown": (f"lowloss_down{{{one}}}", "0+0", "1+0"),
        "NoOutcomes": (f"lowloss_outcomes_total{{{one}}}", "0+9", "0+0"),
        "PastLimits": ('lowloss_overflow_total{agent="mail"}', "0+0", "0+1"),
        "PinnedForADay": (f"lowloss_pinned{{{one}}}", "0+0", "1+0"),
        "NotPruned": ('lowloss_prune_failed{agent="mail"}', "0+0", "1+0"),
    }
    assert list(faults) == re.findall(r"alert: Lowloss(\w+)", rules.read_text())
    traffic = [f'{seconds}_count{{status="200"}}', f"lowloss_decisions_total{{{one}}}"]
    traffic += [f'{seconds}_bucket{{route="choose",le="{le}"}}' for le in ("1", "+Inf")]

    def case(broken):
        steps = {
            series: bad if name == broken else good for name, (series, good, bad) in faults.items()
        }
        steps |= dict.fromkeys(traffic, "0+1000")
        firing = [{"labels": f'{{alertname="Lowloss{broken}"}}', "value": 1}] if broken else []
        question = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "4m",
            "input_series": [{"series": s, "values": f"{step}x400"} for s, step in steps.items()],
            "promql_expr_test": [{"expr": question, "eval_time": "25h", "exp_samples": firing}],
        }

    plan = {"rule_files": [str(rules)], "evaluation_interval": "20m"}
    (tmp_path / "test.yml").write_text(json.dumps(plan | {"tests": [*map(case, [None, *faults])]}))
    subprocess.run([promtool, "test", "rules", tmp_path / "test.yml"], check=True)


def test_the_checklists_backup_and_restore_of_postgres(postgres, tmp_path):
    page = (ROOT / "docs" / "production.md").read_text(encoding="utf-8")
    backup, restore = (
        re.search(rf"^{name} .*", page, re.M)[0] for name in ("pg_dump", "pg_restore")
    )
    place = postgres.url().replace("/postgres?", "/restored?")
    env = os.environ | {"PLACE": place, "PATH": f"{postgres.programs}:{os.environ['PATH']}"}
    create = [postgres.programs / "createdb", "--maintenance-db", postgres.url(), "restored"]
    subprocess.run(create, check=True)
    store = f"{place}&agent=mail"
    with ll.Agent(ll.Choose(["a", "b"]), store=store) as agent:
        agent.record({"a": 1})
        subprocess.run(backup, shell=True, cwd=tmp_path, env=env, check=True)
        agent.record({"b": 1})
    subprocess.run(restore, shell=True, cwd=tmp_path, env=env, check=True)
    with ll.Agent.open(store) as agent:
        assert [row.observations for row in agent.summary().values()] == [1, 0]
        agent.choose()
