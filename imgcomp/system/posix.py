"""Linux and macOS."""

import errno
import fcntl
import os
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO

assert sys.platform != "win32"  # type checkers there skip the rest

MODE_BITS = 0o777  # those of a file's mode that tell who may use it
open_descriptor = os.open  # the file may be renamed or deleted while it is open
read_at = os.pread  # for any thread, or forked process, at any time
user_id = os.geteuid
thread_clock, process_clock = time.thread_time, time.process_time


def open_to_read(path: str) -> int:
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not hang this


def open_locked(path: str, mode: int) -> int:
    """To read and write; made if it is missing. Raises BlockingIOError if another has it so."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, mode)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise
    except OSError:  # some network file systems have no locks
        pass
    with suppress(OSError):  # and some no permissions
        os.fchmod(descriptor, os.fstat(descriptor).st_mode & mode)
    return descriptor


def temporary_file(folder: str) -> BinaryIO:
    """It goes when its last descriptor is closed, however the process ends."""
    return tempfile.TemporaryFile(dir=folder)


def is_private(status: os.stat_result) -> bool:
    return status.st_uid == user_id() and not status.st_mode & 0o077


def sync_file(descriptor: int) -> None:
    os.fsync(descriptor)
    _empty_drive_cache(descriptor)


def force_to_disk(paths: Iterable[str]) -> list[str]:
    """Returns those for which the system does not allow it."""
    os.sync()
    if sys.platform != "linux":  # only there does that wait for the disks
        last_on_device = {}
        for path in paths:
            with open(path, "rb") as file:  # noqa: PTH123
                os.fsync(file.fileno())
                last_on_device[os.fstat(file.fileno()).st_dev] = path
        for path in last_on_device.values():
            with open(path, "rb") as file:  # noqa: PTH123
                _empty_drive_cache(file.fileno())
    return []


def _empty_drive_cache(descriptor: int) -> None:
    """On macOS, `fsync` leaves the data in the drive's memory. This call writes all of that."""
    try:
        if hasattr(fcntl, "F_FULLFSYNC"):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):  # as on a network
            raise
