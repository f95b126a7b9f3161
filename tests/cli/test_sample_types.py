from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import imgcomp

TYPES = ["?", "i1", "u4", "i4", "f4", "f2", "f8", "i8", "c8"]


@pytest.fixture
def grey(astronaut):
    return astronaut[100:164, 160:240, 1]


@pytest.fixture
def terrain(grey, random):
    heights = (grey * 3.7 + random.normal(0, 0.3, grey.shape)).astype(np.float32)
    heights[:20, :30] = np.nan
    return heights


@pytest.fixture
def volume(astronaut):
    return np.stack([astronaut[100 + z :, 160:, 1][:40, :48] for z in range(6)])


def as_type(grey, dtype):
    return grey > 128 if dtype == "?" else (grey // 2).astype(dtype)


def test_files_of_every_type_come_back(run, tree, grey):
    Path("in").mkdir()
    for number, dtype in enumerate(TYPES):
        samples = as_type(grey, dtype)
        np.save(f"in/{number}.npy", samples)
        np.save(f"in/{number}-swapped.npy", samples.astype(samples.dtype.newbyteorder()).T)
        tifffile.imwrite(f"in/{number}.tif", samples, byteorder="<>"[number % 2])
        tifffile.imwrite(f"in/{number}-packed.tif", samples, compression="zlib")
    np.save("in/records.npy", np.zeros((9, 9), "u1,f8,U3"))
    reports = run("encode in -o out --json").reports
    run("verify out --source in")
    run("decode out -o back")
    for name, data in tree("in").items():
        if "packed" in name:
            back, source = (tifffile.imread(f"{folder}/{name}") for folder in ("back", "in"))
            np.testing.assert_array_equal(back, source, strict=True)
        else:
            assert Path("back", name).read_bytes() == data
            assert reports[f"in/{name}"]["bytes"] < len(data) * 0.9
        assert reports[f"in/{name}"]["status"] == "ok" or name[0] in "08r"


@pytest.mark.parametrize("dtype", TYPES)
def test_an_arrays_container_decodes_to_a_file_that_holds_it(run, grey, dtype):
    samples = as_type(grey, dtype)
    Path("a.imgc").write_bytes(imgcomp.encode(samples))
    assert run("info a.imgc --json").reports["a.imgc"]["samples"] == samples.dtype.name
    run("decode a.imgc -o a.tif")
    run("decode a.imgc -o a.npy")
    for decoded in tifffile.imread("a.tif"), np.load("a.npy"):
        np.testing.assert_array_equal(decoded, samples, strict=True)
    if dtype == "?":
        run("decode a.imgc")
        assert np.array_equal(Image.open("a.png"), samples)
    else:
        assert "choose TIFF" in run("decode a.imgc -o a.png", status=1).err


@pytest.mark.parametrize("name", ["a.npy", "a.tif", "packed.tif", "a.pfm"])
@pytest.mark.parametrize("target", ["--max-error 0.25", "--psnr 45"])
def test_floats_bear_loss_and_keep_their_holes(run, terrain, name, target):
    terrain[-9:] = -1
    Path(name).write_bytes(imgcomp.decode_file(imgcomp.encode(terrain), format=name[-3:]))
    if name == "a.tif":
        tifffile.imwrite(name, terrain, extratags=[(42113, "s", 0, "-1")])
    nodata = "" if name == "a.tif" else "--nodata -1.0"
    report = run(f"encode {name} --json {target} {nodata}").reports[name]
    checked = run(f"verify {name}.imgc --source {name} --json").reports[f"{name}.imgc"]
    run(f"decode {name}.imgc -o back{name[-4:]}")
    decoded = imgcomp.decode(imgcomp.encode_file(f"back{name[-4:]}"))
    is_data = terrain > -1
    assert decoded[~is_data].tobytes() == terrain[~is_data].tobytes()
    errors = np.abs(decoded - terrain.astype(float))[is_data]
    assert report["fidelity"] == "lossy"
    assert report["max_error"] == checked["max_error"] == pytest.approx(errors.max())
    psnr = 10 * np.log10(np.ptp(terrain[is_data]) ** 2 / np.mean(errors**2))
    assert report["psnr"] == pytest.approx(psnr)
    assert errors.max() <= 0.25 if "error" in target else psnr >= 45


@pytest.mark.parametrize("output", ["out", "set.imgp"])
@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "f4"])
def test_the_error_of_any_type_is_recorded_for_verify(run, grey, dtype, output):
    Path("in").mkdir()
    np.save("in/a.npy", (grey // 2).astype(dtype))
    assert run(f"encode in -o {output} --max-error 2 --json").reports["in/a.npy"]["max_error"]
    run(f"verify {output} --source in")


def test_a_pfm_comes_back_byte_for_byte_in_either_byte_order(terrain):
    colours = np.dstack([terrain] * 3)
    for header, samples in (b"Pf\n80 64\n-0.0039\n", terrain), (b"PF 80 64 1\n", colours):
        data = header + samples[::-1].astype("<f4" if b"-" in header else ">f4").tobytes()
        coded = imgcomp.encode_file(data, strip=True)
        assert imgcomp.decode_file(coded) == data and len(coded) < 0.7 * len(data)
        assert imgcomp.decode(coded).tobytes() == samples.tobytes()
    with pytest.raises(imgcomp.ImageError, match="cut short"):
        imgcomp.encode_file(data[:-1])


def test_what_loss_would_ruin_stays_exact(run, tree, grey, terrain, random):
    labels = np.add.outer(np.arange(64) // 9 * 70_000, np.arange(80) // 11)
    ruinable = {
        "labels": labels.astype(np.int32),
        "float labels": np.where(np.isnan(terrain), terrain, labels % 5).astype(np.float32),
        "shares": (labels % 9 / 9).astype(np.float32),
        "boxes": random.random((500, 5), np.float32).cumsum(axis=0),
        "mask": grey > 99,
        "doubles": terrain.astype(np.float64),
    }
    Path("in").mkdir()
    for name, array in ruinable.items():
        np.save(f"in/{name}.npy", array)
    reports = run("encode in -o out -q 30 --nodata nan --json").reports
    assert all(report["reason"] for report in reports.values())
    run("decode out -o back")
    assert tree("back") == tree("in")


def test_a_fraction_lets_no_integer_change(run, grey):
    np.save("a.npy", grey)
    report = run("encode a.npy --max-error 0.9 --json").reports["a.npy"]
    assert (report["fidelity"], report["reason"]) == (
        "bytes",
        "a bound under 1 lets no integer change",
    )


@pytest.mark.parametrize(
    ("shape", "axes", "stack"),
    [
        ((6, 40, 48), None, (6, 40, 48, 1)),
        ((48, 40, 6), None, (1, 48, 40, 6)),
        ((2, 3, 40, 48), None, (6, 40, 48, 1)),
        ((2, 48, 40, 3), None, (2, 48, 40, 3)),
        ((6, 40, 48), "cyx", (1, 40, 48, 6)),
        ((48, 40, 6), "XYZ", (6, 40, 48, 1)),
        ((2, 40, 3, 1, 48), "CYTZX", (3, 40, 48, 2)),
        ((2, 40, 48, 3), "CYXC", (1, 40, 48, 6)),
        ((11520,), "X", (1, 1, 11520, 1)),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_axes_say_what_the_pages_are(run, shape, axes, stack, order):
    array = (np.indices(shape).sum(axis=0) * 1.3).astype(np.uint16, order=order) ** 2 % 9001
    np.save("a.npy", array)
    flags = f"--axes {axes}" if axes else ""
    for target, bound in ("", 0), ("--max-error 60", 60):
        report = run(f"encode a.npy -f --json {flags} {target}").reports["a.npy"]
        assert tuple(report[key] for key in ("pages", "height", "width", "channels")) == stack
        run("verify a.npy.imgc --source a.npy")
        run("decode a.npy.imgc -o back.npy -f")
        assert bound or Path("back.npy").read_bytes() == Path("a.npy").read_bytes()
        data = imgcomp.encode(array, axes=axes, max_error=bound)
        Path("b.npy").write_bytes(imgcomp.decode_file(data, format="npy"))
        of_file = imgcomp.decode(Path("a.npy.imgc").read_bytes())
        for decoded in np.load("back.npy"), np.load("b.npy"), of_file, imgcomp.decode(data):
            assert decoded.shape == shape and np.abs(decoded - array.astype(int)).max() <= bound


def test_the_library_keeps_channels_last_unless_that_is_plainly_not_meant(volume):
    def is_stack(array, **options):
        return imgcomp.encode(array, **options) == imgcomp.encode(array, axes="ZYX", **options)

    assert is_stack(volume)
    assert not is_stack(volume, alpha=True)
    assert not is_stack(volume[:2, :, :4]) and not is_stack(volume[:, :9])


def test_packs_and_training_take_axes(run, volume):
    turned = np.moveaxis(volume, 0, 2)
    with imgcomp.create_pack("a.imgp", axes="YXZ") as pack:
        pack.add("a.npy", turned.astype(np.float32))
        pack.add("b.npy", records := np.ones((3, 4, 5), "i2,S3"))
    again = run("encode a.imgp -o b.imgp --max-error 2 --json").reports["a.imgp/a.npy"]
    assert (again["fidelity"], again["pages"]) == ("lossy", len(volume))
    pack = imgcomp.open_pack("a.imgp")
    np.testing.assert_array_equal(pack["a.npy"], turned.astype(np.float32), strict=True)
    np.testing.assert_array_equal(pack["b.npy"], records, strict=True)
    np.save("a.npy", turned)
    models = [imgcomp.train(one, method="pca", axes="YXZ") for one in (turned, "a.npy")]
    assert {model.id for model in models} == {imgcomp.train(list(volume), method="pca").id}


def test_mistaken_axes_and_bounds_get_clear_messages(run, volume):
    np.save("a.npy", volume)
    assert "a letter for each axis" in run("encode a.npy --axes YX", status=1).err
    Path("in").mkdir()
    np.save("in/a.npy", volume)
    run("encode in -o out --axes YX", status=1)
    assert not Path("out/a.npy").exists()  # it is not damaged, and a second run will code it
    assert "Y and X once each" in run("encode a.npy --axes ZYY", status=2).err
    assert "from T, Z, C, Y, X" in run("encode a.npy --axes HWC", status=2).err
    for bound in "-0.1", "nan", "inf":
        assert "--max-error" in run(f"encode a.npy --max-error {bound}", status=2).err
    with pytest.raises(imgcomp.TargetError, match="must stay exact"):
        imgcomp.encode(volume / 3, ratio=50)


def test_large_floats_go_tile_by_tile(terrain, small_tiles):
    samples = np.tile(terrain, (2, 2)) + np.linspace(0, 3000, 160, dtype=np.float32)
    assert imgcomp.decode(imgcomp.encode(samples)).tobytes() == samples.tobytes()
    marked = np.where(np.arange(160) == 60, -9999, samples)  # within reach of a seam
    assert (imgcomp.decode(imgcomp.encode(marked, quality=10))[:, 60] == -9999).all()
    decoded = imgcomp.decode(imgcomp.encode(samples, psnr=50))
    assert np.array_equal(np.isnan(decoded), np.isnan(samples))
    peak = np.nanmax(samples) - np.nanmin(samples)
    assert 50 <= 10 * np.log10(peak**2 / np.nanmean((decoded - samples) ** 2)) < 51


def test_the_analysis_commands_take_floats_or_say_why_not(run, model, terrain, grey):
    Path("in").mkdir()
    arrays = terrain, terrain * np.nan, grey > 99, grey * np.int32(70_000), terrain.astype("f8")
    for number, array in enumerate(arrays):
        np.save(f"in/{number}.npy", array)
    assert len(run("outliers in -m m.imgm --json").reports) == len(arrays)
    assert len(run("map in -o map.png --json").reports) == len(arrays)
    run("inspect m.imgm --image in/0.npy -o sheet.png")
    run("train in -o floats.imgm --method pca")
    assert b"JPEG is not compared on float32" in run("eval in/0.npy --against jpeg").out
    assert run("eval in/0.npy --max-error 0.5 --json").reports["in/0.npy"]["max_error"] <= 0.5
