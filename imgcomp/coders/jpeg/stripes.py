"""One stripe of a frame as one stream: any earlier steps, the planes, then any remainders."""

from collections.abc import Sequence

import numpy as np

from imgcomp.coders.jpeg.component_planes import limited_steps, planes_of
from imgcomp.coders.jpeg.components import Component
from imgcomp.coders.jpeg.context import CONTEXT, new_history
from imgcomp.coders.jpeg.inference import LANES, TURNS, lane_type
from imgcomp.coders.jpeg.interleaved_rans import (
    InterleavedStream,
    check_finished,
    finish,
    reading,
    writing,
)
from imgcomp.coders.jpeg.lattice import (
    Lattice,
    code_earlier_steps,
    code_remainders,
    most_symbols,
    new_chances,
    to_multiples,
)
from imgcomp.coders.jpeg.lattice_search import find_earlier_steps
from imgcomp.coders.jpeg.wavefront import MOST_SYMBOLS, code_plane
from imgcomp.coders.jpeg.weights import Network
from imgcomp.coders.jpeg.zigzag import COEFFICIENTS
from imgcomp.formats.fields import Buffer, ByteReader
from imgcomp.primitives.fixed_point import aligned_zeros


def count_blocks(components: Sequence[Component]) -> int:
    return sum(component.coefficients.size for component in components) // COEFFICIENTS


def as_first_quantised(component: Component) -> Component:
    """What the network codes: the component itself, or its multiples of the earlier steps."""
    steps = limited_steps(component.quantisation)
    earlier = find_earlier_steps(component.coefficients, steps)
    if earlier is None:
        return component
    return Component(
        to_multiples(component.coefficients, steps, earlier), earlier, component.sampling
    )


def encode_stripe(network: Network, stripe: list[Component]) -> bytes:
    """The first byte has a bit for each component that was quantised twice."""
    coarse = [as_first_quantised(component) for component in stripe]
    mask = sum((coarse[number] is not own) << number for number, own in enumerate(stripe))
    lattices, capacity = _lattices(stripe, coarse), count_blocks(stripe) * MOST_SYMBOLS
    capacity += sum(map(most_symbols, lattices))
    _code_stripe(stream := writing(capacity), network, coarse, lattices, True)
    return bytes([mask]) + finish(stream)


def decode_stripe(network: Network, stripe: list[Component], data: Buffer) -> None:
    reader = ByteReader(data)
    mask, stream = reader.byte(), reading(words := reader.rest())
    coarse = [
        own._replace(quantisation=np.zeros(COEFFICIENTS, np.int64)) if mask >> number & 1 else own
        for number, own in enumerate(stripe)
    ]
    _code_stripe(stream, network, coarse, _lattices(stripe, coarse), None)
    check_finished(stream, words)


def _lattices(stripe: list[Component], coarse: list[Component]) -> list[Lattice]:
    return [
        Lattice(
            limited_steps(own.quantisation),
            first.quantisation,
            first.coefficients.reshape(-1, COEFFICIENTS),
            own.coefficients.reshape(-1, COEFFICIENTS),
        )
        for own, first in zip(stripe, coarse, strict=True)
        if first is not own
    ]


def _code_stripe(
    stream: InterleavedStream,
    network: Network,
    coarse: list[Component],
    lattices: list[Lattice],
    is_writing: bool | None,
) -> None:
    for lattice in lattices:
        code_earlier_steps(stream, new_chances(), lattice, is_writing)
    history = new_history(max(component.coefficients.shape[1] for component in coarse))
    contexts, turns = aligned_zeros(LANES, CONTEXT), aligned_zeros(1, TURNS)
    for plane in planes_of(coarse, len(network.roles) > 1):
        weights = network.roles[plane.number > 0]
        lanes = aligned_zeros(LANES, lane_type(weights.stops.shape[1]))
        code_plane(
            stream, weights, network.tables, plane, history, contexts, lanes, turns, is_writing
        )
    for lattice in lattices:
        code_remainders(stream, new_chances(), lattice, is_writing)
