"""Libraries that only some features need."""

from collections.abc import Iterator
from contextlib import contextmanager

from imgcomp.errors import MissingExtraError


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Put around the imports of an extra's libraries."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(f"{feature} needs {error.name}; {how_to_get(extra)}") from error


def how_to_get(extra: str) -> str:
    return f'install it with: pip install "imgcomp[{extra}]"'
