"""format.md: the container, the colour map and the model file."""

import hashlib
import json
import math
import zlib
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from . import block, bounded, exact, jpeg, jpeg_pixels, mapped, mixture, segments, tiff, tiles
from .notation import Reader, rounded, rounded_dot, sat, wrap

DEFAULT_MATRICES = {1: [[128]], 3: [[74, 74, 74], [91, 0, -91], [52, -105, 52]]}
TYPES = ["u1", "u2", "i2", "?", "i1", "u4", "i4", "f4", "f2", "f8", "u8", "i8", "c8", "c16"]
EXTENSIONS = ["masked", "exact", "within", "mapped", "mapped within", "mapped with loss", "JPEG"]
EXTENSIONS += ["reordered", "bands"]
PIXELS, MODEL, STORED, SEGMENTS, TIFF = 1, 2, 3, 4, 5


class Model(NamedTuple):
    id: bytes
    kind: str
    arrays: dict
    types: dict


class Layout(NamedTuple):
    shape: tuple
    order: list  # its axes, as the stack has them
    stack_shape: tuple
    dtype: np.dtype
    model_id: bytes


def opened(data, magic, version=1):
    assert zlib.crc32(data[:-4]) == int.from_bytes(data[-4:], "little")
    reader = Reader(data[:-4])
    assert reader.take(len(magic) + 1) == magic + bytes([version])
    return reader


@cache
def built_in_model(name):
    return read_model((Path(__file__).parents[2] / f"imgcomp/models/{name}.imgm").read_bytes())


def read_model(data, built_in=()):
    if data[5] == 2:
        _notes, model_id = opened(data, b"\x8dIMGM", 2).parts(2)
        return {model.id: model for model in built_in}[model_id]
    _notes, compressed = opened(data, b"\x8dIMGM", 3 if data[5] == 3 else 1).parts(2)
    base = built_in_model(compressed[:4].hex()) if data[5] == 3 else None
    contents = zlib.decompress(compressed[4:] if base else compressed)
    text, values = Reader(contents).parts(2)
    listing, reader, arrays, types = json.loads(text), Reader(values), {}, {}
    digest = hashlib.sha256(contents[: len(contents) - len(values)])
    for name, type_name, shape in listing["arrays"]:
        dtype = types[name] = np.dtype(type_name).newbyteorder("<")
        by_byte = np.frombuffer(reader.take(dtype.itemsize * math.prod(shape)), np.uint8)
        elements = np.frombuffer(by_byte.reshape(dtype.itemsize, -1).T.tobytes(), dtype)
        if base:
            n = elements.view(f"<u{dtype.itemsize}").astype(np.int64)
            is_alike = base.types.get(name) == dtype and list(np.shape(base.arrays[name])) == shape
            start = np.ravel(base.arrays[name]) if is_alike else 0
            elements = (start + np.where(n % 2, -(n + 1) // 2, n // 2)).astype(dtype)
        digest.update(elements.reshape(-1, 1).view(np.uint8).T.tobytes())
        arrays[name] = elements.astype(np.int64).reshape(shape) if shape else int(elements[0])
    return Model(digest.digest()[:4], listing["kind"], arrays, types)


def read_sections(data):
    reader, sections = opened(data, b"\x8dI"), {}
    while True:
        tag, last = reader.u(7), reader.u(1)
        sections[tag] = reader.rest() if last else reader.take(reader.varint())
        if last:
            return sections


def decode(data, models, met):
    """The pixels, or the file if it holds its bytes. `models` are the models at hand."""
    return decode_sections(read_sections(data), models, met)


def decode_sections(sections, models, met, packs_model=None):
    if STORED in sections:
        met.add("stored")
        return sections[STORED]
    if MODEL in sections:
        met.add("embedded model")
        models = [read_model(sections[MODEL])]
    pixels = read_pixels(sections[PIXELS], models, met, packs_model) if PIXELS in sections else None
    if SEGMENTS not in sections:
        return pixels
    pages = [] if pixels is None else as_pages(pixels)
    read_coefficients = partial(jpeg.decode, models=models, met=met)

    def read_array(head, run):
        layout = read_layout(Reader(head))
        return read_run(run, layout.stack_shape, layout.dtype, None, met).astype(layout.dtype)

    if TIFF in sections:
        hollow = segments.decode(sections[SEGMENTS], [], read_coefficients, met, read_array)
        return tiff.decode(
            sections[TIFF], hollow, pages, lambda inner: as_pages(decode(inner, models, met)), met
        )
    return segments.decode(sections[SEGMENTS], pages, read_coefficients, met, read_array)


def as_pages(pixels):
    return pixels if pixels.ndim == 4 else [np.atleast_3d(pixels)]


def read_pixels(data, models, met, packs_model=None):
    def read_part(layout, part, shape):
        model = layout.model_id and {model.id: model for model in models}[layout.model_id]
        return read_run(part, shape, layout.dtype, model, met).astype(layout.dtype)

    if data[0] >= 0xFE:
        layout, stack = tiles.decode(data, read_layout, read_part, met)
    else:
        layout = read_layout(reader := Reader(data), packs_model)
        pages, *page_shape = layout.stack_shape
        stack = np.concatenate(
            [read_part(layout, p, (1, *page_shape)) for p in reader.parts(pages)]
        )
    met |= {layout.dtype.name, f"{len(stack)} pages", f"{stack.shape[3]} channels"}
    turned = stack.reshape([layout.shape[axis] for axis in layout.order])
    return turned.transpose(np.argsort(layout.order))


def read_layout(reader, packs_model=None):
    number, form, needs_model, square = reader.u(2), reader.u(2), reader.u(1), reader.u(1)
    reader.u(1)  # the model is a later built-in one
    assert reader.u(1) == 0
    dtype = np.dtype(TYPES[reader.u(8) if number == 3 else number])
    axes = reader.take(reader.varint()).decode() if form == 3 else ["YX", "YXC", "ZYXC"][form]
    shape = [None if square and letter == "X" else reader.varint() for letter in axes]
    shape = [length or shape[axes.index("Y")] for length in shape]
    roles = [[at for at, letter in enumerate(axes) if letter in role] for role in ("TZ", *"YXC")]
    stack_shape = tuple(math.prod(shape[at] for at in role) for role in roles)
    order = [at for role in roles for at in role]
    return Layout(shape, order, stack_shape, dtype, needs_model and (packs_model or reader.take(4)))


def read_run(data, shape, dtype, model, met):
    """`shape` is (pages, H, W, C)."""
    reader, counts = Reader(data), []
    while left := shape[3] - sum(counts):
        counts.append(reader.varint() if left > 1 else 1)
    met.add(f"{len(counts)} groups")
    groups = [
        read_group(part, (*shape[:3], count), dtype, None, model, met)
        for count, part in zip(counts, reader.parts(len(counts)), strict=True)
    ]
    return np.concatenate(groups, axis=3)


def read_group(data, shape, dtype, holes, model, met):
    """`shape` is (pages, H, W, C)."""
    reader, read_inner = Reader(data), partial(read_group, model=model, met=met)
    number = reader.u(2)
    mode = EXTENSIONS[reader.u(6)] if number == 3 else ["bounded", "lossy", "patched"][number]
    met.add(mode)
    if mode == "bounded":
        bound = reader.u(reader.u(5))
        return bounded.decode(reader.rest(), shape[1:], dtype, bound, met)[None]
    if mode in ("exact", "within"):
        bound = reader.varint() if mode == "within" else 0
        return exact.decode(reader.rest(), shape, dtype, bound, model, met, holes)
    if mode == "lossy":
        return read_lossy(reader, shape[1:], dtype, model, met)[None]
    if mode == "JPEG":
        networks = map(built_in_model, jpeg.BUILT_IN.values())
        return jpeg_pixels.decode(reader.rest(), shape[1:], networks, met)[None]
    if mode == "reordered":
        flags = [reader.u(1) for _ in range(shape[3])]
        places = [at for wanted in (1, 0) for at, flag in enumerate(flags) if flag == wanted]
        return read_run(reader.rest(), shape, dtype, model, met)[..., np.argsort(places)]
    if mode == "bands":
        return read_bands(reader, shape, dtype, model, met)
    if mode.startswith("mapped"):
        reader.take(8 if mode == "mapped within" else 0)
        return mapped.decode(reader.rest(), shape, dtype, read_inner, met)
    listing, group = reader.parts(2)
    if mode == "masked":
        return masked(Reader(listing), partial(read_inner, group), shape, dtype, model, met)
    assert mode == "patched"
    samples, patches, position = read_inner(group, shape, dtype, holes), Reader(listing), -1
    for _ in range(patches.varint()):
        position += patches.varint() + 1
        samples.flat[position] = patches.varint() + np.iinfo(dtype).min
    return samples


def masked(reader, read_inner, shape, dtype, model, met):
    limits = np.iinfo(dtype)
    value = reader.varint() + limits.min
    mask = read_group(b"\x07" + reader.rest(), shape, np.dtype("uint8"), None, model, met)
    samples = read_inner(shape, dtype, mask == 1 if (mask == 1).any() else None).astype(np.int64)
    goes_down = (mask == 2) & (value > limits.min) | (value == limits.max)
    moved = np.where(samples == value, np.where(goes_down, value - 1, value + 1), samples)
    met |= {f"mask of {state}" for state in np.unique(mask[samples == value])}
    return np.where(mask == 1, value, moved)


def read_bands(reader, shape, dtype, model, met):
    count, bands, limits = reader.varint(), shape[3], np.iinfo(dtype)
    mean, span, grain = (
        np.array([reader.varint() for _ in range(n)]) for n in (bands, bands, count)
    )
    level = np.zeros(shape, np.int64)
    met.add(f"{count} components of {bands} bands")
    if count:
        coded_matrix, page = reader.parts(2)
        matrix = read_group(coded_matrix, (1, count, bands, 1), np.dtype("i2"), None, model, met)
        weights = wrap(matrix[0, :, :, 0] * grain[:, None], 16)
        components = read_run(page, (*shape[:3], count), np.dtype("i2"), model, met)
        level = sat(rounded_dot(components, weights, 14))
    return np.clip(limits.min + mean + rounded(level * span, 12), limits.min, limits.max)


def read_lossy(reader, shape, dtype, model, met):
    channels, limits = shape[2], np.iinfo(dtype)
    shift = 4 if dtype == np.uint8 else reader.s(4)
    mean = np.zeros(channels, np.int64)
    if reader.u(1):
        met.add("means")
        mean[:] = [(reader.s if limits.min else reader.u)(limits.bits) for _ in range(channels)]
    matrix = np.array(DEFAULT_MATRICES[channels])
    if channels == 3 and reader.u(1):
        met.add("own matrix")
        matrix = np.array([reader.s(8) for _ in range(9)]).reshape(3, 3)

    met.add(model.kind)
    if model.kind == "mixture":
        offsets = matrix @ (mean - 128) >> 3 if dtype == np.uint8 else [0] * channels
        planes = mixture.decode(reader, shape, offsets, model.arrays, met)
    else:
        planes = block.decode(reader, shape, model.kind, model.arrays, met)
    return np.clip(mean + rounded(np.dstack(planes) @ matrix, 7 + shift), limits.min, limits.max)
