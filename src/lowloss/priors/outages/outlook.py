"""What `Tracking` minimises under `Outages`, from a few numbers kept for each chain."""

import math
from typing import Final, NamedTuple

import numpy as np

from lowloss.arrays import Floats, Ints
from lowloss.compiled.jit import inlined, kernel, state, vectorised
from lowloss.compiled.random import Rng
from lowloss.priors.base import TRAFFIC_STEP

# A draw's relative deviation from the break-even rate is this share of the doubt about it.
_DAMPING: Final = 0.12
# Trying an option that may still be down costs one failure, and if it is back, saves waiting about
# as long again. So that risk is spread over this share of the decisions since it was last tried.
_PAYBACK: Final = 0.02
# The saving also ends when the option is left again: after about this share of the way to its next
# failure, at most.
_STAY: Final = 0.4
# An option that often fails shows runs of failures by luck, and leaving it for each one costs more
# than it saves. So a risk counts half when its odds are this many times the rate, and less below.
_LUCK: Final = 4.0
# Among many requests a round, two failures in a row come by luck all the time, and the next request
# settles whether they began an outage. So the option keeps its traffic until the risk is this high.
_ALARM: Final = 0.4


def new_outlook(states: int, brief: int, chains: int) -> "OutageOutlook":
    """An outlook whose numbers are yet to be written."""
    now, settled, usual = np.zeros((3, states, chains))
    doubt, risk, drawn = np.zeros((3, chains))
    return OutageOutlook(brief, now, settled, usual, doubt, risk, drawn, np.zeros(1))


@state()
class OutageOutlook(NamedTuple):
    """Row 0 is a chain's break-even rate, and row s the loss that outage s accounts for.

    `now` decays to `settled` as outages end, and an outage's `settled` to `usual` as rates change.
    """

    brief: int  # outages 1 to this are short and total, so that one try settles them
    now: Floats  # states × chains: in the current round
    settled: Floats  # states × chains: in the long run, at the chain's present rate
    usual: Floats  # states × chains: for a rate drawn afresh
    doubt: Floats  # by chain: 1 - break-even rate / mean rate
    risk: Floats  # by chain: the chance to fail for being down, as far as it counts
    drawn: Floats  # scratch, by chain
    repeats: Floats  # one cell: about the last round's reports, less each option's first


@vectorised
def decay(outlook: OutageOutlook, pace: Floats, rounds: float, first: int, end: int) -> None:
    """Let `rounds` pass for chains `first` to `end`, and work out their `risk`."""
    # The hope of a better rate is left to rechecks, which have a budget.
    unchanged = math.exp(-rounds * pace[0])
    rates, risk = outlook.now[0, first:end], outlook.risk[first:end]
    risk[:] = 0.0
    for s in range(len(pace)):
        passing, outage = math.exp(-rounds * pace[s]), min(s, 1)
        lasting = unchanged if outage else 1.0
        now, settled = outlook.now[s, first:end], outlook.settled[s, first:end]
        usual = outlook.usual[s, first:end]
        for i in range(len(now)):
            later = usual[i] + lasting * (settled[i] - usual[i])
            now[i], settled[i] = later + passing * (now[i] - settled[i]), later
            risk[i] += outage * now[i]
    for i in range(len(risk)):
        down = min(risk[i], 1.0)
        risk[i] = down * down / (down + _LUCK * rates[i] * (1 - down))


@kernel
def forget_rates(outlook: OutageOutlook, changes: float) -> None:
    """Draw the rates towards the usual, after a silence that held so many `changes` of rate."""
    # The square leaves alone the short steps of a game that goes on.
    kept = math.exp(-changes * changes)
    for i in range(len(outlook.risk)):
        rate = outlook.usual[0, i] + kept * (outlook.now[0, i] - outlook.usual[0, i])
        outlook.now[0, i] = outlook.settled[0, i] = rate


@kernel
def draw_outlook(outlook: OutageOutlook, rng: Rng, cause: Ints, exposure: Floats) -> None:
    """Write `drawn`: a damped draw of each chain's rate, plus its risk of being down now."""
    drawn = outlook.drawn
    for i in range(len(drawn)):
        rate = outlook.now[0, i] * (1 + _DAMPING * outlook.doubt[i] * rng.normal())
        drawn[i] = rate + (1 - rate) * outlook.risk[i]
    for i in range(len(cause)):
        if cause[i] >= 0:
            drawn[i] += (1 - drawn[i]) * exposure[i] * drawn[cause[i]]


@inlined
def _with_payback(
    outlook: OutageOutlook, i: int, idle: float, traffic: Floats, awaited: int
) -> tuple[float, float]:
    """Chain i's outlook as it is, and with its risk spread over what a try might save."""
    rate, risk = outlook.now[0, i], outlook.risk[i]
    # Among many requests a round, a failure is a small price for finding out sooner.
    gain = _PAYBACK * idle * (1 + min(traffic[-1] - traffic[i], idle * TRAFFIC_STEP))
    gain /= 1 + gain * rate / _STAY
    left = risk
    if outlook.repeats[0] > 0 and risk < _ALARM:
        # A try that succeeds wins back a round's traffic, but tries that are on their way do that.
        won = min(outlook.repeats[0], 1 / TRAFFIC_STEP) * (1 - risk / _ALARM) / (1 + awaited)
        brief, down = outlook.now[1 : outlook.brief + 1, i].sum(), outlook.now[1:, i].sum()
        left *= 1 - brief / (down + 1e-300) * won / (1 + won)
    return rate + (1 - rate) * risk, rate + (1 - rate) * left / (1 + gain * (1 - risk))


@inlined
def _spent(outlook: OutageOutlook, i: int, awaited: int) -> float:
    """How much of the optimism about option i will be gone once `awaited` outcomes are in.

    The optimism stands for the rate's standard deviation, which shrinks whatever they are.
    """
    mean = min(outlook.now[0, i] / (1 - outlook.doubt[i]), 1.0)
    optimism, noise = mean - outlook.now[0, i], mean * (1 - mean)
    return float(optimism * (1 - math.sqrt(noise / (noise + awaited * optimism**2 + 1e-300))))


@kernel
def hope(
    outlook: OutageOutlook,
    cause: Ints,
    exposure: Floats,
    traffic: Floats,
    idle: Floats,
    awaited: Ints,
    means: Floats,
    out: Floats,
) -> None:
    """The risk that an option is still down counts less, the longer it has gone untried."""
    waited = outlook.drawn  # by cause: since any of its options was tried
    waited[len(cause) :] = math.inf
    for i in range(len(cause)):
        if cause[i] >= 0:
            waited[cause[i]] = min(waited[cause[i]], idle[i])
    for i in range(len(cause)):
        means[i], hoped = _with_payback(outlook, i, idle[i], traffic, awaited[i])
        if cause[i] >= 0:
            c = cause[i]
            strikes, hoped_strikes = _with_payback(outlook, c, waited[c], traffic, awaited[i])
            means[i] += (1 - means[i]) * exposure[i] * strikes
            hoped += (1 - hoped) * exposure[i] * hoped_strikes
        out[i] = means[i] - hoped - (_spent(outlook, i, awaited[i]) if awaited[i] else 0.0)
