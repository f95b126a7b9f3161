"""Frozen files of the coder of samples keep their samples, and format-samples.md suffices."""

import io

import golden
import numpy as np
import pytest
from reference import container

import imgcomp

FROZEN = golden.Folder("samples")
# What the plain decoder must meet in each file.
COVERS = {
    "background": {"one state", "copy 1", "copy 2", "copy 3"},
    "bands": {"reference 1", "coarseness 4"},
    "bounded": {"bound 2", "int8"},
    "bounded_network": {"network 3", "bound 2", "offer", "follower"},
    "colour": {"plain tile", "16 states", "related 1", "rest 1"},
    "deep_network": {"network 3", "wide bin", "escape"},
    "enlarged": {"copy 6", "int16"},
    "large_network": {"network 3", "16 states", "follower"},
    "listed": {"ranked tile", "listed levels"},
    "quick": {"rest 3"},
    "raw": {"raw tile"},
    "small_network": {"network 2", "one state", "offer"},
    "tiles": {"2 sample tiles", "bound 1"},
    "wide": {"split tile", "int32"},
}


@pytest.mark.parametrize("name", COVERS)
def test_both_decoders_give_the_frozen_samples(name):
    data = FROZEN[name]
    file = imgcomp.decode_file(data, format="npy")
    assert golden.short_hash(file) == FROZEN.hash_of(name)
    assert np.array_equal(container.decode(data, [], met := set()), np.load(io.BytesIO(file)))
    assert met >= COVERS[name]
