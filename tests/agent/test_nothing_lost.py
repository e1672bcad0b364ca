"""Restores, wrong times, batches, pruning, poolers, and stores of earlier releases."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from agent.helpers import (
    Backup,
    entries,
    fit_bernoulli,
    gist,
    in_children,
    losses_of,
    new_agent,
    observations,
    play,
    sql,
    standing,
)

import lowloss as ll
from lowloss.agent.journal import replica, saving
from lowloss.agent.state import AgentState
from lowloss.engine.learner import Learner
from lowloss.store.address import address_of, agents_in, database_at
from lowloss.store.database import StoreError
from lowloss.store.log import Log
from lowloss.store.record import Store
from lowloss.store.sqlite import has_wal_reset_bug

START, WRONG = 1_700_000_000, "2062-12-23"


def test_no_reader_cancels_the_locks_of_an_open_store(file):
    agent = new_agent(file)
    play(agent, 30)
    ll.evaluate(file, ll.baselines.Uniform())
    for touch in (ll.read_table, ll.Prior.load, ll.Bernoulli().save):
        for ending in ("", "-shm"):
            with pytest.raises(ll.LowlossError, match="is a SQLite database"):
                touch(file + ending)
    # The last connection to close, as this one would take itself to be, deletes the log.
    program = f"import sqlite3; c = sqlite3.connect({file!r}); c.execute('PRAGMA schema_version')"
    subprocess.run([sys.executable, "-c", f"{program}; c.close()"], check=True)
    assert Path(f"{file}-wal").exists()


@pytest.mark.parametrize("rounds", [5, 50], ids=["locking", "alone"])
@pytest.mark.parametrize("others", [0, 20], ids=["shorter", "longer"])
def test_a_restore_under_a_worker_leaves_no_gap_and_no_id_twice(store, rounds, others):
    agent = new_agent(store)
    play(agent, rounds)
    backup = Backup(store)
    lost = [agent.choose() for _ in range(3)]
    backup.restore()
    play(new_agent(store), others)
    with pytest.warns(ll.LowlossWarning, match="restore"):
        fresh = play(agent, 3)
    assert [decision.round for decision in fresh] == [rounds + others + k for k in range(3)]
    for decision in lost:
        with pytest.raises(ll.LowlossError, match="unknown decision"):
            agent.observe(decision.id, {7: 0.5})
    assert len(entries(store)) == observations(ll.Agent.open(store)) == rounds + others + 3


def test_a_decision_that_a_restore_opens_again_can_be_cancelled(file):
    with new_agent(file) as first:
        waiting, backup = first.choose(), Backup(file)
        first.cancel(waiting.id), play(first, 20)
    agent = ll.Agent.open(file)
    play(agent, 40)
    backup.restore()
    with pytest.warns(ll.LowlossWarning, match="restore"):
        agent.cancel(waiting.id)
    assert standing(agent)[1] == (1, 0, 1, 0, 0)


def test_a_worker_that_was_alone_sees_what_another_has_written(store):
    agent, other, twin = new_agent(store), new_agent(store), new_agent()
    for _ in range(2):
        play(agent, 140), play(twin, 140)
        waiting, twins = other.choose(), twin.choose()
        agent.observe(waiting.id, {7: 1}), twin.observe(twins.id, {7: 1})
        play(other, 1), play(twin, 1)
        assert gist(play(agent, 3)) == gist(play(twin, 3))
    assert standing(other) == standing(twin)


@pytest.mark.parametrize("committed", [False, True])
def test_a_lone_workers_unanswered_insert_counts_once(store, committed, monkeypatch):
    agent, twin = new_agent(store), new_agent()
    play(agent, 40), play(twin, 40)
    database, tried = agent._journal.store.database, []
    insert = database.try_insert

    def unanswered(*arguments):
        tried.append(committed and insert(*arguments))
        database.disconnect()
        return False

    monkeypatch.setattr(database, "try_insert", unanswered)
    agent.record({7: 1}), twin.record({7: 1})
    assert gist(play(agent, 2)) == gist(play(twin, 2))
    assert tried == [committed] * 5
    assert standing(ll.Agent.open(store)) == standing(twin)


@pytest.mark.parametrize("verb", ["choose", "observe", "record"])
def test_one_time_in_the_wrong_year_is_undone_by_the_next(anywhere, verb):
    settings = {"prior": ll.Outages(), "round_length": 60, "expire_after": "5m"}
    agent, twin = new_agent(anywhere, **settings), new_agent(**settings)

    def go(each, at):
        waiting = each.choose(at=START)
        if verb == "record":
            each.record({7: 1}, at=at)
        else:
            late = each.choose(at=at if verb == "choose" else START + 60 * (verb != "observe"))
            each.observe(late.id, {7: 1}, at=at)
        assert each.choose(at=START + 61).round == 1
        each.observe(waiting.id, {"ohio": 1})
        for minute in range(2, 9):
            each.record({7: 0}, at=START + 60 * minute)
        each.choose(at=START + 600)
        return standing(each, at=START + 600)

    with pytest.warns(ll.LowlossWarning) as caught:
        after = go(agent, WRONG)
    ours = [w for w in caught if w.category is ll.LowlossWarning]  # not the garbage collector's
    assert ["jumps" in str(w.message) for w in ours] == [True, False]
    assert {w.filename for w in ours} == {__file__}
    assert after == go(twin, START + 61)
    if anywhere:
        assert max(entry.round for entry in entries(anywhere)) == 10


@pytest.mark.filterwarnings("ignore::lowloss.LowlossWarning")
@pytest.mark.parametrize("first", [[], [START]], ids=["from the start", "later"])
def test_a_clock_that_was_wrong_for_long_goes_back_too(first):
    agent = new_agent(None, 1, ll.Outages(), round_length=60)
    for at in [*first, *range(3 * 10**9, 3 * 10**9 + 1500)]:
        agent.observe(agent.choose(at=at).id, {"ohio": 0})
    rounds = [agent.choose(at=START + 60 * k).round for k in range(1, 6)]
    assert rounds[2:] == ([3, 4, 5] if first else [0, 1, 2])
    for _ in range(30):
        agent.record({"ohio": 1}, at=START + 300)
    now, later = (agent.summary(at=START + s)["ohio"].estimate for s in (300, 10**6))
    assert now > 0.5 > later


def test_a_pin_that_was_made_at_a_wrong_time_still_ends():
    agent = new_agent()
    agent.choose(at=START), agent.drain("ohio", duration=30), agent.choose(at=WRONG)
    agent.pin(7, duration=60)
    chances = [agent.choose(at=START + at).probabilities for at in (10, 69, 71)]
    assert [each[7] == 1 for each in chances] == [True, True, False]
    assert chances[2]["ohio"] > 0


def test_pruning_does_not_count_back_from_a_time_in_the_wrong_year(file):
    agent = new_agent(file)
    for at in (START, START + 100, START + 110, WRONG):
        agent.record({7: 0}, at=at)
    assert agent.prune("1m") == 1


def test_a_long_idle_gap_still_counts():
    agent = new_agent(round_length="1d", expire_after="1h")
    agent.choose(at=START)
    with pytest.warns(ll.LowlossWarning, match="jumps"):
        assert agent.choose(at=START + 400 * 86_400).round == 400
    assert agent.choose(at=START + 400 * 86_400 + 1).round == 400
    assert agent.summary().expired == 1
    assert agent.choose(at=START).round == 400


def test_a_report_has_its_own_time(file):
    agent = new_agent(file)
    first, second, _ = (agent.choose(at=at) for at in (1, 2, 3))
    agent.observe(first.id, {7: 0})
    agent.observe(second.id, {7: 0}, at=5)
    agent.observe(first.id, {"ohio": 0})
    times = sql(file, "SELECT time FROM lowloss_events WHERE kind = 'observed' ORDER BY sequence")
    assert times == [(3e6,), (5e6,), (5e6,)]


def test_a_batch_commits_once_and_a_refusal_spoils_no_other_command(store, monkeypatch):
    agent, twin = new_agent(store), new_agent()
    with agent._batch(["a"], reuse_pools=False):
        keyed = agent.choose(key="a")
        with pytest.raises(ll.LowlossError, match="outside"):
            agent.observe(keyed.id, {7: 2})
        decisions = play(agent, 5)
        assert agent.choose(key="a") == keyed
        assert not entries(store)
    twin.choose()
    assert gist(decisions) == gist(play(twin, 5))
    assert len(entries(store)) == 6

    def failing(*arguments):
        raise StoreError("the disk is full")

    with monkeypatch.context() as broken:
        broken.setattr(Store, "append", failing)
        with pytest.raises(StoreError), agent._batch():
            play(agent, 5), agent.pin(7), agent.choose(key="b")
    assert standing(agent) == standing(twin)
    assert agent.choose(key="b").round == 6


def test_a_stalled_worker_holds_others_up_only_for_their_timeout(store):
    agent, stalled = new_agent(store, timeout=0.05), new_agent(store)
    play(agent, 40)
    with stalled._batch():
        with pytest.raises(ll.LowlossError, match=r"busy .* timeout of 0\.05 s"):
            agent.choose()
        assert agent.summary().decisions == 40
    assert agent.choose().round == 40


def test_an_agent_that_could_not_be_played_or_read_back_founds_nothing(tmp_path):
    class Mine(ll.Tracking):
        pass

    for actions, policy in [(ll.Choose(2), Mine()), (ll.Choose(4, 2), ll.Thompson(1e-9))]:
        with pytest.raises(ll.LowlossError, match=r"Mine|threshold is too small"):
            ll.Agent(actions, ll.Bernoulli(), policy, store=tmp_path / "agent.db")
        assert not list(tmp_path.iterdir())


def test_an_idle_worker_leaves_a_newer_snapshot_alone(store):
    idle = new_agent(store)
    play(idle, 20)
    with new_agent(store) as busy:
        play(busy, 30)
    idle.close()
    assert sql(store, "SELECT sequence FROM lowloss_snapshots") == [(100,)]


def test_nothing_is_first_built_while_the_lock_is_held(file, monkeypatch):
    agent, other, built = new_agent(file), new_agent(file), []
    play(agent, 5)
    build, threads_wait = Learner.__init__, []

    def noting(*arguments):
        built.append([a._journal.store.database.in_transaction for a in (agent, other)])
        threads_wait.append(agent._journal.lock._is_owned())
        build(*arguments)

    monkeypatch.setattr("lowloss.models.fitting.fit", fit_bernoulli)
    monkeypatch.setattr(Learner, "__init__", noting)
    agent.refit()
    other.choose()
    assert built[0] == built[-1] == [False, False]
    assert not threads_wait[0]


def test_a_later_release_starts_from_the_checkpoint(store, monkeypatch):
    monkeypatch.setattr(replica, "_CHECKPOINT_EVENTS", 64)
    agent, applied = new_agent(store, 1, ll.Outages(), limits={7: ll.Limit(in_flight=1)}), []
    waiting = agent.choose([7])
    agent.drain("tokyo")
    play(agent, 65)
    apply = AgentState.apply
    monkeypatch.setattr(saving, "fingerprint", lambda: "a later release")
    monkeypatch.setattr(AgentState, "apply", lambda *a, **k: applied.append(apply(*a, **k)))
    later = ll.Agent.open(store)
    assert len(applied) == 132 - 128
    later.observe(waiting.id, {7: 1})
    assert standing(later)[1] == standing(agent)[1]
    for new, old in zip(later.summary().values(), agent.summary().values(), strict=True):
        assert (new.loss, new.drained, new.limit) == (old.loss, old.drained, old.limit)
        assert new.estimate == pytest.approx(old.estimate, abs=0.005)


def test_pruning_archives_what_goes_and_keeps_what_was_learned(store, tmp_path):
    agent, idle, twin = new_agent(store), new_agent(store), new_agent()
    decisions = []
    for at in range(60):
        for each in (twin, agent):
            decision = each.choose(at=START + at)
            if at != 3:
                each.observe(decision.id, losses_of(decision))
            if at == 10:
                each.add("paris")
        decisions.append(decision)
    log, archive = entries(store), tmp_path / "old.parquet"
    assert agent.prune("19s", archive=archive) == 40
    assert [(e.id, e.options) for e in entries(store)] == [(e.id, e.options) for e in log[40:]]
    assert sql(store, "SELECT count(*) FROM lowloss_events") == [(1 + 2 + 40 + 1,)]  # one is open
    rows = pl.read_parquet(archive).filter(chosen=1)
    assert rows["decision"].to_list() == [decision.id for decision in decisions[:40]]
    assert rows["outcome"].to_list() == [e.outcomes.get(e.chosen[0]) for e in log[:40]]
    assert ll.evaluate(archive, ll.baselines.Uniform()).decisions == 40
    assert standing(idle) == standing(ll.Agent.open(store)) == standing(twin)
    with pytest.raises(ll.LowlossError, match="pruned"):
        idle.observe(decisions[0].id, {7: 1})
    idle.observe(decisions[3].id, losses_of(decisions[3]))
    assert agent.summary().open == 0
    for unfit, message in ((archive, "already exists"), (5, "must be the path")):
        with pytest.raises(ll.LowlossError, match=message):
            agent.prune(1, archive=unfit)
    assert (agent.prune(before=START + 100), agent.prune(1), entries(store)) == (20, 0, [])
    assert ll.Agent.open(store).choose(at=START + 60).round == 60


def test_a_worker_that_was_alone_never_writes_into_the_gap_that_pruning_left(store):
    idle, busy = new_agent(store), new_agent(store)
    play(idle, 40)
    idle.drain("ohio")  # Pruning spares this event, after which `idle` thinks that the record ends.
    play(busy, 5)
    busy.prune(before="2100-01-01")
    decision = idle.choose()
    assert [(entry.id, entry.number) for entry in entries(store)] == [(decision.id, 45)]


def test_a_reader_that_is_overtaken_by_pruning_reports_no_damage(file):
    agent = new_agent(file)
    play(agent, 5)
    with Log(file) as log:
        agent.prune(before="2100-01-01")
        for read in (lambda: list(log.entries()), lambda: agent._journal.store.read(1)):
            with pytest.raises(ll.LowlossError, match="pruned while it was being read"):
                read()


def test_pruning_shrinks_a_file_and_refuses_what_it_could_not_rebuild(file, tmp_path):
    with new_agent(file) as agent, agent._batch():
        play(agent, 1500)
    size = Path(file).stat().st_size
    with ll.Agent.open(file) as agent:
        agent.prune(before="2100-01-01")
    assert Path(file).stat().st_size < size / 3
    with pytest.raises(ll.LowlossError, match="cannot be pruned: it has a horizon"):
        new_agent(tmp_path / "game.db", horizon=9).prune(1)


def test_where_sqlite_has_the_wal_reset_bug_no_commit_can_race_a_checkpoint(file, monkeypatch):
    fixed = [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 53, 0)]
    assert not any(map(has_wal_reset_bug, fixed))
    assert all(map(has_wal_reset_bug, [(3, 40, 1), (3, 45, 0), (3, 50, 6), (3, 51, 2)]))
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 40, 1))
    monkeypatch.setattr("lowloss.store.record._MAINTAIN_EVERY", 32)
    agent, locked = new_agent(file), []
    database = agent._journal.store.database
    for setting, value in {"wal_autocheckpoint": 0, "fullfsync": 1, "synchronous": 2}.items():
        assert database.execute(f"PRAGMA {setting}") == [(value,)]

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with closing(sqlite3.connect(file, timeout=0)) as other:
                try:
                    other.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError:
                    locked.append(statement)

    database.cursor().connection.set_trace_callback(try_to_write)
    play(agent, 40)
    size = Path(f"{file}-wal").stat().st_size
    play(agent, 60)
    assert len(locked) == 200 // 32
    assert Path(f"{file}-wal").stat().st_size < 1.5 * size


def test_workers_share_an_agent_through_a_pooler(pooler):
    store = address_of(pooler, "pooled")
    agent = new_agent(store)
    play(agent, 50)

    def work():
        with agent._batch(["key"]):
            play(agent, 5)
        return play(agent, 40)

    in_children(work, 3)
    play(agent, 50)
    assert agent.prune(before="2100-01-01") == observations(ll.Agent.open(store)) == 235


def test_a_search_path_never_leads_to_another_agent(postgres):
    second = postgres.new_store()
    play(new_agent(second), 3)
    first = postgres.new_store()
    both = f"{first},{second.rpartition('%3D')[2]}"
    with pytest.raises(ll.LowlossError, match="holds no agent"):
        ll.Agent.open(both)
    play(new_agent(both), 1)
    assert (len(entries(first)), len(entries(second))) == (1, 3)


def test_a_url_may_list_several_hosts(postgres, tmp_path):
    store = address_of(postgres.url(), "hosts")
    play(new_agent(store), 1)
    absent, real = (str(path).replace("/", "%2F") for path in (tmp_path, postgres.folder))
    start = store.partition("@")[0]
    for url in (
        f"{start}@{absent}:5433,{real}:5432/postgres?target_session_attrs=read-write",
        f"{start}@/postgres?host={absent},{real}&port=5433,5432",
    ):
        assert observations(ll.Agent.open(address_of(url, "hosts"))) == 1


def test_named_agents_share_a_folder_or_a_database(postgres, tmp_path):
    for place in (tmp_path, postgres.url()):
        for rounds, name in enumerate(["mail", "sms.eu-1"]):
            play(new_agent(address_of(place, name)), rounds)
        assert {"mail", "sms.eu-1"} <= set(agents_in(place))
        assert [len(entries(address_of(place, name))) for name in ("mail", "sms.eu-1")] == [0, 1]
    for name in ("", "../mail", 'a"b', "x" * 56):
        with pytest.raises(ll.LowlossError, match="an agent's name"):
            address_of(tmp_path, name)
        with pytest.raises(ll.LowlossError, match="an agent's name"):
            database_at(f"{postgres.url()}&agent={name}")
