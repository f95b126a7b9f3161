"""One exception per thing that a user can fix."""

import errno


class Error(Exception):
    """The base of every fault that a caller can cause."""


class OptionError(Error, ValueError):
    """An option is out of range, or does not apply to the method or to the other options."""


class ImageError(Error, ValueError):
    """An image is unreadable or damaged, or of a shape or type that cannot be coded."""


class BesideImagesError(ImageError):
    """A file that a folder gave as an image, by its name, holds labels or the like."""


class LimitError(Error):
    """The input is larger than a stated limit."""


class TargetError(Error):
    """The model cannot reach the requested quality or size on this image."""


class DamagedFileError(Error):
    """The bytes are not an intact container."""


class NewerFormatError(Error):
    """The container or model needs a later release of imgcomp."""


class MissingModelError(Error):
    """The model that is needed was not given and cannot be found."""


class WrongModelError(Error):
    """The given model is not the one that the file was encoded with."""


class DamagedModelError(Error):
    """The bytes are not an intact model."""


class InputError(Error):
    """A file could not be read to its end, or changed while it was being read."""


class OutputError(Error):
    """An output cannot be written as asked."""


class MissingExtraError(Error, ImportError):
    """A feature needs a library that is not installed."""


class DeviceError(Error):
    """The GPU or the cluster that was asked for cannot be used."""


class NotInPackError(Error, IndexError, KeyError):
    """A pack has no image at this index, or no file of this name."""

    __str__ = Error.__str__  # KeyError's would quote the message


def writing_fault(error: OSError) -> str:
    """Why a file or a folder could not be made. For a bad name, the system's words mislead."""
    if error.errno in (errno.EINVAL, errno.EILSEQ) and error.filename is not None:
        return "this disk does not allow such a name"
    return error.strerror or str(error)
