"""How the parts of this package say that a file cannot be stripped."""

from imgcomp.errors import Error, OutputError


class UnstrippableError(Error):
    """Its text is a clause about the file, such as "it is a video"."""


def refusal(reason: str) -> OutputError:
    return OutputError(f"`strip=True` cannot remove this file's metadata: {reason}")
