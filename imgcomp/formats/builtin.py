"""The models that ship with imgcomp. A released one ships for good, since files name it."""

from functools import lru_cache

from imgcomp.formats.model import Model, builtin_path, builtin_with_id

FIRST_MIXTURE = "94ab1308"  # the only one of release 0.1.0
MIXTURES = {"small": "134c1d7c", "medium": "d2cee744", "large": "0a880b4d"}
DEFAULT_ID = MIXTURES["medium"]
_SIZE_OF_EFFORT = {1: "small", 4: "large", 5: "large"}


def mixture_id(effort: int | None) -> str:
    """That of the mixture which codes with loss when no model is given."""
    return MIXTURES[_SIZE_OF_EFFORT.get(effort or 0, "medium")]


@lru_cache
def is_builtin(model_id: str) -> bool:
    return builtin_path(model_id).is_file()


def builtin_model(model_id: str = DEFAULT_ID) -> Model:
    return builtin_with_id(model_id)
