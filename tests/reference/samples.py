"""format-samples.md."""

from itertools import accumulate, product

import numpy as np

from .notation import Reader, Stream, ceil_div, clamp, ex, lg, sat, wrap
from .sample_network import Guide, Network

LANES = np.arange(16)
WIDTHS = [0] * 17 + [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 11, 30]
EDGES = [0, *accumulate(2**width for width in WIDTHS[:-1])]
COPY = 31
W, N, NE, NW, E, S, HERE = (0, -1), (-1, 0), (-1, 1), (-1, -1), (0, 1), (1, 0), (0, 0)
TWO_AWAY = [(0, -2), (-2, 0), (-1, 2), (-1, -2), (-2, 1), (-2, -1)]
SLOPES = [W, NE, NW, *TWO_AWAY, (-2, 2), (-2, -2), (-3, 0)]
ERRORS = [W, N, NE, NW, *TWO_AWAY]


def mag(v):
    return wrap(abs(v), 16)


def share(length, most):
    return ceil_div(length, ceil_div(length, most))


def decode(data, shape, dtype, bound, model, met, holes=None):
    pages, height, width, channels = shape
    columns = share(width, 2048)
    rows = share(height, min(2**19 // columns, 4096))
    most = 2**22 // (rows * columns)
    own_channels = share(channels, most)
    sides = share(pages, most // own_channels), rows, columns, own_channels
    cuts = [
        [slice(start, start + side) for start in range(0, length, side)]
        for length, side in zip(shape, sides, strict=True)
    ]
    tiles = list(product(*cuts))
    met |= {f"{len(tiles)} sample tiles", f"bound {bound}"}
    holes = np.zeros(shape, bool) if holes is None else holes
    stored = np.dtype("uint8") if dtype.kind == "b" else dtype
    samples = np.zeros(shape, np.int64)
    for tile, part in zip(tiles, Reader(data).parts(len(tiles)), strict=True):
        number, corner = part[0] >> 4, (tile[1].start, tile[2].start)
        network = Network(number, model, corner) if number else None
        met.add(f"network {number}")
        samples[tile] = read_tile(Reader(part), holes[tile], stored, bound, network, met)
    return samples % 2 if dtype.kind == "b" else samples


def read_tile(reader, holes, dtype, bound, network, met):
    form = ["plain", "ranked", "split", "raw"][reader.u(8) % 16]
    met.add(f"{form} tile")
    if form == "raw":
        return np.frombuffer(reader.rest(), dtype.newbyteorder("<")).reshape(holes.shape)
    if form == "split":
        high, low = map(Reader, reader.parts(2))
        high = read_tile(high, holes, dtype, bound >> 2, network, met)
        return high << 2 | read_tile(low, holes, np.dtype("uint8"), 0, None, met)
    pages, _, _, channels = holes.shape
    places = list(product(range(pages), (1, 0, 2) if channels == 3 else range(channels)))
    limits = np.iinfo(dtype)
    levels = [range(limits.min, limits.max + 1)] * len(places)
    if form == "ranked":
        for number in range(len(places)):
            levels[number] = read_levels(reader, limits.min, met) or levels[number - channels]
    planes = [
        (holes[page, :, :, channel], len(own) - 1, min(bound // largest_gap(own), 2**18))
        for (page, channel), own in zip(places, levels, strict=True)
    ]
    samples = np.zeros(holes.shape, np.int64)
    ranks = read_planes(reader.rest(), planes, channels, network, met)
    for (page, channel), own, plane in zip(places, levels, ranks, strict=True):
        samples[page, :, :, channel] = [[own[rank] for rank in row] for row in plane.tolist()]
    return samples


def largest_gap(levels):
    return levels.step if isinstance(levels, range) else int(np.diff(levels).max())


def read_levels(reader, lowest, met):
    if (stride := reader.varint()) == 0:
        met.add("same levels")
        return None
    low, top, most = lowest + reader.varint(), reader.varint(), reader.varint()
    if most == 0:
        return range(low, low + stride * top + 1, stride)
    met.add("listed levels")
    plane = np.zeros((1, top), bool), most, 0
    (skips,) = read_planes(reader.take(reader.varint()), [plane], 1, None, met)
    return list(accumulate((stride * (1 + skips[0])).tolist(), initial=low))


class Lane(Stream):
    def __init__(self, state, words):
        self.state, self.words = state, words

    def advance(self, low, size):
        self.state = size * (self.state >> 15) + self.slot - low
        if self.state < 2**16:
            self.state = self.state << 16 | self.words.pop()

    def finish(self):
        assert not self.words
        assert self.state == 2**16


def open_lanes(data, count, met):
    if count < 2**14:
        met.add("one state")
        return [Stream(data)] * 16
    met.add("16 states")
    words = np.frombuffer(data[64:], "<u2").tolist()[::-1]
    return [Lane(state, words) for state in np.frombuffer(data[:64], "<u4").tolist()]


def raw_bits(lanes, widths):
    values = [0] * 16
    for done in (0, 15):
        for lane, width in enumerate(widths):
            if width > done:
                values[lane] |= lanes[lane].bits(min(int(width) - done, 15)) << done
    return values


class Table:
    def __init__(self, size_class, copies):
        scale = 6 * (4 + size_class % 4) << min(size_class // 4, 5)
        left = [2**20 * scale**4 // (scale + 64 * edge) ** 4 for edge in EDGES] + [0]
        events = 512 if copies else 1536
        self.counts = [(left[i] - left[i + 1]) * events * (16 - copies) >> 24 for i in range(31)]
        self.counts.append(events * copies >> 4)
        self.refresh()

    def refresh(self):
        *before, total = accumulate(self.counts, initial=0)
        scale = 32736 * 32768 // (total + 1)
        self.bounds = [(each * scale >> 15) + i for i, each in enumerate(before)] + [32768]
        if total > 32768:
            self.counts = [count - (count + 3 >> 2) for count in self.counts]


class Tables(dict):
    def __missing__(self, key):
        kind, size_class, _ = key
        self[key] = Table(size_class, [0, 4, 10, 15, 12, 15, 10][kind])
        return self[key]


class Field:
    """Cells by step and lane."""

    def __init__(self, value, wave):
        self.first = value
        self.width, self.turn, self.end = wave
        self.cells = np.full((self.end + 12, 20), value, np.int64)

    def near(self, t, place):
        down, right = place
        return self.cells[t + right + 3 * down, 3 + down + LANES]

    def write(self, t, values):
        self.cells[t, 3:19] = values
        if t + self.turn < self.end:
            self.cells[t + self.turn, :3] = values[13:]
        if t >= self.turn:
            self.cells[t - self.turn, 19] = values[0]
        if t < 12 + self.width:
            for up, ahead in product((1, 2, 3), repeat=2):
                self.cells[t + ahead - 3 * up, 3 - up] = values[0]


class Filter:
    def __init__(self):
        self.weights = np.array([5 << 26, 1 << 26, -2 << 26] + [0] * 29)
        self.size_weights = np.array([1 << 26] * 2 + [1 << 24] * 14)
        self.age, self.usual = 1, 10 << 14

    def learn(self, seen, errors, teaches, slack):
        inputs, features, activity, size = seen
        haste = (self.age < 64) + (self.age < 1024)
        scale = (size >> 4) + slack + 1
        divisor = np.maximum(lg(abs(errors) + scale), activity - 320) + activity - 1440
        step = inputs @ (gain(errors, divisor) * teaches) << haste
        self.weights = wrap(self.weights + step, 32)
        if haste or self.age % 5 == 0:
            self.usual += int((activity - (self.usual >> 8))[teaches].sum()) >> 5 - 2 * haste
            total = lg(saturating_sum(0, features) % 65536)
            excess = np.minimum(16 * abs(errors) - size, 64 * scale)
            divisor = np.maximum(lg(16 * scale), total - 64) + total - 1300
            step = features @ (gain(excess, divisor) * teaches) << haste + 1
            self.size_weights = wrap(self.size_weights + step, 32).clip(0)
        self.age += 1


def gain(miss, divisor):
    return np.where(miss < 0, -1, 1) * ex(np.minimum(lg(abs(miss)) - divisor, 959))


def saturating_sum(total, terms):
    for term in terms:
        total = sat(total + term)
    return total


def gated(slopes, difference):
    return [wrap(slope * sat(256 * difference) + 2**14 >> 15, 16) for slope in slopes]


def observe(t, own, reference, second, related, state):
    """The inputs, the features, the log activity, the size, and the change."""
    _, residues, errors = own
    d = [wrap(residues.near(t, place) - residues.near(t, N), 16) for place in SLOPES]
    e = [errors.near(t, place) for place in ERRORS]
    far, far_sizes = [], [e[8], e[9], d[3] >> 1, d[4] >> 1]
    terms, level = [], 0
    if reference:
        (first, _, first_errors), (other, _, other_errors) = reference, second
        r = [wrap(first.near(t, place) - first.near(t, HERE), 16) for place in (W, N, E, S)]
        q = [wrap(other.near(t, p) - other.near(t, HERE) - r[i], 16) for i, p in enumerate((W, N))]
        far = [*r, *q, first_errors.near(t, HERE), other_errors.near(t, HERE)]
        far_sizes = [*(first_errors.near(t, place) for place in (HERE, E, S)), far[7]]
        terms, level = [r[0], q[0], r[1], q[1], r[2], r[3]], r[1] * related
    total = saturating_sum(96, map(mag, terms + d[::-1]))
    activity = lg(total % 65536)
    across = (abs(d[2]) + abs(d[1]) + mag(wrap(d[0] - d[3], 16)) + 32) % 65536
    down = (abs(d[4]) + mag(wrap(d[1] - d[7], 16)) + mag(wrap(d[0] - d[2], 16)) + 32) % 65536
    by_activity = gated(d[: 4 if reference else 12], activity - (state.usual >> 8))
    inputs = np.array([*d, *e[:4], *gated(d[:4], lg(across) - lg(down)), *by_activity, *far])
    sizes = [*e[:8], wrap(d[0] - d[2], 16), d[2], d[1], wrap(total - 96, 16) >> 4, *far_sizes]
    features = wrap(abs(np.array(sizes)) + 1, 16)
    size = (wrap((state.size_weights >> 16) @ features, 32) >> 9).clip(0)
    change = (wrap((state.weights >> 16) @ inputs + 2**12, 32) >> 13) - level
    return (inputs, features, activity, size), change


def offers(t, samples, background, repeats):
    west, north, north_east, corner = (samples.near(t, place) for place in (W, N, NE, NW))
    count = (west == background).astype(int) + (north == background) + (north_east == background)
    across, down = north == corner, west == corner
    kind = np.where(across & down, 4 + (north == north_east), 6 * (across | down)) * repeats
    return np.where(count, count, kind), np.where(count, background, np.where(across, west, north))


def sample_of(number, predicted, fraction, top, bound, offered):
    """`offered` is None if there is no offer."""
    if number < 0:
        return offered
    likelier, room = -1 if fraction < 0 else 1, min(predicted, top - predicted)
    if bound:
        reach = room + bound
        room = reach * ceil_div(2**16, 2 * bound + 1) >> 16 if reach < 2**14 else 2**30 - 1
    elif offered is not None:
        k = offered - predicted
        number += number >= min(2 * abs(k) - (k * likelier > 0), room + abs(k))
    if number > 2 * room:
        k = room - number if 2 * predicted > top else number - room
    else:
        k = (number + 1 >> 1) * (likelier if number % 2 else -likelier)
    return clamp(predicted + k * (2 * bound + 1), 0, top)


def read_planes(data, planes, channels, network, met):
    """`planes` holds each one's holes, top and bound."""
    lanes = open_lanes(data, sum(holes.size for holes, _, _ in planes), met)
    tables, filters, histories, decoded = Tables(), {}, [], []
    for number, plane in enumerate(planes):
        depth, choice = plane[1].bit_length(), 2 * (number > 1)
        widths = [2, 5 * (depth > 8), depth, 1, 1, min(number, 1), choice, choice]
        *settings, related, back, second_back = raw_bits(lanes, widths)[:8]
        back, second_back = min(back + 1, number), min(second_back + 1, number)
        key = number % channels if channels <= 4 else 0, back, related
        references = (histories[-back], histories[-second_back]) if number else (None, None)
        met |= {f"reference {back}", f"related {related}"}
        state = filters.setdefault(key, Filter())
        role = network and network.role(number, channels)
        samples, history = read_plane(
            lanes, tables, state, role, number, plane, (*settings, related), references, met
        )
        decoded.append(samples)
        histories.append(history)
    for lane in lanes:
        lane.finish()
    return decoded


def read_numbers(lanes, tables, active, classes, guess, plane, met):
    """The ranks, which of them took the offer, and each active lane's table and token."""
    (predicted, fraction, kinds, offered), (_, top, bound) = guess, plane
    values = np.zeros(16, np.int64)
    used, tokens, widths, numbers = {}, {}, [0] * 16, np.zeros(16, np.int64)
    for lane in LANES[active]:
        size_class, kind = int(classes[lane]), int(kinds[lane])
        if kind:
            key = kind, min(size_class, 63) // 4 * 4 + 2, 0
        else:
            off = abs(fraction[lane]) // 3 if size_class < 22 and not bound else 0
            key = 0, min(size_class, 60 + size_class % 4), off
        used[lane] = tables[key]
        tokens[lane] = token = lanes[lane].symbol(tables[key].bounds)
        shift = max(size_class - 20, 0) // 4
        if token == COPY:
            met.add(f"copy {kind}")
            numbers[lane] = -1
        else:
            numbers[lane] = EDGES[token] << shift if token < 30 else 0
            widths[lane] = min(WIDTHS[token] + shift, 30)
            met |= {"escape"} if token == 30 else set()
    numbers += raw_bits(lanes, widths)
    for lane in LANES[active]:
        offer = int(offered[lane]) if kinds[lane] else None
        given = int(numbers[lane]), int(predicted[lane]), fraction[lane]
        values[lane] = sample_of(*given, top, bound, offer)
    return values, numbers < 0, {lane: (used[lane], tokens[lane]) for lane in used}


def read_plane(lanes, tables, state, role, number, plane, settings, references, met):
    (holes, top, bound), (reference, second) = plane, references
    rest, coarseness, start, has_background, repeats, related = settings
    start, step = min(start, top), 2 * bound + 1
    met |= {f"rest {rest}", f"coarseness {coarseness}"}

    width = holes.shape[1]
    period, (y, x) = max(width + 4, 48), np.indices(holes.shape)
    steps = 12 + y // 16 * period + 3 * (y % 16) + x
    wave = width, period - 48, int(steps[-1, -1]) + 3
    is_sample = np.zeros((wave[2], 16), bool)
    is_sample[steps, y % 16] = ~holes
    first = wrap(16 * start >> coarseness, 16)
    own = [
        Field(first, wave),
        Field(wrap(first - (reference[0].first if related else 0), 16), wave),
        Field(0, wave),
    ]
    samples = Field(start, wave)
    places = np.zeros((wave[2], 16, 2), np.int64)
    places[steps, y % 16] = np.dstack([y, x])
    known = top, bound, coarseness, related, reference is not second
    guide = role and Guide(role, known, (samples, own, reference, second), is_sample)

    for t in range(12, wave[2]):
        active, values, errors = is_sample[t], np.zeros(16, np.int64), np.zeros(16, np.int64)
        if active.any():
            seen, change = observe(t, own, reference, second, related, state)
            sixteenths = change << min(coarseness, 4)
            whole = sixteenths + 8 >> 4
            unlimited = wrap(samples.near(t, N) + (whole << max(coarseness - 4, 0)), 32)
            predicted = clamp(unlimited, 0, top)
            fraction = (sixteenths - 16 * whole) * (unlimited == predicted)
            logs = lg(seen[3] + max(16 * step >> coarseness, 1)) + 64 * coarseness - lg(step)
            classes = clamp(logs - 256 >> 4, 0, 139)
            kinds, offered = offers(t, samples, start if has_background else -1, repeats)

            guess = predicted, fraction, kinds, offered
            if guide:
                values, copies = guide.read(t, places[t].T, guess, *seen[2:], lanes, raw_bits, met)
                used = {}
            else:
                values, copies, used = read_numbers(
                    lanes, tables, active, classes, guess, plane, met
                )
            misses = wrap(values - predicted << max(4 - coarseness, 0), 32)
            errors = (misses >> max(coarseness - 4, 0)) - (fraction >> min(coarseness, 4))
            errors = clamp(errors, -32000, 32000)

            is_eager = number < 4 and t < 512
            if is_eager or (t >> 1) % 2**rest == 0:
                slack = min(8 * step >> coarseness, 2**14)
                state.learn(seen, errors, active & ~copies, slack)
            if is_eager or t % 4 >= 2 or rest == 0:
                for table, token in used.values():
                    table.counts[token] = (table.counts[token] + 16) % 65536
            if used and (is_eager or t % 8 == 3):
                turn = 5 * t + (t >> 3)
                used[min(used, key=lambda lane: (lane - turn) % 16)][0].refresh()

        from_west = is_sample[t - 1] | is_sample[t - 2]
        for field, kept in ((samples, values), (own[2], errors)):
            filled = np.where(from_west, field.near(t, W), field.near(t, NE))
            field.write(t, np.where(active, kept, filled))
        own[0].write(t, kept := wrap(16 * samples.near(t, HERE) >> coarseness, 16))
        own[1].write(t, wrap(kept - reference[0].near(t, HERE), 16) if related else kept)
        if guide and active.any():
            guide.follow(t)
    return samples.cells[steps, 3 + y % 16], own
