"""The pack format under damage and crafting.

For a longer run: python tests/formats/test_pack.py SECONDS
"""

import multiprocessing
import pickle
import random
import sys
import tempfile
import time
import warnings
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import imgcomp
from imgcomp.cli import main
from imgcomp.formats.builtin import DEFAULT_ID
from imgcomp.formats.container import Section, read_container
from imgcomp.formats.fields import join_parts, varint
from imgcomp.formats.pack import parity
from imgcomp.formats.pack.details import Details, DetailsTable, Traits
from imgcomp.formats.pack.frames import framed
from imgcomp.formats.pack.framing import Catalogue, Header, index_bytes
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.pack.records import (
    Kind,
    Record,
    image_record,
    image_sections,
    needed_model,
    plain_parts,
)
from imgcomp.formats.pack.writer import PackWriter

GOLDEN = Path(__file__).parents[1] / "golden" / "collection.imgp"
pytestmark = pytest.mark.filterwarnings("ignore:.*damaged")


@cache
def parts():
    """Those of the first version's golden pack, with every image in both versions' forms."""
    reader = PackReader(GOLDEN)
    names, records = reader.names, [*map(reader.record, range(len(reader.names)))]
    images = {
        f"new/{name}": image_record(image_sections(record))
        for name, record in zip(names, records, strict=True)
        if record.kind.is_image
    }
    return reader.catalogue, [*names, *images], [*records, *images.values()]


def write(path, names, records, **catalogue):
    with Path(path).open("wb") as file:
        entries = ((name, Details(Traits(mode=0o644, folder_modes=(0o755,)), 5)) for name in names)
        sound, count = Catalogue.of(parts()[0].model_id, entries, parts()[0].models)
        writer = PackWriter(file.write, sound._replace(**catalogue), count)
        writer.unused_models.clear()  # or it would look into crafted records
        for record in records:
            writer.add(record)
        writer.finish()
    return path


def intact(path):
    reader = PackReader(path)
    numbers = filter(reader.is_intact, range(reader.header.records))
    return {reader.names[number]: reader.record(number) for number in numbers}


@pytest.mark.parametrize("width", [8, 64, 1000])
def test_parity_restores_a_burst_anywhere(width):
    generator = random.Random(width)
    block = generator.randbytes(2500)
    sound = parity.guarded(block, width)
    assert parity.unguarded(sound, width) == (block, False)
    for _ in range(300):
        size = generator.randint(1, width // 2)
        start = generator.randint(0, len(sound) - width - size)
        data = sound[:start] + generator.randbytes(size) + sound[start + size :]
        assert parity.unguarded(data, width) == (block, data != sound)
    assert parity.unguarded(bytes(2000) + sound[2000:], width)[1] is None


@pytest.mark.parametrize("golden", [GOLDEN, GOLDEN.with_stem("collection_2")])
def test_a_flipped_bit_costs_at_most_one_file_and_never_passes_unseen(tmp_path, golden):
    path, sound, expected = tmp_path / "a.imgp", golden.read_bytes(), intact(golden)
    for offset in [*range(40), *range(40, len(sound), 23), *range(-60, 0)]:
        data = bytearray(sound)
        data[offset] ^= 1 << offset % 8
        path.write_bytes(data)
        found, reader = intact(path), PackReader(path)
        assert found.items() <= expected.items() and reader.model is not None
        assert len(expected) - len(found) + len(reader.faults) == 1


def test_a_cut_pack_keeps_its_whole_records(tmp_path):
    path, sound, offsets = tmp_path / "a.imgp", GOLDEN.read_bytes(), PackReader(GOLDEN).offsets
    for count, offset in enumerate(offsets):
        path.write_bytes(sound[: offset + 3])
        assert list(intact(path)) == parts()[1][:count]
    for size in range(0, offsets[0], 41):
        path.write_bytes(sound[:size])
        with pytest.raises(imgcomp.DamagedFileError):
            imgcomp.open_pack(path)


@pytest.mark.parametrize("seed", range(5))
def test_a_scan_crosses_a_lost_sector_and_a_carried_pack(tmp_path, seed):
    generator, path = random.Random(seed), tmp_path / "a.imgp"
    records = [
        Record(Kind.FILE, generator.randbytes(generator.randint(0, 300))) for _ in range(300)
    ]
    names = [str(number) for number in range(300)]
    records[100] = Record(Kind.FILE, write(path, names, records).read_bytes())
    offsets = list(PackReader(write(path, names, records)).offsets)
    start = generator.randint(offsets[95], offsets[100])
    data = bytearray(path.read_bytes())
    data[start : start + 4096] = bytes(4096)
    path.write_bytes(data[:-5])
    ends = [*offsets[1:], len(data)]
    spared = [n for n in range(300) if ends[n] <= start or offsets[n] >= start + 4096]
    assert intact(path) == {names[number]: records[number] for number in spared}


@pytest.mark.parametrize("sizes", [(10, 30000, 20000, 5), (10, 30000, 20000, 40000), (3000, 50000)])
def test_a_scan_finds_large_records_after_a_damaged_head(tmp_path, sizes):
    generator, path = random.Random(0), tmp_path / "a.imgp"
    records = [Record(Kind.FILE, generator.randbytes(size)) for size in sizes]
    offset = PackReader(write(path, list("abcd"[: len(sizes)]), records)).offsets[0]
    data = bytearray(path.read_bytes()[:-1])
    data[offset] ^= 0x40
    path.write_bytes(data)
    assert list(intact(path).values()) == records[1:]


def first_version(count, names, body=b""):
    """A pack of version 1 without its index, which holds at most one record, of kind 7."""
    packed = zlib.compress(names)
    block = bytes(4) + bytes.fromhex(DEFAULT_ID) + join_parts([packed, b""])
    header = Header(count, len(block))
    front = b"\x8dIMGP\1" + header.fields + parity.guarded(block, header.parity_width)
    return front + b"".join(framed(8 * len(body) + 7, [body], 0, len(front)))


def test_a_record_of_version_1_may_hold_a_whole_container(tmp_path):
    data = imgcomp.encode(pixels := np.arange(200, dtype=np.uint8).reshape(10, 20), lossless=True)
    (tmp_path / "a.imgp").write_bytes(first_version(1, b"a.png\0", bytes(3) + data))
    assert np.array_equal(imgcomp.open_pack(tmp_path / "a.imgp")["a.png"], pixels)


def test_a_small_pack_cannot_claim_millions_of_files(tmp_path):
    (tmp_path / "a.imgp").write_bytes(first_version(5_000_000, b"a\0" * 5_000_000))
    with pytest.raises(imgcomp.DamagedFileError, match="too many"):
        imgcomp.open_pack(tmp_path / "a.imgp")


@pytest.mark.parametrize("error", [b"", b"\0", varint(2**40 + 5)])
@pytest.mark.parametrize("pack_model_id", [None, DEFAULT_ID, "0ddba11a"])
def test_a_record_holds_any_containers_sections(error, pack_model_id):
    found = [read_container(path.read_bytes()) for path in GOLDEN.parent.glob("*.imgc")]
    found += [
        {Section.SEGMENTS: b"\1abcd"},
        {**found[0], Section.SEGMENTS: b"x", Section.SOURCE: b""},
    ]
    for sections in (
        each for each in found if len({Section.STORED, Section.SEGMENTS} & each.keys()) < 2
    ):
        assert image_sections(image_record(sections, pack_model_id)).keys() == sections.keys()
        record = image_record({**sections, Section.FINGERPRINT: b"abcdef" + error}, pack_model_id)
        assert image_sections(record) == {**sections, Section.FINGERPRINT: b"abc\0\0\0" + error}
    assert needed_model({Section.SEGMENTS: b"\1abcd" + bytes(5)}) == b"abcd".hex()


def test_a_thumbnails_record_grows_by_its_error_and_one_byte():
    old = next(record for record in parts()[2] if record.kind is Kind.CODED)
    new = image_record({**image_sections(old), Section.FINGERPRINT: bytes(6) + varint(9999)})
    assert len(new.body) == len(old.body) + 3
    assert plain_parts(new.head, new.body) == plain_parts(old.head, old.body) == old.body[3:]


def test_details_come_back_and_even_times_cost_little():
    generator = random.Random(0)
    traits = [
        Traits(generator.randbytes(8), mode, (0o700,) * depth)
        for mode in (None, 0, 0o777)
        for depth in (0, 1100)
    ]
    rows = [
        Details(generator.choice(traits), generator.randint(-(2**70), 2**70)) for _ in range(99)
    ]
    table = DetailsTable.read(DetailsTable(rows).to_bytes(), len(rows))
    assert [table[number] for number in range(len(table))] == rows
    even = (Details(traits[0], 18 * 10**17 + number // 7 * 4_000_037) for number in range(10**4))
    assert len(DetailsTable(even).to_bytes()) < 1000


def test_indices_stay_put_when_a_record_and_the_index_are_lost(tmp_path):
    sound, reader = imgcomp.open_pack(GOLDEN), PackReader(GOLDEN)
    data = bytearray(GOLDEN.read_bytes())
    data[reader.offsets[reader.number_of(sound.names[1])]] ^= 0xFF
    (tmp_path / "a.imgp").write_bytes(data[:-1])
    with pytest.warns(UserWarning, match="rebuilt"):
        pack = imgcomp.open_pack(tmp_path / "a.imgp")
    assert pack.names == sound.names and np.array_equal(pack[2], sound[2])
    with pytest.raises(imgcomp.DamagedFileError):
        pack[1]


def test_an_index_that_claims_too_much_is_not_believed(tmp_path):
    sound = GOLDEN.read_bytes()
    for header, heads in ((Header(2, 5), [2**63, 2**63]), (Header(2**27, 5), [])):
        (tmp_path / "a.imgp").write_bytes(sound + index_bytes(header, heads, len(sound)))
        assert intact(tmp_path / "a.imgp") == intact(GOLDEN)


def test_names_cannot_leave_the_output_folder(tmp_path):
    names = ["../e", "../a", str(tmp_path / "b"), "c/../../d", "", "..\\x", "\\x", "C:\\x", "c:/x"]
    names += ["f\\..\\..\\x", "x" * 256, "x/" * 2047 + "x", "fine"]
    records = [Record(Kind.FOLDER)] + [Record(Kind.FILE, b"x")] * (len(names) - 1)
    with pytest.raises(SystemExit, match="1"):
        main(["decode", str(write(tmp_path / "a.imgp", names, records))])
    assert {path.name for path in tmp_path.rglob("*")} == {"a.imgp", "a", "fine"}
    assert (tmp_path / "a").is_dir()


def checksums(pack):
    return [int(pack[index].sum()) for index in range(len(pack))] * 20


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_share_a_pack(method):
    pack, context = imgcomp.open_pack(GOLDEN), multiprocessing.get_context(method)
    expected = checksums(pack)
    code = "assert [int(pixels.sum()) for pixels in pack] * 20 == expected"
    arguments = code, {"pack": pack, "expected": expected}
    workers = [context.Process(target=exec, args=arguments) for _ in range(2)]
    for worker in workers:
        worker.start()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(checksums, [pack] * 8)) == [expected] * 8
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0]
    assert len(pickle.dumps(pack)) < 1000
    pack.close()
    with pytest.raises(imgcomp.Error):
        pack[0]


def changed(data, generator):
    start = generator.randint(0, min(len(data), generator.choice([8, 24, len(data)])))
    piece = generator.choice([generator.randbytes(1), generator.randbytes(3), b"\xff" * 9, b""])
    rest = generator.choice([start + len(piece)] * 6 + [start + 1, len(data)])
    return bytes(data[:start]) + piece + bytes(data[rest:])


def try_crafted(path, generator):
    """Count the files that open. Every other must raise one of our errors."""
    catalogue, names, records = parts()
    records = [
        Record(generator.choice([kind] * 9 + list(Kind)), changed(body, generator))
        for kind, body, _ in records
    ]
    sound = PackReader(write(path, names, records)).catalogue
    models = {name: changed(file, generator) for name, file in catalogue.models.items()}
    faults = [
        {field: changed(getattr(sound, field), generator)}
        for field in ("packed_names", "packed_details")
    ]
    write(path, names, records, **generator.choice([{}] * 6 + [{"models": models}, *faults]))
    if generator.random() < 0.3:
        path.write_bytes(changed(path.read_bytes()[:-1], generator))
    opened = 0
    with suppress(imgcomp.Error), imgcomp.open_pack(path, max_pixels=10**5) as pack:
        assert len(PackReader(path).details) == len(pack._reader.heads)
        for index in range(len(pack)):
            with suppress(imgcomp.Error):
                opened += pack[index].size > 0
        for name in pack.other_names:
            with suppress(imgcomp.Error):
                pack.read_bytes(name)
    return opened


def test_crafted_packs_open_or_get_a_message(tmp_path):
    generator = random.Random(0)
    counts = {try_crafted(tmp_path / "a.imgp", generator) for _ in range(300)}
    assert 0 in counts and max(counts) > 1


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    end, generator, counts = time.monotonic() + int(sys.argv[1]), random.Random(1), Counter()
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() < end:
            counts[try_crafted(Path(folder, "a.imgp"), generator)] += 1
    print(dict(counts))
