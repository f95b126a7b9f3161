"""The arrays of one stripe of one layer, which fill up as its blocks are coded."""

import math
from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.area_steps import AREA_BLOCKS, AREA_GRAIN, code_area_offsets
from imgcomp.coders.mixture.header import FOLLOWER_GRAIN, Setting
from imgcomp.coders.mixture.weights import SIDE, SUMMARY, Mixture
from imgcomp.jit.decorators import inline
from imgcomp.primitives.rans import Stream
from imgcomp.primitives.steps import COARSEST_CODE, step_size

MARGIN = 8  # around the samples, on every side: borders and windows reach into it
_STEP_SIZES = np.array([step_size(code) for code in range(COARSEST_CODE + 1)], np.int32)


class Stripe(NamedTuple):
    """Arrays by block have a last, empty row that stands in for missing neighbours."""

    samples: np.ndarray  # (planes, height, width) int16, with the margins
    planes: np.ndarray  # the same memory from the first sample on, so the margins come after
    summaries: np.ndarray  # (planes + 1, blocks + 1, SUMMARY) int16, Q6; the last plane stays zero
    regions: np.ndarray  # (planes, columns, SUMMARY) int16: fading averages of the summaries
    moments: np.ndarray  # (planes, columns, 2) int64: fading sums, for a follower's `lead_share`
    classes: np.ndarray  # (blocks + 1,) int16, shared by the planes
    steps: np.ndarray  # (planes, blocks + 1) int32, Q4 in plane units
    step_shape: np.ndarray  # (SAMPLES,) int32, Q6: each component's share of the step
    offsets: np.ndarray  # (planes,) int32: of each plane's zero from mid-grey
    weighting: int
    is_correction: int
    scale_bits: int

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of its whole blocks."""
        _, height, width = self.samples.shape
        return height - 2 * MARGIN, width - 2 * MARGIN

    @property
    def interior(self) -> np.ndarray:
        return self.samples[:, MARGIN:-MARGIN, MARGIN:-MARGIN]


class Plane(NamedTuple):
    """A kernel's view of one plane of a `Stripe`."""

    samples: np.ndarray
    lead_samples: np.ndarray
    summaries: np.ndarray
    lead_summaries: np.ndarray
    previous_summaries: np.ndarray  # of the follower before, or zeros
    regions: np.ndarray
    moments: np.ndarray
    classes: np.ndarray
    steps: np.ndarray
    step_shape: np.ndarray
    rows: int  # of blocks
    columns: int
    number: int  # 0 for the lead, then 1 and 2
    offset: int
    weighting: int
    is_correction: int
    scale_bits: int


@inline
def plane_of(stripe: Stripe, number: int) -> Plane:
    return Plane(
        stripe.samples[number],
        stripe.samples[0],
        stripe.summaries[number],
        stripe.summaries[0],
        stripe.summaries[1 if number == 2 else len(stripe.samples)],
        stripe.regions[number],
        stripe.moments[number],
        stripe.classes,
        stripe.steps[number],
        stripe.step_shape,
        (stripe.samples.shape[1] - 2 * MARGIN) // SIDE,
        stripe.regions.shape[1],
        number,
        stripe.offsets[number],
        stripe.weighting,
        stripe.is_correction,
        stripe.scale_bits,
    )


def start_stripe(
    stream: Stream,
    mixture: Mixture,
    setting: Setting,
    grid: tuple[int, int],
    wanted_offsets: np.ndarray | None = None,
) -> Stripe:
    """A stripe of `grid` blocks that has its steps and nothing else yet.

    Where areas have steps of their own, these are read, or written near the `wanted_offsets`.
    """
    layer, (rows, columns) = setting.layer, grid
    planes, blocks = len(layer.planes), rows * columns
    codes: np.ndarray | int = layer.code
    if layer.has_area_steps:
        offsets = np.zeros((-(-rows // AREA_BLOCKS), -(-columns // AREA_BLOCKS)), np.int64)
        code_area_offsets(stream, mixture.area_bounds, wanted_offsets, offsets)
        by_block = offsets.repeat(AREA_BLOCKS, 0).repeat(AREA_BLOCKS, 1)[:rows, :columns]
        codes = layer.code + AREA_GRAIN * by_block.ravel()
    steps = np.empty((planes, blocks + 1), np.int32)
    steps[0, :-1] = _STEP_SIZES.take(codes, mode="clip")
    if planes > 1:
        follower_codes = codes + FOLLOWER_GRAIN * layer.follower_offset
        steps[1:, :-1] = _STEP_SIZES.take(follower_codes, mode="clip")
    shape = planes, rows * SIDE + 2 * MARGIN, columns * SIDE + 2 * MARGIN
    origin = MARGIN * shape[2] + MARGIN
    (classes := np.empty(blocks + 1, np.int16)).fill(mixture.classes)  # np.full is slower
    memory = np.empty(math.prod(shape) + origin, np.int16)
    return Stripe(
        memory[:-origin].reshape(shape),
        memory[origin:].reshape(shape),
        np.zeros((planes + 1, blocks + 1, SUMMARY), np.int16),
        np.zeros((planes, columns, SUMMARY), np.int16),
        np.zeros((planes, columns, 2), np.int64),
        classes,
        steps,
        mixture.step_shapes[layer.weighting],
        np.array(setting.offsets, np.int32),
        layer.weighting,
        int(setting.is_correction),
        layer.scale_bits,
    )
