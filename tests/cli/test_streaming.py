"""Memory does not grow with a file. Every buffer is shrunk here, so that megabytes are huge."""

import gc
import io
import os
import shutil
import tracemalloc
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from distributed import LocalCluster
from PIL import Image

import imgcomp
from imgcomp.formats import blobs

KB = 1 << 10
BUFFERS = {
    "formats.blobs.IN_MEMORY_BYTES": 64 * KB,
    "formats.blobs.CHUNK_BYTES": 32 * KB,
    "formats.compression.BLOCK_BYTES": 64 * KB,
    "formats.pack.reader.CHUNK_BYTES": 32 * KB,
    "formats.page._BAND_BYTES": 32 * KB,
    "formats.page._WINDOW_SIDES": (128,),
    "formats.placed_pages._READ_BYTES": 64 * KB,
    "images.png_rows._MOST_AT_ONCE": 0,
    "images.tiff_rewriting.chunks._WINDOW_BYTES": 64 * KB,
    "inputs.item.CHUNK_BYTES": 32 * KB,
    "inputs.walk.CHUNK_BYTES": 32 * KB,
    "pipeline.mosaic._BAND_SAMPLES": 32 * KB,
    "pipeline.mosaic._SURVEYED_SAMPLES": 64 * KB,
    "pipeline.segments.cutting._LONGEST_STREAM": 64 * KB,
    "pipeline.segments.raw_samples.STRETCH_BYTES": 64 * KB,
    "pipeline.segments.raw_samples._HELD_BYTES": 64 * KB,
    "pipeline.tiling.LONGEST_RUN": 2,
    "pipeline.tiling._MOST_WHOLE_PIXELS": 128 * 128,
    "pipeline.tiling._SIDE": 128,
    "pipeline.tiling._MOST_DRAWN_PIXELS": 0,
    "api.container.STREAMING_BYTES": 256 * KB,
}


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch, small_tiles):
    for name, size in BUFFERS.items():
        monkeypatch.setattr(f"imgcomp.{name}", size)


def tall(photo, scale):
    return np.tile(photo[:256, 64:448], (scale, 1, 1))


def wide(photo, scale):
    return np.tile(photo[:256, 64:448], (1, 2 * scale, 1))[:200]


def stack(photo, scale):
    pages = [photo[top : top + 128, 200:328] for top in range(0, 384, 64)]
    return np.tile(np.dstack(pages).T[::2].astype(np.uint16) * 7, (scale, 1, 1))


def colour_stack(photo, scale):
    """Its pages outweigh their tags."""
    pages = [photo[top : top + 128, 200:328] * np.uint16(7) for top in range(0, 256, 64)]
    return np.array(pages * scale)


def tiff(**options):
    return lambda path, array: tifffile.imwrite(path, array, **options)


def planar(path, array):
    tifffile.imwrite(path, np.moveaxis(array, 2, 0), photometric="rgb", planarconfig="separate")


def pillow(path, array):
    Image.fromarray(array).save(path)


def nifti(path, array):
    nibabel.Nifti1Image(array.T, np.eye(4)).to_filename(path)


def video(path, array):
    Path(path).write_bytes(b"\0\0\0\x18ftypheic" + array.tobytes())


FILES = {
    "tiled.tif": (tall, tiff(tile=(128, 128))),
    "wide.tif": (wide, tiff(tile=(128, 128))),
    "deflate.tif": (tall, tiff(tile=(128, 128), compression="zlib")),
    "one strip.tif": (tall, tiff()),
    "planar.tif": (tall, planar),
    "stack.tif": (colour_stack, tiff(photometric="rgb", bigtiff=True)),
    "page.npy": (tall, np.save),
    "fortran.npy": (tall, lambda path, array: np.save(path, np.asfortranarray(array))),
    "stack.npy": (stack, lambda path, array: np.save(path, array[..., None])),
    "stack.nii": (stack, nifti),
    "page.bmp": (tall, pillow),
    "page.ppm": (tall, pillow),
    "other.heic": (tall, video),
}


@pytest.fixture
def is_flat(run, astronaut, monkeypatch):
    """Compare each command's peak on a file with that on a larger one, whose samples it returns."""

    def peak(name, words, *more):
        with Path(name).open("rb") as pipe:
            monkeypatch.setattr("sys.stdin", io.TextIOWrapper(pipe))
            tracemalloc.clear_traces()
            run(words, *more, "-j", 1, "--quiet")
        return tracemalloc.get_traced_memory()[1]

    def peaks(name, scale, commands):
        make, save = FILES[name]
        save(name, array := make(astronaut, scale))
        shutil.rmtree("out", ignore_errors=True)
        return [peak(name, *command) for command in commands], array

    def is_flat(name, *commands):
        peaks(name, 1, commands)  # which loads modules and kernels
        tracemalloc.start()
        (before, _), (after, array) = (peaks(name, scale, commands) for scale in (2, 6))
        for command, small, large in zip(commands, before, after, strict=True):
            assert large - small < array.nbytes / 4, command
        return array

    yield is_flat
    tracemalloc.stop()


@pytest.mark.parametrize("name", FILES)
def test_exact_coding_streams(name, is_flat):
    array = is_flat(
        name,
        ("encode -o out/", name),
        ("decode", f"out/{name}.imgc"),
        ("verify", f"out/{name}.imgc", "--source", name),
    )
    if name == "deflate.tif":
        assert np.array_equal(tifffile.imread(f"out/{name}"), array)
    else:
        assert Path(f"out/{name}").read_bytes() == Path(name).read_bytes()


@pytest.mark.parametrize("name", ["tiled.tif", "stack.tif", "page.npy", "stack.nii", "page.bmp"])
def test_lossy_coding_streams(name, is_flat):
    is_flat(
        name,
        ("encode -q 70 --effort 1 -o out/", name),
        ("decode", f"out/{name}.imgc"),
        ("verify", f"out/{name}.imgc", "--source", name),
    )


def test_packs_pipes_and_other_formats_stream(is_flat):
    array = is_flat(
        "tiled.tif",
        ("encode tiled.tif -o out/a.imgp",),
        ("encode tiled.tif -o out/a.imgp --resume",),
        ("encode out/a.imgp -o out/b.imgp",),
        ("verify out/b.imgp",),
        ("decode out/b.imgp -o out/png --format png",),
        ("encode -o out/piped.imgc", "-"),
        ("decode out/piped.imgc -o out/piped.npy",),
    )
    assert np.array_equal(np.load("out/piped.npy"), array)
    assert np.array_equal(Image.open("out/png/tiled.tif.png"), array)


@pytest.mark.parametrize("name", ["tiled.tif", "deflate.tif", "page.npy"])
def test_a_source_is_let_go_at_once(name, astronaut):
    """Left to the garbage collector, a batch would pile up sources and descriptors."""
    FILES[name][1](name, tall(astronaut, 1))
    gc.collect()
    gc.disable()
    try:
        descriptors = set(Path("/dev/fd").iterdir())
        imgcomp.encode_file(name, threads=1)
        assert set(Path("/dev/fd").iterdir()) == descriptors
    finally:
        gc.enable()


@pytest.mark.parametrize("output", ["out", "out/a.imgp"])
def test_a_source_that_changes_is_an_error(run, astronaut, monkeypatch, output):
    np.save("a.npy", tall(astronaut, 2))

    def touching(blob, pieces):
        os.utime("a.npy", (1, 1))
        return blobs.consists_of(blob, pieces)

    monkeypatch.setattr("imgcomp.api.forms.consists_of", touching)
    assert "changed while it was being read" in run(f"encode a.npy -o {output}/", status=1).err
    assert not [path for path in Path("out").rglob("*") if path.suffix != ".imgp"]


def test_the_limit_bounds_only_the_parts_of_a_page_that_is_really_there(run, monkeypatch):
    monkeypatch.setattr("imgcomp.formats.layout.DEFAULT_MAX_PIXELS", 100_000)
    blank = np.zeros((1024, 2048), np.uint8)
    tifffile.imwrite("blank.tif", blank, tile=(128, 128), compression="zlib")
    run("encode blank.tif --max-pixels 100000")
    run("decode blank.tif.imgc -o out.tif --max-pixels 100000")
    run("verify blank.tif.imgc --source blank.tif --max-pixels 100000")
    tifffile.imwrite("strip.tif", blank, rowsperstrip=1024, compression="zlib")
    tiles = (None if at else blank[:256, :256] for at in range(64 * 64))
    tifffile.imwrite(
        "sparse.tif", tiles, shape=(1 << 14,) * 2, dtype="u1", tile=(256, 256), compression="zlib"
    )
    for words in (
        "encode strip.tif --max-pixels 100000",
        "encode sparse.tif --max-pixels 100000",
        "encode blank.tif -o low.imgc --max-pixels 99999",
        "decode blank.tif.imgc -o low.tif --max-pixels 99999",
    ):
        assert "over the limit" in run(words, status=1).err


def test_a_cluster_hands_large_records_over_in_files(run, astronaut, monkeypatch):
    monkeypatch.delattr(blobs.LazyBytes, "__reduce__")  # so that none can be sent
    np.save("a.npy", tall(astronaut, 1))
    run("encode a.npy -o here.imgp")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 100}
    with LocalCluster(n_workers=1, processes=False, protocol="tcp://", **options) as cluster:
        run("encode a.npy -o out/there.imgp --scheduler", cluster.scheduler_address)
    assert [path.read_bytes() for path in Path("out").iterdir()] == [Path("here.imgp").read_bytes()]
