"""The coder that reads each kind of model. Each is imported only when it is needed."""

from weakref import WeakKeyDictionary

from imgcomp.coders.protocol import Coder
from imgcomp.errors import NewerFormatError
from imgcomp.formats.model import Model

_coders: WeakKeyDictionary[Model, Coder] = WeakKeyDictionary()


def coder_for(model: Model) -> Coder:
    """Checks the model and lays it out for the kernels, once."""
    coder = _coders.get(model)
    if coder is None:
        coder = _coders[model] = _new_coder(model)
    return coder


def _new_coder(model: Model) -> Coder:
    if model.kind in ("basis", "network", "codebook"):
        from imgcomp.coders.block.coder import BlockCoder

        return BlockCoder(model)
    raise NewerFormatError(f"the model is of unknown kind {model.kind!r}; upgrade imgcomp")
