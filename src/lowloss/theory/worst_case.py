"""From Bayesian to worst-case guarantees (section 1.1), for tiny games with losses of 0 and 1.

The least worst-case regret of any policy equals the largest Bayesian regret that any prior can
force. One linear program gives both sides: its solution is the policy, and its dual the prior.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array, csr_array, hstack

from lowloss.actions.base import Actions, as_actions
from lowloss.base.arrays import Ints, Mask
from lowloss.base.checks import number, whole
from lowloss.base.errors import LowlossError
from lowloss.feedback import Feedback, Graph
from lowloss.priors.scenarios import Scenarios
from lowloss.theory.finite import FiniteGame, action_mask, revealed_sets
from lowloss.theory.solved import MinimaxPolicy
from lowloss.theory.tree import EXACT, walk

# There are 2^(options × rounds) tables, and each is a constraint.
MAX_TABLE_CELLS = 20
# The most coefficients in those constraints. The largest such program takes about 20 seconds.
MAX_COEFFICIENTS = 1_200_000
# The solver's own tolerance is 1e-7; what lies far below it is rounding.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Minimax:
    """Both sides of the minimax theorem for one game."""

    value: float
    """The least expected regret that a policy can promise on every table."""
    policy: MinimaxPolicy
    """A policy that keeps that promise."""
    prior: Scenarios
    """A least favourable prior: under it, no policy has less regret than `value`."""


def minimax(
    actions: Actions,
    horizon: int,
    *,
    feedback: str | Graph = "semi-bandit",
    max_best_loss: float | None = None,
) -> Minimax:
    """Solve a game over every table of 0s and 1s, or over those with L* ≤ `max_best_loss`.

    Notes:
        It is exact to the solver's 1e-7. The limits are 20 options × rounds and 1.2 million
        coefficients: for two options, 8 rounds of full feedback or 6 of bandit feedback.
    """
    actions, horizon = as_actions(actions), whole("horizon", horizon, 1)
    d = len(actions.options)
    if d * horizon > MAX_TABLE_CELLS:
        raise LowlossError(
            f"minimax lists every table, so options × rounds must be at most {MAX_TABLE_CELLS}, "
            f"not {d} × {horizon}."
        )
    cap = np.inf if max_best_loss is None else number("max_best_loss", max_best_loss, 0)
    seen = Feedback.of(feedback, actions.options, actions._largest, horizon)
    members = action_mask(actions, 2 ** (d * horizon))
    codes = np.arange(2 ** (d * horizon), dtype="<u4").view(np.uint8).reshape(-1, 4)
    tables = np.unpackbits(codes, axis=1, count=d * horizon, bitorder="little")
    tables = tables.reshape(-1, horizon, d)
    best_losses = (tables.sum(axis=1, dtype=np.uint8) @ members.T).min(axis=1)
    tables, best_losses = tables[best_losses <= cap], best_losses[best_losses <= cap]

    sets = [revealed_sets(members, seen, t) for t in range(horizon)]
    paths = np.cumprod([1.0, *map(len, sets[:-1])]).sum()
    if paths * len(tables) * len(members) > MAX_COEFFICIENTS:
        raise LowlossError(
            f"the program would have {paths * len(tables) * len(members):,.0f} coefficients, past "
            f"the limit of {MAX_COEFFICIENTS:,}. Use fewer rounds or options, or max_best_loss."
        )
    losses, flows, edges = _sequence_form(tables, members, sets)

    # Minimise v over weights x ≥ 0 and v, where each table's expected loss less v is at most L*.
    count = losses.shape[1]
    solved = linprog(
        np.eye(1, count + 1, count)[0],
        A_ub=hstack([losses, -np.ones((len(tables), 1))]),
        b_ub=best_losses,
        A_eq=hstack([flows, csr_array((flows.shape[0], 1))]),
        b_eq=np.eye(1, flows.shape[0])[0],
    )
    if not solved.success:
        raise LowlossError(f"the solver failed on this game: {solved.message}")
    weights = solved.x[:count].reshape(-1, len(members))
    weights = np.where(weights > _ROUNDING, weights, 0.0)
    # A position that the policy never reaches has no weight; any law will do there.
    weights[~weights.any(axis=1)] = 1
    laws = weights / weights.sum(axis=1, keepdims=True)
    prior = -solved.ineqlin.marginals
    support = prior > _ROUNDING
    if not support.any():
        # With a value of 0 the dual may be empty, and the table of zeros is as hard as any.
        prior[0], support[0] = 1, True
    return Minimax(
        max(0.0, float(solved.fun)),
        MinimaxPolicy(actions.options, horizon, members, laws, edges),
        Scenarios(tables[support], prior[support]),
    )


def bayes_regret(
    actions: Actions, prior: Scenarios, *, feedback: str | Graph = "semi-bandit"
) -> float:
    """The least expected regret that any policy has under `prior`, by backward induction."""
    actions = as_actions(actions)
    if not isinstance(prior, Scenarios):
        raise LowlossError(f"bayes_regret walks the game tree of Scenarios, not of {prior!r}.")
    seen = Feedback.of(feedback, actions.options, actions._largest, prior.horizon)
    game = FiniteGame.of(actions, prior, seen, every_action=True)
    limits = replace(EXACT, advice="Use a smaller game.")
    levels = list(walk(game, lambda _, __, best: np.full_like(best, 1 / best.shape[1]), limits))
    to_come = np.zeros(1 + max(fork.child.max() for fork in levels[-1].forks))
    for level in reversed(levels):
        costs = level.posterior @ game.tables[:, level.round] @ game.actions.T
        for fork in level.forks:
            later = np.bincount(fork.parent, fork.chance * to_come[fork.child], len(costs))
            costs[:, fork.actions] += later[:, None]
        to_come = costs.min(axis=1)
    return float(to_come[0] - game.weights @ game.best_losses())


def _sequence_form(
    tables: Any, members: Mask, sets: list[list[tuple[Mask, Mask]]]
) -> tuple[coo_array, coo_array, Ints]:
    """The game in terms of x[position, action]: the chance to get there and play it, given a table.

    A position is all that has been seen. Returns the matrix from x to each table's loss, the matrix
    that takes from each position's x the x that leads to it, and the `edges` of a `MinimaxPolicy`.
    """
    count, horizon, d = tables.shape
    width, bits = len(members), 1 << np.arange(d)
    at = np.zeros((1, count), np.int64)  # paths of revealed sets × tables: the position
    edges, leading, losses, positions = [np.zeros((0, 3), np.int64)], [], [], 1
    for t in range(horizon):
        cost = tables[:, t].astype(np.float64) @ members.T
        path, table, action = np.nonzero(np.broadcast_to(cost, (len(at), count, width)))
        losses.append((cost[table, action], table, at[path, table] * width + action))
        if t == horizon - 1:
            break
        following = []
        for seen, actions in sets[t]:
            keys, child = np.unique(at << d | tables[:, t] @ (bits * seen), return_inverse=True)
            parent, new = keys >> d, positions + np.arange(len(keys))
            edges.append(np.column_stack([parent, np.full_like(new, bits @ seen), keys % 2**d]))
            leading += [
                (-np.ones(len(new)), new, parent * width + a) for a in np.flatnonzero(actions)
            ]
            following.append(positions + child.reshape(at.shape))
            positions += len(keys)
        at = np.concatenate(following)
    size = positions * width
    own = (np.ones(size), np.arange(size) // width, np.arange(size))
    return _matrix(losses, count, size), _matrix([own, *leading], positions, size), np.vstack(edges)


def _matrix(parts: list[Any], rows: int, columns: int) -> coo_array:
    values, row, column = map(np.concatenate, zip(*parts, strict=True))
    return coo_array((values, (row, column)), shape=(rows, columns))
