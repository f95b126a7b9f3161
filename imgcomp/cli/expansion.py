"""What a shell does to arguments, and on Windows leaves to the program."""

# ruff: noqa: PTH111, PTH207

import glob
import os
from collections.abc import Sequence

from imgcomp import system
from imgcomp.formats.urls import is_url


def with_home_expanded(arguments: Sequence[str]) -> Sequence[str]:
    if not system.IS_WINDOWS:
        return arguments
    return [os.path.expanduser(one) if one[:2] in ("~/", "~\\") else one for one in arguments]


def with_globs_expanded(inputs: Sequence[str]) -> Sequence[str]:
    """A glob that matches nothing stays, to be reported. Brackets are part of a name."""
    if not system.IS_WINDOWS:
        return inputs
    return [path for given in inputs for path in _matches(given) or [given]]


def _matches(given: str) -> list[str]:
    if is_url(given) or not {"*", "?"} & set(given):
        return []
    return sorted(glob.glob(given.replace("[", "[[]"), recursive=True))
