"""An agent's state as bytes, so that opening a store need not replay its whole record.

A *snapshot* holds the learner's memory. It is exact, but only the release that wrote it can read
it. A *checkpoint* is JSON, with the belief written as a prior, so every later release can read
it. Its form is part of the store's format.

A checkpoint's belief, a prior and a window of recent losses, may differ slightly from the one in
memory. The first worker of another release starts from it or, if there is none, from event 0.
"""

import functools
import hashlib
import io
import sys
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from lowloss.agent.learners import belief_of, new_learner, resume, why_not_describable
from lowloss.agent.ledger.founding import Founding
from lowloss.agent.ledger.ledger import Ledger, Record
from lowloss.agent.load.load import SavedLoad
from lowloss.agent.state import AgentState
from lowloss.base.description import rebuilt, to_data
from lowloss.base.records import from_json, to_json
from lowloss.context.model import ContextModel
from lowloss.context.prior import model_from_data, model_to_data
from lowloss.store.events import Belief
from lowloss.store.record import Position

# What loading raises when the bytes are damaged.
UNUSABLE = (
    BadZipFile,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    zlib.error,
)

# The packages whose code lays out or fills what a snapshot holds.
_PACKAGES = (
    "actions",
    "baselines",
    "compiled",
    "context",
    "engine",
    "agent",
    "models",
    "policies",
    "priors",
)
_CONTEXT = "context."  # begins the names of that model's arrays


class Saved(Struct):
    """None stands for a part that the agent was founded with, which may be the user's code."""

    name: str
    position: Position  # of the last event that it covers
    ledger: Ledger
    actions: Any
    policy: Any
    belief: Belief
    tries: Any
    context: dict[str, Any] | None
    evidence: dict[str, Any] | None = None
    load: SavedLoad | None = None


@functools.cache
def fingerprint() -> str:
    """A name for this code. A snapshot means nothing to code with another."""
    digest, root = hashlib.sha256(sys.byteorder.encode()), Path(__file__).parents[2]
    for package in _PACKAGES:
        for file in sorted((root / package).rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def snapshot(state: AgentState, position: Position) -> bytes | None:
    """None if the learner keeps state in the user's own objects."""
    learner, prior, context = state.learner, state.learner.setting.prior, None
    if not learner.savable:
        return None
    belief, arrays = (
        Belief(None if prior is state.founding.prior else prior, learner.start),
        learner.save(),
    )
    if state.contexts.model is not None:
        context, own = state.contexts.model.save()
        arrays |= {_CONTEXT + name: array for name, array in own.items()}
    text = np.frombuffer(_text(state, position, belief, context), np.uint8)
    np.savez(file := io.BytesIO(), allow_pickle=False, header=text, **arrays)
    return file.getvalue()


def from_snapshot(founding: Founding, record: Record, data: bytes) -> tuple[AgentState, Position]:
    with np.load(io.BytesIO(data), allow_pickle=False) as file:
        arrays: dict[str, NDArray[Any]] = dict(file)
    saved = from_json(arrays["header"].tobytes(), Saved)
    state = _state(founding, record, saved)
    state.learner.load(arrays)
    if saved.context is not None:
        model = ContextModel(state.learner.options)
        model.load(saved.context, {name.removeprefix(_CONTEXT): x for name, x in arrays.items()})
        state.contexts.attach(state.learner, model)
    return state, saved.position


def checkpoint(state: AgentState, position: Position) -> bytes | None:
    """None if what the agent has learned cannot be written as a prior."""
    if why_not_describable(state.learner) is not None:
        return None
    context = None if state.contexts.model is None else model_to_data(state.contexts.model)
    return zlib.compress(_text(state, position, belief_of(state.learner), context), 1)


def from_checkpoint(founding: Founding, record: Record, data: bytes) -> tuple[AgentState, Position]:
    saved = from_json(zlib.decompress(data), Saved)
    state = _state(founding, record, saved)
    if saved.context is not None:
        state.contexts.attach(state.learner, model_from_data(saved.context, state.learner.options))
    return state, saved.position


def _text(
    state: AgentState, position: Position, belief: Belief, context: dict[str, Any] | None
) -> bytes:
    founding, learner = state.founding, state.learner
    actions, policy = learner.setting.actions, learner.policy
    saved = Saved(
        founding.name,
        position,
        state.ledger,
        None if actions is founding.actions else to_data(actions),
        None if policy is founding.policy else to_data(policy),
        belief,
        learner.tries.tolist(),
        context,
        state.evidence.save(),
        state.load.save(),
    )
    return to_json(saved).encode()


def _state(founding: Founding, record: Record, saved: Saved) -> AgentState:
    if saved.name != founding.name:
        raise ValueError("it is another agent's")
    belief = saved.belief
    learner = new_learner(
        founding,
        rebuilt("actions", saved.actions),
        rebuilt("prior", belief.prior, founding.prior),
        rebuilt("policy", saved.policy),
    )
    resume(learner, belief)
    learner.tries[:] = saved.tries
    state = AgentState(founding, record, (saved.ledger, learner))
    state.evidence.load(saved.evidence)
    if saved.load is not None:
        state.load.restore(saved.load)
    return state
