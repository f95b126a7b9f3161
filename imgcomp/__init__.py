"""Learn an image codec from your own images, and compress them with it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from imgcomp.errors import (
    DamagedFileError,
    DamagedModelError,
    DeviceError,
    Error,
    ImageError,
    InputError,
    LimitError,
    MissingExtraError,
    MissingModelError,
    NewerFormatError,
    NotInPackError,
    OptionError,
    OutputError,
    TargetError,
    WrongModelError,
)

if TYPE_CHECKING:
    from imgcomp.api.arrays import decode, encode
    from imgcomp.api.files import decode_file, encode_file
    from imgcomp.api.lazy_array import LazyArray
    from imgcomp.api.opening import open_array
    from imgcomp.api.pack import Pack, open_pack
    from imgcomp.api.pack_writing import NewPack, create_pack
    from imgcomp.api.training import train
    from imgcomp.formats.model import Model, load_model

__version__ = "0.2.0"
__all__ = [
    "DamagedFileError",
    "DamagedModelError",
    "DeviceError",
    "Error",
    "ImageError",
    "InputError",
    "LazyArray",
    "LimitError",
    "MissingExtraError",
    "MissingModelError",
    "Model",
    "NewPack",
    "NewerFormatError",
    "NotInPackError",
    "OptionError",
    "OutputError",
    "Pack",
    "TargetError",
    "WrongModelError",
    "create_pack",
    "decode",
    "decode_file",
    "encode",
    "encode_file",
    "load_model",
    "open_array",
    "open_pack",
    "train",
]

# Loaded on first use, so that the command line starts without numpy and numba.
_HOMES = {
    "decode": "imgcomp.api.arrays",
    "encode": "imgcomp.api.arrays",
    "decode_file": "imgcomp.api.files",
    "encode_file": "imgcomp.api.files",
    "train": "imgcomp.api.training",
    "LazyArray": "imgcomp.api.lazy_array",
    "open_array": "imgcomp.api.opening",
    "Pack": "imgcomp.api.pack",
    "open_pack": "imgcomp.api.pack",
    "NewPack": "imgcomp.api.pack_writing",
    "create_pack": "imgcomp.api.pack_writing",
    "Model": "imgcomp.formats.model",
    "load_model": "imgcomp.formats.model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'imgcomp' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value
