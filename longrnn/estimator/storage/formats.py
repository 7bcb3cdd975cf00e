"""What every stored file shares: a named and versioned format, read errors, and locking."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError

from longrnn.errors import InputError

VERSIONS = {"model": 3, "state": 3, "backtest": 2}
LOCK_TIMEOUT = 60  # seconds, for another run to finish writing


def build_header(kind: str) -> dict[str, Any]:
    """Return the `format` and `version` keys for a key of `VERSIONS`."""
    return {"format": f"longrnn-{kind}", "version": VERSIONS[kind]}


def parse_contents(text: bytes, kind: str, path: Path) -> dict[str, Any]:
    """Parse the JSON of the file at `path`. Raises InputError for another or a newer format."""
    values = dict(json.loads(text))
    if values.pop("format", None) != build_header(kind)["format"]:
        raise InputError(f"{path} is not a longrnn {kind}")
    if values["version"] > VERSIONS[kind]:
        raise InputError(
            f"{path} has {kind} format {values['version']}, and this longrnn reads up to "
            f"{VERSIONS[kind]}; upgrade longrnn"
        )
    return values


@contextmanager
def handle_read_errors(kind: str, path: Path, hint: str = "") -> Iterator[None]:
    """Convert the errors of parsing a damaged file to an InputError with `path` and `hint`."""
    try:
        yield
    except InputError, FileNotFoundError, PermissionError, IsADirectoryError, MemoryError:
        raise
    except ValidationError as error:
        detail = error.errors()[0]
        cause = detail["msg"].removeprefix("Value error, ")
        location = ".".join(map(str, detail["loc"]))
        raise InputError(f"{path} is damaged: {location and location + ': '}{cause}") from None
    except Exception:  # json, zipfile, zlib, NumPy and Arrow raise a dozen types for damage
        raise InputError(f"{path} is truncated, damaged or not a longrnn {kind}{hint}") from None


def check_writable(path: Path) -> None:
    """Raise InputError if `path` is a read-only file, which a rename could replace all the same."""
    if path.is_file() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        hint = "run `dvc unprotect` on it" if path.is_symlink() else "make it writable"
        raise InputError(f"{path} is read-only; {hint}, or choose another file")


@contextmanager
def lock_path(path: Path, timeout: float = LOCK_TIMEOUT) -> Iterator[None]:
    """Exclude other writers of `path`. Raises InputError after `timeout` seconds.

    The lock file is writable by every user, and the system releases it if the process dies.
    """
    target = path.resolve()
    lock_file = target.parent / f".{target.name}.lock"
    try:
        lock = FileLock(lock_file, timeout=timeout, mode=0o666).acquire()
    except Timeout:
        raise InputError(f"{path} is in use by another run; try again when it ends") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {lock_file}: {error.strerror}") from None
    with lock:
        yield
