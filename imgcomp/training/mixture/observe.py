"""Run the real encoder on sample tiles, and keep what it coded."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from imgcomp.coders.mixture.canvas import Stripe, interior
from imgcomp.coders.mixture.coder import MixtureCoder
from imgcomp.coders.mixture.encoder import PictureEncoder
from imgcomp.coders.mixture.layer import Setting
from imgcomp.coders.mixture.plane import new_record
from imgcomp.coders.mixture.restoration import repeat_edges, scene_of
from imgcomp.coders.mixture.search import Effort
from imgcomp.coders.mixture.stripe import Choices
from imgcomp.coders.mixture.weights import SIDE
from imgcomp.formats.fields import BitWriter
from imgcomp.formats.model import Model
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.registry import coder_for
from imgcomp.primitives.blocks import block_grid
from imgcomp.primitives.colour import SLACK
from imgcomp.primitives.picture import Picture
from imgcomp.threads import map_threads
from imgcomp.training.mixture.blocks import Blocks, joined
from imgcomp.training.mixture.restorer import Example
from imgcomp.training.mixture.variations import Variation, is_small

_QUALITIES = (0, 105)
_PERCEPTUAL_SHARE = 0.12
_FEWEST_BLOCKS = 24  # what a tile counts for, since each costs time whatever its size


class Task(NamedTuple):
    picture: Picture
    code: int
    tune: str
    follower: int  # the one chroma plane that is kept


class Evidence(NamedTuple):
    """For the lead, then for followers if there were any."""

    blocks: list[Blocks]
    examples: list[list[Example]]


def deal(
    pictures: Sequence[Picture], blocks: int, vary: Variation, random: np.random.Generator
) -> list[Task]:
    """Tiles of about this many blocks in all, each varied and at a random quality."""
    tasks: list[Task] = []
    while blocks > 0:
        for index in random.permutation(len(pictures)):
            picture = pictures[index]._replace(pixels=vary(pictures[index].pixels, random))
            code = picture.code_for(random.uniform(*_QUALITIES), MixtureCoder.step_at_quality_50)
            is_perceptual = random.random() < _PERCEPTUAL_SHARE and not is_small(picture.pixels)
            follower = 1 + (random.random() < 0.35)
            tasks.append(Task(picture, code, "perceptual" if is_perceptual else "psnr", follower))
            blocks -= max(picture.pixels[::SIDE, ::SIDE, 0].size, _FEWEST_BLOCKS)
            if blocks <= 0:
                break
    return tasks


def observe(model: Model, tasks: list[Task], effort: Effort, threads: int) -> Evidence:
    coder = cast(MixtureCoder, coder_for(model))

    def run(task: Task) -> _Recorder:
        recorder = _Recorder(coder, task, effort)
        recorder(max(task.code, coder.finest_code), BitWriter())
        return recorder

    threads = useful_threads([task.picture for task in tasks], threads)
    recorders = [run(tasks[0]), *map_threads(run, tasks[1:], threads)]  # the first lays it out
    blocks = [[part for recorder in recorders for part in recorder.blocks[role]] for role in (0, 1)]
    examples = [
        [part for recorder in recorders for part in recorder.examples[role]] for role in (0, 1)
    ]
    return Evidence([joined(parts) for parts in blocks if parts], examples)


def useful_threads(pictures: list[Picture], threads: int) -> int:
    """On thumbnails the time goes to Python, where threads only get in each other's way."""
    return 1 if all(is_small(picture.pixels) for picture in pictures) else threads


class _Recorder(PictureEncoder):
    def __init__(self, coder: MixtureCoder, task: Task, effort: Effort) -> None:
        super().__init__(coder, task.picture, EncodeOptions(tune=task.tune), 1)
        self._kept, self._training_effort = (0, task.follower), effort
        self.restores = self._is_layered  # nothing else that is recorded depends on it
        self.blocks: tuple[list[Blocks], ...] = [], []
        self.examples: tuple[list[Example], ...] = [], []

    def encode_stripe(
        self, planes: np.ndarray, setting: Setting, choices: Choices
    ) -> tuple[bytes, Stripe]:
        rows, columns = block_grid(planes, SIDE)
        stripes = self._coder.stripes
        records = [
            new_record(rows * columns * (place in self._kept), stripes.classes * (place == 0))
            for place in range(len(planes))
        ]
        choices = choices._replace(effort=self._training_effort)
        data, stripe = stripes.encode(planes, setting, choices, records)
        for role, place in enumerate(self._kept[: len(planes)]):
            canvas = stripe.canvases[place]
            self.blocks[role].append(
                Blocks(*records[place], canvas.classes[:-1], canvas.steps[:-1])
            )
            if not setting.is_correction:
                scene = scene_of(stripe.canvases, place, setting.offsets[place], setting.layer.tilt)
                repeat_edges(canvas.samples, True, True)
                scene = scene._replace(samples=canvas.samples.copy())  # restoring overwrites them
                self.examples[role].append(
                    Example(scene, planes[place, :, :-SLACK] - interior(canvas))
                )
        return data, stripe
