"""The block methods' decoder, and how an image is cut into stripes and grids for both sides."""

import numpy as np

from imgcomp.coders.block.codebook import Codebook
from imgcomp.coders.block.contexts import Grid, new_grid, read_contexts
from imgcomp.coders.block.fixed_rate import decode_fixed_rate
from imgcomp.coders.block.means import code_means
from imgcomp.coders.block.transform import Transform
from imgcomp.formats.fields import BitReader
from imgcomp.formats.model import Model
from imgcomp.primitives import rans
from imgcomp.primitives.blocks import block_grid, paste_blocks
from imgcomp.primitives.colour import ColourMap, new_planes
from imgcomp.primitives.steps import STEP_CODE_BITS, step_size
from imgcomp.threads import map_threads, spans

_STRIPE_PIXELS = 1 << 19  # enough that starting the contexts afresh costs little
_FEWEST_STRIPE_ROWS = 8  # of blocks


class BlockDecoder:
    def __init__(self, model: Model) -> None:
        self.size = model.number("block_size", 4, 32)
        self.details = (Codebook if model.kind == "codebook" else Transform)(model, self.size)
        self.contexts = read_contexts(model, self.details.components)

    def decode(self, header: BitReader, colour: ColourMap, out: np.ndarray, threads: int) -> None:
        stripes = self.stripes(out)
        if header.get(1):
            decode_fixed_rate(self.details, self.size, header, colour, out, stripes, threads)
            return
        step = step_size(header.get(STEP_CODE_BITS))

        def decode_stripe(job: tuple[slice, memoryview]) -> None:
            pixels, stream = out[job[0]], rans.reading(job[1])
            planes = new_planes(out.shape[2], len(pixels), out.shape[1], self.size)
            for index, grids in enumerate(self.grids(planes)):
                contexts = self.contexts[index > 0]
                blocks = self.details.decode(stream, contexts, step, grids)
                code_means(stream, contexts, step, self.size, *grids, None, None)
                paste_blocks(blocks, grids[0].means[:-1], self.size, planes[index])
            rans.check_finished(stream)
            colour.to_pixels(planes, pixels)

        parts = header.source.parts(len(stripes))
        map_threads(decode_stripe, zip(stripes, parts, strict=True), threads)

    def stripes(self, pixels: np.ndarray) -> list[slice]:
        height, width, _ = pixels.shape
        rows = max(_STRIPE_PIXELS // (width * self.size), _FEWEST_STRIPE_ROWS)
        return spans(height, rows * self.size)

    def grids(self, planes: np.ndarray) -> list[tuple[Grid, Grid]]:
        """Each plane's grid, with the luma grid that it refers to: an empty one for luma itself."""
        shape = block_grid(planes, self.size)
        empty, luma, *chroma = (
            new_grid(*shape, self.details.components) for _ in range(len(planes) + 1)
        )
        return [(luma, empty), *((grid, luma) for grid in chroma)]
