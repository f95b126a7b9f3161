"""format.md: the methods of an exact or bounded group."""

from . import samples


def decode(data, shape, dtype, bound, model, met, holes=None):
    assert data[0] == 0
    return samples.decode(data[1:], shape, dtype, bound, met, holes)
