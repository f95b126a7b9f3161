"""The mixture as the pipeline sees it: its decoder, and an encoder that loads on first use."""

from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from imgcomp.coders.mixture.decoder import MixtureDecoder
from imgcomp.coders.protocol import Encoder
from imgcomp.formats.model import Model
from imgcomp.options import EncodeOptions
from imgcomp.primitives.picture import Picture
from imgcomp.primitives.steps import step_code

if TYPE_CHECKING:
    from imgcomp.coders.mixture.encoder.stripe_encoder import StripeEncoder


class MixtureCoder(MixtureDecoder):
    step_at_quality_50 = 11.6
    finest_code = step_code(1 / 8)
    seeks_smallest = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._model = model

    @cached_property
    def stripe_encoder(self) -> "StripeEncoder":
        from imgcomp.coders.mixture.encoder.stripe_encoder import StripeEncoder

        return StripeEncoder(self._model, self.mixture)

    def encoder(self, picture: Picture, options: EncodeOptions, threads: int) -> Encoder:
        from imgcomp.coders.mixture.encoder.picture_encoder import PictureEncoder

        at_step = partial(PictureEncoder, self.stripe_encoder, picture, options, threads)
        return lambda code, header: at_step(code).encode(header)

    def fast_options(self, options: EncodeOptions) -> EncodeOptions | None:
        return None if options.effort == 1 else replace(options, effort=1)
