"""Blocks as the encoder coded them: what each round of training learns from."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from imgcomp.primitives.steps import STEP_FRACTION_BITS
from imgcomp.threads import spans


class Blocks(NamedTuple):
    """The fields of a `Record`, then each block's class and step."""

    inputs: np.ndarray
    features: np.ndarray
    embedded: np.ndarray
    values: np.ndarray
    class_costs: np.ndarray
    classes: np.ndarray
    steps: np.ndarray

    def pick(self, rows: np.ndarray) -> "Blocks":
        return Blocks(*(field.take(rows, axis=0) for field in self))

    def batches(self, size: int, random: np.random.Generator) -> Iterator["Blocks"]:
        order = random.permutation(len(self.classes))
        return (self.pick(order[span]) for span in spans(len(order), size))

    def work_by_class(self, count: int) -> np.ndarray:
        """How much each of so many classes matters: by its blocks, and by their levels."""
        return np.bincount(self.classes, np.sqrt(np.count_nonzero(self.values, axis=1)), count)

    def per_step(self) -> np.ndarray:
        """A column that turns plane units into steps."""
        return ((1 << STEP_FRACTION_BITS) / self.steps).astype(np.float32)[:, None]


def joined(parts: Sequence[Blocks]) -> Blocks:
    return Blocks(*(np.concatenate(field) for field in zip(*parts, strict=True)))
