"""Late, partial and out-of-order reports give the posterior that reports in order give."""

import contextlib
from typing import NamedTuple

import numpy as np
import pytest
from agent.helpers import OPTIONS, new_agent
from hypothesis import given
from hypothesis import strategies as st

import lowloss as ll
from lowloss.compiled.jit import state
from lowloss.engine import timeline
from lowloss.engine.timeline import Timeline

IMPOSSIBLE = 0.5


@state()
class Diary(NamedTuple):
    """A posterior that is a hash of its updates, so that any change of order or grouping shows."""

    hash: np.ndarray

    def update_counts(self, round, seen, losses, counts, lacking):
        for k in range(len(seen)):
            cell = round * 7 + seen[k] + int(losses[k] * counts[k])
            self.hash[0] = (self.hash[0] * 31 + cell) % 1_000_003
            if losses[k] == IMPOSSIBLE:
                return False
        self.hash[0] = self.hash[0] * 17 % 1_000_003
        return True


def new_timeline():
    return Timeline(Diary(np.ones(1, np.int64)))


def add(line, number, options, loss=1.0, per_round=3):
    seen = np.array(options, np.int64)
    losses, counts = np.full(len(seen), loss), np.full(len(seen), 1.0 + number % 4)
    return line.add(number // per_round, number, seen, seen, losses, counts)


def in_order(reports):
    """The hash that updates in order give, worked out apart from the timeline."""
    hash, by_number = 1, {}
    for number, options in reports:
        by_number.setdefault(number, []).extend(options)
    for number, options in sorted(by_number.items()):
        for option in sorted(options):
            hash = (hash * 31 + number // 3 * 7 + option + 1 + number % 4) % 1_000_003
        hash = hash * 17 % 1_000_003
    return hash


PARTS = [(number, part) for number in range(25) for part in ([0, 3], [1], [2])]


@given(st.permutations(PARTS), st.randoms())
def test_any_order_with_refusals_is_exact_at_every_step(reports, random):
    line = new_timeline()
    for k, (number, options) in enumerate(reports):
        if random.random() < 0.2:
            assert not add(line, random.randrange(30), [4, 5], IMPOSSIBLE)
        assert add(line, number, options)
        assert line.posterior.hash[0] == in_order(reports[: k + 1])


def delayed(count, mean_delay):
    arrival = np.arange(count) + np.random.default_rng(0).exponential(mean_delay, count)
    return np.argsort(arrival).tolist()


def feed(line, numbers, check=lambda done: None):
    waiting, oldest = set(numbers), 0
    for done, number in enumerate(numbers, 1):
        assert add(line, number, [0])
        waiting.remove(number)
        while waiting and oldest not in waiting:
            oldest += 1
        line.tidy(oldest if waiting else None)
        check(done)


def test_a_long_run_of_short_delays_stays_exact_and_small():
    line, numbers = new_timeline(), delayed(12_000, 20)

    def check(done):
        if done % 1500 == 0:
            assert line.posterior.hash[0] == in_order((n, [0]) for n in numbers[:done])
            assert line._size < 2 * timeline.LEAST_WINDOW
            assert len(line._saves) < 14

    feed(line, numbers, check)


def test_heavy_reordering_costs_bounded_work_and_ends_exact():
    line, numbers, work = new_timeline(), delayed(12_000, 1000), 0
    line._reserve(len(numbers) + 1)
    apply = line._apply

    def counting(start, stop):
        nonlocal work
        work += stop - start
        return apply(start, stop)

    line._apply = counting
    feed(line, numbers)
    assert line.posterior.hash[0] == in_order((n, [0]) for n in numbers)
    # A replay starts from a save that may be up to four times as far back as it needs.
    assert work < 4 * (timeline.REPLAY_RATE * len(numbers) + timeline.REPLAY_BUDGET)


def test_while_behind_a_report_is_applied_only_if_it_is_the_latest_word_of_its_option():
    line = new_timeline()
    for number in range(2, 200):
        add(line, number, [0])
    line._budget, before = 0, line.posterior.hash[0]
    assert add(line, 0, [0])
    assert line.posterior.hash[0] == before
    assert add(line, 1, [1])
    assert line.posterior.hash[0] != before
    line.tidy(None)
    assert line.posterior.hash[0] == in_order((n, [int(n == 1)]) for n in range(200))


def test_the_window_waits_for_an_open_decision_up_to_its_limit(monkeypatch):
    monkeypatch.setattr(timeline, "WINDOW", 3000)
    for count, exact in ((3000, True), (4000, False)):
        line = new_timeline()
        feed(line, [*range(1, count + 1), 0])
        assert (line.posterior.hash[0] == in_order((n, [0]) for n in range(count + 1))) == exact


def test_a_saved_timeline_goes_on_alike_even_while_behind():
    line, twin, numbers = new_timeline(), new_timeline(), delayed(3000, 1000)
    for number in numbers[:2000]:
        add(line, number, [0])
    assert line.posterior.hash[0] != in_order((n, [0]) for n in numbers[:2000])
    twin.load(line.save())
    for number in numbers[2000:]:
        add(line, number, [0]), add(twin, number, [0])
        assert line.posterior.hash[0] == twin.posterior.hash[0]


@pytest.mark.parametrize("round_length", [None, 5])
@pytest.mark.parametrize("prior", [None, ll.Outages(), ll.Drift()], ids=repr)
def test_real_priors_do_not_mind_the_order_of_reports(prior, round_length):
    rng = np.random.default_rng(1)
    table = (rng.random((80, 4)) < 0.1).astype(float)
    table[55:, 0] = 1
    cells = [(k, i) for k in range(80) for i in range(4) if i == 0 or rng.random() < 0.5]

    def belief(order, rows=range(80)):
        agent = ll.Agent(ll.Choose(OPTIONS, 2), prior, seed=1, round_length=round_length)
        ids = [agent.choose(at=k).id for k in range(81)]
        for k, i in order:
            agent.observe(ids[k], {OPTIONS[i]: table[rows[k], i]})
        for id in ids:
            with contextlib.suppress(ll.LowlossError):
                agent.cancel(id)  # An open decision is evidence too, weighed by the delays so far.
        return [row.estimate for row in agent.summary(at=80).values()], agent.probabilities(at=80)

    assert belief(cells) == belief(rng.permutation(cells).tolist())
    if prior is not None:
        assert belief(cells)[0][0] > belief(cells, range(79, -1, -1))[0][0]


def test_late_reports_keep_their_place_when_an_option_is_added():
    def estimates(late):
        agent = new_agent(None, 1, ll.Outages())
        first = agent.choose()
        if not late:
            agent.observe(first.id, {"ohio": 1})
        for _ in range(30):
            agent.record({"ohio": 0})
        agent.add("paris")
        agent.observe(first.id, {"ohio": 1})
        return [row.estimate for row in agent.summary().values()]

    assert estimates(late=True) == estimates(late=False)
