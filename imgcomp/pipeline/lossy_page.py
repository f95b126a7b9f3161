"""A page as groups of channels, each coded with loss unless it must stay exact."""

from collections.abc import Callable

import numpy as np

from imgcomp.channels import Channels, nodata_in
from imgcomp.coders.exact import ExactCoder
from imgcomp.coders.protocol import Coded, Coder
from imgcomp.formats.groups import (
    Mode,
    join_groups,
    start_group,
    wrapped_group,
)
from imgcomp.formats.layout import PICTURE_TYPES
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.distortion import measured_samples
from imgcomp.pipeline.group_decoder import GroupDecoder
from imgcomp.pipeline.groups import encode_bounded_group, encode_integer_group
from imgcomp.pipeline.nodata import encode_mask, fill_holes
from imgcomp.pipeline.patches import encode_patches
from imgcomp.primitives.picture import Ranges, lossy_groups, new_picture, used_range
from imgcomp.primitives.steps import COARSEST_CODE, code_offset

# Takes the step code for data that fills its range, and returns the coded page or group.
StepEncoder = Callable[[int], Coded]


def lossy_page_encoder(
    page: np.ndarray,
    channels: Channels,
    coder: Coder,
    options: EncodeOptions,
    threads: int,
    ranges: Ranges | None = None,
) -> StepEncoder:
    """A tile is given the `ranges` of its page, so that a step means the same in all of them."""
    if page.dtype not in PICTURE_TYPES:
        ranges = ranges or used_ranges(page, channels)
    nodata = nodata_in(page.dtype, channels.nodata)
    # A map keeps floats off their no-data value. Integers need a mask for that.
    masked = None if nodata is None or page.dtype.kind == "f" else int(nodata)
    filled = page if masked is None else fill_holes(page, page == masked)

    def group_encoder(group: slice) -> StepEncoder:
        pixels, encode = page[None, :, :, group], None
        is_alpha = channels.alpha and group.stop == page.shape[2]
        if not (is_alpha or group.start in channels.codes or _is_flat(pixels[0])):
            own, own_ranges = filled[:, :, group], ranges and ranges[group]
            if page.dtype in PICTURE_TYPES:
                holes = None if masked is None else pixels == masked
                encode = _lossy_encoder(own, holes, own_ranges, coder, options, threads)
            elif own_ranges:
                encode = _mapping_encoder(own, nodata, own_ranges, coder, options, threads)
        if encode is None:
            exact = Coded(encode_bounded_group(pixels, 0, None, ExactCoder(), threads))
            return lambda code: exact
        if nodata is None:
            return encode
        if masked is None:
            return lambda code: Coded(encode(code).data)
        mask = encode_mask(pixels, masked, 0, ExactCoder(), threads)
        return lambda code: Coded(wrapped_group(Mode.MASKED, mask, encode(code).data))

    if len(channels.codes & {0, 1, 2}) in (1, 2):
        channels = channels._replace(colour=False)
    groups = lossy_groups(filled, channels, ranges)
    groups += [slice(page.shape[2] - 1, page.shape[2])] * channels.alpha
    encoders = list(map(group_encoder, groups))
    decoder = GroupDecoder(coder, ExactCoder(), threads)

    def encode(code: int) -> Coded:
        coded = [encoder(code) for encoder in encoders]

        def reconstruct(out: np.ndarray) -> None:
            for own, group in zip(groups, coded, strict=True):
                if group.reconstruct is None:
                    decoder.decode(group.data, out[None, :, :, own])
                else:
                    group.reconstruct(out[:, :, own])

        counts = [group.stop - group.start for group in groups]
        return Coded(join_groups(counts, [group.data for group in coded]), reconstruct)

    return encode


def used_ranges(page: np.ndarray, channels: Channels) -> Ranges:
    """The `used_range` of each channel of (H, W, C) samples, holes aside."""
    planes = (
        measured_samples(page[:, :, at, None], channels._replace(alpha=False))
        for at in range(page.shape[2])
    )
    return [used_range(plane) if plane.size else (0, 0) for plane in planes]


def _mapping_encoder(
    pixels: np.ndarray,
    nodata: float | None,
    ranges: Ranges,
    coder: Coder,
    options: EncodeOptions,
    threads: int,
) -> StepEncoder | None:
    """For samples that are first mapped to a picture of 16 bits. None if they must stay exact."""
    from imgcomp.coders.mapped.integers import around_picture
    from imgcomp.coders.mapped.rounding import map_to_picture
    from imgcomp.coders.mapped.stream import Mapped

    run = np.ascontiguousarray(pixels[None])
    usual = min(low for low, _ in ranges), max(high for _, high in ranges)
    if (found := map_to_picture(run, nodata, *usual)) is None:
        return None
    mapping, mapped_range = found
    head = bytes([Mode.MAPPED_LOSSY]) + Mapped.of_whole(run, mapping).head()
    picture = fill_holes(mapping.integers[0].astype(np.uint16), mapping.holes[0])
    encode = _lossy_encoder(picture, mapping.holes, [mapped_range], coder, options, threads)
    return lambda code: Coded(head + around_picture(encode(code).data))


def _lossy_encoder(
    pixels: np.ndarray,
    holes: np.ndarray | None,
    ranges: Ranges | None,
    coder: Coder,
    options: EncodeOptions,
    threads: int,
) -> StepEncoder:
    picture = new_picture(pixels, ranges)
    encode_planes = coder.encoder(picture, options, threads)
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


def _is_flat(pixels: np.ndarray) -> bool:
    first, middle = pixels[0, 0], pixels[len(pixels) // 2, pixels.shape[1] // 2]
    return first.tolist() == middle.tolist() and all((row == first).all() for row in pixels)
