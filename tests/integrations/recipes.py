"""The manual's recipes, pointed at mock upstreams."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "gateway.md"


def recipe(heading, language, places):
    """The first such block under the heading, with each real address replaced."""
    section = PAGE.read_text(encoding="utf-8").partition(f"\n## {heading}\n")[2]
    code = re.search(rf"^```{language}\n(.*?)^```", section, re.M | re.S)[1]
    for real, mock in places.items():
        assert real in code
        code = code.replace(real, mock)
    assert "https://" not in code
    return code
