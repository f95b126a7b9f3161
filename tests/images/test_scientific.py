"""DICOM, NIfTI, FITS, MRC and slides come back byte for byte, with their samples coded."""

import gzip
import io
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from jpeg_files import picture
from scientific_files import (
    BIG_ENDIAN,
    BITS,
    BYTES,
    CT,
    INSERTED,
    JPEG,
    JPEG_2000,
    JPEG_LS,
    PLACED,
    dicom,
    encapsulated,
    fits,
    nifti,
    slide,
    specimen,
    volume,
)

import imgcomp
from imgcomp.api.container import Container, Fidelity
from imgcomp.formats import blobs
from imgcomp.images import nifti as nifti_reader
from imgcomp.images import open_image, read_array
from imgcomp.images.source import UncodedFileError

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning")
LIBRARIES = ("pydicom", "nibabel", "astropy", "astropy.io.fits", "mrcfile")


def hide_libraries(monkeypatch):
    for name in LIBRARIES:
        monkeypatch.setitem(sys.modules, name, None)


def assert_pages(found, expected):
    assert found.dtype == expected.dtype
    assert np.array_equal(found.squeeze(), expected.squeeze())


@pytest.mark.parametrize("name", PLACED)
def test_samples_are_pages_and_decoding_needs_no_library(name, monkeypatch):
    source, pages = specimen(name)
    data = imgcomp.encode_file(source)
    hide_libraries(monkeypatch)
    assert imgcomp.decode_file(data) == source
    assert_pages(imgcomp.decode(data), pages)
    assert Container.from_bytes(data).fidelity is Fidelity.BYTES
    assert len(data) < len(source)


@pytest.mark.parametrize("name", INSERTED)
def test_tiles_and_further_arrays_are_coded(name, monkeypatch):
    source, pages = specimen(name)
    data = imgcomp.encode_file(source)
    assert data == imgcomp.encode_file(source, threads=1)
    assert len(data) < 0.9 * len(zlib.compress(source))
    hide_libraries(monkeypatch)
    if pages is not None:
        assert_pages(imgcomp.decode(data), pages)
    assert imgcomp.decode_file(data, threads=2) == source


@pytest.mark.parametrize(
    "name", ["bare sign.dcm", "one bit.dcm", "two.nii", "units.fits", "stack.mrc", "slide.svs"]
)
def test_a_file_too_large_for_memory(name, tmp_path, monkeypatch):
    (path := tmp_path / name).write_bytes(source := specimen(name)[0])
    monkeypatch.setattr(blobs, "IN_MEMORY_BYTES", 1000)
    assert len(data := imgcomp.encode_file(path)) < 0.9 * len(source)
    assert imgcomp.decode_file(data) == source


def test_compressed_frames_are_kept_and_give_pages(monkeypatch):
    frames = [bytes(imagecodecs.jpegls_encode(frame.view("u2") & 4095)) for frame in CT]
    source = encapsulated(CT, frames, JPEG_LS, 2, BitsStored=12)
    data = imgcomp.encode_file(source)
    assert imgcomp.decode_file(data) == source
    assert np.array_equal(*(read_array(specimen(n)[0]) for n in ("cine.dcm", "fragments.dcm")))
    hide_libraries(monkeypatch)
    assert_pages(imgcomp.decode(data), CT)
    with imgcomp.open_array(data) as array:
        assert_pages(array[1, 5:9], CT[1, 5:9])


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (JPEG, imagecodecs.jpeg8_encode),
        (JPEG_LS, imagecodecs.jpegls_encode),
        (JPEG_2000, imagecodecs.jpeg2k_encode),
    ],
)
def test_a_frame_larger_than_its_header_says_is_not_decoded(syntax, encode):
    source = encapsulated(BYTES[:1, :9], [bytes(encode(BYTES[0]))], syntax)
    with pytest.raises(imgcomp.ImageError, match=r"requested size|of the size"):
        read_array(source)


def test_frames_that_start_within_a_byte_or_a_word():
    odd = BITS[:, :7, :9]
    source = dicom(odd, data=np.packbits(odd, bitorder="little").tobytes(), BitsAllocated=1)
    assert_pages(imgcomp.decode(imgcomp.encode_file(source)), odd)
    words = np.append(BYTES, np.uint8(0)).view("<u2").byteswap().tobytes()
    source = dicom(BYTES, BIG_ENDIAN, data=words).replace(b"\0\x10OB", b"\0\x10OW")
    assert_pages(imgcomp.decode(imgcomp.encode_file(source)), BYTES)


def test_many_tiny_pages_are_one_tall_page():
    assert read_array(nifti(volume(2000, 2, 3))).shape == (4000, 3)


def test_a_slide_that_has_lost_data_is_an_error():
    source, _ = specimen("slide.svs")
    start = tifffile.TiffFile(io.BytesIO(source)).pages[0].dataoffsets[3] + 60
    with pytest.raises(imgcomp.ImageError, match="damaged"):
        imgcomp.encode_file(source[:start] + b"\xff\xd9" + source[start + 2 :])


def test_tiles_cost_few_bytes_each():
    """Against nearly the same blocks in five tiles."""
    pixels = picture(384, 384)
    tiled, whole = (len(imgcomp.encode_file(slide(pixels, side))) for side in (32, 192))
    assert tiled - whole < 12 * (144 + 36)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: dicom(CT)[:-9], "cut short"),
        (lambda: dicom(CT).partition(b"\xe0\x7f\x10\0")[0], "holds no image"),
        (lambda: dicom(CT, Rows=0), "no samples"),
        (lambda: dicom(CT, BitsAllocated=12), "12 bits"),
        (lambda: dicom(CT).replace(b"(\0\x10\0US", b"(\0\x10\0XY"), "damaged or irregular"),
        (lambda: nifti(CT)[:-1], "cut short"),
        (lambda: nifti(CT, datatype=999), "damaged or irregular"),
        (lambda: nifti(CT, 2, magic=b"ni2")[:540], "only a header"),
        (lambda: nifti(CT, magic=b"")[:348], "only a header"),
        (lambda: fits(None, table=True), "no uncompressed image"),
        (lambda: fits(CT)[:4000], "cut short"),
        (lambda: specimen("one.nii.gz")[0][:-9], "cut short"),
        (lambda: specimen("one.nii.gz")[0][:-8] + bytes(8), "damaged"),
        (lambda: gzip.compress(nifti(CT) + bytes(1 << 21)), "far more than its header"),
        (lambda: gzip.compress(nifti(CT, dim=[3, 9999, 9999, 99, 1, 1, 1, 1])), "far more"),
    ],
)
def test_a_file_without_usable_samples_is_kept(make, reason):
    with pytest.raises(UncodedFileError, match=reason):
        open_image(source := make())
    assert imgcomp.decode_file(imgcomp.encode_file(source)) == source


@pytest.mark.parametrize("name", ["explicit.dcm", "one.nii", "cube.fits", "stack.mrc"])
def test_without_the_extra_a_file_is_kept(name, monkeypatch):
    source, _ = specimen(name)
    hide_libraries(monkeypatch)
    with pytest.raises(UncodedFileError, match=r"imgcomp\[science\]"):
        open_image(source)
    assert imgcomp.decode_file(imgcomp.encode_file(source)) == source


def test_only_the_library_of_the_format_is_imported(tmp_path):
    (tmp_path / "a").write_bytes(specimen("stack.mrc")[0])
    script = (
        "import sys, pathlib, imgcomp.images as images; images.open_image(pathlib.Path('a')); "
        f"print([name for name in {LIBRARIES} if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"['mrcfile']\n"


def test_gzip_comes_back_with_its_contents_and_header():
    source, pages = specimen("one.nii.gz")
    back = imgcomp.decode_file(data := imgcomp.encode_file(source))
    assert Container.from_bytes(data).fidelity is Fidelity.SAMPLES and len(data) < len(source)
    assert (back[:10], gzip.decompress(back)) == (source[:10], gzip.decompress(source))
    assert imgcomp.decode_file(data, format="nii") == gzip.decompress(source)
    assert_pages(imgcomp.decode(data), pages)
    plain = imgcomp.encode_file(nifti(CT))
    assert gzip.decompress(imgcomp.decode_file(plain, format="nii.gz")) == nifti(CT)


def test_gzip_keeps_its_bytes_if_asked_or_irregular():
    whole, contents = specimen("one.nii.gz")[0], nifti(CT)
    members = gzip.compress(contents[:999]) + gzip.compress(contents[999:])
    for source, identical in (whole, True), (members, False), (whole + b"more", False):
        data = imgcomp.encode_file(source, identical=identical)
        assert Container.from_bytes(data).fidelity is Fidelity.BYTES
        assert imgcomp.decode_file(data) == source
        assert_pages(imgcomp.decode(data), CT)


def test_a_gzip_bomb_is_not_unpacked(monkeypatch):
    monkeypatch.setattr(nifti_reader, "_ALWAYS_UNPACKED_BYTES", 1 << 16)
    with pytest.raises(UncodedFileError, match="would unpack"):
        open_image(gzip.compress(nifti(np.zeros((9, 200, 200), "u1"))))


@pytest.mark.parametrize("name", ["one.nii", "one.nii.gz", "unsigned.fits", "big-endian.map"])
def test_a_bound_changes_only_the_samples(name):
    source, pages = specimen(name)
    data = imgcomp.encode_file(source, max_error=150 if "unsigned" in name else 20)
    container, back = Container.from_bytes(data), imgcomp.decode_file(data)
    assert container.fidelity is Fidelity.LOSSY
    assert (
        0 < np.abs(read_array(back).squeeze() - pages.astype(float)).max() <= container.error_bound
    )
    if name.endswith(".gz"):
        source, back = gzip.decompress(source), gzip.decompress(back)
    assert len(back) == len(source) and back[:352] == source[:352]


def test_a_blank_value_stays_where_it_is():
    pixels = volume(60, 70)
    pixels[pixels < -200] = -201
    back = read_array(
        imgcomp.decode_file(imgcomp.encode_file(fits(pixels, BLANK=-201), max_error=30))
    )
    assert np.array_equal(back == -201, pixels == -201) and (back != pixels).any()


@pytest.mark.parametrize(
    "make",
    [
        lambda: dicom(CT),
        lambda: specimen("slide.svs")[0],
        lambda: nifti(CT, scl_slope=2.5),
        lambda: nifti(CT, intent_code=1002),
        lambda: fits(CT, checksum=True),
    ],
)
@pytest.mark.parametrize("loss", [{"max_error": 20}, {"quality": 20}])
def test_what_loss_would_falsify_stays_exact(make, loss):
    assert imgcomp.decode_file(imgcomp.encode_file(source := make(), **loss)) == source


@pytest.mark.parametrize("name", [*PLACED, "one.nii.gz", "cine.dcm", "slide.svs"])
def test_stripping_is_refused(name, monkeypatch):
    source, _ = specimen(name)
    for options in {}, {"max_error": 20}:
        with pytest.raises(imgcomp.OutputError, match="cannot remove"):
            imgcomp.encode_file(source, strip=True, **options)
    hide_libraries(monkeypatch)
    with pytest.raises(imgcomp.OutputError, match="cannot remove"):
        imgcomp.encode_file(source, strip=True)
