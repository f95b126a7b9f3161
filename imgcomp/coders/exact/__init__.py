"""Integer samples, exactly or within a bound, by whichever coder suits them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from imgcomp.coders.exact import methods
from imgcomp.coders.exact.choice import Chooser
from imgcomp.coders.protocol import SmallDecoder
from imgcomp.coders.samples.thumbnail import decode_thumbnail, is_thumbnail, plan_for
from imgcomp.coders.samples.tiles import Form
from imgcomp.formats.fields import Buffer, ByteReader
from imgcomp.formats.model import Model
from imgcomp.options import DEFAULT_EFFORT

_PLAIN_SAMPLES = bytes([methods.Method.SAMPLES, Form.PLAIN])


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

    def small_decoder(self, head: ByteReader, shape: tuple[int, ...], bound: int) -> SmallDecoder:
        """For uint8 samples whose data starts like this, with its method and the next byte."""
        start = bytes(head.take(2))
        if start == _PLAIN_SAMPLES and is_thumbnail(shape, np.dtype(np.uint8)):
            return partial(decode_thumbnail, plan_for(shape, bound))

        def decode(rest: bytes, out: np.ndarray) -> bool:
            self.decode(start + rest, out.reshape(shape), bound, 1)
            return True

        return decode
