"""format-graphics.md: pictures."""

from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from .graphics_answers import Answers
from .notation import Reader, clamp

BUILT_IN = Path(__file__).parents[2] / "imgcomp/models/9c684dc9.imgm"
PROFILES = ["bilevel", "labels", "colours"]
GUESS, RUN, SPLIT, BYTE, BIT = range(5)
M = 0x2545F4914F6CDD1D
NEIGHBOURS = [(1, 0), (1, 1), (1, -1), (1, 2), (2, 0), (2, 2), (1, 3), (2, -2), (1, -3), (1, 5)]
NEIGHBOURS += [(4, 0), (4, 4), (1, 8)]
STEPS = [1, 2, 3, 5, 7, 11, 15, 23, 31, 47, 63, 95, 127, 191]


@cache
def built_in_arrays():
    from .container import read_model

    return read_model(BUILT_IN.read_bytes()).arrays


def decode(data, shape, dtype, holes, model, met):
    reader = Reader(data)
    size, haste, with_model, profile = 15 + reader.u(3), reader.u(2), reader.u(1), reader.u(2)
    name, arrays = PROFILES[profile], built_in_arrays()
    met.update({name, f"haste {haste}"})
    if with_model:
        arrays = arrays | model.arrays
    columns, channels = min(shape[2], 8192), 4 // dtype.itemsize
    sides = shape[0], 2**24 // columns, columns, channels
    cuts = [
        [slice(i, i + side) for i in range(0, n, side)]
        for n, side in zip(shape, sides, strict=True)
    ]
    windows, out = list(product(*cuts)), np.empty(shape, dtype)
    met.update(["several graphics tiles"] * (len(windows) > 1))
    for window, body in zip(windows, reader.parts(len(windows)), strict=True):
        *own, count = out[window].shape
        depth = count * dtype.itemsize
        answers = Answers(
            body, arrays, name, haste, min(size, int(np.prod(own)).bit_length() + 6), met
        )
        own_holes = np.zeros(own, bool) if holes is None else holes[window].all(axis=3)
        pixels = np.array(Tile(answers, name, depth, own_holes, met).read(), ">u4")
        by_byte = pixels.view("u1").reshape(*own, 4)[..., 4 - depth :].copy()
        out[window] = by_byte != 0 if dtype.kind == "b" else by_byte.view(dtype.newbyteorder(">"))
    return out


def fields(*parts):
    """Each is (value, width), or a value that has one bit unless it is the last."""
    value, shift = 0, 0
    for part in parts[:-1]:
        own, width = part if isinstance(part, tuple) else (part, 1)
        value, shift = value | own % 2**width << shift, shift + width
    return value | parts[-1] << shift


def bits(truths):
    return sum(truth << place for place, truth in enumerate(truths))


def mix(key, *values):
    for value in values:
        key = (key * 2**35 + (key >> 29) + value + 1) * M % 2**64
    return key


def tag(colour):
    return (colour + ((colour >> 8) * 0x9E3779B1 >> 24)) % 256


def scale(n):
    length = n.bit_length()
    return n if n < 4 else 2 * length - 2 + int(f"{n:b}"[1]) if n < 32 else min(length + 4, 15)


def four_bytes(colour):
    return np.array(list(colour.to_bytes(4, "big")))


def apart(first, second):
    return scale(int(abs(first - second).sum()))


class Shape:
    def __init__(self, tile, colour, x):
        self.has = lambda rows, right: tag(tile.at(rows, x - tile.x + right)) == tag(colour)

    def up(self, rows, first, count):
        return bits(self.has(rows, first + i) for i in range(count))

    def left(self, count):
        return bits(self.has(0, -1 - i) for i in range(count))

    def both(self, first):
        return fields((self.up(1, first, 4), 4), self.up(2, first, 4))

    def core(self):
        return fields((self.left(2), 2), (self.up(1, -1, 4), 4), self.up(2, 0, 2))

    def near(self):
        return fields((self.left(2), 2), (self.up(1, -2, 5), 5), self.up(2, -1, 4))

    def patches(self):
        return [self.core(), self.left(8), *(self.up(rows, -3, 8) for rows in range(1, 5))]

    def disc(self, square, key):
        places = product(range(1, 5), range(-7, 9))
        above = bits(r * r + a * a <= square and self.has(r, a) for r, a in places)
        left = bits(a * a <= square and self.has(0, -a) for a in range(1, 9))
        return (above * M + left * 0x5851F42D4C957F2D + key) % 2**64


class Tile:
    def __init__(self, answers, profile, depth, holes, met):
        self.answers, self.profile, self.depth, self.met = answers, profile, depth, met
        _, self.height, self.width = holes.shape
        self.holes, self.rows = holes.reshape(-1, self.width), []
        is_given = answers.answer(2**15)
        self.first = bits(answers.answer(2**15) for _ in range(8 * depth * is_given))
        self.west = self.former = self.background = self.first
        self.spelled = self.breaks = 0

    def at(self, rows, right):
        """P[y − rows, x + right]."""
        y, x = self.y - rows - (rows == 0 and self.x + right < 0), self.x + right
        return self.first if y < 0 else self.rows[y][min(max(x, 0), self.width - 1)]

    def before(self, down, right):
        """B[y + down, x + right]."""
        page, line = divmod(self.y, self.height)
        row = self.rows[(page - 1) * self.height + clamp(line + down, 0, self.height - 1)]
        return row[clamp(self.x + right, 0, self.width - 1)] % 256**self.depth

    def read(self):
        for y in range(len(self.holes)):
            self.y = y
            self.rows.append(row := [])
            self.x = self.change = self.trail = 0
            self.has_before = self.y >= self.height
            self.met.update([f"{self.profile} after a page"] * self.has_before)
            if self.at(1, 0) != self.west:
                self.former, self.west = self.west, self.at(1, 0)
            while self.x < self.width:
                end, changed = self.calm_end(), False
                if end > self.x and tag(self.west) == tag(self.at(0, -2)):
                    stop = self.read_run(end)
                    row += [self.west] * (stop - self.x)
                    self.x, changed = stop, stop < end
                if self.x < self.width:
                    self.read_pixel(changed)
        assert self.answers.shifts == len(self.answers.data) - 1
        return self.rows

    def calm_end(self):
        is_own = self.profile == "colours"
        calm, right = (self.at(1, 0), self.at(2, 0)) if is_own else (self.west,) * 2, -2
        while (self.at(1, right), self.at(2, right)) == calm and self.x + right < self.width + 2:
            right += 1
        return self.x + right - 2

    def read_pixel(self, changed):
        if self.holes[self.y, self.x]:
            self.met.add("graphics holes")
            value = self.west
        else:
            value = getattr(self, f"read_{self.profile}")(changed)
        self.rows[-1].append(value)
        if value != self.west:
            step = mix(value, (self.x - self.change) << 32) >> 56
            self.trail, self.change = (256 * self.trail + step) % 2**48, self.x
            self.former, self.west = self.west, value
        self.x += 1

    def page_before(self, guess):
        if not self.has_before:
            return 0, 0
        spots = [(0, -1), (0, 0), (0, 1), (0, 2), (1, -1), (1, 0), (1, 1), (-1, 0)]
        causal = [(1, -1), (1, 0), (1, 1), (1, 2), (0, -1), (2, 0)]
        foretold = [self.before(-rows, right) == self.at(rows, right) for rows, right in causal]
        places = bits(self.before(*spot) == guess for spot in spots)
        return places, bits([*foretold, self.before(0, 0) == guess, 1])

    def read_run(self, end):
        x, west = self.x, self.west
        pattern = fields(
            end == self.width, west == self.background, (self.breaks, 2), scale(end - x)
        )
        is_safe = self.answers.is_safe(pattern := 4352 + pattern)
        if is_safe and self.answers.quick(pattern):
            stop = end
        else:
            stop = self.read_stop(end, None if is_safe else pattern)
        self.breaks = (2 * self.breaks + (stop < end)) % 16
        self.background = west if stop - x >= 16 else self.background
        return stop

    def read_stop(self, end, pattern):
        answers, x, west, n = self.answers, self.x, self.west, scale(end - self.x)
        keys = [mix(1, self.trail), mix(2, self.trail % 2**16)] * (self.profile == "colours")
        gaps = [*map(answers.recall, keys), *map(answers.look_up, keys)] or [(0, 0)] * 4
        hints = [(gap + self.change, confidence) for gap, confidence in gaps] + [(0, 0)]
        if self.has_before:
            others = (i for i in range(end + 1 - x) if self.before(0, i) != self.before(0, -1))
            hints[4] = x + next(others, end + 1 - x), 1 + (self.before(0, -1) == west)

        def sides(low, mid, high):
            for c, confidence in hints:
                distance = min((c - mid if c >= mid else mid - 1 - c).bit_length(), 7)
                side = (c >= low) + (c >= mid) + (c >= high)
                yield confidence and fields((distance, 3), (side, 2), confidence)

        setting = (
            bits([end == self.width, west == self.background, x == 0, self.at(1, 0) == west]),
            4,
        )
        around = mix(west, self.at(1, 0), self.at(2, 0))
        here, there = Shape(self, west, x), Shape(self, west, end)
        opening = fields((here.left(7) >> 2, 5), here.up(3, -2, 3))
        ends = [there.both(2), there.up(3, 0, 8), opening, here.both(-6)]
        features = [fields(setting, n), fields((self.breaks, 4), n), *ends, *sides(x, end, end + 1)]
        counted = [mix(around, n), mix(3, x, end), mix(4, self.y, n >> 2)]
        counted.append(mix(around, self.trail, end - x))
        if pattern is not None and answers.ask(RUN, features, counted, n, pattern):
            return end
        low, high = x, end
        while high - low > 1:
            level = (low ^ (high - 1)).bit_length() - 1
            mid = (high - 1) >> level << level
            pairs = (high - mid, mid - low), (mid - x, low - x), (end - mid, end - high)
            sizes, since, until = (fields((scale(a), 4), scale(b)) for a, b in pairs)
            features = [sizes, since, until, fields(setting, level), *ends, *sides(low, mid, high)]
            counted = [mix(5, mid), mix(around, mid, x), mix(6, since, level), mix(7, until, level)]
            low, high = (mid, high) if answers.ask(SPLIT, features, counted, level) else (low, mid)
        for key, recalled in zip(keys, gaps, strict=False):
            answers.remember(key, recalled, low - self.change)
        return low

    def read_bilevel(self, changed):
        west, shape = self.west, Shape(self, self.west, self.x)
        pattern = fields((shape.near(), 11), west == self.background)
        if changed:
            is_west = False
        elif self.answers.is_safe(pattern):
            is_west = self.answers.quick(pattern)
        else:
            far = shape.up(5, -3, 7) * 2**4 + shape.up(6, -2, 5) * 2**21
            features = [
                *shape.patches(),
                pattern >> 4,
                fields((shape.up(5, -2, 5), 5), shape.up(6, -1, 3)),
            ]
            contexts = (10, mix(1, west)), (20, mix(2, west)), (40, mix(3, far + west * 2**32))
            keys = [shape.disc(*context) for context in contexts]
            is_west = self.answers.ask(GUESS, features, keys, (pattern >> 1) % 16, pattern)
        return west if is_west else self.former if self.former != west else self.spell(west)

    def read_labels(self, changed):
        west, wrong = self.west, 0
        guesses = [west, self.before(0, 0) if self.has_before else west]
        guesses += [*(self.at(*place) for place in NEIGHBOURS), self.former]
        for rank, guess in enumerate(dict.fromkeys(guesses)):
            shape, (places, foretold) = Shape(self, guess, self.x), self.page_before(guess)
            moved, above = foretold >> 6 == 2, shape.up(1, -3, 8)
            pattern = fields((shape.near(), 11), moved)
            if rank:
                pattern = 4096 + fields(
                    (shape.core() >> 2, 6), (wrong | above) >> 1 & 31 != 31, moved
                )
            if rank == 0 and changed:
                is_right = False
            elif self.answers.is_safe(pattern):
                is_right = self.answers.quick(pattern)
            else:
                stage = min(rank, 3) + 4 * changed
                rival = west if rank else self.at(1, 0 if self.at(1, 0) != guess else 1)
                setting = guess == self.background, self.y == 0, self.x == 0, guess == self.former
                others = wrong if rank else bits(self.at(1, a) == rival for a in range(-3, 5))
                features = [*shape.patches(), shape.both(5), shape.both(-7)]
                features += [fields((stage, 3), *setting), others, places, foretold]
                keys = [
                    shape.disc(2, mix(guess, rival, stage)),
                    shape.disc(5, mix(guess, fields((stage, 8), (places, 8), foretold))),
                    shape.disc(10, mix(1, stage)),
                    shape.disc(20, mix(2, stage)),
                ]
                mixer = fields((shape.up(1, -1, 3), 3), rank > 0)
                is_right = self.answers.ask(GUESS, features, keys, mixer, pattern)
            if is_right:
                return guess
            wrong |= above
        return self.spell(west)

    def contexts(self, changed):
        def tags(rows, first, last):
            return sum(tag(self.at(rows, i)) << 8 * (i + 3) for i in range(first, last + 1))

        c5 = mix(self.at(1, 0), 2 * self.west + changed)
        c4 = mix(c5, self.at(1, -1) * 2**32 + self.at(1, 1))
        c3 = mix(3, self.trail, -1 if changed else self.x - self.change)
        c2 = mix(c4, 256 * tag(self.at(0, -2)) + tags(2, 0, 0))
        c1 = mix(c2, tags(1, -2, 2), tags(2, -2, 2))
        wide = mix(0, tags(1, -3, 4), tags(2, -3, 4), tags(3, -3, 4), tags(4, -2, 2))
        c0 = mix(c4 ^ wide, sum(tag(self.at(0, -1 - i)) << 8 * i for i in range(4)))
        return c0, c1, c2, c3, c4, c5

    def read_colours(self, changed):
        answers, c, west, north = self.answers, self.contexts(changed), self.west, self.at(1, 0)
        sources = [find(key) for key in c for find in (answers.recall, answers.look_up)]
        earlier = self.before(0, 0) if self.has_before else west
        sources += [(value, 1) for value in (earlier, west, north, self.at(1, 1))]
        quick, confidence = sources[0] if sources[0][1] else sources[1]
        facts = [sources[1][0] == quick, quick == west, quick == north, north == self.at(2, 0)]
        facts += [changed, self.has_before and quick == earlier]
        pattern, wrong, value = fields((sources[0][1], 3), (sources[1][1], 3), *facts), [], None
        if confidence and answers.is_safe(pattern):
            if answers.quick(pattern):
                answers.remember(c[0], sources[0], quick)
                return quick
            wrong.append(quick)
        while value is None:
            untried = [bool(sure) and own not in wrong + [west] * changed for own, sure in sources]
            if not any(untried):
                value = self.spell([*wrong, west][0])
                break
            source = untried.index(True)
            own_pattern = pattern if not wrong and source < 2 else None
            if self.is_colour(c, sources, untried, len(wrong), changed, own_pattern):
                value = sources[source][0]
            wrong.append(sources[source][0])
        for key, recalled in zip(c, sources[:12:2], strict=True):
            answers.remember(key, recalled, value)
        return value

    def is_colour(self, c, sources, untried, rank, changed, pattern):
        source, west, north, corner = untried.index(True), self.west, self.at(1, 0), self.at(1, -1)
        guess, stage = sources[source][0], min(rank, 3) + 4 * changed
        shape, agreeing = Shape(self, guess, self.x), [s > 0 and v == guess for v, s in sources]
        standings = [
            8 + sure if agrees else min(sure + 1, 8) if is_untried else min(sure, 1)
            for (_, sure), agrees, is_untried in zip(sources, agreeing, untried, strict=True)
        ]
        g, w, n, nw = map(four_bytes, (guess, west, north, corner))
        off, own = apart(g, w + n - nw), 2 * guess + (rank > 0)
        lines = north == corner, west == corner, north == self.at(2, 0), rank > 0
        features = [
            *(fields((standings[2 * i], 4), standings[2 * i + 1]) for i in range(6)),
            fields((source, 4), (stage, 3), guess == self.background),
            shape.core(),
            shape.up(1, -3, 8),
            fields((shape.left(5) >> 2, 3), shape.up(2, -2, 5)),
            fields((off, 4), apart(w, n)),
            fields((apart(g, w), 4), apart(g, n)),
            self.page_before(guess)[1],
            fields(*lines, (shape.up(3, -1, 3), 3), guess == self.former),
        ]
        keys = [*(mix(c[i], own) for i in (1, 2, 4, 5)), mix(8, west, own), mix(9, north, own)]
        keys += [shape.disc(8, mix(1, stage)), mix(10, bits(agreeing + untried), off >> 1)]
        return self.answers.ask(GUESS, features, keys, fields((source >> 1, 3), rank > 0), pattern)

    def spell(self, refused):
        near = [self.at(*place) for place in ((1, 0), (1, -1), (1, 1), (2, 0))]
        colours = [self.west, *near, refused, self.spelled, self.background]
        found, surprise, errors = 0, 0, [0] * 8
        for place in range(self.depth):
            own = [(colour >> 8 * (self.depth - 1 - place)) % 256 for colour in colours]
            byte, surprise = self.spell_byte(place, found, surprise, own, errors)
            found, errors = 256 * found + byte, [byte - value for value in own]
        self.spelled = found
        return found

    def spell_byte(self, place, found, surprise, own, errors):
        answers, (w, n, nw, ne), last = self.answers, own[:4], found % 256
        plane = clamp(w + n - nw + errors[0] + errors[1] - errors[2], 0, 255)
        blend, key = sorted([w, n, plane])[1], mix(11, place, found)
        recalled = known = 0, 0
        if place:
            dark = min(range(8), key=lambda i: (-errors[i], own[i]))
            bright = min(range(8), key=lambda i: (errors[i], own[i]))
            span, step = errors[dark] - errors[bright], errors[dark]
            if span >= 8:
                step = (2 * (own[bright] - own[dark]) * step + span) // (2 * span)
            blend, recalled = clamp(own[dark] + step, 0, 255), answers.recall(key)
            known = answers.look_up(key) if recalled == (0, 0) else recalled
        confidence = known[1]
        guess = known[0] % 256 if confidence else blend
        activity = scale(abs(w - nw) + abs(n - nw) + abs(n - ne))
        moved = [clamp(own[i] + errors[i], 0, 255) for i in (0, 1, 3, 5, 6)]
        facts = [
            fields((place, 2), (confidence, 3), known != recalled, self.depth - 1),
            fields((scale(abs(errors[1])), 4), scale(abs(errors[0]))),
            fields((surprise, 4), activity),
        ]
        contexts = [key, mix(key, self.west), mix(key ^ 1, self.at(1, 0))]
        contexts.append(mix(12, fields((place, 4), (w >> 4, 4), (n >> 4, 4), last >> 4)))
        contexts.append(mix(13, fields((place, 4), last if place else self.west % 256)))

        def put(question, t, level, mixer):
            def side(p):
                steps = sum(step <= max(p - t, t - 1 - p) for step in STEPS)
                return fields((16 + steps if p >= t else 15 - steps, 5), level % 8)

            keys = [mix(context, 16 * t + level) for context in contexts]
            keys.append(mix(14, fields((place, 4), activity >> 1), fields((level, 4), side(plane))))
            by_blend = fields((level, 4), (side(blend), 8), side(blend) == side(guess))
            keys.append(mix(15, fields((place, 2), (confidence, 6), surprise >> 1), by_blend))
            return answers.ask(
                question, [*map(side, [*moved, plane, blend, guess]), *facts], keys, mixer
            )

        byte = guess
        if not (place and put(BYTE, guess, 8, fields((place, 2), confidence > 0))):
            byte = 0
            for level in range(7, -1, -1):
                byte += put(BIT, byte + 2**level, level, fields((level, 3), place > 0)) << level
        if place:
            answers.remember(key, recalled, byte)
        return byte, scale(abs(byte - blend))
