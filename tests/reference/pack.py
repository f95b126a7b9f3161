"""format-pack.md: a pack, read once from the front and once through its index."""

import zlib
from itertools import accumulate

from . import container, segments
from .notation import Reader

MAGIC = b"\x8dIMGP"
# By their bits in a record's form.
TAGS = {13: 0x46, 11: 0x45, 9: 0x44, 7: 0x43, 3: 0x41, 10: 5, 8: 4, 6: 3, 4: 2, 2: 1}


def decode(data, models, met, details=None):
    """By name: the pixels, the bytes of a file, or None for a folder. Also fills `details`."""
    reader = Reader(data)
    signature = reader.take(6)
    version = signature[5]
    assert signature[:5] == MAGIC and version in (1, 2)
    count, length = reader.varint(), reader.varint()
    checked = reader.take(length + 4)
    assert zlib.crc32(checked[:-4]) == int.from_bytes(checked[-4:], "little")
    parity = bytearray(width := min(max(count, 8), 65536))
    for place, byte in enumerate(checked):
        parity[place % width] ^= byte
    assert reader.take(width) == parity
    catalogue = Reader(checked[:-4])
    if version == 1:
        _recipe, model_id = catalogue.take(4), catalogue.take(4)
        names, model_file = catalogue.parts(2)
        models = [*models, container.read_model(model_file)] if model_file else models
    else:
        model_id, (names, packed, rest) = catalogue.take(4), catalogue.parts(3)
        while rest:
            named, rest = Reader(rest).parts(2)
            models = [*models, container.read_model(named[4:])]
        if details is not None:
            keys = zlib.decompress(names).decode().split("\0")[:-1]
            details.update(zip(keys, read_details(packed, count), strict=True))

    rest, files, heads, templates = reader.rest(), {}, [], []
    for number, name in enumerate(names := zlib.decompress(names).split(b"\0")[:-1]):
        offset, reader = len(data) - len(rest), Reader(rest)
        heads.append(head := reader.varint())
        body, check = (
            reader.take(head >> 3 if head & 7 else 0),
            int.from_bytes(reader.take(4), "little"),
        )
        rest = reader.rest()
        assert zlib.crc32(data[offset : len(data) - len(rest) - 4], offset) ^ number == check
        met.add(f"kind {head & 7}")
        templates.append(None)
        if head & 7 == 7 and version == 2:
            files[name.decode()] = read_image(body, model_id, models, met, templates)
        elif head & 7:
            files[name.decode()] = read_body(head & 7, body, model_id, models, met)
        elif head:
            met.add("link")
            assert head >> 3 <= number and heads[number - (head >> 3)] & 7 >= 2
            files[name.decode()] = files[names[number - (head >> 3)].decode()]

    assert int.from_bytes(rest[-8:-4], "little") == len(rest) - 8
    checksum = zlib.crc32(signature + rest[:-4], len(data) - len(rest))
    assert checksum == int.from_bytes(rest[-4:], "little")
    index = Reader(rest[:-8])
    assert (index.varint(), index.varint()) == (count, length)
    assert heads == from_planes(zlib.decompress(index.rest(), -15), count)
    return files


def from_planes(planes, count):
    planes = planes.ljust(8 * count, b"\0")
    return [int.from_bytes(planes[number::count], "little") for number in range(count)]


def read_details(packed, count):
    """For each record: its mode, its folders' modes and its time; or None."""
    reader, table = Reader(zlib.decompress(packed)), []
    for _ in range(reader.varint()):
        _recipe, modes = reader.take(8), reader.varint()
        table.append([int.from_bytes(reader.take(2), "little") for _ in range(modes)])
    steps = [-(z + 1) // 2 if z % 2 else z // 2 for z in from_planes(reader.rest(), 3 * count)]
    columns = [accumulate(steps[count * column :][:count]) for column in range(3)]
    for entry, seconds, nanoseconds in zip(*columns, strict=True):
        mode, *folders = table[entry]
        yield None if mode == 0xFFFF else (mode, folders, seconds * 10**9 + nanoseconds)


def read_image(body, model_id, models, met, templates):
    """`templates` has what each record holds, up to this one."""
    reader = Reader(body)
    form = reader.varint()
    met.update(f"form bit {bit}" for bit in range(9) if form >> bit & 1)
    reader.take(3 if form & 32 else 0)
    if form & 2:
        reader.varint()
    tags = [tag for bit, tag in TAGS.items() if form >> bit & 1]
    sections = dict(zip(tags, reader.parts(len(tags)), strict=True))
    if 0x45 in sections:
        sections[4] = with_header(sections[4], read_header(Reader(sections[0x45]), templates, met))
    return container.decode_sections(sections, models, met, None if form & 1 else model_id)


def read_header(reader, templates, met):
    distance, checksum = reader.varint(), int.from_bytes(reader.take(4), "little")
    met.add("template elsewhere" if distance else "template held")
    if not distance:
        templates[-1] = segments.read_blocks(Reader(reader.take(reader.varint())), met)
    template, header = templates[-1 - distance], b""
    assert zlib.crc32(template) == checksum
    if segments.is_at_end(reader):
        return template
    for piece in map(Reader, reader.parts(reader.varint())):
        dictionary = template[max(len(header) - 8192, 0) : len(header) + 24576]
        if found := piece.varint():
            met.add("piece of a template")
            header += dictionary[found - 1 :][:16384]
        else:
            header += zlib.decompressobj(-15, dictionary).decompress(piece.rest())
    return header


def with_header(section, header):
    """The segments section with the header as its first block, not compressed."""
    later = segments.read_head(Reader(section)).blocks
    length = 4 * len(header) if later else 0
    groups = [length >> shift & 127 for shift in range(0, length.bit_length() or 1, 7)]
    start = bytes([*(group | 128 for group in groups[:-1]), groups[-1]])
    return section[: len(section) - len(later)] + start + header + later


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
