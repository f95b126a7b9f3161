"""`encode --resize` and `decode --keep-names`."""

import io
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps
from scientific_files import dicom, nifti, volume
from tiff_files import cog, ome_pyramid

import imgcomp
import imgcomp.pillow
from imgcomp.images.resizing import size_within

LANCZOS, NEAREST = Image.Resampling.LANCZOS, Image.Resampling.NEAREST


def labels(height=96, width=128, dtype=np.uint8, step=9):
    rows, columns = np.ogrid[:height, :width]
    return ((rows // 17 + columns // 23 * 3) % 7 * step).astype(dtype)


def round_trip(run, flags="--resize 40"):
    reports = run(f"encode in -o set.imgp --json {flags}").reports
    run("verify set.imgp --source in" + " --strip" * ("--strip" in flags))
    run("decode set.imgp -o out")
    return {name.removeprefix("in/"): report for name, report in reports.items()}


@pytest.mark.parametrize(
    ("sides", "longest", "expected"),
    [((96, 128), 40, (30, 40)), ((500, 375), 256, (256, 192)), ((1, 999), 10, (1, 10))],
)
def test_the_longer_side_sets_the_size(sides, longest, expected):
    assert size_within(*sides, longest) == expected
    assert size_within(*sides, 1000) == sides


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp", "a.avif", "a.tif", "a.bmp", "a.ppm"])
def test_pictures_shrink_as_by_pillow(run, photo, psnr, name):
    photo(f"in/{name}")
    report = round_trip(run, "--resize 20 -q 100")[name]
    assert (report["width"], report["height"], report["resized_from"]) == (20, 15, [128, 96])
    assert report["fidelity"] == "lossy"
    (decoded,) = Path("out").iterdir()
    assert decoded.name == name + ".png" * name.endswith((".jpg", ".webp", ".avif"))
    expected = np.asarray(Image.open(f"in/{name}").resize((20, 15), LANCZOS))
    assert psnr(expected, np.asarray(Image.open(decoded))) > 35


def test_alone_it_means_the_default_quality_and_never_enlarges(astronaut):
    small = astronaut[:64, :48]
    assert imgcomp.encode(small, resize=64) == imgcomp.encode(small, quality=70)
    assert imgcomp.encode(small, resize=32) == imgcomp.encode(small, resize=32, quality=70)
    exact = imgcomp.decode(imgcomp.encode(small, resize=32, lossless=True))
    assert np.array_equal(exact, Image.fromarray(small).resize((24, 32), LANCZOS))


def test_masks_take_the_nearest_label_and_stay_exact(run):
    Path("in").mkdir()
    paletted = Image.fromarray(labels(step=1))
    paletted.putpalette(bytes(range(0, 210, 10)))
    masks = {"grey.png": Image.fromarray(labels()), "one-bit.tif": Image.fromarray(labels() > 20)}
    masks |= {f"palette.{suffix}": paletted for suffix in ("png", "gif", "bmp", "tif")}
    masks |= {"deep.png": Image.fromarray(labels(dtype=np.uint16, step=999))}
    masks |= {"colours.png": paletted.convert("RGB")}
    for name, mask in masks.items():
        mask.save(f"in/{name}")
    np.save("in/array.npy", labels(dtype=np.int64))
    reports = round_trip(run, "--resize 41")
    assert {report["fidelity"] for report in reports.values()} == {"lossy"}
    for name in masks:
        source, decoded = Image.open(f"in/{name}"), Image.open(f"out/{name}")
        assert decoded.mode == source.mode
        assert np.array_equal(decoded, source.resize((41, 31), NEAREST)), name
        assert (decoded.getpalette() or [])[:21] == (source.getpalette() or [])[:21]
    assert np.array_equal(np.load("out/array.npy"), Image.open("out/grey.png"))


def test_a_channel_of_labels_and_no_data_are_not_blended(astronaut):
    bands = np.dstack([astronaut[:96, :128], astronaut[:96, :128, 0], labels()])
    decoded = imgcomp.decode(imgcomp.encode(bands, resize=41))
    assert np.array_equal(decoded[..., 4], Image.fromarray(labels()).resize((41, 31), NEAREST))
    holed = np.where(labels() > 30, 0, np.maximum(astronaut[:96, :128, 0], 1)).astype(np.uint8)
    decoded = imgcomp.decode(imgcomp.encode(holed, resize=41, nodata=0))
    assert np.array_equal(decoded == 0, np.asarray(Image.fromarray(holed).resize((41, 31), 0)) == 0)


def test_bands_of_a_large_page_join_without_a_seam(astronaut, monkeypatch):
    whole = imgcomp.encode(astronaut[:500], resize=30, lossless=True)
    monkeypatch.setattr("imgcomp.formats.page._BAND_BYTES", 10_000)
    assert imgcomp.encode(astronaut[:500], resize=30, lossless=True) == whole


@pytest.mark.parametrize("flags", ["", "--strip"])
def test_orientation_and_printed_size_stay(run, photo, flags):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 6, "A Photographer"
    exif.get_ifd(ExifTags.IFD.Exif).update({40962: 128, 40963: 96, 37500: b"offsets" * 99})
    for name in "a.jpg", "b.png":
        photo(f"in/{name}", exif=exif, dpi=(320, 320))
    photo("in/c.tif", dpi=(320, 320))
    photo("in/d.bmp", dpi=(320, 320))
    round_trip(run, f"--resize 40 {flags}")
    for path in Path("out").iterdir():
        assert Image.open(path).info["dpi"] == pytest.approx((100, 100), abs=0.05)
    for name in "a.jpg.png", "b.png":
        image = Image.open(f"out/{name}")
        assert ImageOps.exif_transpose(image).size == (30, 40)
        if not flags:
            assert image.getexif().get_ifd(ExifTags.IFD.Exif) == {40962: 40, 40963: 30}
            assert image.getexif()[ExifTags.Base.Artist] == "A Photographer"


@pytest.mark.parametrize("is_point", [False, True])
@pytest.mark.parametrize("has_matrix", [False, True])
def test_a_geotiffs_corners_stay_on_the_map(run, astronaut, is_point, has_matrix):
    def corners(path):
        with tifffile.TiffFile(path) as file:
            tags, (height, width, _) = file.pages[0].tags, file.pages[0].shape
            edges = np.array([[0, 0], [width, 0], [width, height]]) - 0.5 * is_point
            if has_matrix:
                matrix = np.reshape(tags[34264].value, (4, 4))
                return edges @ matrix[:2, :2].T + matrix[:2, 3]
            tie, scale = tags[33922].value, tags[33550].value
            return (edges - tie[:2]) * (scale[0], -scale[1]) + tie[3:5]

    places = [(33550, "d", 3, (30, 20, 0)), (33922, "d", 6, (5, 7, 0, 4e5, 5e6, 0))]
    if has_matrix:
        places = [(34264, "d", 16, (30, 4, 0, 4e5, 3, -20, 0, 5e6, *[0] * 7, 1))]
    keys = 34735, "H", 8, (1, 1, 0, 1, 1025, 0, 1, 1 + is_point)
    Path("in").mkdir()
    tifffile.imwrite(
        "in/a.tif", astronaut[:95, :128], compression="zlib", extratags=[*places, keys]
    )
    round_trip(run)
    assert tifffile.imread("out/a.tif").shape == (30, 40, 3)
    assert corners("out/a.tif") == pytest.approx(corners("in/a.tif"), abs=1e-6)


def test_what_cannot_be_resized_stays_exact_with_a_reason(run, photo, astronaut):
    photo("in/placed.png")
    Path("in/placed.pgw").write_text("1\n0\n0\n-1\n0\n0\n")
    photo("in/labelled.jpg")
    Path("in/labelled.xml").write_text("<box/>")
    photo("in/listed.png")
    photo("in/film.gif", save_all=True, append_images=[Image.new("RGB", (128, 96))])
    Image.fromarray(astronaut[:96, :128, 0].astype(np.uint16) * 99).save("in/deep.png")
    np.save("in/tokens.npy", astronaut[:200, :4, 0])
    Path("in/scan.dcm").write_bytes(dicom(volume(1, 50, 60)))
    Path("in/brain.nii").write_bytes(nifti(volume(2, 50, 60, dtype="u1", top=200)))
    Path("in/cells.ome.tif").write_bytes(ome_pyramid())
    reports = round_trip(run, "--resize 40 --lossless-for listed.*")
    images = {name: report for name, report in reports.items() if report["width"]}
    assert len(images) == 9
    for report in images.values():
        assert report["fidelity"] != "lossy"
        assert report["reason"].startswith("it was not resized: ")
    told = run("encode in -o again.imgp --resize 40").err
    assert "Resized 1 image" in told
    assert "8 could not be resized" in told


def test_trailers_and_overviews_are_left_behind(run, photo):
    photo("in/phone.jpg")
    with Path("in/phone.jpg").open("ab") as file:
        file.write(b"a film" * 99)
    Path("in/map.tif").write_bytes(cog())
    Image.open("in/phone.jpg").convert("CMYK").save("in/print.jpg", comment="inks")
    reports = round_trip(run)
    assert {report["width"] for report in reports.values()} == {40}
    assert "594 bytes of other data" in reports["phone.jpg"]["reason"]
    assert tifffile.imread("out/map.tif").shape == (31, 40, 3)
    expected = Image.open("in/print.jpg").resize((40, 30), LANCZOS)
    assert np.abs(np.subtract(Image.open("out/print.jpg.tif"), expected, dtype=int)).mean() < 4


def test_resuming_and_verifying_know_the_size(run, photo):
    photo("in/a.png")
    run("encode in -o out --resize 40")
    assert (
        run("encode in -o out --resize 40 --resume --json").reports["in/a.png"]["status"]
        == "skipped"
    )
    assert "128x96" in run("info out/a.png.imgc").out.decode()
    run("encode in -o out --resize 20 --resume --force")
    assert imgcomp.decode(Path("out/a.png.imgc").read_bytes()).shape == (15, 20, 3)
    photo("in/a.png", 1)
    run("verify out --source in", status=1)


def test_an_exact_pack_is_resized_into_another(run, photo):
    photo("in/a.jpg")
    Image.fromarray(labels()).save("in/mask.png")
    run("encode in -o whole.imgp")
    run("encode whole.imgp -o small.imgp --resize 40")
    run("verify small.imgp --source in")
    assert [pixels.shape[:2] for pixels in imgcomp.open_pack("small.imgp")] == [(30, 40)] * 2


def test_the_library_and_pillow_resize_too(astronaut):
    with imgcomp.create_pack("set.imgp", resize=40) as pack:
        pack.add("a.png", astronaut[:96, :128])
    assert imgcomp.open_pack("set.imgp")[0].shape == (30, 40, 3)
    Image.fromarray(astronaut[:96, :128]).save(
        file := io.BytesIO(), "IMGC", resize=40, dpi=(96, 96)
    )
    assert Image.open(file).size == (40, 30)
    assert Image.open(file).info["dpi"] == pytest.approx((30, 30), abs=0.05)
    with pytest.warns(UserWarning, match="not resized"):
        imgcomp.encode(astronaut[:96, :128] / np.float32(7), resize=40)


@pytest.mark.parametrize("flags", ["--resize 0", "--resize 40 --identical --lossless"])
def test_senseless_flags_are_refused(run, photo, flags):
    photo("a.png")
    run(f"encode a.png {flags}", status=2)


@pytest.mark.parametrize("name", ["a.jpg", "a.JPEG", "a.webp", "a.avif"])
def test_lossy_files_can_keep_their_names(run, photo, psnr, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 6, "A Photographer"
    photo(f"in/{name}", quality=98, exif=exif)
    assert run("encode in -o set.imgp -q 40 --json").reports[f"in/{name}"]["fidelity"] == "lossy"
    assert "1 lossy; 0 renamed" in run("decode set.imgp -o out --keep-names").err
    source, decoded = Image.open(f"in/{name}"), Image.open(f"out/{name}")
    assert (decoded.format, dict(decoded.getexif())) == (source.format, dict(source.getexif()))
    coded = psnr(np.asarray(source), imgcomp.open_pack("set.imgp")[0])
    assert psnr(np.asarray(source), np.asarray(decoded)) > coded - 0.5


def test_keeping_names_changes_no_exact_file(run, photo, tree):
    photo("in/a.jpg")
    run("encode in -o set.imgp")
    run("decode set.imgp -o out --keep-names")
    assert tree("out") == tree("in")
    run("decode set.imgp -o other --keep-names --format png", status=2)
