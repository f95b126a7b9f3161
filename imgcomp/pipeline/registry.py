"""Load a model's coder. The table of kinds and their coders is `model_kinds`."""

from pkgutil import resolve_name

from imgcomp.coders.protocol import Coder
from imgcomp.errors import WrongModelError
from imgcomp.formats.model import Model
from imgcomp.model_kinds import kind_named


def coder_for(model: Model) -> Coder:
    """The coder of a lossy model, which is checked and laid out for the kernels once."""
    return model.derived(_new_coder)


def _new_coder(model: Model) -> Coder:
    if (name := kind_named(model.kind).coder) is None:
        raise WrongModelError(
            f"this needs a lossy model, and {model.method} model {model.id} is for exact coding"
        )
    return resolve_name(name)(model)
