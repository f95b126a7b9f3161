"""Lines on standard error."""

import logging
import re
import sys
from typing import Any

from imgcomp.formats.urls import without_credentials
from imgcomp.options import OPTION_NAMES
from imgcomp.wording import printable

_KEYWORD = re.compile(r"""`(\w+)(?:=(?:True|["']?([\w.]+)["']?))?`""")
_OTHER_KEYWORDS = (
    *("max_pixels", "strip", "identical", "lossless_for", "force", "append", "format"),
    *("files_from", "null", "scheduler", "radius", "heat_maps", "html", "image", "mask"),
    *("page", "region"),
)
_FLAGS = {name: "--" + name.replace("_", "-") for name in (*OPTION_NAMES, *_OTHER_KEYWORDS)}
_FLAGS |= {"model": "-m", "threads": "-j"}


def with_flags(message: str) -> str:
    """The library's messages name keywords, such as `max_pixels` or `device="cuda"`."""

    def flag(found: re.Match[str]) -> str:
        name, value = found.groups()
        return f"{_FLAGS[name]} {value or ''}".rstrip() if name in _FLAGS else found[0]

    return _KEYWORD.sub(flag, message)


def say(line: str) -> None:
    print(printable(with_flags(without_credentials(line))), file=sys.stderr, flush=True)


class Notices(logging.Handler):
    """Shows what the library logs. It pickles, so that a worker process can have it too."""

    def emit(self, record: logging.LogRecord) -> None:
        say(f"imgcomp: {record.getMessage()}")

    def __reduce__(self) -> tuple[Any, ...]:
        return Notices, ()


def show_notices(shown: bool) -> None:
    logger = logging.getLogger("imgcomp")
    logger.handlers = [Notices()] if shown else []
    logger.setLevel(logging.INFO)
