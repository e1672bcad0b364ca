"""`analyze`: a policy's regret and information, round by round."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from lowloss.actions.base import Actions, as_actions
from lowloss.base.arrays import Floats
from lowloss.base.checks import MAX_RUNS, whole
from lowloss.base.errors import LowlossError
from lowloss.compiled.random import key_of
from lowloss.engine.setup import horizon_of
from lowloss.feedback import Feedback, Graph
from lowloss.policies.base import Policy, Setting, as_policy
from lowloss.policies.thompson import Thompson
from lowloss.priors.base import OUTLOOK, Prior, as_prior
from lowloss.priors.scenarios import Scenarios
from lowloss.theory.finite import FiniteGame, cheapest, require_fixed
from lowloss.theory.potentials import coordinate_entropy, divergence_terms, entropy
from lowloss.theory.rarity import checked_threshold, without_rare
from lowloss.theory.results import Analysis, Nodes, StandardErrors, Steps
from lowloss.theory.traces import along_runs
from lowloss.theory.tree import EXACT, SAMPLED, Level, Strategy, walk

# An observation that teaches nothing moves chances only by rounding, which gains about 1e-32.
_NO_INFORMATION = 1e-24
_STEP_FIELDS = [field.name for field in fields(Steps)]


def analyze(
    actions: Actions,
    prior: Prior,
    policy: Policy | None = None,
    *,
    feedback: str | Graph = "semi-bandit",
    horizon: int | None = None,
    runs: int | None = None,
    seed: int | None = None,
) -> Analysis:
    """The expected regret of `policy` (by default `Thompson()`) under `prior`, and its ratios.

    For `Scenarios` this walks the game tree, and is exact. With `runs`, it follows that many
    sampled runs instead, and fills `stderr`.

    Notes:
        Each node on a sampled run is still exact. `runs` also serves `Bernoulli`, `Decoys` and
        `HiddenBits` with one option a round; those give `rounds` but no `nodes`.

        Tied best actions share a table's weight equally. The theorems hold under any tie rule that
        ignores the player's coins, but the figures depend on the rule. So an action set that breaks
        ties unevenly can simulate to another regret.

        The limits are 10,000 actions that can be best; 20,000 (round, revealed set) pairs; 2
        million (posterior, revealed set, table) triples; and 50 million triples × (options +
        actions). `runs` allows ten times the pairs and triples, and four times the product. Other
        priors may have 1 million rounds × options a run, and 100 million in all.
    """
    actions, prior = as_actions(actions), as_prior(prior)
    policy = Thompson() if policy is None else as_policy(policy)
    if policy._target is None:
        raise LowlossError(
            f"analyze follows a posterior, so it takes Thompson or Tracking, not {policy!r}. "
            "simulate() measures any policy."
        )
    runs = None if runs is None else whole("runs", runs, 2, MAX_RUNS)
    rounds, key = horizon_of(horizon, prior), key_of(seed)
    seen = Feedback.of(feedback, actions.options, actions._largest, rounds)
    require_fixed(seen)
    if not isinstance(prior, Scenarios):
        if runs is None or rounds is None:
            raise LowlossError(
                f"exact analysis needs Scenarios, not {prior!r}. Pass runs= and horizon= to "
                "estimate it along simulated runs."
            )
        return along_runs(Setting(actions, prior, seen, rounds, weighs=True), policy, runs, key)

    gamma = checked_threshold(policy._threshold, len(actions.options))
    tracks = policy._target == OUTLOOK
    game = FiniteGame.of(actions, prior, seen, every_action=tracks)
    strategy = _sampling(game, prior, gamma, tracks)
    if runs is None:
        # Grow the whole tree first: that is the quick part, so a refusal comes early.
        return _summarize(game, list(walk(game, strategy, EXACT)), gamma, runs)
    levels = walk(game, strategy, SAMPLED, runs, np.random.default_rng(key))
    return _summarize(game, levels, gamma, runs)


def _sampling(game: FiniteGame, prior: Scenarios, gamma: float, tracks: bool) -> Strategy:
    def strategy(round: int, posterior: csr_array, best: Floats) -> Floats:
        law = posterior @ _best_outlook(game, prior, round) if tracks else best
        return without_rare(law, game.actions, gamma) if gamma else law

    return strategy


def _best_outlook(game: FiniteGame, prior: Scenarios, round: int) -> Floats:
    """K × A: the law of the action that `Tracking` plays when it draws each table."""
    belief = prior._start(game.options, game.horizon)
    belief.advance(round)
    outlook = np.zeros((len(game.tables), len(game.options)))
    for k, row in enumerate(outlook):
        belief.atom(k, OUTLOOK, row)
    tied = cheapest(outlook @ game.actions.T)
    return np.asarray(tied / tied.sum(axis=1, keepdims=True))


def _summarize(
    game: FiniteGame, levels: Iterable[Level], gamma: float, runs: int | None
) -> Analysis:
    best = game.best()
    # Counted apart, so that a chance of exactly 0 or 1 is not blurred by rounding.
    inside, outside = best @ game.actions, best @ ~game.actions
    measured, means, errors = [], [], []
    totals = np.zeros((2, runs or 0))
    for level in levels:
        nodes = _measure(game, level, best, inside, outside)
        nodes["rare"] = (nodes["play_probability"] == 0) & (gamma > 0)
        steps = np.array([nodes[name] for name in _STEP_FIELDS])
        measured.append(nodes)
        means.append(steps @ level.reach)
        if runs:
            errors.append(np.sqrt((steps - means[-1][:, None]) ** 2 @ level.reach / (runs - 1)))
            totals += np.array([nodes["regret"], nodes["loss"]])[:, level.visits]

    stderr = None
    if runs:
        regret, loss = (totals.std(axis=1, ddof=1) / np.sqrt(runs)).tolist()
        stderr = StandardErrors(
            regret, loss, dict(zip(_STEP_FIELDS, np.array(errors).T, strict=True))
        )
    rounds = Steps(*np.array(means).T)
    law, chances, best_losses = game.weights @ best, game.weights @ inside, game.best_losses()
    posterior = vstack([nodes.pop("posterior") for nodes in measured], format="csr")
    columns = {name: np.concatenate([nodes[name] for nodes in measured]) for name in measured[0]}
    return Analysis(
        regret=float(rounds.regret.sum()),
        loss=float(rounds.loss.sum()),
        best_loss=float(game.weights @ best_losses),
        max_best_loss=float(best_losses[game.weights > 0].max()),
        entropy=float(entropy(law)),
        coordinate_entropy=float(coordinate_entropy(chances)),
        best_actions=game.named(law),
        best_options=dict(zip(game.options, chances.tolist(), strict=True)),
        rounds=rounds,
        stderr=stderr,
        _nodes=Nodes(posterior=posterior, **columns),
        _game=game,
    )


def _measure(
    game: FiniteGame, level: Level, best: Floats, inside: Floats, outside: Floats
) -> dict[str, Any]:
    """The fields of `Nodes` for one level. `inside` is K × d: p(i), given the table."""
    losses, count = game.tables[:, level.round], len(level.reach)
    p, not_p = level.posterior @ inside, level.posterior @ outside
    played = level.play @ game.actions
    mean_loss = level.posterior @ losses
    best_loss = level.posterior @ (inside * losses)  # p(i) E[loss of i | i is best]

    # The gains are expected divergences from the new posterior to the old (eq. 5 and 13).
    sums = np.zeros((3, count))
    for fork in level.forks:
        before, after = p[fork.parent], fork.posterior @ inside
        terms = [
            (fork.posterior @ losses) * np.maximum(before - after, 0),
            divergence_terms(fork.posterior @ best, level.best[fork.parent]),
            divergence_terms(after, before)
            + divergence_terms(fork.posterior @ outside, not_p[fork.parent]),
        ]
        chance = level.step_chance(fork)
        sums += [np.bincount(fork.parent, chance * term.sum(axis=1), count) for term in terms]
    gain, coordinate_gain = np.where(sums[1:] > _NO_INFORMATION, sums[1:], 0.0)

    return {
        "loss": (played * mean_loss).sum(axis=1),
        "regret": (played * mean_loss - best_loss).sum(axis=1),
        "positive_regret": sums[0],
        "option_positive_regret": np.maximum(p * mean_loss - best_loss, 0).sum(axis=1),
        "information_gain": gain,
        "coordinate_information_gain": coordinate_gain,
        "round": np.full(count, level.round),
        "reach": level.reach,
        "posterior": level.posterior,
        "best_probability": p,
        "play_probability": played,
        "mean_loss": mean_loss,
        "mean_loss_if_best": np.divide(best_loss, p, out=np.full_like(p, np.nan), where=p > 0),
    }
