"""The mixture coder: an image as a sum of layers, each coded in stripes and then restored."""

from collections.abc import Callable

import numpy as np

from imgcomp.coders.mixture.assembly import STRIPE_ROWS, Assembly, stripes_of
from imgcomp.coders.mixture.canvas import Stripe
from imgcomp.coders.mixture.encoder import PictureEncoder
from imgcomp.coders.mixture.layer import AREA, Setting, read_layers
from imgcomp.coders.mixture.restoration import (
    fill_margins,
    read_restorer,
    restore,
    scene_of,
)
from imgcomp.coders.mixture.stripe import StripeCoder
from imgcomp.coders.mixture.weights import SIDE
from imgcomp.coders.protocol import Encoder
from imgcomp.formats.fields import BitReader
from imgcomp.formats.model import Model
from imgcomp.options import EncodeOptions
from imgcomp.stages.colour import ColourMap
from imgcomp.stages.picture import Picture
from imgcomp.stages.scaling import TAPS
from imgcomp.stages.steps import step_code
from imgcomp.threads import map_threads


class MixtureCoder:
    step_at_quality_50 = 11.6
    finest_code = step_code(1 / 8)

    def __init__(self, model: Model) -> None:
        self.stripes = StripeCoder(model)
        self.taps = model.array("doubling_taps", np.int16, TAPS).astype(np.int32)
        self.aligned_size = tuple(model.arrays.get("aligned_size", np.empty(0)).ravel().tolist())
        read = {role: read_restorer(model, f"{role}_restorer") for role in set(self.stripes.roles)}
        self._restorers = [read[role] for role in self.stripes.roles]

    def encoder(self, picture: Picture, options: EncodeOptions, threads: int) -> Encoder:
        return PictureEncoder(self, picture, options, threads)

    def decode(self, header: BitReader, colour: ColourMap, out: np.ndarray, threads: int) -> None:
        layers = read_layers(header, colour, out)
        sizes = [layer.setting.layer.size(*out.shape[:2]) for layer in layers]
        parts = iter(header.source.parts(sum(len(stripes_of(height)) for height, _ in sizes)))
        assembly = Assembly(out.shape, self.taps, threads)
        for (setting, switches), (height, width) in zip(layers, sizes, strict=True):
            jobs = [
                (next(parts), -(-(rows.stop - rows.start) // SIDE), -(-width // SIDE), setting)
                for rows in stripes_of(height)
            ]
            stripes = map_threads(lambda job: self.stripes.decode(*job), jobs, threads)
            if switches is not None:
                self.restore(stripes, setting, switches, threads)
            assembly.add(setting.layer, stripes)

        def paint(index: int) -> None:
            colour.to_pixels(assembly.stripes[index], out[assembly.rows[index]])

        map_threads(paint, range(len(assembly.rows)), threads)

    def restore(
        self,
        stripes: list[Stripe],
        setting: Setting,
        switches: np.ndarray,
        threads: int,
        source: Callable[[int], np.ndarray] | None = None,
    ) -> None:
        """Restore a layer in place. The encoder gives each stripe's `source`, to set `switches`."""
        for place in range(len(switches)):
            fill_margins([stripe.canvases[place] for stripe in stripes])

        def restore_stripe(index: int) -> None:
            stripe, wanted = stripes[index], source(index) if source else None
            own = switches[:, index * STRIPE_ROWS // AREA :][:, : -(-stripe.height // AREA)]
            for place, on in enumerate(own):
                scene = scene_of(stripe.canvases, place, setting.offsets[place], setting.layer.tilt)
                restore(
                    self._restorers[place > 0], scene, on, None if wanted is None else wanted[place]
                )

        map_threads(restore_stripe, range(len(stripes)), threads)
