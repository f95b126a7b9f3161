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


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1")
@pytest.mark.parametrize("short", range(5))
def test_bounds_checks_cover_vectors(short):
    arrays = [np.zeros(32, np.int16), np.zeros(32, np.int16), np.zeros(8, np.int32)]
    arrays += [np.zeros((3, 16), np.int32), np.zeros((5, 32), np.int16)]
    arrays[short] = arrays[short][:-1]
    with pytest.raises(IndexError, match=r"^index is out of bounds$"):
        exercise(*arrays)
