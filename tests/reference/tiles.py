"""format-tiles.md: runs of pages, tiles, their index and their seams."""

import struct
import zlib
from itertools import pairwise, product

import numpy as np

from .notation import Reader

RAMP = 13, 8, 4, 1


def decode(data, read_layout, read_run, met):
    """The layout, and the (pages, H, W, C) stack, of a pixel section that starts with FE or FF.

    `read_layout(reader)` gives an object with `stack_shape` and `dtype`, and
    `read_run(layout, data, shape)` the samples of one part.
    """
    reader = Reader(data)
    is_indexed = reader.u(8) == 0xFF
    layout = read_layout(reader)
    run, is_cut, is_lossy, has_bound, has_losses = reader.u(3) + 1, *(reader.u(1) for _ in range(4))
    assert reader.u(1) == 0
    pages, height, width, channels = layout.stack_shape
    sides = (run, reader.varint(), reader.varint()) if is_cut else (run, height, width)
    if has_bound:
        met.add("promise {:g}".format(*struct.unpack("<d", reader.take(8))))
    met |= {f"run {run}", "indexed" if is_indexed else "listed"} | (
        {"losses"} if has_losses else set()
    )
    corners = list(
        product(*(range(0, *pair) for pair in zip((pages, height, width), sides, strict=True)))
    )
    tiles = read_frames(data, reader, len(corners)) if is_indexed else reader.parts(len(corners))

    stack, fields = np.zeros(layout.stack_shape, layout.dtype), {}
    for corner, tile in zip(corners, tiles, strict=True):
        own = stack[tuple(slice(at, at + side) for at, side in zip(corner, sides, strict=True))]
        if tile is None:
            met.add("missing")
            continue
        reader = Reader(tile)
        if is_cut and is_lossy:
            fields[corner] = [reader.varint() for _ in range(1 + channels)]
        breaks = reader.u(8) if len(own) > 1 else 0
        edges = [0, *(page for page in range(1, len(own)) if breaks >> page - 1 & 1), len(own)]
        met.add(f"{len(edges) - 1} parts of {len(own)} pages")
        for (start, end), part in zip(pairwise(edges), reader.parts(len(edges) - 1), strict=True):
            own[start:end] = read_run(layout, part, own[start:end].shape)
    return layout, smoothed(stack, sides, fields, met)


def read_frames(data, reader, count):
    head = data[1 : reader.bit // 8]
    assert zlib.crc32(b"\xff" + head) == int.from_bytes(reader.take(4), "little")
    length = int.from_bytes(data[-8:-4], "little")
    assert zlib.crc32(data[-8 - length : -4]) == int.from_bytes(data[-4:], "little")
    index = Reader(data[-8 - length : -8])
    assert index.take(1 + len(head)) == b"\x8d" + head
    width, tiles = index.u(8), []
    for number in range(count):
        frame = reader.take(int.from_bytes(index.take(width), "little"))
        if frame:
            assert zlib.crc32(frame[:-4]) ^ number == int.from_bytes(frame[-4:], "little")
            fields = Reader(frame[:-4])
            assert fields.u(8) == 0x8D
        tiles.append(fields.take(fields.varint()) if frame else None)
    assert len(reader.rest()) == length + 8
    return tiles


def smoothed(stack, sides, fields, met):
    out = stack.copy()
    for corner, (axis, inwards) in product(fields, [(2, 1), (2, -1), (1, 1), (1, -1)]):
        beyond = list(corner)
        beyond[axis] -= inwards * sides[axis]
        if (other_fields := fields.get(tuple(beyond))) is None:
            continue
        met.add(f"seam {stack.dtype}")

        def lines(array, at, direction, axis=axis):
            """A tile as (along the seam, C, from the seam on)."""
            tile = array[at[0], at[1] : at[1] + sides[1], at[2] : at[2] + sides[2]]
            return np.moveaxis(tile, axis - 1, 2)[..., ::direction]

        own, other = lines(stack, corner, inwards), lines(stack, beyond, -inwards)
        changed, (nodata, *limits) = lines(out, corner, inwards), fields[corner]
        for place in np.ndindex(own.shape[:2]):
            limit = min(limits[place[1]], other_fields[1 + place[1]])
            smooth_line(changed[place], own[place], other[place], limit, nodata, met)
    return out


def smooth_line(line, own, other, limit, nodata, met):
    def is_hole(sample):
        bits = np.array(nodata - 1 if nodata else 0, f"u{line.itemsize}")
        return not np.isfinite(sample) or (nodata and sample == bits.view(line.dtype))

    is_float = line.dtype.kind == "f"
    limit = struct.unpack("<f", struct.pack("<I", limit << 16))[0] if is_float else limit
    rims = [side[min(depth, len(side) - 1)] for side in (own, other) for depth in range(3)]
    if limit == 0 or any(map(is_hole, rims)):
        met.add("hole at a seam" if limit else "no limit")
        return
    p0, p1, p2, q0, q1, q2 = (sample.item() for sample in rims)
    step = 3 * (q0 - p0) - (q1 - p1)
    size = max(min(abs(step), 8 * limit - abs(step), 2 * limit), 0)
    a, b = 8 * size * limit, limit + 2 * (abs(p0 - 2 * p1 + p2) + abs(q0 - 2 * q1 + q2))
    for depth, ramp in enumerate(RAMP[: len(line)]):
        change = ramp * (a / b) / 512 if is_float else (ramp * (a // b) + 256) >> 9
        new = line[depth].item() + (change if step > 0 else -change)
        if not is_float:
            new = min(max(new, np.iinfo(line.dtype).min), np.iinfo(line.dtype).max)
        if change and not is_hole(line[depth]) and not is_hole(line.dtype.type(new)):
            line[depth] = new
