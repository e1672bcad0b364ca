"""The manual's examples run, its links and flags exist, and its reference is current."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from servers import Served, required
from typer.main import get_command
from typer.testing import CliRunner

import lowloss as ll
from lowloss.cli import app
from lowloss.serve.client.agent import RemoteAgent

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = runpy.run_path(str(ROOT / "scripts" / "make_reference.py"))
SERVICE = "http://127.0.0.1:8750"


def examples(page):
    """Other tests run the blocks that need a gateway, a proxy or a database."""
    text = page.read_text(encoding="utf-8")
    return re.findall(r"^```(python|sh|js|toml)\n(.*?)^```", text, re.M | re.S)


class Reader:
    """Someone who follows a page from its top, in the current folder."""

    def __init__(self, stack):
        self.stack, self.served, self.printed = stack, None, ""
        self.names = {"__name__": "__main__"}

    def follow(self, page):
        for language, code in examples(page):
            if SERVICE in code:
                self.served = self.served or self.serve(".")
                code = code.replace(SERVICE, self.served.url)
            getattr(self, language)(code)

    def serve(self, *arguments):
        return self.stack.enter_context(Served(*arguments, "--timeout", 300))

    def python(self, code):
        # The machine may be so busy that the examples' timeouts would pass.
        exec(re.sub(r"(ll\.connect\(.*)\)", r"\1, timeout=200)", code), self.names)

    def js(self, code):
        node = required("Node", shutil.which("node"))
        self.run(node, "--input-type=module", "-e", code.replace("timeout(5000)", "timeout(2e5)"))

    def toml(self, code):
        """Its first line is a comment that names its file."""
        Path(code.split()[1]).write_text(code)

    def sh(self, code):
        if not code.startswith("lowloss "):
            required("curl", shutil.which("curl"))
            self.run("sh", "-ec", code)
            return
        for line in code.replace("\\\n", " ").splitlines():
            _, *words = shlex.split(line, comments=True)
            if words[0] == "serve":
                self.served = self.serve(*words[1:])
            else:
                result = CliRunner().invoke(app, words, catch_exceptions=False)
                assert result.exit_code == 0, result.output
                self.printed += result.stdout

    def run(self, *command):
        output = subprocess.check_output(command, env=os.environ | {"no_proxy": "*"}, text=True)
        assert '"error"' not in output

    def status(self, name):
        return self.served.http.get(f"/v1/agents/{name}").json()


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        yield Reader(stack)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page.stem not in ("tutorial", "service")],
    ids=lambda page: page.name,
)
def test_examples_run(page, reader):
    reader.follow(page)


def test_the_tutorial_goes_as_it_says(reader):
    page = ROOT / "docs" / "tutorial.md"
    reader.follow(page)
    assert re.search(r"```text\n(.*)", page.read_text(encoding="utf-8"))[1] in reader.printed
    assert len(reader.names["senders"]) == 100
    assert [row["drained"] for row in reader.status("mail")["options"]] == [False, False, True]


def test_the_services_examples_reach_it(reader):
    reader.follow(ROOT / "docs" / "service.md")
    assert sum(row["observations"] for row in reader.status("mail")["options"]) == 2
    assert [row["observations"] for row in reader.status("edge")["options"]] == [9500, 500]
    assert "would change limits of alpha" in reader.printed


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_pages_that_the_code_mentions_exist():
    files = [
        file for name in ("src", "benchmarks", "scripts") for file in ROOT.glob(f"{name}/**/*.py")
    ]
    text = "".join(file.read_text(encoding="utf-8") for file in [*files, ROOT / "Makefile"])
    named = set(re.findall(r"docs/\w+\.md", text))
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_commands_in_the_manual_have_their_flags():
    commands = dict(REFERENCE["commands"](get_command(app), "lowloss"))
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    uses = re.findall(rf"(?:^|`)({'|'.join(commands)}) ([^`\n]*)", text, re.M)
    assert uses
    for name, rest in uses:
        flags = {flag for each in commands[name].params for flag in each.opts + each.secondary_opts}
        assert set(re.findall(r"--[\w-]+", rest)) <= flags, (name, rest)


def test_the_reference_is_current():
    written = REFERENCE["PAGE"].read_text(encoding="utf-8")
    assert written == REFERENCE["page"](), "Run `python scripts/make_reference.py`."


def test_the_reference_names_every_public_name_and_method():
    reference = REFERENCE["PAGE"].read_text(encoding="utf-8")
    names = [*ll.__all__, *ll.baselines.__all__, *ll.theory.__all__, *ll.testing.__all__]
    for kind in (ll.Agent, RemoteAgent, ll.Decision, ll.LossTable, ll.Prior, ll.Result):
        names += [name for name in dir(kind) if not name.startswith("_")]
    assert [name for name in names if not re.search(rf"([`.]|### ){name}\b", reference)] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
