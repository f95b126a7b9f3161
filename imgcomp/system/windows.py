"""Windows. `posix` says what each name means."""

import ctypes
import errno
import msvcrt
import os
import secrets
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID
from pathlib import Path
from typing import BinaryIO

assert sys.platform == "win32"  # type checkers elsewhere skip the rest

MODE_BITS = 0o755  # it reports every file as writable by all, which a pack must not record
sync_file = os.fsync
thread_clock = process_clock = time.perf_counter  # its processor times go in steps of 16 ms

_GENERIC_READ, _GENERIC_WRITE = 1 << 31, 1 << 30
_SHARE_READ, _SHARE_WRITE, _SHARE_DELETE = 1, 2, 4
_DISPOSITIONS = {os.O_CREAT | os.O_EXCL: 1, 0: 3, os.O_CREAT: 4}
_SHARING_VIOLATION = 32
_create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
_create_file.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
_create_file.restype = HANDLE
_position_locks: dict[int, threading.Lock] = defaultdict(threading.Lock)  # by descriptor


def open_descriptor(path: str, flags: int, mode: int = 0o777) -> int:
    """Unlike `os.open`, it shares the right to rename and delete. A writer shuts out other writers.

    A new file takes its folder's access list, whatever the `mode`.
    """
    writes = flags & (os.O_WRONLY | os.O_RDWR)
    access = _GENERIC_READ | (_GENERIC_WRITE if writes else 0)
    sharing = _SHARE_READ | _SHARE_DELETE | (0 if writes else _SHARE_WRITE)
    disposition = _DISPOSITIONS[flags & (os.O_CREAT | os.O_EXCL)]
    if "\0" in (path := os.fspath(path)):  # Windows would take it for the end
        raise ValueError("embedded null character")
    handle = _create_file(path, access, sharing, None, disposition, 0, None)
    if handle == HANDLE(-1).value:
        code = ctypes.get_last_error()
        raise OSError(None, ctypes.FormatError(code).rstrip("."), path, code)
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def open_to_read(path: str) -> int:
    return open_descriptor(path, os.O_RDONLY)


def open_locked(path: str, mode: int) -> int:
    if os.path.islink(path):  # noqa: PTH114
        raise OSError(errno.ELOOP, "it is a symbolic link", path)
    try:
        return open_descriptor(path, os.O_RDWR | os.O_CREAT)
    except OSError as error:
        if error.winerror == _SHARING_VIOLATION:
            raise BlockingIOError from error
        raise


def temporary_file(folder: str) -> BinaryIO:
    """Not `tempfile`'s, which tries two billion names in a folder that it may not write."""
    path = Path(folder, f".imgcomp-{secrets.token_hex(8)}")
    return open(path, "x+b", opener=lambda name, flags: os.open(name, flags | os.O_TEMPORARY))


def read_at(descriptor: int, count: int, offset: int) -> bytes:
    """With no `fork`, only threads share the position."""
    with _position_locks[descriptor]:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, count)


def user_id() -> int:
    return 0


def is_private(status: os.stat_result) -> bool:
    return True  # each user has a temporary folder of their own


def force_to_disk(paths: Iterable[str]) -> list[str]:
    """Only one who may write a file may flush it."""
    refused = []
    for path in paths:
        try:
            with open(path, "r+b") as file:  # noqa: PTH123
                os.fsync(file.fileno())
        except PermissionError:
            refused.append(path)
    return refused
