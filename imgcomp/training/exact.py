"""Learn one exact model from a collection of JPEG files, photographs, measurements and graphics.

Each kind has its own part of the model, which is kept only if it gains on images set aside.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from imgcomp.coders.exact import ExactCoder
from imgcomp.coders.graphics.weights import summarise
from imgcomp.coders.jpeg.coefficients import default_model
from imgcomp.formats.model import ID_BYTES, Model
from imgcomp.learn.points import Progress, generator
from imgcomp.model_kinds import EXACT_PARTS
from imgcomp.options import TrainOptions
from imgcomp.pipeline.group_decoder import decode_run
from imgcomp.pipeline.groups import encode_bounded_run
from imgcomp.system import thread_clock
from imgcomp.training.exact_parts import SET_ASIDE, Arrays, Outcome, Run, exact_model
from imgcomp.training.graphics import is_graphics, learn_dictionary
from imgcomp.training.jpeg import learn_jpeg_network
from imgcomp.training.reservoir import Reservoir
from imgcomp.training.samples import learn_sample_network

_POOL_BYTES = {"jpeg": 100 << 20, "samples": 150 << 20, "graphics": 320 << 20}
_EXAMPLE_OVERHEAD = 512  # bytes, for the objects around its samples
_MOST_SAMPLES_CHECKED, _MOST_GRAPHICS_CHECKED = 6 << 20, 64 << 20
_FEWEST_TO_SET_ASIDE = 5  # with fewer examples, each gives its lowest rows instead
_PRIVACY = (
    "The model holds pieces of the training pictures that recur in several of them, such as "
    "letters and icons. Share it only with those who may see the pictures."
)


Example = Run | bytes  # bytes are a JPEG file


def train_exact_model(
    examples: Iterable[Example], options: TrainOptions, threads: int, progress: Progress
) -> Model:
    """The built-in JPEG model stands for one that learned nothing."""
    learners: dict[str, Callable[[list[Any], TrainOptions, int, Progress], Outcome]] = {
        "jpeg": learn_jpeg_network,
        "samples": _learn_samples,
        "graphics": _learn_graphics,
    }
    pools = {kind: Reservoir[Any](generator(options.seed), _POOL_BYTES[kind]) for kind in learners}
    images = 0.0
    for example in examples:
        if isinstance(example, bytes):
            pools["jpeg"].add(example, len(example) + _EXAMPLE_OVERHEAD)
        else:
            kind = "graphics" if is_graphics(example.samples[0]) else "samples"
            pools[kind].add(example, example.samples.nbytes + _EXAMPLE_OVERHEAD)
        images += 1 if isinstance(example, bytes) else example.images
    kinds, outcomes = [kind for kind in learners if pools[kind]], {}
    for done, kind in enumerate(kinds):

        def report(share: float, done: int = done) -> None:
            progress((done + share) / len(kinds))

        outcomes[EXACT_PARTS[kind]] = learners[kind](pools[kind].drain(), options, threads, report)
    arrays = {name: array for own in outcomes.values() for name, array in own.arrays.items()}
    model = exact_model(arrays) if arrays else default_model()
    notes = {
        "images": math.ceil(images),
        "seed": int(options.seed),
        "max_error": options.max_error or 0,
        "gains": {kind: round(own.gain, 4) for kind, own in outcomes.items()},
        "summary": _summary(model, outcomes),
    }
    return Model(model.method, model.kind, model.arrays, notes)


def _summary(model: Model, outcomes: dict[str, Outcome]) -> list[str]:
    sentences = [own.sentence(kind) for kind, own in outcomes.items()]
    gaining = [own for own in outcomes.values() if own.arrays]
    if not gaining:
        return [*sentences, "This is the built-in model, so it changes nothing."]
    size = len(model.to_embedded_bytes())
    saved = sum(own.saved * own.images for own in gaining)
    repaid = math.ceil(size * sum(own.images for own in outcomes.values()) / saved)
    sentences.append(f"The model's own {size:,} bytes are repaid after about {repaid:,} images.")
    dictionary = summarise(model)
    return sentences + [_PRIVACY] * bool(dictionary and dictionary.entries)


@dataclass
class _Recorder(ExactCoder):
    """Notes what the coders are given, once alpha is apart and floats are integers."""

    groups: list[tuple[np.ndarray, int]] = field(default_factory=list)

    def encode(self, samples: np.ndarray, bound: int, *_: Any, **__: Any) -> bytes:
        self.groups.append((samples, bound))
        return bytes(samples.nbytes)


def _largest_group(run: Run, options: TrainOptions) -> tuple[np.ndarray, int]:
    encode_bounded_run(run.samples, run.channels, options.max_error or 0, seen := _Recorder(), 1)
    return max(seen.groups, key=lambda group: group[0].nbytes)


def _learn_samples(
    runs: list[Run], options: TrainOptions, threads: int, progress: Progress
) -> Outcome:
    def learn(chosen: list[Run]) -> Arrays:
        groups = [_largest_group(run, options) for run in chosen]
        bound = int(np.median([bound for _, bound in groups]))
        integers = (samples for samples, _ in groups)
        return learn_sample_network(integers, bound, options.seed, threads, progress)

    return _learn_and_check(runs, learn, options, _MOST_SAMPLES_CHECKED)


def _learn_graphics(
    runs: list[Run], options: TrainOptions, threads: int, progress: Progress
) -> Outcome:
    def learn(chosen: list[Run]) -> Arrays:
        """One page of a stack, since what its pages share may be in no other picture."""
        pages = (_largest_group(run, options)[0][0] for run in chosen)
        return learn_dictionary(pages, options.seed, threads, progress)

    return _learn_and_check(runs, learn, options, _MOST_GRAPHICS_CHECKED)


def _learn_and_check(
    runs: list[Run], learn: Callable[[list[Run]], Arrays], options: TrainOptions, most_checked: int
) -> Outcome:
    images = sum(run.images for run in runs)
    chosen, set_aside = _split(runs, most_checked)
    if not set_aside or not (arrays := learn(chosen)):
        return Outcome(images)
    (before, plain_time), (after, own_time) = (
        _measure(set_aside, model, options.max_error or 0) for model in (None, exact_model(arrays))
    )
    checked = sum(run.images for run in set_aside)
    return Outcome.of(images, arrays, before, after, checked, own_time / plain_time)


def _split(runs: list[Run], most_checked: int) -> tuple[list[Run], list[Run]]:
    """Those to learn from, and those to check on."""
    if len(runs) >= _FEWEST_TO_SET_ASIDE:
        sizes = np.cumsum([run.samples.size for run in runs[: math.ceil(len(runs) * SET_ASIDE)]])
        count = max(int(sizes.searchsorted(most_checked, "right")), 1)
        return runs[count:], runs[:count]
    chosen, set_aside = [], []
    for samples, channels, images in runs:
        rows = int(samples.shape[1] * SET_ASIDE)
        chosen.append(Run(samples[:, : -rows or None], channels, images * (1 - SET_ASIDE)))
        set_aside += [Run(samples[:, -rows:], channels, images * SET_ASIDE)] * (rows > 0)
    return chosen, set_aside


def _measure(runs: list[Run], model: Model | None, bound: float) -> tuple[int, float]:
    """The bytes that they take, and the seconds to decode them."""
    size, seconds = 0, 0.0
    for index, (samples, channels, _) in enumerate(runs):
        data = encode_bounded_run(samples, channels, bound, coder := ExactCoder(model), 1)
        size += len(data) + ID_BYTES * coder.has_used_model
        for _ in range(1 + (index == 0)):  # the first call loads the kernels
            start = thread_clock()
            decode_run(data, None, coder, np.empty_like(samples), 1)
        seconds += thread_clock() - start
    return size, max(seconds, 1e-6)
