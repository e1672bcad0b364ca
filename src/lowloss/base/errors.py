"""What lowloss raises and warns."""

import inspect
import warnings


class LowlossError(ValueError):
    """A `ValueError`, and the base of every error that input can cause.

    The message names the value and the cause, and the state stays as it was.
    """


class TooLarge(LowlossError):
    """Input is past a stated limit of size."""


class LimitError(LowlossError):
    """A request was not sent, since it fits no option's limits and `overflow="raise"` was given."""


class LowlossWarning(UserWarning):
    """A result was produced, but something makes it less trustworthy than usual."""


def warn(message: str) -> None:
    """Give a `LowlossWarning`, at the line of the user's code that led to it."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("lowloss.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, LowlossWarning, stacklevel=level)
