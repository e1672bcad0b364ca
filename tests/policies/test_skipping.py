"""The sampler that skips unlikely options draws from exactly the law of Thompson sampling."""

import numpy as np
import pytest
from oracles import law_of_least, rate_cdfs, total_cdfs
from scipy.stats import binom
from support import agrees, fits

import lowloss as ll
from lowloss.compiled.jit import kernel
from lowloss.compiled.random import new_rng
from lowloss.engine.player import new_player
from lowloss.feedback import Feedback
from lowloss.policies import skipping
from lowloss.policies.base import Setting

DRAWS = 400_000

# Each option's a, b, loss seen and rounds not seen.
POSTERIORS = {
    "a leader and long shots": (
        [21, 3, 2, 5, 1, 9, 4, 2],
        [180, 6, 1, 9, 1, 30, 2, 7],
        [20, 2, 1, 4, 0, 8, 3, 1],
        [101, 293, 299, 288, 300, 263, 296, 293],
    ),
    "ties": ([1, 1, 2, 2, 1, 3, 2, 1], [9, 2, 1, 1, 1, 2, 3, 1], [0, 0, 1, 1, 0, 2, 1, 0], [4] * 8),
    "shapes below 1": (
        [8.5, 0.5, 0.7, 1.5, 0.9, 2.5, 0.6, 1],
        [300, 0.5, 2, 0.5, 0.3, 0.8, 1, 0.4],
        [1, 0, 0, 1, 0, 2, 0, 0],
        [60, 90, 90, 89, 90, 88, 90, 90],
    ),
    "fractional losses": (
        [2.3, 1.3, 1.3, 2.5, 1, 3, 1.9, 4],
        [20, 2, 3, 2, 1, 5, 2, 4],
        [1.3, 0.1 + 0.2, 0.3, 1.5, 0, 2, 0.9, 3],
        [12, 20, 20, 19, 20, 0, 19, 15],
    ),
}


@kernel
def tally_actions(player, available, key, cut, counts):
    for number in range(DRAWS):
        if cut >= 0:
            player.policy.tuning[skipping._CUT] = cut
            player.policy.tuning[skipping._DRAWS] = 0
        size = player.choose(key, 0, number, 0, available)
        code = 0
        for i in player.seen[:size]:
            code += 1 << i
        counts[code] += 1


def prepared(name, target, m):
    a, b, seen, unseen = POSTERIORS[name]
    setting = Setting(ll.Choose(8, m), ll.Bernoulli(a, b), Feedback("semi-bandit"), 1000)
    player = new_player(ll.Thompson(target=target), setting)
    assert isinstance(player.policy, skipping.Skipper)
    player.posterior.seen_loss[:], player.posterior.unseen[:] = seen, unseen
    return player, rate_cdfs(a, b) if target == "rate" else total_cdfs(a, b, seen, unseen)


def matches(player, cdfs, m, cut=-1.0, available=(True,) * 8):
    offered, counts = np.flatnonzero(available), np.zeros(256)
    law = np.zeros(256)
    for action, chance in law_of_least(cdfs[offered], m).items():
        law[sum(1 << offered[i] for i in action)] = chance
    tally_actions(player, np.array(available), 7, cut, counts)
    return fits(counts, law)


@pytest.mark.parametrize("m", [1, 2])
@pytest.mark.parametrize("target", ["horizon", "rate"])
@pytest.mark.parametrize("name", POSTERIORS)
def test_choices_follow_the_exact_law_wherever_the_cut_is(name, target, m):
    player, cdfs = prepared(name, target, m)
    assert matches(player, cdfs, m)
    skipped = 0
    for cut in [0.0, 1.0, 2.3, 6.0, 25.0] if target == "horizon" else [0.002, 0.03, 0.1, 0.25]:
        player, _ = prepared(name, target, m)
        player.policy.stale[:], player.policy.counts[:] = range(8), (0, 8)
        assert matches(player, cdfs, m, cut)
        skipped += player.policy.tree[1] > 0
    assert skipped >= 2


@kernel
def tally_begun(rng, cut, counts):
    for _ in range(DRAWS):
        least, trials, chance = skipping._begun(0.3, len(counts) - 1, cut, rng)
        counts[int(least) + rng.binomial(trials, chance)] += 1


@pytest.mark.parametrize("cut", [-1.0, 0.0, 3.5, 11.9, 12.0])
def test_a_draw_that_is_finished_later_is_still_binomial(cut):
    tally_begun(new_rng(3), cut, counts := np.zeros(13))
    assert fits(counts, binom.pmf(range(13), 12, 0.3))
    assert not fits(counts, binom.pmf(range(13), 12, 0.303))


def test_options_not_on_offer_are_left_out():
    player, cdfs = prepared("a leader and long shots", "horizon", 2)
    assert matches(player, cdfs, 2, available=[True, True, False, True, False, True, True, True])


@pytest.mark.parametrize("target", ["horizon", "rate"])
def test_a_sampler_that_looks_a_tenth_too_seldom_is_rejected(target):
    player, cdfs = prepared("a leader and long shots", target, 1)
    cut = 33.0 if target == "horizon" else 0.12
    player.policy.stale[:], player.policy.counts[:] = range(8), (0, 8)
    assert matches(player, cdfs, 1, cut)
    player.policy.tree[:] *= 0.9
    assert not matches(player, cdfs, 1, cut)


@pytest.mark.parametrize(("target", "m"), [("horizon", 1), ("horizon", 3), ("rate", 2)])
def test_whole_games_agree_with_the_plain_sampler(target, m):
    def regret(feedback, seed):
        game = ll.Choose(24, m), ll.Bernoulli(0.7, 2), ll.Thompson(target=target)
        result = ll.simulate(*game, horizon=150, feedback=feedback, runs=3000, seed=seed)
        return result.regret, type(result._job.start().player.policy)

    # A graph with no edges reveals what semi-bandit feedback does, and gets the plain sampler.
    (fast, fast_kind), (plain, plain_kind) = regret("semi-bandit", 1), regret(ll.Graph({}), 2)
    assert fast_kind is skipping.Skipper is not plain_kind
    assert agrees(fast - plain, 0)


def test_an_agent_that_skips_learns_from_rounds_decided_elsewhere():
    agent = ll.Agent(ll.Choose(8), ll.Bernoulli(), ll.Thompson(), seed=1, probabilities=False)
    for _ in range(300):
        agent.record({0: 0.3, **dict.fromkeys(range(1, 8), 0.9)})
        agent.cancel(agent.choose().id)
    for _ in range(3000):
        agent.record({5: 0})
    assert {agent.choose().options for _ in range(50)} == {(5,)}
