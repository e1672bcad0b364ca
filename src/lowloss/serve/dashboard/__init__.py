"""The dashboard: one page that holds its own script and styles, and no data.

It is plain JavaScript with no build step. It builds text nodes and never markup, and its content
policy admits only its own script. Whatever lies above its table has a fixed height, so that no row
moves. Of many options a few are shown, and the leader or one that goes down joins at the end. A
command that gets no answer is shown as pending, and is sent again under one key. Hatched times in a
chart were pruned, or are still being read.
"""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from starlette.responses import HTMLResponse

_SCRIPTS = (
    "elements.js",
    "charts.js",
    "commands.js",
    "options.js",
    "results.js",
    "history.js",
    "page.js",
)


def page(status: int) -> HTMLResponse:
    html, policy = _assembled()
    headers = {"Content-Security-Policy": policy, "Cache-Control": "no-store"}
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return HTMLResponse(html, status, headers)


@cache
def _assembled() -> tuple[str, str]:
    """The page, and a policy under which only its own script runs and nobody may frame it."""
    style, script = _read("page.css"), "".join(map(_read, _SCRIPTS))
    html = _read("page.html").replace("/* style */", style).replace("/* script */", script)
    return html, (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "img-src data:; connect-src 'self'; form-action 'none'; frame-ancestors 'none'; "
        "base-uri 'none'"
    )


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
