"""format-block.md."""

from dataclasses import dataclass, field

import numpy as np

from .notation import (
    Reader,
    Stream,
    bounds_of,
    ceil_div,
    dot,
    rounded,
    rounded_dot,
    rounded_wrapping,
    sat,
    step_of,
    wrap,
)

COUNTS, MEANS, LEVELS, LAST_LEVEL = range(4)


@dataclass(eq=False)
class Block:
    count: int = 0
    levels: list = field(default_factory=list)
    indices: list = field(default_factory=list)
    energy: int = 0
    m: int = 0
    mean: int = 0

    def size(self, i):
        return min(abs(self.levels[i]), 255) if i < len(self.levels) else 0

    def first_levels(self, count):
        return np.array((self.levels + [0] * count)[:count], np.int64)


class Synthesis:
    def __init__(self, kind, model):
        self.kind, self.model = kind, model
        self.side = model["block_size"]
        self.e = (self.side - 1).bit_length() - 2
        self.length = model["context_weights"].shape[1] - 2

    def detail(self, coefficients, indices, scanned):
        model = self.model
        if self.kind == "basis":
            basis = model["basis"][model["scan_order"]] if scanned else model["basis"]
            return sat(rounded_dot(coefficients, basis, 12 - self.e))
        if self.kind == "network":
            hidden = rounded_dot(
                coefficients, model["decoder_hidden"], model["decoder_hidden_shift"]
            )
            inputs = [*np.maximum(sat(hidden), 0), *coefficients]
            return sat(rounded_dot(inputs, model["decoder_output"], model["decoder_output_shift"]))
        total = np.zeros(self.side**2, np.int64)
        for stage, index in enumerate(indices):
            total += model["codewords"][stage, index]
        return sat(total << (self.e + 2))


def decode(reader, shape, kind, model, met):
    height, width, channels = shape
    synthesis = Synthesis(kind, model)
    side = synthesis.side
    rows, columns = ceil_div(height, side), ceil_div(width, side)
    met.add(f"block size {side}")
    if reader.u(1):
        met.add("fixed rate")
        planes = read_fixed_rate(reader, rows * columns, channels, synthesis)
    else:
        met.add("entropy coded")
        step = step_of(reader.u(12))
        stripe_rows = max(2**19 // (width * side), 8)
        stripes = reader.parts(ceil_div(rows, stripe_rows))
        met.add(f"{len(stripes)} stripes")
        planes = [[] for _ in range(channels)]
        for number, data in enumerate(stripes):
            count = min(stripe_rows, rows - number * stripe_rows) * columns
            stripe = Stripe(data, count, columns, step, synthesis)
            for plane in planes:
                plane += stripe.read_plane()
            stripe.stream.finish()
    grids = np.reshape(planes, (channels, rows, columns, side, side)).swapaxes(2, 3)
    return list(grids.reshape(channels, rows * side, columns * side)[:, :height, :width])


class Stripe:
    def __init__(self, data, count, columns, step, synthesis):
        self.stream, self.columns, self.step = Stream(data), columns, step
        self.synthesis, self.model = synthesis, synthesis.model
        self.fine = min(2**17 // step, 1023)
        self.first_plane = [Block()] * count
        self.row = 0  # of the model's arrays

    def read_plane(self):
        blocks = [Block() for _ in self.first_plane]
        for read in (self.read_details, self.read_mean):
            for at, block in enumerate(blocks):
                read(block, *self.neighbours(blocks, at), self.first_plane[at])
        if self.row == 0:
            self.first_plane, self.row = blocks, 1
        return [self.samples(block) for block in blocks]

    def neighbours(self, blocks, at):
        row, column = divmod(at, self.columns)
        if row == 0:
            return [blocks[at - 1] if column else Block()] * 4
        above = at - self.columns
        top = blocks[above]
        left, top_left = (blocks[at - 1], blocks[above - 1]) if column else (top, top)
        return top, left, top_left, blocks[above + 1] if column < self.columns - 1 else top

    def table(self, family, weights_index, features):
        weights = self.model["context_weights"][self.row, weights_index].tolist()
        terms = [feature * weights[i] for i, feature in enumerate(features)]
        x = wrap(sum(terms[:8]), 32) + sum(terms[8:]) if family >= LEVELS else sum(terms)
        v = max(x, 0) + 128
        n = v.bit_length() - 3
        return self.model["odds"][family, min(4 * (n - 6) + (v >> n), 55)]

    def read_details(self, block, t, l, tl, tr, y):  # noqa: E741
        features = [16, self.fine, t.count, l.count, tl.count + tr.count, min(t.count, l.count)]
        features += [t.energy + l.energy, y.count, y.energy]
        count = self.stream.unsigned(self.table(COUNTS, 0, features))
        if self.synthesis.kind == "codebook":
            stages = self.model["codeword_odds"][:count]
            block.count = len(stages)
            block.indices = [self.stream.symbol(bounds_of(odds)) for odds in stages]
            return
        block.count = min(count, self.synthesis.length)
        recent = earlier = 0
        for i in range(block.count):
            features = [16, self.fine, block.count, t.energy + l.energy, y.energy]
            features += [t.size(i) + l.size(i), tl.size(i) + tr.size(i), y.size(i), recent, earlier]
            family = LAST_LEVEL if i == block.count - 1 else LEVELS
            block.levels.append(self.stream.signed(self.table(family, 2 + i, features)))
            recent += 4 * block.size(i) - ((recent + 3) >> 2)
            earlier += 4 * block.size(i) - ((earlier + 15) >> 4)
            block.energy = min(block.energy + block.size(i), 1023)

    def read_mean(self, block, t, l, tl, tr, y):  # noqa: E741
        q = max(16 * self.step // self.synthesis.side, 1)
        slopes = 0
        if t is not l:
            levels = np.concatenate([each.first_levels(16) for each in (block, t, l)])
            slopes = int(dot(levels, self.model["mean_hints"][self.row].ravel()))
        means = [t.mean, l.mean, tl.mean, tr.mean]
        total = (slopes * q >> 8) + int(self.model["mean_taps"][self.row] @ means)
        change = abs(t.mean - tl.mean) + abs(l.mean - tl.mean) + abs(t.mean - tr.mean)
        features = [16, self.fine, abs(t.m) + abs(l.m), abs(tl.m) + abs(tr.m)]
        features += [min(change * (2**32 // q) >> 22, 1023), block.count, block.energy]
        features += [t.energy + l.energy, abs(y.m)]
        block.m = self.stream.signed(self.table(MEANS, 1, features))
        block.mean = sat(sat(rounded(total, 10)) + rounded(block.m * q, 8))

    def samples(self, block):
        scaled = block.first_levels(self.synthesis.length) * self.step
        coefficients = sat(rounded_wrapping(scaled, self.synthesis.e + 4))
        return sat(self.synthesis.detail(coefficients, block.indices, scanned=True) + block.mean)


def read_quantiser(reader):
    bits = reader.u(4)
    return (bits, reader.s(16), reader.u(16), reader.u(4)) if bits else (0, 0, 0, 0)


def read_codes(reader, count, bits):
    fields = Reader(reader.take(ceil_div(count * bits, 8)))
    return np.array([fields.u(bits) for _ in range(count)])


def read_scalars(reader, count, bits, centre, span, bend):
    o = 2 * read_codes(reader, count, bits) + 1 - 2**bits
    return sat(
        centre + np.sign(o) * (span * abs(o) * (16 - bend) // (16 * 2**bits - bend * abs(o)))
    )


def read_fixed_rate(reader, count, channels, synthesis):
    has_mean, has_stages = synthesis.kind != "basis", synthesis.kind == "codebook"
    index_bits = (synthesis.model["codewords"].shape[1] - 1).bit_length() if has_stages else 0
    headers = []
    for _ in range(channels):
        quantisers = [read_quantiser(reader) for _ in range(has_mean + synthesis.length)]
        headers.append((quantisers, reader.u(7) if has_stages else 0))
    planes = []
    for quantisers, stages in headers:
        fields = [read_scalars(reader, count, *quantiser) for quantiser in quantisers]
        indices = [read_codes(reader, count, index_bits) for _ in range(stages)]
        means = fields.pop(0) if has_mean else [0] * count
        planes.append([])
        for at, mean in enumerate(means):
            coefficients, chosen = [each[at] for each in fields], [each[at] for each in indices]
            planes[-1].append(sat(synthesis.detail(coefficients, chosen, scanned=False) + mean))
    assert not reader.rest()
    return planes
