"""The models that ship with imgcomp. A released one ships for good, since files name it."""

from functools import cache, lru_cache
from pathlib import Path

from imgcomp.formats.model import Model, load_model

FOLDER = Path(__file__).parents[1] / "models"
DEFAULT_ID = "94ab1308"


@lru_cache
def is_builtin(model_id: str) -> bool:
    return (FOLDER / f"{model_id}.imgm").is_file()


def builtin_model(model_id: str = DEFAULT_ID) -> Model:
    return _loaded(model_id)


@cache
def _loaded(model_id: str) -> Model:
    return load_model(FOLDER / f"{model_id}.imgm")
