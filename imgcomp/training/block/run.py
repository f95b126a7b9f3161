"""What every step of a block method's training works from."""

from typing import Any, NamedTuple

import numpy as np

from imgcomp.learn.nearest import Assignment, assign
from imgcomp.learn.placement import placed
from imgcomp.learn.points import normalised_values
from imgcomp.learn.twins import OnGpu
from imgcomp.options import TrainOptions
from imgcomp.primitives.blocks import cut_blocks
from imgcomp.primitives.picture import Picture

_CHROMA_SHARE = 4  # one chroma block in this many is taken, as chroma holds little detail


class TrainingRun(NamedTuple):
    pictures: list[Picture]  # in random order
    size: int
    options: TrainOptions
    random: np.random.Generator
    threads: int
    notes: dict[str, Any]  # the model's, which each step adds to

    def blocks(self, most_samples: int, remove_means: bool) -> np.ndarray:
        """(n, size²) int16 blocks in plane units, spread over all the pictures."""
        available = sum(picture.pixels[:, :, 0].size for picture in self.pictures)
        share = min(most_samples / available, 1)
        area, chosen = self.size**2, []
        for picture in self.pictures:
            for index, plane in enumerate(picture.planes(slice(None), self.size)):
                blocks = cut_blocks(plane, self.size, remove_means)[0][:, :area]
                chance = share / _CHROMA_SHARE if index else share
                chosen.append(blocks[self.random.random(len(blocks)) < chance])
        return np.concatenate(chosen)[: 2 * most_samples // area]

    def placed(self, rows: np.ndarray) -> np.ndarray:
        """`rows`, for a step of the learners to work on with the run's device."""
        return placed(rows, self.options.device, self.threads)

    def assign(self, points: np.ndarray, centres: np.ndarray) -> Assignment:
        """Both are float32 with padded columns."""
        if isinstance(table := self.placed(points), OnGpu):
            points = normalised_values(table, np.zeros(table.shape[1]), 1.0, self.threads)
        return assign(points, centres, self.threads)

    def learner_options(self) -> dict[str, Any]:
        """What every learner that draws at random takes, with a fresh seed."""
        seed = int(self.random.integers(1 << 62))
        return {"seed": seed, "threads": self.threads, "device": self.options.device}
