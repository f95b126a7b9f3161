"""One picture as a group, coded with loss."""

from collections.abc import Callable

import numpy as np

from imgcomp.coders.exact import ExactCoder
from imgcomp.coders.protocol import Coded, Coder, Encoder
from imgcomp.formats.groups import Mode, start_group
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.groups import encode_integer_group
from imgcomp.pipeline.patches import encode_patches, with_patches
from imgcomp.primitives.picture import Picture
from imgcomp.primitives.steps import COARSEST_CODE, scaled_code

# Takes the step code for data that fills its range, and returns the coded page or group.
StepEncoder = Callable[[int, EncodeOptions], Coded]


def picture_encoder(
    picture: Picture, holes: np.ndarray | None, coder: Coder, threads: int
) -> StepEncoder:
    pixels, prepared = picture.pixels, dict[EncodeOptions, Encoder]()
    patches = encode_patches(pixels, picture.colour)

    def encode(code: int, options: EncodeOptions) -> Coded:
        if (encode_planes := prepared.get(options)) is None:
            encode_planes = prepared[options] = coder.encoder(picture, options, threads)
        picture.colour.write(header := start_group(Mode.LOSSY), pixels.dtype)
        code = min(max(scaled_code(code, picture.spread), coder.finest_code), COARSEST_CODE)
        body = encode_planes(code, header)
        if not body.is_sound:  # bounded coding needs no model, so no model can spoil it
            bound = picture.bound_for(code)
            return Coded(encode_integer_group(pixels[None], holes, bound, ExactCoder(), threads))
        return with_patches(patches, Coded(header.to_bytes() + body.data, body.reconstruct))

    return encode
