"""`mode`, `read_many` and `__getitems__`."""

import io
import pickle

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import imgcomp


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def packed(path, contents, **options):
    with imgcomp.create_pack(path, **options) as pack:
        for name, content in contents.items():
            pack.add(name, content)
    return path


@pytest.fixture(scope="module", params=[(20, 28), (100, 70)], ids=["small", "larger"])
def files(request, sample):
    """Each kind twice, since the second of a small kind is read by the first one's header."""
    (height, width), found = request.param, {}
    for top in 100, 200:
        photo = Image.fromarray(sample("astronaut")[top:, 180:][:height, :width])
        clear = photo.copy()
        clear.putalpha(photo.getchannel(0))
        for mode in "1", "L", "LA", "P", "RGB", "RGBA":
            found[f"{top}{mode}.png"] = saved(
                (clear if "A" in mode else photo).convert(mode), "PNG"
            )
        for mode, suffix in ("CMYK", "jpeg"), ("L", "jpeg"), ("CMYK", "tiff"), ("1", "tiff"):
            found[f"{top}{mode}.{suffix}"] = saved(photo.convert(mode), suffix)
        found[f"{top}clear.gif"] = saved(photo.convert("P"), "GIF", transparency=0)
        found[f"{top}keyed.png"] = saved(photo, "PNG", transparency=photo.getpixel((3, 3)))
        found[f"{top}film.gif"] = saved(
            photo, "GIF", save_all=True, append_images=[photo.rotate(9)]
        )
        found[f"{top}pages.tif"] = saved(
            photo, "TIFF", save_all=True, append_images=[photo.rotate(9)]
        )
        for turn in range(2, 9):
            (exif := Image.Exif())[274] = turn
            found[f"{top}turned{turn}.png"] = saved(photo, "PNG", exif=exif)
        found[f"{top}turned.jpg"] = saved(photo, "JPEG", exif=exif)
        found[f"{top}turned.tif"] = saved(photo, "TIFF", exif=exif, compression="tiff_lzw")
    return found


@pytest.fixture(scope="module")
def mixed(files, tmp_path_factory):
    return packed(tmp_path_factory.mktemp("pack") / "set.imgp", files)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_a_mode_gives_what_pillow_does(files, mixed, mode):
    pack = pickle.loads(pickle.dumps(imgcomp.open_pack(mixed, mode=mode)))
    for name, pixels in zip(files, pack.read_many(files), strict=True):
        expected = ImageOps.exif_transpose(Image.open(io.BytesIO(files[name]))).convert(mode)
        assert np.array_equal(pixels, expected), name
        assert pixels.dtype == np.uint8 and pixels.flags.writeable and pixels.flags.c_contiguous


def test_deep_samples_become_eight_bits(tmp_path):
    ramp = np.array([[0, 255, 256, 32768, 65535]], np.uint16)
    tifffile.imwrite(inverted := io.BytesIO(), ramp, photometric="miniswhite")
    contents = {
        "full.png": (saved(Image.fromarray(ramp), "PNG"), [0, 0, 1, 128, 255]),
        "inverted.tif": (inverted.getvalue(), [255, 255, 254, 127, 0]),
        "twelve.pgm": (b"P2 3 1 4095 0 2048 4095\n", [0, 128, 255]),
        "hundred.pgm": (b"P2 3 1 100 0 20 100\n", [0, 51, 255]),
        "floats.npy": (np.array([[-1, np.nan, 7.9, np.inf]], np.float32), [0, 0, 7, 255]),
        "signed.npy": (np.array([[-5, 9, 300]], np.int16), [0, 9, 255]),
        "bool.npy": (np.array([[True, False]]), [255, 0]),
    }
    path = packed(tmp_path / "a.imgp", {name: pair[0] for name, pair in contents.items()})
    found = imgcomp.open_pack(path, mode="L").read_many(contents)
    assert [pixels.tolist() for pixels in found] == [[pair[1]] for pair in contents.values()]


def test_what_has_no_mode_says_so(tmp_path):
    path = packed(tmp_path / "a.imgp", {"bands.npy": np.zeros((9, 9, 6), np.uint8)})
    with pytest.raises(imgcomp.ImageError, match="6 channels to RGB"):
        imgcomp.open_pack(path, mode="RGB")[0]
    with pytest.raises(imgcomp.OptionError, match="L, RGB, RGBA"):
        imgcomp.open_pack(path, mode="CMYK")


@pytest.mark.parametrize(
    "options", [{}, {"quality": 70}, {"max_error": 2}, {"resize": 24}], ids=str
)
@pytest.mark.parametrize("threads", [1, 3])
def test_a_batch_is_its_images(tmp_path, sample, options, threads, monkeypatch):
    monkeypatch.setattr("imgcomp.api.pack._THREADED_BYTES", 0)
    crops = [
        sample(name)[90:, 9 * at :][:28, :30]
        for at in range(20, 24)
        for name in ("camera", "astronaut")
    ]
    files = {f"{at}.png": saved(Image.fromarray(crop), "PNG") for at, crop in enumerate(crops)}
    pack = imgcomp.open_pack(packed(tmp_path / "a.imgp", files, **options), threads=threads)
    wanted = [5, np.int64(0), -1, "3.png", 5, 2, 4]
    for batch in pack.read_many(wanted), pack.__getitems__(iter(wanted)):
        for key, pixels in zip(wanted, batch, strict=True):
            assert np.array_equal(pixels, Image.open(io.BytesIO(pack.image_file(key))))
        assert not np.shares_memory(batch[0], batch[4])
    assert pack.read_many([]) == []
    with pytest.raises(IndexError):
        pack.read_many([0, 8])
    for wrong in "3.png", 3:
        with pytest.raises(imgcomp.OptionError, match="several"):
            pack.read_many(wrong)
