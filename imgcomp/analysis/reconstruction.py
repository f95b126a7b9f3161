"""A picture rebuilt from a model's first few components, with nothing quantised."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from imgcomp.analysis.charts import noted_numbers
from imgcomp.coders.block.codebook import Codebook
from imgcomp.coders.block.coder import BlockCoder
from imgcomp.coders.mixture.encoder.class_search import analysis_matrices
from imgcomp.coders.mixture.weights import ROLES, SAMPLES, SIDE
from imgcomp.formats.model import Model
from imgcomp.primitives.blocks import cut_blocks, paste_blocks
from imgcomp.primitives.colour import PLANE_RANGE, SLACK
from imgcomp.primitives.picture import Picture
from imgcomp.training.mixture.weight_scales import to_floats

_COUNTS = (1, 5, 8, 16, 32, 64)
_CLASS_CHOICE = 8  # a block takes the class that holds most of it in this many components
PART_NAMES = {
    "basis": "component",
    "mixture": "component",
    "network": "latent",
    "codebook": "stage",
}

# From a number of parts to a plane's blocks and the means to add to them.
Rebuild = Callable[[int], tuple[np.ndarray, np.ndarray]]


def counts_for(model: Model) -> list[int]:
    """As far as the model has them, and all of its parts if it has fewer than the last."""
    if model.kind == "mixture":
        return list(_COUNTS)
    details = BlockCoder(model).details
    most = len(details.stages.codewords) if isinstance(details, Codebook) else details.components
    return sorted({min(count, most) for count in _COUNTS})


def mean_image(model: Model, page: np.ndarray) -> np.ndarray | None:
    """The training images' mean luma in plane units, if they and `page` are each one block."""
    if model.kind != "basis" or max(page.shape[:2]) > (size := int(model.arrays["block_size"])):
        return None
    return noted_numbers(model.notes, "mean_image", length=size**2)


def reconstructions(model: Model, picture: Picture, counts: list[int]) -> Iterator[np.ndarray]:
    coder = None if model.kind == "mixture" else BlockCoder(model)
    size = coder.size if coder else SIDE
    planes = picture.planes(slice(None), size)
    if coder is None:
        rebuilds = _by_classes(model, planes)
    else:
        centres = [mean_image(model, picture.pixels), None, None]
        rebuilds = [_by_blocks(coder, *pair) for pair in zip(planes, centres, strict=False)]
    for count in counts:
        rebuilt, pixels = np.empty_like(planes), np.empty_like(picture.pixels, order="C")
        for plane, rebuild in zip(rebuilt, rebuilds, strict=True):
            paste_blocks(*rebuild(count), size, plane)
        picture.colour.to_pixels(rebuilt, pixels)
        yield pixels


def _by_blocks(coder: BlockCoder, plane: np.ndarray, centre: np.ndarray | None) -> Rebuild:
    """A basis takes whole blocks, as in the textbook. The others are given each block's mean."""
    details = coder.details
    if isinstance(details, Codebook):
        blocks, means = cut_blocks(plane, coder.size)
        indices = details.search(blocks, 0.0).indices
        return lambda count: (details.rebuild(indices, np.full(len(means), count, np.int32)), means)
    blocks, means = cut_blocks(plane, coder.size, remove_means=not details.whole_block)
    analysis, synthesis = details.whole_block or (details.analysis, details.synthesis)
    offset = np.zeros(blocks.shape[1], np.int16)
    if centre is not None:
        offset[: len(centre)] = centre.clip(-PLANE_RANGE, PLANE_RANGE)
    coefficients = analysis.apply(blocks - offset)
    order = np.arange(coefficients.shape[1])
    return lambda count: (synthesis.apply(coefficients * (order < count)) + offset, means)


def _by_classes(model: Model, planes: np.ndarray) -> list[Rebuild]:
    """Each block is predicted from its true neighbours, which a decoder has only roughly."""
    parts = to_floats(model.arrays)
    roles = [parts[ROLES[place > 0 and ROLES[1] in parts]] for place in range(len(planes))]
    inputs = [_with_borders(plane) for plane in planes]
    analyses = [analysis_matrices(role["predictors"], role["bases"]) for role in roles]
    left_out = [np.square(inputs[0][0] @ m[:, _CLASS_CHOICE:]).sum(axis=1) for m in analyses[0]]
    classes = np.argmin(left_out, axis=0)

    def rebuild_for(place: int) -> Rebuild:
        rows, means = inputs[place]

        def rebuild(count: int) -> tuple[np.ndarray, np.ndarray]:
            blocks = rows[:, -SAMPLES:].copy()
            for kind in np.unique(classes):
                dropped = rows[classes == kind] @ analyses[place][kind][:, count:]
                blocks[classes == kind] -= dropped @ roles[place]["bases"][kind][count:]
            return np.rint(blocks).clip(-32767, 32767).astype(np.int16), means

        return rebuild

    return [rebuild_for(place) for place in range(len(planes))]


def _with_borders(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each block's border and then its samples, less the mean of those that touch it; and that."""
    padded = np.pad(plane[:, :-SLACK], ((2, 0), (2, SIDE)), "edge").astype(np.float32)
    # Past the top and the left a decoder repeats what it has, never the block's own samples.
    starts = np.arange(0, padded.shape[1] - SIDE - 2, SIDE)
    windows = sliding_window_view(padded, (SIDE + 2, 2 * SIDE + 2))[::SIDE, starts]
    windows[0, :, :2] = windows[0, :, 2:3, 1:2]
    windows[:, 0, 2:, :2] = windows[:, 0, 1:2, 2:3]
    windows[0, 0, :2] = windows[0, 0, :, :2] = 0
    windows = windows.reshape(-1, *windows.shape[2:])
    means = np.rint((windows[:, 1, 2 : SIDE + 2] + windows[:, 2:, 1]).mean(axis=1) / 2)
    pieces = windows[:, :2, 2:], windows[:, :, :2], windows[:, 2:, 2 : SIDE + 2]
    rows = np.hstack([piece.reshape(len(windows), -1) for piece in pieces])
    return rows - means[:, None], means.astype(np.int32)
