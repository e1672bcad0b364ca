"""The one way from a request to a choice.

    gates -> forecast -> costs -> explorer -> minimise -> shares -> log

Gates take options off the offer, and costs count against them before the draw. Shares bend the
law, and the action is drawn from the bent one. So the probabilities in the log are always true.
"""

import hashlib
import math
from collections.abc import Iterable, Mapping

import numpy as np

from lowloss.actions.choose import Choose
from lowloss.agent.choice.gates import Gates
from lowloss.agent.choice.pool import Pool
from lowloss.agent.choice.shares import Shares, systematic
from lowloss.agent.evidence.evidence import Evidence
from lowloss.agent.ledger.ledger import Ledger
from lowloss.agent.load.load import Load
from lowloss.base.arrays import Floats, Mask
from lowloss.base.checks import Option
from lowloss.base.errors import LowlossError
from lowloss.engine.contexts import Contexts
from lowloss.policies.base import new_law
from lowloss.policies.explorer import Score
from lowloss.store.events import Decided, Outcomes
from lowloss.store.laws import law_packer, unpack_law


class Pipeline:
    """It serves one learner under one set of settings. A change to the agent makes another."""

    def __init__(self, ledger: Ledger, contexts: Contexts, evidence: Evidence, load: Load) -> None:
        self._ledger, self._contexts, self._evidence, self._load = ledger, contexts, evidence, load
        self._learner = learner = contexts.learner
        settings, options, actions = ledger.settings, learner.options, learner.setting.actions
        self.gates = Gates(ledger, learner)
        self.prices = np.array([settings.costs.get(o, 0) / settings.units.span for o in options])
        self._charges: Mapping[Option, float] = {}
        self._charged = self.prices  # with those charges
        shared = any(settings.limits[o]._has_shares for o in options if o in settings.limits)
        self._shares = Shares(settings.limits, options, actions._any_m) if shared else None
        self._explores, self._weighs = evidence.active, settings.probabilities
        bent = shared or load.weighing is not None  # anew for each request
        self._follows_load = evidence.active or load.weighing is not None
        self._poolable = self._weighs and actions._largest == 1 and not (learner.stateful or bent)
        # Whether a choice among all the options can fail.
        plain = learner.savable and isinstance(actions, Choose) and not ledger.retired
        self._may_fail = shared or not plain
        law = learner.law if self._weighs else new_law(len(options))
        self._packed_law = law_packer(law.chances, law.rare, learner.offer)
        self.pool: Pool | None = None  # whoever teaches the learner drops it

    def decide(
        self,
        decision: Decided,
        offer: Mask,
        time: int,
        stream: int,
        may_pool: bool,
        familiar: Iterable[tuple[Option, ...]] | None = None,
    ) -> dict[Option, float] | None:
        """Fill in `decision`, made at `time` by the agent's clock. Returns its probabilities.

        The first of a sticky user's `familiar` actions that the gates allow is taken with no draw.
        """
        learner, pool, self.pool = self._learner, self.pool, None
        offer = self.gates.allowed(offer, time, decision)
        if familiar and not decision.pinned:
            allowed = (a for a in familiar if all(offer[learner.index[option]] for option in a))
            if action := next(allowed, None):
                decision.chosen, decision.repeat, may_pool, self.pool = action, True, False, pool
        plain = may_pool and decision.context is None and not decision.pinned
        pool = pool if plain and pool is not None and pool.serves(offer, time) else None
        troubled = self._evidence.present(time) if self._explores else {}
        varies = self._follows_load or decision.costs
        costs = self._costs(offer, time, decision) if varies else self.prices
        if pool is not None and costs is pool.costs and not troubled:
            self.pool, decision.chosen = pool, (pool.draw(_uniform(stream, decision)),)
            decision.among, decision.pool, decision.law = learner.options, pool.draws, pool.packed
            decision.down = learner.forecaster.seeming_down() if self._explores else ()
            return pool.chances.copy()

        self._contexts.present(decision.context, decision.round, costs)
        decision.chosen = self._choose(decision, offer, time, stream)

        decision.among = learner.options
        if self._explores and not (decision.pinned or decision.repeat):
            decision.down = learner.forecaster.seeming_down()
        if troubled:
            decision.overdue = tuple(option for option, found in troubled.items() if found.shown)
        if not self._weighs:
            if offer is not self.gates.active or self._ledger.retired:
                decision.law = self._packed_law()
            return None
        decision.pool, decision.law = draws, law = int(learner.law.pool[0]), self._packed_law()
        chances = dict(zip(learner.options, learner.law.chances.tolist(), strict=True))
        if plain and self._poolable and decision.chosen and not troubled:
            self.pool = Pool.of(offer, costs, time, draws, law, chances.copy())
        return chances

    def spend_pool(self) -> None:
        """Draw no more from the pool. Its ranking still serves the decisions that it has made."""
        if self.pool is not None:
            self.pool.used = self.pool.draws

    def chances(self, decision: Decided, offer: Mask, time: int, stream: int) -> Floats:
        """Each option's chance to be in `decision`, from more draws. Nothing changes."""
        offer = self.gates.allowed(offer, time, decision)
        self._present(decision, offer, time)

        def policy(among: Mask, attempt: int) -> Floats:
            return self._learner.chances(stream, decision.number, decision.round, among)

        if decision.pinned:
            return offer.astype(np.float64)
        return self._shares.bend(policy, offer, decision) if self._shares else policy(offer, 0)

    def scores(
        self, decision: Decided, offer: Mask, time: int, without: list[Option]
    ) -> dict[Option, Score]:
        """As `Learner.scores`, for `decision`. Nothing changes."""
        self._present(decision, offer, time)
        self._evidence.overlook(without)
        return self._learner.scores(decision.round, without)

    def probes(self, decision: Decided, offer: Mask, time: int, count: int) -> tuple[Option, ...]:
        """The options on offer that are most worth a free look before `decision`."""
        learner = self._learner
        if not learner.forecaster.active:
            raise LowlossError(
                f"probes are chosen by the default model, which {learner.policy!r} lacks here."
            )
        self._evidence.present(time)
        costs = self._costs(offer, time, decision)
        return learner.forecaster.probe(decision.round, offer, count, costs)

    def repeat(self, decision: Decided, stream: int) -> None:
        """Have a policy with a state of its own make a decision that it has not yet made."""
        learner = self._learner
        learner.restrict(offer := unpack_law(decision.law, len(learner.options))[2])
        if not (decision.pinned or decision.repeat):
            costs = self._priced(decision.costs)
            if (weighing := self._load.weighing) is not None:
                failing = self._contexts.expected(decision.context, decision.round)
                costs = weighing.costs(decision, offer, failing, {}, ())
            self._contexts.present(decision.context, decision.round, costs)
            learner.choose(stream, decision.number, decision.round)

    def ranked(self, options: Iterable[Option], decision: Decided, round: int) -> list[Option]:
        """Those of `options` that are in the action set, by their expected loss plus cost."""
        index, units = self._learner.index, self._ledger.settings.units
        expected = self._contexts.expected(decision.context, round)
        if (weighing := self._load.weighing) is None:
            costs = self._charged_for(decision.costs)
        else:
            others = self.gates.active & ~self._learner.mask(index.keys() & decision.chosen)
            costs = weighing.costs(decision, others, expected, self._charges, ())

        def loss(option: Option) -> float:
            tally = self._ledger.totals.tallies[option]
            if math.isnan(mean := expected[index[option]]):
                # A policy with no posterior is ranked by what was reported.
                mean = (
                    units.to_loss(tally.total / tally.observations) if tally.observations else 0.5
                )
            return float(mean + costs[index[option]])

        return sorted((option for option in options if option in index), key=loss)

    def _present(self, decision: Decided, offer: Mask, time: int) -> None:
        self._evidence.present(time)
        self._contexts.present(decision.context, decision.round, self._costs(offer, time, decision))

    def _costs(self, offer: Mask, time: int, decision: Decided) -> Floats:
        """Prices, and what their load counts against each option, in losses."""
        charges, trickled = self._load.charges(time, decision)
        if (weighing := self._load.weighing) is not None:
            self._charges = charges
            failing = self._contexts.expected(decision.context, decision.round)
            return weighing.costs(decision, offer, failing, charges, trickled)
        for option, loss in trickled.items():
            charges[option] = charges.get(option, 0.0) - loss
        if charges != self._charges:
            added = [charges.get(option, 0.0) for option in self._learner.options]
            self._charges, self._charged = charges, self.prices + added
        return self._charged_for(decision.costs) if decision.costs else self._charged

    def _priced(self, costs: Outcomes) -> Floats:
        """The prices, with a request's own in place of the usual ones."""
        prices, index = self.prices.copy(), self._learner.index
        for option, cost in costs:
            if option in index:
                prices[index[option]] = cost / self._ledger.settings.units.span
        return prices

    def _charged_for(self, costs: Outcomes) -> Floats:
        charged: Floats = self._charged - self.prices + self._priced(costs)
        return charged

    def _choose(self, decision: Decided, offer: Mask, time: int, stream: int) -> tuple[Option, ...]:
        """The action. Its law and its offer are left in the learner."""
        learner = self._learner
        if undoable := learner.stateful and (self._may_fail or offer is not self.gates.active):
            learner.mark()
            earlier = learner.offer.copy()
        learner.restrict(offer)
        if decision.pinned or decision.repeat:
            law, action = learner.law, decision.chosen or self._ledger.controls.pinned(time)
            law.chances[:], law.rare[:], law.pool[0] = learner.mask(action), False, 0
            return action
        try:
            if self._shares is None:
                return learner.choose(stream, decision.number, decision.round)
            return self._choose_within(self._shares, decision, offer, stream)
        except LowlossError:
            if undoable:
                # Such a policy is shown the latest offer when it learns, in every worker alike.
                learner.undo()
                learner.restrict(earlier)
            raise

    def _choose_within(
        self, shares: Shares, decision: Decided, offer: Mask, stream: int
    ) -> tuple[Option, ...]:
        learner, law = self._learner, self._learner.law

        def policy(among: Mask, attempt: int) -> Floats:
            own = learner.weigh(stream, attempt, decision.number, decision.round, among)
            if attempt == 0:
                law.rare[:], law.pool[:] = own.rare, own.pool
            return own.chances

        law.chances[:] = shares.bend(policy, offer, decision)
        law.rare[law.chances > 0] = False
        places = systematic(law.chances, _uniform(stream, decision))
        return tuple([learner.options[i] for i in places])


def _uniform(stream: int, decision: Decided) -> float:
    """A number in [0, 1) that belongs to this decision."""
    seed = f"{stream} {decision.number}".encode()
    return int.from_bytes(hashlib.blake2b(seed, digest_size=6).digest(), "big") / 2**48
