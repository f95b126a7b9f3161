"""The mixture's trellis against a plain Viterbi search, which works out every rate afresh."""

import numpy as np
import pytest

from imgcomp.coders.mixture.encoder.trellis import quantise, trellis_weights
from imgcomp.coders.mixture.weights import SAMPLES, STATE, Mixture
from imgcomp.formats.builtin import builtin_model
from imgcomp.jit.decorators import kernel
from imgcomp.jit.vectors import load
from imgcomp.primitives.tokens import EXTRA_BITS, TOKEN_OF, bits_of, bounds_from_table

LAGRANGIAN, DEAD_ZONE = 0.37, 1.0


@kernel
def fast_search(weights, trellis, class_id, shared, coefficients, to_beat, levels):
    state, lagrangian = load(shared, 0, STATE), np.float32(LAGRANGIAN)
    return quantise(
        weights, trellis, class_id, state, coefficients, lagrangian, DEAD_ZONE, to_beat, levels
    )


class PlainSearch:
    def __init__(self, class_id, shared, coefficients):
        arrays = {name: array.astype(int) for name, array in builtin_model().arrays.items()}
        self.arrays, self.class_id, self.sizes = arrays, class_id, np.abs(coefficients)
        self.first_state = shared + arrays["lead_class_states"][class_id]
        self.token_bits = bits_of(bounds_from_table(arrays["lead_odds"])) + EXTRA_BITS

    def walk(self, levels):
        """The cost of these levels, the trellis's state after them, and the next stop flag's."""
        arrays, class_id = self.arrays, self.class_id
        state, biases = self.first_state, arrays["lead_class_scales"][class_id]

        def table(row, bias, count):
            return np.clip(((row @ np.maximum(state, 0) >> 9) + bias) >> 7, 0, count - 1)

        def going_on(index):
            bias = arrays["lead_class_stops"][class_id, index]
            return arrays["stop_slots"][table(arrays["lead_stops"][index], bias, 128)] / 32768

        error = bits = trellis_state = 0
        for index, level in enumerate(levels):
            if index == 0 or levels[index - 1]:
                bits -= np.log2(going_on(index))
            quantiser = trellis_state % 2
            scale = table(arrays["lead_scales"][index], biases[index], 64)
            bits += self.token_bits[quantiser, scale, TOKEN_OF[level]] + (level > 0)
            value = max(2 * level - quantiser, 0)
            error += (value - self.sizes[index]) ** 2
            trellis_state = arrays["transitions"][trellis_state, level % 2]
            log_magnitude = ((1 + min(int(value), 1023)) ** 4).bit_length() - 1
            state = state + arrays["lead_updates"][index] * log_magnitude
            biases = biases + arrays["lead_couplings"][class_id, index] * log_magnitude
        flag = going_on(len(levels)) if len(levels) < SAMPLES else None
        return error + LAGRANGIAN * bits, trellis_state, flag

    def cost_of_block(self, levels):
        cost, _, going_on = self.walk(levels)
        stop_bits = 0 if going_on is None else -np.log2(1 - going_on)
        return cost + LAGRANGIAN * stop_bits + np.square(self.sizes[len(levels) :]).sum()

    def best_levels(self):
        survivors, endings = {0: []}, [[]]
        end = max(np.flatnonzero(self.sizes > DEAD_ZONE), default=-1) + 1
        for size in self.sizes[:end]:
            arrivals = {}
            for trellis_state, levels in survivors.items():
                quantiser = trellis_state % 2
                stays_near_zero = size <= (2.3, 1.8)[quantiser]
                lower = 0 if stays_near_zero else int((size + quantiser) / 2)
                for path in ([*levels, lower], [*levels, lower + 1]):
                    cost, reached, _ = self.walk(path)
                    cost += LAGRANGIAN * 0.15 * (path[-1] > 0)  # for the flag that will follow
                    arrivals.setdefault(reached, []).append((cost, path))
            survivors = {reached: min(paths)[1] for reached, paths in arrivals.items()}
            endings += [levels for levels in survivors.values() if levels[-1]]
        return min(endings, key=self.cost_of_block)


@pytest.fixture(scope="module")
def search():
    weights = Mixture(builtin_model()).weights[0].level
    trellis = trellis_weights(weights)

    def search(class_id, shared, coefficients, to_beat=1e30):
        levels = np.zeros(SAMPLES, np.int32)
        cost, length = fast_search(
            weights, trellis, class_id, shared, coefficients, np.float32(to_beat), levels
        )
        return cost, levels[:length]

    return search


def random_block(random, strength, decay):
    coefficients = random.laplace(size=SAMPLES) * strength * decay ** np.arange(SAMPLES)
    shared = random.integers(-100, 100, STATE).astype(np.int16)
    return int(random.integers(128)), shared, coefficients.astype(np.float32)


def test_the_trellis_finds_what_a_plain_search_does(search, random):
    shapes = [(0.2, 1), (2, 0.8), (6, 0.85), (30, 0.8), (400, 0.7)] * 5 + [(3, 1)]
    same = 0
    for strength, decay in shapes:
        block = random_block(random, strength, decay)
        plain, (cost, levels) = PlainSearch(*block), search(*block)
        expected, found = plain.best_levels(), np.abs(levels).tolist()
        assert np.all(levels * block[2][: len(levels)] >= 0)
        # The kernel approximates the stop flags' bits, so a near tie may go the other way. It also
        # prices a large level as the one below, though that may have another token.
        slack = 0.01 * cost + 2 * LAGRANGIAN * sum(level >= 10 for level in found)
        assert cost == pytest.approx(plain.cost_of_block(found), abs=slack)
        assert plain.cost_of_block(found) <= plain.cost_of_block(expected) + slack
        same += found == expected
    assert same >= 0.9 * len(shapes)


def test_a_block_that_cannot_beat_the_best_so_far_gets_no_levels(search, random):
    block = random_block(random, 6, 0.85)
    cost, levels = search(*block)
    assert len(levels) and np.array_equal(search(*block, cost * 1.01)[1], levels)
    beaten, none = search(*block, cost * 0.99)
    assert len(none) == 0 and beaten > cost
