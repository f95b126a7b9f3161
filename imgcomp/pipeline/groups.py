"""A page as groups of channels, each coded with loss or within a bound."""

from collections.abc import Callable, Iterator

import numpy as np

from imgcomp.channels import Channels
from imgcomp.coders.protocol import MOST_PAINTED, Coded, Coder, SmallDecoder
from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.fields import BitReader, BitWriter, Buffer, ByteReader, join_parts, varint
from imgcomp.formats.layout import Layout
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.patches import encode_outliers, restore_outliers
from imgcomp.primitives.colour import read_colour_map
from imgcomp.primitives.picture import lossy_groups, new_picture
from imgcomp.primitives.steps import COARSEST_CODE, code_offset

_MODE_BITS = 2
_BOUNDED, _LOSSY, _PATCHED = range(3)

# Takes the step code for data that fills its range, and returns the coded page or group.
StepEncoder = Callable[[int], Coded]


def encode_bounded_page(page: np.ndarray, channels: Channels, bound: int, threads: int) -> bytes:
    """Every sample within `bound`, and alpha exact."""
    colours = page.shape[2] - channels.alpha
    groups = [(page[:, :, :colours], bound), (page[:, :, colours:], 0)]
    groups = [(pixels, limit) for pixels, limit in groups if pixels.size]
    return _join_groups(
        [pixels.shape[2] for pixels, _ in groups],
        [_encode_bounded(pixels, limit, threads) for pixels, limit in groups],
    )


def lossy_page_encoder(
    page: np.ndarray, channels: Channels, coder: Coder, options: EncodeOptions, threads: int
) -> StepEncoder:
    groups = [page[:, :, group] for group in lossy_groups(page, channels)]
    may_paint = page.size <= MOST_PAINTED
    encoders = [_lossy_encoder(pixels, coder, options, threads, may_paint) for pixels in groups]
    counts = [pixels.shape[2] for pixels in groups] + [1] * channels.alpha
    alpha = [Coded(_encode_bounded(page[:, :, -1:], 0, threads))] if channels.alpha else []

    def encode(code: int) -> Coded:
        """Its painter decodes only the groups that have none."""
        coded = [*(encoder(code) for encoder in encoders), *alpha]
        data = _join_groups(counts, [group.data for group in coded])

        def paint(out: np.ndarray) -> None:
            for (own, part), group in zip(_groups_of(data, out.shape[2]), coded, strict=True):
                if group.paint is None:
                    _decode_group(BitReader(ByteReader(part)), coder, out[:, :, own], threads)
                else:
                    group.paint(out[:, :, own])

        return Coded(data, paint)

    return encode


def decode_page(data: Buffer, coder: Coder | None, out: np.ndarray, threads: int) -> None:
    for channels, part in _groups_of(data, out.shape[2]):
        _decode_group(BitReader(ByteReader(part)), coder, out[:, :, channels], threads)


def promised_bound(data: Buffer, channels: int) -> int | None:
    """The largest error that a page allows itself; None if any of it is lossy."""
    headers = [BitReader(ByteReader(part)) for _, part in _groups_of(data, channels)]
    if any(header.get(_MODE_BITS) != _BOUNDED for header in headers):
        return None
    return max(map(_read_bound, headers))


def _read_bound(header: BitReader) -> int:
    if (bound := header.get(header.get(5))) > 0xFFFF:
        raise DamagedFileError("the file is damaged: its error bound is out of range")
    return bound


def _groups_of(data: Buffer, channels: int) -> Iterator[tuple[slice, memoryview]]:
    reader = ByteReader(data)
    edges = [0]
    while (left := channels - edges[-1]) > 0:
        count = reader.varint() if left > 1 else 1
        if not 1 <= count <= left:
            raise DamagedFileError("the file is damaged: its channels do not add up")
        edges.append(edges[-1] + count)
    return zip(map(slice, edges, edges[1:]), reader.parts(len(edges) - 1), strict=True)


def small_page_decoder(
    data: Buffer, coder: Coder, layout: Layout
) -> tuple[SmallDecoder, int] | None:
    """A decoder for pages that start like this one, and the length of this one's stream."""
    reader, prepare = ByteReader(data), getattr(coder, "small_decoder", None)
    if prepare is None or (layout.channels > 1 and reader.varint() != layout.channels):
        return None
    if (header := BitReader(reader)).get(_MODE_BITS) != _LOSSY:
        return None
    colour = read_colour_map(header, layout.channels, layout.dtype)
    decoder = prepare(header, colour, layout.page_shape)
    return decoder and (decoder, len(reader.rest()))


def _join_groups(counts: list[int], groups: list[bytes]) -> bytes:
    stated = counts[:-1] if counts[-1] == 1 else counts  # one channel left needs no count
    return b"".join(map(varint, stated)) + join_parts(groups)


def _encode_bounded(pixels: np.ndarray, bound: int, threads: int) -> bytes:
    from imgcomp.coders.bounded import encode_bounded

    header = BitWriter()
    header.put(_BOUNDED, _MODE_BITS)
    header.put(bound.bit_length(), 5)
    header.put(bound, bound.bit_length())
    return header.to_bytes() + encode_bounded(pixels, bound, threads=threads)


def _lossy_encoder(
    pixels: np.ndarray, coder: Coder, options: EncodeOptions, threads: int, may_paint: bool
) -> StepEncoder:
    if _is_flat(pixels):
        exact = _encode_bounded(pixels, 0, threads)
        return lambda code: Coded(exact)
    picture = new_picture(pixels)
    encode_planes = coder.encoder(picture, options, threads)
    outliers = encode_outliers(pixels, picture.colour)
    offset = code_offset(picture.spread)

    def encode(code: int) -> Coded:
        header = BitWriter()
        header.put(_LOSSY, _MODE_BITS)
        picture.colour.write(header, pixels.dtype)
        body = encode_planes(min(max(code + offset, coder.finest_code), COARSEST_CODE), header)
        data = header.to_bytes() + body.data
        if outliers:
            return Coded(bytes([_PATCHED]) + join_parts([outliers, data]))
        return Coded(data, body.paint if may_paint else None)

    return encode


def _decode_group(header: BitReader, coder: Coder | None, out: np.ndarray, threads: int) -> None:
    mode, outliers = header.get(_MODE_BITS), None
    if mode == _PATCHED:
        outliers, coded = header.source.parts(2)
        header = BitReader(ByteReader(coded))
        mode = header.get(_MODE_BITS)
    if mode == _BOUNDED:
        from imgcomp.coders.bounded import decode_bounded

        bound = _read_bound(header)
        decode_bounded(header.source.rest(), out, bound, threads=threads)
    elif mode != _LOSSY:
        raise NewerFormatError("the file uses an unknown way of coding; upgrade imgcomp")
    elif coder is None:
        raise DamagedFileError("the file is damaged: it needs a model but names none")
    else:
        colour = read_colour_map(header, out.shape[2], out.dtype)
        coder.decode(header, colour, out, threads)
    if outliers is not None:
        restore_outliers(outliers, out)


def _is_flat(pixels: np.ndarray) -> bool:
    first, middle = pixels[0, 0], pixels[len(pixels) // 2, pixels.shape[1] // 2]
    return first.tolist() == middle.tolist() and all((row == first).all() for row in pixels)
