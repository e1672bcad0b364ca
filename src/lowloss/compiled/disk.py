"""Files named by a hash of what made them, so that any process may use any that it can read.

A folder may be read-only, belong to another user, or be copied to another path or machine. A
damaged file is compiled again. With no folder to write to, each process compiles what it cannot
find. Nothing is ever removed.
"""

import contextlib
import os
import pickle
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
import platformdirs

PACKAGE_FOLDER = Path(__file__).with_name("cached")

# A process that holds a lock for longer has probably been suspended.
_PATIENCE_SECONDS = 120


def folders() -> list[Path]:
    """Where to look. The first of them that can be written takes new files."""
    chosen = [Path(numba.config.CACHE_DIR, "lowloss")] if numba.config.CACHE_DIR else []
    users = platformdirs.user_cache_path("lowloss")
    return [*chosen, PACKAGE_FOLDER, *([users] if users.is_absolute() else [])]


def writable_folder() -> Path | None:
    for folder in folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK | os.X_OK):
                return folder
    return None


def read(key: str, places: list[Path] | None = None) -> Any:
    """What was written under `key`, or None if no folder has a sound copy."""
    for folder in places or folders():
        # zlib's checksum finds damage. Unpickling can fail in any way, as it imports classes.
        with contextlib.suppress(Exception):
            return pickle.loads(zlib.decompress((folder / f"{key}.nbc").read_bytes()))
    return None


def write(key: str, value: object) -> bool:
    """Keep `value` if that is possible, and say whether it was. Readers never see half a file."""
    folder = writable_folder()
    if folder is None:
        return False
    draft = folder / f"{uuid.uuid4().hex}.tmp"
    try:
        draft.write_bytes(zlib.compress(pickle.dumps(value)))
        draft.replace(folder / f"{key}.nbc")
    except (OSError, pickle.PicklingError, AttributeError):  # the last is for a local class
        _remove(draft)
        return False
    return True


@contextlib.contextmanager
def turn_to_write(key: str) -> Iterator[None]:
    """Wait for any other process that is making `key`. This only saves work, so it may fail."""
    from filelock import FileLock

    with contextlib.ExitStack() as stack:
        if folder := writable_folder():
            lock = folder / f"{key}.lock"
            with contextlib.suppress(OSError, NotImplementedError):
                stack.enter_context(FileLock(lock, timeout=_PATIENCE_SECONDS))
                stack.callback(_remove, lock)
        yield


def _remove(file: Path) -> None:
    with contextlib.suppress(OSError):
        file.unlink()
