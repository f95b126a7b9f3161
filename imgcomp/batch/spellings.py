"""Names that a disk may take as one: those of Windows and macOS ignore case, as does exFAT."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from imgcomp.atomic import partial_folder
from imgcomp.errors import OutputError


def folded(path: str) -> str:
    """Equal for all the paths that some disk cannot tell apart."""
    if path.isascii():
        return path.lower()
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", path).upper().casefold())


def confused_paths(paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each of these different paths that its disk takes for an earlier one, and the first such."""
    groups = defaultdict(list)
    for path in paths:
        groups[folded(path)].append(path)
    for group in groups.values():
        if len(group) > 1:
            yield from ((path, group[0]) for path in _taken(group))


def _taken(spellings: list[str]) -> list[str]:
    """Only trying tells, so they are tried out in a scratch folder on that disk."""
    split = [path.split("/") for path in spellings]
    depth = [len(set(parts)) > 1 for parts in zip(*split, strict=True)].index(True)
    shared = Path("/".join([*split[0][:depth], ""]))
    nearest = next(filter(os.path.isdir, [shared, *shared.parents]), shared)
    taken = []
    with suppress(OSError, OutputError), partial_folder(nearest / "names") as scratch:
        for path, parts in zip(spellings, split, strict=True):
            trial = scratch.joinpath(*filter(_is_a_name, parts[depth:]))
            try:
                trial.mkdir(parents=True)
            except FileExistsError:
                taken.append(path)
    return taken


def _is_a_name(part: str) -> bool:
    """Any other would lead out of the scratch folder."""
    return part != ".." and not os.path.splitdrive(part)[0]
