"""The mixture coder: an image as a sum of layers, each coded in stripes and then restored."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from imgcomp.coders.mixture.canvas import Stripe
from imgcomp.coders.mixture.encoder import PictureEncoder
from imgcomp.coders.mixture.flow import Flow, stripes_of
from imgcomp.coders.mixture.layer import Setting, read_layers
from imgcomp.coders.mixture.overlay import Overlay, paint_stripe
from imgcomp.coders.mixture.restoration import read_restorer
from imgcomp.coders.mixture.stripe import StripeCoder
from imgcomp.coders.mixture.weights import SIDE
from imgcomp.coders.protocol import Encoder, SmallDecoder
from imgcomp.formats.fields import BitReader
from imgcomp.formats.model import Model
from imgcomp.jit.pinned import Pinned
from imgcomp.options import EncodeOptions
from imgcomp.primitives.colour import ColourMap
from imgcomp.primitives.picture import Picture
from imgcomp.primitives.scaling import TAPS
from imgcomp.primitives.steps import step_code
from imgcomp.threads import map_threads


class MixtureCoder:
    step_at_quality_50 = 11.6
    finest_code = step_code(1 / 8)

    def __init__(self, model: Model) -> None:
        self.stripes = StripeCoder(model)
        self.taps = model.array("doubling_taps", np.int16, TAPS).astype(np.int32)
        self.aligned_size = tuple(model.arrays.get("aligned_size", np.empty(0)).ravel().tolist())
        read = {role: read_restorer(model, f"{role}_restorer") for role in set(self.stripes.roles)}
        self.restorers = [read[role] for role in self.stripes.roles]
        self._pinned: Pinned | None = None

    def encoder(self, picture: Picture, options: EncodeOptions, threads: int) -> Encoder:
        return PictureEncoder(self, picture, options, threads)

    def fast_options(self, options: EncodeOptions) -> EncodeOptions | None:
        return None if options.effort == 1 else replace(options, effort=1)

    def decode(self, header: BitReader, colour: ColourMap, out: np.ndarray, threads: int) -> None:
        """Layers at a small scale are decoded first, and added as the main one streams past."""
        height, width, channels = out.shape
        layers, flow = (
            read_layers(header, colour, out.shape, out.dtype),
            Flow(self.restorers, (height, width), threads),
        )
        counts = [len(stripes_of(layer.setting.layer.size(height, width)[0])) for layer in layers]
        parts = iter(header.source.parts(sum(counts)))
        decoders = [
            self._stripe_decoder(layer.setting, flow.size, list(islice(parts, count)))
            for layer, count in zip(layers, counts, strict=True)
        ]
        first = layers[0].setting.layer
        has_main = first.scale_bits == 0 and len(first.planes) == channels
        overlays = []
        for layer, decode in zip(layers[has_main:], decoders[has_main:], strict=True):
            overlays.append(Overlay(layer.setting.layer, flow.size, self.taps))
            flow.run(layer, decode, overlays[-1].keep)
        rows = stripes_of(height)

        def paint(index: int, main: Stripe | None = None) -> None:
            paint_stripe(main.planes if main else None, overlays, colour, rows[index], out)

        if has_main:
            flow.run(layers[0], decoders[0], paint)
        else:
            map_threads(paint, range(len(rows)), threads)

    def small_decoder(
        self, header: BitReader, colour: ColourMap, shape: tuple[int, int, int]
    ) -> SmallDecoder | None:
        """For 8-bit pictures of at most SMALL_SIDE pixels a side."""
        from imgcomp.coders.mixture.thumbnail import Parts, decode_thumbnail, header_fields

        fields = header_fields(
            read_layers(header, colour, shape, np.dtype(np.uint8)), colour, shape
        )
        if self._pinned is None:
            weights, step_shape = self.stripes.weights, self.stripes.step_shapes[0]
            self._pinned = Pinned(Parts(tuple(weights), tuple(self.restorers), step_shape))
        return None if fields is None else partial(decode_thumbnail, self._pinned, fields)

    def _stripe_decoder(
        self, setting: Setting, size: tuple[int, int], parts: list[memoryview]
    ) -> Callable[[int], Stripe]:
        height, width = setting.layer.size(*size)
        blocks = [-((rows.start - rows.stop) // SIDE) for rows in stripes_of(height)]
        return lambda index: self.stripes.decode(
            parts[index], blocks[index], -(-width // SIDE), setting
        )
