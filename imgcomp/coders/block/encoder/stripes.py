"""The block methods' encoder, stripe by stripe."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from imgcomp.coders.block.codebook import Codebook
from imgcomp.coders.block.contexts import Grid, Trace
from imgcomp.coders.block.decoder import BlockDecoder
from imgcomp.coders.block.encoder.bit_allocation import fixed_rate_encoder
from imgcomp.coders.block.encoder.codeword_search import CodewordSearch
from imgcomp.coders.block.encoder.mean_offsets import move_means
from imgcomp.coders.block.encoder.projection import Projection
from imgcomp.coders.block.encoder.soundness import is_sound
from imgcomp.coders.block.means import code_means
from imgcomp.coders.block.transform import Transform
from imgcomp.coders.protocol import Coded, Encoder
from imgcomp.formats.fields import BitWriter, join_parts
from imgcomp.formats.model import Model
from imgcomp.primitives import rans
from imgcomp.primitives.blocks import cut_blocks
from imgcomp.primitives.picture import Picture
from imgcomp.primitives.steps import STEP_CODE_BITS, step_size
from imgcomp.threads import map_threads

_SYMBOLS_PER_MEAN = 2  # a token and its raw bits


class BlockEncoder:
    def __init__(self, model: Model, decoder: BlockDecoder, on_gpu: bool = False) -> None:
        self._decoder, self._size, self._on_gpu = decoder, decoder.size, on_gpu
        self.analyser = (_gpu_analyser if on_gpu else _analyser)(model, decoder.details)
        self._model = model

    @cached_property
    def _is_sound(self) -> bool:
        return is_sound(self._model, self._decoder.details)

    def prepare(self, picture: Picture, fixed_rate: bool, threads: int) -> Encoder:
        stripes = self._decoder.stripes(picture.pixels)
        if fixed_rate:
            fixed = fixed_rate_encoder(self.analyser, self._size, picture, stripes, threads)

        def encode(code: int, header: BitWriter) -> Coded:
            header.put(fixed_rate, 1)
            if fixed_rate:
                return fixed(code, header)._replace(is_sound=self._is_sound)
            header.put(code, STEP_CODE_BITS)
            parts = map_threads(lambda rows: encode_stripe(rows, code), stripes, threads)
            return Coded(join_parts(parts), is_sound=self._is_sound)

        def encode_stripe(rows: slice, code: int) -> bytes:
            planes = picture.planes(rows, self._size)
            return rans.finish(self.encode_planes(planes, step_size(code))[0])

        return encode

    def encode_planes(
        self, planes: np.ndarray, step: int, traces: tuple[Trace, Trace] | None = None
    ) -> tuple[rans.Stream, list[Grid]]:
        """`traces` record what is coded in luma and in chroma."""
        grids = self._decoder.grids(planes)
        blocks = len(planes) * len(grids[0][0].counts)
        stream = rans.writing(blocks * (self.analyser.symbols_per_block + _SYMBOLS_PER_MEAN))
        for index, (analysis, means) in enumerate(self._analyse(planes, step)):
            contexts = self._decoder.contexts[index > 0]
            trace = traces[index > 0] if traces else None
            self.analyser.encode(stream, contexts, step, grids[index], analysis, trace)
            code_means(stream, contexts, step, self._size, *grids[index], means, trace)
        return stream, [grid for grid, _ in grids]

    def cut(self, plane: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The blocks, and the constants taken out of them, which are coded as their means."""
        blocks, means = cut_blocks(plane, self._size)
        if self.analyser.leak is not None:
            move_means(self.analyser.leak, step, blocks, means)
        return blocks, means

    def _analyse(
        self, planes: np.ndarray, step: int
    ) -> Iterator[tuple[Sequence[np.ndarray], np.ndarray]]:
        """Each plane's analysis and means. The CPU takes one at a time, to stay in its cache."""
        cuts = (self.cut(plane, step) for plane in planes)
        if not self._on_gpu:
            return ((self.analyser.analyse(blocks, step), means) for blocks, means in cuts)
        blocks, means = zip(*cuts, strict=True)
        joined = self.analyser.analyse(np.concatenate(blocks), step)
        analyses = zip(*(np.split(array, len(planes)) for array in joined), strict=True)
        return zip(analyses, means, strict=True)


def _analyser(model: Model, details: Transform | Codebook) -> Projection | CodewordSearch:
    return CodewordSearch(details) if isinstance(details, Codebook) else Projection(model, details)


def _gpu_analyser(model: Model, details: Transform | Codebook) -> Projection | CodewordSearch:
    from imgcomp.coders.block.cuda.codeword_search import GpuSearch
    from imgcomp.coders.block.cuda.projection import GpuProjection

    return GpuSearch(details) if isinstance(details, Codebook) else GpuProjection(model, details)
