"""format-mixture.md."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from .notation import (
    Stream,
    ceil_div,
    clamp,
    dot,
    rounded,
    rounded_dot,
    rounded_wrapping,
    sat,
    step_of,
    wrap,
)


def log(v):
    n = v.bit_length() - 1
    return 64 * n + ((v << 6 >> n) - 64)


def size(values, unit):
    return np.array([log(abs(v) + unit) - log(unit) for v in values.tolist()])


@dataclass
class Layer:
    code: int
    planes: list
    scale: int = 0
    follower_offset: int = 0
    weighting: int = 0
    areas: bool = False
    correction: bool = False
    switches: np.ndarray | None = None
    height: int = 0
    width: int = 0


class Block(NamedTuple):
    summary: np.ndarray
    k: int
    step: int | None


def read_layer(reader, shape, met):
    height, width, channels = shape
    layer = Layer(4 * reader.u(10), list(range(channels)))
    if not reader.u(1):
        layer.planes = [p for p in range(channels) if reader.u(1)]
        layer.scale, layer.follower_offset = reader.u(2), reader.s(6)
        layer.weighting, layer.areas = reader.u(2), reader.u(1)
    layer.height, layer.width = ceil_div(height, 2**layer.scale), ceil_div(width, 2**layer.scale)
    if reader.u(1):
        grid = (len(layer.planes), ceil_div(layer.height, 128), ceil_div(layer.width, 128))
        switches = [1] if grid == (1, 1, 1) else [reader.u(1) for _ in np.ndindex(grid)]
        layer.switches = np.reshape(switches, grid)
        met.add("mixed switches" if len(set(switches)) > 1 else "equal switches")
    return layer


def decode(reader, shape, offsets, model, met):
    layers = [read_layer(reader, shape, met)]
    while reader.u(1):
        layer = read_layer(reader, shape, met)
        layer.correction = any(layer.planes[0] in earlier.planes for earlier in layers)
        layers.append(layer)
    stripe_counts = [max(layer.height // 512, 1) for layer in layers]
    parts = iter(reader.parts(sum(stripe_counts)))
    planes = np.zeros((shape[2], *shape[:2]), np.int64)
    for layer, count in zip(layers, stripe_counts, strict=True):
        met |= {f"{count} stripes", f"scale {layer.scale}"}
        met |= {
            name for name in ("follower_offset", "weighting", "correction") if getattr(layer, name)
        }
        tops = [64 * number for number in range(count)] + [ceil_div(layer.height, 8)]
        stripes = [
            read_stripe(next(parts), bottom - top, layer, offsets, model, met)
            for top, bottom in pairwise(tops)
        ]
        for position, p in enumerate(layer.planes):
            pieces = [stripe[position] for stripe in stripes]
            samples = np.vstack([piece.samples for piece in pieces])
            if layer.switches is not None:
                change = np.vstack(
                    [piece.change(samples, top) for piece, top in zip(pieces, tops, strict=False)]
                )
                on = layer.switches[position].repeat(128, 0).repeat(128, 1)
                change *= on[: len(change), : change.shape[1]]
                met.add("restored" if change.any() else "unchanged")
                samples = sat(samples + change)
            for scale in range(layer.scale, 0, -1):
                samples = samples[: ceil_div(shape[0], 2**scale), : ceil_div(shape[1], 2**scale)]
                taps = model["doubling_taps"]
                samples = sat(doubled(doubled(samples, taps).T, taps).T)
            planes[p] = sat(planes[p] + samples[: shape[0], : shape[1]])
    return list(planes)


def doubled(x, taps):
    i, n = np.ogrid[: len(x), :6]
    even, odd = (taps @ x[np.clip(at, 0, len(x) - 1)] for at in (i - 3 + n, i + 3 - n))
    return rounded_wrapping(np.stack([even, odd], axis=1).reshape(2 * len(x), -1), 8)


def read_stripe(data, rows, layer, offsets, model, met):
    stream, columns = Stream(data), ceil_div(layer.width, 8)
    areas = np.zeros((ceil_div(rows, 2), ceil_div(columns, 2)), np.int64)
    for y, x in np.ndindex(areas.shape) if layer.areas else ():
        left = areas[y, x - 1] if x else areas[y - 1, x] if y else 0
        top = areas[y - 1, x] if y else left
        difference = stream.signed(model["area_odds"][min(abs(left - top), 3)])
        areas[y, x] = clamp(((left + top + (left > top)) >> 1) + difference, -15, 15)
    if areas.any():
        met.add("area steps")
    planes = []
    for p in layer.planes:
        offset = 0 if layer.correction else offsets[p]
        plane = Plane(model, layer, rows, columns, offset, list(planes), met)
        most = plane.arrays.get("slope_trust", 0)
        plane.trust = most and most * stream.bits(2) // 3
        for row, column in np.ndindex(rows, columns):
            code = layer.code + 64 * areas[row // 2, column // 2]
            code += 16 * layer.follower_offset if planes else 0
            plane.read_block(stream, row, column, step_of(clamp(code, 0, 4095)))
        planes.append(plane)
    stream.finish()
    return planes


class Plane:
    """One plane of one stripe. `earlier` are the stripe's planes before it."""

    def __init__(self, model, layer, rows, columns, offset, earlier, met):
        self.model, self.layer, self.offset, self.earlier = model, layer, offset, earlier
        self.rows, self.columns = rows, columns
        prefix = "follower_" if earlier and "follower_trunk" in model else "lead_"
        if earlier:
            met.add(f"follower with {prefix}arrays")
        self.arrays = {
            name.removeprefix(prefix): model[name] for name in model if name.startswith(prefix)
        }
        self.samples = np.zeros((8 * rows, 8 * columns), np.int64)
        self.regions = np.zeros((columns, 16), np.int64)
        self.moments = np.zeros((columns, 2), np.int64)
        self.blocks, self.met = {}, met

    def block(self, row, column):
        outside = Block(np.zeros(16, np.int64), self.model["classes"], None)
        return self.blocks.get((row, column), outside)

    def border_sample(self, y, x, row, column):
        if y == x == 0:
            return 0
        if row < 0:
            return self.samples[y, x - 1]
        if column < 0:
            return self.samples[min(row, y - 1), x]
        return self.samples[row, min(column, 8 * self.columns - 1)]

    def border(self, y, x):
        places = [*product((y - 2, y - 1), range(x, x + 16))]
        places += product(range(y - 2, y + 8), (x - 2, x - 1))
        border = np.array([self.border_sample(y, x, *place) for place in places])
        mean = int(rounded(border[16:24].sum() + border[37::2].sum(), 4))
        return border - mean, mean

    def shares(self, border, y, x, step):
        """The lead's share of the border, and of the block."""
        lead, column, near = self.earlier[0], x // 8, np.r_[:8, 16:24, 36:52]
        lead_border, lead_mean = lead.border(y, x)
        ours, theirs = border[near] >> 2, lead_border[near] >> 2
        sums = np.array([dot(theirs, ours), abs(dot(theirs, theirs))])
        sums += 3 * (self.moments[max(column - 1, 0)] + self.moments[column]) >> 4
        covariance, variance = self.moments[column] = sums
        steepness = abs(covariance) * self.trust // (variance + (step**2 >> 8) + 1)
        slope = np.sign(covariance) * min(steepness, 32767)
        self.met |= {"share of the lead"} if slope else set()
        block = lead.samples[y : y + 8, x : x + 8].ravel() - lead_mean
        return rounded(lead_border * slope, 15), rounded(block * slope, 15)

    def read_block(self, stream, row, column, step):
        arrays, y, x = self.arrays, 8 * row, 8 * column
        (border, mean), share = self.border(y, x), 0
        if self.trust:
            border_share, share = self.shares(border, y, x, int(step))
            border = wrap(border - border_share, 16)
        sides = [max(column - 1, 0), min(column + 1, self.columns - 1)]
        region = self.regions[sides].sum(axis=0) >> 1

        hidden = self.hidden(row, column, step, border, mean, region)
        k = (
            self.earlier[0].block(row, column).k
            if self.earlier
            else self.read_class(stream, hidden)
        )
        value = self.read_values(stream, sat(dot(hidden, arrays["first_state"]) >> 10), k)

        scaled = abs(value) * step * self.model["step_shapes"][self.layer.weighting]
        c = np.sign(value) * np.minimum(rounded(scaled, 11), 32767)
        matrix = np.vstack([arrays["predictors"][k], wrap(4 * arrays["bases"][k], 16)])
        samples = clamp(rounded_dot([*border, *c], matrix, 9) + mean + share, -16383, 16383)
        self.samples[y : y + 8, x : x + 8] = samples.reshape(8, 8)
        summary = size(np.minimum(dot(abs(value), arrays["traits"][k]), 2**23), 16)
        self.regions[column] = wrap(7 * region + summary + 4, 16) >> 3
        self.blocks[row, column] = Block(summary, k, step)

    def hidden(self, row, column, step, border, mean, region):
        arrays, layer = self.arrays, self.layer
        above, left = self.block(row - 1, column), self.block(row, column - 1)
        if self.earlier:
            third, fourth = [plane.block(row, column) for plane in (*self.earlier, self)][:2]
        else:
            third, fourth = self.block(row - 1, column + 1), self.block(row - 1, column - 1)
        features = [
            *size(dot(border, arrays["filters"]) >> 8, step >> 4),
            *np.concatenate([above.summary, left.summary, region, third.summary, fourth.summary]),
            *(log(step) - 704, (mean + self.offset) >> 4),
            *(4 * (log(each.step) - log(step)) if each.step else 0 for each in (above, left)),
            *(64 * layer.weighting, 128 * (len(self.earlier) == 2), 128 * layer.correction),
            64 * layer.scale,
        ]
        span, positions = self.model["classes"] + 1, self.model["positions"]
        position = min(row, positions - 1) * positions + min(column, positions - 1)
        rows = [above.k, span + left.k, 2 * span + third.k, 3 * span + position]
        embedded = arrays["embeddings"][rows].sum(axis=0)
        return np.maximum(sat((dot(features, arrays["trunk"]) >> 8) + embedded), 0)

    def read_class(self, stream, hidden):
        odds = self.arrays["class_odds"]
        logit = (dot(hidden[: len(odds)], odds) >> 14) + self.arrays["class_biases"]
        cost = np.minimum(logit.max() - logit, 255)
        weight = (32 - cost % 16) << 10 >> (cost // 16)
        slots = (weight * (((32768 - len(weight)) << 16) // weight.sum()) >> 16) + 1
        return stream.symbol([0, *np.cumsum(slots).tolist()])

    def read_values(self, stream, shared, k):
        arrays, value = self.arrays, np.zeros(64, np.int64)
        state, bias = sat(shared + arrays["class_states"][k]), arrays["class_scales"][k]
        t = i = 0

        def table(row, b, n):
            return clamp(((dot(row, np.maximum(state, 0)) >> 9) + b) >> 7, 0, n - 1)

        while i < 64:
            stop = table(arrays["stops"][i], arrays["class_stops"][k, i], 128)
            if stream.flag(int(self.model["stop_slots"][stop])):
                break
            level = 0
            while level == 0 and i < 64:
                level = stream.signed(
                    arrays["odds"][t % 2, table(arrays["scales"][i], bias[i], 64)]
                )
                value[i] = np.sign(level) * max(2 * abs(level) - t % 2, 0)
                t = self.model["transitions"][t, abs(level) % 2]
                i += 1
            log_magnitude = ((1 + min(abs(int(value[i - 1])), 1023)) ** 4).bit_length() - 1
            state = sat(state + wrap(arrays["updates"][i - 1] * log_magnitude, 16))
            bias = sat(bias + arrays["couplings"][k, i - 1] * log_magnitude)
        return value

    def change(self, whole, top):
        """The restoration of this stripe, which starts at the row of blocks `top` of `whole`."""
        change = np.zeros((8 * self.rows + 16, 8 * self.columns + 16), np.int64)
        for phase, (up, left) in enumerate(self.arrays["restorer_phases"].tolist()):
            for row, column in np.ndindex(self.rows + (up > 0), self.columns + (left > 0)):
                y, x = 8 * row - up, 8 * column - left
                window = whole[
                    np.clip(8 * top + y + np.arange(8), 0, len(whole) - 1)[:, None],
                    np.clip(x + np.arange(8), 0, whole.shape[1] - 1),
                ]
                places = product(
                    [clamp(r, 0, self.rows - 1) for r in (row - (up > 0), row)],
                    [clamp(c, 0, self.columns - 1) for c in (column - (left > 0), column)],
                )
                part = self.part(phase, window.ravel(), list(places))
                change[8 + y : 16 + y, 8 + x : 16 + x] += part.reshape(8, 8)
        return wrap(change[8:-8, 8:-8], 16)

    def part(self, phase, window, places):
        analysis, mixing, gating, gate_biases, synthesis = (
            self.arrays[f"restorer_{name}"][phase]
            for name in ("analysis", "mixing", "gates", "gate_biases", "synthesis")
        )
        step, lead = self.blocks[places[-1]].step, (*self.earlier, self)[0]
        mean = rounded(window.sum(), 6)
        found = rounded_dot(window - mean, analysis, 10)
        inputs = [
            *sum(self.blocks[place].summary for place in places) >> 2,
            *sum(lead.blocks[place].summary for place in places) >> 2,
            *(256, log(step) - 704, (mean + self.offset) >> 4, 64 * self.layer.weighting),
            *size(found, step >> 4),
        ]
        hidden = np.maximum(sat(dot(inputs, mixing) >> 8), 0)
        gates = clamp((dot(hidden, gating) >> 10) + gate_biases, 0, 1024)
        return sat(rounded_dot(sat(rounded(sat(found) * gates, 10)), synthesis, 10))
