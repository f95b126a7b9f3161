import numpy as np

from imgcomp.training.reservoir import Reservoir


def test_it_keeps_the_highest_keys_up_to_the_first_that_does_not_fit(random):
    for seed in range(20):
        sizes, rooms = random.integers(1, 100, (200, 2)) ** 2, (40_000, 60_000)
        kept = Reservoir(np.random.default_rng(seed), *rooms)
        for number, own in enumerate(sizes.tolist()):
            kept.add(number, *own)
        ranked = np.argsort(-np.random.default_rng(seed).random(len(sizes)))
        assert kept.drain()[::-1] == ranked[(sizes[ranked].cumsum(0) <= rooms).all(1)].tolist()
