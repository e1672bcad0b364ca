"""`evaluate`, and its result."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowloss.actions.base import Actions, as_actions
from lowloss.base.checks import Key, Option, listed, whole
from lowloss.base.errors import LowlossError
from lowloss.base.text import counted, decimals, fixed
from lowloss.baselines import Fixed, Uniform
from lowloss.offline import estimators
from lowloss.offline.estimators import effective_size, estimate, imbalance, unseen
from lowloss.offline.files import from_file
from lowloss.offline.logbook import Logbook
from lowloss.offline.maturity import matured
from lowloss.offline.stores import from_store, is_store
from lowloss.offline.targets import fallbacks, target_of
from lowloss.offline.weighing import Weighing, weigh
from lowloss.policies.base import Policy, as_policy
from lowloss.priors.base import Prior, as_prior
from lowloss.readers.frame import flag

_METHODS = {
    "doubly_robust": "Doubly robust",
    "self_normalized": "Self-normalised",
    "inverse_propensity": "Inverse propensity",
}
_READING = [
    name
    for name, parameter in inspect.signature(from_file).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
]
# Below this effective sample size, a note says that the log holds little.
_THIN = 100
# A smaller share of the play changes no printed figure.
_VISIBLE = 1e-6
# Logged probabilities that are merely rounded may move the mean weight this far.
_ROUNDED = 0.01


@dataclass(frozen=True)
class Estimate:
    """A mean outcome for each decision, with the ends of its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Evaluation:
    """What a policy would have got in a decision, summed over its options, in the log's units."""

    doubly_robust: Estimate  # usually the sharpest
    self_normalized: Estimate
    inverse_propensity: Estimate
    effective_sample_size: float
    decisions: int
    logged: float  # what the log's own decisions got
    unsupported: float  # the share of the policy's play on which the log is silent
    notes: tuple[str, ...]

    def __str__(self) -> str:
        best = self.doubly_robust
        places = max(decimals(best.high - best.low) - 1, 0)
        lines = [
            f"{label:<20}{fixed(found.value, places)}  "
            f"(95% interval {fixed(found.low, places)} to {fixed(found.high, places)})"
            for name, label in _METHODS.items()
            for found in [getattr(self, name)]
        ]
        size = f"{self.effective_sample_size:,.0f} of {counted(self.decisions, 'decision')}"
        lines += [f"{'The log itself':<20}{fixed(self.logged, places)}"]
        return "\n".join([*lines, f"{'Effective sample':<20}{size}", *self.notes])


def evaluate(
    log: Any,
    policy: Policy | Mapping[Key, float] | None = None,
    *,
    actions: Actions | None = None,
    prior: Prior | None = None,
    last: int | None = None,
    seed: int | None = 0,
    progress: Callable[[int, int], object] | None = None,
    **reading: Any,
) -> Evaluation:
    """Estimate how `policy` would have done in the decisions of a log, or say why it cannot.

    Args:
        log: A store, or any file or frame that `read_table` takes, with a row for each chosen
            option, its outcome and its probability.
        policy: A policy, or each option's fixed chance to be played. By default, uniform choice.
            One that learns is shown the log's outcomes, not those that it would have gathered.
        actions: What it may choose from. By default the store's, or any m of the log's options.
        prior: What it believes at first. By default the store's first prior, or a broad one.
        last: Use only so many of the latest entries.
        seed: For a policy whose probabilities come from a pool of draws.
        progress: Called with the entries done, and their number.
        **reading: For a file, `probability_column` and these arguments of `read_table`: `range`,
            `rewards`, `where`, `failure`, `time_column`, `option_column`, `outcome_column`,
            `ignore`, `context`, `date_order`, `decimal`, `encoding`, `sheet`, `format`, `pattern`.

    Notes:
        Fixed chances sum to the action's size. In any m of d, the chance of an option not on offer
        goes to the policy's other options, and then to the rest. A policy that learns sees each
        outcome no sooner than it was reported. Baselines that must learn in turn are refused.

        Rounds from `record`, cancelled or pinned decisions and sticky repeats are not weighed, but
        their outcomes still inform guesses and policies that learn. Where the log is silent,
        because an option had no chance or its outcome never came, the value uses a guess and the
        interval allows for any loss. If the latest outcomes are still coming in, the log is cut
        where that gives the narrowest interval.

        A table's rows are joined into actions by a column `decision`. Otherwise the round joins
        them, if all rounds hold the same number of distinct options or actions hold several. A log
        with a `chosen` column must have a row for every option of every decision, and may hold
        100,000,000 of those, as may a store. An export is judged by its `loss` column, or by
        `outcome` if you pass `range` or `rewards`.

        A log of the chosen options alone is assumed to have given each a chance throughout. A
        probability of 1, or a gap far longer than the weights explain, counts as `unsupported`.
        Weights that clearly sum to too much get a note. Starvation that is both brief and scattered
        passes these checks, and then the intervals can be too narrow.
    """
    policy = Uniform() if policy is None else policy
    policy = policy if isinstance(policy, Mapping) else as_policy(policy)
    actions = None if actions is None else as_actions(actions)
    prior = None if prior is None else as_prior(prior)
    book = read_log(log, None if actions is None else actions._largest, last, reading)
    return judge(book, policy, actions, prior, seed, progress, book.notes)


def read_log(log: Any, most: int | None, last: int | None, reading: dict[str, Any]) -> Logbook:
    """A store or a file, whose actions hold at most `most` options if that is known."""
    last = None if last is None else whole("last", last, 1)
    if unknown := [name for name in reading if name not in _READING]:
        raise LowlossError(
            f"a log is read without {flag(unknown[0])}. It takes {listed(_READING, len(_READING))}."
        )
    if not is_store(log):
        book = from_file(log, most, last, **reading)
    elif reading:
        raise LowlossError(f"a store knows its own form, so leave out {flag(next(iter(reading)))}.")
    else:
        book = from_store(log, last)
    return matured(book)


def judge(
    book: Logbook,
    policy: Policy | Mapping[Option, float],
    actions: Actions | None,
    prior: Prior | None,
    seed: int | None,
    progress: Callable[[int, int], object] | None,
    notes: list[str],
) -> Evaluation:
    named = policy.options if isinstance(policy, Fixed) else ()
    book = book.spelled_as(policy if isinstance(policy, Mapping) else named)
    book = book.spelled_as(() if actions is None else actions.options)
    log = weigh(book, target_of(book, policy, actions, prior, seed), progress)
    notes = [*notes, *fallbacks(book, policy)]
    n, units = len(log.covered), book.units

    def in_units(method: estimators.Method) -> Estimate:
        totals = estimate(log, method)
        value, *ends = (units.from_loss(total, log.size) / n for total in totals)
        return Estimate(value, min(ends), max(ends))

    silent = float(log.mass[-1] + (0 if log.whole_law else unseen(log).mass)) / log.size
    own = units.from_loss(float(np.nanmean(log.loss))) * len(log.loss) / n
    return Evaluation(
        doubly_robust=in_units(estimators.doubly_robust),
        self_normalized=in_units(estimators.self_normalized),
        inverse_propensity=in_units(estimators.inverse_propensity),
        effective_sample_size=effective_size(log),
        decisions=n,
        logged=own,
        unsupported=silent,
        notes=(*notes, *_cautions(log, silent)),
    )


def _cautions(log: Weighing, silent: float) -> list[str]:
    notes = []
    if silent >= _VISIBLE:
        why = (
            "had no chance in the log, or was missing from its pools of draws"
            if log.whole_law
            else "had little or no chance in the log, to judge by its weights"
        )
        notes.append(
            f"{100 * silent:.3g}% of this policy's play {why}. The intervals allow anything there."
        )
    if unreported := int((np.isnan(log.loss) & (log.weight > 0)).sum()):
        notes.append(f"The intervals allow anything for {counted(unreported, 'missing outcome')}.")
    # Calling a log false takes more than a 95% test, which one true log in 40 would fail.
    if (excess := imbalance(log, strictness=2) / log.covered.sum()) >= _ROUNDED:
        notes.append(
            f"The weights average {1 + excess:,.2f} and not 1, which is unlikely "
            "if the logged probabilities are true."
        )
    if effective_size(log) < _THIN:
        notes.append("Few decisions bear on this policy, so trust the interval and not the value.")
    return notes
