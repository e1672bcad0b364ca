"""The verbs that change an agent's options and settings. Each is one event in the record."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import KW_ONLY, replace
from types import EllipsisType
from typing import Annotated, TypeAlias

from lowloss.agent.verbs import parts
from lowloss.agent.verbs.arguments import OPTIONS, Options, length_form
from lowloss.agent.verbs.base import Change, Method
from lowloss.agent.verbs.lazy import core
from lowloss.base.checks import Key, Option, option_names
from lowloss.base.errors import LowlossError
from lowloss.base.outcomes import Objective, as_objective

Lasting: TypeAlias = Annotated[
    "core.Duration | None",
    length_form("duration", "Such as 10m, or seconds; by default, until released."),
]


def _names(options: Iterable[Option]) -> tuple[Option, ...]:
    if isinstance(options, str) or not isinstance(options, Iterable):
        return option_names([options])
    return option_names(names) if (names := list(options)) else ()


def _length(duration: "core.Duration | None") -> int | None:
    return None if duration is None else core.duration_of("duration", duration)


def _not_blank(names: list[str]) -> list[str]:
    if not all(name.strip() for name in names):
        raise LowlossError("an option's name is blank. Is a variable of your shell unset?")
    return names


class _OnOptions(Change[None]):
    options: Options

    def __post_init__(self) -> None:
        self.options = _names(self.options)


class Pin(_OnOptions):
    """Play this action whenever it is available, for `duration` or until `release`."""

    _: KW_ONLY
    duration: Lasting = None

    def change(self, editor: "core.Editor") -> None:
        editor.make(core.changes.pin, self.options, _length(self.duration))


class Drain(_OnOptions):
    """Never play these options, for `duration` or until `release`."""

    _: KW_ONLY
    duration: Lasting = None

    def change(self, editor: "core.Editor") -> None:
        editor.make(core.changes.drain, self.options, _length(self.duration))


_RELEASED = replace(
    OPTIONS, help="By default, all.", json=list[Option] | None, metavar="[OPTION]...", bare=True
)


class Release(Change[None]):
    """End the pin and every drain, or only those that name these options."""

    options: Annotated[Iterable[Option] | None, _RELEASED] = None

    def __post_init__(self) -> None:
        self.options = None if self.options is None else _names(self.options)

    def change(self, editor: "core.Editor") -> None:
        editor.make(core.changes.release, self.options)


class Add(_OnOptions):
    """Bring back retired options, or add new ones to a `Choose`. Others stay as they are."""

    options: Annotated[Iterable[Option], replace(OPTIONS, parse=_not_blank)]

    def change(self, editor: "core.Editor") -> None:
        editor.make(core.changes.add, self.options)

    def new_options(self, journal: "core.Journal") -> Collection[Option]:
        return {*journal.known(lambda state: state.learner.options), *self.options}


class Retire(_OnOptions):
    """Never choose these options again. What was learned is kept, and reports still count."""

    def change(self, editor: "core.Editor") -> None:
        editor.make(core.changes.retire, self.options)


class SetActions(Change[None]):
    """Switch to another action set. What was learned of each option follows its name.

    It ends all retirements. A stored agent cannot switch to `Custom`, since other workers lack its
    code.
    """

    actions: Annotated["core.Actions", parts.ACTIONS]

    def __post_init__(self) -> None:
        self.actions = core.as_actions(self.actions)

    def change(self, editor: "core.Editor") -> None:
        editor.check_storable(self.actions)
        editor.make(core.changes.set_actions, self.actions)

    def new_options(self, journal: "core.Journal") -> Collection[Option]:
        return self.actions.options


class Configure(Change[None]):
    """Change the objective, limits, costs, expiry or the policy. What is left out stays as it is.

    `limits` and `costs` change only the options that they name. None, or null in JSON, removes a
    value.
    """

    _: KW_ONLY
    objective: Annotated[Objective | EllipsisType | None, parts.OBJECTIVE] = ...
    limits: Annotated[Mapping[Key, "core.Limit | None"] | EllipsisType | None, parts.LIMITS] = ...
    costs: Annotated[Mapping[Key, float | None] | EllipsisType | None, parts.COSTS] = ...
    expire_after: Annotated["core.Duration | EllipsisType | None", parts.EXPIRE_AFTER] = ...
    expired_outcome: Annotated[float | EllipsisType | None, parts.EXPIRED_OUTCOME] = ...
    policy: Annotated["core.Policy | EllipsisType", parts.POLICY] = ...

    def __post_init__(self) -> None:
        if self.objective is not ...:
            as_objective(self.objective)
        if self.policy is not ...:
            self.policy = core.as_policy(self.policy)

    def change(self, editor: "core.Editor") -> None:
        if self.policy is not ...:
            editor.check_storable(self.policy)
        given = {n: x for n, x in vars(self).items() if x is not ... and n not in ("key", "by")}
        editor.make(core.changes.configure, given)


class ChangeMethods:
    pin = Method(Pin)
    drain = Method(Drain)
    release = Method(Release)
    add = Method(Add)
    retire = Method(Retire)
    set_actions = Method(SetActions)
    configure = Method(Configure)
