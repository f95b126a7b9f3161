"""The coder that reads each kind of model. Each is imported only when it is needed."""

from imgcomp.coders.protocol import Coder
from imgcomp.errors import NewerFormatError
from imgcomp.formats.arrays import is_known
from imgcomp.formats.model import Model


def coder_for(model: Model) -> Coder:
    """Checks the model and lays it out for the kernels, once."""
    return model.derived(_new_coder)


def _new_coder(model: Model) -> Coder:
    for name in model.arrays:
        if not is_known(model.kind, name):
            raise NewerFormatError(f"the model has an unknown array {name!r}; upgrade imgcomp")
    if model.kind in ("basis", "network", "codebook"):
        from imgcomp.coders.block.coder import BlockCoder

        return BlockCoder(model)
    if model.kind == "mixture":
        from imgcomp.coders.mixture.coder import MixtureCoder

        return MixtureCoder(model)
    raise NewerFormatError(f"the model is of unknown kind {model.kind!r}; upgrade imgcomp")
