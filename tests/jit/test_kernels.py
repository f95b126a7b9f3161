import numba
import numpy as np
import pytest

from imgcomp.jit import vectors as v
from imgcomp.jit.decorators import kernel


@kernel
def exercise(first, second, places, wide, narrow):
    a, b = v.load(first, 0, 32), v.load(second, 0, 32)
    products = v.pair_products(a, b)
    v.store(wide, 0, products)
    v.store(wide, 1, v.where_less(products, 0, 7, products >> 3))
    picked = v.permute(v.take(products, 0, 1, 8), v.load(places, 0, 8))
    v.store(wide, 2, v.join(picked, v.convert(v.gather(first, v.load(places, 0, 8)), np.int32)))
    v.store(narrow, 0, v.add_saturating(a, b))
    v.store(narrow, 1, a * b)
    v.store(narrow, 2, v.interleave(a, 2, 16))
    v.store(narrow, 3, v.saturate(v.convert(a, np.int32) * 3))
    v.store(narrow, 4, v.multiply_q15(a, b))
    return v.total(products), v.lowest(a), v.mask_less(a, b)


def test_operations_match_numpy_even_where_they_wrap(random):
    for _ in range(50):
        a, b = random.integers(-32768, 32768, (2, 32), dtype=np.int16)
        a[:2] = b[:2] = -32768
        places = random.integers(8, size=8, dtype=np.int32)
        wide, narrow = np.zeros((3, 16), np.int32), np.zeros((5, 32), np.int16)
        total, lowest, mask = exercise(a, b, places, wide, narrow)
        products = (a.astype(np.int64) * b).reshape(16, 2).sum(axis=1).astype(np.int32)
        assert np.array_equal(wide[0], products)
        assert np.array_equal(wide[1], np.where(products < 0, 7, products >> 3))
        assert np.array_equal(wide[2], np.concatenate([products[places], a[places]]))
        assert np.array_equal(narrow[0], (a.astype(int) + b).clip(-32768, 32767))
        assert np.array_equal(narrow[1], a * b)
        assert np.array_equal(narrow[2], a.reshape(2, 16).T.ravel())
        assert np.array_equal(narrow[3], (a.astype(int) * 3).clip(-32768, 32767))
        assert np.array_equal(narrow[4], ((a.astype(int) * b + 2**14) >> 15).astype(np.int16))
        assert (total, lowest) == (products.sum(dtype=np.int32), a.min())
        assert mask == sum(1 << lane for lane in range(32) if a[lane] < b[lane])


def lanes_of(dtype, lanes, random):
    """With many ties and extremes."""
    limits = np.iinfo(dtype)
    values = random.integers(limits.min, limits.max, lanes, dtype, endpoint=True)
    return np.where(random.random(lanes) < 0.3, random.choice([limits.min, limits.max]), values)


@pytest.mark.parametrize("lanes", [4, 8, 16, 24, 32, 64, 128])
def test_products_of_every_width(lanes, random):
    @kernel
    def multiply(first, second, sums, fractions):
        a, b = v.load(first, 0, lanes), v.load(second, 0, lanes)
        v.store(sums, 0, v.pair_products(a, b))
        v.store(sums, 1, v.pair_products(a, v.load(second, 0, 2)))
        v.store(fractions, 0, v.multiply_q15(a, b))

    sums, fractions = np.zeros((2, lanes // 2), np.int32), np.zeros(lanes, np.int16)
    for _ in range(50):
        a, b = (lanes_of(np.int16, lanes, random).astype(np.int64) for _ in range(2))
        multiply(a.astype(np.int16), b.astype(np.int16), sums, fractions)
        expected = [(a * b).reshape(-1, 2).sum(axis=1), a.reshape(-1, 2) @ b[:2]]
        assert np.array_equal(sums, np.array(expected).astype(np.int32))
        assert np.array_equal(fractions, ((a * b + 2**14) >> 15).astype(np.int16))


@pytest.mark.parametrize("lanes", [8, 16, 32, 64])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16, np.int32, np.float32])
def test_comparisons_of_every_width(dtype, lanes, random):
    @kernel
    def compare(first, second):
        a, b = v.load(first, 0, lanes), v.load(second, 0, lanes)
        return v.mask_less(a, b), v.count_less(a, b)

    drawn = np.int32 if dtype is np.float32 else dtype
    for _ in range(50):
        a, b = (lanes_of(drawn, lanes, random).astype(dtype) for _ in range(2))
        mask, count = compare(a, b)
        assert mask % 2**64 == sum(1 << int(lane) for lane in np.flatnonzero(a < b))
        assert count == np.count_nonzero(a < b)


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1")
@pytest.mark.parametrize("short", range(5))
def test_bounds_checks_cover_vectors(short):
    arrays = [np.zeros(32, np.int16), np.zeros(32, np.int16), np.zeros(8, np.int32)]
    arrays += [np.zeros((3, 16), np.int32), np.zeros((5, 32), np.int16)]
    arrays[short] = arrays[short][:-1]
    with pytest.raises(IndexError, match=r"^index is out of bounds$"):
        exercise(*arrays)
