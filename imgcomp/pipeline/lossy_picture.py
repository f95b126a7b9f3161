"""One picture as a group, coded with loss."""

from collections.abc import Callable

import numpy as np

from imgcomp.coders.exact import ExactCoder
from imgcomp.coders.protocol import Coded, Coder
from imgcomp.formats.groups import Mode, start_group, wrapped_group
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.groups import encode_integer_group
from imgcomp.pipeline.patches import encode_patches
from imgcomp.primitives.picture import Picture
from imgcomp.primitives.steps import COARSEST_CODE, code_offset

# Takes the step code for data that fills its range, and returns the coded page or group.
StepEncoder = Callable[[int], Coded]


def picture_encoder(
    picture: Picture, holes: np.ndarray | None, coder: Coder, options: EncodeOptions, threads: int
) -> StepEncoder:
    pixels, encode_planes = picture.pixels, coder.encoder(picture, options, threads)
    patches = encode_patches(pixels, picture.colour)
    offset = code_offset(picture.spread)

    def encode(code: int) -> Coded:
        picture.colour.write(header := start_group(Mode.LOSSY), pixels.dtype)
        code = min(max(code + offset, coder.finest_code), COARSEST_CODE)
        body = encode_planes(code, header)
        if not body.is_sound:  # bounded coding needs no model, so no model can spoil it
            bound = picture.bound_for(code)
            return Coded(encode_integer_group(pixels[None], holes, bound, ExactCoder(), threads))
        data = header.to_bytes() + body.data
        if patches:
            return Coded(wrapped_group(Mode.PATCHED, patches, data))
        return Coded(data, body.reconstruct)

    return encode
