"""Run the real encoder on sample tiles, and keep what it coded."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from imgcomp.coders.mixture.coder import MixtureCoder
from imgcomp.coders.mixture.encoder.class_search import Effort
from imgcomp.coders.mixture.encoder.picture_encoder import PictureEncoder
from imgcomp.coders.mixture.encoder.plane_encoder import new_record
from imgcomp.coders.mixture.encoder.stripe_encoder import Choices, CodedStripe, StripeEncoder
from imgcomp.coders.mixture.header import Setting
from imgcomp.coders.mixture.restoration import repeat_edges
from imgcomp.coders.mixture.weights import SIDE
from imgcomp.formats.fields import BitWriter
from imgcomp.formats.model import Model
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.registry import coder_for
from imgcomp.primitives.blocks import block_grid
from imgcomp.primitives.colour import SLACK
from imgcomp.primitives.picture import Picture
from imgcomp.threads import map_threads
from imgcomp.training.mixture.augmentation import Augmentation, is_small
from imgcomp.training.mixture.recorded_blocks import Blocks, joined
from imgcomp.training.mixture.restorer import Example

_QUALITIES = (0, 105)
_PERCEPTUAL_SHARE = 0.12
_FEWEST_BLOCKS = 24  # what a tile counts for, since each costs time whatever its size


class Task(NamedTuple):
    picture: Picture
    code: int
    tune: str
    follower: int  # the one chroma plane that is kept


class Recording(NamedTuple):
    """For the lead, then for followers if there were any."""

    blocks: list[Blocks]
    examples: list[list[Example]]


def draw_tasks(
    pictures: Sequence[Picture], blocks: int, augment: Augmentation, random: np.random.Generator
) -> list[Task]:
    """Tiles of about this many blocks in all, each varied and at a random quality."""
    tasks: list[Task] = []
    while blocks > 0:
        for index in random.permutation(len(pictures)):
            picture = pictures[index]._replace(pixels=augment(pictures[index].pixels, random))
            code = picture.code_for(random.uniform(*_QUALITIES), MixtureCoder.step_at_quality_50)
            is_perceptual = random.random() < _PERCEPTUAL_SHARE and not is_small(picture.pixels)
            follower = 1 + (random.random() < 0.35)
            tasks.append(Task(picture, code, "perceptual" if is_perceptual else "psnr", follower))
            blocks -= max(picture.pixels[::SIDE, ::SIDE, 0].size, _FEWEST_BLOCKS)
            if blocks <= 0:
                break
    return tasks


def record(model: Model, tasks: list[Task], effort: Effort, threads: int) -> Recording:
    stripes = cast(MixtureCoder, coder_for(model)).stripe_encoder

    def run(task: Task) -> _Recorder:
        recorder = _Recorder(stripes, task, effort)
        recorder.encode(BitWriter())
        return recorder

    threads = useful_threads([task.picture for task in tasks], threads)
    recorders = map_threads(run, tasks, threads)
    blocks = [[part for recorder in recorders for part in recorder.blocks[role]] for role in (0, 1)]
    examples = [
        [part for recorder in recorders for part in recorder.examples[role]] for role in (0, 1)
    ]
    return Recording([joined(parts) for parts in blocks if parts], examples)


def useful_threads(pictures: list[Picture], threads: int) -> int:
    """On thumbnails the time goes to Python, where threads only get in each other's way."""
    return 1 if all(is_small(picture.pixels) for picture in pictures) else threads


class _Recorder(PictureEncoder):
    def __init__(self, stripes: StripeEncoder, task: Task, effort: Effort) -> None:
        code = max(task.code, MixtureCoder.finest_code)
        super().__init__(stripes, task.picture, EncodeOptions(tune=task.tune), 1, code)
        self._follower, self._training_effort = task.follower, effort
        self.restores = self._is_layered  # nothing else that is recorded depends on it
        self.blocks: tuple[list[Blocks], ...] = [], []
        self.examples: tuple[list[Example], ...] = [], []

    def encode_stripe(self, planes: np.ndarray, setting: Setting, choices: Choices) -> CodedStripe:
        """A single attempt: a class that codes a block badly has the most to learn from it."""
        rows, columns = block_grid(planes, SIDE)
        classes = self._stripes.mixture.classes
        kept = (0, min(self._follower, len(planes) - 1))[: len(planes)]
        records = [
            new_record(rows * columns if number in kept else 0, 0 if number else classes)
            for number in range(len(planes))
        ]
        choices = choices._replace(effort=self._training_effort)
        coded = self._stripes.attempt(planes, setting, choices, records=records)
        samples = coded.stripe.samples.copy()  # restoring overwrites them
        stripe = coded.stripe._replace(samples=samples, planes=samples)
        for role, number in enumerate(kept):
            blocks = Blocks(*records[number], stripe.classes[:-1], stripe.steps[number, :-1])
            self.blocks[role].append(blocks)
            if not setting.is_correction:
                repeat_edges(samples[number], True, True)
                errors = planes[number, :, :-SLACK] - stripe.interior[number]
                self.examples[role].append(Example(stripe, number, errors))
        return coded
