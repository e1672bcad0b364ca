"""What an option may be given: `Limit`, and its checks."""

from collections.abc import Iterable, Mapping
from typing import Any

from lowloss.actions.base import Actions
from lowloss.base.checks import Key, Option, listed, number, position, positions, whole
from lowloss.base.description import Description
from lowloss.base.errors import LowlossError
from lowloss.policies.base import Policy

# Shares that add up to within this of what they must are taken to meet it.
SLACK = 1e-9
# One decision in 32 years. The wait for a far lower rate would overflow a float.
_LEAST_RATE = 1e-9
# A float counts exactly up to here.
_MOST = 10**15


class Limit(Description):
    """What one option may be given, by all the workers of an agent together.

    `per_second` is a rate of decisions, and `in_flight` caps the open ones. The option's chance in
    each decision stays between `min_share` and `max_share`. The others are quotas for any
    minute or any 24 hours, which may be spent in a burst.

    Notes:
        The rate is a token bucket that starts full. It holds one second's worth, and at least one
        decision. A report, a cancellation or an expiry frees a place in flight.

        An option at its rate, quota or cap is not chosen, even if it has a `min_share`. Traffic
        above a `max_share` goes where the policy would send it without that option. Traffic to meet
        a `min_share` is taken from the others, in proportion. Shares need `Choose`, and apply only
        while the option is on offer.

        An overflow exceeds as few limits as it can, by as little as it can, and is not charged to
        the option's rate or quotas.

        `units_per_minute` limits the sum of `choose(units=)`, which `Outcome.units` corrects. A
        request never goes to an option whose whole quota is smaller; if that leaves no action, it
        is an error. A cancelled decision is not refunded, since its request may have been sent.
        What is spent may be held for 1/120 of the window too long. A new quota starts empty, and a
        changed one keeps what was spent.
    """

    per_second: float | None
    in_flight: int | None
    min_share: float
    max_share: float
    per_minute: int | None
    per_day: int | None
    units_per_minute: float | None

    def __init__(
        self,
        per_second: float | None = None,
        in_flight: int | None = None,
        min_share: float = 0,
        max_share: float = 1,
        per_minute: int | None = None,
        per_day: int | None = None,
        units_per_minute: float | None = None,
    ) -> None:
        units = units_per_minute
        self._set(
            per_second=None if per_second is None else number("per_second", per_second),
            in_flight=None if in_flight is None else whole("in_flight", in_flight, 1),
            min_share=number("min_share", min_share, 0, 1),
            max_share=number("max_share", max_share, 0, 1),
            per_minute=None if per_minute is None else whole("per_minute", per_minute, 1, _MOST),
            per_day=None if per_day is None else whole("per_day", per_day, 1, _MOST),
            units_per_minute=None if units is None else number("units_per_minute", units),
        )
        for name in ("per_second", "units_per_minute"):
            if (rate := getattr(self, name)) is not None and rate <= 0:
                raise LowlossError(
                    f"{name} must be positive, not {rate:g}. To send an option nothing, drain it."
                )
        if self.per_second is not None:
            number("per_second", self.per_second, _LEAST_RATE)
        if self.min_share > self.max_share:
            raise LowlossError(f"min_share {min_share} is above max_share {max_share}.")

    def _fits(self, units: float) -> bool:
        """Whether a request of this size could ever be sent."""
        return self.units_per_minute is None or units <= self.units_per_minute

    @property
    def _has_shares(self) -> bool:
        return self.min_share > 0 or self.max_share < 1


def by_option(name: str, values: Mapping[Key, Any], options: Iterable[Option]) -> dict[Option, Any]:
    """The user's mapping `name`, with each key checked and replaced by the option's plain name."""
    if not isinstance(values, Mapping):
        raise LowlossError(f"{name} must be a mapping from options, not {values!r}.")
    names = list(options)
    index = positions(names)
    return {names[position(option, index, name)]: value for option, value in values.items()}


def as_limit(option: Option, limit: object) -> Limit:
    if type(limit) is not Limit:
        raise LowlossError(f"the limit of {option!r} must be a Limit(...), not {limit!r}.")
    return limit


def too_large(units: float, limits: Mapping[Option, Limit]) -> LowlossError:
    """The error for a request that no action could take, for want of these options."""
    most = max(limit.units_per_minute or 0 for limit in limits.values())
    return LowlossError(
        f"a request of {units:,.10g} units is larger than the whole quota of {listed(limits)}: "
        f"the largest units_per_minute is {most:,.10g}."
    )


def check_shares(
    limits: Mapping[Option, Limit], actions: Actions, policy: Policy, retired: tuple[Option, ...]
) -> None:
    """Raise unless `policy` on `actions` can meet all the shares of `limits` at once."""
    shared = {o: limits[o] for o in actions.options if o in limits and limits[o]._has_shares}
    if not shared:
        return
    if not (m := actions._any_m):
        raise LowlossError(
            f"{type(actions).__name__} cannot honour the shares of {listed(shared)}: shares need "
            "Choose. A rate or a cap on open decisions works with any action set."
        )
    if policy._in_turn:
        raise LowlossError(f"{policy!r} learns only from its own choices, so it takes no shares.")
    # A retired option may come back, so its least share counts; but for now it takes nothing.
    least, gone = sum(limit.min_share for limit in shared.values()), set(retired)
    most = sum(shared[o].max_share if o in shared else 1 for o in actions.options if o not in gone)
    if least > m + SLACK or most < m - SLACK:
        which, total = ("least", least) if least > m + SLACK else ("greatest", most)
        raise LowlossError(
            f"the shares cannot all be met: the {which} shares add up to {total:g}, but each "
            f"decision takes {m} of the options."
        )
