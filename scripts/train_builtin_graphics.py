#!/usr/bin/env python3
"""Train the built-in networks of the graphics coder, and save them under their id.

They learn from pictures that synthetic_graphics.py makes out of text and photographs, and from real
screenshots and drawings. The id is part of the format (imgcomp/coders/graphics/weights.py), so new
networks need a new method of coding, and the old ones must stay.
"""

import argparse
from pathlib import Path

import numpy as np
import synthetic_graphics as synthetic
from PIL import Image

from imgcomp.coders.graphics.pixels import pixel_bytes
from imgcomp.coders.graphics.shortcut import SLOTS_SHIFT, TIMES_BITS, first_risks
from imgcomp.coders.graphics.state import BUCKET, PATTERNS, Profile, Weights
from imgcomp.coders.graphics.survey import find_photos, survey, survey_graphics
from imgcomp.coders.graphics.weights import network_arrays
from imgcomp.formats.model import Model
from imgcomp.threads import thread_count
from imgcomp.training.graphics import network
from imgcomp.training.graphics.examples import Example
from imgcomp.training.graphics.trainer import Trial, cross_dictionaries, log_decisions, with_network

COUNTS = {synthetic.scan: 90, synthetic.mask: 1000, synthetic.screen: 160, synthetic.icon: 700}
DECISIONS, RATE = 24_000_000, 0.15
FEWEST_TIMES = 48  # that a picture must meet a pattern, for its risk to have left the first value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, nargs="+", required=True)
    parser.add_argument("--graphics", type=Path, nargs="+", required=True)
    parser.add_argument("--steps", type=int, default=150_000_000, help="for each network")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", type=Path, default=Path(), help="folder for the model")
    arguments = parser.parse_args()
    random, photos = np.random.default_rng(arguments.seed), sorted(arguments.photos)
    made = {make: [make(random, photos) for _ in range(count)] for make, count in COUNTS.items()}
    real = [Image.open(path).convert("RGB") for path in sorted(arguments.graphics) + photos]
    real = [picture for picture in real if is_drawn(np.asarray(picture)[None])]
    parts = [synthetic.saved_form(random, part(random, picture)) for picture in real * 4]
    screens = made[synthetic.screen] + made[synthetic.icon] + parts
    masks = made[synthetic.mask]
    stacks = {
        Profile.BILEVEL: [one for one in made[synthetic.scan] + masks if survey(one).colours == 2],
        Profile.LABELS: masks + [one for one in screens if survey(one).colours <= 32],
        Profile.COLOURS: [np.asarray(picture)[None] for picture in real] + screens + masks[:40],
    }
    arrays = {}
    for profile, own in stacks.items():
        examples = [
            Example(number, pixel_bytes(stack), None, profile, survey(stack).changes + 1)
            for number, stack in enumerate(own)
        ]
        arrays |= network_arrays(profile, train(examples, arguments.steps, random))
    model = Model("graphics", "exact", arrays)
    model.save(path := arguments.output / f"{model.id}.imgm")
    print(path)


def is_drawn(samples: np.ndarray) -> bool:
    seen = survey_graphics(samples)
    return seen is not None and 4 * seen.changes < seen.pixels and not find_photos(seen).any()


def part(random: np.random.Generator, picture: Image.Image) -> Image.Image:
    width, height = (min(int(random.integers(48, 400)), side) for side in picture.size)
    left, top = random.integers((picture.width - width + 1, picture.height - height + 1)).tolist()
    return picture.crop((left, top, left + width, top + height))


def train(examples: list[Example], steps: int, random: np.random.Generator) -> Weights:
    """A rough network first, since the risks that decide what a network is asked come from one."""
    threads, trained = thread_count(None), network.untrained(random)
    no_dictionary = np.empty((0, BUCKET), np.uint32), np.empty(0, np.uint32)
    weights = Weights(*trained, first_risks(np.full(PATTERNS, 1 << 15)), *no_dictionary)
    weights = with_network(weights, trained)
    rough = [Trial(example, weights) for example in examples[::3]]
    network.fit(trained, log_decisions(rough, DECISIONS // 4, threads), steps // 20, RATE, random)
    weights = with_mean_risks(with_network(weights, trained), examples)
    trials = [Trial(example, weights) for example in examples]
    if examples[0].profile == Profile.COLOURS:  # it must know what a dictionary is worth
        trials += cross_dictionaries(examples, weights, threads)[1][::2]
    network.fit(trained, log_decisions(trials, DECISIONS, threads), steps, RATE, random)
    return with_mean_risks(with_network(weights, trained), examples)


def with_mean_risks(weights: Weights, examples: list[Example]) -> Weights:
    sums, totals = np.full(PATTERNS, 2.0**15), np.ones(PATTERNS)
    for example in examples:
        risks = example.run(weights).risks
        times = np.maximum((risks & (1 << TIMES_BITS) - 1) - FEWEST_TIMES, 0)
        sums, totals = sums + times * (risks >> SLOTS_SHIFT), totals + times
    return weights._replace(risks=first_risks(sums / totals))


if __name__ == "__main__":
    main()
