"""format-segments.md: a file from its script, its pages and its JPEG coefficients."""

import zlib
from collections import Counter, namedtuple
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import imagecodecs
import numpy as np

from .notation import Reader, ceil_div

DICTIONARY = Path(__file__).parents[2] / "imgcomp/formats/header_dictionary.bin"
EOB, ZRL = 0x00, 0xF0
Head = namedtuple("Head", "model_id has_places was_gzip size checksum coded blocks")


def decode(data, pages, read_coefficients, met, read_array=None):
    """`read_coefficients(data, components, model_id)` fills in each component's `coefficients`.

    `read_array(layout, run)` gives an array's samples. A source in gzip comes back unpacked.
    """
    model_id, has_places, was_gzip, size, checksum, coded, blocks = read_head(Reader(data))
    met |= {"gzip"} if was_gzip else set()
    script = Reader(read_blocks(Reader(blocks), met))
    placed = read_places(script, pages, met) if has_places else {}
    others = b""
    while not is_at_end(script):
        length, kind = divmod(script.varint(), 2)
        content = script.take(length)
        if kind and content[0] == 0:
            fill = partial(read_coefficients, coded.pop(0), model_id=model_id)
            content = read_mosaic(Reader(content[1:]), fill, met)
        elif kind and content[0] == 1:
            samples, order = read_array(content[2:], coded.pop(0)), "<>"[content[1]]
            met.add(f"array {order}")
            content = samples.astype(samples.dtype.newbyteorder(order)).tobytes()
        elif kind:
            stream = read_outline(content, met)
            read_coefficients(coded.pop(0), stream.components, model_id)
            content = write_stream(stream, met)
        others += content
    rest = iter(others)
    file = bytes(placed[at] if at in placed else next(rest) for at in range(size))
    assert zlib.crc32(file) == checksum
    return file


def read_head(reader):
    needs_model, has_places, has_parts, was_gzip = (reader.u(1) for _ in range(4))
    assert reader.u(4) == 0
    model_id = reader.take(4) if needs_model else None
    size, checksum = reader.varint(), int.from_bytes(reader.take(4), "little")
    if was_gzip:
        assert reader.take(reader.varint()).startswith(b"\x1f\x8b")
    *coded, blocks = reader.parts(1 + (reader.varint() if has_parts else 0))
    return Head(model_id, has_places, was_gzip, size, checksum, coded, blocks)


def read_mosaic(reader, fill, met):
    is_across, inherited = reader.u(8), reader.varint()
    met |= {"mosaic across" if is_across else "mosaic down", f"inherits {inherited > 0}"}
    tiles = []
    for _ in range(reader.varint()):
        stream = read_outline(reader.take(reader.varint()), met)
        gaps = [(reader.varint(), reader.take(reader.varint())) for _ in range(reader.varint())]
        tiles.append((stream, gaps))
    by_component = list(zip(*(stream.components for stream, _ in tiles), strict=True))
    whole = [SimpleNamespace(**vars(own[0])) for own in by_component]
    for component, own in zip(whole, by_component, strict=True):
        component.coefficients = np.concatenate([c.coefficients for c in own], is_across)
    fill(whole)
    for component, own in zip(whole, by_component, strict=True):
        for c, blocks in zip(
            own, np.split(component.coefficients, len(own), is_across), strict=True
        ):
            c.coefficients = blocks
    content = b""
    for stream, gaps in tiles:
        rest = write_stream(stream, met)[inherited:]
        for distance, gap in gaps:
            met.add("gap within a tile" if distance else "gap before a tile")
            content, rest = content + rest[:distance] + gap, rest[distance:]
        content += rest
    return content


def is_at_end(reader):
    return reader.bit == 8 * len(reader.data)


def read_blocks(reader, met):
    length, method = divmod(reader.varint(), 4)
    block = reader.take(length) if length else reader.rest()
    met.add(["raw block", "deflate block", "zstd block"][method])
    if method == 1:
        block = zlib.decompressobj(-15, DICTIONARY.read_bytes()).decompress(block)
    elif method == 2:
        block = bytes(imagecodecs.zstd_decode(block))
    return block + (read_blocks(reader, met) if length else b"")


def read_places(script, pages, met):
    """The bytes that lie in places, by their position in the file."""
    placed, numbers = {}, np.array([0, 0, 0, 0, 1, 1, 1, 0, 0, 0, 32])
    assert script.varint() == len(pages)
    for page in pages:
        for _ in range(script.varint()):
            stored = [script.varint() for _ in numbers]
            numbers += [-(n + 1) // 2 if n % 2 else n // 2 for n in stored]
            (offset,), corner, shape, strides, (form,) = np.split(numbers, [1, 4, 7, 10])
            depth, inverted, big_endian = int(form // 4 % 128), form // 2 % 2, form % 2
            flips_sign, bit_stream, spare = form // 512 % 2, form // 1024 % 2, int(form // 2048)
            window = page[tuple(map(slice, corner, corner + shape))].view(f"u{page.itemsize}")
            window = ~window if inverted else window
            window = window ^ 2 ** (8 * page.itemsize - 1) if flips_sign else window
            window = window & 2 ** (depth - spare) - 1 if spare else window
            met |= {f"flips sign {flips_sign}", f"bit stream {bit_stream}", f"spare {spare}"}
            met |= {f"depth {depth}", f"inverted {inverted}", f"big-endian {big_endian}"}
            if bit_stream:
                bits = "".join(str(sample & 1) for sample in window.flat)[::-1]
                window = np.array(
                    list(int(bits, 2).to_bytes(ceil_div(len(bits), 8), "little")), "u1"
                )
                window = window[None, :, None]
            elif depth not in (8, 16, 32, 64):
                window = np.array([packed_row(row, depth) for row in window], np.uint8)[..., None]
            for index, sample in np.ndenumerate(window):
                octets = int(sample).to_bytes(window.itemsize, "big" if big_endian else "little")
                placed.update(enumerate(octets, offset + np.dot(index, strides)))
    return placed


def packed_row(row, depth):
    bits = "".join(binary(int(sample), depth) for sample in row.flat)
    return list(octets_of(bits + "0" * (-len(bits) % 8)))


def binary(value, count):
    return "".join(str(value >> bit & 1) for bit in reversed(range(count)))


def octets_of(bits):
    return bytes(int(bits[at : at + 8], 2) for at in range(0, len(bits), 8))


def standard_tables():
    """Tables K.3 to K.6, which libjpeg writes unless it is asked to optimise."""
    data = bytes(imagecodecs.jpeg8_encode(np.zeros((1, 1, 3), np.uint8), optimize=False))
    segments = data[: data.index(b"\xff\xda")].split(b"\xff\xc4")[1:]
    return {table.name: table for segment in segments for table in read_tables(segment[2:])}


def read_tables(content):
    reader, tables = Reader(content), []
    while not is_at_end(reader):
        table = SimpleNamespace(name=reader.u(7), rebuilt=reader.u(1), counts=Counter())
        if not table.rebuilt:
            table.by_length = reader.take(16)
            table.symbols = reader.take(sum(table.by_length))
        tables.append(table)
    return tables


def read_outline(outline, met):
    reader, stream = Reader(outline), SimpleNamespace(scans=[])
    tables, steps, interval, lead = standard_tables(), {}, 0, []
    while not is_at_end(reader):
        lead.append(reader.take(1))
        marker = outline[reader.bit // 8]
        if lead[-1] != b"\xff" or marker in (0, 1, *range(0xD0, 0xD8), 0xFF):
            continue
        lead += [reader.take(1), length := reader.take(2)]
        lead.append(content := reader.take(int.from_bytes(length) - 2))
        if marker == 0xC4:
            lead[-2:] = [read_tables(content)]
            tables |= {table.name: table for table in lead[-1]}
        elif marker == 0xDB:
            while content:
                width = 1 + content[0] // 16
                values = np.frombuffer(content, f">u{width}", 64, 1)
                steps[content[0] % 16], content = np.maximum(values, 1), content[1 + 64 * width :]
        elif marker == 0xDD:
            interval = int.from_bytes(content)
        elif marker in (0xC0, 0xC1, 0xC2):
            read_frame(stream, content, progressive=marker == 0xC2)
            met.add("progressive" if stream.progressive else "sequential")
        elif marker == 0xDA:
            scan = read_scan_header(stream, content, tables, steps)
            scan.lead, scan.interval, lead = lead, interval, []
            scan.quirks, scan.padding, scan.fill_bytes = (read_list(reader) for _ in range(3))
            stream.scans.append(scan)
    return stream


def read_frame(stream, content, progressive):
    stream.progressive = progressive
    stream.size = np.array([int.from_bytes(content[1:3]), int.from_bytes(content[3:5])])
    stream.components = [
        SimpleNamespace(name=name, sampling=(both % 16, both // 16), slot=slot, quantisation=None)
        for name, both, slot in zip(content[6::3], content[7::3], content[8::3], strict=True)
    ]
    if len(stream.components) == 1:
        stream.components[0].sampling = (1, 1)
    stream.mcu = 8 * np.max([component.sampling for component in stream.components], axis=0)
    for component in stream.components:
        blocks = ceil_div(stream.size, stream.mcu) * component.sampling
        component.coefficients = np.zeros((*blocks, 64), np.int64)


def read_scan_header(stream, content, tables, steps):
    first, last, bits = content[-3:] if stream.progressive else (0, 63, 0)
    scan = SimpleNamespace(first=first, last=last, shift=bits % 16, refines=bits > 15, members=[])
    unnamed = dict(enumerate(stream.components))
    for name, selectors in zip(content[1:-3:2], content[2:-3:2], strict=True):
        component = unnamed.pop(min(i for i in unnamed if unnamed[i].name == name))
        if component.quantisation is None:
            component.quantisation = steps.get(component.slot, np.ones(64)).astype(np.int64)
        dc, ac = tables.get(selectors // 16 % 4), tables.get(16 + selectors % 4)
        scan.members.append((component, dc, ac))
    return scan


def read_list(reader):
    """A function from an item's number to its byte."""
    changes = [(0, 0)]
    for _ in range(reader.varint()):
        changes.append((changes[-1][0] + reader.varint(), reader.u(8)))
    return lambda item: [byte for start, byte in changes if start <= item][-1]


def write_stream(stream, met):
    """Scans become lists of bit strings and (table, symbol) pairs, and only then codes."""
    by_scan = [
        [codes_of(stream, scan, blocks, met) for blocks in intervals(stream, scan)]
        for scan in stream.scans
    ]
    for items in (items for of_scan in by_scan for items in of_scan):
        for table, symbol in (item for item in items if isinstance(item, tuple)):
            table.counts[symbol] += 1
    data = b""
    for scan, of_scan in zip(stream.scans, by_scan, strict=True):
        data += b"".join(p if isinstance(p, bytes) else write_tables(p, met) for p in scan.lead)
        for index, items in enumerate(of_scan):
            if index:
                met.add("fill bytes" if scan.fill_bytes(index - 1) else "restart")
                data += b"\xff" * (1 + scan.fill_bytes(index - 1)) + bytes([0xD0 + (index - 1) % 8])
            bits = "".join(item if isinstance(item, str) else code_of(*item) for item in items)
            padding = scan.padding(index)
            met.add("odd padding" if padding else "usual padding")
            pattern = binary(~padding >> 6, 1) + binary(~padding, 7)
            if len(bits) % 8 or padding >= 128:
                bits += pattern[len(bits) % 8 :]
            data += octets_of(bits).replace(b"\xff", b"\xff\0")
    return data


def intervals(stream, scan):
    """For each restart interval, its blocks: (number in the scan, member, values)."""
    if len(scan.members) == 1:
        component = scan.members[0][0]
        grid = ceil_div(stream.size * component.sampling, stream.mcu)
        units = [[(0, component.coefficients[place])] for place in np.ndindex(*grid)]
    else:
        units = [
            [
                (
                    member,
                    component.coefficients[tuple(np.multiply(mcu, component.sampling) + inner)],
                )
                for member, (component, _, _) in enumerate(scan.members)
                for inner in np.ndindex(component.sampling)
            ]
            for mcu in np.ndindex(*ceil_div(stream.size, stream.mcu))
        ]
    blocks = [block for unit in units for block in unit]
    numbered = [(number, member, values.tolist()) for number, (member, values) in enumerate(blocks)]
    step = scan.interval * len(units[0]) or len(blocks)
    return [numbered[start : start + step] for start in range(0, len(blocks), step)]


def codes_of(stream, scan, blocks, met):
    items, predictions, run, run_at = [], Counter(), 0, None
    for number, member, values in blocks:
        _, dc, ac = scan.members[member]
        if scan.first == 0 and scan.refines:
            items.append(binary(values[0] >> scan.shift, 1))
        elif scan.first == 0:
            items += value_codes(dc, 0, (values[0] >> scan.shift) - predictions[member])
            predictions[member] = values[0] >> scan.shift
        if scan.last == 0:
            continue
        band = values[max(scan.first, 1) : scan.last + 1]
        band = [(abs(value) >> scan.shift) * (-1 if value < 0 else 1) for value in band]
        quirk = scan.quirks(number)
        met.add(f"quirk {quirk}")
        codes, tail = (
            refinement_codes(ac, band) if scan.refines else band_codes(ac, band, quirk & 3)
        )
        if codes or quirk or run == 32767 or not stream.progressive:
            run = 0
        items += codes
        if tail is None:
            continue
        if run == 0:
            run_at = len(items)
            items += [None, None]
        run += 1
        size = run.bit_length() - 1
        items[run_at : run_at + 2] = [(ac, EOB + 16 * size), binary(run, size)]
        items.append(tail)
    return items


def value_codes(table, zeros, value):
    size = abs(value).bit_length()
    return [(table, 16 * zeros + size), binary(value - (value < 0), size)]


def band_codes(table, band, spare):
    """The codes before the end of the band, and the bits after its EOB, or None if it has none."""
    codes, zeros = [], 0
    for value in band:
        if value:
            codes += [(table, ZRL)] * (zeros // 16) + value_codes(table, zeros % 16, value)
        zeros = 0 if value else zeros + 1
    spare = min(spare, zeros // 16)
    return codes + [(table, ZRL)] * spare, "" if zeros > 16 * spare else None


def refinement_codes(table, band):
    codes, zeros, bits = [], 0, ""
    for index, value in enumerate(band):
        if abs(value) > 1:
            bits += binary(abs(value), 1)
        elif value:
            codes, zeros, bits = [*codes, *value_codes(table, zeros, value), bits], 0, ""
        elif zeros == 15 and 1 in map(abs, band[index:]):
            codes, zeros, bits = [*codes, (table, ZRL), bits], 0, ""
        else:
            zeros += 1
    return codes, bits if zeros or bits else None


def write_tables(tables, met):
    content = b""
    for table in tables:
        met.add("rebuilt table" if table.rebuilt else "given table")
        if table.rebuilt:
            rebuild(table)
        content += bytes([table.name]) + table.by_length + table.symbols
    return (len(content) + 2).to_bytes(2) + content


def rebuild(table):
    """T.81, figures K.1 to K.4. Symbol 256 reserves the code of all ones."""
    trees = {symbol: (count, [symbol]) for symbol, count in [*table.counts.items(), (256, 1)]}
    sizes = Counter()
    while len(trees) > 1:
        v1, v2 = sorted(trees, key=lambda symbol: (trees[symbol][0], -symbol))[:2]
        trees[v1] = (trees[v1][0] + trees[v2][0], trees[v1][1] + trees.pop(v2)[1])
        sizes.update(trees[v1][1])
    bits = Counter(sizes.values())
    for i in range(max(bits), 16, -1):
        while bits[i]:
            j = max(j for j in range(i - 1) if bits[j])
            bits.update({i: -2, i - 1: 1})
            bits.update({j + 1: 2, j: -1})
    bits[max(i for i in bits if bits[i])] -= 1
    table.by_length = bytes(bits[i] for i in range(1, 17))
    table.symbols = bytes(sorted(table.counts, key=lambda symbol: (sizes[symbol], symbol)))


def code_of(table, symbol):
    rank, code = table.symbols.index(symbol), 0
    for length, count in enumerate(table.by_length, 1):
        if rank < count:
            return binary(code + rank, length)
        rank, code = rank - count, 2 * (code + count)
