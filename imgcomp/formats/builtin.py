"""The models that ship with imgcomp. A released one ships for good, since files name it."""

from functools import cache, lru_cache

from imgcomp.formats.model import Model, builtin_path, load_model

DEFAULT_ID = "94ab1308"


@lru_cache
def is_builtin(model_id: str) -> bool:
    return builtin_path(model_id).is_file()


def builtin_model(model_id: str = DEFAULT_ID) -> Model:
    return _loaded(model_id)


@cache
def _loaded(model_id: str) -> Model:
    return load_model(builtin_path(model_id))
