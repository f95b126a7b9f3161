"""When an image stays exact although loss was allowed."""

from collections.abc import Iterable, Iterator

import numpy as np

from imgcomp.channels import Channels
from imgcomp.threads import spans

LEAST_SAVING = 0.25
_MASK_VALUES = 256
_MASK_REPEATS = 0.9
_FAINT_SPAN = 32
_STRIP_SAMPLES = 1 << 20


def loss_pays(lossy_bytes: int, exact_bytes: int) -> bool:
    return lossy_bytes <= (1 - LEAST_SAVING) * exact_bytes


def is_label_mask(pages: Iterable[np.ndarray], pair_count: int) -> bool:
    """Few values, in long runs. `pair_count` is the number of samples with a left neighbour."""
    changes = 0
    seen = None
    for strip in _strips(pages):
        changes += int(np.count_nonzero(strip[:, 1:] != strip[:, :-1]))
        if pair_count - changes < _MASK_REPEATS * pair_count:
            return False
        if strip.itemsize > 1:
            seen = np.zeros(1 << 16, bool) if seen is None else seen
            seen[strip.ravel()] = True
            if np.count_nonzero(seen) > _MASK_VALUES:
                return False
    return pair_count > 0


def has_faint_channel(pages: Iterable[np.ndarray], channels: Channels) -> bool:
    """Whether a channel varies so little that the default 8-bit step would wipe it out."""
    for page in pages:
        colours, end = 3 * channels.colour, page.shape[2] - channels.alpha
        groups = [page[..., index] for index in range(colours, end)]
        if channels.colour:
            groups.append(page[..., :colours])
        if any(map(_is_faint, groups)):
            return True
    return False


def _is_faint(samples: np.ndarray) -> bool:
    """A few rows usually settle it."""
    rows = samples[:: len(samples) // 4 + 1]
    return int(rows.max()) - int(rows.min()) < _FAINT_SPAN and 0 < np.ptp(samples) < _FAINT_SPAN


def _strips(pages: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for page in pages:
        for rows in spans(len(page), max(1, _STRIP_SAMPLES // page[0].size)):
            yield page[rows]
