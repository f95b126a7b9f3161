"""A pack keeps similar headers as differences, and no one record is needed for the others."""

from contextlib import suppress
from itertools import chain

import golden
import numpy as np
import pytest
from reference import pack as plain_pack
from scientific_files import dicom_series

import imgcomp
from imgcomp.formats.pack import templates
from imgcomp.formats.pack.frames import framed_size
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.pack.records import Record


def packed(path, files):
    with imgcomp.create_pack(path) as pack:
        for number, file in enumerate(files):
            pack.add(str(number), file)
    return [framed_size(head) for head in PackReader(path).heads]


def readable(path, files):
    """The numbers of the files that come back. No other may come back changed."""
    found = set()
    with imgcomp.open_pack(path) as pack:
        for number, file in enumerate(files):
            with suppress(imgcomp.DamagedFileError):
                assert pack.read_bytes(str(number)) == file
                found.add(number)
    return found


@pytest.mark.parametrize("options", [{}, {"notes": 70_000}, {"compressed": True}])
def test_most_headers_cost_little(tmp_path, options):
    files = list(dicom_series(11, **options))
    sizes = packed(path := tmp_path / "a.imgp", files)
    notes, alone = options.get("notes", 3000), len(imgcomp.encode_file(files[5]))
    assert [number for number, size in enumerate(sizes) if size > notes] == [0, 1, 8]
    assert sizes[5] < alone - 0.99 * notes
    assert readable(path, files) == set(range(11))


def test_both_readers_give_the_files_of_the_golden_pack():
    (path,) = (golden.FOLDER / "series").iterdir()
    files = list(plain_pack.decode(path.read_bytes(), [], met := set()).values())
    assert path.stem == golden.short_hash(b"".join(files))
    assert met >= {"template held", "template elsewhere", "piece of a template"}
    assert readable(path, files) == {0, 1, 2}


def test_interleaved_series_have_their_own_templates(tmp_path):
    files = list(chain(*zip(*(dicom_series(4, seed=seed) for seed in range(3)), strict=True)))
    assert max(packed(path := tmp_path / "a.imgp", files)[6:]) < 3000
    assert readable(path, files) == set(range(12))


def test_a_series_that_has_drifted_gets_a_new_template(tmp_path):
    first = next(dicom_series(1))
    notes = [np.random.default_rng(seed).bytes(3000) for seed in (0, 1)]
    files = [first, first, *[first.replace(notes[0][:1500], notes[1][:1500])] * 13]
    files = [file[:-1] + bytes([number]) for number, file in enumerate(files)]  # no duplicates
    sizes = packed(path := tmp_path / "a.imgp", files)
    assert sizes[-1] < sizes[2] - 1400
    assert readable(path, files) == set(range(15))


def test_damage_costs_only_the_files_that_it_touches(tmp_path, monkeypatch):
    monkeypatch.setattr(templates, "REACH", 5)
    files = list(dicom_series(14))
    packed(path := tmp_path / "a.imgp", files)
    sound, offsets = path.read_bytes(), list(PackReader(path).offsets)
    for first, last in [*((number, number) for number in range(13)), (0, 1), (0, 3)]:
        start, end = offsets[first], offsets[last + 1]
        path.write_bytes(sound[:start] + bytes(end - start) + sound[end:])
        assert readable(path, files) == set(range(14)) - set(range(first, last + 1))


def test_a_file_whose_template_is_lost_is_damaged(tmp_path):
    files = list(dicom_series(3))
    packed(path := tmp_path / "a.imgp", files)
    sound, (start, _, end) = path.read_bytes(), PackReader(path).offsets
    path.write_bytes(sound[:start] + bytes(end - start) + sound[end:])
    assert readable(path, files) == set() and not PackReader(path).is_intact(2)


def test_mutated_records_raise_only_our_errors(tmp_path, random):
    packed(path := tmp_path / "a.imgp", dicom_series(3, notes=20_000))
    reader = PackReader(path)
    for _ in range(300):
        bodies = [bytearray(reader.body(number)) for number in range(3)]
        number = int(random.integers(3))
        bodies[number][random.integers(random.choice([16, 200]))] = random.integers(256)
        records = dict(enumerate(Record(reader.kind(0), bytes(body)) for body in bodies))
        with suppress(imgcomp.Error):
            templates.TemplateReader().restored(records[number], number, records.get)
