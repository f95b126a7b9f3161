"""format-mapped.md. `read_group(data, shape, dtype, holes)` decodes an inner group."""

import struct

import numpy as np

from .notation import Reader, Stream, ceil_div, clamp, wrap


def decode(data, shape, dtype, read_group, met, is_table=False):
    """The samples, in their own type."""
    if dtype.kind == "c":
        real = np.dtype(f"f{dtype.itemsize // 2}")
        return decode(data, (*shape[:3], 2 * shape[3]), real, read_group, met).view(dtype)
    hole_part, map_part, integer_part = Reader(data).parts(3)
    holes, values = read_holes(hole_part, shape, dtype, met)
    if is_table:
        gaps = read_integers(integer_part[4:], np.zeros(shape, bool), read_group, met)
        integers = wrap(Reader(integer_part).u(32) + gaps.cumsum().reshape(shape), 32)
    else:
        integers = read_integers(integer_part, holes, read_group, met)
    reader, bits = Reader(map_part), np.zeros(shape, f"u{dtype.itemsize}")
    planes = [np.s_[:]]
    if reader.u(8):
        met.add("a map for each plane")
        planes = [np.s_[p : p + 1, :, :, c : c + 1] for p, c in np.ndindex(shape[0], shape[3])]
    for plane, part in zip(planes, reader.parts(len(planes)), strict=True):
        rule = [lattice, fields, steps, table][part[0]]
        met.add(rule.__name__)
        own = integers[plane][~holes[plane]].tolist()
        found = rule(Reader(part[1:]), own, holes[plane], dtype, read_group, met)
        bits[plane][~holes[plane]] = [b % 256**dtype.itemsize for b in found]
    bits[holes] = values
    return bits.view(dtype)


def read_holes(data, shape, dtype, met):
    """Where they are, and their bits in order."""
    holes, bits = np.zeros(shape, bool), np.zeros(shape, f"<u{dtype.itemsize}")
    parts = Reader(data[1:]).parts(2 * data[0]) if data else []
    for stored, coded_mask in zip(parts[::2], parts[1::2], strict=True):
        met.add("one value" if len(stored) == dtype.itemsize else "listed holes")
        mask = read_mask(Stream(coded_mask), shape, met)
        holes[mask], bits[mask] = True, np.frombuffer(stored, bits.dtype)
    return holes, bits[holes]


def read_mask(stream, shape, met):
    pages, height, width, channels = shape
    planes, odds = np.zeros((pages * channels, height + 2, width + 4), int), {}

    def decide(*context):
        p, c = odds.get(context, (32768, 0))
        answer = stream.flag(clamp(p >> 1, 1, 32767))
        odds[context] = (
            p + ((65536 * (not answer) - p) * (2**17 // (2 * c + 3)) >> 16),
            min(c + 1, 126),
        )
        return answer

    for number, y in np.ndindex(len(planes), height):
        b, a, r = planes[number, y : y + 3]
        g, x = planes[number - 1, y + 2] if number else a, 2
        while x < width + 2:
            neighbours = g[x], *b[x - 1 : x + 2], *a[x - 2 : x + 3], *r[x - 2 : x]
            if len(set(neighbours)) > 1:
                met.add("a mask's later plane" if number else "a mask's first plane")
                r[x], x = decide(number > 0, *neighbours), x + 1
                continue
            v, m = r[x - 1], 0
            while x + m < width + 2 and m < 2**14 and g[x + m] == b[x + m + 1] == a[x + m + 2] == v:
                m += 1
            bits = (m - 1).bit_length()
            if decide("lasts", bits, v):
                r[x : x + m], x = v, x + m
                continue
            if bits > 3 and decide("near", bits, v):
                met.add("a break near the end")
                bits = 3
            same = max(m - 1 - stream.bits(bits), 0)
            r[x : x + same + 1], x = [v] * same + [1 - v], x + same + 1
    stream.finish()
    return np.moveaxis(planes[:, 2:, 2:-2].reshape(pages, channels, height, width), 1, 3) > 0


def read_integers(data, holes, read_group, met):
    reader = Reader(data)
    name, z = ["uint8", "uint16", "uint32", "none"][reader.u(8)], reader.varint()
    met.add(f"offsets of {name}")
    offsets = np.zeros(holes.shape, np.int64)
    if name != "none":
        given = holes if holes.any() else None
        offsets += read_group(reader.rest(), holes.shape, np.dtype(name), given)
    return wrap((-(z + 1) // 2 if z % 2 else z // 2) + offsets, 32)


def further_integers(reader, holes, read_group, met, name):
    """Corrections or remainders, of the samples that are no holes."""
    if not (rest := reader.rest()):
        return [0] * int((~holes).sum())
    met.add(name)
    return read_integers(rest, holes, read_group, met)[~holes].tolist()


def lattice(reader, integers, holes, dtype, read_group, met):
    given, w = reader.u(8), 8 * dtype.itemsize
    scale, offset, divisor = (
        struct.unpack("<d", reader.take(8))[0] if given >> at & 1 else usual
        for at, usual in enumerate([1.0, 0.0, 1.0])
    )

    def order(b):
        return b ^ (2 ** (w - 1) - 1) if b < 0 else b

    corrections = further_integers(reader, holes, read_group, met, "corrections")
    for k, correction in zip(integers, corrections, strict=True):
        point = (k * scale + offset) / divisor
        point = dtype.type(point if abs(point) >= np.finfo(dtype).smallest_normal else 0)
        yield order(wrap(order(int(point.view(f"i{dtype.itemsize}"))) + correction, w))


def fields(reader, integers, holes, dtype, read_group, met):
    knee, zeros, stored = reader.varint(), reader.u(8), reader.u(8)
    f, w = np.finfo(dtype).nmant - zeros, 8 * dtype.itemsize
    e = knee + stored - f
    t = ((max(e, 1) << f >> max(1 - e, 0)) - 1).bit_length()
    met |= {name for name, is_used in [("zeros", zeros), ("stored bits", stored)] if is_used}
    for k in integers:
        if (a := k if k >= 0 else -1 - k) < 2:
            met.add(["a zero", "under a unit"][a])
            magnitude = reader.u(t) if a else 0
        else:
            below = clamp(f - stored + 1 - (a - 1).bit_length(), 0, knee - 1)
            met.add("below the knee" if below else "above the knee")
            n = stored + below
            magnitude = ((knee - 1 - below) << f) + ((a - 1) << n) + reader.u(n)
        yield (magnitude << zeros) % 2 ** (w - 1) + (k < 0) * 2 ** (w - 1)


def steps(reader, integers, holes, dtype, read_group, met):
    base, step, limits = reader.u(64), reader.varint(), np.iinfo(dtype)
    remainders = further_integers(reader, holes, read_group, met, "remainders")
    for k, remainder in zip(integers, remainders, strict=True):
        value = wrap(base + k * step + remainder % 2**32, 64)
        yield value if limits.bits == 64 else clamp(value, limits.min, limits.max)


def table(reader, integers, holes, dtype, read_group, met):
    n = reader.varint()
    shape = 1, ceil_div(n, 256), min(n, 256), 1
    entries = decode(reader.rest(), shape, dtype, read_group, met, is_table=True)
    bits = entries.view(f"u{dtype.itemsize}").ravel().tolist()
    return [bits[clamp(k, 0, n - 1)] for k in integers]
