"""A mixture in training: float weights that learn from what the encoder did with them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.weights import ROLES
from imgcomp.formats.model import Model
from imgcomp.threads import map_threads
from imgcomp.training.mixture.chooser import ChooserNetwork
from imgcomp.training.mixture.classes import Classes, refit, traits_of
from imgcomp.training.mixture.constants import TRANSITIONS, constant_arrays
from imgcomp.training.mixture.fixed_point import to_integers
from imgcomp.training.mixture.network import ContextNetwork
from imgcomp.training.mixture.observe import Evidence
from imgcomp.training.mixture.restorer import RestorerNetwork

Parts = Mapping[str, Mapping[str, np.ndarray]]  # the chooser, and each role and its restorer


class Lesson(NamedTuple):
    rate: float
    inertia: float | None  # of the classes, in blocks; None holds them still
    restorer_passes: float


class Student:
    def __init__(self, parts: Parts, aligned_size: tuple[int, int] | None = None) -> None:
        self.aligned_size = aligned_size
        self._roles = [role for role in ROLES if role in parts]
        self.classes = [Classes(parts[r]["predictors"], parts[r]["bases"]) for r in self._roles]
        self._networks = [ContextNetwork(parts[role], TRANSITIONS) for role in self._roles]
        self._restorers = [RestorerNetwork(parts[f"{role}_restorer"]) for role in self._roles]
        self._chooser = ChooserNetwork(parts["chooser"])

    def parts(self) -> dict[str, dict[str, np.ndarray]]:
        parts = {"chooser": self._chooser.arrays()}
        for index, role in enumerate(self._roles):
            parts[role] = self._networks[index].arrays() | self.classes[index]._asdict()
            parts[f"{role}_restorer"] = self._restorers[index].arrays()
        return parts

    def model(self, class_price: float = 1.0) -> Model:
        """A `class_price` under 1 evens out the classes' odds, so that rare ones stay in use."""
        parts = self.parts()
        for role in self._roles:
            parts[role]["traits"] = traits_of(parts[role]["bases"])
        for name in ("class_odds", "class_biases"):
            parts["lead"][name] = parts["lead"][name] * class_price
        arrays = constant_arrays(len(parts["lead"]["bases"]), positions_of(parts))
        if self.aligned_size:
            arrays["aligned_size"] = np.array(self.aligned_size, np.int32)
        for part, own in parts.items():
            arrays |= to_integers(part, own)
        return Model("mixture", "mixture", arrays)

    def learn(
        self, evidence: Evidence, lesson: Lesson, random: np.random.Generator, threads: int
    ) -> None:
        """The parts learn side by side, each from its own role's evidence."""
        tasks: list[Callable[[], object]] = []
        for role, blocks in enumerate(evidence.blocks):
            for_context, for_restorer = random.spawn(2)
            tasks.append(partial(self._networks[role].fit, blocks, lesson.rate, for_context))
            fit, rate = self._restorers[role].fit, lesson.rate
            tasks.append(
                partial(fit, evidence.examples[role], lesson.restorer_passes, rate, for_restorer)
            )
        tasks.insert(
            2, partial(self._chooser.fit, evidence.blocks[0], lesson.rate, random.spawn(1)[0])
        )
        if lesson.inertia is not None:
            tasks += [
                partial(self._refit, role, evidence, lesson.inertia)
                for role in range(len(evidence.blocks))
            ]
        map_threads(lambda task: task(), tasks, threads)

    def _refit(self, role: int, evidence: Evidence, inertia: float) -> None:
        self.classes[role] = refit(self.classes[role], evidence.blocks[role], inertia)


def positions_of(parts: Parts) -> int:
    lead = parts["lead"]
    return round((len(lead["embeddings"]) - 3 * (len(lead["bases"]) + 1)) ** 0.5)


def with_classes(
    parts: Parts, kept: np.ndarray, positions: int
) -> dict[str, dict[str, np.ndarray]]:
    """The same mixture with the classes `kept`, which may repeat, and this many block positions."""
    count, before = len(parts["lead"]["bases"]) + 1, positions_of(parts)
    nearest = np.minimum(np.arange(positions), before - 1)
    rows = [first + np.append(kept, count - 1) for first in range(0, 3 * count, count)]
    rows.append(3 * count + (nearest[:, None] * before + nearest).ravel())
    result = {part: dict(arrays) for part, arrays in parts.items()}
    for own in (result[role] for role in ROLES if role in result):
        own["embeddings"] = own["embeddings"][np.concatenate(rows)]
        for name in (
            "predictors",
            "bases",
            "class_states",
            "class_scales",
            "class_stops",
            "couplings",
        ):
            own[name] = own[name][kept]
    for part, name in (("lead", "class_odds"), ("lead", "class_biases"), ("chooser", "odds")):
        result[part][name] = result[part][name][..., kept]
    return result
