"""A mixture in training: float weights that learn from what the encoder did with them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.weights import ROLES
from imgcomp.formats.model import Model
from imgcomp.threads import map_threads
from imgcomp.training.mixture.chooser import ChooserNetwork
from imgcomp.training.mixture.classes import Classes, refit, summary_weights
from imgcomp.training.mixture.compaction import compacted
from imgcomp.training.mixture.context_network import ContextNetwork
from imgcomp.training.mixture.designed_arrays import TRANSITIONS, designed_arrays
from imgcomp.training.mixture.recording import Recording
from imgcomp.training.mixture.restorer import RestorerNetwork
from imgcomp.training.mixture.weight_scales import to_floats, to_integers

Parts = Mapping[str, Mapping[str, np.ndarray]]  # the chooser, and each role and its restorer


class Round(NamedTuple):
    """How one round of training learns."""

    rate: float
    prior_blocks: float | None  # what a class's last fit weighs in the next; None keeps it
    restorer_passes: float
    polishes: bool = False  # as in `refit`


class TrainableMixture:
    """If it is made from a built-in `base`, its model is kept as its differences from that."""

    def __init__(
        self, parts: Parts, aligned_size: tuple[int, int] | None = None, base: Model | None = None
    ) -> None:
        self.aligned_size, self._base = aligned_size, base
        # For each role, the only classes whose own large matrices change. None means all.
        self.refitted: list[np.ndarray] | None = None
        self._roles = [role for role in ROLES if role in parts]
        self.classes = [Classes(parts[r]["predictors"], parts[r]["bases"]) for r in self._roles]
        self._networks = [ContextNetwork(parts[role], TRANSITIONS) for role in self._roles]
        self._restorers = [RestorerNetwork(parts[f"{role}_restorer"]) for role in self._roles]
        self._chooser = ChooserNetwork(parts["chooser"])
        self._first_parts = parts  # some of their arrays are not learned

    def parts(self) -> dict[str, dict[str, np.ndarray]]:
        parts = {"chooser": self._chooser.arrays()}
        for index, role in enumerate(self._roles):
            learned = self._networks[index].arrays() | self.classes[index]._asdict()
            parts[role] = {**self._first_parts[role], **learned}
            parts[f"{role}_restorer"] = self._restorers[index].arrays()
        return parts

    def model(self, class_cost_share: float = 1.0) -> Model:
        """A `class_cost_share` under 1 evens out the classes, so that rare ones stay in use."""
        parts = self.parts()
        for role in self._roles:
            parts[role]["traits"] = summary_weights(parts[role]["bases"])
        for name in ("class_odds", "class_biases"):
            parts["lead"][name] = parts["lead"][name] * class_cost_share
        arrays = designed_arrays(len(parts["lead"]["bases"]), positions_of(parts))
        if self.aligned_size:
            arrays["aligned_size"] = np.array(self.aligned_size, np.int32)
        for part, own in parts.items():
            arrays |= to_integers(part, own, self._base.arrays if self._base else None)
        return Model("mixture", "mixture", arrays, base=self._base)

    def learn(
        self, recording: Recording, settings: Round, random: np.random.Generator, threads: int
    ) -> None:
        """The parts learn side by side, each from its own role's recording."""
        tasks: list[Callable[[], object]] = []
        for role, blocks in enumerate(recording.blocks):
            for_context, for_restorer = random.spawn(2)
            # Each class's own couplings would cost a user's model more bytes than they save.
            network, with_couplings = self._networks[role], self._base is None
            tasks.append(partial(network.fit, blocks, settings.rate, for_context, with_couplings))
            fit, rate = self._restorers[role].fit, settings.rate
            tasks.append(
                partial(fit, recording.examples[role], settings.restorer_passes, rate, for_restorer)
            )
        tasks.insert(
            2, partial(self._chooser.fit, recording.blocks[0], settings.rate, random.spawn(1)[0])
        )
        if settings.prior_blocks is not None:
            tasks += [
                partial(self._refit, role, recording, settings.prior_blocks, settings.polishes)
                for role in range(len(recording.blocks))
            ]
        map_threads(lambda task: task(), tasks, threads)

    def compact(self, recording: Recording) -> None:
        """For classes that are done: make their differences from the base's cheap to keep."""
        assert self._base is not None
        parts = to_floats(self._base.arrays)
        for role, blocks in enumerate(recording.blocks):
            own, base = self.classes[role], parts[ROLES[role]]
            start = Classes(base["predictors"], base["bases"])
            if start.bases.shape != own.bases.shape:
                start = Classes(*map(np.zeros_like, own))
            self.classes[role] = compacted(own, start, blocks)

    def _refit(self, role: int, recording: Recording, prior_blocks: float, polishes: bool) -> None:
        blocks = recording.blocks[role]
        if self.refitted is not None:
            blocks = blocks.pick(np.flatnonzero(np.isin(blocks.classes, self.refitted[role])))
        self.classes[role] = refit(self.classes[role], blocks, prior_blocks, polishes)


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
