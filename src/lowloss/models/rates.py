"""How often something rare befalls an option, such as an outage or a spike.

Each option's rate starts from that of all options, and that from a guess.
"""

from lowloss.compiled.jit import inlined

# The guess weighs as so many events, and each option borrows so many from the others.
GUESSED, BORROWED = 0.5, 3.0


@inlined
def borrowed_exposure(events: float, exposure: float, guess: float) -> float:
    """The exposure that goes with the `BORROWED` events, from the sums over all options."""
    return BORROWED * (exposure + GUESSED / guess) / (max(events, 0.0) + GUESSED)
