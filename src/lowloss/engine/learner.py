"""The game step, addressed by option names and open to late reports."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowloss.base.arrays import Floats, Ints, Mask, constant
from lowloss.base.checks import MAX_ROUNDS, Option, positions
from lowloss.base.errors import LowlossError
from lowloss.base.units import Units
from lowloss.compiled.jit import State, bind, bind_to
from lowloss.compiled.memory import pack
from lowloss.compiled.random import new_rng
from lowloss.engine.forecaster import Forecaster
from lowloss.engine.player import Player, allow_undo, new_player, no_choice
from lowloss.engine.timeline import Timeline
from lowloss.policies.base import (
    AWAITED,
    LATEST,
    Law,
    Policy,
    Request,
    Setting,
    is_stateless,
    new_law,
)
from lowloss.policies.explorer import Explorer, Score, latest_score
from lowloss.priors.base import NoBelief, expected_in

# `chances` averages pools until it has this many draws, or this many pools.
_DRAWS, _POOLS = 2048, 16


class Learner:
    """A player whose prior has its round 0 in the agent's round `start`."""

    def __init__(self, policy: Policy, setting: Setting, units: Units, start: int = 0) -> None:
        if setting.prior is not None:
            setting = replace(setting, prior=setting.prior._without_context)
        self.run = 0  # which of a replay's runs it plays
        self.policy, self.setting, self.units, self.start = policy, setting, units, start
        self.options = setting.actions.options
        self.index, d = positions(self.options), len(self.options)
        player: State = new_player(policy, setting)
        allow_undo(player)
        # Whether choosing or learning changes the policy's own state.
        self.stateful = not is_stateless(player.policy)
        posterior, self._belief = pack(player.posterior)
        player, self._rest = pack(player._replace(posterior=NoBelief(np.nan)))
        # It is for one decision, so it lies outside what is saved and undone.
        evidence = np.zeros(player.evidence.shape)
        self._player = player._replace(posterior=posterior, evidence=evidence)
        self.posterior: State = posterior
        self.forecaster = Forecaster(self._player, self.options, self._refresh)
        orderless = setting.prior is None or setting.prior._orderless
        self.timeline = None if orderless else Timeline(posterior)
        # With a timeline, the player's posterior is a copy to sample from, and learns nothing.
        pupil = self._player if orderless else player
        self._backup = self._belief.copy(), self._rest.copy()
        # The timeline's version and the round, while the copy is as `_refresh` left it.
        self._advanced: tuple[int, int] | None = None

        self._offer = np.ones(d, np.bool_)
        self.offer = self._offer.view()  # what the next step may choose from
        self.offer.flags.writeable = False
        self.law = new_law(d)
        self._offsets = player.offsets  # see `Turn`
        # The arrays that the offer and the offsets were last copied from.
        self._restricted: Mask | None = None
        self._charged: Floats | None = None
        self.request: Request | None = player.context if policy._reads_context else None
        self._expect = bind_to(expected_in, posterior, 0, self._offsets)
        # Single cells are read and written faster through these than through NumPy.
        self._seen, self._losses = player.seen.data, player.losses.data
        self._tries, self._report = player.tries.data, self._first(1)
        self._counted = False  # whether the player's `counts` may differ from 1
        self.to_loss: Callable[[float], float] = float if units == Units() else units.to_loss
        self._weigh = self._weigh_fully = self._weigher(self._player)
        if not setting.weighs:
            self._choose = bind_to(Player.choose, self._player, 0, 0, 0, 0, self.offer)
        self._observe: Callable[..., bool] = bind_to(Player.observe, pupil, 0, self.offer, 0, 0)
        self._compile_the_rest()

    def _compile_the_rest(self) -> None:
        """Get the code of the rarer calls now, so that none waits for the compiler in traffic."""
        posterior, actions, d = self._player.posterior, self._player.actions, len(self.options)
        bind(type(posterior).advance, posterior, 0)
        bind(type(posterior).expected, posterior, np.zeros(d))
        bind(type(actions).minimize, actions, np.zeros(d), self.offer, new_rng(), self._player.seen)

    @property
    def savable(self) -> bool:
        """Whether `save` holds all that was learned. It cannot hold a user's own objects."""
        prior = self.setting.prior
        return not (self.policy._holds_objects or (prior is not None and prior._holds_objects))

    @property
    def tries(self) -> Ints:
        """As in `Turn`."""
        tries: Ints = self._player.tries
        return tries

    def restrict(self, available: Mask) -> None:
        """Let the next step choose from `available`, which must not change afterwards."""
        if available is not self._restricted:
            self._offer[:] = self._restricted = available

    def charge(self, costs: Floats) -> None:
        """Likewise, count `costs` against the options."""
        if costs is not self._charged:
            self._offsets[:] = self._charged = costs

    def set_brief(self, brief: bool) -> None:
        """Whether the next laws are as `Setting.brief` says. No choice depends on it."""
        self._weigh = self._weigh_briefly if brief else self._weigh_fully

    def choose(self, key: int, number: int, round: int) -> tuple[Option, ...]:
        """Make decision `number`, and fill `law` if the setting weighs."""
        since = round - self.start
        if self.timeline is not None and self._advanced != (self.timeline.version, since):
            self._belief[:] = self.timeline.memory
        self._advanced = None
        if self.setting.weighs:
            size = self._weigh(key, self.run, number, since, self.offer, self.law)
        else:
            size = self._choose(key, self.run, number, since, self.offer)
        if size == 1:
            return (self.options[self._seen[0]],)
        if size < 0:
            raise no_choice(size, self.setting, round, self.offer)
        return tuple(map(self.options.__getitem__, self._seen[:size]))

    def note(self, number: int, chosen: tuple[Option, ...]) -> int:
        """Note that decision `number` chose these options. Returns the longest that one waited."""
        tries, longest = self._tries, 0
        for option in chosen:
            i = self.index[option]
            latest, tries[LATEST, i] = tries[LATEST, i], number + 1
            if (waited := number - latest if latest else MAX_ROUNDS) > longest:
                longest = waited
            tries[AWAITED, i] += 1
        tries[LATEST, -1] = number + 1
        return longest

    def unnote(self, option: Option, untried: bool) -> None:
        """Note that a try of `option` will bring no outcome. If `untried`, it had no other."""
        if (i := self.index.get(option)) is not None:
            self._tries[AWAITED, i] = max(self._tries[AWAITED, i] - 1, 0)
            if untried:
                self._tries[LATEST, i] = 0

    def learn(
        self,
        round: int,
        number: int,
        chosen: tuple[Option, ...],
        outcomes: Mapping[Option, float],
        counts: Mapping[Option, int] | None = None,
        lacking: int = 0,
    ) -> bool:
        """Learn some outcomes of a decision; if they are impossible, learn nothing and say so.

        `counts` names the options whose outcome is the mean of several, with their number. The
        caller's offer was `lacking` so many options.
        """
        index, count = self.index, 0
        for option in chosen:
            if option in outcomes and option in index:
                self._seen[count] = index[option]
                self._losses[count] = self.to_loss(outcomes[option])
                count += 1
        played = count
        if played < len(outcomes):
            for i in sorted(map(index.__getitem__, outcomes.keys() - chosen & index.keys())):
                self._seen[count] = i
                self._losses[count] = self.to_loss(outcomes[self.options[i]])
                count += 1
        if count == 0:
            return True
        round = round - self.start if round > self.start else 0
        if counts or self._counted:
            self._set_counts(counts or {}, count)
        if self.timeline is not None:
            if len(self._report[0]) != count:
                self._report = self._first(count)
            ranks, seen, losses, sizes = self._report
            if not played == count == len(chosen):
                ranks = self._ranks(chosen, outcomes, played, count)
            if not self.timeline.add(round, number, ranks, seen, losses, sizes, lacking):
                return False
            for k in range(count):
                self._tries[AWAITED, self._seen[k]] = 0
            if not self.stateful:
                return True
        return self._observe(round, self.offer, played, count)

    def amend(self, number: int, option: Option, loss: float | None) -> bool:
        """Correct a loss of decision `number`, or with None unlearn it, and say if it could."""
        if self.timeline is None or option not in self.index:
            return False
        return self.timeline.amend(number, self.index[option], loss)

    def mark(self) -> None:
        """Note the state that `undo` returns to, after at most one `choose`."""
        self._backup[1][:] = self._rest
        if self.timeline is None:
            self._backup[0][:] = self._belief

    def undo(self) -> None:
        self._rest[:], self._counted, self._advanced = self._backup[1], True, None
        if self.timeline is None:
            self._belief[:] = self._backup[0]

    def weigh(self, key: int, run: int, number: int, round: int, available: Mask) -> Law:
        """The law of decision `number` from one pool, which `run` picks. Nothing changes."""
        law, available = new_law(len(self.options)), constant(available, np.bool_)
        self.mark()
        if self.timeline is not None:
            self._refresh(round)
        try:
            size = self._weigh(key, run, number, round - self.start, available, law)
        finally:
            self.undo()
        if size < 0:
            raise no_choice(size, self.setting, round, available)
        return law

    def chances(self, key: int, number: int, round: int, available: Mask) -> Floats:
        """Each option's chance to be in decision `number`."""
        total, pools = np.zeros(len(self.options)), 0
        while pools < _POOLS:
            law = self.weigh(key, pools, number, round, available)
            total += law.chances
            pools += 1
            # A threshold acts on one pool, so an average would blur what it rules out.
            if not 0 < pools * law.pool[0] < _DRAWS or law.rare.any():
                break
        return total / pools

    def scores(self, round: int, without: Iterable[Option]) -> dict[Option, Score]:
        """The explorer's, if the policy has one, had a try of each of these not been sent."""
        if not isinstance(explorer := self._player.policy, Explorer):
            return {}
        self.mark()
        try:
            for option in without:
                self.unnote(option, False)
            law, offer = new_law(len(self.options)), constant(np.ones_like(self._offer), np.bool_)
            self._weigh_fully(0, 0, 0, self._refresh(round), offer, law)
            return {o: latest_score(explorer, i, self._offsets[i]) for o, i in self.index.items()}
        finally:
            self.undo()

    def expected(self, round: int) -> Floats:
        """Each option's expected loss in `round`; NaN for a policy that keeps no posterior."""
        out = np.zeros(len(self.options))
        if self.timeline is not None:
            self._expect(self._refresh(round), out)
            return out
        self.mark()
        try:
            self._expect(round - self.start, out)
        finally:
            self.undo()
        return out

    def set_back(self, round: int) -> None:
        """Go on from `round`, though later ones were learned of: their times were mistaken."""
        if self.timeline is not None:
            # What has left the window cannot be redated, so the prior's rounds shift instead.
            self.start = round - self.timeline.set_back(round - self.start)

    def check_playable(self, available: Mask) -> None:
        if self.cheapest(available) is None:
            why = self.setting.actions._why_no_action(available)
            raise LowlossError(f"that would leave no action: {why}.")

    def cheapest(self, available: Mask, costs: Floats | None = None) -> Ints | None:
        """The places of the cheapest action among `available`, or None if there is no action."""
        d = len(self.options)
        costs, action = np.zeros(d) if costs is None else costs, np.zeros(d, np.int64)
        size = self._minimize(costs, constant(available, np.bool_), new_rng(), action)
        return None if size < 0 else action[:size]

    def mask(self, options: Iterable[Option]) -> Mask:
        mask = np.zeros(len(self.options), np.bool_)
        mask[[self.index[option] for option in options]] = True
        return mask

    def save(self) -> dict[str, NDArray[Any]]:
        belief = {"belief": self._belief} if self.timeline is None else self.timeline.save()
        return {"rest": self._rest, "offer": self._offer, **belief}

    def load(self, saved: dict[str, NDArray[Any]]) -> None:
        self._rest[:], self._offer[:], self._counted = saved["rest"], saved["offer"], True
        self._advanced = self._restricted = self._charged = None
        if self.timeline is None:
            self._belief[:] = saved["belief"]
        else:
            self.timeline.load(saved)

    def _weigher(self, player: State) -> Callable[..., int]:
        return bind_to(Player.weigh, player, 0, 0, 0, 0, self.offer, self.law)

    @cached_property
    def _weigh_briefly(self) -> Callable[..., int]:
        if self.stateful:
            return self._weigh_fully
        policy, _ = pack(self.policy._start(replace(self.setting, brief=True)))
        return self._weigher(self._player._replace(policy=policy))

    @cached_property
    def _minimize(self) -> Callable[..., int]:
        actions, d = self.setting.actions._start(), len(self.options)
        examples = np.zeros(d), self.offer, new_rng(), np.zeros(d, np.int64)
        return partial(bind(type(actions).minimize, actions, *examples), actions)

    def _set_counts(self, counts: Mapping[Option, int], size: int) -> None:
        self._counted = bool(counts)
        self._player.counts[:] = 1
        self._player.counts[:size] = [counts.get(self.options[i], 1) for i in self._seen[:size]]

    def _first(self, size: int) -> tuple[Ints, Ints, Floats, Floats]:
        """The plain ranks of a report of this size, and views of its options, losses and counts."""
        player = self._player
        return np.arange(size), player.seen[:size], player.losses[:size], player.counts[:size]

    def _ranks(
        self, chosen: tuple[Option, ...], outcomes: Mapping[Option, float], played: int, size: int
    ) -> Ints:
        """The order of a report's losses among all of its decision's: the chosen ones first."""
        ranks = [k for k, o in enumerate(chosen) if o in outcomes and o in self.index]
        if played < size:
            ranks += [len(self.options) + i for i in self._seen[played:size]]
        return np.array(ranks, np.int64)

    def _refresh(self, round: int) -> int:
        """Copy the timeline's posterior. The caller advances it to the round that is returned."""
        assert self.timeline is not None
        self._belief[:], since = self.timeline.memory, round - self.start
        self._advanced = self.timeline.version, since
        return since
