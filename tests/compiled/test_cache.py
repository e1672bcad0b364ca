"""The disk cache serves code wherever it is right, and nowhere else."""

import os
import shutil
import subprocess
import sys
from types import ModuleType

import llvmlite.binding as llvm
import numpy as np
import pytest

from lowloss.compiled import cache, cpus, disk, jit, machine, notice, parts, states

SOURCE = """
import math
from typing import NamedTuple
import numpy as np
from lowloss.compiled.jit import inlined, kernel, state

step, weights, bounds = 1, np.array([1.0, 2.0]), (0, 5)

@kernel
def callee():
    return 2 * step + weights[1] + bounds[1] + settings.offset + math.floor(0.5)

@state()
class Cached(NamedTuple):
    start: int

    def value(self):
        return self.start + callee()

    def unused(self):
        return 7

@kernel
def entry(part):
    return np.round(0.25, decimals=0) + part.value()
"""
x86 = pytest.mark.skipif(len(cpus.family()) == 1, reason="this family has one level of CPU")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The only place for compiled code."""
    monkeypatch.setattr(disk, "folders", lambda: [tmp_path / "cache"])
    return tmp_path / "cache"


@pytest.fixture
def run(folder, monkeypatch):
    """Run `entry` as a new process would. Gives its value, and whether it was compiled."""

    def run(source=SOURCE, offset=0):
        monkeypatch.setattr(parts, "_parts", {})
        monkeypatch.setattr(jit, "_states", {})
        module = ModuleType("example")
        module.settings = ModuleType("settings")
        module.settings.offset = offset
        monkeypatch.setitem(sys.modules, "example", module)
        exec(source, vars(module))
        before = cache.compilations()
        return module.entry(module.Cached(100)), cache.compilations() > before

    return run


def key(source, offset=0):
    settings = ModuleType("settings")
    settings.offset = offset
    names = {"__name__": "example", "settings": settings}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jit, "_states", {})
        exec(source, names)
    return parts.key_of(names["entry"], (states.type_of(names["Cached"](100)),))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2 * step", "3 * step"),
        ("= 1, np", "= 2, np"),
        ("= 1, np", "= 1.0, np"),
        ("2.0]", "2.0000000000000004]"),
        ("(0, 5)", "(0, 6)"),
        ("math.floor", "math.ceil"),
        ("self.start +", "self.start -"),
        ("decimals=", "out="),
        ("@kernel", "@inlined"),
    ],
)
def test_an_edit_to_anything_that_is_reached_changes_the_key(old, new):
    assert key(SOURCE.replace(old, new)) != key(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return 7", "return 8"),
        ("def callee():", "def callee():\n    'A docstring.'\n    # A comment."),
        ("import math", "import math\n\nunread = 3\n"),
    ],
)
def test_an_edit_to_anything_else_does_not(old, new):
    assert old in SOURCE
    assert key(SOURCE.replace(old, new)) == key(SOURCE)


def test_an_edited_constant_in_another_module_gives_the_new_value(run):
    assert run() == (109, True)
    assert run() == (109, False)
    assert run(offset=3) == (112, True)
    assert run() == (109, False)


def test_an_edit_translates_only_the_functions_that_reach_it(run):
    run()
    before = notice._functions
    assert run(SOURCE.replace("+ part.value()", "- part.value()")) == (-109, True)
    assert notice._functions == before + 1


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + bytes(8) + data[107:]],
)
def test_damaged_files_are_replaced(run, folder, damage):
    run()
    for file in folder.iterdir():
        file.write_bytes(damage(file.read_bytes()))
    assert run() == (109, True)
    assert run() == (109, False)


@pytest.fixture
def nothing_pasted(monkeypatch):
    monkeypatch.setattr(parts, "_SHORT", 0)


def test_a_missing_callee_is_compiled_again(run, folder, nothing_pasted):
    run()
    for file in folder.iterdir():
        if not getattr(disk.read(file.stem), "callees", None):
            file.unlink()
    assert run() == (109, True)


def test_a_long_kernel_becomes_machine_code_once(run, nothing_pasted, monkeypatch):
    built, build = [], machine.build
    monkeypatch.setattr(machine, "build", lambda *given: built.append(given) or build(*given))
    assert (run(), len(built)) == ((109, True), 4)
    edited = SOURCE.replace("+ part.value()", "- part.value()")
    assert (run(edited), len(built)) == ((-109, True), 6)  # `entry`, and Python's way into it


def test_with_nowhere_to_write_code_is_still_read_or_compiled(run, folder, monkeypatch):
    run()
    monkeypatch.setattr(os, "access", lambda *_: False)
    files = set(folder.iterdir())
    assert run() == (109, False)
    assert run(offset=1) == (110, True)
    assert set(folder.iterdir()) == files


def test_a_file_in_place_of_the_folder_is_no_error(run, folder):
    folder.touch()
    assert run() == (109, True)


def test_code_that_holds_an_address_is_not_kept(run):
    source = SOURCE.replace("np.array([1.0, 2.0])", "np.full(200_000, 2.0)")
    assert run(source) == (109, True)
    assert run(source) == (109, True)


@x86
def test_a_cpu_gets_only_code_that_it_can_run(run, folder, monkeypatch):
    if len(cpus.usable()) == 1:
        pytest.skip("this machine runs only the lowest level")
    run()
    entry = cache.entries_used()[-1]
    features = {**llvm.get_host_cpu_features(), "fma": False}
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: features)
    monkeypatch.setattr(cpus, "usable", cpus.usable.__wrapped__)
    assert cpus.usable() == ["x86-64"]
    assert run() == (109, True)
    (folder / f"{entry.key_for('x86-64')}.nbc").unlink()
    assert cache.keep(cache.entries_used()[-1], "x86-64")
    assert run() == (109, False)


def test_another_process_reads_a_copy_unless_its_tools_differ(tmp_path):
    def run(folder, prelude=""):
        program = (
            f"{prelude}\nimport example; from lowloss.compiled.cache import compilations\n"
            "print(example.entry(example.Cached(100)), compilations())"
        )
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
        command = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(command, cwd=folder, env=environment, text=True).split()

    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    (first / "example.py").write_text(SOURCE.replace("settings.offset + ", ""))
    assert run(first) == ["109.0", "1"]
    shutil.copytree(first, second, copy_function=shutil.copyfile)
    assert run(second) == ["109.0", "0"]
    assert run(second, "import numba; numba.__version__ += '.1'") == ["109.0", "1"]


EVERY_KEY = """
import importlib, pkgutil, lowloss
from lowloss.compiled.fingerprint import fingerprint
for found in pkgutil.walk_packages(lowloss.__path__, "lowloss."):
    if not found.name.endswith("__main__") and ".integrations." not in found.name:
        for value in list(vars(importlib.import_module(found.name)).values()):
            for each in list(vars(value).values()) if isinstance(value, type) else [value]:
                if type(each).__name__ == "function" and hasattr(each, "_options"):
                    print(each.__qualname__, fingerprint(each, ()))
"""


def test_no_key_depends_on_the_vector_instructions_that_numpy_uses():
    """If this fails, compute the table that the kernel reads with `math`."""
    found = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    plain = os.environ | {"NPY_DISABLE_CPU_FEATURES": " ".join(found)}
    here, elsewhere = (
        set(subprocess.check_output([sys.executable, "-c", EVERY_KEY], env=env).splitlines())
        for env in (os.environ, plain)
    )
    assert len(here) > 100
    assert here == elsewhere
