"""A page as groups of channels, each coded with loss unless it must stay exact."""

import numpy as np

from imgcomp.channels import Channels, nodata_in
from imgcomp.coders.exact import ExactCoder
from imgcomp.coders.protocol import Coded, Coder
from imgcomp.formats.groups import Mode, join_any_groups, wrapped_group
from imgcomp.formats.layout import PICTURE_TYPES
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.distortion import measured_samples
from imgcomp.pipeline.group_decoder import GroupDecoder
from imgcomp.pipeline.groups import encode_bounded_group
from imgcomp.pipeline.lossy_picture import StepEncoder, picture_encoder
from imgcomp.pipeline.nodata import encode_mask, fill_holes
from imgcomp.primitives.picture import (
    Ranges,
    channel_ranges,
    lossy_groups,
    new_picture,
    some_channels,
    used_range,
)


def lossy_page_encoder(
    page: np.ndarray,
    channels: Channels,
    coder: Coder,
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

    def is_exact(group: slice) -> bool:
        is_alpha = channels.alpha and group.stop == page.shape[2]
        return is_alpha or group.start in channels.codes or _is_flat(page[:, :, group])

    def group_encoder(group: slice) -> StepEncoder:
        pixels, encode = page[None, :, :, group], None
        if not is_exact(group):
            own, own_ranges = filled[:, :, group], ranges and ranges[group]
            if page.dtype in PICTURE_TYPES:
                holes = None if masked is None else pixels == masked
                picture = new_picture(own, own_ranges)
                encode = picture_encoder(picture, holes, coder, threads)
            elif own_ranges:
                encode = _mapping_encoder(own, nodata, own_ranges, coder, threads)
        if encode is None:
            exact = Coded(encode_bounded_group(pixels, 0, None, ExactCoder(), threads))
            return lambda code, options: exact
        return sparing_holes(encode, group)

    def sparing_holes(encode: StepEncoder, group: slice | list[int]) -> StepEncoder:
        if nodata is None:
            return encode
        if masked is None:
            return lambda code, options: Coded(encode(code, options).data)
        mask = encode_mask(page[None, :, :, group], masked, 0, ExactCoder(), threads)
        return lambda code, options: Coded(
            wrapped_group(Mode.MASKED, mask, encode(code, options).data)
        )

    if len(channels.codes & {0, 1, 2}) in (1, 2):
        channels = channels._replace(colour=False)
    groups = lossy_groups(filled, channels, ranges)
    members: list[list[int]] = []
    encoders: list[StepEncoder] = []
    if len(groups) > 1 and coder.seeks_smallest and page.dtype in PICTURE_TYPES:
        from imgcomp.pipeline.bands.encoder import band_encoders

        bands = [one.start for one in groups if one.stop == one.start + 1 and not is_exact(one)]
        ranges = ranges or channel_ranges(filled)
        for together, encoder in band_encoders(filled, bands, ranges, coder, threads):
            members.append(together)
            encoders.append(sparing_holes(encoder, together))
            groups = [group for group in groups if group.start not in together]
    groups += [slice(page.shape[2] - 1, page.shape[2])] * channels.alpha
    members += [list(range(group.start, group.stop)) for group in groups]
    encoders += map(group_encoder, groups)
    decoder = GroupDecoder(coder, ExactCoder(), threads)

    def encode(code: int, options: EncodeOptions) -> Coded:
        coded = [encoder(code, options) for encoder in encoders]

        def reconstruct(out: np.ndarray) -> None:
            for own, group in zip(members, coded, strict=True):
                decoder.reconstruct(group, part := some_channels(out, own))
                if not np.may_share_memory(part, out):
                    out[:, :, own] = part

        return Coded(join_any_groups(members, [group.data for group in coded]), reconstruct)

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
    filled = fill_holes(mapping.integers[0].astype(np.uint16), mapping.holes[0])
    picture = new_picture(filled, [mapped_range])
    encode = picture_encoder(picture, mapping.holes, coder, threads)
    return lambda code, options: Coded(head + around_picture(encode(code, options).data))


def _is_flat(pixels: np.ndarray) -> bool:
    first, middle = pixels[0, 0], pixels[len(pixels) // 2, pixels.shape[1] // 2]
    return first.tolist() == middle.tolist() and all((row == first).all() for row in pixels)
