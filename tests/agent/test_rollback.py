"""After a rollback, an agent believes what a twin does whose prior never changed."""

import numpy as np
import pytest

import lowloss as ll
from lowloss.agent.learners import belief_of

T0 = 1.8e9


@pytest.fixture
def twins(file):
    def make(prior=None, **settings):
        actions = ll.Choose(["a", "b"])
        return [ll.Agent(actions, prior, store=s, seed=0, **settings) for s in (file, None)]

    return make


def estimate(agent, time):
    return agent.summary(at=T0 + time)["a"].estimate


def test_a_failure_that_waited_at_the_change_is_kept(twins):
    agent, twin = twins(ll.Outages())
    for each in (agent, twin):
        for k in range(100):
            made, delay = each.choose(["a"], at=T0 + k), 1 if k % 4 else 0.01
            each.observe(made.id, {"a": k % 4 == 0}, at=T0 + k + delay)
        slow, quick = (each.choose(["a"], at=T0 + 100).id for _ in range(2))
        before = estimate(each, 100)
        each.observe(quick, {"a": 1}, at=T0 + 100)
        assert estimate(each, 100) == before
        if each is agent:
            agent.set_prior(ll.Outages())
        each.cancel(slow)
    agent.rollback()
    assert estimate(twin, 100) > 1.02 * before
    assert estimate(agent, 100) == pytest.approx(estimate(twin, 100), rel=1e-3)


@pytest.mark.parametrize("rollbacks", [[305], [330], [420], [320, 335, 350]], ids=str)
def test_conversions_that_were_held_presumed_or_cancelled_count_as_in_the_twin(twins, rollbacks):
    settings = {"rewards": True, "round_length": 10, "expire_after": 100, "expired_outcome": 0}
    agent, twin = twins(ll.Outages(), **settings)
    for each in (agent, twin):
        ids = []
        for t in range(450):
            ids.append(each.choose(["a"], at=T0 + t).id)
            if t >= 5 and t % 4 == 0:
                each.observe(ids[t - 5], {"a": 1}, at=T0 + t)
            if t in (310, 314, 318):
                each.cancel(ids[t - 60])
            if t == 340:  # long after it was presumed
                each.observe(ids[260], {"a": 1}, at=T0 + t)
            if each is agent and t == 300:
                agent.set_prior(ll.Outages())
            if each is agent and t in rollbacks:
                agent.rollback()
    windows = [belief_of(each._journal.state.learner).window for each in (agent, twin)]
    ours, theirs = (sorted(zip(w["numbers"], w["losses"], strict=True)) for w in windows)
    assert ours == theirs
    assert estimate(agent, 450) == pytest.approx(estimate(twin, 450), rel=1e-3)


def fitted_to(best):
    """A prior from a history in which `best` names the one option that works in each zone."""
    zones = np.random.default_rng(0).choice(list(best), 300).tolist()
    losses = [[option != best[zone] for option in "ab"] for zone in zones]
    return ll.fit_prior(ll.LossTable(losses, ["a", "b"], context=[{"zone": z} for z in zones]))


@pytest.mark.parametrize("known", [["east", "west"], []], ids=["some context", "none"])
def test_what_context_had_taught_comes_back_with_what_it_taught_since(twins, file, known):
    best, wrong = {"east": "a", "west": "b", "north": "b"}, {"east": "b", "west": "a"}
    agent, twin = twins()

    def teach(zones):
        for each in (agent, twin):
            for zone in zones * 60:
                decision = each.choose(context={"zone": zone})
                each.observe(decision.id, {option: option != best[zone] for option in "ab"})

    def chances(each):
        return [each.probabilities(context={"zone": zone})["a"] for zone in best]

    teach(known)
    agent.set_prior(fitted_to(wrong))
    teach(["north"])
    changed = chances(agent)
    assert changed != pytest.approx(chances(twin), abs=0.5)
    agent.rollback()
    assert chances(agent) == pytest.approx(chances(twin), abs=0.1)
    with ll.Agent.open(file) as other:
        assert chances(other) == chances(agent)
    agent.rollback()
    assert chances(agent) == pytest.approx(changed, abs=0.1)
