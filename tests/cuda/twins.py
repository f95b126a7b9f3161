"""Every kernel against its CPU twin. `test_cuda.py` runs this on a GPU, or in the simulator."""

import os
import pickle
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from golden import FOLDER

import imgcomp
from imgcomp import learn
from imgcomp.coders.block.codebook import Codebook
from imgcomp.coders.block.cuda import batching
from imgcomp.coders.block.cuda.codeword_search import GpuSearch
from imgcomp.coders.block.cuda.projection import GpuMapping
from imgcomp.coders.block.encoder.codeword_search import CodewordSearch
from imgcomp.coders.block.transform import Mapping
from imgcomp.errors import DeviceError
from imgcomp.jit.cuda import runtime
from imgcomp.learn import autoencoders, backpropagation, hebbian, kohonen
from imgcomp.learn.autoencoders import TRAINERS
from imgcomp.learn.covariance import covariance
from imgcomp.learn.cuda import backpropagation as gpu_backpropagation
from imgcomp.learn.cuda import rows, sampling
from imgcomp.learn.lloyd import draw_by_norm
from imgcomp.learn.nearest import assign
from imgcomp.learn.placement import placed
from imgcomp.learn.points import column_means, dealer, normalised
from imgcomp.learn.sanger import apply_sanger, new_layer
from imgcomp.primitives.fixed_point import DenseLayer, packed, padded_width

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")  # int32 sums wrap by design
on_hardware = pytest.mark.skipif(runtime.SIMULATED, reason="too slow in the simulator")


def size(simulated, real):
    return simulated if runtime.SIMULATED else real


@pytest.fixture(scope="session", autouse=True)
def launches():
    """Saves arguments of each kernel, so that it is compiled for the types that it really gets."""

    def on_host(value):
        if isinstance(value, tuple):
            return type(value)(*map(on_host, value))
        return np.zeros((2,) * value.ndim, value.dtype) if hasattr(value, "copy_to_host") else value

    def launch(kernel, blocks, *arguments):
        arrays = [value for value in arguments if hasattr(value, "copy_to_host")]
        assert all(array.is_c_contiguous() for array in arrays)
        assert not any(isinstance(value, np.ndarray) for value in arguments)
        name = kernel.function.__module__, kernel.function.__name__
        seen[name, str([array.dtype for array in arrays])] = name, [*map(on_host, arguments)]
        plain_launch(kernel, blocks, *arguments)

    seen, plain_launch = {}, runtime.Kernel.launch
    runtime.Kernel.launch = launch
    if runtime.SIMULATED:
        runpy.run_path(str(Path(__file__).with_name("scheduler.py")))
    yield
    Path(os.environ.get("LAUNCHES", os.devnull)).write_bytes(pickle.dumps(list(seen.values())))


@pytest.fixture(params=["kept", "streamed"])
def memory(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(rows, "free_bytes", lambda: 1000)


def both(x):
    """The normalised points on the CPU and on the GPU."""
    return [normalised(placed(x, device, 1), 1).values for device in ("cpu", "cuda")]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.uint32])
def test_means_covariance_and_normalising(random, dtype):
    x = random.uniform(0, 255, (5, size(21, 300_001))).astype(dtype).T[::-1]
    table = placed(x, "cuda", 2)
    assert np.allclose(column_means(table), column_means(x), rtol=1e-12)
    assert np.allclose(covariance(table, 1), covariance(x, 1), atol=0.2)
    here, there = both(x)
    assert np.array_equal(there.kept.values.copy_to_host(), here)


def test_covariance_over_several_tiles_and_pieces(random, monkeypatch):
    wide = random.standard_normal((size(9, 5000), size(66, 200))) + 1e6
    assert np.allclose(covariance(placed(wide, "cuda", 1), 1), covariance(wide, 1), atol=1e-5)
    monkeypatch.setattr(rows, "free_bytes", lambda: 1000)
    long = random.standard_normal((70, 3))
    assert np.allclose(covariance(placed(long, "cuda", 1), 1), covariance(long, 1), atol=1e-5)


def test_large_input_is_sent_by_several_threads(random, monkeypatch):
    monkeypatch.setattr(rows, "_STAGING_BYTES", 240)
    monkeypatch.setattr(rows, "_staging", rows._staging.__wrapped__)
    x = random.integers(1000, size=(301, 6))[:, ::2]
    with runtime.using_gpu():
        ((_, sent),) = placed(x, "cuda", 3).pieces()
    assert np.array_equal(sent.copy_to_host(), x)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e300])
def test_a_bad_value_that_the_sample_misses_is_found(bad):
    x = np.ones((1100, 1))
    x[1] = bad
    with pytest.raises(imgcomp.OptionError):
        learn.kmeans(x, 2, device="cuda")


def test_assignment(random, memory):
    here, there = both(random.standard_normal((size(70, 3001), size(9, 70))))
    centres = here[[*range(size(65, 200)), 3]]  # of two equal centres, the first wins
    expected, found = assign(here, centres, 1), assign(there, centres, 1)
    assert np.array_equal(found.labels, expected.labels)
    assert np.array_equal(found.counts(), expected.counts())
    assert np.allclose(found.errors, expected.errors, atol=1e-4)
    assert np.allclose(found.sums, expected.sums, atol=1e-4)


def test_drawing_by_norm(random, memory):
    places = np.arange(20) + 0.3
    expected, found = (draw_by_norm(side, places) for side in both(random.laplace(size=(150, 3))))
    assert np.array_equal(found[0], expected[0]) and np.allclose(found[1], expected[1])


def test_a_shuffle_on_the_gpu_deals_each_row_once_an_epoch(random, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_SHUFFLED_BY_HOST", 0)
    deal = dealer(both(np.zeros((300, 1)))[1], random)
    epochs = np.concatenate([deal(100), deal(500)]).reshape(2, 300)
    assert (np.sort(epochs) == np.arange(300)).all()
    assert (
        abs(np.corrcoef([*epochs, np.arange(300), np.roll(epochs[0], 1)]) - np.eye(4)).max() < 0.2
    )


def test_sangers_rule(random, memory):
    width, count, batch = size((19, 3, 8), (600, 150, 256))
    start, layers = random.standard_normal((count, width)) / width**0.5, []
    batches = random.integers(40, size=(2, batch))
    for points in both(random.standard_normal((40, width))):
        layers.append(new_layer(start, batch))
        apply_sanger(layers[-1], points, batches, np.array([0.01, 0.9]))
    assert np.allclose(layers[1].weights, layers[0].weights, atol=1e-5)
    assert np.allclose(layers[1].variances, layers[0].variances, rtol=1e-4)


def test_kohonens_rule(random, memory):
    shape, width, batch = size(((2, 3), 5, 9), ((13, 11), 150, 1000))
    sides, maps = both(random.standard_normal((400, width))), []
    batches, schedule = random.integers(400, size=(2, batch)), np.array([[1.3, 0.9], [0.5, 0.4]])
    for points in sides:
        maps.append(sides[0][: shape[0] * shape[1]].copy())
        kohonen.apply_kohonen(maps[-1], shape, points, batches, schedule, 1)
    assert np.allclose(*maps, atol=1e-4)


@pytest.mark.parametrize("variant", TRAINERS)
def test_backpropagation(variant, monkeypatch):
    if runtime.SIMULATED:
        for module in (backpropagation, gpu_backpropagation):
            monkeypatch.setattr(module, "BATCH", 8)
    if variant is None:
        monkeypatch.setattr(rows, "free_bytes", lambda: 1000)
    width, latents, steps = size((7, 3, 2 if variant == "linear" else 1), (70, 20, 2))
    trainers = []
    for points in both(np.random.default_rng(0).standard_normal((50, width))):
        random, trainer = np.random.default_rng(1), TRAINERS[variant]
        trainer = small(trainer)(np.eye(width), latents, random)
        trainer.spread = 1 if variant == "denoising" else 5  # penalties weigh as much as errors
        trainer.adam.parameters[:] += random.normal(0, 0.05, len(trainer.adam.parameters))
        batches = random.integers(50, size=(steps, backpropagation.BATCH))
        draws = trainer.draw(points, batches, random)
        backpropagation.descent(trainer, points)(batches, np.full(steps, 0.01), draws)
        trainers.append(trainer)
    expected, found = (trainer.adam for trainer in trainers)
    assert np.allclose(found.gradients, expected.gradients, atol=2e-4 * expected.gradients.max())
    assert np.mean(abs(found.parameters - expected.parameters) < 1e-5) > 0.999


def small(trainer):
    """With 16 hidden units in the simulator, which takes a millisecond for each barrier."""

    class Small(trainer):
        def initial(self, *arguments):
            kept = {backpropagation.HIDDEN_UNITS: size(16, None)}
            return [
                m[tuple(slice(kept.get(n)) for n in m.shape)] for m in super().initial(*arguments)
            ]

    return Small


@pytest.mark.parametrize(("units", "shift"), [(0, 0), (32, 14)])
def test_layers_wrap_round_and_saturate_alike(random, units, shift):
    count, inputs, outputs = size((3, 25, 20), (1001, 169, 130))

    def noise(*shape):
        return (random.integers(-32768, 32768, shape) >> random.integers(16, size=shape)).astype(
            "h"
        )

    hidden = DenseLayer(packed(noise(inputs, units)), shift) if units else None
    mapping = Mapping(DenseLayer(packed(noise(units + inputs, outputs)), shift), hidden)
    blocks = np.pad(noise(count, inputs), ((0, 0), (0, padded_width(inputs) - inputs)))
    blocks[0, :inputs] = -32768
    assert np.array_equal(GpuMapping(mapping).apply(blocks), mapping.apply(blocks))


@pytest.mark.parametrize(("largest", "price"), [(300, 0.0), (300, 900.0), (32767, 1e9)])
def test_codebook_search(random, largest, price):
    count, side, stages, words = size((5, 4, 3, 5), (1001, 9, 12, 150))
    codewords = random.integers(-largest, largest, (stages, words, side**2)) // 4
    codewords[:, 3] = codewords[:, 1]
    odds = random.integers(1, 256, (stages, words), np.uint8)
    arrays = {"codewords": codewords.astype(np.int16), "codeword_odds": odds}
    model = imgcomp.Model("kmeans", "codebook", arrays)
    blocks = np.zeros((count, padded_width(side**2)), np.int16)
    blocks[:, : side**2] = random.integers(-32768, 32768, (count, side**2))
    blocks >>= random.integers(6, size=(count, 1), dtype=np.int16)
    codebook = Codebook(model, side)
    expected, found = (on(codebook).search(blocks, price) for on in (CodewordSearch, GpuSearch))
    assert all(map(np.array_equal, found, expected))


@pytest.mark.parametrize("fixed_rate", [False, True])
@pytest.mark.parametrize("kind", ["basis_5", "network", "codebook"])
def test_files_are_the_same_bytes(sample, kind, fixed_rate):
    model, side = imgcomp.load_model(FOLDER / f"{kind}.imgm"), size(11, 301)
    pixels = sample("astronaut")[100 : 100 + side, 200 : 200 + side, : 1 if fixed_rate else 3]
    files = {
        imgcomp.encode(pixels, model, fixed_rate=fixed_rate, device=on) for on in ("cpu", "cuda")
    }
    assert len(files) == 1


def test_so_are_those_of_a_basis_without_the_constant_block(sample):
    arrays = dict(imgcomp.load_model(FOLDER / "basis_5.imgm").arrays)
    arrays["basis"] = 4096 * np.eye(*arrays["basis"].shape, dtype=np.int16)
    model, side = imgcomp.Model("pca", "basis", arrays), size(11, 301)
    pixels = sample("camera")[100 : 100 + side, 200 : 200 + side]
    assert len({imgcomp.encode(pixels, model, device=on) for on in ("cpu", "cuda")}) == 1


def test_waiting_requests_share_a_launch(monkeypatch):
    def work(blocks, setting):
        sizes.append(len(blocks))
        if setting == 0:
            raise RuntimeError("out of memory")
        return (blocks * setting,)

    monkeypatch.setattr(batching, "_SAMPLES_PER_LAUNCH", 10)
    sizes, batcher = [], batching.Batcher(work)
    requests = [(np.full((count, 2), count), count % 2 + 1) for count in (1, 2, 3, 4)]
    with ThreadPoolExecutor(4) as pool:
        with runtime.using_gpu():
            answers = [pool.submit(batcher, *request) for request in requests]
            while len(batcher._waiting) < 4:
                threading.Event().wait(0.001)
        for (blocks, setting), answer in zip(requests, answers, strict=True):
            assert np.array_equal(answer.result()[0], blocks * setting)
    assert sorted(sizes) == [1, 4, 5]
    with pytest.raises(DeviceError, match="out of memory"):
        batcher(requests[0][0], 0)


def test_a_forked_child_is_told_why_it_has_no_gpu(monkeypatch):
    runtime.start()
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(DeviceError, match="spawn"):
        learn.pca(np.eye(3), 1, device="cuda")


@pytest.mark.parametrize(
    "learner",
    [
        lambda x, **more: learn.pca(x, 2, **more),
        lambda x, **more: learn.kmeans(x, 2, epochs=1, curve=[], **more),
        lambda x, **more: learn.som(x, (1, 2), epochs=1, **more),
        lambda x, **more: learn.gha(x, 1, epochs=1, curve=[], **more),
    ],
)
def test_learners_agree(random, learner):
    x = random.standard_normal((20, 3)) * [3, 2, 1]
    assert np.allclose(learner(x, device="cuda"), learner(x, device="cpu"), atol=1e-4)


@on_hardware
@pytest.mark.parametrize("method", imgcomp.options.BLOCK_METHODS)
def test_trained_models_agree_and_repeat(sample, psnr, method):
    images, test = [sample("astronaut"), sample("camera")], sample("chelsea")
    here, there, again = (
        imgcomp.train(images, method=method, device=on) for on in ("cpu", "cuda", "cuda")
    )
    assert there.id == again.id
    scores = []
    for model in (here, there):  # at one size: twice the bytes buy about 4 dB
        data = imgcomp.encode(test, model, quality=50)
        scores.append(psnr(test, imgcomp.decode(data, model)) - 4 * np.log2(len(data)))
    assert abs(scores[0] - scores[1]) < 0.05


@pytest.mark.skipif(not runtime.SIMULATED, reason="on a GPU, the benchmark runs these tests")
def test_the_benchmark_runs(sample, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    import benchmark_cuda

    monkeypatch.setattr(hebbian, "_BATCH", 8)
    for module in (autoencoders, backpropagation, gpu_backpropagation):
        monkeypatch.setattr(module, "BATCH", 8)
    sizes = benchmark_cuda.Sizes(8, 4, 2, (1, 2), image_side=5, thumbnails=2, repeats=1)
    images, models = [sample("camera")], {"pca": imgcomp.load_model(FOLDER / "basis_5.imgm")}
    lines = [
        *benchmark_cuda.compare_learners(images, sizes),
        *benchmark_cuda.compare_encoding(images, models, sizes),
    ]
    assert [passed for _, passed in lines] == [True] * 7, lines
