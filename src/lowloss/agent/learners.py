"""An agent's first learner, the one that each change leads to, and a learner's belief as data.

No learner in use is changed here.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lowloss.actions.base import Actions
from lowloss.actions.choose import Choose
from lowloss.agent.ledger.founding import Founding
from lowloss.agent.ledger.ledger import Ledger
from lowloss.base.checks import Option
from lowloss.base.description import described, holds_code, to_data
from lowloss.base.errors import LowlossError
from lowloss.engine.learner import Learner
from lowloss.engine.timeline import Cells, new_cells
from lowloss.feedback import Feedback
from lowloss.policies.base import Policy, Setting
from lowloss.priors.base import Prior
from lowloss.store import events
from lowloss.store.events import Belief, Change, options_after


def new_learner(
    founding: Founding,
    actions: Actions | None = None,
    prior: Prior | None = None,
    policy: Policy | None = None,
) -> Learner:
    """A learner with these parts, and otherwise those that the agent was founded with."""
    settings, feedback = founding.settings, Feedback("semi-bandit")
    setting = Setting(
        *(actions or founding.actions, prior or founding.prior, feedback, settings.horizon),
        live=True,
        weighs=settings.probabilities,
    )
    return Learner(policy or founding.policy, setting, settings.units)


def learner_after(learner: Learner, change: Change, ledger: Ledger) -> Learner:
    match change:
        case events.ActionsSet() if change.actions is not None:
            return _over(learner, described("actions", change.actions))
        case events.Added() | events.Retired():
            return _among(learner, options_after(learner.options, change), ledger)
        case events.Configured() if change.policy is not None:
            return _playing(learner, described("policy", change.policy))
        case events.Refitted():
            learner = learner_with(learner, Belief(change.prior, change.round, change.window))
            for told in change.reports:
                outcomes, counts = dict(told.outcomes), dict(told.counts)
                learner.learn(told.round, told.number, (), outcomes, counts, told.lacking)
    return learner


def learner_with(old: Learner, belief: Belief, actions: Actions | None = None) -> Learner:
    prior = described("prior", belief.prior)
    setting = replace(old.setting, actions=actions or old.setting.actions, prior=prior)
    return resume(Learner(old.policy, setting, old.units), belief)


def belief_of(learner: Learner, *, whole: bool = False) -> Belief:
    """What `learner` knows. With `whole`, all of it is in the prior, and the window is empty.

    Stores keep this, so later releases must read it.
    """
    prior, options = learner.setting.prior, learner.options
    assert prior is not None
    if learner.timeline is None:
        return Belief(prior._after(learner.posterior, options), learner.start)
    posterior, round, cells = learner.timeline.rewind(whole)
    columns = cells._replace(rounds=cells.rounds - round)._asdict()
    window = {"options": options} | {name: column.tolist() for name, column in columns.items()}
    return Belief(prior._after(posterior, options), learner.start + round, window)


def why_not_describable(learner: Learner) -> str | None:
    """Why `belief_of` would not hold all that was learned, in a form that can be stored."""
    if learner.setting.horizon is not None:
        return "it has a horizon"
    if learner.setting.prior is None:
        return f"{learner.policy!r} keeps no posterior"
    if not learner.savable or holds_code(to_data(learner.setting.prior)):
        return "its belief is held by your own code"
    return None


def resume(learner: Learner, belief: Belief) -> Learner:
    """Give the rest of `belief` to a fresh learner of its prior."""
    learner.start = belief.round
    if (window := belief.window) is not None:
        assert learner.timeline is not None
        blank = new_cells(0)._asdict()
        window = {"lacking": np.zeros(len(window["seen"])), **window}  # Formats 1 and 2 had none.
        cells = Cells(**{name: np.array(window[name], blank[name].dtype) for name in blank})
        places = np.array([learner.index.get(option, -1) for option in window["options"]])
        cells = cells._replace(seen=places[cells.seen])
        learner.timeline.resume(Cells._make(column[cells.seen >= 0] for column in cells))
    return learner


def check_changeable(learner: Learner, what: str) -> Prior:
    """The prior, if the agent is one that can go on from another."""
    if learner.setting.horizon is not None:
        raise LowlossError(f"an agent with a horizon plays one fixed game, and cannot {what}.")
    if learner.setting.prior is None:
        raise LowlossError(f"{learner.policy!r} keeps no posterior, so its agent cannot {what}.")
    return learner.setting.prior


def _over(old: Learner, actions: Actions, forgotten: Collection[Option] = ()) -> Learner:
    """A learner on another action set, which knows by name all but the `forgotten` options."""
    prior = check_changeable(old, "change its action set")
    if holds_code(to_data(prior)):
        raise LowlossError(f"{prior!r} goes by the options' places, so they cannot change.")
    # Carrying the window over keeps late reports in their places. What it says of an option
    # that leaves could not be carried, so then all of it goes into the prior.
    belief = belief_of(old, whole=not old.index.keys() <= set(actions.options))
    belief.prior = belief.prior._forgetting(forgotten)
    return learner_with(old, belief, actions)


def _playing(old: Learner, policy: Policy) -> Learner:
    """A learner with the same belief, and another policy."""
    if not (old.policy._uses_prior and policy._uses_prior and old.savable):
        raise LowlossError(
            f"what {old.policy!r} has learned cannot be handed to {policy!r}. Only the "
            "policies that play from a built-in posterior can replace each other."
        )
    learner = Learner(policy, old.setting, old.units, old.start)
    learner.load(old.save() | {"rest": learner.save()["rest"]})
    return learner


def _among(old: Learner, options: tuple[Option, ...], ledger: Ledger) -> Learner:
    """The learner for a `Choose` of other options. Those that leave are forgotten.

    If one comes back, it is told the option's totals as one count.
    """
    if options is old.options:
        return old
    clock, number, tallies = ledger.clock, ledger.totals.number, ledger.totals.tallies
    learner = _over(old, Choose(options, old.setting.actions._any_m), old.index.keys() - options)
    back = [tallies[o] for o in options if o in tallies and o not in old.index]
    if seen := [tally for tally in back if tally.observations and not tally.recent]:
        means = {tally.option: tally.total / tally.observations for tally in seen}
        counts = {tally.option: tally.observations for tally in seen}
        learner.learn(clock.round_at(clock.time, number), number - 1, (), means, counts)
    return learner
