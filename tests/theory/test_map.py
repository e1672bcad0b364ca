"""The package's list of results names tests that exist."""

import re
from pathlib import Path

from lowloss import theory

HERE = Path(__file__).parent


def test_every_test_that_the_package_names_exists():
    source = "".join(path.read_text(encoding="utf-8") for path in HERE.glob("test_*.py"))
    named = set(re.findall(r"test_\w+", theory.__doc__))
    assert named
    assert named <= set(re.findall(r"^def (test_\w+)", source, re.M))
