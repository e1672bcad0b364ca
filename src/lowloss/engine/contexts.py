"""Playing a learner on requests that have features: what `Agent`, `replay` and `evaluate` share."""

from collections.abc import Mapping

import numpy as np

from lowloss.base.arrays import Floats
from lowloss.base.checks import Option
from lowloss.context.features import Context, Features
from lowloss.context.model import ContextModel, check_size
from lowloss.context.prior import refusal
from lowloss.engine.learner import Learner
from lowloss.models.forecast import SEEMS_DOWN, SHIFT
from lowloss.policies.base import Policy
from lowloss.priors.base import OUTLOOK, Prior


def is_corrected(prior: Prior | None, policy: Policy) -> bool:
    """Whether context corrects what `policy` believes under `prior`."""
    return prior is not None and prior._takes_context and policy._target == OUTLOOK


def uses_context(prior: Prior | None, policy: Policy) -> bool:
    return policy._reads_context or is_corrected(prior, policy)


def check_takes_context(prior: Prior | None, policy: Policy) -> None:
    """A policy with no prior may ignore context, as a logging policy does. A belief may not."""
    if prior is not None and not uses_context(prior, policy):
        raise refusal(policy if prior._takes_context else prior)


class Contexts:
    """The features seen so far, and what was learned from them. It outlasts any one learner.

    A choice follows `present`. An empty context is as none.
    """

    def __init__(self, learner: Learner, features: Features | None = None) -> None:
        self.features = features or Features()
        self.model: ContextModel | None = None
        self.attach(learner)
        if self.features.declared and self._corrects:
            ContextModel(learner.options[:1])  # which compiles now, and not at the first context

    def attach(self, learner: Learner, model: ContextModel | None = None) -> None:
        """Go on with `learner`, and with `model` if one is given."""
        self.learner, self.model = learner, model or self.model
        if model is not None:
            self.features.kinds |= model.layout.kinds()
        if self.model is not None and self.model.options != learner.options:
            self.model = self.model.over(learner.options)
        if self.model is not None:
            self.model.extend(self.features.kinds)
        self._corrects = is_corrected(learner.setting.prior, learner.policy)
        self._corrected, d = True, len(learner.options)  # whether `particulars` may be filled
        self._free, self._seen, self._losses = np.zeros(d), np.zeros(d, np.int64), np.zeros(d)
        # The request that the model's forecast is for, and the `_moment` at which it was made.
        self._forecast: tuple[Context | None, object] = None, 0

    def checked(self, context: object) -> Context | None:
        """A user's context as plain data, or an error. Nothing changes."""
        if context is None or (isinstance(context, (dict, Mapping)) and not context):
            return None
        if not self._corrects:
            check_takes_context(self.learner.setting.prior, self.learner.policy)
        elif self.model is None:
            check_size(len(self.learner.options))
        return self.features.checked(context) or None

    def present(self, context: Context | None, round: int, costs: Floats | None = None) -> None:
        """Make the learner's next choices those for this request, with `costs` against them."""
        learner, costs = self.learner, self._free if costs is None else costs
        corrected = False
        if learner.request is not None:
            learner.request.features = context
        elif context is not None and self._corrects and self.model is not None:
            self._forecast_for(self.model, context, round, learner.forecaster.evidence)
            corrected = True
        if self._corrected and not corrected:
            learner.forecaster.particulars[:] = 0
        self._corrected = corrected
        learner.set_brief(corrected)
        learner.charge(costs)

    def expected(self, context: Context | None, round: int) -> Floats:
        """Each option's expected loss on this request."""
        if context is None or not self._corrects or self.model is None:
            return self.learner.expected(round)
        self._forecast_for(self.model, context, round, self.model.evidence)
        return self.learner.forecaster.forecast(round, self.model.evidence[SHIFT:SEEMS_DOWN]).mean

    def deciding_features(self, context: Context, round: int) -> list[str]:
        """Up to three features whose absence would most change the gaps between the options."""
        whole = self.expected(context, round)
        moves = {
            name: np.ptp(
                whole - self.expected({n: context[n] for n in context if n != name}, round)
            )
            for name in context
        }
        least = max(np.ptp(whole) / 10, 1e-6)
        return [name for name in sorted(moves, key=lambda n: -moves[n])[:3] if moves[name] > least]

    def learn(
        self,
        context: Context | None,
        round: int,
        number: int,
        chosen: tuple[Option, ...],
        outcomes: Mapping[Option, float],
        counts: Mapping[Option, int] | None = None,
        lacking: int = 0,
    ) -> bool:
        """`Learner.learn`. The learner is not told of failures that were one segment's alone."""
        learner = self.learner
        if context is not None:
            if self._corrects:
                outcomes = self._correct(context, round, number, outcomes)
            self.features.count(context)
            if self.model is not None and len(self.features.kinds) > len(self.model.layout.places):
                self.model.extend(self.features.kinds)
        self._forecast = None, 0
        if learner.request is not None:
            learner.request.features = context
        return learner.learn(round, number, chosen, outcomes, counts, lacking)

    def copy_of_model(self) -> ContextModel | None:
        return None if self.model is None else self.model.over(self.model.options)

    def _correct(
        self, context: Context, round: int, number: int, outcomes: Mapping[Option, float]
    ) -> Mapping[Option, float]:
        """Teach the model of context. Returns the outcomes that are the learner's to know."""
        learner, index = self.learner, self.learner.index
        if (model := self.model) is None:
            model = self.model = ContextModel(learner.options)
            model.extend(self.features.kinds)
        if self._forecast[0] is not context or self._forecast[1] != self._moment(round):
            self._forecast_for(model, context, round, model.evidence)
        # Sorted, so that the order in which a report lists its options is of no account.
        known = sorted([index[option] for option in outcomes if option in index])
        for k, i in enumerate(known):
            self._seen[k], self._losses[k] = i, learner.to_loss(outcomes[learner.options[i]])
        if not model.learn(context, number, self._seen[: len(known)], self._losses[: len(known)]):
            return outcomes
        local = {learner.options[i] for k, i in enumerate(known) if model.state.work.local[k]}
        return {option: x for option, x in outcomes.items() if option not in local}

    def _forecast_for(self, model: ContextModel, context: Context, round: int, out: Floats) -> None:
        self.learner.forecaster.write(round, model.state.base)
        model.forecast(context, out)
        self._forecast = context, self._moment(round)

    def _moment(self, round: int) -> tuple[int, int]:
        """What the base belief's forecast depends on. Reports with no context change it too."""
        assert self.learner.timeline is not None
        return round - self.learner.start, self.learner.timeline.version
