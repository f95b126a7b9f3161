"""The CPU quota and memory limit of the container or service that this process runs in.

Linux keeps them in a tree of control groups, in version 1 one tree for each resource. A limit on
any group above the process's own applies too. They are read once.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath


@cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """In cores, rounded up."""
    quotas = []
    for folder in _groups(root, "cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = _positive_numbers(folder, names)
                quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


@cache
def memory_limit(root: Path = Path("/")) -> int | None:
    """In bytes. Version 1 writes "no limit" as a number near 2**63."""
    limits = []
    for folder in _groups(root, "memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            with suppress(OSError):
                limits += _positive_numbers(folder, [name])
    return min(limits, default=None)


def _positive_numbers(folder: Path, names: list[str]) -> list[int]:
    """Leaves out `max` and -1, which stand for no limit."""
    words = [word for name in names for word in (folder / name).read_bytes().split()]
    return [int(word) for word in words if word.isdigit() and int(word)]


def _groups(root: Path, resource: str) -> Iterator[Path]:
    """The folders of this process's groups for `resource`, and of those above them."""
    with suppress(OSError, ValueError):  # no Linux, or no /proc
        paths: dict[str, PurePosixPath] = {}  # by resource; version 2's one tree has no name
        for line in _lines(root / "proc/self/cgroup"):
            _, resources, path = line.split(":", 2)
            paths |= dict.fromkeys(resources.split(","), PurePosixPath(path))
        for line in _lines(root / "proc/self/mountinfo"):
            fields = line.split(" ")
            kind, options = fields[-3], fields[-1].split(",")
            if kind == "cgroup2" or (kind == "cgroup" and resource in options):
                own = paths.get(resource if kind == "cgroup" else "", PurePosixPath("/"))
                # A container may be shown only the branch of the tree that holds its own group.
                branch, mount_point = fields[3:5]
                below = own.relative_to(branch).parts if own.is_relative_to(branch) else ()
                for depth in range(len(below) + 1):
                    yield root.joinpath(mount_point.lstrip("/"), *below[:depth])


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8", "surrogateescape").splitlines()
