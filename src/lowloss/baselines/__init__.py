"""Policies to compare with. None uses a prior, and they go wherever `Thompson` does.

A game that a policy does not support is refused before the first round. `MovingAverage` and
`DiscountedBeta` start from history, `CircuitBreaker` takes its order from it, those with context
learn from it, and the rest ignore it. The regret bounds in the docstrings assume that every option
is always on offer. Where a default rate is ours, its bound follows from the standard analysis of a
falling rate; pass `eta` for the published algorithm. `PerturbedLeader`'s bound needs an exact
minimiser for costs of either sign, which `Paths` is only without cycles.

Options that are not on offer: the policies that play the cheapest action simply do not observe
them. Those that keep weights charge an absent option their estimate of their own loss per chosen
option, so that it cannot gain a lead by staying away. `Hedge` charges whole actions so.

Probabilities are exact for the policies that keep weights, and for `FastCB`. For m > 1,
`LogBarrier` and `ComponentHedge` draw by systematic sampling: each option has exactly its chance,
but which come together depends on their order. `MovingAverage`, `CircuitBreaker`, `CombUCB1`,
`LinUCB`, `Uniform` and `Fixed` are exact for `Choose`, `Explicit` and `Groups`, and elsewhere when
they do not explore and one action is cheapest. `DiscountedBeta` is exact for one option a round.
All other cases report a pool of draws.

Those with context run in Python, and learn from every loss shown. `ridge` is the penalty on their
weights, and `width` their number of inputs. A number is standardised and takes one input, as does
each value of a category. Past `width`, they share inputs by their hashes.

`means` and `counts`, where a policy takes them, are a number, a list or a mapping by option.
"""

from lowloss.baselines.circuit_breaker import CircuitBreaker
from lowloss.baselines.comb_ucb1 import CombUCB1
from lowloss.baselines.component_hedge import ComponentHedge
from lowloss.baselines.discounted_beta import DiscountedBeta
from lowloss.baselines.exp3_ix import Exp3IX
from lowloss.baselines.exp3_set import Exp3SET
from lowloss.baselines.fast_cb import FastCB
from lowloss.baselines.fixed import Fixed
from lowloss.baselines.freezing_exp3 import FreezingExp3
from lowloss.baselines.hedge import Hedge
from lowloss.baselines.linear import LinearThompson, LinUCB
from lowloss.baselines.log_barrier import LogBarrier
from lowloss.baselines.moving_average import MovingAverage
from lowloss.baselines.perturbed_leader import PerturbedLeader
from lowloss.baselines.tsallis_inf import TsallisINF
from lowloss.baselines.uniform import Uniform

__all__ = [
    "CircuitBreaker",
    "CombUCB1",
    "ComponentHedge",
    "DiscountedBeta",
    "Exp3IX",
    "Exp3SET",
    "FastCB",
    "Fixed",
    "FreezingExp3",
    "Hedge",
    "LinUCB",
    "LinearThompson",
    "LogBarrier",
    "MovingAverage",
    "PerturbedLeader",
    "TsallisINF",
    "Uniform",
]
