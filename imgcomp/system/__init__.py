"""The calls for which Python has no portable form. Each means the same on every system."""

import os
import sys
from typing import IO

if sys.platform == "win32":
    from imgcomp.system import windows as _own
else:
    from imgcomp.system import posix as _own

IS_WINDOWS = sys.platform == "win32"
MODE_BITS = _own.MODE_BITS
open_descriptor, temporary_file = _own.open_descriptor, _own.temporary_file
open_to_read, open_locked = _own.open_to_read, _own.open_locked
read_at, force_to_disk = _own.read_at, _own.force_to_disk
user_id, is_private = _own.user_id, _own.is_private
thread_clock, process_clock = _own.thread_clock, _own.process_clock


def flush_to_disk(file: IO[bytes]) -> None:
    file.flush()
    _own.sync_file(file.fileno())


def with_slashes(path: str) -> str:
    """Windows takes either separator, so the rest of imgcomp knows only this one."""
    return path.replace(os.sep, "/")
