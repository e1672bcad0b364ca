"""The rates, quotas, pauses and sticky users that a client can keep with no help.

It knows only its own decisions. So while the service is down, each client keeps to the whole of a
quota, and all of them together may not.
"""

import secrets
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from lowloss.agent.choice.decision import Decision
from lowloss.agent.commands.requests import Terms
from lowloss.agent.ledger.limits import Limit, too_large
from lowloss.agent.ledger.quotas import Quotas
from lowloss.agent.ledger.requests import Request
from lowloss.base.checks import Option
from lowloss.base.outcomes import Outcome
from lowloss.store.events import now


class OwnGates:
    """A `request` is the body for `choose`."""

    def __init__(self, room: int) -> None:
        self._room, self._salt, self._quotas = room, secrets.token_hex(8), Quotas()
        self._limits: dict[Option, Limit] = {}
        # Each user's latest action, and until when it holds. The longest unseen comes first.
        self._users: OrderedDict[str, tuple[tuple[Option, ...], int]] = OrderedDict()

    def learn(self, rows: list[dict[str, Any]]) -> None:
        """Take the options' rows of the agent's status."""
        self._limits = {row["option"]: Limit(**row["limit"]) for row in rows if row["limit"]}
        self._quotas.follow(self._limits)
        self._quotas.pauses.clear()
        self.heard({row["option"]: Outcome(retry_after=row.get("retry_after")) for row in rows})

    def heard(self, losses: Mapping[Any, object]) -> None:
        self._quotas.obey(tuple((o, x) for o, x in losses.items() if isinstance(x, Outcome)), now())

    def made(self, decision: Decision, request: Mapping[str, Any]) -> None:
        terms, time = _terms(request), now()
        if self._limits and not decision.overflow:
            ticket = Request("", 0, 0, time, False, decision.options, {}, units=terms.size())
            self._quotas.charge(ticket, self._limits)
        if (user := terms.user(self._salt)) is not None:
            self._users.pop(user, None)
            self._users[user] = decision.options, time + terms.lasting()
            if len(self._users) > self._room:
                self._users.popitem(last=False)

    def allowed(
        self, offer: list[Option], request: Mapping[str, Any], least: int
    ) -> tuple[list[Option], bool]:
        """The options with room, or the `least` that soonest have it; and if that overflows."""
        units, limits, time = _terms(request).size(), self._limits, now()
        small = {o: limits[o] for o in offer if o in limits and not limits[o]._fits(units)}
        if small and len(offer) - len(small) < least:
            raise too_large(units, small)
        waits = {
            o: self._quotas.wait(o, limits.get(o), units, time)[0] for o in offer if o not in small
        }
        free = [option for option, wait in waits.items() if not wait]
        if len(free) >= least:
            return free, False
        return sorted(waits, key=waits.__getitem__)[:least], True

    def kept(self, request: Mapping[str, Any]) -> tuple[Option, ...]:
        """The action that the request's user last had from this client, if any."""
        terms = _terms(request)
        terms.lasting()
        action, until = self._users.get(terms.user(self._salt) or "", ((), 0))
        return action if now() < until else ()


def _terms(request: Mapping[str, Any]) -> Terms:
    return Terms(request.get("units", 1), None, request.get("sticky"), request.get("sticky_for"))
