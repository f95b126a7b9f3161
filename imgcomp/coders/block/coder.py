"""The entropy-coded form of the block methods, stripe by stripe."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from imgcomp.coders.block.codebook import Codebook
from imgcomp.coders.block.contexts import Grid, Trace, new_grid, read_contexts
from imgcomp.coders.block.fixed_rate import decode_fixed_rate, fixed_rate_encoder
from imgcomp.coders.block.means import code_means
from imgcomp.coders.block.offsets import move_means
from imgcomp.coders.block.transform import Transform
from imgcomp.coders.protocol import Coded, Encoder
from imgcomp.devices import uses_gpu
from imgcomp.formats.fields import BitReader, BitWriter, join_parts
from imgcomp.formats.model import Model
from imgcomp.options import EncodeOptions
from imgcomp.primitives import rans
from imgcomp.primitives.blocks import block_grid, cut_blocks, paste_blocks
from imgcomp.primitives.colour import ColourMap, new_planes
from imgcomp.primitives.picture import Picture
from imgcomp.primitives.steps import STEP_CODE_BITS, step_code, step_size
from imgcomp.threads import map_threads, spans

_STRIPE_PIXELS = 1 << 19
_FEWEST_STRIPE_BLOCKS = 8


class BlockCoder:
    step_at_quality_50 = 19.5

    def __init__(self, model: Model, on_gpu: bool = False) -> None:
        self.size = model.number("block_size", 4, 32)
        kind = Codebook if model.kind == "codebook" else Transform
        self.details = kind(model, self.size, on_gpu)
        self._model, self._on_gpu = model, on_gpu
        self.contexts = read_contexts(model, self.details.components)
        self.finest_code = step_code(self.size / 32)  # finer, and levels would outgrow tokens

    def encoder(self, picture: Picture, options: EncodeOptions, threads: int) -> Encoder:
        if uses_gpu(options.device) and not self._on_gpu:
            return self._gpu_twin.encoder(picture, options, threads)
        stripes = self._stripes(picture.pixels)
        if options.fixed_rate:
            fixed = fixed_rate_encoder(self.details, self.size, picture, stripes, threads)

        def encode(code: int, header: BitWriter) -> Coded:
            header.put(options.fixed_rate, 1)
            if options.fixed_rate:
                return fixed(code, header)
            header.put(code, STEP_CODE_BITS)
            parts = map_threads(lambda rows: encode_stripe(rows, code), stripes, threads)
            return Coded(join_parts(parts))

        def encode_stripe(rows: slice, code: int) -> bytes:
            planes = picture.planes(rows, self.size)
            return rans.finish(self.encode_planes(planes, step_size(code))[0])

        return encode

    def fast_options(self, options: EncodeOptions) -> None:
        return None

    def encode_planes(
        self, planes: np.ndarray, step: int, traces: tuple[Trace, Trace] | None = None
    ) -> tuple[rans.Stream, list[Grid]]:
        """`traces` record what is coded in luma and in chroma."""
        grids = self._grids(planes)
        blocks_per_plane = len(grids[0][0].counts)
        stream = rans.writing(len(planes) * blocks_per_plane * (self.details.symbols_per_block + 2))
        for index, (analysis, means) in enumerate(self._analyse(planes, step)):
            contexts, trace = self.contexts[index > 0], traces[index > 0] if traces else None
            self.details.encode(stream, contexts, step, grids[index], analysis, trace)
            code_means(stream, contexts, step, self.size, *grids[index], means, trace)
        return stream, [grid for grid, _ in grids]

    def cut(self, plane: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The blocks, and the constants taken out of them, which are coded as their means."""
        blocks, means = cut_blocks(plane, self.size)
        if self.details.leak is not None:
            move_means(self.details.leak, step, blocks, means)
        return blocks, means

    def decode(self, header: BitReader, colour: ColourMap, out: np.ndarray, threads: int) -> None:
        stripes = self._stripes(out)
        if header.get(1):
            decode_fixed_rate(self.details, self.size, header, colour, out, stripes, threads)
            return
        step = step_size(header.get(STEP_CODE_BITS))

        def decode_stripe(job: tuple[slice, memoryview]) -> None:
            pixels, stream = out[job[0]], rans.reading(job[1])
            planes = new_planes(out.shape[2], len(pixels), out.shape[1], self.size)
            for index, grids in enumerate(self._grids(planes)):
                contexts = self.contexts[index > 0]
                blocks = self.details.decode(stream, contexts, step, grids)
                code_means(stream, contexts, step, self.size, *grids, None, None)
                paste_blocks(blocks, grids[0].means[:-1], self.size, planes[index])
            rans.check_finished(stream)
            colour.to_pixels(planes, pixels)

        parts = header.source.parts(len(stripes))
        map_threads(decode_stripe, zip(stripes, parts, strict=True), threads)

    @cached_property
    def _gpu_twin(self) -> "BlockCoder":
        return BlockCoder(self._model, on_gpu=True)

    def _analyse(
        self, planes: np.ndarray, step: int
    ) -> Iterator[tuple[Sequence[np.ndarray], np.ndarray]]:
        """Each plane's analysis and means. The CPU takes one at a time, to stay in its cache."""
        cuts = (self.cut(plane, step) for plane in planes)
        if not self._on_gpu:
            return ((self.details.analyse(blocks, step), means) for blocks, means in cuts)
        blocks, means = zip(*cuts, strict=True)
        joined = self.details.analyse(np.concatenate(blocks), step)
        analyses = zip(*(np.split(array, len(planes)) for array in joined), strict=True)
        return zip(analyses, means, strict=True)

    def _stripes(self, pixels: np.ndarray) -> list[slice]:
        height, width, _ = pixels.shape
        rows = max(_STRIPE_PIXELS // (width * self.size), _FEWEST_STRIPE_BLOCKS)
        return spans(height, rows * self.size)

    def _grids(self, planes: np.ndarray) -> list[tuple[Grid, Grid]]:
        """Each plane's grid, with the luma grid that it refers to: an empty one for luma itself."""
        shape = block_grid(planes, self.size)
        empty, luma, *chroma = (
            new_grid(*shape, self.details.components) for _ in range(len(planes) + 1)
        )
        return [(luma, empty), *((grid, luma) for grid in chroma)]
