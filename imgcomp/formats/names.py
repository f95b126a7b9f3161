"""What the name of a file says about it."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

CONTAINER_SUFFIX = ".imgc"
MODEL_SUFFIX = ".imgm"
PACK_SUFFIX = ".imgp"
PARTIAL_SUFFIX = ".partial"
DECODED_SUFFIXES = (".png", ".tif", ".npy")  # what decoding adds to a name such as `a.jpg`
MAX_NAME_BYTES = 255
_INTO_PACK = re.compile(r"(.*?\.imgp)/.", re.IGNORECASE | re.DOTALL)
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


def pack_in(path: str) -> str | None:
    """The `set.imgp` of `set.imgp/a.png`."""
    found = _INTO_PACK.match(path)
    return found and found[1]


def is_reserved_name(path: str) -> bool:
    """Whether decoding would take a file of this name for imgcomp's own, and not bring it back."""
    return is_container_name(path) or is_kept_model_name(path) or is_pack_name(path)


def matches(path: str, name: str, globs: Iterable[str]) -> bool:
    """Whether a glob fits whole parts of `name`, or, if it has a slash, the start of `path`."""
    return any(
        fnmatchcase(f"/{name}/", f"*/{glob}/*")
        or ("/" in glob and fnmatchcase(f"{path.removeprefix('./')}/", f"{glob}/*"))
        for glob in (glob.removeprefix("./").rstrip("/") for glob in globs)
    )
