"""format-tiff.md. It writes chunks only uncompressed and in Deflate."""

import math
import re
import zlib
from typing import NamedTuple

import numpy as np

from .notation import Reader, ceil_div

ITEM_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 11: 4, 12: 8, 13: 4, 16: 8, 18: 8}
POINTERS = (330, 34665, 34853, 40965)
COMPRESSORS = {1: bytes, 8: zlib.compress}


class Entry(NamedTuple):
    code: int
    size: int  # of an item
    count: int
    at: int
    value_at: int


class Directory(NamedTuple):
    at: int
    link_at: int
    entries: list


class File:
    def __init__(self, data):
        self.data, self.order = data, "little" if data[:2] == b"II" else "big"
        self.width = 8 if self.number(2, 2) == 43 else 4
        ghost = re.match(
            rb"GDAL_STRUCTURAL_METADATA_SIZE=.*\n(\w+=\w+\n ?)+", data[2 * self.width :]
        )
        lines = b"BLOCK_LEADER=SIZE_AS_UINT4", b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED"
        self.margin = 4 if ghost and all(line in ghost[0] for line in lines) else 0
        self.images, self.others = [], []
        queue, seen = [(self.number(self.width, self.width), True)], {0}
        for at, is_image in queue:
            if at not in seen:
                seen.add(at)
                (self.images if is_image else self.others).append(found := self.directory(at))
                queue += [(self.number(found.link_at, self.width), True)] * is_image
                for entry in found.entries:
                    if entry.code in POINTERS:
                        queue += [(child, entry.code == 330) for child in self.values(entry)]

    def number(self, at, size):
        return int.from_bytes(self.data[at : at + size], self.order)

    def directory(self, start):
        counter, entries = 8 if self.width == 8 else 2, []
        at = start + counter
        for _ in range(self.number(start, counter)):
            size, count = ITEM_BYTES[self.number(at + 2, 2)], self.number(at + 4, self.width)
            place = at + 4 + self.width
            value_at = place if size * count <= self.width else self.number(place, self.width)
            entries.append(Entry(self.number(at, 2), size, count, at, value_at))
            at += 4 + 2 * self.width
        return Directory(start, at, entries)

    def values(self, entry):
        return [
            self.number(entry.value_at + n * entry.size, entry.size) for n in range(entry.count)
        ]

    def tag(self, image, code, default=0):
        entry = find(image, code)
        return self.values(entry)[0] if entry else default

    def tables(self, image):
        return [find(image, code) for code in ((324, 325) if find(image, 324) else (273, 279))]

    def chunks(self, image):
        """The offset and size of each that is not empty, by number."""
        pairs = zip(*map(self.values, self.tables(image)), strict=True)
        return {number: pair for number, pair in enumerate(pairs) if all(pair)}

    def is_long(self, entry):
        return entry.size * entry.count > self.width


def find(directory, code):
    return next((entry for entry in directory.entries if entry.code == code), None)


def decode(section, hollow, pages, read_pages, met):
    """`pages` are the pixel section's, and `read_pages` gives those of an inner container."""
    reader, file, pages = Reader(section), File(hollow), list(pages)
    pinned, has_model = reader.u(1), reader.u(1)
    assert reader.u(6) == 0
    reader.take(4 * has_model)
    met |= {"pinned" if pinned else "movable", f"margin {file.margin}", f"offsets of {file.width}"}
    records = {}
    for _ in range(reader.varint()):
        number, kind = divmod(reader.varint(), 4)
        met.add(f"record {kind}")
        prediction = (reader.varint(), reader.take(1)[0]) if kind == 2 else None
        if kind == 0:
            own = [pages.pop(0) for _ in range(file.tag(file.images[number], 32997, 1))]
        else:
            own = read_pages(reader.take(reader.varint()))
        records[number] = own, prediction
    assert not pages

    def planes_of(number):
        own, prediction = records[number]
        if prediction is None:
            return own
        source, form = prediction
        held = [plane.copy() for plane in planes_of(source)]
        for _, plane, window, is_empty in cut_up(file, file.images[source], held):
            plane[window] *= not is_empty
        return [restored(*pair, form, met) for pair in zip(own, held, strict=True)]

    chunks = {n: make_chunks(file, file.images[n], planes_of(n), met) for n in records}
    return lay_out(file, chunks, pinned, met)


def chunk_shape(file, image):
    height, width = file.tag(image, 257), file.tag(image, 256)
    deep = 1 if file.tag(image, 284) == 2 else file.tag(image, 277, 1)
    if find(image, 324):
        return file.tag(image, 323), file.tag(image, 322), deep
    return file.tag(image, 278, height), width, deep


def cut_up(file, image, planes):
    (height, width, channels), (tall, wide, deep) = planes[0].shape, chunk_shape(file, image)
    present, number = file.chunks(image), 0
    for channel in range(0, channels, deep):
        for plane in planes:
            for top in range(0, height, tall):
                for left in range(0, width, wide):
                    window = np.s_[top : top + tall, left : left + wide, channel : channel + deep]
                    yield number, plane, window, number not in present
                    number += 1


def make_chunks(file, image, planes, met):
    depth, predictor = file.tag(image, 258, 1), file.tag(image, 317, 1)
    photometric, compression = file.tag(image, 262), file.tag(image, 259, 1)
    met |= {f"{depth} bits", f"predictor {predictor}", f"compression {compression}"}
    chunks = {}
    for number, plane, window, is_empty in cut_up(file, image, planes):
        if is_empty:
            met.add("empty chunk")
            continue
        samples = plane[window]
        if photometric == 0 and plane.shape[2] == 1 and plane.dtype == np.uint8:
            met.add("inverted")
            samples = 1 - np.minimum(samples, 1) if depth == 1 else 255 - samples
        if find(image, 324):
            missing = np.subtract(chunk_shape(file, image), samples.shape)
            samples = np.pad(samples, [(0, count) for count in missing])
        data = b"".join(
            row_bytes(row, depth, predictor, photometric, file.order) for row in samples
        )
        data = COMPRESSORS[compression](data)
        if file.tag(image, 266) == 2:
            data = bytes(int(f"{byte:08b}"[::-1], 2) for byte in data)
        chunks[number] = data
    return chunks


def row_bytes(row, depth, predictor, photometric, order):
    size, channels = row.dtype.itemsize, row.shape[1]
    numbers = np.ascontiguousarray(row).view(f"u{size}").ravel().tolist()
    if depth % 8:
        divisor = {2: 85, 4: 17}.get(depth, 1) if photometric != 3 else 1
        bits = "".join(f"{min(n // divisor, 2**depth - 1):0{depth}b}" for n in numbers)
        return int(bits.ljust(8 * ceil_div(len(bits), 8), "0"), 2).to_bytes(ceil_div(len(bits), 8))
    if predictor == 3:  # the highest bytes of all samples come first
        numbers, size = [n.to_bytes(size)[k] for k in range(size) for n in numbers], 1
    if predictor > 1:
        numbers = [
            (n - m) % 256**size for n, m in zip(numbers, [0] * channels + numbers, strict=False)
        ]
    return b"".join(n.to_bytes(size, order) for n in numbers)


def restored(residual, source, form, met):
    filter, whole, down = form >> 2, form >> 1 & 1, form & 1
    met |= {f"filter {filter}", f"whole {whole}", f"down {down}", f"predicted {source.dtype.kind}"}
    predicted = predict(source, residual.shape, filter, whole, down)
    return (predicted.view(residual.dtype) + residual).view(source.dtype)


def predict(source, shape, filter, whole, down):
    rows, columns = (weights(shape[k], source.shape[k], filter, whole) for k in (0, 1))
    if filter < 2:
        return np.ascontiguousarray(source[rows][:, columns])
    is_float = source.dtype.kind == "f" and source.itemsize > 2
    numbers = source.view("i2") if source.dtype == np.float16 else source
    with np.errstate(all="ignore"):
        values = numbers.astype(float)
        values[np.abs(values) < 2.0**-126] = 0
        values = np.stack([sum(w * values[j] for j, w in taps) for taps in rows])
        values = np.stack([sum(w * values[:, j] for j, w in taps) for taps in columns], axis=1)
        if is_float:
            values[np.abs(values) < 2.0**-126] = 0
            values[np.isnan(values)] = math.nan
            return values.astype(source.dtype)
    limits, whole_values = np.iinfo(numbers.dtype), np.floor(values + (2.0**-20 if down else 0.5))
    clamped = np.clip(whole_values, max(limits.min, -(2**53)), min(limits.max, 2**53))
    return clamped.astype(numbers.dtype).view(source.dtype)


def weights(length, source_length, filter, whole):
    """For each output, its input, or a list of inputs with their weights."""
    n, d = ((2 * source_length + length) // (2 * length), 1) if whole else (source_length, length)
    if filter < 2:
        offset = [d, n][filter]
        return [min((2 * i * n + offset) // (2 * d), source_length - 1) for i in range(length)]

    def weight(i, j):
        t = abs((2 * j + 1) * d - (2 * i + 1) * n) / (2 * n)
        box = max(min((j + 1) * d, (i + 1) * n) - max(j * d, i * n), 0)
        cubic = (3 * t - 5) * t * t + 2 if t < 1 else (1 - t) * (2 - t) * (2 - t) if t < 2 else 0
        return [box, max(1 - t, 0), cubic][filter - 2]

    outputs = []
    for i in range(length):
        taps, total = [(j, w) for j in range(source_length) if (w := weight(i, j))], 0
        for _, w in taps:  # `sum` makes up for rounding from Python 3.12 on
            total += w
        outputs.append([(j, w / total) for j, w in taps])
    return outputs


def lay_out(file, chunks, pinned, met):
    old, margin, width = file.data, file.margin, file.width
    holes = []  # the start, the end and the chunks of each
    for start, end, key in sorted(
        (offset - margin, offset + size + margin, (n, number))
        for n in chunks
        for number, (offset, size) in file.chunks(file.images[n]).items()
    ):
        if not holes or holes[-1][1] != start:
            holes.append([start, end, []])
        holes[-1][1:] = end, [*holes[-1][2], key]
    directories = file.images + file.others
    tag_starts = [directory.at for directory in directories]
    tag_starts += [e.value_at for one in directories for e in one.entries if file.is_long(e)]
    new, offsets, shifts, left_over, position = bytearray(), {}, [(0, 0)], [], 0

    def block(key):
        chunk = chunks[key[0]][key[1]]
        return (
            len(chunk).to_bytes(4, "little")[:margin] + chunk + chunk[-4:].ljust(4, b"\0")[:margin]
        )

    def append(key):
        offsets[key] = len(new) + margin
        new.extend(block(key))

    for at, (start, end, keys) in enumerate(holes):
        new += old[position:start]
        is_limited = pinned and end < len(old)
        while keys and not (is_limited and len(new) + len(block(keys[0])) > end):
            append(keys.pop(0))
        left_over += keys
        next_hole = holes[at + 1][0] if at + 1 < len(holes) else len(old)
        if is_limited:
            new += bytes(end - len(new))
        elif (len(new) - end) % 2 and any(end <= tag < next_hole for tag in tag_starts):
            met.add("aligned")
            new += b"\0"
        shifts.append((end, len(new) - end))
        position = end
    new += old[position:]
    for key in left_over:
        met.add("left over")
        append(key)

    def moved(at):
        return at + [shift for end, shift in shifts if end <= at][-1]

    def put(at, numbers, size):
        new[at : at + size * len(numbers)] = b"".join(n.to_bytes(size, file.order) for n in numbers)

    given, widened = {}, set()

    def rewrite(entry, numbers):
        if max(numbers) < 256**entry.size and given.setdefault(entry.value_at, numbers) == numbers:
            return put(moved(entry.value_at), numbers, entry.size)
        met.add("widened")
        widened.add(entry)
        if given.setdefault(entry.value_at, zeros := [0] * len(numbers)) is zeros:
            put(moved(entry.value_at), zeros, entry.size)
        if len(numbers) > 1:
            new.extend(bytes(len(new) % 2))
            put(at := len(new), numbers, width)
            numbers = [at]
        put(moved(entry.at) + 2, [4 if width == 4 else 16], 2)
        return put(moved(entry.at) + 4 + width, numbers, width)

    for n, image in enumerate(file.images):
        starts, sizes = map(file.values, tables := file.tables(image))
        for number in file.chunks(image):
            starts[number] = offsets[n, number] if n in chunks else moved(starts[number])
            sizes[number] = len(chunks[n][number]) if n in chunks else sizes[number]
        rewrite(tables[0], starts)
        rewrite(tables[1], sizes)
    for entry in (entry for directory in directories for entry in directory.entries):
        if entry.code in POINTERS:
            met.add(f"pointer {entry.code}")
            rewrite(entry, [moved(child) for child in file.values(entry)])
        if file.is_long(entry) and entry not in widened:
            put(moved(entry.at) + 4 + width, [moved(entry.value_at)], width)
    for at in [width, *(image.link_at for image in file.images)]:
        put(moved(at), [moved(file.number(at, width))], width)
    return bytes(new)
