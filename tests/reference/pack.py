"""format-pack.md: a pack, read once from the front and once through its index."""

import zlib

from . import container
from .notation import Reader

SIGNATURE = b"\x8dIMGP\x01"


def decode(data, models, met):
    """By name: the pixels, the bytes of a file, or None for a folder."""
    reader = Reader(data)
    assert reader.take(6) == SIGNATURE
    count, length = reader.varint(), reader.varint()
    checked = reader.take(length + 4)
    assert zlib.crc32(checked[:-4]) == int.from_bytes(checked[-4:], "little")
    parity = bytearray(width := min(max(count, 8), 65536))
    for place, byte in enumerate(checked):
        parity[place % width] ^= byte
    assert reader.take(width) == parity
    catalogue = Reader(checked[:-4])
    _recipe, model_id = catalogue.take(4), catalogue.take(4)
    names, model_file = catalogue.parts(2)
    models = [*models, container.read_model(model_file)] if model_file else models

    rest, files, heads = reader.rest(), {}, []
    for number, name in enumerate(zlib.decompress(names).split(b"\0")[:-1]):
        offset, reader = len(data) - len(rest), Reader(rest)
        heads.append(head := reader.varint())
        body, check = reader.take(head >> 3), int.from_bytes(reader.take(4), "little")
        rest = reader.rest()
        assert zlib.crc32(data[offset : len(data) - len(rest) - 4], offset) ^ number == check
        met.add(f"kind {head & 7}")
        if head & 7:
            files[name.decode()] = read_body(head & 7, body, model_id, models, met)

    assert int.from_bytes(rest[-8:-4], "little") == len(rest) - 8
    checksum = zlib.crc32(SIGNATURE + rest[:-4], len(data) - len(rest))
    assert checksum == int.from_bytes(rest[-4:], "little")
    index = Reader(rest[:-8])
    assert (index.varint(), index.varint()) == (count, length)
    planes = zlib.decompress(index.rest(), -15).ljust(8 * count, b"\0")
    assert heads == [int.from_bytes(planes[number::count], "little") for number in range(count)]
    return files


def read_body(kind, body, model_id, models, met):
    if kind <= 3:
        return [None, body, kind == 3 and zlib.decompress(body, -15)][kind - 1]
    if kind == 4:
        return body[3:]
    if kind == 7:
        return container.decode(body[3:], models, met)
    if kind == 6:
        _source, model_file, pixels = Reader(body[3:]).parts(3)
        return container.read_pixels(pixels, [container.read_model(model_file)], met)
    _source, pixels = Reader(body[3:]).parts(2)
    return container.read_pixels(pixels, models, met, model_id)
