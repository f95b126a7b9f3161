"""Integer samples, exactly or within a bound, by whichever coder suits them."""

from dataclasses import dataclass

import numpy as np

from imgcomp.coders.exact import methods
from imgcomp.coders.exact.choice import Chooser
from imgcomp.formats.fields import Buffer
from imgcomp.formats.model import Model
from imgcomp.options import DEFAULT_EFFORT


@dataclass
class ExactCoder:
    """One for each container, which names the model only if it `has_used_model`.

    Samples are (pages, H, W, C), of bool or an integer type of up to 32 bits. Their shape and type
    are not stored, nor is the bound. Where `holes` is true they cost nothing, and decode to
    anything.
    """

    model: Model | None = None
    effort: int = DEFAULT_EFFORT
    has_used_model: bool = False

    def encode(
        self,
        samples: np.ndarray,
        bound: int,
        threads: int,
        holes: np.ndarray | None = None,
        *,
        is_field: bool = False,
    ) -> bytes:
        """A rounded field has plateaus, as graphics do, but gains little from their slow coder."""
        chooser = Chooser(samples, holes, bound, self.model, self.effort, threads)
        chosen = chooser.as_samples() if is_field else chooser.best()
        if chosen.uses_model:
            self.has_used_model = True
        return chosen.data

    def decode(
        self,
        data: Buffer,
        out: np.ndarray,
        bound: int,
        threads: int,
        holes: np.ndarray | None = None,
    ) -> None:
        methods.decode(data, out, holes, bound, self.model, threads)
