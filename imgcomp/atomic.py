"""Files that appear whole or not at all."""

# Paths stay strings here: making Path objects would take longer than writing a thumbnail.
# ruff: noqa: PTH101, PTH105, PTH108, PTH118, PTH119, PTH120

import functools
import os
import re
import shutil
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from imgcomp.errors import OutputError, writing_fault
from imgcomp.permissions import OWNER, Destination, destination_of, mode_replacing
from imgcomp.system import open_descriptor

_PARTIAL_NAME = re.compile(r"(\.imgcomp-[0-9a-f]{8})-[0-9a-f]{12}\.partial")
PARTIAL_NAME_BYTES = len(".imgcomp-01234567-0123456789ab.partial")
_open_partials: dict[str, str] = {}  # paths by name, since a folder can be spelled in many ways
_naming_lock = threading.RLock()  # a signal's handler may abandon outputs while its thread holds it


@contextmanager
def atomic_output(path: Path, mode: int | None = None) -> Iterator[BinaryIO]:
    """Write under a temporary name beside `path`, and rename once the block has succeeded."""
    with partial_output(path, mode) as file:
        yield file
    try:
        publish_partial(file.name, path, replace=True)
    finally:
        discard_partial(file.name)


@contextmanager
def partial_output(
    path: str | Path,
    mode: int | None = None,
    destination: Destination | None = None,
    *,
    under_umask: bool = True,
) -> Iterator[BinaryIO]:
    """A file beside `path`, which stays, to be published or discarded, if the block succeeds.

    It is never more open than `mode`, nor than the file that it is to replace. With no `mode` it
    takes that file's. `destination` saves looking at the folder again.
    """
    partial = _partial_path(path)
    with _writing(path):
        destination = destination or destination_of(os.path.dirname(path) or ".")
        widest = mode_replacing(path, destination.group)
        if mode is None:
            mode, under_umask = (0o666, True) if widest is None else (widest, False)
        final = mode if widest is None else mode & (widest | OWNER)
        with _naming_lock:
            file = open(partial, "x+b", opener=functools.partial(open_descriptor, mode=final))  # noqa: SIM115
            _open_partials[os.path.basename(partial)] = partial
        if not under_umask:
            with suppress(OSError):  # some file systems have no permissions
                os.chmod(partial, final)
        try:
            with file:
                yield file
        except BaseException:
            discard_partial(partial)
            raise


@contextmanager
def partial_folder(path: Path) -> Iterator[Path]:
    """A private folder beside `path`, for its parts. It goes when the block ends."""
    with _writing(path):
        (folder := Path(_partial_path(path))).mkdir(0o700)
    try:
        yield folder
    finally:
        with _naming_lock:
            shutil.rmtree(folder, ignore_errors=True)


def publish_partial(partial: str | Path, path: str | Path, *, replace: bool) -> None:
    with _writing(path), _naming_lock:
        if not replace and os.path.lexists(path):
            raise OutputError(f"{path} appeared while it was being written, and is kept")
        os.replace(partial, path)
        _open_partials.pop(os.path.basename(partial), None)


def discard_partial(partial: str | Path) -> None:
    with suppress(OSError):
        os.unlink(partial)
    _open_partials.pop(os.path.basename(partial), None)


def discard_open_file(path: Path) -> None:
    """Free its name at once. On Windows, a deleted file may keep that until it is closed."""
    discard_partial(path.rename(_partial_path(path)))


def hand_over_outputs() -> None:
    """Leave this process's partial files to the one that publishes them."""
    _open_partials.clear()


def abandon_outputs() -> None:
    """Remove what other threads are writing, and let them write no more. Call just before exit."""
    _naming_lock.acquire()
    for partial in list(_open_partials.values()):
        discard_partial(partial)


def is_partial_name(name: str) -> bool:
    return _PARTIAL_NAME.fullmatch(name) is not None


def remove_partials(folder: Path, outputs: Iterable[str | Path]) -> None:
    """Remove what a killed run left of these outputs in `folder`, and nothing of any other run."""
    with suppress(OSError):
        names = (entry.name for entry in os.scandir(folder))
        if partials := [match for name in names if (match := _PARTIAL_NAME.fullmatch(name))]:
            prefixes = set(map(_partial_prefix, outputs))
            for match in partials:
                if match[1] in prefixes and (folder / match[0]).is_dir():
                    shutil.rmtree(folder / match[0])
                elif match[1] in prefixes:
                    (folder / match[0]).unlink()


@contextmanager
def _writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {writing_fault(error)}") from error


def _partial_path(path: str | Path) -> str:
    name = f"{_partial_prefix(path)}-{os.urandom(6).hex()}.partial"
    return os.path.join(os.path.dirname(path), name)


def _partial_prefix(path: str | Path) -> str:
    """A hash, since the name itself may already be as long as a name can be."""
    return f".imgcomp-{zlib.crc32(os.fsencode(os.path.basename(path))):08x}"


def _renew_lock() -> None:
    global _naming_lock
    _naming_lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # another thread may hold the lock at the moment of a fork
    os.register_at_fork(after_in_child=_renew_lock)
