"""A page as groups of channels, each coded with loss or within a bound."""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from imgcomp.channels import Channels, nodata_in
from imgcomp.coders.exact import ExactCoder
from imgcomp.coders.protocol import MOST_RECONSTRUCTED, Coded, Coder, SmallDecoder
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import BitReader, Buffer, ByteReader, join_parts
from imgcomp.formats.groups import (
    Mode,
    bounded_head,
    join_groups,
    mapped_head,
    open_group,
    read_bound,
    read_fractional_bound,
    split_groups,
    start_group,
)
from imgcomp.formats.layout import PICTURE_TYPES, Layout
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.distortion import measured_samples
from imgcomp.pipeline.nodata import Mask, encode_mask, fill_holes, is_near
from imgcomp.pipeline.patches import encode_patches, restore_patches
from imgcomp.primitives.colour import read_colour_map
from imgcomp.primitives.picture import Ranges, lossy_groups, new_picture, used_range
from imgcomp.primitives.steps import COARSEST_CODE, code_offset

# Takes the step code for data that fills its range, and returns the coded page or group.
StepEncoder = Callable[[int], Coded]
_MAPPED_MODES = (Mode.MAPPED, Mode.MAPPED_WITHIN, Mode.MAPPED_LOSSY)
# A group holds only groups of a lower rank.
_RANKS = {Mode.MASKED: 3, **dict.fromkeys(_MAPPED_MODES, 2), Mode.PATCHED: 1}


def encode_bounded_run(
    run: np.ndarray, channels: Channels, bound: float, exact: ExactCoder, threads: int
) -> bytes:
    """(pages, H, W, C) with every sample within `bound`, and alpha, codes and holes exact."""
    nodata, count = nodata_in(run.dtype, channels.nodata), run.shape[3]
    # Alpha is always a group of its own, since it has little in common with the colours.
    kinds = [(0 if index in channels.codes else bound, False) for index in range(count)]
    kinds[count - channels.alpha :] = [(0, True)] * channels.alpha
    counts, groups = [], []
    for (limit, _), alike in groupby(range(count), kinds.__getitem__):
        members = list(alike)
        counts.append(len(members))
        own = run[..., members[0] : members[-1] + 1]
        groups.append(_encode_bounded(own, limit, nodata, exact, threads))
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
    if page.dtype not in PICTURE_TYPES:
        ranges = ranges or used_ranges(page, channels)
    nodata = nodata_in(page.dtype, channels.nodata)
    # A map keeps floats off their no-data value. Integers need a mask for that.
    masked = None if nodata is None or page.dtype.kind == "f" else int(nodata)
    filled = page if masked is None else fill_holes(page, page == masked)
    may_reconstruct = page.size <= MOST_RECONSTRUCTED and nodata is None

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
            exact = Coded(_encode_bounded(pixels, 0, None, ExactCoder(), threads))
            return lambda code: exact
        if may_reconstruct:
            return encode
        if masked is None:
            return lambda code: Coded(encode(code).data)
        mask = encode_mask(pixels, masked, 0, ExactCoder(), threads)
        return lambda code: Coded(_wrapped(Mode.MASKED, mask, encode(code).data))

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
                    _GroupDecoder(coder, ExactCoder(), threads).decode(
                        group.data, out[None, :, :, own]
                    )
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


def decode_run(
    data: Buffer, coder: Coder | None, exact: ExactCoder, out: np.ndarray, threads: int
) -> None:
    """Fill (pages, H, W, C)."""
    decoder = _GroupDecoder(coder, exact, threads)
    for channels, group in split_groups(data, out.shape[3]):
        decoder.decode(group, out[..., channels])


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


def _encode_bounded(
    run: np.ndarray, bound: float, nodata: float | None, exact: ExactCoder, threads: int
) -> bytes:
    if run.dtype == bool:  # Pillow's arrays hold 255 for True
        run = run.view(np.uint8) != 0
    if not _is_coded_directly(run.dtype):
        return _encode_mapped(np.ascontiguousarray(run), bound, nodata, exact, threads)
    encode = partial(
        _encode_integers, run, bound=(whole := int(bound)), exact=exact, threads=threads
    )
    if not whole or nodata is None or not is_near(run, value := int(nodata), whole):
        return encode(None)
    mask = encode_mask(run, value, whole, exact, threads)
    return _wrapped(Mode.MASKED, mask, encode(run == value))


def _encode_integers(
    run: np.ndarray, holes: np.ndarray | None, bound: int, exact: ExactCoder, threads: int
) -> bytes:
    return bounded_head(bound) + exact.encode(run, bound, threads, _if_any(holes))


def _encode_mapped(
    run: np.ndarray, bound: float, nodata: float | None, exact: ExactCoder, threads: int
) -> bytes:
    from imgcomp.coders.mapped.exact_choice import map_exactly
    from imgcomp.coders.mapped.rounding import map_within
    from imgcomp.coders.mapped.stream import Mapped, encode_mapped

    encode = partial(_encode_integers, bound=0, exact=exact, threads=threads)
    if bound and run.dtype == np.float32 and (mapping := map_within(run, bound, nodata)):
        return mapped_head(bound) + encode_mapped(Mapped.of_whole(run, mapping), encode)
    return mapped_head(0) + encode_mapped(map_exactly(_as_real(run), encode), encode)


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
    encode_exactly = partial(_encode_integers, bound=0, exact=ExactCoder(), threads=threads)
    head = bytes([Mode.MAPPED_LOSSY]) + Mapped.of_whole(run, mapping).head(encode_exactly)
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
            return Coded(_encode_integers(pixels[None], holes, bound, ExactCoder(), threads))
        data = header.to_bytes() + body.data
        if patches:
            return Coded(_wrapped(Mode.PATCHED, patches, data))
        return Coded(data, body.reconstruct)

    return encode


class _GroupDecoder(NamedTuple):
    coder: Coder | None
    exact: ExactCoder
    threads: int
    highest_rank: int = max(_RANKS.values())

    def decode(self, data: Buffer, out: np.ndarray, holes: np.ndarray | None = None) -> None:
        mode, header = open_group(data)
        if (rank := _RANKS.get(mode, 0)) > self.highest_rank:
            raise DamagedFileError("the file is damaged: its channel groups are nested wrongly")
        if not _suits(mode, out):
            raise DamagedFileError("the file is damaged: a group does not suit its samples")
        if mode in (Mode.EXACT, Mode.WITHIN):
            bound = read_bound(mode, header)
            self.exact.decode(header.source.rest(), out, bound, self.threads, _if_any(holes))
        elif mode is Mode.BOUNDED:
            from imgcomp.coders.bounded import decode_bounded

            bound = read_bound(mode, header)
            decode_bounded(header.source.rest(), out[0], bound, threads=self.threads)
        elif mode is not Mode.LOSSY:
            self._replace(highest_rank=rank - 1)._unwrap(mode, header, out, holes)
        elif self.coder is None:
            raise DamagedFileError("the file is damaged: it needs a model but names none")
        else:
            colour = read_colour_map(header, out.shape[3], out.dtype)
            self.coder.decode(header, colour, out[0], self.threads)

    def _unwrap(
        self, mode: Mode, header: BitReader, out: np.ndarray, holes: np.ndarray | None
    ) -> None:
        if mode is Mode.PATCHED:
            patches, inner = header.source.parts(2)
            self.decode(inner, out, holes)
            restore_patches(patches, out[0])
        elif mode is Mode.MASKED:
            coded_mask, inner = header.source.parts(2)
            mask = Mask.decode(coded_mask, out, self.exact, self.threads)
            self.decode(inner, out, mask.holes)
            mask.apply(out)
        else:
            from imgcomp.coders.mapped.stream import decode_mapped

            read_fractional_bound(mode, header)
            whole = out if out.flags.c_contiguous else np.empty(out.shape, out.dtype)
            decode_mapped(header.source.rest(), _as_real(whole), self.decode)
            if whole is not out:
                out[...] = whole


def _suits(mode: Mode, out: np.ndarray) -> bool:
    if mode in _MAPPED_MODES:
        return True  # each map checks its own
    if mode in (Mode.EXACT, Mode.WITHIN, Mode.MASKED):
        return _is_coded_directly(out.dtype) and (mode is Mode.EXACT or out.dtype != bool)
    return len(out) == 1 and out.dtype in PICTURE_TYPES


def _is_coded_directly(dtype: np.dtype) -> bool:
    return dtype.kind in "biu" and dtype.itemsize <= 4


def _as_real(samples: np.ndarray) -> np.ndarray:
    """A complex channel is two real ones."""
    return samples.view(samples.real.dtype)


def _if_any(holes: np.ndarray | None) -> np.ndarray | None:
    return holes if holes is not None and holes.any() else None


def _wrapped(mode: Mode, extra: bytes, group: bytes) -> bytes:
    return start_group(mode).to_bytes() + join_parts([extra, group])


def _is_flat(pixels: np.ndarray) -> bool:
    first, middle = pixels[0, 0], pixels[len(pixels) // 2, pixels.shape[1] // 2]
    return first.tolist() == middle.tolist() and all((row == first).all() for row in pixels)
