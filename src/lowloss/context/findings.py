"""What a model has learned of context, in figures and in words."""

from dataclasses import dataclass

import numpy as np

from lowloss.base.arrays import Floats
from lowloss.base.checks import Option
from lowloss.base.text import counted, printable
from lowloss.context.features import NUMBER, Context
from lowloss.context.layout import SKETCH, Segment, code_of
from lowloss.context.model import ContextModel
from lowloss.context.segments import CHANCE
from lowloss.context.stack import LINEAR, SEGMENT

# Findings rest on so many of the requests in the window, or fewer if features are many.
_REQUESTS, _FORECASTS = 600, 12_000
# A segment is named only if it holds this many of them; and a feature, with this share.
_FEWEST, _LEAST_SHARE = 12, 0.05
_FEATURES_SHOWN, _SEGMENTS_SHOWN, _WIDTH = 5, 12, 40
# Context is said to help if it saves this share of the loss, and either the other terms have this
# weight and forecast better, or the odds that some category matters to no option are this low.
_WORTHWHILE, _TRUSTED, _UNLIKELY = 0.01, 0.15, 0.25


@dataclass(frozen=True)
class Winner:
    """The option with the least mean forecast among requests of one kind."""

    feature: str
    segment: str  # a category's value, or a range of a number
    share: float  # of recent requests
    option: Option
    loss: float  # its forecast there
    usual_loss: float  # the forecast there of the option that is best overall


@dataclass(frozen=True)
class ContextFindings:
    """`saving` and the losses are the model's own forecasts; `explained` was measured."""

    reports: int
    helps: bool
    # The share of the squared error without context that context removed, on losses not yet seen.
    explained: float
    # The share of the loss saved by each request's best option, against the one best overall.
    saving: float
    best: Option  # overall
    importance: dict[str, float]  # each feature's share in ranking the options, greatest first
    winners: tuple[Winner, ...]
    outages: tuple[tuple[Option, Segment], ...]  # an option, and where it seems to be down

    def __str__(self) -> str:
        seen = counted(self.reports, "request")
        if self.helps:
            lines = [
                f"Context helps: after {seen}, it removes {self.explained:.0%} of the forecasts' "
                f"squared error, and should save {self.saving:.0%} of the loss of always "
                f"playing {printable(self.best, _WIDTH)}."
            ]
            shares = [*self.importance.items()][:_FEATURES_SHOWN]
            named = [f"{printable(n, _WIDTH)} ({x:.0%})" for n, x in shares if x >= _LEAST_SHARE]
            lines += [f"Features that matter most: {', '.join(named)}."] if named else []
            lines += [
                f"  {printable(w.feature, _WIDTH)} {printable(w.segment, _WIDTH)}: "
                f"{printable(w.option, _WIDTH)} is best"
                for w in self.winners
            ]
        else:
            lines = [f"After {seen}, context has not been seen to change which option is best."]
        return "\n".join(lines + [seems_down(*outage) + "." for outage in self.outages])


def seems_down(option: Option, segment: Segment) -> str:
    name, value = (printable(str(part), _WIDTH) for part in segment)
    return f"{printable(option, _WIDTH)} seems to be down where {name} is {value}"


def local_outages(
    model: ContextModel, context: Context | None = None
) -> list[tuple[Option, Segment]]:
    """Where options were down when last tried: in any segment, or in those of `context`."""
    segments, chances = model.layout.segments, model.state.segments.runs[:, :, CHANCE]
    wanted = segments if context is None else [s for s in context.items() if _is_segment(s)]
    rows = {segments[segment]: segment for segment in wanted if segment in segments}
    down = np.argwhere(chances[list(rows)] > 0.5)
    places = list(rows.values())
    return [(model.options[i], places[k]) for k, i in down[-_SEGMENTS_SHOWN:].tolist()]


def findings_of(model: ContextModel) -> ContextFindings:
    """A feature's importance is how far forecasts move apart when its values are shuffled."""
    places, stack, rng = model.layout.places, model.state.stack, np.random.default_rng(0)
    requests = _recent_requests(model, rng)
    forecasts, count = _forecasts(model, requests), len(requests)
    few, moved = min(count, max(_FORECASTS // max(len(places), 1), 30)), {}
    for name, place in places.items():
        shuffled, part = requests[:few].copy(), slice(place.start, place.stop)
        shuffled[:, part] = requests[rng.permutation(count)[:few], part]
        moved[name] = float((_forecasts(model, shuffled) - forecasts[:few]).var(axis=1).sum())
    total = sum(moved.values()) or 1.0
    importance = {name: moved[name] / total for name in sorted(moved, key=lambda n: -moved[n])}

    means = forecasts.sum(axis=0) / max(count, 1)
    best = int(means.argmin())
    saving = 1 - forecasts.min(axis=1).sum() / (count * means[best]) if means[best] > 0 else 0.0
    explained, weight = stack.explained(), stack.weights[LINEAR:].sum() - stack.weights[SEGMENT]
    # An option that is played only in its own segments leaves little error to explain.
    useless = model.state.segments.strengths[:, :, -1].clip(1e-300, 1 - 1e-16)
    differ = (np.log(useless / (1 - useless)).sum(axis=1) < np.log(_UNLIKELY)).any()
    helps = bool(saving > _WORTHWHILE and (differ or (weight > _TRUSTED and explained > 0)))
    winners = [
        winner
        for name, share in [*importance.items()][:2]
        if helps and share >= _LEAST_SHARE
        for winner in _winners(model, name, requests, forecasts, best)
    ]
    return ContextFindings(
        *(model.reports, helps, float(explained), float(saving), model.options[best], importance),
        tuple(winners[:_SEGMENTS_SHOWN]),
        tuple(local_outages(model)),
    )


def _is_segment(pair: tuple[str, object]) -> bool:
    return isinstance(pair[1], str | bool)


def _recent_requests(model: ContextModel, rng: np.random.Generator) -> Floats:
    """Some of those in the window. It lacks long vectors, so random ones stand in."""
    layout, state = model.layout, model.state
    columns = state.forest.columns[:, rng.permutation(model.window_rows())[:_REQUESTS]]
    requests, samples = layout.from_columns(columns.T), state.linear.samples
    for place in layout.places.values():
        if len(place.inputs) > SKETCH:
            inputs = np.isin(state.linear.sources, place.inputs).nonzero()[0]
            draws = rng.integers(samples.shape[1], size=(len(requests), len(inputs)))
            requests[:, place.inputs] = samples[inputs, draws]
    return requests


def _forecasts(model: ContextModel, requests: Floats) -> Floats:
    """Requests × options, with no outage and with the model's forecast at each option's mean."""
    state, out = model.state, np.zeros((len(requests), len(model.options)))
    model.forecast({}, model.evidence)
    state.base.usual[:] = state.work.usual
    for k, request in enumerate(requests):
        state.request[:] = request
        model.forecast_encoded(model.evidence)
        out[k] = state.work.calm
    return out.clip(0, 1)


def _winners(
    model: ContextModel, name: str, requests: Floats, forecasts: Floats, best: int
) -> list[Winner]:
    """A category's commonest values, or a number's thirds; none if one option wins in all."""
    kind, start = model.layout.places[name]
    values, groups = requests[:, start], {}
    if kind == NUMBER and len(known := values[~np.isnan(values)]):
        low, high = np.quantile(known, [1 / 3, 2 / 3], method="lower")
        groups[f"up to {low:.4g}"] = values <= low
        groups[f"above {low:.4g}, up to {high:.4g}"] = (values > low) & (values <= high)
        groups[f"above {high:.4g}"] = values > high
    elif isinstance(kind, str):
        codes = set(values.tolist())
        seen = [v for n, v in model.layout.segments if n == name and code_of(v) in codes]
        groups = {f"= {value}": values == code_of(value) for value in seen}
        groups = dict(sorted(groups.items(), key=lambda group: (-group[1].sum(), group[0])))
    winners = []
    for segment, members in groups.items():
        if members.sum() >= _FEWEST:
            means = forecasts[members].mean(axis=0)
            option, losses = model.options[means.argmin()], (float(means.min()), float(means[best]))
            winners.append(Winner(name, segment, float(members.mean()), option, *losses))
    return winners if len({winner.option for winner in winners}) > 1 else []
