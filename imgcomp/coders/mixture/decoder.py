"""Decode a picture: a sum of layers, each read in stripes and then restored."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import islice

import numpy as np

from imgcomp.coders.mixture.header import Setting, read_layers
from imgcomp.coders.mixture.overlay import Overlay, sum_layers
from imgcomp.coders.mixture.schedule import Schedule, stripes_of
from imgcomp.coders.mixture.stripe import Stripe
from imgcomp.coders.mixture.stripe_decoder import decode_stripe
from imgcomp.coders.mixture.thumbnail import ModelParts, decode_thumbnail, header_fields
from imgcomp.coders.mixture.weights import SIDE, Mixture
from imgcomp.coders.protocol import SmallDecoder
from imgcomp.formats.fields import BitReader
from imgcomp.formats.model import Model
from imgcomp.jit.pinned import Pinned
from imgcomp.primitives.colour import ColourMap
from imgcomp.threads import map_threads, spans

_BAND_PIXELS = 1 << 19  # summed at once: larger arrays would be fresh memory, which is slow


class MixtureDecoder:
    def __init__(self, model: Model) -> None:
        self.mixture = Mixture(model)

    def decode(self, header: BitReader, colour: ColourMap, out: np.ndarray, threads: int) -> None:
        """Layers at a small scale are decoded first, and added as the main one streams past."""
        height, width, channels = out.shape
        layers = read_layers(header, colour, out.shape, out.dtype)
        schedule = Schedule(self.mixture.restorers, (height, width), threads)
        counts = [len(stripes_of(layer.setting.layer.size(height, width)[0])) for layer in layers]
        parts = iter(header.source.parts(sum(counts)))
        decoders = [
            self._stripe_decoder(layer.setting, schedule.size, list(islice(parts, count)))
            for layer, count in zip(layers, counts, strict=True)
        ]
        first = layers[0].setting.layer
        has_main = first.scale_bits == 0 and first.planes[-1] < len(first.planes)
        first_overlay, overlays = 1 if has_main else 0, []
        for layer, decode in zip(layers[first_overlay:], decoders[first_overlay:], strict=True):
            overlays.append(Overlay(layer.setting.layer, schedule.size, self.mixture.taps))
            schedule.run(layer, decode, overlays[-1].keep)
        rows, band_height = stripes_of(height), SIDE * max(_BAND_PIXELS // (SIDE * width), 1)

        def finish(index: int, main: Stripe | None = None) -> None:
            top = rows[index].start
            for own in spans(rows[index].stop - top, band_height):
                band = slice(top + own.start, top + own.stop)
                planes = sum_layers(main and main.planes[:, own], overlays, band, width, channels)
                colour.to_pixels(planes, out[band])

        if has_main:
            schedule.run(layers[0], decoders[0], finish)
        else:
            map_threads(finish, range(len(rows)), threads)

    def small_decoder(
        self, header: BitReader, colour: ColourMap, shape: tuple[int, int, int]
    ) -> SmallDecoder | None:
        """For 8-bit pictures of at most SMALL_SIDE pixels a side."""
        layers = read_layers(header, colour, shape, np.dtype(np.uint8))
        fields = header_fields(layers, colour, shape)
        return None if fields is None else partial(decode_thumbnail, self._pinned, fields)

    @cached_property
    def _pinned(self) -> Pinned:
        mixture = self.mixture
        return Pinned(ModelParts(mixture.weights, mixture.restorers, mixture.step_shapes[0]))

    def _stripe_decoder(
        self, setting: Setting, size: tuple[int, int], parts: list[memoryview]
    ) -> Callable[[int], Stripe]:
        height, width = setting.layer.size(*size)
        heights = [rows.stop - rows.start for rows in stripes_of(height)]
        grids = [(-(-own // SIDE), -(-width // SIDE)) for own in heights]
        return lambda index: decode_stripe(parts[index], self.mixture, setting, grids[index])
