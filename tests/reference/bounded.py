"""format-bounded.md."""

from collections import defaultdict
from functools import cache
from itertools import product

import imagecodecs
import numpy as np

from .notation import Reader, Stream, clamp, dot, wrap

SPARE = 2**30 - 2**20
HABIT = 7 * 2**27


def log2(v):
    return v.bit_length() - 1


def div(a, b):
    return ((2 * a >> log2(b)) + 1) >> 1


def decode(data, shape, dtype, bound, met):
    columns = min(shape[1], 2048)
    sides = (4096, 4096, 4) if data[0] == 3 else (min(2**19 // columns, 4096), columns, 16)
    cuts = [
        [slice(start, start + side) for start in range(0, length, side)]
        for length, side in zip(shape, sides, strict=True)
    ]
    tiles, reader = list(product(*cuts)), Reader(data)
    modes, bodies = reader.take(len(tiles)), reader.parts(len(tiles))
    met |= {f"{len(tiles)} tiles", f"bound {bound}"}
    samples = np.zeros(shape, np.int64)
    for tile, mode, body in zip(tiles, modes, bodies, strict=True):
        met.add(["predicted", "ranked", "raw", "WebP"][mode])
        samples[tile] = read_tile(body, mode, samples[tile].shape, dtype, min(bound, 65535), met)
    return samples


def read_tile(body, mode, shape, dtype, bound, met):
    lowest = np.iinfo(dtype).min
    if mode == 0:
        limits = [(np.iinfo(dtype).max - lowest, bound)] * shape[2]
        return np.dstack(read_planes(body, shape[:2], limits, met)) + lowest
    if mode == 1:
        reader = Reader(body)
        levels = [read_levels(reader, met) for _ in range(shape[2])]
        limits = [(len(each) - 1, bound // int(np.diff(each).max(initial=1))) for each in levels]
        planes = read_planes(reader.rest(), shape[:2], limits, met)
        return np.dstack([each[plane] for each, plane in zip(levels, planes, strict=True)]) + lowest
    if mode == 2:
        return np.frombuffer(body, dtype.newbyteorder("<")).reshape(shape)
    return read_webp(body, *shape)


def read_webp(body, height, width, channels):
    def chunk(name, content):
        return name + len(content).to_bytes(4, "little") + content + bytes(len(content) % 2)

    header = 0x2F | (width - 1) << 8 | (height - 1) << 22 | (channels == 4) << 36
    file = chunk(b"RIFF", b"WEBP" + chunk(b"VP8L", header.to_bytes(5, "little") + body))
    rgba = imagecodecs.webp_decode(file, hasalpha=True)
    return rgba[:, :, 1:2] if channels == 1 else rgba[:, :, :channels]


def read_levels(reader, met):
    low, stride, count, most = (reader.varint() for _ in range(4))
    skips = np.zeros(count, np.int64)
    if most:
        met.add("skips")
        skips = read_planes(reader.take(reader.varint()), (1, count), [(most, 0)], met)[0][0]
    return np.cumsum([low, *stride * (1 + skips)])


class Grid:
    """An array that fills in reading order, with the document's values outside it."""

    def __init__(self, shape, above):
        self.height, self.width = shape
        self.above = above
        self.rows = [[0] * self.width for _ in range(self.height)]

    def __getitem__(self, position):
        y, x = min(position[0], self.height - 1), position[1]
        if y < 0:
            return self.above
        return self[y - 1, 0] if x < 0 else self.rows[y][min(x, self.width - 1)]

    def span(self, y, first, last):
        return [self[y, x] for x in range(first, last + 1)]

    def near(self, y, x):
        return np.array(self.span(y, x - 2, x - 1) + self.span(y - 1, x - 3, x + 2))

    def around(self, y, x):
        return np.array(self.span(y, x - 1, x + 2) + self.span(y - 1, x - 1, x + 2)) - self[y, x]


class Chance:
    def __init__(self, chance=2**29, most_seen=1024):
        self.chance, self.seen, self.most_seen = chance, 2, most_seen

    def learn(self, value):
        self.chance += (value * 2**30 - self.chance) >> log2(self.seen)
        self.seen = min(self.seen + 1, self.most_seen)

    def read(self, stream):
        value = stream.flag(32768 - clamp(self.chance >> 15, 1, 32767))
        self.learn(value)
        return value


class Table:
    def __init__(self, size_class):
        self.shift, self.seen = max((size_class >> 2) - 5, 0), 128
        width = 11 * max(((9 + 2 * (size_class % 4)) << (size_class >> 2)) - 8, 6)
        fars = [(width + (256 * t << self.shift)) ** 4 for t in range(32)]
        self.edges = [
            t * 2**15 + SPARE * (far - width**4) // (far + width**4) for t, far in enumerate(fars)
        ] + [2**30]

    def read(self, stream, thorough, met):
        token = stream.symbol([edge >> 15 for edge in self.edges])
        if thorough:
            rate = log2(self.seen)
            for t in range(32):
                self.edges[t] += (t * 2**15 + SPARE * (t > token) - self.edges[t]) >> rate
            self.seen = min(self.seen + 1, 2048)
        if token == 31:
            met.add("escape")
            n = stream.bits(4)
            token += 2**n - 1 + stream.bits(n)
        return (token << self.shift) + stream.bits(self.shift)


def read_planes(data, shape, limits, met):
    """`limits` holds each plane's top and bound."""
    stream, planes = Stream(data), []
    tables = cache(lambda size_class, variant: Table(size_class))
    for top, bound in limits:
        planes.append(Plane(stream, tables, shape, top, bound, planes, met))
        planes[-1].read()
    stream.finish()
    return [np.array(plane.samples.rows) for plane in planes]


class Plane:
    def __init__(self, stream, tables, shape, top, bound, earlier, met):
        self.stream, self.tables, self.met = stream, tables, met
        self.top, self.bound, self.step = top, bound, 2 * bound + 1
        related = bool(earlier) and stream.bits(1)
        if related:
            met.add("related")
        first = min(2 * stream.bits(log2(top | 1)) + stream.bits(1), top)
        self.samples, self.errors, zeros = Grid(shape, first), Grid(shape, 0), Grid(shape, 0)
        self.last = earlier[-1].samples if earlier else zeros
        self.older = earlier[-2].samples if len(earlier) > 1 else self.last
        self.under = self.last if related else zeros
        self.earlier_errors = ([plane.errors for plane in earlier[::-1]] + [zeros] * 2)[:2]

        self.run, self.west, self.second = Chance(), defaultdict(Chance), defaultdict(Chance)
        self.habit = defaultdict(lambda: Chance(HABIT, 32))
        self.weight = np.zeros((24, 32), np.int64)
        self.weight[:, [1, 4, 6]] = 5 * 2**25, -(2**26), 2**25
        self.boost = [2**18] * 24
        self.size_weight = np.full(16, 2**23)
        self.size_weight[[1, 5]] = 2**25
        self.recent = self.predictions = self.activity = 0
        self.previous = (0, np.zeros(32, np.int64), np.ones(16, np.int64), 0, 0)

    def read(self):
        p = self.samples
        for y, row in enumerate(p.rows):
            n = sum(p[y - 1, x] == p[y - 1, x - 1] == p[y - 2, x] for x in range(p.width))
            x = 0
            while x < p.width:
                if 4 * n < p.width:
                    row[x] = self.predict(y, x, copying=False)
                elif (
                    x % 16 == 0
                    and p.width - x >= 16
                    and p.span(y - 1, x, x + 15) == [p[y, x - 1]] * 16
                    and self.run.read(self.stream)
                ):
                    self.met.add("run")
                    row[x : x + 16] = [p[y, x - 1]] * 16
                    x += 15
                else:
                    row[x] = self.copy_or_predict(y, x)
                x += 1

    def copy_or_predict(self, y, x):
        p, last = self.samples, self.last
        w, (nw, n, ne) = p[y, x - 1], p.span(y - 1, x - 1, x + 1)
        pattern = (w == n, w == nw, n == nw, n == ne, w == p[y, x - 2], n == p[y - 2, x])
        pattern += (last[y, x] == last[y, x - 1], last[y, x] == last[y - 1, x])
        other = ne if n == w else n
        copying = self.habit[pattern].chance > HABIT
        if copying and self.west[pattern].read(self.stream):
            self.met.add("west")
            sample = w
        elif copying and other != w and self.second[pattern].read(self.stream):
            self.met.add("second")
            sample = other
        else:
            sample = self.predict(y, x, copying)
        self.habit[pattern].learn(sample in (w, other))
        return sample

    def taps(self, y, x):
        p, u, last = self.samples, self.under, self.last
        north = p[y - 1, x] - u[y - 1, x]
        return north, np.concatenate(
            [
                p.near(y, x) - u.near(y, x) - north,
                np.subtract(p.span(y - 2, x - 1, x + 2), u.span(y - 2, x - 1, x + 2)) - north,
                np.subtract(last.span(y + 1, x - 1, x + 2), last[y, x]),
                last.around(y, x),
                self.older.around(y, x) - last.around(y, x),
            ]
        )

    def predict(self, y, x, copying):
        top, per_step = self.top, 2**22 // self.step
        north, tap = self.taps(y, x)
        octave = log2((self.activity * per_step >> 22) + 1)
        fine = 16 * (self.under[y, x] + north) + (int(dot(tap, self.weight[octave] >> 14)) >> 10)
        fine = clamp(fine, 0, 16 * top)

        cues = [*self.errors.near(y, x), *8 * abs(tap[[1, 4, 6, 9]])]
        cues += [errors[y, x] for errors in self.earlier_errors]
        cue = 4 + np.array([*cues, self.activity >> 1, self.recent >> 4])
        size = max(int(dot(cue, self.size_weight >> 18)) >> 10, 1)

        thorough = self.predictions < 16384 or self.predictions % 4 == 0
        if not thorough:
            self.met.add("not thorough")
        self.learn(thorough, *self.previous)

        s = (size * per_step >> 20) + 4
        size_class = min(4 * (log2(s) - 2) + (s >> (log2(s) - 2)) % 4, 79)
        between = self.bound == 0 and size_class < 16 and 4 <= fine % 16 <= 12
        table = self.tables(size_class, 2 if copying else int(between))
        number = table.read(self.stream, thorough, self.met)

        predicted = (fine + 8) >> 4
        likelier = 1 if fine >= 16 * predicted else -1
        room = (min(predicted, top - predicted) + self.bound) // self.step
        if number > 2 * room:
            steps = (number - room) * (1 if 2 * predicted < top else -1)
        else:
            steps = ((number + 1) >> 1) * (likelier if number % 2 else -likelier)

        sample = clamp(predicted + steps * self.step, 0, top)
        error = 16 * sample - fine
        self.errors.rows[y][x] = abs(error)
        self.activity = int(abs(tap).sum())
        self.recent += abs(error) - (self.recent >> 4)
        self.predictions += 1
        self.previous = (octave, tap, cue, size, error)
        return sample

    def learn(self, thorough, octave, tap, cue, size, error):
        rate = 256 + (self.boost[octave] >> 8)
        self.boost[octave] -= self.boost[octave] >> 9
        spread = abs(error) + 3 * size + 4 * self.step
        gain = div(error * rate * 2**15, spread * (self.activity + 64))
        self.weight[octave] = wrap(self.weight[octave] + tap * gain, 32)
        if thorough:
            spread = size + (abs(error) >> 2) + 16 * self.step
            gain = div((abs(error) - size) * rate * 2**13, spread * int(cue.sum()))
            self.size_weight = np.maximum(wrap(self.size_weight + cue * gain, 32), 0)
