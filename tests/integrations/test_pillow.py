import io
import pickle
import re
import shutil
import zipfile
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, ImageSequence

import imgcomp
import imgcomp.pillow
from imgcomp.cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pixels(sample):
    return sample("astronaut")[60:124, 180:260]


@pytest.fixture
def photo(pixels):
    return Image.fromarray(pixels)


def command(words):
    with pytest.raises(SystemExit) as leaving:
        main(words.split())
    assert leaving.value.code == 0


def same(first, second):
    first, second = np.asarray(first), np.asarray(second)
    return first.dtype == second.dtype and np.array_equal(first, second)


def test_the_examples_run():
    shutil.copytree(ROOT / "sample_images", "sample_images")
    page = (ROOT / "docs/integrations.md").read_text("utf-8")
    for example in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(example, {})
    assert all(Path(name).exists() for name in ("cat.imgc", "stack.imgc", "stack.zarr"))


def test_saving_gives_what_encode_gives(photo, pixels):
    photo.save("a.imgc", quality=40)
    data = imgcomp.encode(pixels, quality=40)
    assert Path("a.imgc").read_bytes() == data
    with Image.open("a.imgc") as image:
        assert same(image, imgcomp.decode(data))
        assert same(pickle.loads(pickle.dumps(image)), image)
        image.putpixel((0, 0), (1, 2, 3))
        assert image.getpixel((0, 0)) == (1, 2, 3)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I", "I;16"])
def test_modes_come_back(photo, mode):
    image = photo.convert("L" if mode[0] == "I" else "RGB").convert(mode)
    image.save("a.imgc", lossless=True)
    with Image.open("a.imgc") as back:
        assert back.mode == mode
        assert same(back, image)
        assert same(back.convert("RGB"), image.convert("RGB"))
    command("decode a.imgc -o b.tif")
    assert same(Image.open("b.tif").convert("RGB"), image.convert("RGB"))


@pytest.mark.parametrize(
    ("mode", "key"), [("P", 3), ("P", b"\x80\0\x40"), ("L", 130), ("1", 255), ("RGB", None)]
)
def test_palettes_and_keys_stay_exact(photo, mode, key):
    if mode == "1":
        pytest.importorskip("PIL", "12.1", "an older Pillow misreads a 1-bit PNG's key")
    image = photo.convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save("a.png", transparency=image.getpixel((0, 0)) if key is None else key)
    command("encode a.png")
    with Image.open("a.png") as source:
        source.save("b.imgc", quality=20)
        command("decode b.imgc")
        for name in "a.png.imgc", "b.imgc", "b.png":
            with Image.open(name) as back:
                assert same(back, source)
                assert same(back.convert("RGBA"), source.convert("RGBA"))
        if mode == "P":
            assert same(iio.imread("b.imgc"), source.convert("RGBA"))
            assert same(iio.imread("b.imgc", mode="P"), Image.open("a.png"))
            assert iio.improps("b.imgc").shape == (64, 80, 4)


def test_saving_is_exact_unless_loss_is_asked_for(photo, pixels):
    photo.save("a.imgc", effort=1)
    iio.imwrite("b.imgc", pixels)
    photo.save("c.imgc", tune="psnr")
    assert same(iio.imread("a.imgc"), pixels) and same(iio.imread("b.imgc"), pixels)
    assert not same(iio.imread("c.imgc"), pixels)


@pytest.mark.parametrize("options", [{"quality": 10}, {"bpp": 3}, {"method": "pca"}], ids=str)
def test_labels_stay_exact_even_with_loss(pixels, options):
    mask = pixels[::16, ::16, 0].repeat(16, 0).repeat(16, 1)[: len(pixels), : pixels.shape[1]]
    Image.fromarray(mask).save("a.imgc", **options)
    assert same(iio.imread("a.imgc"), mask)
    iio.imwrite("b.imgc", [pixels[..., 1], mask], quality=10)
    tones, labels = iio.imread("b.imgc")[..., 0]
    assert same(labels, mask) and not same(tones, pixels[..., 1])


@pytest.mark.parametrize(
    "options",
    [
        {"optimize": True, "progressive": True, "compress_level": 9, "method": 6},
        {"lossless": True, "quality": 100},
        *({"quality": quality} for quality in ("keep", "web_high", -1)),
    ],
)
def test_options_of_other_formats_are_ignored(photo, pixels, options):
    photo.save("a.imgc", **options)
    assert same(iio.imread("a.imgc"), pixels)


def test_every_page_of_a_stored_file_is_reached(pixels):
    pages = [pixels[..., 0], pixels[:20, :30], pixels[:9, :7, 1].astype(np.uint16)]
    with tifffile.TiffWriter("a.tif") as file:
        for page in pages:
            file.write(page)
    Path("a.imgc").write_bytes(imgcomp.encode_file("a.tif"))
    image = Image.open("a.imgc")
    for index, page in enumerate(pages):
        image.seek(index)
        assert same(image, page) and same(iio.imread("a.imgc", index=index), page)
    with pytest.raises(imgcomp.ImageError, match="index"):
        iio.imread("a.imgc")


def test_metadata_is_kept_or_stripped(photo):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "maker"})
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    photo.save("a.jpg", exif=exif, icc_profile=profile, dpi=(300, 300), quality=30)
    command("encode a.jpg --lossless")  # and so stored
    Image.open("a.jpg").save("b.imgc")
    assert same(Image.open("a.jpg.imgc"), Image.open("a.jpg"))
    for name in "a.jpg.imgc", "b.imgc":
        with Image.open(name) as image:
            assert image.info["icc_profile"] == profile
            assert image.info["dpi"] == pytest.approx((300, 300), abs=0.02)
            assert dict(image.getexif()) == dict(exif)
            assert same(ImageOps.exif_transpose(image), iio.imread(name, rotate=True))
            assert iio.imread(name, rotate=True).shape == (80, 64, 3)
        assert iio.immeta(name)["Orientation"] == 6
    Image.open("a.jpg").save("c.imgc", strip=True)
    assert dict(Image.open("c.imgc").getexif()) == {0x0112: 6}


def test_pages_in_any_order(random):
    stack = random.integers(0, 60000, (4, 20, 30), np.uint16)
    first, *others = map(Image.fromarray, stack)
    first.save("a.imgc", save_all=True, append_images=others)
    tifffile.imwrite("b.tif", stack, photometric="minisblack")
    command("encode b.tif")
    with Image.open("a.imgc") as image:
        image.save("c.imgc", save_all=True)
    for name in "a.imgc", "b.tif.imgc", "c.imgc":
        with Image.open(name) as image:
            for index in 2, 0, 3, 1:
                image.seek(index)
                assert same(image, stack[index])
            with pytest.raises(EOFError):
                image.seek(4)
        assert same(iio.imread(name), stack[..., None])
    with pytest.raises(imgcomp.ImageError, match="differ"):
        first.save("d.imgc", append_images=[first.resize((5, 5))])


def test_a_stored_animation_plays(photo):
    photo.save("a.gif", save_all=True, append_images=[photo.rotate(9), photo.rotate(50)])
    command("encode a.gif")
    ours, theirs = (
        [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(Image.open(name))]
        for name in ("a.gif.imgc", "a.gif")
    )
    assert len(ours) == 3
    assert same(ours, theirs)
    assert same(iio.imread("a.gif.imgc")[..., :3], theirs)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((9, 8, 3), "u2"), ((9, 8, 7), "u1"), ((2, 9, 8, 2), "i2"), ((1, 9, 8, 3), "u2")],
)
def test_what_pillow_would_cut_is_refused_and_imageio_reads_it(shape, dtype, random):
    array = random.integers(0, 1 << 16, shape).astype(dtype)
    data = iio.imwrite("<bytes>", array, extension=".imgc", lossless=True)
    Path("unnamed").write_bytes(data)
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.imgc", data)
    for source in data, io.BytesIO(data), "unnamed", "a.zip/a.imgc":
        assert same(iio.imread(source), array)
    assert (iio.improps(data).shape, iio.improps(data).dtype) == (shape, dtype)
    with pytest.raises(OSError, match="no mode"):
        Image.open("unnamed")


def test_imageio_still_serves_other_formats(pixels):
    data = iio.imwrite("<bytes>", pixels, extension=".png")
    Path("unnamed").write_bytes(data)
    for source in data, io.BytesIO(data), "unnamed":
        assert same(iio.imread(source), pixels)


def test_no_file_is_stranded_without_its_model(photo, pixels, trained):
    model = trained("pca")
    expected = imgcomp.decode(imgcomp.encode(pixels, model), model)
    Path("set/below").mkdir(parents=True)
    photo.save("set/a.imgc", model=model)
    Path("set/a.imgc").rename("set/below/a.imgc")
    with Path("set/below/a.imgc").open("rb") as file:
        assert same(Image.open(file), expected)
    assert same(iio.imread("set/below/a.imgc"), expected)
    photo.save(stream := io.BytesIO(), "IMGC", model=f"set/{model.id}.imgm")
    assert same(Image.open(stream), expected)

    shutil.copy("set/below/a.imgc", "lost.imgc")
    image = Image.open("lost.imgc")
    assert image.size == photo.size
    with pytest.raises(imgcomp.MissingModelError, match=model.id):
        image.load()
    image.model = model
    assert same(image, expected)
    assert same(iio.imread("lost.imgc", model=model), expected)


def test_a_failed_save_loses_nothing_it_need_not(photo, pixels, trained):
    photo.save("a.imgc")
    data = Path("a.imgc").read_bytes()
    with pytest.raises(imgcomp.TargetError):
        Image.open("a.imgc").save("a.imgc", bpp=0.001)
    with pytest.raises(imgcomp.ImageError):
        iio.imwrite("a.imgc", pixels.astype(object))
    with pytest.raises(imgcomp.OptionError, match="quality"):
        photo.save("b.imgc", quality=300, model=trained("pca"))
    with pytest.raises(OSError, match="mode HSV"):
        photo.convert("HSV").save("b.imgc")
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"a.imgc": data}


def test_damage_and_bombs_are_refused(photo, monkeypatch):
    photo.save("a.imgc")
    with pytest.raises(OSError, match="damaged") as caught:
        Image.open(io.BytesIO(Path("a.imgc").read_bytes()[:-3]))
    assert isinstance(caught.value, imgcomp.DamagedFileError)
    with pytest.raises(imgcomp.LimitError):
        iio.imread("a.imgc", max_pixels=100)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(Image.DecompressionBombError):
        Image.open("a.imgc")


@pytest.mark.parametrize(("mode", "scale"), [("I", np.int32(70_001)), ("F", np.float32(0.37))])
def test_modes_of_32_bits_come_back(pixels, mode, scale):
    Image.fromarray(samples := pixels[..., 0] * scale).save("a.imgc")
    image = Image.open("a.imgc")
    assert image.mode == mode
    np.testing.assert_array_equal(image, samples, strict=True)


@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "f4", "f8", "i8", "c16", "M8[s]", "i1,f4"])
@pytest.mark.parametrize("axes", [None, "CYX", "YXZ"])
def test_imageio_takes_every_type_and_any_axes(pixels, dtype, axes):
    samples = (pixels[:20, :24] // 128 * 77).astype(dtype)
    iio.imwrite("a.imgc", samples, axes=axes)
    np.testing.assert_array_equal(iio.imread("a.imgc"), samples, strict=True)
    assert (iio.improps("a.imgc").shape, iio.improps("a.imgc").dtype) == (samples.shape, dtype)
    if axes == "YXZ" and samples.dtype.kind not in "MV":
        np.testing.assert_array_equal(iio.imread("a.imgc", index=1), samples[..., 1], strict=True)
