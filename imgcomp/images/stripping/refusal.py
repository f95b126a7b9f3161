"""How the parts of this package say that a file cannot be stripped."""

from imgcomp.errors import Error


class UnstrippableError(Error):
    """Its text is a clause about the file, such as "it is a video"."""
