"""What the name of a file says about it."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from imgcomp.atomic import PARTIAL_NAME_BYTES, is_partial_name
from imgcomp.errors import OptionError
from imgcomp.formats.urls import is_url, shown
from imgcomp.system import with_slashes

CONTAINER_SUFFIX = ".imgc"
MODEL_SUFFIX = ".imgm"
PACK_SUFFIX = ".imgp"
PARTIAL_SUFFIX = ".partial"
DECODED_SUFFIXES = (".png", ".tif", ".npy")  # what decoding adds to a name such as `a.jpg`
UNSAFE_NAME = "its name would lead out of the output folder, on this system or on another"
MAX_NAME_BYTES = 255
_MAX_PATH_BYTES = 4095
_COMPRESSIONS = {
    **dict.fromkeys((".tar.gz", ".tgz"), "gzip"),
    **dict.fromkeys((".tar.bz2", ".tbz", ".tbz2"), "bz2"),
    **dict.fromkeys((".tar.xz", ".txz"), "xz"),
    **dict.fromkeys((".tar.zst", ".tzst"), "zstd"),
    ".tar.lzma": "lzma",
    ".tar.lz4": "lz4",
}
_ARCHIVE_SUFFIXES = (".zip", ".tar", *_COMPRESSIONS)
_HOLDER = re.compile(
    f"({'|'.join(map(re.escape, (PACK_SUFFIX, *_ARCHIVE_SUFFIXES)))})(?=/.)",
    re.IGNORECASE | re.DOTALL,
)
# From a root or a drive; an empty part or `.`; `..` between slashes of either kind; a NUL.
_LEADS_OUT = re.compile(r"\A(\\|[A-Za-z]:[\\/])|(\A|/)\.?(/|\Z)|(\A|[\\/])\.\.([\\/]|\Z)|\0")
_NOT_ON_WINDOWS = {
    "a name with {!r}": re.compile(r'([<>:"\\|?*\x00-\x1f])'),
    "a name that ends in {!r}": re.compile(r"([. ])(?:/|\Z)"),
    "a file named {!r}, like a device": re.compile(
        r"(?:\A|/)(CON|PRN|AUX|NUL|(?:COM|LPT)[1-9¹²³]|CON(?:IN|OUT)\$) *(?:[./]|\Z)", re.IGNORECASE
    ),
}
_KEPT_MODEL = re.compile(r"[0-9a-f]{8}\.imgm")


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def is_container_name(path: str) -> bool:
    name = base_name(path).lower()
    stem = name.removesuffix(CONTAINER_SUFFIX)
    return stem != name and stem not in ("", ".", "..")


def without_container_suffix(path: str) -> str:
    return path[: -len(CONTAINER_SUFFIX)] if is_container_name(path) else path


def is_model_name(path: str) -> bool:
    return path.lower().endswith(MODEL_SUFFIX)


def is_kept_model_name(path: str) -> bool:
    return _KEPT_MODEL.fullmatch(base_name(path)) is not None


def is_pack_name(path: str) -> bool:
    return path.lower().endswith(PACK_SUFFIX)


def is_archive_name(path: str) -> bool:
    return path.lower().endswith(_ARCHIVE_SUFFIXES)


def is_zip_name(path: str) -> bool:
    return path.lower().endswith(".zip")


def compression_named(path: str) -> str | None:
    """Of a tar archive."""
    return next((kind for end, kind in _COMPRESSIONS.items() if path.lower().endswith(end)), None)


def holders_in(path: str) -> list[str]:
    """The `set.imgp` of `set.imgp/a.png`, or the like for an archive; any may be a mere folder."""
    return [path[: found.end()] for found in _HOLDER.finditer(path)]


def pack_in(path: str) -> str | None:
    return next(filter(is_pack_name, holders_in(path)), None)


def is_reserved_name(path: str) -> bool:
    """Whether decoding would take a file of this name for imgcomp's own, and not bring it back."""
    is_output = is_container_name(path) or is_kept_model_name(path) or is_pack_name(path)
    return is_output or is_partial_name(base_name(path))  # or for what a killed run left


def is_safe_name(name: str) -> bool:
    """Whether it stays below the folder that it is joined to, on any system."""
    return not _LEADS_OUT.search(name)


def windows_fault(name: str) -> str | None:
    """Why Windows would refuse this relative path, or take it for another."""
    for what, pattern in _NOT_ON_WINDOWS.items():
        if found := pattern.search(name):
            return f"Windows cannot hold {what.format(found[1])}; a tar or zip archive can"
    return None


def length_fault(path: str) -> str | None:
    """Why a file system would refuse this output, or the partial file that comes before it."""
    if len(path) <= MAX_NAME_BYTES // 4:  # a character takes at most four bytes
        return None
    # Linux counts bytes, and the other systems count characters.
    parts = [
        len(os.fsencode(part) if sys.platform == "linux" else part) for part in path.split("/")
    ]
    if max(parts) > MAX_NAME_BYTES:
        return f"a part of its name is longer than the {MAX_NAME_BYTES} bytes allowed"
    parts[-1] = max(parts[-1] + len(CONTAINER_SUFFIX), PARTIAL_NAME_BYTES)
    if sum(parts) + path.count("/") > _MAX_PATH_BYTES:
        return f"its output's path would be longer than the {_MAX_PATH_BYTES:,} bytes allowed"
    return None


def folders_above(path: str) -> Iterator[str]:
    """The nearest first."""
    while path := path.rpartition("/")[0]:
        yield path


def add_folders_above(path: str, folders: set[str]) -> None:
    for folder in folders_above(path):
        if folder in folders:
            return
        folders.add(folder)


def refuse_unsupported_output(output: str | None) -> None:
    """For the commands that write neither archives nor packs."""
    if output and is_url(output):
        raise OptionError(
            f"{shown(output)} is a URL, and only encode writes to one, a pack ({PACK_SUFFIX}); "
            "write to a local path, and then upload that"
        )
    if output and is_archive_name(output):
        raise OptionError(
            f"{output} names an archive, which only decode writes; name a folder (ending in /)"
            f" or, for encode, a pack ({PACK_SUFFIX})"
        )


def matches(path: str, name: str, globs: Iterable[str]) -> bool:
    """Whether a glob fits whole parts of `name`, or, if it has a slash, the start of `path`."""
    return any(
        fnmatchcase(f"/{name}/", f"*/{glob}/*")
        or ("/" in glob and fnmatchcase(f"{path.removeprefix('./')}/", f"{glob}/*"))
        for glob in (with_slashes(glob).removeprefix("./").rstrip("/") for glob in globs)
    )
