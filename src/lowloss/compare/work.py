"""How many runs a policy gets. Work is counted, never timed, so one seed gives one result."""

from lowloss.compare.lineup import Contender
from lowloss.policies.base import Setting
from lowloss.priors.bernoulli import Bernoulli

# The unit of work is about a microsecond of one core.
_SECOND = 1e6
# The verdict is about the leader, so its own luck should count least.
_LEADER_BUDGET, _OTHER_BUDGET = 1.0 * _SECOND, 0.25 * _SECOND
TOO_LONG = 40 * _SECOND
# Two runs give a standard error. Past the most, the table's own noise swamps the policy's.
FEWEST_RUNS, _MOST_RUNS = 2, 100
# To reach this many runs, whose error can be trusted, a budget may be passed this many times over.
_FAIR_RUNS, _STRETCH = 8, 8
# A threshold γ needs at least this many draws a round, and on real tables about this many over γ
# more: a pool is drawn only until its first action is known not to be rare.
_FIRST_DRAWS, _FURTHER_DRAWS = 32, 3
# A run with context is played from Python, and fits trees along the way.
_CONTEXT_ROUND, _CONTEXT_FITS = 100, 0.3 * _SECOND


def work_of(entrant: Contender, setting: Setting) -> float:
    """Roughly what one run costs, mostly within a factor of three."""
    if entrant.sees_context:
        return (setting.horizon or 1) * _CONTEXT_ROUND + _CONTEXT_FITS
    update, draw, per_option = (entrant.prior or Bernoulli)._work
    threshold = entrant.policy._threshold
    draws = _FIRST_DRAWS + _FURTHER_DRAWS / threshold if threshold else 1
    draw += per_option * len(setting.actions.options)
    return (setting.horizon or 1) * (update + draws * draw)


def runs_for(work: float, leads: bool) -> int:
    """The number of runs that fit a policy's budget."""
    fitting = (_LEADER_BUDGET if leads else _OTHER_BUDGET) / work
    return int(min(max(fitting, min(_STRETCH * fitting, _FAIR_RUNS), FEWEST_RUNS), _MOST_RUNS))
