import hashlib
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import zarr

import imgcomp
from imgcomp.zarr import ImgcompCodec


def create(data, chunks, codec, store=None, **options):
    options.setdefault("compressors", None)
    return zarr.create_array(
        store, shape=data.shape, dtype=data.dtype, chunks=chunks, serializer=codec, **options
    )


def worst(array, data):
    return np.abs(array[...].astype(int) - data).max()


@pytest.fixture
def stack(sample, random):
    pages = np.stack([sample("camera")[100 + 9 * z :, 200:][:70, :90] for z in range(5)])
    return random.poisson(pages * 12.0 + 100).astype(np.uint16)


@pytest.mark.parametrize("shards", [None, (4, 64, 96)])
def test_a_deep_stack_keeps_its_bound_and_beats_zstd(stack, shards):
    array = create(stack, (2, 64, 48), ImgcompCodec(max_error=3), shards=shards)
    array[:] = stack
    plain = zarr.create_array(None, data=stack, chunks=(2, 64, 48))
    assert worst(array, stack) == 3
    assert array.nbytes_stored() < 0.6 * plain.nbytes_stored()


@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((), ()),
        ((50,), (16,)),
        ((1, 1), (1, 1)),
        ((9, 11, 3), (4, 8, 3)),
        ((9, 11, 7), (9, 1, 4)),
        ((2, 3, 2, 9, 10), (2, 2, 1, 8, 8)),
    ],
)
@pytest.mark.parametrize("dtype", ["u1", "i2", ">u2"])
def test_any_shape_is_exact_by_default(shape, chunks, dtype, random):
    data = random.integers(0, 1 << 16, shape).astype(dtype)
    array = create(data, chunks, ImgcompCodec(), fill_value=7, compressors="auto")
    array[...] = data
    assert np.array_equal(array[...], data)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
@pytest.mark.parametrize("filters", [None, [zarr.codecs.TransposeCodec(order=(2, 0, 1))]])
def test_the_bound_and_the_fill_survive_partial_writes(dtype, filters, random):
    limits = np.iinfo(dtype)
    truth = np.full((3, 30, 30), 77, dtype)
    array = create(truth, (2, 16, 24), ImgcompCodec(max_error=4), fill_value=77, filters=filters)
    for _ in range(25):
        window = tuple(slice(at, at + 9) for at in random.integers(0, [3, 20, 20]))
        extremes = random.choice([limits.min, 60, limits.max], truth[window].shape)
        values = extremes + random.integers(-9, 9, extremes.shape)
        array[window] = truth[window] = values.clip(limits.min, limits.max).astype(dtype)
        assert worst(array, truth) <= 4
    assert (array[:][truth == 77] == 77).all()


def test_slice_by_slice_equals_one_write(stack):
    whole, sliced = (create(stack, (8, 128, 128), ImgcompCodec(quality=50)) for _ in range(2))
    whole[:] = stack
    for z, page in enumerate(stack):
        sliced[z] = page[::-1]
        sliced[z] = page
    assert np.array_equal(whole[:], sliced[:])
    assert whole.nbytes_stored() == sliced.nbytes_stored()


SHIFT = {"offset": 1, "scale": 1, "dtype": "u1", "astype": "i2"}
LAYOUTS = {
    "plain": {},
    "sharded": {"shards": (2, 64, 64)},
    "transposed": {"filters": [zarr.codecs.TransposeCodec(order=(0, 2, 1))]},
    "both": {"shards": (2, 64, 64), "filters": [zarr.codecs.TransposeCodec(order=(2, 0, 1))]},
    "filtered": {"filters": [{"name": "numcodecs.fixedscaleoffset", "configuration": SHIFT}]},
    "empty chunks": {"config": {"write_empty_chunks": True}},
}


@pytest.mark.filterwarnings("ignore:Numcodecs codecs")
@pytest.mark.parametrize(
    ("target", "layout"),
    [({"psnr": 40}, layout) for layout in LAYOUTS]
    + [(target, "plain") for target in ({"quality": 40}, {"bpp": 2}, {"ratio": 4})],
)
def test_a_write_changes_no_sample_outside_it(target, layout, sample, random):
    data = np.stack([sample("camera")[at:, 200:][:50, :60] for at in (100, 200, 300)])
    array = create(data, (2, 32, 64), ImgcompCodec(**target), **LAYOUTS[layout])
    array[:] = data
    assert worst(array, data) > 0
    windows = np.s_[:, 4:6], np.s_[0, :, 7], np.s_[1:, ::2, ::3], ([2, 2], [1, 40], [5, 9])
    for window in windows:
        expected = array[:]
        array[window] = expected[window] = random.integers(0, 256, data[window].shape, np.uint8)
        assert np.array_equal(array[:], expected)


@pytest.mark.parametrize("order", [1, -1])
def test_two_rows_at_a_time_reach_the_psnr(order, sample, psnr):
    data = sample("camera")[100:164, 200:264]
    array = create(data, data.shape, ImgcompCodec(psnr=40))
    for top in range(0, 64, 2)[::order]:
        array[top : top + 2] = data[top : top + 2]
    assert psnr(data, array[:]) >= 40
    array[:] = data
    assert 40 <= psnr(data, array[:]) < 41


def test_appending_leaves_the_earlier_rows(sample):
    data = sample("camera")[100:164, 200:264]
    array = create(data[:20], (48, 64), ImgcompCodec(quality=50))
    array[:] = data[:20]
    earlier = array[:]
    array.append(data[20:])
    assert np.array_equal(array[:48], np.vstack([earlier, data[20:48]]))
    assert not np.array_equal(array[48:], data[48:])


def with_holes(stack, value, dtype):
    """In chunks of 32×32 it is scattered, alone, everywhere, nearly everywhere, and absent."""
    data = stack[0].astype(dtype) if dtype != np.uint8 else (stack[0] // 20 + 40).astype(dtype)
    data[3:20:2, 5:30:3] = data[9, 40] = data[32:64, :64] = value
    data[40, 40] = data[0, 0]
    return data


@pytest.mark.parametrize("target", [{"max_error": 2}, {"psnr": 40}, {"quality": 30}, {"bpp": 2}])
@pytest.mark.parametrize(
    ("value", "dtype", "fill"),
    [(-9999, "i2", 0), (-9999, "i2", -32768), (9999, "i2", 0), (65534, "u2", 0), (255, "u1", 1)],
)
def test_an_isolated_extreme_stays_where_it_is(target, value, dtype, fill, stack):
    data = with_holes(stack, value, np.dtype(dtype))
    array = create(data, (32, 32), ImgcompCodec(**target), fill_value=fill)
    for window in np.s_[5:50, 2:], np.s_[:], np.s_[8:12]:
        array[window] = data[window]
        assert np.array_equal(array[window] == value, data[window] == value)
    assert np.array_equal(array[:] == value, data == value)
    assert 0 < worst(array, data) <= target.get("max_error", 2000)


@pytest.mark.parametrize("target", [{"max_error": 7}, {"quality": 30}])
def test_both_ends_may_have_one(target, stack):
    data = with_holes(stack, -9999, np.int16)
    data[20:28, 20:70] = 32766
    array = create(data, (32, 32), ImgcompCodec(**target))
    array[:] = data
    for value in -9999, 32766:
        assert np.array_equal(array[:] == value, data == value)


@pytest.mark.parametrize("target", [{"max_error": 3}, {"quality": 30}])
@pytest.mark.parametrize("nodata", [0, 21, 23])
def test_a_stated_no_data_value_need_not_be_isolated(target, nodata, random, tmp_path):
    data = random.integers(0, 40, (40, 40), np.uint8)
    create(data, (32, 32), ImgcompCodec(nodata=nodata, **target), tmp_path)
    array = zarr.open(tmp_path)
    array[:] = data
    array[7:9] = data[7:9]
    assert np.array_equal(array[:] == nodata, data == nodata)
    assert 0 < worst(array, data) <= target.get("max_error", 40)


def test_the_bound_holds_as_values_become_and_cease_to_be_isolated(random):
    truth = np.zeros((6, 6), np.int16)
    array = create(truth, truth.shape, ImgcompCodec(max_error=2, nodata=10))
    for _ in range(150):
        place = tuple(random.integers(0, 6, 2))
        array[place] = truth[place] = random.integers(-40, 40)
        assert worst(array, truth) <= 2
        assert np.array_equal(array[:] == 10, truth == 10)


def test_padding_counts_towards_no_target(sample, psnr):
    data = sample("camera")[100:233, 200:330]
    array = create(data, (128, 128), ImgcompCodec(psnr=35))
    array[:] = data
    assert 35 <= psnr(data[128:, :128], array[128:, :128]) < 38
    array.resize((140, 130))
    assert not array[133:].any()
    capped = create(data, (128, 128), ImgcompCodec(bpp=1))
    capped[:] = data  # the corner of 5×2 pixels is too small for its share
    assert psnr(data, capped[:]) > 25


def test_bands_are_not_taken_for_colour_or_alpha(stack, sample):
    bands = np.moveaxis(stack[:4], 0, -1)
    array = create(bands, bands.shape, ImgcompCodec(quality=50))
    array[:] = bands
    for band in range(4):
        alone = imgcomp.decode(imgcomp.encode(bands[..., band], quality=50))
        assert np.array_equal(array[..., band], alone)
    rgba = np.dstack([sample("astronaut"), sample("camera")])[:64, :64]
    array = create(rgba, rgba.shape, ImgcompCodec(quality=50))
    array[:] = rgba
    assert np.array_equal(array[:], imgcomp.decode(imgcomp.encode(rgba, quality=50)))


def test_a_fresh_process_finds_the_model_in_the_metadata(trained, sample, tmp_path):
    model, data, path = trained("pca"), sample("camera")[:128, :128], tmp_path / "a.zarr"
    array = create(data, (64, 64), ImgcompCodec(model, quality=np.int64(60)), path)
    array[:] = data
    assert max(file.stat().st_size for file in path.glob("c/*/*")) < len(model.to_bytes()) / 4
    script = "import sys, zarr; sys.stdout.buffer.write(zarr.open(sys.argv[1])[:].tobytes())"
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, check=True)
    assert done.stdout == array[:].tobytes() == pickle.loads(pickle.dumps(array))[:].tobytes()
    reopened = zarr.open(path).serializer
    assert reopened == array.serializer != ImgcompCodec(quality=60)
    assert len(repr(reopened)) < 200

    metadata = json.loads((path / "zarr.json").read_text())
    metadata["codecs"][0]["configuration"]["model"] = "AAAA"
    (path / "zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(imgcomp.DamagedModelError):
        zarr.open_array(path)


def test_threads_write_at_once(stack):
    array = create(stack, (1, 70, 90), ImgcompCodec(threads=2))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(array.__setitem__, range(5), stack))
    assert np.array_equal(array[:], stack)


def test_a_damaged_or_foreign_chunk_is_an_error(stack, tmp_path):
    array = create(stack, stack.shape, ImgcompCodec(), tmp_path)
    array[:] = stack
    chunk = tmp_path / "c/0/0/0"
    data = chunk.read_bytes()
    for bad in data[:-9], data[:100], b"":
        chunk.write_bytes(bad)
        with pytest.raises(imgcomp.DamagedFileError):
            array[:]
    array = create(stack[0], (8, 8), ImgcompCodec(), tmp_path / "b")
    array[:] = 1
    (tmp_path / "b/c/0/0").write_bytes(imgcomp.encode(stack[0]))
    with pytest.raises(imgcomp.DamagedFileError, match="does not fit"):
        array[:]


@pytest.mark.parametrize("shards", [None, (8, 8)])
def test_types_of_no_fixed_size_are_refused_at_creation(shards):
    with pytest.raises(imgcomp.ImageError, match="fixed size"):
        create(np.full((8, 8), "a", "T"), (4, 4), ImgcompCodec(), shards=shards)


@pytest.mark.filterwarnings("ignore:.*does not have a Zarr V3 specification")
@pytest.mark.parametrize("options", [{}, {"max_error": 0.5}], ids=str)
@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u4", ">i4", "f2", "f8", "i8", "c16", "M8[s]", "i1,f4", "U2"]
)
def test_every_type_comes_back(stack, dtype, options):
    data = (stack[:, :20, :30] // 64 - 1).astype(dtype)
    array = create(data, (3, 16, 16), ImgcompCodec(**options))
    array[:4], array[4:] = data[:4], data[4:]
    assert np.array_equal(array[:], data)


@pytest.mark.parametrize("fill", [0, np.nan, -9999])
@pytest.mark.parametrize(
    "options", [{}, {"max_error": 0.02, "nodata": np.nan}, {"psnr": 50}], ids=str
)
def test_floats_keep_their_holes_and_their_target_through_partial_writes(stack, fill, options):
    data = np.sqrt(stack, dtype=np.float32)
    data[:, :9, :9], data[:, 20:30, 40:45], data[1, 50] = np.nan, -9999, fill
    array = create(data, (3, 48, 64), ImgcompCodec(**options), fill_value=fill)
    for left in range(0, 90, 25):
        array[:, :, left : left + 25] = data[:, :, left : left + 25]
    is_hole = ~(data > 0) if fill or "psnr" not in options else ~(data >= 0)
    assert array[:][is_hole].tobytes() == data[is_hole].tobytes()
    assert np.abs(array[:] - data)[~is_hole].max() <= options.get("max_error", len(options))


def test_a_bound_on_floats_costs_about_what_it_does_outside_zarr(stack):
    data = np.sqrt(stack, dtype=np.float32)
    array = create(data, data.shape, ImgcompCodec(max_error=0.02), store := {})
    array[:] = data
    assert len(store["c/0/0/0"]) < 1.02 * len(imgcomp.encode(data, max_error=0.02))


def test_the_pages_of_a_chunk_predict_from_each_other(stack, random):
    data = stack[0] + random.integers(0, 2, stack.shape, np.uint16)
    arrays = [create(data, (pages, 70, 90), ImgcompCodec()) for pages in (5, 1)]
    for array in arrays:
        array[:] = data
    assert arrays[0].nbytes_stored() < 0.6 * arrays[1].nbytes_stored()


def test_mistakes_get_clear_messages(trained):
    with pytest.raises(TypeError, match="goes in serializer="):
        zarr.create_array(None, shape=(8, 8), dtype="u1", compressors=ImgcompCodec())
    for options in {"qualty": 3}, {"psnr": 3, "bpp": 1}, {"model": trained("pca"), "effort": 1}:
        with pytest.raises(imgcomp.OptionError):
            ImgcompCodec(**options)


def stored_array(folder, configuration):
    """An array as the format's page describes it, whose chunk is a frozen container."""
    data = (Path(__file__).parents[1] / "golden" / "bounded_colour.imgc").read_bytes()
    pixels = imgcomp.decode(data)
    create(pixels, pixels.shape, ImgcompCodec(), folder)
    metadata = json.loads((folder / "zarr.json").read_text())
    metadata["codecs"] = [{"name": "imgcomp", "configuration": configuration}]
    (folder / "zarr.json").write_text(json.dumps(metadata))
    (folder / "c/0/0").mkdir(parents=True)
    (folder / "c/0/0/0").write_bytes(data)
    return pixels


def test_the_configuration_keeps_the_encoders_options_apart():
    stored = ImgcompCodec(psnr=40, channels_last=True, colour=False).to_dict()["configuration"]
    assert stored == {"channels_last": True, "encoder": {"psnr": 40, "colour": False}}


@pytest.mark.parametrize("encoder", [{"effort": 9}, {"grain": [1, 2]}, {"model": 1}])
def test_an_array_with_later_encoder_options_is_read_but_not_written(tmp_path, encoder):
    pixels = stored_array(tmp_path, {"encoder": encoder})
    array = zarr.open(tmp_path)
    assert worst(array, pixels) == 0
    with pytest.raises(imgcomp.NewerFormatError):
        array[:] = pixels // 2
    array.attrs["note"] = "rewrites the metadata"
    assert zarr.open(tmp_path).serializer.to_dict()["configuration"] == {"encoder": encoder}
    assert worst(array, pixels) == 0


def test_a_later_configuration_is_refused(tmp_path):
    stored_array(tmp_path, {"page_order": "F"})
    with pytest.raises(imgcomp.NewerFormatError, match="page_order"):
        zarr.open_array(tmp_path)


@pytest.mark.parametrize("name", ["exact", "bounded", "lossy_sharded"])
def test_what_the_first_release_wrote_reads_the_same(name):
    array = zarr.open_array(Path(__file__).parent / "golden.zarr" / name, mode="r")
    assert hashlib.sha256(array[:].tobytes()).hexdigest() == array.attrs["sha256"]


@pytest.mark.filterwarnings("ignore:Combining a `sharding_indexed`")
@pytest.mark.parametrize("axis", [0, 1])
def test_error_does_not_add_up_in_a_shard_under_a_compressor(sample, psnr, axis):
    data = sample("camera")[100:164, 200:264]
    shards = zarr.codecs.ShardingCodec(chunk_shape=(32, 32), codecs=[ImgcompCodec(psnr=40)])
    array = zarr.create_array({}, shape=data.shape, dtype="u1", chunks=(64, 64), serializer=shards)
    for start in range(0, 64, 2):
        window = (slice(None),) * axis + (slice(start, start + 2),)
        array[window] = data[window]
    assert psnr(data, array[:]) >= 40
