"""The pictures that training looks at: a bounded sample, each as the encoder would take it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from imgcomp.coders.exact.choice import Chooser
from imgcomp.coders.exact.methods import Parts
from imgcomp.coders.graphics.pixels import channel_groups, pixel_bytes
from imgcomp.coders.graphics.state import Logs, Profile, Weights
from imgcomp.coders.graphics.survey import BLOCK, FEW_LEVELS, find_photos, survey, survey_graphics
from imgcomp.coders.graphics.tile import (
    NO_LOGS,
    Outcome,
    Setup,
    empty_logs,
    encode_tile,
    table_size,
)
from imgcomp.formats.groups import is_coded_directly
from imgcomp.training.reservoir import Reservoir

_EFFORT = 4  # at which even a busy icon goes to the coder of graphics
_HASTE = 0  # so that a network meets all that it can be asked
_MOST_PHOTOS = 0.5  # a share of its blocks
_LONGEST_SIDE = 2560  # of a larger page, a part is taken
_MOST_PAGES, _MOST_BYTES, _MOST_CHANGES = 1500, 256 << 20, 5_000_000
_FEWEST_PAGES = 20  # that fit within those changes
_MOST_DECISIONS, _MOST_RECOLLECTIONS = 4_000_000, 300_000  # of one example


class Example(NamedTuple):
    picture: int  # the colours and the alpha of a page share this number
    pixels: np.ndarray  # (pages, H, W, depth) uint8
    holes: np.ndarray | None  # its photographs
    profile: Profile
    changes: int

    def run(self, weights: Weights, logs: Logs = NO_LOGS) -> Outcome:
        setup = Setup(self.profile, table_size(self.profile, self.changes), _HASTE, weights)
        return encode_tile(self.pixels, setup, self.holes, 2 * self.pixels.size, logs)[1]

    def decisions(self, weights: Weights, most: int) -> np.ndarray:
        """Up to `most` of them, evenly spread."""
        logs = empty_logs(_MOST_DECISIONS, 0)
        made = min(self.run(weights, logs).decisions, _MOST_DECISIONS)
        return logs.decisions[np.linspace(0, made, min(made, most), endpoint=False, dtype=int)]

    def recollections(self, weights: Weights) -> np.ndarray:
        logs = empty_logs(0, _MOST_RECOLLECTIONS)
        return logs.recollections[: self.run(weights, logs).recollections].copy()


def is_graphics(page: np.ndarray) -> bool:
    """Whether much of an (H, W, C) page, its alpha aside, would go to the coder of graphics."""
    if not is_coded_directly(page.dtype):
        return False
    if (seen := survey_graphics(_groups(page[None, :_LONGEST_SIDE, :_LONGEST_SIDE])[0])) is None:
        return False
    if seen.colours <= FEW_LEVELS:
        return True
    photos = find_photos(seen)
    return bool(photos.mean() < _MOST_PHOTOS) and 3 * seen.outside(photos).changes < seen.pixels


def sample_pages(pages: Iterable[np.ndarray], random: np.random.Generator) -> list[np.ndarray]:
    """As many as there is time and memory for. Each page has the same chance."""
    kept = Reservoir[np.ndarray](random, _MOST_PAGES, _MOST_BYTES, _MOST_CHANGES)
    for page in pages:
        if (key := kept.draw()) and is_coded_directly(page.dtype):
            part, changes = _part_of(page)
            kept.keep(key, part, 1, part.nbytes, changes)
    return kept.drain()


def _part_of(page: np.ndarray) -> tuple[np.ndarray, int]:
    """A copy of its corner, and the changes there. Random parts would set copies apart."""
    page = page[:_LONGEST_SIDE, :_LONGEST_SIDE, :4]
    so_far = survey(page[None], seeks_repeats=False).blocks.changes.sum(axis=1).cumsum()
    count = min(int(so_far.searchsorted(_MOST_CHANGES / _FEWEST_PAGES)) + 1, len(so_far))
    return np.array(page[: count * BLOCK]), int(so_far[count - 1])


def examples_of(picture: int, samples: np.ndarray) -> Iterator[Example]:
    """Of (pages, H, W, C) integers."""
    for group in _groups(samples):
        if (seen := survey_graphics(group)) is None:
            continue
        photos = find_photos(seen)
        changes = seen.outside(photos).changes
        if changes and (profile := Chooser(group, effort=_EFFORT).best().profile) is not None:
            holes = Parts(photos, group.shape, None).is_photo[..., 0] if photos.any() else None
            yield Example(picture, pixel_bytes(group), holes, profile, changes)


def _groups(samples: np.ndarray) -> list[np.ndarray]:
    """As they are coded. The last of two or four channels is taken for alpha."""
    parts = np.split(samples, [-1], axis=-1) if samples.shape[-1] in (2, 4) else [samples]
    return [
        part[..., group]
        for part in parts
        for group in channel_groups(part.shape[-1], part.itemsize)
    ]
