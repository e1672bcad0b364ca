"""A prior together with what history taught about context."""

import base64
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowloss.base.checks import Option
from lowloss.base.errors import LowlossError
from lowloss.base.units import Units
from lowloss.compiled.jit import State
from lowloss.context.features import Features, check_kinds
from lowloss.context.findings import ContextFindings, findings_of
from lowloss.context.migration import from_format_1
from lowloss.context.model import LEARNED, ContextModel
from lowloss.context.tables import checked_rows, corrected, encoded
from lowloss.models.prior import Levels
from lowloss.priors.base import Prior, absorb, as_prior, known_losses
from lowloss.table import LossTable

_FORMAT = 2
# Context is learned from at most so many of a history's latest rounds.
MAX_HISTORY = 50_000
_WITH_BLANKS = ("linear.samples", "forest.columns", "forest.losses")
_TYPES = ("<f8", "<f4", "<i8", "<i2")
# No model is this large, but a small file could unpack to any size.
_MOST_BYTES = 1 << 27


class WithContext(Prior):
    """The prior `base`, with the corrections by context that `fit_prior` learned from a table."""

    _changes = True

    base: Prior
    learned: Mapping[str, Any]

    def __init__(self, base: Prior, learned: Mapping[str, Any]) -> None:
        if not isinstance(learned, Mapping) or learned.get("format") not in (1, _FORMAT):
            raise LowlossError("what it learned of context is in a form that this release lacks.")
        self._set(base=as_prior(base), learned=learned)

    def __repr__(self) -> str:
        return f"<{self.base!r} with {len(self.learned['features'])} features of context>"

    def __str__(self) -> str:
        return self._in_words(Units())

    def _in_words(self, units: Units) -> str:
        return f"{self.base._in_words(units)}\n\n{self.findings()}"

    def findings(self) -> ContextFindings:
        """Whether context helps, which features matter, and which option wins where."""
        return findings_of(self.model(tuple(self.learned["options"])))

    @property
    def _without_context(self) -> Prior:
        return self.base

    def model(self, options: tuple[Option, ...]) -> ContextModel:
        return model_from_data(self.learned, options)

    def _start(self, options: tuple[Option, ...], horizon: int | None) -> State:
        return self.base._start(options, horizon)

    def _source(self, options: tuple[Option, ...], horizon: int) -> State:
        return self.base._source(options, horizon)

    def _after(self, posterior: State, options: tuple[Option, ...]) -> Prior:
        return WithContext(self.base._after(posterior, options), self.learned)

    def _given(self, history: LossTable) -> Prior:
        return WithContext(self.base._given(history), self.learned)


def model_of(prior: Prior | None, options: tuple[Option, ...]) -> ContextModel | None:
    """What `prior` has learned of context, if anything."""
    return prior.model(options) if isinstance(prior, WithContext) else None


def refusal(what: object) -> LowlossError:
    return LowlossError(
        f"{what!r} cannot use context. Leave the context out, or use the default prior and "
        "policy, which can."
    )


def taught(prior: Prior, history: LossTable, before: Prior | None = None) -> Prior:
    """`prior`, which has learned `history`, with what the history's context adds.

    The history is gone through as an agent would, so that each forecast is judged before its loss
    is seen. `before` is the prior from before the history, if that is another.
    """
    if history.context is None:
        return prior
    if not prior._takes_context:
        raise refusal(before or prior)
    options, first = history.options, max(len(history) - MAX_HISTORY, 0)
    model = model_of(prior, options) or ContextModel(options)
    table, counts = known_losses(history)[first:], history.counts
    features = Features(kinds=model.layout.kinds())
    contexts = checked_rows(history.context[first:], features, first, " of the history")
    model.extend(features.kinds)
    reported = np.logical_not(np.isnan(table).all(axis=1)).tolist()
    rounds = encoded(
        model, [c if known else None for c, known in zip(contexts, reported, strict=True)]
    )
    posterior = corrected(
        (before or Levels())._start(options, None), model, *rounds, model.evidence
    )
    absorb(posterior, table, None if counts is None else counts[first:])
    return WithContext(prior._without_context, model_to_data(model))


def model_to_data(model: ContextModel) -> dict[str, Any]:
    """JSON data that later releases can read."""
    facts, arrays = model.save(trees=False)
    return {"format": _FORMAT, **facts, "arrays": arrays_to_data(arrays)}


def model_from_data(data: Mapping[str, Any], options: tuple[Option, ...]) -> ContextModel:
    model = ContextModel(options)
    try:
        arrays = arrays_from_data(data["arrays"])
        check_kinds(dict(data["features"]))
        if data["format"] == 1:
            data, arrays = from_format_1(data, arrays).save(trees=False)
        # Compiled code does not check its indices. None of these arrays holds any.
        arrays = {name: arrays[name] for name in LEARNED}
        for name, array in arrays.items():
            if name not in _WITH_BLANKS and not np.isfinite(array).all():
                raise ValueError(f"{name} is not finite")
        if arrays["reports"].min() < 0:
            raise ValueError("it has fewer than no reports")
        model.load(data, arrays)
    except (IndexError, KeyError, TypeError, ValueError, zlib.error) as error:
        raise LowlossError(f"what the prior learned of context is damaged: {error}") from None
    return model


def arrays_to_data(arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    """Each array as its type, its shape, and its bytes compressed and in base 64."""
    data = {}
    for name, array in arrays.items():
        little = array.astype(array.dtype.newbyteorder("<"), copy=False)
        text = base64.b64encode(zlib.compress(little.tobytes(), 1)).decode()
        data[name] = [little.dtype.str, list(array.shape), text]
    return data


def arrays_from_data(data: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    arrays, room = {}, _MOST_BYTES
    for name, (kind, shape, text) in data.items():
        if kind not in _TYPES:
            raise ValueError(f"{name} has the type {kind!r}")
        unpacked = zlib.decompressobj().decompress(base64.b64decode(text), room + 1)
        if (room := room - len(unpacked)) < 0:
            raise ValueError(f"it unpacks to more than {_MOST_BYTES:,} bytes")
        arrays[name] = np.frombuffer(unpacked, kind).reshape(shape)
    return arrays
