"""An agent that is told each request's features."""

import csv
import gzip
import json

import numpy as np
import pytest
from commands import lowloss as run
from context import first_format

import lowloss as ll
from lowloss.context.prior import arrays_to_data
from lowloss.engine.job import Job
from lowloss.engine.requests import ContextJob

OPTIONS = ["a", "b", "c"]
CHOOSE = ll.Choose(OPTIONS)
PLACES = {"de": 0, "fr": 1, "us": 2}


def requests(count, seed=0):
    """Contexts, and rows of losses in which each country has a good option of its own."""
    rng = np.random.default_rng(seed)
    for country in rng.choice(list(PLACES), count).tolist():
        rates = np.where(np.arange(3) == PLACES[country], 0.1, 0.6)
        yield {"country": country, "noise": rng.normal()}, (rng.random(3) < rates) * 1.0


def table_of(rounds):
    contexts, rows = zip(*rounds, strict=True)
    return ll.LossTable(np.array(rows), OPTIONS, context=contexts)


def drive(agent, rounds):
    decisions = []
    for context, row in rounds:
        decisions.append(decision := agent.choose(context=context))
        agent.observe(decision.id, {o: row[OPTIONS.index(o)] for o in decision.options})
    return decisions


def choices(decisions):
    return [(decision.options, decision.probabilities) for decision in decisions]


def share_right(agent, rounds, best):
    rounds = list(rounds)
    right = [
        d.options[0] == best(c) for d, (c, _) in zip(drive(agent, rounds), rounds, strict=True)
    ]
    return np.mean(right[len(right) // 2 :])


def by_country(context):
    return OPTIONS[PLACES[context["country"]]]


@pytest.fixture(scope="module")
def prior():
    return ll.fit_prior(table_of(requests(300, seed=9)))


def test_it_learns_categories_from_nothing_and_says_so():
    agent = ll.Agent(CHOOSE, seed=0)
    assert agent.context_findings() is None
    assert share_right(agent, requests(700), by_country) > 0.85
    findings = agent.context_findings()
    assert (findings.helps, next(iter(findings.importance))) == (True, "country")
    winners = {w.segment: w.option for w in findings.winners if w.feature == "country"}
    assert winners == {"= de": "a", "= fr": "b", "= us": "c"}
    decision = agent.choose(context={"country": "fr"})
    assert "rank the options for it: country" in agent.explain(decision.id)
    summary = agent.summary(context={"country": "us"})
    assert summary["c"].estimate < min(summary["a"].estimate, summary["b"].estimate)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_it_learns_what_is_not_linear_on_any_scale_and_with_blanks(scale):
    def best(context):
        return "c" if context["x"] is None else "ab"[(context["x"] > 0) == (context["y"] > 0)]

    rng, rounds = np.random.default_rng(0), []
    for x, y in rng.standard_cauchy((600, 2)).tolist():
        context = {"x": None if rng.random() < 0.2 else x * scale, "y": y}
        rounds.append((context, 1.0 * (np.array(OPTIONS) != best(context))))
    agent = ll.Agent(CHOOSE, history=table_of(rounds[:400]), seed=0)
    assert share_right(agent, rounds[400:], best) > 0.85


def test_it_learns_from_a_long_embedding():
    rng = np.random.default_rng(0)
    centres, topics = rng.normal(size=(3, 1536)), rng.integers(3, size=300)
    vectors = 0.01 * (centres[topics] + 4 * rng.normal(size=(300, 1536))) + 5
    rounds = [
        ({"text": v}, 1.0 * (np.arange(3) != k)) for v, k in zip(vectors, topics, strict=True)
    ]
    chosen = [d.options[0] for d in drive(ll.Agent(CHOOSE, seed=0), rounds)]
    assert np.mean(np.array(chosen) == np.array(OPTIONS)[topics]) > 0.6


@pytest.mark.parametrize("seed", range(8))
def test_an_option_that_fails_its_first_requests_is_still_found_good_for_others(seed):
    rng, rounds = np.random.default_rng(seed), []
    for home in [False] * 20 + (rng.random(800) < 0.5).tolist():
        rounds.append(({"home": home}, rng.normal([0.1 if home else 0.9, 0.25, 0.4], 0.02)))
    assert share_right(ll.Agent(CHOOSE, seed=seed), rounds, lambda c: "ba"[c["home"]]) > 0.8


def test_noise_is_not_said_to_help():
    rng = np.random.default_rng(1)
    rounds = [(c, (rng.random(3) < [0.1, 0.4, 0.5]) * 1.0) for c, _ in requests(500)]
    assert "has not been seen to change" in str(ll.fit_prior(table_of(rounds)))


def failures_in(down):
    """Option a is best, until it fails for the countries in `down`."""
    rng, countries = np.random.default_rng(0), [f"c{k}" for k in range(6)]
    rates = {"a": 0.005, "b": 0.05, "c": 0.08}
    history = ll.LossTable((rng.random((2000, 3)) < [*rates.values()]) * 1.0, OPTIONS)
    agent, failures, others = ll.Agent(CHOOSE, history=history, seed=0), 0, []
    for round, country in enumerate(rng.choice(countries, 900).tolist()):
        decision = agent.choose(context={"country": country})
        failed = round >= 300 and decision.options == ("a",) and country in down
        agent.observe(decision.id, {o: failed or rng.random() < rates[o] for o in decision.options})
        failures += failed
        others += [decision.options == ("a",)] * (round >= 600 and country not in down)
    return agent, failures, others


def test_an_outage_in_one_segment_is_found_there_and_nowhere_else():
    agent, failures, others = failures_in({"c1"})
    assert failures <= 8
    assert np.mean(others) > 0.85
    assert agent.context_findings().outages == (("a", ("country", "c1")),)
    assert agent.probabilities(context={"country": "new"})["a"] > 0.5


def test_an_outage_for_everyone_is_learned_once():
    agent, _, _ = failures_in(set())
    for country in ("c0", "c1", "c2", "c3", "c4"):
        agent.record({"a": 1}, context={"country": country})
    assert agent.probabilities(context={"country": "c5"})["a"] < 0.2


def test_an_outage_for_everyone_is_left_and_returned_from_where_context_matters(prior):
    agent, rounds = ll.Agent(CHOOSE, prior, seed=0), list(requests(900))
    down = [(context, np.maximum(row, [1, 0, 0])) for context, row in rounds[:300]]
    assert sum(d.options == ("a",) for d in drive(agent, down)) < 34  # of about 100
    assert share_right(agent, rounds[300:], by_country) > 0.8


def test_it_chooses_several_options_at_once(prior):
    agent = ll.Agent(ll.Choose(OPTIONS, 2), prior, seed=0)
    rounds = list(requests(60))
    for decision, (context, _) in zip(drive(agent, rounds), rounds, strict=True):
        assert by_country(context) in decision.options
        assert sum(decision.probabilities.values()) == pytest.approx(2)


def test_frequencies_match_the_logged_probabilities():
    decisions = drive(ll.Agent(CHOOSE, seed=1), requests(600, seed=2))
    chances = np.array([[d.probabilities[o] for o in OPTIONS] for d in decisions])
    played = np.array([[o in d.options for o in OPTIONS] for d in decisions])
    assert chances[played].min() > 0
    assert decisions[-1].pool == 32
    for part in (chances < 0.3, (chances >= 0.3) & (chances < 0.7), chances >= 0.7):
        spread = np.sqrt((chances * (1 - chances))[part].sum())
        assert abs((played - chances)[part].sum()) < 4 * spread + 1


def test_restarts_workers_and_questions_change_no_decision(prior, tmp_path):
    rounds, store = list(requests(160)), tmp_path / "agent.db"
    expected = choices(drive(ll.Agent(CHOOSE, prior, seed=3), rounds))
    with ll.Agent(CHOOSE, prior, seed=3, store=store) as agent:
        made = drive(agent, rounds[:45])
        open_one = agent.choose(context=rounds[45][0])
    with ll.Agent.open(store) as first, ll.Agent.open(store) as second:
        first.observe(open_one.id, {o: rounds[45][1][OPTIONS.index(o)] for o in open_one.options})
        made.append(open_one)
        for k, round in enumerate(rounds[46:]):
            second.probabilities(context={"country": "xx", "other": 1})
            made += drive((first, second)[k % 2], [round])
    assert choices(made) == expected


@pytest.mark.parametrize("warm", [False, True])
def test_a_replay_runs_compiled_and_chooses_as_an_agent_does(prior, warm, monkeypatch):
    prior, rounds = prior if warm else None, list(requests(400))
    for k, (context, row) in enumerate(rounds):  # Features come late, and some rounds have none.
        late = {
            "a number": row[0] + k % 3,
            "user": str(k % 50),
            "vector": np.arange(40.0) % (k + 1),
        }
        rounds[k] = ({} if k % 11 == 3 else context | (late if k > 100 else {})), row
    decisions = drive(ll.Agent(CHOOSE, prior, seed=4, probabilities=False), rounds)
    lost = sum(r[OPTIONS.index(d.options[0])] for d, (_, r) in zip(decisions, rounds, strict=True))
    compiled = []
    monkeypatch.setattr(ContextJob, "prepare", lambda job: compiled.append(Job.prepare(job)))
    result = ll.replay(table_of(rounds), CHOOSE, prior, runs=2, seed=4)
    assert (result.loss[0], compiled) == (lost, [True])
    assert result.best_loss[0] == min(sum(row for _, row in rounds))
    assert result.regret.max() < -10


def test_a_replay_goes_with_a_random_graph(prior):
    feedback = ll.RandomGraph(0.5)
    assert (
        ll.replay(table_of(requests(200)), CHOOSE, prior, feedback=feedback, runs=1).regret[0] < -20
    )


def test_what_was_learned_survives_a_file_a_refit_a_prune_and_new_options(prior, tmp_path):
    prior.save(tmp_path / "prior.json")
    store = tmp_path / "agent.db"
    with ll.Agent(CHOOSE, ll.Prior.load(tmp_path / "prior.json"), seed=0, store=store) as agent:
        drive(agent, requests(40))
        agent.refit()
        agent.set_actions(ll.Choose(["z", "c", "b"]))
        agent.prune(1e-6)
    with ll.Agent.open(store) as agent:
        for country, best, other in (("fr", "b", "c"), ("us", "c", "b")):
            assert agent.probabilities([best, other], context={"country": country})[best] > 0.8
        with pytest.raises(ll.LowlossError, match="'country' was text before"):
            agent.choose(context={"country": 1})


def test_costs_limits_offers_and_late_reports_go_with_it(prior):
    agent = ll.Agent(CHOOSE, prior, seed=0, costs={"a": 2}, limits={"b": ll.Limit(in_flight=2)})
    assert agent.probabilities(context={"country": "de"})["a"] < 0.1
    decisions = [agent.choose(context={"country": "fr"}) for _ in range(5)]
    assert [d.options[0] for d in decisions].count("b") == 2
    assert agent.choose(["a"], context={"country": "us"}).options == ("a",)
    before = agent.context_findings().reports
    for decision in reversed(decisions):
        agent.observe(decision.id, {decision.options[0]: 0})
    agent.observe(decisions[0].id, {"a": 0})
    assert agent.context_findings().reports == before + 6


def test_a_prior_of_the_first_format_keeps_what_it_knew_of_segments_and_of_a_long_vector(tmp_path):
    (file := tmp_path / "prior.json").write_bytes(gzip.decompress(first_format.FILE.read_bytes()))
    agent = ll.Agent(CHOOSE, ll.Prior.load(file), seed=0)
    assert agent.context_findings().reports == 500
    right = [agent.probabilities(context=c)[OPTIONS[i]] for c, i in first_format.requests(60, 1)]
    assert np.mean(right) > 0.85


def test_segments_that_rank_the_options_in_opposite_orders_at_low_rates():
    rng, rates = np.random.default_rng(0), np.array([[0.02, 0.04, 0.06], [0.06, 0.04, 0.02]])
    zones = rng.integers(2, size=20_000)
    losses = 1.0 * (rng.random((len(zones), 3)) > rates[zones])
    table = ll.LossTable(losses, OPTIONS, context=[{"zone": str(zone)} for zone in zones])
    lost = ll.replay(table, CHOOSE, runs=6, seed=0).loss.mean()
    best = losses[np.arange(len(zones)), 2 - 2 * zones].sum()
    assert lost - best < 110  # Any choice that ignores the zone loses 400 more.


def regret_after(start, losses, contexts, rng):
    """Replay the last 70%. A log of the rest shows the best option, or 3 times in 10 any."""
    cut, d = len(losses) * 3 // 10, losses.shape[1]
    past, usual = losses[:cut].copy(), losses[:cut].sum(axis=0).argmin()
    if start == "logged":
        chosen = np.where(rng.random(cut) < 0.3, rng.integers(d, size=cut), usual)
        past[chosen[:, None] != np.arange(d)] = np.nan
    history = ll.LossTable(past, range(d), context=contexts and contexts[:cut])
    table = ll.LossTable(losses[cut:], range(d), context=contexts and contexts[cut:])
    history = None if start == "cold" else history
    lost = ll.replay(table, ll.Choose(d), history=history, runs=1, seed=0).loss[0]
    return lost - losses[cut:].min(axis=1).sum()


@pytest.mark.parametrize(("start", "allowed"), [("warm", 5), ("logged", 10), ("cold", 20)])
def test_a_useless_context_costs_next_to_nothing(start, allowed):
    costs = []
    for seed in range(9):
        rng = np.random.default_rng(seed)
        losses = 1.0 * (rng.random((3000, 1)) < [0.3, 0.4, 0.45, 0.5])
        contexts = [
            {"x": x, "y": y, "zone": str(z % 8)}
            for x, y, z in rng.integers(800, size=(3000, 3)).tolist()
        ]
        told, plain = (
            regret_after(start, losses, c, np.random.default_rng(seed)) for c in (contexts, None)
        )
        costs.append(told - plain)
    assert np.median(costs) <= allowed  # Choosing at random loses 236.


def test_rules_over_a_few_of_many_categories_are_learned_from_a_log():
    regrets = []
    for seed in range(41):
        rng = np.random.default_rng(seed)
        values = rng.integers(4, size=(3000, 10))
        a, b, c, d = values.T[:4]
        best = np.where(a == 0, 1 + (d == 1), (b < 2) & (c > 0))
        contexts = [{f"c{j}": str(value) for j, value in enumerate(row)} for row in values.tolist()]
        regrets.append(regret_after("logged", 1.0 * (best[:, None] != np.arange(3)), contexts, rng))
    assert np.median(regrets) <= 2  # Ignoring the context loses 1,100.


def test_false_alarms_of_a_history_end_at_the_first_success():
    rng = np.random.default_rng(0)
    rounds = [(c, (rng.random(3) < [0.05, 0.3, 0.4]) * 1.0) for c, _ in requests(2000)]
    agent = ll.Agent(CHOOSE, history=table_of(rounds[:1500]), seed=0)
    assert share_right(agent, rounds[1500:], lambda context: "a") > 0.9


def test_effects_may_turn_round(prior):
    swapped = [(context, np.roll(row, 1)) for context, row in requests(900)]
    agent = ll.Agent(CHOOSE, prior, seed=0)
    assert share_right(agent, swapped, lambda c: OPTIONS[(PLACES[c["country"]] + 1) % 3]) > 0.7


def test_new_values_replace_the_least_recently_seen(monkeypatch):
    monkeypatch.setattr("lowloss.context.model._SEGMENTS", (1, 1))
    agent = ll.Agent(CHOOSE, seed=0)
    for k in range(600):
        agent.record({"a": 0}, context={"user": str(k), "plan": "free"})
    segments = agent._journal.state.contexts.model.layout.segments
    assert len(segments) == len(set(segments.values())) == 511
    assert ("plan", "free") in segments
    assert ("user", "0") not in segments


def test_evaluate_covers_the_truth_from_a_store_and_from_its_export(prior, tmp_path):
    store, exported = tmp_path / "agent.db", tmp_path / "log.csv"
    with ll.Agent(CHOOSE, policy=ll.baselines.Uniform(), seed=0, store=store) as agent:
        drive(agent, requests(300))
    run("export", store, "--out", exported)
    with exported.open(newline="") as file:
        chosen = next(row for row in csv.DictReader(file) if row["chosen"] == "1")
    assert json.loads(chosen["context"]) == next(requests(300))[0]

    class Knowing:
        def __init__(self, options):
            self.options = options

        def costs(self, turn):
            return [option != by_country(turn.context) for option in self.options]

        def learn(self, turn, seen, losses):
            assert turn.context is not None

    for log in (store, exported):
        found = ll.evaluate(log, ll.CustomPolicy(Knowing, pool=1)).doubly_robust
        assert found.low < 0.1 < found.high < 0.35
    assert ll.evaluate(store, ll.Tracking(), prior=prior).doubly_robust.value < 0.25


def test_evaluate_covers_the_truth_on_logs_that_were_chosen_by_context(tmp_path):
    limits, truth, covered = dict.fromkeys(OPTIONS, ll.Limit(min_share=0.1)), (0.1 + 1.2) / 3, 0
    for seed in range(5):
        store = tmp_path / f"{seed}.db"
        agent = ll.Agent(CHOOSE, seed=seed, limits=limits, store=store)
        with agent, agent._batch(reuse_pools=False):
            drive(agent, requests(400, seed))
        found = ll.evaluate(store, ll.baselines.Uniform()).doubly_robust
        assert found.high - found.low < 0.4
        covered += found.low < truth < found.high
    assert covered >= 3


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ({"size": "big"}, "'size' was a number before, but is now text"),
        ({"size": True}, "'size' was a number before, but is now a truth value"),
        ({"fresh": 1, "vector": [1, 2, 3]}, "'vector' was a vector of length 2 before"),
        ({"size": float("inf")}, "'size' is infinite"),
        ({"size": 10**400}, "'size' is infinite"),
        ({"vector": [1, float("nan")]}, "'vector' holds nan at index 1"),
        ({"vector": [[1], [2, 3]]}, "'vector' must be a flat sequence"),
        ({"tags": ["x", "y"]}, "'tags' must be a flat sequence"),
        ({"raw": b"xy"}, "'raw' must be"),
        ({"nested": {"a": 1}}, "'nested' must be text, a number"),
        ({"text": "x" * 1001}, "'text' has 1,001 characters"),
        ({"long": [0.0] * 4095}, "'long' .* 4,097 numbers"),
        ({f"f{k}": 0 for k in range(255)}, "257 features"),
        ({3: 1}, "name must be text"),
        ([1, 2], "must be a mapping"),
    ],
)
def test_bad_context_is_named_and_changes_nothing(context, message):
    agent = ll.Agent(CHOOSE, seed=0)
    for _ in range(5):
        agent.record({"a": 0}, context={"size": 1, "vector": np.ones(2, np.float32)})
    for call in (agent.choose, agent.probabilities, lambda **k: agent.record({"a": 1}, **k)):
        with pytest.raises(ll.LowlossError, match=message):
            call(context=context)
    assert agent.summary().round == 5
    agent.choose(context={"fresh": "text", "size": None, "vector": float("nan")})


def test_a_misspelt_feature_and_a_prior_that_cannot_use_context_are_refused():
    with pytest.raises(ll.LowlossError, match="Did you mean 'country'"):
        ll.Agent(CHOOSE, features=["country"]).choose(context={"contry": "de"})
    with pytest.raises(ll.LowlossError, match=r"Bernoulli\(\) cannot use context"):
        ll.Agent(CHOOSE, ll.Bernoulli()).choose(context={"country": "de"})
    for settings in ({}, {"history": 0.5}):
        with pytest.raises(ll.LowlossError, match="cannot use context"):
            ll.replay(table_of(requests(4)), CHOOSE, ll.Bernoulli(), **settings)


def test_a_damaged_file_is_refused(prior):
    arrays = prior.learned["arrays"]
    wrong = {
        "tally": np.full((2, 3), np.nan),
        "linear.weights": np.zeros(3),
        "reports": -np.ones(1),
    }
    changes = [{"arrays": arrays | arrays_to_data({name: x})} for name, x in wrong.items()]
    changes += [{"features": [["country", 10**9]]}, {"segments": [["country", "de"]] * 3}]
    for change in (*changes, {"arrays": {}}):
        with pytest.raises(ll.LowlossError, match="damaged"):
            ll.Agent(CHOOSE, type(prior)(prior.base, {**prior.learned, **change}))


def test_the_commands_take_context(tmp_path):
    file, store = tmp_path / "past.csv", tmp_path / "agent.db"
    lines = [f"{c['country']},{','.join(map(str, row))}" for c, row in requests(200)]
    file.write_text("\n".join(["country,a,b,c", *lines]))
    saved = tmp_path / "prior.json"
    assert "country = fr: b is best" in run("fit", file, "--context", "country", "--out", saved).out
    run("init", store, *OPTIONS, "--prior", saved, "--feature", "country", "--seed", 0)
    for flag in ("country=us", '{"country": "us"}'):
        assert run("choose", store, "--context", flag).data["probabilities"]["c"] > 0.8


@pytest.mark.parametrize("sees_all", [False, True])
def test_an_option_that_has_always_failed_is_not_tried_again_and_again(sees_all):
    """The model cannot tell its level from an outage, and context must learn of it all the same."""
    rates = [1, 0.02]
    for seed in range(6):
        agent, rng, tries = ll.Agent(ll.Choose(2), seed=seed), np.random.default_rng(seed), 0
        for _ in range(1500):
            decision = agent.choose(context={"zone": str(rng.integers(4)), "size": rng.random()})
            seen = (0, 1) if sees_all else decision.options
            agent.observe(decision.id, {option: rng.random() < rates[option] for option in seen})
            tries += decision.options == (0,)
        assert tries <= 20  # Each of the four zones tries it two or three times.


def test_doubt_that_grows_in_a_long_outage_draws_no_traffic():
    for seed in range(4):
        agent, rng, tries = ll.Agent(ll.Choose(2), seed=seed), np.random.default_rng(seed), 0
        reports = []
        for k in range(2000):
            decision = agent.choose(context={"zone": str(rng.integers(3)), "size": rng.random()})
            reports.append((decision.id, {0: k > 28, 1: rng.random() < 0.3}))
            tries += k > 200 and decision.options == (0,)
            if k >= 50:
                agent.observe(*reports[k - 50])
        assert tries < 180
