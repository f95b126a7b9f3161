"""How the parts of this package say that a file cannot be stripped."""


class UnstrippableError(Exception):
    """Its text is a clause about the file, such as "it is a video"."""
