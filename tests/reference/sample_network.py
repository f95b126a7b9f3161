"""format-samples.md: networks."""

from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from .notation import clamp, ex, lg, rounded, sat, wrap

BUILT_IN = {2: "8d99f0e7", 3: "86f2c837"}
BEFORE = [
    *[(0, -1), (-1, 0), (-1, 1), (-1, -1), (0, -2), (-2, 0), (-1, 2), (-2, 1), (-1, -2)],
    *[(-2, -1), (-2, 2), (-2, -2), (0, -3), (-3, 0), (-1, -3), (-3, 1), (-3, -1), (-2, 3)],
    *[(-2, -3), (-3, 2), (-3, -2), (0, -4), (-1, -4), (-3, 3), (-2, 4), (-3, -3), (-3, 4)],
]
AROUND = [(0, 0), (0, 1), (1, 0), *BEFORE[:4], (1, 1), (1, -1)]
HERE, W, N = AROUND[0], BEFORE[0], BEFORE[1]
ENDLESS = 2**29


@cache
def built_in_arrays(number):
    from .container import read_model

    path = Path(__file__).parents[2] / f"imgcomp/models/{BUILT_IN[number]}.imgm"
    return read_model(path.read_bytes()).arrays


class Network:
    """As one tile uses it."""

    def __init__(self, number, model, corner):
        self.arrays = model.arrays if number == 1 else built_in_arrays(number)
        self.corner, self.roles = corner, {}

    def role(self, number, channels):
        key = (number - 1) % (channels if channels <= 4 else 1) if number else "first"
        name = "follower" if number and "samples_follower_widths" in self.arrays else "lead"
        return self.roles.setdefault(key, Role(self.arrays, name, self.corner))


class Role:
    def __init__(self, arrays, name, corner):
        self.name, self.corner, self.haste = name, corner, int(arrays["samples_haste"])
        parts = "widths", "hidden", "biases", "rows", "columns", "outputs"
        widths, hidden, biases, self.rows, self.columns, self.outputs = (
            arrays[f"samples_{name}_{part}"].astype(np.int64) for part in parts
        )
        self.layers, self.fine, self.age = [], self.outputs << 16, 0
        for inputs, units in pairwise([64, *widths]):
            self.layers.append((hidden[: inputs * units].reshape(inputs, units), biases[:units]))
            hidden, biases = hidden[inputs * units :], biases[units:]

    def run(self, units, y, x):
        """The last units and the outputs, with a row for each sample."""
        top, left = self.corner
        place = self.rows[(top + y) % len(self.rows)] + self.columns[(left + x) % len(self.columns)]
        for matrix, biases in self.layers:
            units = clamp((wrap(units @ matrix + 4096 * biases + 2048, 32) >> 12) + place, 0, 32767)
            place = 0
        return units, wrap(units @ self.outputs, 32) >> 14

    def adapt(self, units, gradients):
        haste = self.haste + (self.age < 256) + (self.age < 2048)
        factor = 32767 * 2**17 // (int(((units >> 4) ** 2).sum()) + 2**17)
        steps = wrap(rounded(units * factor, 15).T @ gradients, 32)
        self.fine = wrap(self.fine + (steps >> 3 << haste), 32)
        if self.age % 4 == 0:
            self.outputs = self.fine >> 16
        self.age += 1


def scaled(v, log_size):
    limit, octaves = np.minimum(3 * ex(log_size), 32767), np.maximum(12 - (log_size >> 6), 0)
    factor = np.minimum(ex(64 * (27 - octaves) - log_size), 32767)
    even = rounded((clamp(wrap(v, 16), -limit, limit) << octaves) * factor, 15)
    return clamp(even, -640, 640) + (clamp(even, -2048, 2048) >> 2) + (even >> 3)


def bright(v):
    return 4 * (lg(np.minimum(v, 65535) + 1) - 384)


def tail(t):
    near = np.minimum(t, 8192)
    g = t + (3 * near * (2 * t - near) >> 15)
    return 16384 - (g % 4096 * (11003 - (g % 4096 * 2811 >> 12)) >> 12) >> (g >> 12)


def area(z):
    return np.where(z < 0, tail(abs(z)), 32768 - tail(abs(z)))


def height(z):
    return tail(abs(z)) * (2839 + (np.minimum(abs(z), 8192) * 2129 >> 12)) >> 12


class Mixture:
    """Of a step's active lanes. Arrays go by curve, and then by lane."""

    def __init__(self, outputs, log_size, has_offer):
        means, scales, logits = outputs[:9].reshape(3, 3, -1)
        self.copy = clamp(area(16 * clamp(outputs[9], -2048, 2048)), 1, 32752) * has_offer
        weights = ex((logits - logits.max(axis=0) >> 2) + 896)
        self.shares = weights * (2**30 // sum(weights)) >> 15
        self.slots = self.shares * (32764 - self.copy) >> 15
        self.means = clamp(means, -8192, 8192) * (ex(log_size) >> 2) >> 6
        log_scales = clamp(log_size + (scales >> 2), 128, 1280)
        self.reach, self.steepness = ex(log_scales + 192), ex(1664 - log_scales)

    def distances(self, positions):
        offsets = positions[..., None, :] - self.means
        return clamp(offsets, -self.reach, self.reach) * self.steepness >> 14

    def below(self, positions):
        return (area(self.distances(positions)) * self.slots).sum(axis=-2) >> 15

    def gradients(self, low, high, is_copy):
        a, b, copied = self.distances(low), self.distances(high), is_copy * self.copy << 15
        masses = (area(b) - area(a)) * self.slots
        whole = sum(masses) + copied + 8192
        shift = np.frexp(whole)[1] - 14

        def ratio(part):
            return rounded(clamp(part >> shift, -131071, 131071) * (2**27 // (whole >> shift)), 15)

        curves = ratio(sum(masses))
        means = ratio((height(a) - height(b)) * self.slots)
        scales = ratio((a * height(a) - b * height(b) >> 12) * self.slots)
        logits = ratio(masses) - rounded(curves * self.shares, 15)
        copy = rounded(ratio(copied) * (32768 - self.copy) - curves * self.copy, 14)
        return sat(np.vstack([means, rounded(11 * scales, 4), rounded(11 * logits, 4), copy]))


class Guide:
    """A role at work on one plane. Fields are (V, R, X), and P apart."""

    def __init__(self, role, settings, fields, is_sample):
        self.role, self.is_sample = role, is_sample
        self.top, self.bound, self.coarse, self.related, self.has_two = settings
        self.samples, self.own, self.reference, self.second = fields
        self.step = 2 * self.bound + 1
        self.log_step = int(lg(self.step)) + 64 * (8 - self.coarse)
        self.trends = np.zeros((4, 16), np.int64)
        self.trends[0] = self.own[1].first << 16

    def log_of(self, size):
        return lg(np.minimum(size + clamp(64 * self.step >> self.coarse, 16, 2**19), 2**19))

    def follow(self, t):
        values, residues, errors = self.own
        miss, repeats = abs(errors.near(t, HERE)), values.near(t, HERE) == values.near(t, W)
        seen = np.array([residues.near(t, HERE), miss, miss, 2048 * repeats])
        means = self.trends + (wrap(self.trends[:, [0, *range(15)]] - self.trends, 32) >> 1)
        gaps = wrap((seen << 16) - means, 32) >> np.c_[[4, 3, 6, 4]]
        self.trends = wrap(means + gaps * self.is_sample[t], 32)

    def features(self, t, predicted, fraction, kinds, offered, activity, log_size):
        (_, residues, errors), zero = self.own, np.zeros(16, np.int64)
        rounding = fraction >> min(self.coarse, 4)
        expected = (16 * predicted >> self.coarse) + rounding
        base = self.reference[0].near(t, HERE) if self.related else 0
        r = [scaled(residues.near(t, place) + base - expected, log_size) for place in BEFORE]
        x = [errors.near(t, place) for place in BEFORE[:12]]
        e = [scaled(error, log_size) for error in x]
        offer = (16 * (offered - predicted) >> self.coarse) * (kinds > 0)
        guesses = (self.trends[0] >> 16) + base - expected, offer, rounding
        sizes = 8 * (abs(x[0]) + abs(x[1])), sum(map(abs, x)), *self.trends[1:3] >> 12
        found = [
            *r[:12],
            *e[:6],
            *(scaled(guess, log_size) for guess in guesses),
            *(8 * (self.log_of(size) - log_size) for size in sizes),
            4 * (np.minimum(log_size - self.log_step, 384) - 64),
            8 * clamp(activity - log_size, -256, 256),
            bright(predicted),
            np.minimum(bright(self.top - predicted), 512),
            self.trends[3] >> 16,
            zero + 4 * min(lg(self.step), 256),
            512 * kinds * (kinds < 4),
            *(1024 * (kinds == kind) for kind in (4, 5, 6)),
            *(1024 * ~self.is_sample[step] for step in (t - 1, t + 1)),
        ]
        if self.role.name == "lead":
            around = [bright(self.samples.near(t, p)) - bright(predicted) for p in BEFORE[:8]]
            return [*found, *r[12:], *e[6:10], *around]

        def slope(plane, place):
            return plane[0].near(t, place) - plane[0].near(t, HERE)

        planes, theirs, agreements, loudness = (self.reference, self.second), [], [], []
        for _, _, others in planes:
            own_size = self.log_of(2 * sum(abs(others.near(t, place)) for place in AROUND))
            theirs.append([scaled(others.near(t, place), own_size) for place in AROUND])
            before = [scaled(others.near(t, place), own_size) for place in BEFORE[:6]]
            total = sum(rounded(16 * a * b, 15) for a, b in zip(e, before, strict=False))
            agreements.append(rounded(128 * clamp(total, -2047, 2047) * theirs[-1][0], 15))
            loudness.append(8 * clamp(own_size - log_size, -320, 320))
        return [
            *found,
            *(scaled(slope(planes[0], place), log_size) for place in AROUND[1:]),
            *theirs[0][:7],
            *theirs[1][:3],
            *(scaled(slope(planes[1], p) - slope(planes[0], p), log_size) for p in (W, N)),
            *agreements,
            *loudness,
            scaled(planes[0][0].near(t, HERE) - expected, log_size),
            zero + 1024 * self.related,
            zero + 1024 * self.has_two,
        ]

    def position(self, offset, predicted, fraction):
        farthest = 2 ** min(self.coarse + 20, 30)
        inside = 256 * clamp(offset, -farthest, farthest) >> self.coarse
        inside = inside - (16 * (fraction + 8) >> self.coarse)
        edge = predicted + offset
        return np.where(edge <= 0, -ENDLESS, np.where(edge > self.top, ENDLESS, inside))

    def read(self, t, places, guess, activity, size, lanes, raw_bits, met):
        """Each lane's rank, and whether it took the offer. `places` are each lane's y and x."""
        active, log_size = np.flatnonzero(self.is_sample[t]), self.log_of(size)
        features = np.array(self.features(t, *guess, activity, log_size)).T[active]
        units, outputs = self.role.run(features, *places[:, active])
        predicted, fraction, kinds, offered, log_size = (a[active] for a in (*guess, log_size))
        mixture = Mixture(outputs.T, log_size, kinds > 0)

        bits = ((self.top + 2 * self.bound) // self.step).bit_length()
        count, widest = 2 ** min(bits, 9), max(bits - 9, 0)
        shift = clamp((log_size - self.log_step >> 6) - 2, 0, widest)
        lowest = -((predicted + self.bound) // self.step)
        first = np.where(shift == widest, lowest, -256 << shift)
        ends = offered - predicted + np.c_[[-self.bound, self.bound + 1]]
        u, w = np.where(kinds, self.position(ends, predicted, fraction), ENDLESS)

        def edge(bins):
            offset = (first + (bins << shift)) * self.step - self.bound
            return self.position(offset, predicted, fraction)

        below, below_u, below_w = map(mixture.below, (edge(np.c_[: count + 1]), u, w))
        rest = below - clamp(below, below_u, below_w)
        bounds = np.vstack([rest, rest[-1] + mixture.copy + below_w - below_u]) - rest[0]
        symbols = np.array(
            [
                lanes[lane].symbol([*own, 32768])
                for lane, own in zip(active, bounds.T.tolist(), strict=True)
            ]
        )
        is_bin, is_copy, widths = symbols < count, symbols == count, np.zeros(16, int)
        widths[active] = np.where(is_bin, shift, bits * ~is_copy)
        k = np.where(is_bin, first + (symbols << shift), lowest) + np.take(
            raw_bits(lanes, widths), active
        )
        met |= {self.role.name, *np.where(is_bin, "bin", np.where(is_copy, "offer", "escape"))}
        met |= {"wide bin"} if (shift * is_bin).any() else set()

        if self.role.haste >= 0:
            a, b = edge(k - first >> shift), edge((k - first >> shift) + 1)
            low = np.where(a < u, a, clamp(w, a, b))
            high = np.maximum(low, np.where(b > w, b, clamp(u, a, b)))
            low, high = np.where(is_copy, u, low), np.where(is_copy, w, high)
            self.role.adapt(units, mixture.gradients(low, high, is_copy).T)
        values, copies = np.zeros(16, np.int64), np.zeros(16, bool)
        values[active] = np.where(is_copy, offered, clamp(predicted + k * self.step, 0, self.top))
        copies[active] = is_copy
        return values, copies
