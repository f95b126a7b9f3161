import io
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import dask.array
import fsspec
import numpy as np
import pytest
from PIL import Image

import imgcomp
from imgcomp.formats.layout import Layout
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.pages import encode_pages

GOLDEN = Path(__file__).parents[1] / "golden"
pytestmark = pytest.mark.usefixtures("small_tiles")


class CountedFile(io.BytesIO):
    bytes_read = 0

    def read(self, count=-1):
        self.bytes_read += len(data := super().read(count))
        return data


@pytest.fixture
def photo(sample):
    return sample("astronaut")


@pytest.fixture
def server():
    """Its `files` are served by path. Those below /whole/ ignore a request's range."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if (data := host.files.get(self.path)) is None:
                return self.send_error(404)
            asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            if is_part := asked and not self.path.startswith("/whole/"):
                data = data[int(asked[1]) : int(asked[2]) + 1]
            self.send_response(206 if is_part else 200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            if self.command == "GET":
                host.bytes_sent += self.wfile.write(data)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as host:
        host.files, host.bytes_sent, host.url = {}, 0, f"http://127.0.0.1:{host.server_port}"
        threading.Thread(target=host.serve_forever, args=[0.01], daemon=True).start()
        yield host
        host.shutdown()


def random_index(random, shape):
    def term(length):
        if random.random() < 0.25:
            return int(random.integers(-length, length))
        ends = (
            None if random.random() < 0.3 else random.integers(-length - 9, length + 9)
            for _ in "ab"
        )
        return slice(*ends, random.choice([None, 1, 1, -1, 2, -3, 63, -65, 100]))

    terms = list(map(term, shape))
    axis = random.integers(len(shape))
    if random.random() < 0.2:
        terms[axis] = random.integers(-shape[axis], shape[axis], random.integers(4)).tolist()
    elif random.random() < 0.1:
        terms[axis] = random.random(shape[axis]) < 0.5
    start, stop = sorted(random.integers(0, len(shape) + 1, 2))
    terms[start:stop] = [[...], terms[start:stop], [None, ...]][random.integers(3)]
    terms.insert(random.integers(len(terms) + 1), None) if random.random() < 0.2 else None
    return tuple(terms)


@pytest.mark.parametrize(
    ("shape", "axes", "options"),
    [
        ((130, 193, 3), "YXC", {"quality": 40}),
        ((2, 129, 66, 1), "ZYXC", {"quality": 40}),
        ((150, 131), "YX", {}),
        ((19, 9, 8), "ZYX", {}),
        ((19, 9, 8), "ZYX", {"quality": 60}),
        ((3, 2, 5, 7, 6), "TCZYX", {}),
        ((70, 66, 3), "YXZ", {}),
        ((5000,), "X", {}),
    ],
)
def test_indexing_is_numpy_s(photo, random, shape, axes, options):
    pixels = photo[: shape[0], : shape[1]] if axes == "YXC" else np.resize(photo[..., 0], shape)
    data = encode(pixels, axes, options)
    whole, image = imgcomp.decode(data), imgcomp.open_array(data, threads=1)
    assert (image.shape, image.dtype, image.ndim, len(image)) == (shape, "u1", len(shape), shape[0])
    assert np.array_equal(np.asarray(image), whole)
    for _ in range(120):
        found, expected = image[key := random_index(random, shape)], whole[key]
        assert type(found) is type(expected)
        assert np.array_equal(found, expected), key


def encode(pixels, axes, options):
    layout, options = Layout(pixels.shape, pixels.dtype, axes), options or {"lossless": True}
    return encode_pages(layout.to_stack(pixels), layout, None, EncodeOptions(**options))


@pytest.mark.parametrize("key", [512, (0, -513), (0, 0, 0, 0), (..., ...), 1.5, "a", True, 2**70])
def test_a_bad_index_is_an_index_error(photo, key):
    with pytest.raises(IndexError):
        imgcomp.open_array(imgcomp.encode(photo[:20, :20]))[key]


def test_chunks_follow_the_array_s_own_axes(photo):
    assert imgcomp.open_array(imgcomp.encode(photo)).chunks == (64, 64, 3)
    stack = np.resize(photo, (5, 3, 2, 9, 9))
    assert imgcomp.open_array(encode(stack, "TZCYX", {})).chunks == (2, 3, 2, 9, 9)


@pytest.mark.parametrize("options", [{}, {"quality": 90}])
def test_a_crop_reads_little_of_a_file_or_of_a_pack(photo, tmp_path, options):
    with imgcomp.create_pack(tmp_path / "set.imgp", **options) as pack:
        pack.add("a/b.png", photo)
    file = CountedFile(data := imgcomp.encode(photo, **options))
    packed, expected = CountedFile((tmp_path / "set.imgp").read_bytes()), imgcomp.decode(data)
    for source, image in [
        (file, imgcomp.open_array(file)),
        (packed, imgcomp.open_pack(packed).open_array("a/b.png")),
    ]:
        assert np.array_equal(image[100:140, 310:330], expected[100:140, 310:330])
        assert source.bytes_read < len(data) * 7 / 64
    assert np.array_equal(imgcomp.open_array(tmp_path / "set.imgp/a/b.png")[9], expected[9])


def test_a_url_is_read_by_ranges(photo, server, tmp_path):
    with imgcomp.create_pack(tmp_path / "set.imgp") as pack:
        pack.add("b.png", photo)
    server.files["/a.imgc"] = server.files["/whole/a.imgc"] = data = imgcomp.encode(photo)
    server.files["/set.imgp"] = (tmp_path / "set.imgp").read_bytes()
    for path, most in ("/a.imgc", 0.03), ("/set.imgp/b.png", 0.03), ("/whole/a.imgc", 1):
        server.bytes_sent, image = 0, imgcomp.open_array(server.url + path)
        assert np.array_equal(image[70:90, 70:90], photo[70:90, 70:90])
        assert server.bytes_sent <= most * len(data)
        assert np.array_equal(pickle.loads(pickle.dumps(image))[-1], photo[-1])
    with pytest.raises(imgcomp.InputError, match=r"cannot read http.*no such file"):
        imgcomp.open_array(server.url + "/none.imgc")


def test_a_model_is_found_above_a_path_or_a_url(photo, trained, tmp_path):
    model = trained("pca")
    data = imgcomp.encode(photo[:99, :99], model)
    for root in str(tmp_path), f"memory://{tmp_path.name}":
        with fsspec.open(f"{root}/sub/a.imgc", "wb") as file:
            file.write(data)
        with pytest.raises(imgcomp.MissingModelError):
            imgcomp.open_array(f"{root}/sub/a.imgc")
        with fsspec.open(f"{root}/{model.id}.imgm", "wb") as file:
            file.write(model.to_bytes())
        assert np.array_equal(imgcomp.open_array(f"{root}/sub/a.imgc"), imgcomp.decode(data, model))


def test_threads_and_dask_share_it(photo, tmp_path):
    (path := tmp_path / "a.imgc").write_bytes(data := imgcomp.encode(photo[:256], quality=50))
    whole = imgcomp.decode(data)
    with path.open("rb") as file, imgcomp.open_array(file) as image:
        with ThreadPoolExecutor(4) as pool:
            bands = pool.map(lambda top: image[top : top + 16], range(0, 256, 16))
            assert np.array_equal(np.vstack(list(bands)), whole)
        for chunks in image.chunks, "auto":
            lazy = dask.array.from_array(image, chunks)
            assert np.array_equal(lazy[::-3, [5, 400]].compute(), whole[::-3, [5, 400]])
    with pytest.raises(imgcomp.InputError, match="closed"):
        image[0]


def test_a_pickled_one_notices_that_its_file_changed(photo, tmp_path):
    (path := tmp_path / "a.imgc").write_bytes(imgcomp.encode(photo[:99]))
    pickled = pickle.dumps(imgcomp.open_array(path))
    assert len(pickled) < 1000
    path.write_bytes(imgcomp.encode(photo[:98]))
    with pytest.raises(imgcomp.InputError, match="changed"):
        pickle.loads(pickled)


def test_the_pixel_limit_is_on_what_is_read_at_once(photo):
    image = imgcomp.open_array(data := imgcomp.encode(photo), max_pixels=10_000)
    assert np.array_equal(image[::8, ::8], photo[::8, ::8])
    with pytest.raises(imgcomp.LimitError, match="a region of 512×20×3"):
        image[:20]
    with pytest.raises(imgcomp.LimitError, match="a tile of 64×64×3"):
        imgcomp.open_array(data, max_pixels=4000)


def test_a_jpeg_and_the_first_release_s_files_open_whole(photo):
    Image.fromarray(photo[:40, :50]).save(jpeg := io.BytesIO(), "jpeg")
    old = [path.read_bytes() for path in sorted(GOLDEN.glob("bounded_*.imgc"))]
    assert old
    for data in imgcomp.encode_file(jpeg.getvalue()), *old:
        assert np.array_equal(imgcomp.open_array(data)[::-2, 1:], imgcomp.decode(data)[::-2, 1:])


def test_damage_costs_only_the_regions_that_need_its_tile(photo):
    damaged = bytearray(imgcomp.encode(photo))
    damaged[200] ^= 1
    image = imgcomp.open_array(damaged)
    assert np.array_equal(image[64:], photo[64:])
    with pytest.raises(imgcomp.DamagedFileError, match="at region 0,0,64,64; `imgcomp repair`"):
        image[63, 63]


@pytest.mark.parametrize("source", [None, 3, io.StringIO("a"), "no/such.imgc", b"", "nosuch://a"])
def test_a_bad_source_is_an_error_of_ours(source):
    with pytest.raises(imgcomp.Error):
        imgcomp.open_array(source)
