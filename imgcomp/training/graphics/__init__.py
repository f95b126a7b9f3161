"""Learn what a collection of screenshots, masks or scans repeats."""

from imgcomp.training.graphics.examples import is_graphics
from imgcomp.training.graphics.trainer import learn_dictionary

__all__ = ["is_graphics", "learn_dictionary"]
