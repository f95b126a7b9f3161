"""Frozen containers keep giving their arrays, and format-mapped.md suffices for that."""

import io

import golden
import numpy as np
import pytest
from reference import container

import imgcomp
from imgcomp.formats.builtin import FIRST_MIXTURE, builtin_model

FROZEN = golden.Folder("types")
# What the plain decoder must meet in each file.
COVERS = {
    "fields": {
        "fields",
        "a zero",
        "under a unit",
        "below the knee",
        "above the knee",
        "listed holes",
    },
    "doubles": {"float64", "stored bits"},
    "halves": {"zeros"},
    "complex": {"complex64"},
    "decimals": {"lattice", "one value"},
    "normalised": {"table", "corrections"},
    "rescaled": {"a map for each plane"},
    "moving_holes": {"a mask's later plane", "a break near the end"},
    "smooth": {"mapped within", "within"},
    "flags": {"table"},
    "missing": {"offsets of none"},
    "bounded": {"mapped within", "one value"},
    "lossy": {"mapped with loss", "lossy"},
    "lossy_int32": {"masked", "steps", "lossy"},
    "int64": {"steps", "remainders"},
    "nodata": {"int8", "masked", "within"},
    "axes": {"bool", "2 pages"},
}


def test_every_golden_file_is_listed():
    assert {*FROZEN.files} == {*COVERS}


@pytest.mark.parametrize("name", COVERS)
def test_both_decoders_give_the_array_of_a_golden_file(name):
    data = FROZEN[name]
    file = imgcomp.decode_file(data, format="npy")
    assert golden.short_hash(file) == FROZEN.hash_of(name)
    model = builtin_model(FIRST_MIXTURE).to_embedded_bytes() if "lossy" in name else None
    plain = container.decode(data, [container.read_model(model)] if model else [], met := set())
    frozen = np.load(io.BytesIO(file))
    assert (plain.shape, plain.dtype) == (frozen.shape, frozen.dtype)
    assert plain.tobytes() == frozen.tobytes()
    assert met >= COVERS[name]
