import io

import numpy as np
import pytest
import tifffile
from reference import container

import imgcomp
from imgcomp.coders.exact import ExactCoder
from imgcomp.formats.builtin import DEFAULT_ID
from imgcomp.formats.container import Section, read_container, write_container
from imgcomp.formats.fields import join_parts, varint
from imgcomp.formats.groups import Mode, join_groups
from imgcomp.pipeline.group_decoder import decode_run
from imgcomp.pipeline.groups import encode_integer_group
from imgcomp.pipeline.patches import list_samples


@pytest.fixture
def cube(sample, random):
    def cube(bands=24, dtype="i2", height=72, width=90):
        """Smooth spectra over a photograph's colours, with some noise and unlike ranges."""
        spectra = np.abs(random.normal(size=(3, bands)).cumsum(axis=1)) + 0.2
        mixed = sample("astronaut")[100 : 100 + height, 180 : 180 + width] @ spectra
        mixed = mixed / mixed.max(axis=(0, 1)) + random.uniform(0, 0.004, mixed.shape)
        limits = np.iinfo(dtype)
        widths = 250 if dtype == "u1" else np.geomspace(65_000, 300, bands)
        return (mixed * widths + limits.min).astype(dtype)

    return cube


@pytest.fixture
def alone(monkeypatch):
    def alone(pixels, **options):
        with monkeypatch.context() as patch:
            patch.setattr("imgcomp.pipeline.bands.encoder.find_axes", lambda *_: [])
            return encode(pixels, **options)

    return alone


def encode(pixels, **options):
    return imgcomp.encode(pixels, axes="YXC", **options)


def errors(pixels, data):
    """As shares of each band's range."""
    ranges = np.ptp(pixels.astype(float), axis=(0, 1)).clip(1)
    return (imgcomp.decode(data) - pixels.astype(float)) / ranges


def rms(values, axis=(0, 1)):
    return np.sqrt(np.mean(values**2, axis))


@pytest.mark.parametrize(
    ("bands", "dtype", "side"), [(5, "u1", 72), (24, "u1", 72), (9, "u2", 72), (410, "i2", 33)]
)
def test_related_bands_are_smaller_and_none_is_worse(cube, alone, bands, dtype, side):
    pixels = cube(bands, dtype, side, side + 9)
    together, apart = encode(pixels, quality=55), alone(pixels, quality=55)
    assert len(together) < (0.8 if bands < 10 else 0.3) * len(apart)
    assert (rms(errors(pixels, together)) < 1.15 * rms(errors(pixels, apart))).all()


def test_unrelated_bands_are_coded_alone(sample, alone):
    planes = [sample("camera")[y : y + 64, x : x + 64] for y in (100, 300) for x in (90, 190, 290)]
    pixels = np.dstack(planes)
    assert encode(pixels, quality=60) == alone(pixels, quality=60)


@pytest.mark.parametrize("shape", [(1, 1), (1, 90), (70, 2), (9, 9)])
def test_small_cubes_keep_their_floor(cube, psnr, shape):
    pixels = cube(24, "u1", *shape)
    assert psnr(pixels, imgcomp.decode(encode(pixels, psnr=40))) >= 40


def test_faulty_bands_and_pixels_do_not_spoil_the_others(cube, random):
    faulty = (clean := cube(dtype="u2")).copy()
    faulty[:, :, 3], faulty[:, :, 4] = 0, 65535
    faulty[:, :, 8] = random.integers(0, 3, faulty.shape[:2])
    faulty[:, :, 12] = np.minimum(faulty[:, :, 12], np.median(faulty[:, :, 12]))
    faulty[30, 30, 20], faulty[50, 50, 16] = 65535, faulty[:, :, 16].max()
    data, usual = encode(faulty, quality=60), encode(clean, quality=60)
    decoded, sound = imgcomp.decode(data), np.delete(np.arange(24), [3, 4, 8, 12, 16, 20])
    assert np.array_equal(decoded[:, :, [3, 4, 8]], faulty[:, :, [3, 4, 8]])
    assert decoded[30, 30, 20] == 65535 and abs(errors(faulty, data)[50, 50, 16]) < 0.05
    assert rms(errors(faulty, data)[:, :, sound], None) < 1.1 * rms(errors(clean, usual), None)
    assert len(data) < 1.2 * (len(usual) + len(encode(faulty[:, :, [8, 3, 12]], quality=60)))


def test_what_the_axes_miss_is_mended(cube, monkeypatch):
    monkeypatch.setattr("imgcomp.pipeline.bands.axes._MOST_BLOCKS", 12)
    pixels = cube(dtype="u1")
    pixels[40:48, 48:56, 7] ^= 16
    pixels[3, 77, 9] ^= 128
    found = imgcomp.decode(encode(pixels, quality=70)) - pixels.astype(float)
    step = 6.1 + 0.5
    assert rms(found[:, :88].reshape(9, 8, 11, 8, -1), (1, 3)).max() <= 1.25 * step
    assert np.abs(found).max() <= 4 * step + 1


@pytest.mark.parametrize("target", [{"psnr": 52}, {"bpp": 5}, {"ratio": 40}], ids=str)
@pytest.mark.parametrize("is_tiled", [False, True])
def test_targets_are_met(cube, psnr, request, target, is_tiled):
    if is_tiled:
        request.getfixturevalue("small_tiles")
    data = encode(pixels := cube(12, "u2", 100, 128), **target)
    if "psnr" in target:
        assert 52 <= psnr(pixels, imgcomp.decode(data), 65535) < 52.3
    else:
        cap = 5 * 100 * 128 / 8 if "bpp" in target else pixels.nbytes / 40
        assert 0.95 * cap < len(data) <= cap
    with imgcomp.open_array(data) as lazy:
        assert np.array_equal(lazy[50:70, 60:99, 3:5], imgcomp.decode(data)[50:70, 60:99, 3:5])


def test_holes_stay_where_they_are(cube):
    pixels = cube()
    pixels[:20, :30], pixels[40:, 5, 6], pixels[:, :, 9] = -9999, -9999, -9999
    decoded = imgcomp.decode(data := encode(pixels, quality=60, nodata=-9999))
    assert np.array_equal(decoded == -9999, pixels == -9999)
    assert rms(errors(pixels, data)).max() < 0.006
    assert len(data) < 1.2 * len(encode(cube(), quality=60))


def test_a_file_keeps_its_labels_and_alpha_exact(cube, alone):
    pixels = cube(10, "u2")
    pixels[:, :, 4], pixels[:, :, 9] = pixels[:, :, 3] >> 12, pixels[:, :, 0]
    extra = ["unspecified"] * 8 + ["unassalpha"]
    meaning = {"photometric": "minisblack", "planarconfig": "contig", "extrasamples": extra}
    tifffile.imwrite(file := io.BytesIO(), pixels, **meaning)
    data = imgcomp.encode_file(file.getvalue(), quality=50)
    is_exact = (imgcomp.decode(data) == pixels).all(axis=(0, 1))
    assert np.flatnonzero(is_exact).tolist() == [4, 9]
    container.decode(data, [container.built_in_model(DEFAULT_ID)], met := set())
    assert {"bands", "reordered"} <= met


def test_threads_change_no_byte(cube):
    data = encode(pixels := cube(), quality=70, threads=1)
    assert data == encode(pixels, quality=70, threads=3)
    assert np.array_equal(imgcomp.decode(data, threads=1), imgcomp.decode(data, threads=3))


def exact_group(samples):
    return encode_integer_group(
        samples.astype(np.int16)[None, :, :, None], None, 0, ExactCoder(), 1
    )


def bands_page(numbers, matrix, groups):
    parts = join_parts([exact_group(matrix), join_groups([1] * len(groups), groups)])
    head = bytes([Mode.BANDS]) + b"".join(map(varint, numbers))
    return join_groups([matrix.shape[1]], [head + parts])


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2"])
@pytest.mark.parametrize(("count", "bands"), [(1, 1), (3, 2), (7, 33)])
def test_crafted_numbers_wrap_as_the_documents_say(random, dtype, count, bands):
    shape, dtype = (1, 3, 5, bands), np.dtype(dtype)
    means, spans = random.integers(256, size=bands), 1 << random.integers(25, size=bands)
    numbers = np.hstack([count, means, spans, random.integers(1 << 14, size=count)]).tolist()
    groups = list(map(exact_group, random.integers(-32768, 32768, (count, 3, 5))))
    page = bands_page(numbers, random.integers(-32768, 32768, (count, bands)), groups)
    decode_run(page, None, ExactCoder(), out := np.empty(shape, dtype), 1)
    assert np.array_equal(out, container.read_run(page, shape, dtype, None, set()))


def test_crafted_heads_and_nesting_are_refused():
    matrix, plane, sound = np.ones((1, 2)), exact_group(np.zeros((3, 5))), [1, 0, 0, 9, 9, 1]
    decode_run(
        good := bands_page(sound, matrix, [plane]),
        None,
        ExactCoder(),
        np.empty((1, 3, 5, 2), "u1"),
        1,
    )
    patched = bytes([Mode.PATCHED]) + join_parts(
        [list_samples(np.zeros(1, "i2"), np.arange(1)), plane]
    )
    reordered = bytes([2, Mode.REORDERED, 1])
    pages = [
        bands_page([*sound[:at], number, *sound[at + 1 :]], matrix, [plane])
        for at, number in [(0, 5), (0, 1 << 62), (1, 256), (3, (1 << 24) + 1), (5, (1 << 14) + 1)]
    ]
    pages += [bands_page(sound, matrix, [patched]), reordered * 2 + good, reordered[:2], good[:5]]
    cases = [(page, (1, 3, 5, 2), "u1") for page in pages]
    cases += [(good, (2, 3, 5, 2), "u1"), (good, (1, 3, 5, 2), "f4")]
    cases += [(varint(1025) + bytes([Mode.BANDS]) + bytes(2051), (1, 1, 1, 1025), "u1")]
    for page, shape, dtype in cases:
        with pytest.raises(imgcomp.DamagedFileError):
            decode_run(page, None, ExactCoder(), np.empty(shape, dtype), 1)


def test_mutated_cubes_decode_or_are_refused(cube, random):
    pixels, decoded = cube(9, "i2", 20, 27), 0
    pixels[:, :, 4], pixels[5, 5, 8], pixels[:3, :3] = 0, 32767, -9999
    for options in {}, {"nodata": -9999}:
        section = read_container(encode(pixels, quality=50, **options))[Section.PIXELS]
        for _ in range(300):
            body = bytearray(section)
            body[int(len(body) * random.random() ** 3)] = random.integers(256)
            try:
                imgcomp.decode(write_container({Section.PIXELS: bytes(body)}), max_pixels=20_000)
            except imgcomp.Error:
                continue
            decoded += 1
    assert 0 < decoded < 400
