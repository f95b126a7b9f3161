import io
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scientific_files import nifti, series, volume

import imgcomp

pytestmark = pytest.mark.usefixtures("small_tiles")
REGION, CUT = "--region 30,60,50,9", np.s_[30:80, 60:69]


def pixels_of(path):
    return np.load(path) if path.endswith(".npy") else np.asarray(Image.open(path))


@pytest.mark.parametrize(
    ("name", "output"),
    [(f"a.{end}", f"a.{end}") for end in ("png", "tif", "bmp", "ppm")] + [("a.jpg", "a.jpg.png")],
)
def test_a_region_comes_in_its_source_s_format_if_that_is_exact(run, photo, name, output):
    photo(f"in/{name}")
    Path("in/notes.txt").write_text("about the whole")
    run("encode in -o set.imgp")
    (report,) = run(f"decode set.imgp {REGION} -o out --json").reports.values()
    assert (report["height"], report["width"], report["fidelity"]) == (50, 9, "samples")
    assert [path.name for path in Path("out").iterdir()] == [output]
    assert np.array_equal(pixels_of(f"out/{output}"), pixels_of(f"in/{name}")[CUT])


def test_a_lossy_region_is_that_of_the_whole(run, photo):
    photo("a.png")
    run("encode a.png -q 40")
    run(f"decode a.png.imgc {REGION} -o part.npy")
    whole = imgcomp.decode(Path("a.png.imgc").read_bytes())
    assert np.array_equal(np.load("part.npy"), whole[CUT])
    file = imgcomp.decode_file("a.png.imgc", region=(30, 60, 50, 9))
    assert np.array_equal(Image.open(io.BytesIO(file)), whole[CUT])


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {"compression": "zlib"}])
def test_a_page_of_a_stack_does_not_claim_to_be_the_stack(run, options):
    stack = volume(20, 24, 30, dtype="u2")
    tifffile.imwrite("a.tif", stack, **options)
    run("encode a.tif")
    run("decode a.tif.imgc --page 11 -o page.tif")
    run("decode a.tif.imgc --region 1,2,3,5 -o part.tif")
    assert np.array_equal(tifffile.imread("page.tif"), stack[11])
    assert np.array_equal(tifffile.imread("part.tif"), stack[:, 1:4, 2:7])
    assert "it has 20 pages" in run("decode a.tif.imgc --page 20 -o b.tif", status=1).err


def test_a_page_of_a_volume_or_of_a_ragged_file(run):
    pages = volume(9, 11, dtype="u2"), volume(20, 7, dtype="u1")
    Path("a.tif").write_bytes(series(*pages))
    Path("a.nii").write_bytes(nifti(volume(12, 16, 18)))
    run("encode a.tif a.nii -o in")
    run("decode in --page 1 -o out")
    assert np.array_equal(tifffile.imread("out/a.tif"), pages[1])
    whole = imgcomp.decode(Path("in/a.nii.imgc").read_bytes())
    assert np.array_equal(np.load("out/a.nii.npy"), whole[1].squeeze())


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_map_s_region_keeps_its_place(run, astronaut, compression):
    matrix = np.array([[2, 1, 0, 500], [0, -2, 0, 900], [0, 0, 0, 0], [0, 0, 0, 1.0]])
    tags = [(33922, "d", 6, (0, 0, 0, 500, 900, 0)), (34264, "d", 16, matrix.ravel().tolist())]
    tifffile.imwrite("a.tif", astronaut[:99, :99], extratags=tags, compression=compression)
    run("encode a.tif")
    run(f"decode a.tif.imgc {REGION} -o part.tif")
    with tifffile.TiffFile("part.tif") as file:
        assert file.pages[0].tags[33922].value == (-60, -30, 0, 500, 900, 0)
        assert file.pages[0].tags[34264].value[3:8:4] == (650, 840)


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("--region 90,0,7,1 -o b.png", 1, "96 pixels high"),
        ("--region 1,2,3 -o b.png", 2, "four whole numbers"),
        ("--region 0,0,0,x -o b.png", 2, "four whole numbers"),
        ("--page -1 -o b.png", 2, "--page"),
        ("--page 0", 2, "need -o"),
        ("--region 0,0,90,90 --max-pixels 5000 -o b.png", 1, "--max-pixels"),
    ],
)
def test_a_wrong_excerpt_is_refused(run, photo, words, status, cause):
    photo("a.png")
    run("encode a.png")
    assert cause in run(f"decode a.png.imgc {words}", status=status).err
    assert not Path("b.png").exists()
