"""What an agent can be asked to do. Each verb is defined once, as a typed record.

The method of `Agent`, the route and its schema, the client's two methods and the command all
derive from that record: see "Adding a verb" in docs/architecture.md. `lowloss --help` reads these
modules, so they import nothing heavy. They reach the rest of the agent through `core`.

A `Change` has a `key`, and counts once for it. A `Question` only reads: it defines `run`, its
`answer` in JSON, and the client's `result` from that. A plain `int`, `float`, `str` or `bool` needs
nothing more. Any other argument is annotated with a `Form`, which says how JSON and the command
line write it; arguments.py and parts.py have the usual ones.
"""

from lowloss.agent.verbs.base import verbs_of
from lowloss.agent.verbs.beliefs import BeliefMethods
from lowloss.agent.verbs.changes import ChangeMethods
from lowloss.agent.verbs.questions import QuestionMethods
from lowloss.agent.verbs.traffic import TrafficMethods


class Methods(TrafficMethods, QuestionMethods, ChangeMethods, BeliefMethods):
    """Every verb, as a method."""


VERBS = verbs_of(Methods)
