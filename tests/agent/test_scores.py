"""The scores that `explain` shows are those that decide."""

import re

import numpy as np
import pytest
from agent.helpers import gist, new_agent

import lowloss as ll

MEANS = {"ohio": 0.2, "london": 0.24, "tokyo": 0.3, 7: 0.5}
NUMBER = r"-?[\d,.]+"


def scores_in(explanation):
    """Each option's total, expected outcome and further terms, in the order shown."""
    found = {}
    for line in explanation.splitlines():
        if head := re.match(rf"  (\S+) ({NUMBER}) = ({NUMBER}) expected", line):
            terms = re.findall(rf"([+-]) ({NUMBER}) for ([a-z ]*[a-z])", line)
            found[head[1]] = (
                *(float(x.replace(",", "")) for x in head.groups()[1:]),
                {why: float(sign + x.replace(",", "")) for sign, x, why in terms},
            )
    return found


@pytest.mark.parametrize("rewards", [False, True])
@pytest.mark.parametrize("context", [None, {"country": "DE"}])
def test_the_best_score_is_that_of_the_option_chosen(rewards, context):
    agent = new_agent(None, 1, ll.Levels(), range=(100, 1100), rewards=rewards, costs={"ohio": 30})
    rng, sure, reasons = np.random.default_rng(0), set(), set()
    for round in range(400):
        decision = agent.choose(context=context)
        (option,), scores = decision.options, scores_in(agent.explain(decision.id))
        if decision.probabilities[option] == 1:
            assert next(iter(scores)) == str(option)
            sure.add(option)
        for name, (total, expected, terms) in scores.items():
            assert total == pytest.approx(expected + sum(terms.values()), abs=3)
            sign = -1 if rewards else 1
            assert terms.get("price and load", 0) == sign * 30 * (name == "ohio")
            assert sign * terms.get("optimism", 0) <= 0 <= sign * terms.get("outages", 0)
            reasons |= terms.keys()
        loss = 1 if round > 300 and option != "tokyo" else rng.uniform(0, 2 * MEANS[option])
        agent.observe(decision.id, {option: 100 + 1000 * (1 - loss if rewards else loss)})
    assert len(sure) > 1
    assert reasons == {"optimism", "time unseen", "outages", "price and load"}


def test_the_expected_outcome_is_the_models():
    agent = new_agent(None, 1, ll.Levels(), range=(0, 10))
    agent.record({option: (40_000 * mean, 4000) for option, mean in MEANS.items()})
    agent.record({option: (40_000 * mean, 4000) for option, mean in MEANS.items()})
    _, expected, _ = scores_in(agent.explain(agent.choose().id))["ohio"]
    assert expected == pytest.approx(2, abs=0.1)


def test_explaining_changes_no_choice():
    def play(explains):
        agent, decisions = new_agent(None, 2, ll.Levels()), []
        for round in range(150):
            decisions.append(agent.choose(context={"n": round % 3}, at=round))
            if explains:
                assert scores_in(agent.explain(decisions[round // 2].id))
                assert scores_in(agent.explain(decisions[-1].id))
            if round >= 3:
                old = decisions[round - 3]
                agent.observe(old.id, {o: round % 5 / 2 * MEANS[o] for o in old.options}, at=round)
        return gist(decisions)

    assert play(True) == play(False)


@pytest.mark.parametrize(
    ("prior", "policy"), [(ll.Levels(), ll.Thompson()), (ll.Bernoulli(), None)]
)
def test_a_policy_that_samples_shows_no_scores(prior, policy):
    agent = new_agent(None, 1, prior, policy)
    assert "Scores" not in agent.explain(agent.choose().id)


def test_only_options_that_were_on_offer_are_scored():
    agent = new_agent(None, 1, ll.Levels())
    agent.record({option: (1000 * mean, 1000) for option, mean in MEANS.items()})
    assert "ohio" not in scores_in(agent.explain(agent.choose(["london", "tokyo"]).id))
