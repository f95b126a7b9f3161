"""One stripe of a frame as one stream: any earlier steps, the planes, then any remainders."""

from collections.abc import Sequence

import numpy as np

from imgcomp.coders.jpeg.blocks import COEFFICIENTS
from imgcomp.coders.jpeg.components import Component
from imgcomp.coders.jpeg.context import CONTEXT, new_history
from imgcomp.coders.jpeg.lattice import (
    MOST_LATTICE_SYMBOLS,
    code_earlier_steps,
    code_remainders,
    new_chances,
    to_multiples,
)
from imgcomp.coders.jpeg.lattice_search import find_earlier_steps
from imgcomp.coders.jpeg.network import LANES, TURNS, lane_type
from imgcomp.coders.jpeg.planes import limited_steps, planes_of
from imgcomp.coders.jpeg.stream import Stream, check_finished, finish, reading, writing
from imgcomp.coders.jpeg.wavefront import MOST_SYMBOLS, code_plane
from imgcomp.coders.jpeg.weights import Network
from imgcomp.formats.fields import Buffer, ByteReader
from imgcomp.primitives.fixed_point import aligned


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
    twice = [number for number in range(len(stripe)) if coarse[number] is not stripe[number]]
    lattice_blocks = count_blocks([stripe[number] for number in twice]) + len(twice)
    stream = writing(count_blocks(stripe) * MOST_SYMBOLS + lattice_blocks * MOST_LATTICE_SYMBOLS)
    _code_stripe(stream, network, stripe, coarse, twice, True)
    return bytes([sum(1 << number for number in twice)]) + finish(stream)


def decode_stripe(network: Network, stripe: list[Component], data: Buffer) -> None:
    reader = ByteReader(data)
    mask, stream = reader.byte(), reading(words := reader.rest())
    twice = [number for number in range(len(stripe)) if mask >> number & 1]
    coarse = list(stripe)
    for number in twice:
        coarse[number] = stripe[number]._replace(quantisation=np.empty(COEFFICIENTS, np.int64))
    _code_stripe(stream, network, stripe, coarse, twice, None)
    check_finished(stream, words)


def _code_stripe(
    stream: Stream,
    network: Network,
    stripe: list[Component],
    coarse: list[Component],
    twice: list[int],
    is_writing: bool | None,
) -> None:
    lattices = [(limited_steps(stripe[n].quantisation), coarse[n].quantisation) for n in twice]
    for steps, earlier in lattices:
        code_earlier_steps(stream, new_chances(), steps, earlier, is_writing)
    history = new_history(max(component.coefficients.shape[1] for component in stripe))
    contexts, turns = aligned(np.zeros(LANES, CONTEXT)), aligned(np.zeros(1, TURNS))
    for plane in planes_of(coarse):
        weights = network.roles[plane.number > 0]
        lanes = aligned(np.zeros(LANES, lane_type(weights.stops.shape[1])))
        code_plane(
            stream, weights, network.tables, plane, history, contexts, lanes, turns, is_writing
        )
    for number, (steps, earlier) in zip(twice, lattices, strict=True):
        arrays = (c[number].coefficients.reshape(-1, COEFFICIENTS) for c in (coarse, stripe))
        code_remainders(stream, new_chances(), steps, earlier, *arrays, is_writing)
