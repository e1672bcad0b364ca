"""When `Tracking` under `Outages` leaves an option, and when it goes back."""

import numpy as np
import pytest

import lowloss as ll
from lowloss.priors.outages.returns import _RELAPSE


def whittle(risk, ends):
    """Liu and Zhao's index, as a loss, where an outage shows at each try and none ever begins."""
    wait = np.ceil(np.log(risk) / np.log(1 - ends))
    return ends * risk / (1 - (1 - ends) ** wait - ends * risk * wait)


@pytest.mark.parametrize("duration", [30, 300])
@pytest.mark.parametrize("waited", [0.7, 1.5, 3])
def test_the_index_is_close_to_whittles(duration, waited):
    prior = ll.Outages(
        failure_rate=1e-5, spread=1, outage_share=1, duration=duration, severity=1, stability=1e9
    )
    belief, one = prior._start((0,), None), np.zeros(1, np.int64)
    belief.update(0, one, np.ones(1))
    belief.advance(int(waited * duration))
    belief.clock[1] = 10**9  # so that the game has no end in sight
    means, lowered = np.zeros((2, 1))
    belief.hope(np.ones(1), one, means, lowered)
    assert means[0] == pytest.approx(np.exp(-waited), rel=0.1)
    index = (means[0] - lowered[0]) / (1 + _RELAPSE)
    assert index == pytest.approx(whittle(means[0], 1 / duration), rel=0.4)


def play(agent, fails):
    """Option 0 has these outcomes in turn, and option 1 fails every 25th time."""
    outcomes, sent, chosen = [iter(fails), iter(range(10**6))], 0, []
    while sent < len(fails):
        decision = agent.choose()
        chosen.append(option := decision.options[0])
        outcome = next(outcomes[option])
        agent.observe(decision.id, {option: outcome % 25 == 12 if option else outcome})
        sent += option == 0
    return chosen


def test_failures_that_come_one_at_a_time_soon_stop_moving_the_traffic():
    agent = ll.Agent(ll.Choose(2), ll.Outages(), seed=0)
    play(agent, [n % 100 == 50 for n in range(4000)])
    # After each of these 20 failures, the first belief would stay away for about ten decisions.
    assert play(agent, [n % 100 == 50 for n in range(2000)]).count(1) < 60


def test_an_agent_that_doubts_outages_still_leaves_one():
    agent = ll.Agent(ll.Choose(2), ll.Outages(), seed=0)
    play(agent, [n % 100 == 50 for n in range(6000)])
    assert play(agent, [True] * 8).count(1) > 100


def test_a_saved_prior_keeps_the_doubt(tmp_path):
    losses = np.zeros((4000, 2))
    losses[50::100, 0] = losses[12::25, 1] = 1
    ll.fit_prior(ll.LossTable(losses, [0, 1])).save(tmp_path / "prior.json")
    agent = ll.Agent(ll.Choose(2), ll.Prior.load(tmp_path / "prior.json"), seed=0)
    assert play(agent, [n % 100 == 50 for n in range(500)]).count(1) < 5
