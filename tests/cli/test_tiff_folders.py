"""`verify`, `--strip` and packs, on TIFF files that come back with their structure."""

from pathlib import Path

import pytest
from tiff_files import SPECIMENS, assert_same, cog, colour, pyramid, samples_of, structure_of

import imgcomp
from imgcomp.api.container import Container
from imgcomp.formats.container import Section, write_container

PRIVATE = b"A Surveyor", b"2020:01:02", b"vendor's own"


@pytest.fixture
def folder():
    Path("in").mkdir()
    for name in "cog", "ome", "series", "exif", "vendor":
        Path(f"in/{name}.tif").write_bytes(SPECIMENS[name]())
    Path("in/slide.qptiff").write_bytes(pyramid(colour()))


@pytest.mark.parametrize("output", ["out", "out.imgp"])
def test_a_folder_comes_back(run, folder, output):
    reports = run("encode in --json -o", output).reports.values()
    assert {(report["status"], report["fidelity"]) for report in reports} == {("ok", "samples")}
    run("verify --source in", output)
    run("decode -o back", output)
    for source in Path("in").iterdir():
        assert_same(Path("back", source.name).read_bytes(), source.read_bytes())


@pytest.mark.parametrize("loss", ["", "-q 50"])
@pytest.mark.parametrize("is_packed_first", [False, True])
def test_stripping_spares_the_structure(run, folder, loss, is_packed_first):
    if is_packed_first:
        run(f"encode in -o first.imgp {loss}")
        run("encode first.imgp --strip -o out.imgp")
    else:
        run(f"encode in --strip -o out.imgp {loss}")
    run("verify out.imgp --source in --strip")
    assert "give that here too" in run("verify out.imgp --source in", status=1).err
    run("decode out.imgp -o back")
    for source in Path("in").iterdir():
        copy = Path("back", source.name).read_bytes()
        assert not any(words in copy for words in PRIVATE)
        assert structure_of(copy)[:3] == structure_of(source.read_bytes())[:3]
        assert len(samples_of(copy)) == len(samples_of(source.read_bytes()))


def other_overview(level):
    return level[::2, ::-2]


@pytest.mark.parametrize("options", [{}, {"max_error": 2}, {"quality": 50}])
@pytest.mark.parametrize(
    ("source", "other"),
    [
        (pyramid(colour()), pyramid(colour(), other_overview)),
        (pyramid(colour()), pyramid(colour(), resolution=(2, 3))),
        (cog(), cog().replace(b"A Surveyor", b"B Surveyor", 4).replace(b"B Sur", b"A Sur", 3)),
        (cog(), cog(radius=79)),
    ],
    ids=["level", "tag", "tag of the last mask", "mask"],
)
def test_verify_compares_every_level_mask_and_tag(run, source, other, options):
    Path("a.tif").write_bytes(source)
    own, foreign = (
        Container.from_bytes(imgcomp.encode_file(file, **options)) for file in (source, other)
    )
    Path("a.tif.imgc").write_bytes(write_container(own.sections))
    run("verify a.tif.imgc --source a.tif")
    forged = foreign.sections | {Section.FINGERPRINT: own.sections[Section.FINGERPRINT]}
    Path("a.tif.imgc").write_bytes(write_container(forged))
    run("verify a.tif.imgc --source a.tif", status=1)
