"""Settings for the whole suite."""

import gc
import os
from collections import Counter

# Compiling makes millions of objects, and collecting them as often as usual costs a tenth of it.
gc.set_threshold(50_000)

# Tests run side by side, one process a core.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

settings.register_profile(
    "lowloss",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("lowloss")

_unoptimised_entries = {}


@pytest.fixture
def unoptimised(monkeypatch):
    """Compile sooner, to code that is up to ten times slower.

    It pays where tests play a few rounds each of many combinations that no other test uses.
    """
    monkeypatch.setattr("lowloss.compiled.cache._LEVEL", 0)
    monkeypatch.setattr("lowloss.compiled.jit._entries", _unoptimised_entries)


def pytest_collection_modifyitems(items):
    """End with the short files, so that no worker is left alone with a long one."""
    # Of several tests with one id, the workers would run one, and say nothing of the rest.
    if repeated := [id for id, n in Counter(item.nodeid for item in items).items() if n > 1]:
        raise pytest.UsageError(f"several tests have the id {repeated[0]}")
    items.sort(key=lambda item: item.path.parent.name in ("readers", "report"))
