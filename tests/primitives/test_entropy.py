import numpy as np
import pytest

from imgcomp.errors import DamagedFileError
from imgcomp.jit.decorators import kernel
from imgcomp.primitives import rans
from imgcomp.primitives.tokens import (
    COST_SCALE,
    MAX_MAGNITUDE,
    TOKEN_OF,
    bounds_from_table,
    code_integer,
    expand_tables,
    heavy_tailed,
    table_from_counts,
)

TABLES = expand_tables(table_from_counts(heavy_tailed(np.array([0.05, 2.0, 500.0]))))


@kernel
def write(stream, bounds, tables, values):
    for index in range(len(values)):
        code_integer(stream, bounds, tables[index], True, values[index])


@kernel
def read(stream, bounds, tables, values):
    for index in range(len(values)):
        values[index] = code_integer(stream, bounds, tables[index], True, None)


def encode(tables, values):
    stream = rans.writing(2 * len(values))
    write(stream, TABLES.bounds, tables, values)
    return rans.finish(stream)


def decode(data, tables):
    stream, values = rans.reading(data), np.empty(len(tables), np.int64)
    read(stream, TABLES.bounds, tables, values)
    rans.check_finished(stream)
    return values


def test_any_values_come_back_under_any_table(random):
    for length in [*range(40), 5000]:
        tables = random.integers(3, size=length)
        values = np.rint(random.standard_cauchy(length) ** 3).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
        assert np.array_equal(decode(encode(tables, values.astype(int)), tables), values)


@pytest.mark.parametrize("length", [20, 20_000])
def test_a_stream_is_within_three_bytes_of_its_code_length(random, length):
    values = np.rint(random.laplace(0, 2, length)).astype(int)
    bits = TABLES.costs[1, TOKEN_OF[abs(values)]].sum() / COST_SCALE + np.count_nonzero(values)
    assert abs(len(encode(np.ones(length, int), values)) - bits / 8) < 3 + bits / 4000


def test_a_stream_with_bytes_to_spare_is_refused(random):
    tables = np.ones(200, int)
    data = encode(tables, random.integers(-5, 5, 200))
    with pytest.raises(DamagedFileError):
        decode(data + bytes(4), tables)


def test_every_symbol_gets_slots_whatever_the_odds(random):
    for symbols in (2, 32, 4096):
        bounds = bounds_from_table(random.integers(256, size=(9, symbols), dtype=np.uint8))
        assert (bounds[:, 0] == 0).all() and (bounds[:, -1] == rans.TOTAL).all()
        assert np.diff(bounds.astype(int)).min() >= 2
