"""Text for people."""

import logging
import re
import sys
from typing import Any

from imgcomp.options import OPTION_NAMES

_KEYWORD = re.compile(r"""`(\w+)(?:=(?:True|["']?([\w.]+)["']?))?`""")
_OTHER_KEYWORDS = (
    *("max_pixels", "strip", "identical", "lossless_for", "force", "append", "format"),
    *("radius", "scheduler"),
)
_FLAGS = {name: "--" + name.replace("_", "-") for name in (*OPTION_NAMES, *_OTHER_KEYWORDS)}
_FLAGS |= {"model": "-m", "threads": "-j"}


def with_flags(message: str) -> str:
    """The library's messages name keywords, such as `max_pixels` or `device="cuda"`."""

    def flag(found: re.Match[str]) -> str:
        name, value = found.groups()
        return f"{_FLAGS[name]} {value or ''}".rstrip() if name in _FLAGS else found[0]

    return _KEYWORD.sub(flag, message)


def printable(text: str) -> str:
    """Spell out what a terminal would obey or choke on: a file's name can hold any byte."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(line: str) -> None:
    print(printable(with_flags(line)), file=sys.stderr, flush=True)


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_text(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def time_text(seconds: float) -> str:
    for unit, scale in (("h", 3600), ("min", 60)):
        if seconds >= 2 * scale:
            return f"{seconds / scale:.1f} {unit}"
    return f"{seconds:.1f} s"


def saving_text(source_bytes: int, output_bytes: int) -> str:
    saving = 1 - output_bytes / max(source_bytes, 1)
    change = f"{abs(saving):.1%} {'smaller' if saving >= 0 else 'larger'}"
    return f"{size_text(source_bytes)} -> {size_text(output_bytes)}, {change}"
