import numpy as np
import pytest
from reference import samples as reference

from imgcomp.coders.samples import builtin_network, decode_samples, encode_samples
from imgcomp.coders.samples.network.weights import read_network
from imgcomp.coders.samples.tiles import decode_tile, encode_tile
from imgcomp.errors import Error
from imgcomp.formats.model import Model

TYPES = [np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32]


def round_trip(samples, bound=0, holes=None, effort=3, threads=1):
    """The bytes, after checking what they decode to."""
    data = encode_samples(samples, holes, bound, effort, threads)
    decoded = np.empty_like(samples)
    decode_samples(data, decoded, holes, bound, threads)
    errors = np.abs(decoded.astype(np.int64) - samples)
    assert (errors if holes is None else errors[~holes]).max(initial=0) <= bound
    return data


def terrain(random, shape, dtype, noise=2.0, scale=20.0):
    """Smooth, with noise, and clipped to the type."""
    steps = random.normal(0, scale / 20, shape)
    values = steps.cumsum(axis=1).cumsum(axis=2) / 4 + random.normal(0, noise, shape)
    limits = np.iinfo(dtype)
    return (
        np.rint(values + (limits.min + limits.max) // 2).clip(limits.min, limits.max).astype(dtype)
    )


def odd_samples(random):
    """Of any type, shape and character."""
    dtype = TYPES[random.integers(len(TYPES))]
    limits, sides = np.iinfo(dtype), [1, 2, 3, 15, 16, 17, 33, 44, 45, 70, 150]
    shape = (random.choice([1, 1, 2, 7]), *random.choice(sides, 2), random.choice([1, 1, 2, 3, 6]))
    spread = 2.0 ** random.uniform(-2, limits.bits)
    samples = terrain(random, shape, dtype, spread * random.choice([0, 0.01, 1]), spread)
    for kind in random.choice(6, 2):
        places = random.random(shape) < random.choice([0.01, 0.5])
        if kind == 0:
            samples[places] = random.choice([limits.min, limits.max], places.sum())
        elif kind == 1:
            samples -= samples % dtype(random.integers(2, 50)) * (samples > 0)
        elif kind == 2:
            samples[:, :, : shape[2] // 2] = limits.min
        elif kind == 3:
            samples = samples.repeat(2, axis=1).repeat(3, axis=2)[:, : shape[1], : shape[2]]
        elif kind == 4:
            samples = random.integers(limits.min, limits.max, 40, dtype, True)[samples % 40]
    return samples


@pytest.mark.parametrize("seed", range(4))
def test_any_samples_come_back_within_the_bound(seed):
    random = np.random.default_rng(seed)
    for _ in range(60):
        samples = odd_samples(random)
        bound = int(random.choice([0, 0, 0, 1, 4, 300, 1 << 20, (1 << 32) - 1]))
        holes = random.random(samples.shape) < random.choice([0.1, 0.9, 1])
        effort = int(random.integers(1, 6))
        round_trip(samples, bound, holes if random.random() < 0.3 else None, effort)


@pytest.mark.parametrize(
    ("efforts", "pages", "height", "width"), [((1, 2, 3), 3, 40, 50), ((4, 5), 1, 18, 5)]
)
def test_the_documents_suffice_to_decode_any_samples(efforts, pages, height, width):
    random = np.random.default_rng(efforts)
    for _ in range(25):
        samples = odd_samples(random)[:pages, :height, :width, :3]
        bound = int(random.choice([0, 0, 2, 999]))
        holes = random.random(samples.shape) < random.choice([0, 0, 0.5])
        data = encode_samples(samples, holes, bound, int(random.choice(efforts)), 1)
        decode_samples(data, decoded := np.empty_like(samples), holes, bound, 1)
        plain = reference.decode(data, samples.shape, samples.dtype, bound, None, set(), holes)
        assert np.array_equal(plain[~holes], decoded[~holes])


@pytest.mark.parametrize("seed", [156, 224, 1281])
def test_jumps_that_overflow_the_filters_leave_idle_lanes_out(seed):
    """With these seeds a sum of magnitudes wraps to 0 in a lane that holds no sample."""
    random, shape = np.random.default_rng(seed), (2, 30, 50, 2)
    levels = [0, 1, 1024, 2047, 2048, 4095, 4096]
    samples = random.choice(levels, shape, p=[0.93, 0.04] + [0.006] * 5).astype(np.uint16)
    samples[:, :, :3] += random.integers(0, 3000, (2, 30, 3, 2), np.uint16)
    round_trip(samples, holes=random.random(shape) < 0.5)


def test_bools_come_back(random):
    round_trip(random.random((2, 30, 50, 1)) < 0.1)


def test_strided_arrays_code_like_their_copies(random):
    samples = terrain(random, (2, 90, 120, 3), np.uint8)[::-1, ::2, ::-3]
    assert round_trip(samples) == round_trip(samples.copy())


@pytest.mark.parametrize("shape", [(1, 300, 2100, 1), (1, 4100, 2, 2), (3, 40, 40, 900)])
def test_threads_do_not_change_tiles(random, shape):
    samples = terrain(random, shape, np.uint8)
    assert round_trip(samples, threads=2) == encode_samples(samples, None, 0, 3, 1)


@pytest.mark.parametrize(
    ("dtype", "noise"), [(np.uint8, 3), (np.uint16, 40), (np.int16, 3000), (np.int32, 1e6)]
)
def test_noise_costs_its_entropy(random, dtype, noise):
    samples = terrain(random, (1, 200, 300, 1), dtype, noise, scale=0)
    bits = 8 * len(round_trip(samples)) / samples.size
    assert bits - np.log2(noise * np.sqrt(2 * np.pi * np.e)) == pytest.approx(0.06, abs=0.07)


def test_random_bytes_barely_grow(random):
    samples = random.integers(0, 256, (1, 50, 50, 3), np.uint8)
    assert len(round_trip(samples)) == samples.size + 1


@pytest.mark.parametrize("channels", [1, 3])
def test_a_page_like_the_one_before_is_cheap(random, channels):
    page = terrain(random, (1, 100, 150, channels), np.uint16, noise=200)
    stack = page + random.integers(0, 2, (4, *page.shape[1:]), np.uint16)
    assert len(round_trip(stack)) < 2.2 * len(round_trip(page))


@pytest.mark.parametrize("stretch", [16, 47.3])
def test_unused_values_cost_little(random, stretch):
    samples = terrain(random, (3, 150, 150, 1), np.uint8)
    stretched = np.rint(samples * float(stretch)).astype(np.uint16)
    assert len(round_trip(stretched)) < 1.01 * len(round_trip(samples))


def test_pages_may_each_have_their_own_lattice(random):
    samples = terrain(random, (4, 100, 100, 1), np.uint8, scale=2)
    stretched = samples * np.array([7, 11, 13, 30], np.uint16)[:, None, None, None]
    assert len(round_trip(stretched)) < 1.01 * len(round_trip(samples))


def test_holes_and_a_plain_background_cost_next_to_nothing(random):
    samples = terrain(random, (1, 200, 300, 1), np.int16, noise=20)
    half = len(round_trip(samples[:, :, :150]))
    holes = np.broadcast_to((np.arange(300) >= 150)[:, None], samples.shape)
    assert len(round_trip(samples, holes=holes)) < 1.01 * half
    assert len(round_trip(np.where(holes, np.int16(-9999), samples))) < 1.03 * half


def test_an_enlarged_picture_costs_little_more_than_its_source(random):
    samples = terrain(random, (1, 100, 100, 1), np.uint16, noise=50)
    enlarged = samples.repeat(2, axis=1).repeat(3, axis=2)
    assert len(round_trip(enlarged)) < 1.3 * len(round_trip(samples))


def test_a_photograph_shrinks_with_effort(sample):
    photo = sample("chelsea")[None]
    sizes = [len(round_trip(photo, effort=effort)) for effort in range(1, 6)]
    assert 0.385 * photo.size > sizes[0] > sizes[1] > sizes[2] > 1.02 * sizes[3] > 1.02 * sizes[4]


def test_a_network_never_costs_bytes(random):
    for _ in range(40):
        samples, bound = odd_samples(random), int(random.choice([0, 0, 3]))
        assert len(round_trip(samples, bound, effort=5)) <= len(round_trip(samples, bound))


def mutate_and_decode(random):
    samples, bound = odd_samples(random), int(random.choice([0, 0, 2, 1 << 20]))
    holes = random.random(samples.shape) < 0.3 if random.random() < 0.3 else None
    data = encode_samples(samples, holes, bound, int(random.integers(3, 6)), 1)
    refused = 0
    for _ in range(12):
        damaged = bytearray(data)
        for _ in range(random.integers(1, 4)):
            damaged[random.integers(min(len(data), random.choice([8, 80, 1 << 30])))] ^= int(
                random.integers(1, 256)
            )
        length = random.choice([len(data), random.integers(len(data) + 1)], p=[0.8, 0.2])
        out = np.empty(
            samples.shape, TYPES[random.integers(6)] if length % 5 == 0 else samples.dtype
        )
        try:
            decode_samples(bytes(damaged[:length]), out, holes, bound, 1)
        except Error:
            refused += 1
    return refused


def test_crafted_weights_still_round_trip(random):
    for _ in range(30):
        arrays = dict(builtin_network(int(random.integers(4, 6))).arrays)
        for name in random.choice([name for name in arrays if name[-6:] != "widths"], 2):
            low, high = (-1, 5) if name == "samples_haste" else (-32768, 32768)
            arrays[name] = np.array(
                random.integers(low, high, arrays[name].shape), arrays[name].dtype
            )
        network = read_network(Model("samples", "exact", arrays))
        samples, bound = odd_samples(random), int(random.choice([0, 2]))
        form, body = encode_tile(samples, None, bound, 0, network)
        decode_tile(form, body, decoded := np.empty_like(samples), None, bound, network)
        assert np.abs(decoded.astype(np.int64) - samples).max() <= bound


def test_mutated_streams_are_refused_or_decode_to_something(random):
    assert sum(mutate_and_decode(random) for _ in range(40)) > 200


if __name__ == "__main__":
    import sys
    import time

    generator, end, rounds = np.random.default_rng(), time.monotonic() + float(sys.argv[1]), 0
    while time.monotonic() < end:
        round_trip(odd_samples(generator), int(generator.choice([0, 3])), effort=5)
        mutate_and_decode(generator)
        rounds += 1
    print(f"{rounds} streams, and 12 damaged copies of each")
