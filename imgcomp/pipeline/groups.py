"""A page as groups of channels, each coded with loss or within a bound."""

from collections.abc import Callable
from itertools import groupby

import numpy as np

from imgcomp.channels import Channels
from imgcomp.coders.exact import ExactCoder
from imgcomp.coders.protocol import MOST_RECONSTRUCTED, Coded, Coder, SmallDecoder
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader, join_parts
from imgcomp.formats.groups import (
    Mode,
    bounded_head,
    join_groups,
    open_group,
    read_bound,
    split_groups,
    start_group,
)
from imgcomp.formats.layout import Layout
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.patches import encode_patches, restore_patches
from imgcomp.primitives.colour import read_colour_map
from imgcomp.primitives.picture import Ranges, lossy_groups, new_picture
from imgcomp.primitives.steps import COARSEST_CODE, code_offset

# Takes the step code for data that fills its range, and returns the coded page or group.
StepEncoder = Callable[[int], Coded]


def encode_bounded_run(
    run: np.ndarray, channels: Channels, bound: int, exact: ExactCoder, threads: int
) -> bytes:
    """(pages, H, W, C) with every sample within `bound`, and alpha and codes exact."""
    nodata = _nodata_of(run, channels) if bound else None
    filled = run if nodata is None else np.stack([_filled(page, nodata) for page in run])
    count = run.shape[3]
    # Alpha is always a group of its own, since it has little in common with the colours.
    kinds = [(0 if index in channels.codes else bound, False) for index in range(count)]
    kinds[count - channels.alpha :] = [(0, True)] * channels.alpha
    counts, groups = [], []
    for (limit, _), alike in groupby(range(count), kinds.__getitem__):
        members = list(alike)
        own = np.s_[..., members[0] : members[-1] + 1]
        data = _encode_bounded((filled if limit else run)[own], limit, exact, threads)
        counts.append(len(members))
        groups.append(_masker(run[own], nodata if limit else None, limit, threads)(data))
    return join_groups(counts, groups)


def lossy_page_encoder(
    page: np.ndarray,
    channels: Channels,
    coder: Coder,
    options: EncodeOptions,
    threads: int,
    ranges: Ranges | None = None,
) -> StepEncoder:
    """A tile is given the `ranges` of its page, so that a step means the same in all of them."""
    nodata = _nodata_of(page, channels)
    filled = _filled(page, nodata)
    may_reconstruct = page.size <= MOST_RECONSTRUCTED and nodata is None

    def group_encoder(group: slice) -> StepEncoder:
        is_alpha = channels.alpha and group.stop == page.shape[2]
        if is_alpha or group.start in channels.codes or _is_flat(page[:, :, group]):
            exact = Coded(_encode_bounded(page[None, :, :, group], 0, ExactCoder(), threads))
            return lambda code: exact
        encode = _lossy_encoder(
            filled[:, :, group], ranges and ranges[group], coder, options, threads
        )
        if may_reconstruct:
            return encode
        masked = _masker(page[None, :, :, group], nodata, 0, threads)
        return lambda code: Coded(masked(encode(code).data))

    if len(channels.codes & {0, 1, 2}) in (1, 2):
        channels = channels._replace(colour=False)
    groups = lossy_groups(filled, channels, ranges)
    groups += [slice(page.shape[2] - 1, page.shape[2])] * channels.alpha
    encoders = list(map(group_encoder, groups))

    def encode(code: int) -> Coded:
        coded = [encoder(code) for encoder in encoders]

        def reconstruct(out: np.ndarray) -> None:
            for own, group in zip(groups, coded, strict=True):
                if group.reconstruct is None:
                    _decode_group(group.data, coder, ExactCoder(), out[None, :, :, own], threads)
                else:
                    group.reconstruct(out[:, :, own])

        counts = [group.stop - group.start for group in groups]
        return Coded(join_groups(counts, [group.data for group in coded]), reconstruct)

    return encode


def decode_run(
    data: Buffer, coder: Coder | None, exact: ExactCoder, out: np.ndarray, threads: int
) -> None:
    """Fill (pages, H, W, C)."""
    for channels, group in split_groups(data, out.shape[3]):
        _decode_group(group, coder, exact, out[..., channels], threads)


def small_page_decoder(
    data: Buffer, coder: Coder, layout: Layout
) -> tuple[SmallDecoder, int] | None:
    """A decoder for pages that start like this one, and the length of this one's stream."""
    reader, prepare = ByteReader(data), getattr(coder, "small_decoder", None)
    if prepare is None or (layout.channels > 1 and reader.varint() != layout.channels):
        return None
    mode, header = open_group(reader.rest())
    if mode is not Mode.LOSSY:
        return None
    colour = read_colour_map(header, layout.channels, layout.dtype)
    decoder = prepare(header, colour, layout.page_shape)
    return decoder and (decoder, len(header.source.rest()))


def _encode_bounded(run: np.ndarray, bound: int, exact: ExactCoder, threads: int) -> bytes:
    return bounded_head(bound) + exact.encode(run, bound, threads)


def _lossy_encoder(
    pixels: np.ndarray, ranges: Ranges | None, coder: Coder, options: EncodeOptions, threads: int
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
            return Coded(
                _encode_bounded(pixels[None], picture.bound_for(code), ExactCoder(), threads)
            )
        data = header.to_bytes() + body.data
        if patches:
            return Coded(_wrapped(Mode.PATCHED, patches, data))
        return Coded(data, body.reconstruct)

    return encode


def _decode_group(
    data: Buffer, coder: Coder | None, exact: ExactCoder, out: np.ndarray, threads: int
) -> None:
    mode, header = open_group(data)
    wrappers = {}
    for wrapper in Mode.MASKED, Mode.PATCHED:
        if mode is wrapper:
            wrappers[wrapper], inner = header.source.parts(2)
            mode, header = open_group(inner)
    if mode in (Mode.EXACT, Mode.WITHIN):
        bound = read_bound(mode, header)
        exact.decode(header.source.rest(), out, bound, threads)
    elif len(out) > 1:
        raise DamagedFileError("the file is damaged: a group of one page stands for several")
    elif mode is Mode.BOUNDED:
        from imgcomp.coders.bounded import decode_bounded

        bound = read_bound(mode, header)
        decode_bounded(header.source.rest(), out[0], bound, threads=threads)
    elif mode is not Mode.LOSSY:
        raise DamagedFileError("the file is damaged: its channel groups are nested wrongly")
    elif coder is None:
        raise DamagedFileError("the file is damaged: it needs a model but names none")
    else:
        coder.decode(header, read_colour_map(header, out.shape[3], out.dtype), out[0], threads)
    if Mode.PATCHED in wrappers:
        restore_patches(wrappers[Mode.PATCHED], out[0])
    if Mode.MASKED in wrappers:
        from imgcomp.pipeline.nodata import apply_mask

        apply_mask(wrappers[Mode.MASKED], out, threads)


def _wrapped(mode: Mode, extra: bytes, group: bytes) -> bytes:
    return start_group(mode).to_bytes() + join_parts([extra, group])


def _nodata_of(page: np.ndarray, channels: Channels) -> int | None:
    """None too if no sample of this type can have the value."""
    if channels.nodata is None:
        return None
    limits = np.iinfo(page.dtype)
    return channels.nodata if limits.min <= channels.nodata <= limits.max else None


def _filled(page: np.ndarray, nodata: int | None) -> np.ndarray:
    if nodata is None:
        return page
    from imgcomp.pipeline.nodata import fill_holes

    return fill_holes(page, nodata)


def _masker(
    pixels: np.ndarray, nodata: int | None, bound: int, threads: int
) -> Callable[[bytes], bytes]:
    """What puts the mask of `pixels` around their coded group."""
    if nodata is None:
        return lambda group: group
    from imgcomp.pipeline.nodata import encode_mask

    mask = encode_mask(pixels, nodata, bound, threads)
    return lambda group: _wrapped(Mode.MASKED, mask, group)


def _is_flat(pixels: np.ndarray) -> bool:
    first, middle = pixels[0, 0], pixels[len(pixels) // 2, pixels.shape[1] // 2]
    return first.tolist() == middle.tolist() and all((row == first).all() for row in pixels)
