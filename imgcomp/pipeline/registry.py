"""Load a model's coder. The table of kinds and their coders is `model_kinds`."""

from pkgutil import resolve_name
from typing import Any

from imgcomp.coders.protocol import Coder
from imgcomp.errors import NewerFormatError, WrongModelError
from imgcomp.formats.model import Model
from imgcomp.model_kinds import kind_named


def coder_for(model: Model) -> Coder:
    """The coder of a lossy model."""
    if not kind_named(model.kind).is_lossy:
        raise WrongModelError(
            f"this needs a lossy model, and {model.method} model {model.id} is for exact coding"
        )
    return any_coder_for(model)


def any_coder_for(model: Model) -> Any:
    """Checks the model, lossy or exact, and lays it out for the kernels, once."""
    return model.derived(_new_coder)


def _new_coder(model: Model) -> Any:
    kind = kind_named(model.kind)
    for name in model.arrays:
        if not kind.knows(name):
            raise NewerFormatError(f"the model has an unknown array {name!r}; upgrade imgcomp")
    return resolve_name(kind.coder)(model)
