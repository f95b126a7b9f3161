"""A block method's decoder and encoder, as the pipeline asks for them."""

from functools import cached_property

import numpy as np

from imgcomp.coders.block.decoder import BlockDecoder
from imgcomp.coders.block.encoder.stripes import BlockEncoder
from imgcomp.coders.protocol import Encoder
from imgcomp.devices import uses_gpu
from imgcomp.formats.fields import BitReader
from imgcomp.formats.model import Model
from imgcomp.options import EncodeOptions
from imgcomp.primitives.colour import ColourMap
from imgcomp.primitives.picture import Picture
from imgcomp.primitives.steps import step_code


class BlockCoder:
    step_at_quality_50 = 19.5

    def __init__(self, model: Model) -> None:
        self._model, self.decoder = model, BlockDecoder(model)
        self.on_cpu = BlockEncoder(model, self.decoder)
        self.seeks_smallest = False  # its files are to show what the model does
        self.finest_code = step_code(self.decoder.size / 32)  # finer, and levels outgrow tokens

    def encoder(self, picture: Picture, options: EncodeOptions, threads: int) -> Encoder:
        encoder = self._on_gpu if uses_gpu(options.device) else self.on_cpu
        return encoder.prepare(picture, options.fixed_rate, threads)

    def fast_options(self, options: EncodeOptions) -> None:
        return None

    def decode(self, header: BitReader, colour: ColourMap, out: np.ndarray, threads: int) -> None:
        self.decoder.decode(header, colour, out, threads)

    @cached_property
    def _on_gpu(self) -> BlockEncoder:
        return BlockEncoder(self._model, self.decoder, on_gpu=True)
