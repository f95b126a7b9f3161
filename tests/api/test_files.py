"""What comes back exactly, and when loss is allowed."""

import io
from pathlib import Path

import numpy as np
import pytest
import tifffile
from images.image_files import npy_file, pillow_file, tiff_file
from PIL import Image

import imgcomp
from imgcomp.api.container import Container


@pytest.fixture
def pixels(sample):
    return sample("astronaut")[40:136, 160:288]


def fidelity(data):
    return Container.from_bytes(data).fidelity


@pytest.mark.parametrize(
    "options", [{}, {"effort": 1}, {"max_error": 0}, {"peak": 9}, {"embed_model": True}], ids=str
)
def test_an_array_is_exact_unless_loss_is_asked_for(pixels, options):
    assert np.array_equal(imgcomp.decode(imgcomp.encode(pixels, **options)), pixels)


def test_each_way_of_asking_for_loss_means_quality_70(pixels, trained):
    assert imgcomp.encode(pixels, tune="psnr") == imgcomp.encode(pixels, quality=70)
    model = trained("pca")
    assert imgcomp.encode(pixels, model) == imgcomp.encode(pixels, model, quality=70)
    assert fidelity(imgcomp.encode(pixels, model)) == "lossy"
    assert fidelity(imgcomp.encode(pixels, method="pca")) == "lossy"
    assert fidelity(imgcomp.encode(pixels, model, lossless=True, effort=2)) == "samples"
    assert fidelity(imgcomp.encode(pixels.astype(np.uint16), model)) == "samples"


@pytest.mark.parametrize("format", ["JPEG", "BMP", "PPM", "TIFF", "WEBP", "AVIF", "npy"])
def test_lossy_and_uncompressed_formats_come_back_byte_for_byte(pixels, format):
    source = npy_file(pixels) if format == "npy" else pillow_file(pixels, format)
    data = imgcomp.encode_file(source)
    assert imgcomp.decode_file(data) == source and fidelity(data) == "bytes"
    expected = pixels if format == "npy" else Image.open(io.BytesIO(source))
    assert np.array_equal(imgcomp.decode(data), expected)
    assert len(data) < (len(source) + 20 if format in ("WEBP", "AVIF") else len(source))


def test_a_png_keeps_its_samples_or_on_request_its_bytes(pixels):
    source = pillow_file(pixels, "PNG")
    data = imgcomp.encode_file(source)
    assert fidelity(data) == "samples" and len(data) < 0.9 * len(source)
    assert np.array_equal(Image.open(io.BytesIO(imgcomp.decode_file(data))), pixels)
    assert np.array_equal(
        tifffile.imread(io.BytesIO(imgcomp.decode_file(data, format="tif"))), pixels
    )
    assert imgcomp.decode_file(imgcomp.encode_file(source, identical=True)) == source


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_name_that_hides_the_format_keeps_the_bytes(pixels, tmp_path, format):
    (tmp_path / "0.1.0").write_bytes(source := pillow_file(pixels, format, quality=99))
    assert imgcomp.decode_file(imgcomp.encode_file(tmp_path / "0.1.0", quality=30)) == source


@pytest.mark.parametrize("neighbour", ["a.jgw", "A.JSON", "a.jpg.aux.xml", "b.txt", "a.png"])
def test_a_jpeg_is_not_parted_from_its_sidecar(pixels, tmp_path, neighbour):
    (tmp_path / "a.jpg").write_bytes(pillow_file(pixels, "JPEG", quality=99))
    (tmp_path / neighbour).touch()
    expected = "lossy" if neighbour in ("b.txt", "a.png") else "bytes"
    assert fidelity(imgcomp.encode_file(tmp_path / "a.jpg", quality=50)) == expected


@pytest.mark.parametrize("declared", ["tag", "sidecar", "option", "twice"])
def test_no_data_is_kept_wherever_it_is_declared(pixels, tmp_path, declared):
    pixels = pixels.copy()
    pixels[:30, :50] = 0
    tags = [(42113, "s", 0, "0" if declared == "tag" else "7")] * (declared in ("tag", "twice"))
    (path := tmp_path / "a.tif").write_bytes(tiff_file(pixels, extratags=tags))
    if declared in ("sidecar", "twice"):
        Path(f"{path}.aux.xml").write_text("<NoDataValue>0.00000E+00</NoDataValue>")
    data = imgcomp.encode_file(path, quality=40, nodata=0 if declared == "option" else None)
    assert np.array_equal(imgcomp.decode(data) == 0, pixels == 0)
    assert fidelity(data) == ("bytes" if declared == "twice" else "lossy")


@pytest.mark.parametrize(
    "target", [{"quality": 70}, {"psnr": 30}, {"max_error": 4}, {"bpp": 2}], ids=str
)
@pytest.mark.parametrize("axis", [0, 2])
def test_labels_among_tones_stay_exact(pixels, target, axis):
    labels = pixels[::8, ::16, 0].repeat(8, 0).repeat(16, 1)
    stack = np.stack([pixels[..., 0], labels, pixels[..., 1]], axis)
    source = tiff_file(stack, photometric="rgb" if axis else "minisblack")
    decoded = imgcomp.decode(imgcomp.encode_file(source, **target)).reshape(stack.shape)
    is_exact = [np.array_equal(decoded.take(at, axis), stack.take(at, axis)) for at in range(3)]
    assert is_exact == [False, True, False]


@pytest.mark.parametrize("sidecar", ["a.tif.aux.xml", "a.tif.AUX.XML"])
def test_classes_that_a_sidecar_declares_stay_exact(pixels, tmp_path, sidecar):
    (path := tmp_path / "a.tif").write_bytes(tiff_file(pixels))
    assert fidelity(imgcomp.encode_file(path, quality=40)) == "lossy"
    (tmp_path / sidecar).write_text("<CategoryNames><Category>Water</Category></CategoryNames>")
    assert fidelity(imgcomp.encode_file(path, quality=40)) == "bytes"


def test_premultiplied_colours_never_exceed_their_alpha(pixels):
    source = tiff_file(np.dstack([pixels, pixels.max(axis=2)]), extrasamples=["assocalpha"])
    decoded = imgcomp.decode(imgcomp.encode_file(source, quality=70))
    assert (decoded[..., :3] <= decoded[..., 3:]).all()


def test_a_path_finds_its_model(pixels, trained, tmp_path):
    model = trained("pca")
    data = imgcomp.encode_file(pillow_file(pixels, "PNG"), model)
    (tmp_path / "a.imgc").write_bytes(data)
    with pytest.raises(imgcomp.MissingModelError):
        imgcomp.decode_file(tmp_path / "a.imgc")
    model.save(tmp_path / f"{model.id}.imgm")
    assert imgcomp.decode_file(tmp_path / "a.imgc") == imgcomp.decode_file(data, model)


@pytest.mark.parametrize("bad", [b"", b"text", "missing.png", ".", "a\0b", 3, None])
def test_bad_files_get_our_errors(bad):
    for call in imgcomp.encode_file, imgcomp.decode_file:
        with pytest.raises(imgcomp.Error):
            call(bad)


@pytest.mark.parametrize(
    "options",
    [{"max_pixels": 9}, {"quality": 200}, {"psnr": 3, "bpp": 1}, {"epochs": 1}, {"threads": 0}],
    ids=str,
)
def test_errors_name_keywords_and_not_flags(pixels, options):
    with pytest.raises(imgcomp.Error, match=f"`{next(iter(options))}`") as caught:
        imgcomp.encode(pixels, **options)
    assert "--" not in str(caught.value)
