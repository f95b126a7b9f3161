"""format-jpeg.md: the coefficients of a JPEG stream."""

from bisect import bisect_right
from collections import defaultdict
from itertools import accumulate
from types import SimpleNamespace

import numpy as np

from .notation import Reader, bounds_of, ceil_div, clamp, dot, rounded, rounded_dot, sat, wrap

BUILT_IN = {1: "72f206f6", 2: "86321a4c", 3: "ced86ba9"}
FREQUENCIES = sorted(np.ndindex(8, 8), key=lambda f: (sum(f), f[0] if sum(f) % 2 else f[1]))
DIAGONALS = [[k for k in range(64) if sum(FREQUENCIES[k]) == d] for d in range(15)]
WAVES = np.cos(np.outer(range(8), np.arange(8) + 0.5) * np.pi / 8) / 2
WAVES[0] /= np.sqrt(2)
BASIS = np.array([np.outer(WAVES[down], WAVES[across]) for down, across in FREQUENCIES])
RUN_BITS = [6, 4, 3, 3, 2, 2, 1, 1, *[0] * 15, 1, 1, 2, 2, 3, 3, 4, 6]


def fixed(matrix):
    scaled = np.array(matrix) * 2**14
    assert np.abs(scaled % 1 - 0.5).min() > 1e-6  # so every machine rounds alike
    return np.rint(scaled).astype(np.int64)


def shrinking_matrix(d, a, y, x):
    pixels = np.zeros((64, 8 * d, 8 * a))
    pixels[:, 8 * y : 8 * y + 8, 8 * x : 8 * x + 8] = BASIS
    return fixed(
        pixels.reshape(64, 8, d, 8, a).mean((2, 4)).reshape(64, 64) @ BASIS.reshape(64, 64).T
    )


RIM = fixed(
    [
        [b[6 + i % 2, i // 2] for i in range(16)] + [b[i // 2, 6 + i % 2] for i in range(16)]
        for b in BASIS
    ]
)
IN_BAND = np.eye(16)[[4 * down.bit_length() + across.bit_length() for down, across in FREQUENCIES]]
BANDS = fixed(IN_BAND / IN_BAND.sum(0))


def log(v):
    n = np.frexp(v)[1].astype(np.int64) - 1
    return 64 * n + ((v << 6 >> n) - 64)


def size(v, unit):
    return log(abs(v) + unit) - log(unit)


def times(a, b):
    return wrap(rounded(a * b, 15), 16)


def relu(a):
    return np.maximum(a, 0)


def mean_of(a, b):
    return (a + b) >> 1


def summary(sizes):
    return dot(sizes, BANDS) >> 14


def less(values, level):
    return np.array([wrap(values[0] - level, 16), *values[1:]])


class Stream:
    def __init__(self, data):
        self.states = np.frombuffer(data[:24], "<u8").tolist()
        self.words = np.frombuffer(data[24:], "<u4").tolist()[::-1]

    def symbol(self, bounds, raw_bits):
        state = self.states.pop(0)
        i = bisect_right(bounds, state & 32767) - 1
        state = (bounds[i + 1] - bounds[i]) * (state >> 15) + (state & 32767) - bounds[i]
        state, raw = divmod(state, 2 ** raw_bits[i])
        self.states.append(state << 32 | self.words.pop() if state < 2**31 else state)
        return i, raw

    def flag(self, f):
        return self.symbol([0, int(f), 32768], [0, 0])[0] == 1

    def bits(self, n):
        return self.symbol([0, 32768], [n])[1]


def decode(data, components, model_id, models, met):
    """Fills in each component's `coefficients`."""
    reader = Reader(data)
    number = reader.u(8)
    wanted = bytes.fromhex(BUILT_IN[number]) if number else model_id
    arrays = {model.id: model for model in models}[wanted].arrays
    rows = len(components[0].coefficients) // components[0].sampling[0]
    count = ceil_div(sum(c.coefficients.size // 64 for c in components), 32768)
    height = max(ceil_div(rows, count), 8)
    parts = reader.parts(ceil_div(rows, height))
    met |= {f"network {number}", f"{len(parts)} stripes", f"{len(components)} components"}
    for index, part in enumerate(parts):
        planes = []
        for c in components:
            first, q = index * height * c.sampling[0], np.clip(c.quantisation, 1, 255)
            blocks = c.coefficients[first : first + height * c.sampling[0]]
            planes.append(SimpleNamespace(blocks=blocks, q=q.astype(np.int64), sampling=c.sampling))
        read_stripe(part, planes, arrays, met)


def read_stripe(data, planes, arrays, met):
    stream = Stream(data[1:])
    twice = [(plane, plane.q) for i, plane in enumerate(planes) if data[0] >> i & 1]
    for plane, q in twice:
        plane.q = read_earlier_steps(stream, q.tolist())
    for index, plane in enumerate(planes):
        number = index if "jpeg_follower_trunk" in arrays else 0
        read_plane(stream, plane, planes[:number], arrays, met)
    for plane, q in twice:
        met.add("quantised twice")
        read_remainders(stream, plane.blocks, q.tolist(), plane.q.tolist())
    assert not stream.words and stream.states == [2**31] * 3


def values_of(blocks, q):
    return np.clip(blocks, -(32767 // (16 * q)), 32767 // (16 * q)) * 16 * q


def reference(values, dc):
    """Each block less the level of its neighbours."""
    padded = np.pad(dc, ((1, 0), (1, 0)), "edge")
    values = values.copy()
    values[..., 0] = wrap(values[..., 0] - mean_of(padded[:-1, 1:], padded[1:, :-1]), 16)
    return values


def references_of(plane, earlier, met):
    """Both, and d × a."""

    def unshrunk(other):
        return reference(values_of(other.blocks, other.q), other.blocks[..., 0] * 16 * other.q[0])

    lead, zeros = earlier[0], np.zeros_like(plane.blocks)
    has_second = len(earlier) > 1 and earlier[-1].sampling == plane.sampling
    second = unshrunk(earlier[-1]) if has_second else zeros
    d, a = np.divide(lead.sampling, plane.sampling)
    met.add(f"lead shrunk by {d:g} × {a:g}")
    if not {d, a} <= {1, 2, 4}:
        return zeros, second, 0
    if d == a == 1:
        return unshrunk(lead), second, 1
    d, a, values = int(d), int(a), values_of(lead.blocks, lead.q)
    stacked = np.concatenate([values[y::d, x::a] for y, x in np.ndindex(d, a)], axis=2)
    matrix = np.concatenate([shrinking_matrix(d, a, y, x) for y, x in np.ndindex(d, a)])
    shrunk = clamp(rounded_dot(stacked, matrix, 14), -32767, 32767)
    return reference(shrunk, shrunk[..., 0]), second, d * a


def read_plane(stream, plane, earlier, arrays, met):
    prefix = "jpeg_follower_" if earlier else "jpeg_lead_"
    weights = SimpleNamespace(**{name.removeprefix(prefix): arrays[name] for name in arrays})
    plane.number, plane.unit, plane.finished = len(earlier), 16 * plane.q[:6].sum() // 6, {}
    if earlier:
        *plane.references, plane.shrinking = references_of(plane, earlier, met)
    rows, columns, _ = plane.blocks.shape
    waves = defaultdict(list)
    for row, column in sorted(np.ndindex(rows, columns), key=lambda place: place[0] % 32):
        waves[row // 32 * max(columns, 64) + row % 32 * 2 + column].append((row, column))
    met.add(f"{ceil_div(rows, 32)} bands")
    for wave in sorted(waves):
        active = blocks = [Block(plane, weights, *place) for place in waves[wave]]
        for d, diagonal in enumerate(DIAGONALS):
            active = [block for block in active if d == 0 or not block.stops(stream, d)]
            for block in active:
                block.mix(d)
            for k in diagonal:
                for block in active:
                    block.read(stream, k, met)
            for block in active if earlier else ():
                block.refit(diagonal)
        for block in blocks:
            block.finish()


BLANK = SimpleNamespace(
    dc=0,
    **{
        name: np.zeros(length, np.int64)
        for name, length in dict(
            rim=32, sizes=64, region=64, summary=16, region_summary=16, moments=5
        ).items()
    },
)


class Block:
    def __init__(self, plane, weights, row, column):
        self.plane, self.weights, self.place = plane, weights, (row, column)
        self.c, self.guides = plane.blocks[row, column], np.zeros(64, np.int64)
        self.c[:] = 0
        rows, columns, _ = plane.blocks.shape
        found = [
            plane.finished.get((row + y, column + x))
            for y, x in ((-1, 0), (0, -1), (-1, -1), (-1, 1))
        ]
        top, left, top_left, top_right = (n or found[0] or found[1] or BLANK for n in found)
        self.level = level = mean_of(top.dc, left.dc)
        sides = top.rim[:16], left.rim[16:], top_left.rim[8:16], top_right.rim[:8]
        border = [
            wrap(side - (level >> 3), 16) * bool(n) for side, n in zip(sides, found, strict=True)
        ]
        octaves = 16 * log(8 * plane.q) - 6144
        self.region = mean_of(left.region, top_right.region)
        self.region_summary = mean_of(left.region_summary, top_right.region_summary)
        hints = [top.sizes, left.sizes, mean_of(top_left.sizes, top_right.sizes), self.region]
        flags = [
            1,
            row == 0,
            column == 0,
            row == rows - 1,
            column == columns - 1,
            row % 2,
            column % 2,
        ]
        features = [
            top.summary,
            left.summary,
            mean_of(top_left.summary, top_right.summary),
            self.region_summary,
            summary(octaves),
            1024 * np.array(flags),
            [level >> 4, max(abs(level) - 14336, 0)],
        ]
        self.moments = (top.moments + left.moments) >> 2
        if plane.number:
            self.r = [values[row, column] for values in plane.references]
            s0, s1 = self.find_guides()
            border.append(self.guides[:16])
            hints += [self.sizes(r) for r in self.r]
            features += [
                1024 * np.array([plane.number > 1, plane.shrinking > 1, plane.shrinking == 2]),
                [16 * min(abs(s0), 256), 8 * min(abs(s1), 512)],
                4 * log((self.moments[[0, 2]] >> 8) + 1),
                *map(summary, hints[4:]),
            ]
        else:
            features.append([0] * 7)
        self.signal = sat(rounded_dot(np.concatenate(border), weights.filters, 12))
        self.state = sat(rounded_dot(np.concatenate(features), weights.trunk, 12))
        weighed = times(weights.hint_weights, np.array([*hints, octaves]))
        self.expected = [*wrap(weights.hint_biases + weighed.sum(0), 16), 0]

    def sizes(self, values):
        return 16 * size(values, 8 * self.plane.q)

    def base(self, k):
        return 0 if k else self.level

    def find_guides(self):
        m, ridge = self.moments.tolist(), (self.plane.unit**2 >> 6) + 32
        a, b, c = m[0] + ridge, m[1], m[2] + ridge
        divisor = max((a * c - b * b) >> 8, 1)
        slopes = [
            np.sign(n) * min(abs(n) // divisor, 1024)
            for n in (m[3] * c - m[4] * b, m[4] * a - m[3] * b)
        ]
        self.guides = sat((slopes[0] * self.r[0] + slopes[1] * self.r[1]) >> 8)
        return slopes

    def refit(self, diagonal):
        for k in diagonal:
            x, y = self.r[0][k] >> 4, self.r[1][k] >> 4
            t = wrap(self.c[k] * 16 * self.plane.q[k] - self.base(k), 16) >> 4
            self.moments += [x * x, x * y, y * y, t * x, t * y]
        self.find_guides()

    def stops(self, stream, d):
        if d > 1 and not self.c[DIAGONALS[d - 1]].any():
            return stream.flag(32768)
        odds = (dot(relu(self.state), self.weights.stops[d]) >> 15) + self.weights.stop_biases[d]
        return stream.flag(self.weights.jpeg_stop_slots[clamp((odds >> 7) + 64, 0, 127)])

    def mix(self, d):
        if (number := self.weights.mixer_numbers[d]) >= 0:
            inputs = np.concatenate([relu(self.state), 8 * size(self.signal, self.plane.unit)])
            self.state = sat(self.state + sat(rounded_dot(inputs, self.weights.mixers[number], 12)))

    def read(self, stream, k, met):
        q, gates, base = self.plane.q[k], relu(self.state), self.base(k)
        outputs, updates = self.weights.outputs[:, k], self.weights.updates[:, k]
        total = wrap(times(outputs[0], gates) @ self.signal + self.state[0] * self.guides[k], 32)
        mean = rounded(clamp((total >> 10) + base, -32767, 32767) * ((32768 + q // 2) // q), 15)
        log_scale = (dot(gates, outputs[1]) >> 15) + self.expected[k]
        scale = clamp((5 * log_scale >> 10) + 25, 0, 63)
        tail = clamp((self.state[1] >> 10) + 2, 0, 3)
        offset = abs(mean) if abs(mean) < 8 else 8 + (abs(mean) + 8) % 16 // 2

        b = max((scale - 25) // 5 - 1, 0)
        raw_bits = [b + e for e in RUN_BITS] + [16]
        symbol, raw = stream.symbol(
            bounds_of(self.weights.jpeg_tables[scale, tail, offset]), raw_bits
        )
        starts = list(accumulate((2**n for n in raw_bits), initial=(1 - 231 * 2**b) >> 1))
        met.add("escape" if symbol == 31 else "wide runs" if b else "narrow runs")

        away = starts[symbol] + raw + ((abs(mean) + 8) >> 4)
        self.c[k] = c = wrap(-away if mean < 0 else away, 16)
        value, error = wrap(c * 16 * q - base - self.guides[k], 16), 16 * size(16 * c - mean, 8)
        self.signal = sat(self.signal + times(updates[0], value))
        change = times(updates[1], error) + times(updates[2], self.expected[k + 1])
        self.state = sat(self.state + wrap(change, 16))

    def finish(self):
        values = values_of(self.c, self.plane.q)
        sizes = self.sizes(less(values, self.level))
        self.plane.finished[self.place] = SimpleNamespace(
            dc=values[0],
            rim=sat(rounded_dot(values, RIM, 14)),
            sizes=sizes,
            summary=summary(sizes),
            region=self.region + ((sizes - self.region) >> 3),
            region_summary=self.region_summary + ((summary(sizes) - self.region_summary) >> 3),
            moments=self.moments,
        )


class AdaptingFlags:
    def __init__(self, stream):
        self.stream, self.flags = stream, defaultdict(lambda: (2**21, 0))

    def flag(self, *key):
        chance, count = self.flags[key]
        flag = self.stream.flag(max(chance >> 7, 1))
        chance += ((0 if flag else 2**22 - 1) - chance) * (65536 // (2 * count + 3) * 2) >> 16
        self.flags[key] = chance, min(count + 1, 255)
        return flag

    def number(self, *key):
        if not self.flag(key, 0):
            return 0
        sign, n = -1 if self.flag(key, 1) else 1, 0
        while n < 7 and self.flag(key, 2 + n):
            n += 1
        return sign * (2**n + self.stream.bits(n))


def read_earlier_steps(stream, q):
    flags, p, is_coded, j = AdaptingFlags(stream), list(q), False, None
    for k in range(64):
        if is_coded := flags.flag(is_coded):
            guess = q[k] if j is None else min((q[k] * p[j] + q[j] // 2) // q[j], 255)
            p[k], j = clamp(guess + flags.number(), q[k], 255), k
    return np.array(p)


def read_remainders(stream, blocks, q, p):
    flags, activity = AdaptingFlags(stream), 0
    for row, column, k in np.ndindex(blocks.shape):
        if p[k] != q[k]:
            m = int(blocks[row, column, k])
            eighths = (16 * abs(m) * p[k] + q[k]) // (2 * q[k])
            centre, phase = divmod(eighths + 3, 8)
            kind = (min(q[k], 6), abs(m) > 2, phase) if m else k
            magnitude = centre + flags.number(min((activity >> 5).bit_length(), 7), kind)
            blocks[row, column, k] = wrap(-magnitude if m < 0 else magnitude, 16)
            surprise = max(abs(8 * magnitude - eighths) - 4, 0)
            activity += 8 * min(surprise * q[k], 128) - ((activity + 7) >> 3)
