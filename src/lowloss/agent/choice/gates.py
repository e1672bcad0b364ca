"""Gates narrow a request's offer. Each writes what it held back, and why, into the decision."""

from collections.abc import Iterable

import numpy as np

from lowloss.agent.ledger.ledger import Ledger
from lowloss.agent.ledger.limits import too_large
from lowloss.agent.ledger.quotas import TOO_LARGE
from lowloss.base.arrays import Mask
from lowloss.base.checks import Option, listed, option_places
from lowloss.base.errors import LowlossError
from lowloss.engine.learner import Learner
from lowloss.store.events import Decided


class Gates:
    """Masks follow the learner's options, and are never changed once they are made."""

    def __init__(self, ledger: Ledger, learner: Learner) -> None:
        self._ledger, self._learner = ledger, learner
        self.active: Mask = ~learner.mask(ledger.retired)
        limits = ledger.settings.limits
        self._limits = {option: limits[option] for option in learner.options if option in limits}
        self._sized = [option for option, limit in self._limits.items() if limit.units_per_minute]

    def offered(self, available: Iterable[Option] | None) -> Mask:
        """The options that the caller offers, less the retired ones."""
        if available is None:
            return self.active
        index, tallies = self._learner.index, self._ledger.totals.tallies
        if len(tallies) > len(index) and isinstance(available, Iterable):
            available = self._in_action_set(available)
        offer = np.zeros(len(index), np.bool_)
        offer[option_places(available, index, "available")] = True
        offer &= self.active
        return offer

    def lacking(self, offer: Mask) -> int:
        """How many options that are not retired an offer lacks."""
        return len(offer) - len(self._ledger.retired) - int(np.count_nonzero(offer))

    def allowed(self, offer: Mask, time: int, decision: Decided) -> Mask:
        """What drains, a pin, limits and quotas leave of `offer`."""
        controls, quotas = self._ledger.controls, self._ledger.quotas
        if controls.drains:
            offer = self._undrained(offer, time, decision)
        if controls.pin is None and not (self._limits or quotas.pauses):
            return offer
        learner, pin = self._learner, controls.pinned(time)
        allowed = self._large_enough(offer, decision) if self._sized else offer
        full = self._full(allowed, time, decision)
        if pin and all(allowed[learner.index[option]] for option in pin):
            allowed, decision.pinned = learner.mask(pin), True
        else:
            allowed = self._within_limits(allowed, full) if full else allowed
        if allowed is not offer:
            decision.overflow = any(allowed[learner.index[option]] for option in full)
            decision.held = tuple([learner.options[i] for i in np.flatnonzero(offer & ~allowed)])
        return allowed

    def _in_action_set(self, available: Iterable[Option]) -> Iterable[Option]:
        """A caller may still offer an option that has left the action set."""
        if isinstance(available, str | bytes):
            return available
        index, tallies = self._learner.index, self._ledger.totals.tallies
        return [o for o in available if not isinstance(o, Option) or o in index or o not in tallies]

    def _undrained(self, offer: Mask, time: int, decision: Decided) -> Mask:
        learner, drained = self._learner, self._ledger.controls.drained(time)
        decision.drained = tuple(
            o for o in drained if o in learner.index and offer[learner.index[o]]
        )
        if decision.drained:
            offer = offer & ~learner.mask(decision.drained)
            if learner.cheapest(offer) is None:
                raise LowlossError(
                    f"no action is available while {listed(decision.drained)} is drained. "
                    "release() ends that."
                )
        return offer

    def _large_enough(self, offer: Mask, decision: Decided) -> Mask:
        """`offer` less the options whose whole quota is smaller than the request."""
        learner, limits, units = self._learner, self._limits, decision.units
        small = [o for o in self._sized if not limits[o]._fits(units) and offer[learner.index[o]]]
        if small:
            decision.limited += tuple((option, TOO_LARGE) for option in small)
            offer = offer & ~learner.mask(small)
            if learner.cheapest(offer) is None:
                raise too_large(units, {option: limits[option] for option in small})
        return offer

    def _full(self, offer: Mask, time: int, decision: Decided) -> dict[Option, float]:
        """The options on offer that one more decision would take past a limit, and by how much.

        That is the share by which a cap would be passed, or the seconds until there is room.
        """
        quotas, tallies, index = (
            self._ledger.quotas,
            self._ledger.totals.tallies,
            self._learner.index,
        )
        paused = dict.fromkeys(option for option in quotas.pauses if option in index)
        full = {}
        for option, limit in (paused | self._limits if paused else self._limits).items():
            excess = quotas.wait(option, limit, decision.units, time)
            if limit is not None and limit.in_flight is not None:
                excess = max(
                    excess, ((tallies[option].open + 1) / limit.in_flight - 1, "in_flight")
                )
            if excess[0] > 0 and offer[index[option]]:
                full[option] = excess
        decision.limited += tuple([(option, reason) for option, (_, reason) in full.items()])
        return {option: amount for option, (amount, _) in full.items()}

    def _within_limits(self, offer: Mask, full: dict[Option, float]) -> Mask:
        """`offer` less the `full` options; or, if that leaves no action, as few as will do."""
        learner = self._learner
        allowed = offer & ~learner.mask(full)
        if learner.cheapest(allowed) is None:
            costs, worst = np.zeros(len(offer)), max(full.values()) * (len(full) + 1)
            costs[[learner.index[option] for option in full]] = [
                1 + x / worst for x in full.values()
            ]
            if (action := learner.cheapest(offer, costs)) is None:
                return offer
            allowed[action] = True
        return allowed
