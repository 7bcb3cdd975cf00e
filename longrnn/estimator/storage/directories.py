"""Atomic replacement of an output directory, such as a model's."""

import ctypes
import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import NamedTuple

from longrnn.errors import InputError
from longrnn.estimator.storage import formats

AT_FDCWD, RENAME_EXCHANGE = -100, 2


class DirectoryFormat(NamedTuple):
    """The files that longrnn writes to one kind of directory."""

    kind: str  # a key of `formats.VERSIONS`
    header_file: str  # the JSON file that names the format
    other_files: tuple[str, ...]
    # Recognized without the header file: DVC removes only the outputs that a stage lists.
    stale_files: tuple[str, ...] = ()


def check_output_directory(directory: Path, expected: DirectoryFormat) -> None:
    """Raise InputError or OSError if `replace_directory` would. Call this before training."""
    _check_contents(directory, expected)
    with formats.lock_path(directory):
        target = directory.resolve()
        try:
            # A rename out of the directory fails exactly if it is read-only or a mount point.
            with TemporaryDirectory(".partial", ".", target.parent) as staging:
                if target.exists():
                    with NamedTemporaryFile(suffix=".partial", prefix=".", dir=target) as probe:
                        Path(probe.name).rename(Path(staging, "probe")).rename(probe.name)
        except OSError as error:
            raise InputError(
                f"cannot replace {directory} atomically ({error.strerror}); if it is a mount "
                f"point, write to {directory / expected.kind}"
            ) from None


@contextmanager
def replace_directory(directory: Path, expected: DirectoryFormat) -> Iterator[Path]:
    """Yield a staging directory that replaces `directory` if the block succeeds.

    Other tools' files, such as DVC's `.gitignore`, are kept. Raises InputError if `directory`
    holds anything else but an earlier output of the `expected` format.
    """
    target = directory.resolve()
    staging, backup = _get_sibling_path(directory, "partial"), _get_sibling_path(directory, "old")
    with formats.lock_path(directory):
        _check_contents(directory, expected)
        try:
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            yield staging
            if target.exists():
                for path in filter(_is_tool_file, target.iterdir()):
                    shutil.copy2(path, staging, follow_symlinks=False)
                shutil.copymode(target, staging)
            _install_directory(staging, target, backup, expected)
            shutil.rmtree(backup, ignore_errors=True)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def locate_directory(directory: Path, expected: DirectoryFormat) -> Path:
    """Return `directory`, or its backup while a replacement that is not atomic is unfinished."""
    backup = _get_sibling_path(directory, "old")
    is_whole = (directory / expected.header_file).exists()
    return backup if not is_whole and (backup / expected.header_file).exists() else directory


def _install_directory(
    staging: Path, target: Path, backup: Path, expected: DirectoryFormat
) -> None:
    """Give `target` the content of `staging`. `locate_directory` finds a whole one at all times."""
    if target.exists():
        if _swap_directories(staging, target):
            return
        if locate_directory(target, expected) == target:
            shutil.rmtree(backup, ignore_errors=True)
            try:
                target.rename(backup)
            except OSError as error:
                if error.errno != errno.EXDEV:  # a directory in a lower layer of overlayfs
                    raise
                shutil.copytree(target, backup, symlinks=True)
    if not target.exists():
        staging.rename(target)
        return
    # Files can be renamed where their directory cannot. The header goes first, and returns last.
    for name in expected.header_file, *expected.other_files, *expected.stale_files:
        (target / name).unlink(missing_ok=True)
    for path in sorted(staging.iterdir(), key=lambda path: path.name == expected.header_file):
        path.replace(target / path.name)


def _is_tool_file(path: Path) -> bool:
    return path.is_file() and (path.name.startswith(".") or path.suffix == ".dvc")


def _check_contents(directory: Path, expected: DirectoryFormat) -> None:
    if not directory.exists():
        return
    if not directory.is_dir() or directory.samefile("."):
        what = "the current directory" if directory.is_dir() else "a file"
        raise InputError(f"{directory} is {what}; a {expected.kind} needs a directory of its own")
    header_path = locate_directory(directory, expected) / expected.header_file
    own_names = set(expected.stale_files)
    marker = f'"{formats.build_header(expected.kind)["format"]}"'.encode()
    if header_path.is_file() and marker in header_path.read_bytes():
        own_names |= {expected.header_file, *expected.other_files}
    foreign_names = [
        path.name
        for path in directory.iterdir()
        if not (_is_tool_file(path) or (path.name in own_names and path.is_file()))
    ]
    if foreign_names:
        raise InputError(
            f"{directory} holds {min(foreign_names)!r}, which is no part of a longrnn "
            f"{expected.kind}; move it, or choose another directory"
        )


def _swap_directories(first: Path, second: Path) -> bool:
    """Exchange two directories atomically, and return whether the system could."""
    if os.name != "posix":
        return False
    libc, old, new = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):  # Linux
        return bool(libc.renameat2(AT_FDCWD, old, AT_FDCWD, new, RENAME_EXCHANGE) == 0)
    return hasattr(libc, "renamex_np") and libc.renamex_np(old, new, RENAME_EXCHANGE) == 0  # macOS


def _get_sibling_path(directory: Path, suffix: str) -> Path:
    target = directory.resolve()
    return target.parent / f".{target.name}.{suffix}"
