from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin
from scientific_files import nifti, volume

import imgcomp
from imgcomp.api.container import Container
from imgcomp.formats.container import Section

pytestmark = pytest.mark.usefixtures("small_tiles")


@pytest.fixture
def pixels(astronaut, run):
    """In in/a.png with some metadata, and as 3×4 tiles in out/a.png.imgc."""
    Path("in").mkdir()
    (notes := PngImagePlugin.PngInfo()).add_text("Title", "a portrait")
    Image.fromarray(pixels := astronaut[:192, :250]).save("in/a.png", pnginfo=notes)
    run("encode in -o out")
    return pixels


def place_of(path, part):
    """Where in a file its container has a section, or the frame of a tile."""
    data = Path(path).read_bytes()
    container = Container.from_bytes(
        Path("out/a.png.imgc").read_bytes() if path.endswith("p") else data
    )
    content = container.sections[part] if isinstance(part, Section) else container.tiles.frame(part)
    return data.index(bytes(content))


def overwrite(path, place, count=1):
    data = bytearray(Path(path).read_bytes())
    data[place : place + count] = bytes(255 - byte for byte in data[place : place + count])
    Path(path).write_bytes(data)


def without(pixels, *regions):
    pixels = pixels.copy()
    for top, left, height, width in regions:
        pixels[top : top + height, left : left + width] = 0
    return pixels


@pytest.mark.parametrize("fault", ["body", "length", "length and index", "gap"])
def test_damage_costs_one_tile_and_never_passes_for_the_original(run, pixels, fault):
    place, data = place_of(path := "out/a.png.imgc", 7), Path(path).read_bytes()
    if fault == "gap":
        Path(path).write_bytes(data[: place + 9] + data[place + 99 :])
    else:
        overwrite(path, place + (50 if fault == "body" else 1))
        overwrite(path, len(data) - 20, fault.endswith("index"))
    assert "`imgcomp repair`" in run(f"decode {path} -o a.png", status=1).err
    outcome = run(f"repair {path} -o new/a.png.imgc --json", status=1)
    assert "zeros in place of region 64,192,64,58" in outcome.err
    assert outcome.reports[path]["missing"] == [
        {"page": 0, "pages": 1, "region": [64, 192, 64, 58]}
    ]
    assert "region 64,192,64,58" in run("decode new/a.png.imgc -o a.png").err
    assert np.array_equal(Image.open("a.png"), without(pixels, (64, 192, 64, 58)))
    assert Image.open("a.png").text == {"Title": "a portrait"}
    for words in "verify new", "verify new --source in":
        assert "was repaired" in run(words, status=1).err
    run("encode in -o new --resume", status=1)
    with pytest.warns(UserWarning, match="incomplete"):
        imgcomp.open_array("new/a.png.imgc")


def test_a_damaged_index_head_or_checksum_costs_nothing(run, pixels):
    data = Path(path := "out/a.png.imgc").read_bytes()
    head = place_of(path, Section.PIXELS)
    for place in 0, 2, head, head + 3, len(data) - 30, len(data) - 10, len(data) - 1:
        Path("b.imgc").write_bytes(data)
        overwrite("b.imgc", place)
        run("repair b.imgc -o new.imgc --force")
        assert Path("new.imgc").read_bytes() == data


@pytest.mark.parametrize("is_whole_front", [False, True])
def test_damaged_metadata_is_left_out(run, pixels, is_whole_front):
    place = place_of(path := "out/a.png.imgc", Section.SOURCE)
    overwrite(path, *(0, place_of(path, 0)) if is_whole_front else (place + 5,))
    run(f"decode {path} --region 0,0,1,1 -o a.png", status=1)
    assert "metadata" in run(f"repair {path} -o new.imgc", status=1).err
    run("decode new.imgc -o a.png")
    assert np.array_equal(Image.open("a.png"), pixels) and not Image.open("a.png").text
    run("verify new.imgc", status=1)


def test_a_file_cut_short_keeps_the_tiles_before_the_cut(run, pixels):
    data = Path(path := "out/a.png.imgc").read_bytes()
    Path(path).write_bytes(data[: place_of(path, 6) + 40])
    said = run(f"repair {path} -o new.imgc", status=1).err
    assert "region 64,128,64,122; region 128,0,64,250" in said
    run("decode new.imgc -o a.png")
    assert np.array_equal(
        Image.open("a.png"), without(pixels, (64, 128, 64, 122), (128, 0, 64, 250))
    )


def test_a_damaged_volume_keeps_its_header_and_its_other_pages(run):
    Path("a.nii").write_bytes(source := nifti(volume(24, 24, 24)))
    run("encode a.nii")
    overwrite("a.nii.imgc", place_of("a.nii.imgc", 1) + 20)
    assert "pages 8 to 15" in run("repair a.nii.imgc -o b.nii.imgc", status=1).err
    run("decode b.nii.imgc")
    run_bytes = 8 * 24 * 24 * 2
    assert (
        Path("b.nii").read_bytes()
        == source[: -2 * run_bytes] + bytes(run_bytes) + source[-run_bytes:]
    )


@pytest.mark.parametrize(("part", "kept"), [(Section.SOURCE, True), (Section.SEGMENTS, False)])
def test_a_volume_with_a_damaged_section_still_decodes(run, part, kept):
    Path("a.nii").write_bytes(source := nifti(volume(24, 24, 24)))
    run("encode a.nii")
    data = Path("a.nii.imgc").read_bytes()
    section = bytes(Container.from_bytes(data).sections[part])
    overwrite("a.nii.imgc", data.index(bytes([part, len(section)]) + section) + 1 + len(section))
    run("repair a.nii.imgc -o b.nii.imgc", status=1)
    run("decode b.nii.imgc")
    if kept:
        assert Path("b.nii").read_bytes() == source
    else:
        assert np.array_equal(tifffile.imread("b.nii.tif"), imgcomp.decode(data).squeeze())


@pytest.mark.parametrize(("depth", "levels"), [(0.3, 3), (0.97, 3), (0, 1)])
def test_damage_to_an_overview_spares_the_image(run, astronaut, depth, levels):
    with tifffile.TiffWriter("a.tif") as file:
        for level, pixels in enumerate(
            [astronaut[:256, :256], astronaut[300:428, :128], astronaut[-64:, -64:]]
        ):
            file.write(
                pixels,
                compression="zlib",
                tile=(64, 64),
                subfiletype=min(level, 1),
                software="mine",
                metadata=None,
            )
    run("encode a.tif")
    size = len(Container.from_bytes(Path("a.tif.imgc").read_bytes()).sections[Section.TIFF])
    overwrite("a.tif.imgc", place_of("a.tif.imgc", Section.TIFF) + int(depth * size))
    run("repair a.tif.imgc -o b.tif.imgc", status=1)
    run("decode b.tif.imgc")
    with tifffile.TiffFile("b.tif") as file:
        assert (len(file.pages), file.pages[0].software) == (levels, "mine")
        assert np.array_equal(file.pages[0].asarray(), astronaut[:256, :256])


def test_a_damaged_embedded_model_can_be_given_again(run, photo, model):
    Path("a.png.imgc").write_bytes(imgcomp.encode(photo("a.png"), model, embed_model=True))
    whole = imgcomp.decode(Path("a.png.imgc").read_bytes())
    overwrite("a.png.imgc", place_of("a.png.imgc", Section.MODEL) + 50)
    run("repair a.png.imgc -o b.imgc -m m.imgm", status=1)
    with pytest.warns(UserWarning):
        assert np.array_equal(imgcomp.decode(Path("b.imgc").read_bytes()), whole)


@pytest.mark.parametrize("is_cut", [False, True])
def test_damage_to_a_pack_s_member_costs_its_tiles(run, pixels, photo, is_cut):
    photo("in/b.png")
    run("encode in -o set.imgp")
    place = place_of("set.imgp", 11) + 20
    overwrite("set.imgp", place)
    Path("set.imgp").write_bytes(Path("set.imgp").read_bytes()[: place if is_cut else None])
    reports = run("repair set.imgp -o new.imgp --json", status=1).reports
    assert reports["set.imgp/a.png"]["missing"][0]["region"] == [128, 192, 64, 58]
    assert reports["set.imgp/b.png"]["status"] == ("error" if is_cut else "ok")
    with pytest.warns(UserWarning):
        assert np.array_equal(
            imgcomp.open_pack("new.imgp")["a.png"], without(pixels, (128, 192, 64, 58))
        )
    run("verify new.imgp", status=1)
    run("encode in -o new.imgp --resume")
    run("verify new.imgp --source in")


def test_a_file_without_tiles_cannot_be_repaired(run, astronaut):
    Path("a.imgc").write_bytes(imgcomp.encode(astronaut[:60, :60])[:-9])
    assert "nothing can be saved" in run("repair a.imgc -o b.imgc", status=1).err
    assert not Path("b.imgc").exists()
