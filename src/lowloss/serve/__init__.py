"""The HTTP service, its dashboard and its client. docs/service.md describes them.

One request's way:

- Uvicorn, with the additions in connections.py, and Starlette take it to app.py. That asks guard.py
  whether the caller has the route's role, and has uploads.py read a body of bounded size.
- The handler checks the body, and queues a job with the agent's `Worker`. Its thread runs all the
  jobs that wait in one `Agent._batch`: reports first, in the order of their decisions, and then the
  new decisions, which can so share a pool of draws. Answers leave after the commit.
- Reads and an operator's changes follow in the same thread, outside the store's lock. Whatever may
  fit or compile, or has a large body, goes to another process: see fitting.py.
- Each second, service.py lists the agents and samples their totals, for the metrics.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from lowloss.base.errors import LowlossError


@contextmanager
def needs_extra() -> Iterator[None]:
    """For imports that need the libraries of the `serve` extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise LowlossError(
            f"{error.name} is not installed. In a clone of lowloss: pip install '.[serve]'."
        ) from None
