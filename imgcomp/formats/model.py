"""The `.imgm` model file: named integer arrays, identified by a hash of their contents."""

import hashlib
import json
import math
import os
import zlib
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from imgcomp.atomic import atomic_output
from imgcomp.errors import (
    DamagedFileError,
    DamagedModelError,
    MissingModelError,
    NewerFormatError,
    OptionError,
)
from imgcomp.formats.fields import Buffer, ByteReader, join_parts
from imgcomp.model_kinds import KINDS

MAGIC = b"\x8dIMGM"
BUILTIN_FOLDER = Path(__file__).parents[1] / "models"
_WITH_ARRAYS, _NAMING_A_BUILTIN = 1, 2  # the file's versions
ID_BYTES = 4
MAX_BYTES = 1 << 28  # unpacked; bounds what a crafted model can make us allocate
_ARRAY_TYPES = {"uint8": "<u1", "int8": "<i1", "uint16": "<u2", "int16": "<i2", "int32": "<i4"}

Derived = TypeVar("Derived")


class Model:
    """A trained codec. Immutable, so one model serves any number of threads.

    `method` names the learner and `kind` the coder that reads `arrays`. `notes` describe the
    training; they take no part in coding or in the id.
    """

    def __init__(
        self,
        method: str,
        kind: str,
        arrays: Mapping[str, np.ndarray],
        notes: Mapping[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.kind = kind
        self.arrays = MappingProxyType({name: _frozen(arrays[name]) for name in sorted(arrays)})
        self.notes = dict(notes or {})
        self._derived: dict[Callable[[Model], Any], Any] = {}

    @cached_property
    def id(self) -> str:
        """The content hash by which a container names this model."""
        return hashlib.sha256(self._contents()).digest()[:ID_BYTES].hex()

    @property
    def is_lossy(self) -> bool:
        return self.kind not in KINDS or KINDS[self.kind].is_lossy

    def derived(self, make: Callable[["Model"], Derived]) -> Derived:
        """`make(self)`, such as a coder: it is made once, and lasts as long as the model."""
        if make not in self._derived:
            self._derived[make] = make(self)
        return self._derived[make]

    def array(self, name: str, dtype: type, *shape: int | None) -> np.ndarray:
        """The named array, checked, since kernels trust their shapes. None allows any length."""
        found = self.arrays.get(name)
        self.require(
            found is not None
            and found.dtype == dtype
            and found.ndim == len(shape)
            and all(want in (None, have) for want, have in zip(shape, found.shape, strict=True)),
            name,
        )
        return self.arrays[name]

    def number(self, name: str, low: int, high: int) -> int:
        value = int(self.array(name, np.int32))
        self.require(low <= value <= high, name)
        return value

    def require(self, condition: object, name: str) -> None:
        if not condition:
            raise DamagedModelError(f"the model is damaged: {name} is missing or invalid")

    def to_bytes(self) -> bytes:
        """The model file. That of a built-in model has only its id and the notes."""
        if builtin_path(self.id).is_file():
            return _file_bytes(_NAMING_A_BUILTIN, self.notes, bytes.fromhex(self.id))
        return _file_bytes(_WITH_ARRAYS, self.notes, self._packed_contents)

    @cached_property
    def file_size(self) -> int:
        return len(self.to_bytes())

    def to_embedded_bytes(self) -> bytes:
        """The model file without its notes."""
        return _file_bytes(_WITH_ARRAYS, {}, self._packed_contents)

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_output(Path(path)) as file:
            file.write(self.to_bytes())

    @cached_property
    def _packed_contents(self) -> bytes:
        return zlib.compress(self._contents())

    def _contents(self) -> bytes:
        index = [[name, array.dtype.name, array.shape] for name, array in self.arrays.items()]
        head = _canonical_json({"arrays": index, "kind": self.kind, "method": self.method})
        return join_parts([head, b"".join(map(_byte_planes, self.arrays.values()))])

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.method, self.kind, dict(self.arrays), self.notes)

    def __repr__(self) -> str:
        return f"<imgcomp.Model {self.method} {self.id}>"


def check_model(model: object) -> None:
    if model is not None and not isinstance(model, Model):
        raise OptionError(
            f"the model must come from train or load_model, not be a {type(model).__name__}"
        )


def builtin_path(model_id: str) -> Path:
    return BUILTIN_FOLDER / f"{model_id}.imgm"


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` or `imgcomp train` wrote."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(len(MAGIC))
            data += file.read() if data == MAGIC else b""
    except (OSError, TypeError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise MissingModelError(f"cannot read the model {path}: {reason}") from error
    try:
        return read_model(data)
    except DamagedModelError as error:
        raise DamagedModelError(f"{path}: {error}") from error


def read_model(data: Buffer) -> Model:
    view = memoryview(data)
    if view[: len(MAGIC)] != MAGIC:
        raise DamagedModelError("not an imgcomp model")
    if zlib.crc32(view[:-4]) != int.from_bytes(view[-4:], "little"):
        raise DamagedModelError("the model is damaged or cut short: its checksum does not match")
    try:
        reader = ByteReader(view[len(MAGIC) : -4])
        if (version := reader.byte()) not in (_WITH_ARRAYS, _NAMING_A_BUILTIN):
            raise NewerFormatError(f"the model has format version {version}; upgrade imgcomp")
        notes, packed = reader.parts(2)
        if version == _NAMING_A_BUILTIN:
            return _named_builtin(packed, json.loads(bytes(notes)))
        head, values = ByteReader(zlib.decompressobj().decompress(packed, MAX_BYTES)).parts(2)
        index = json.loads(bytes(head))
        if set(index) > {"arrays", "kind", "method"}:
            raise NewerFormatError("the model has unknown fields; upgrade imgcomp")
        source = ByteReader(values)
        arrays = {str(name): _read_array(source, *form) for name, *form in index["arrays"]}
        return Model(str(index["method"]), str(index["kind"]), arrays, json.loads(bytes(notes)))
    except (DamagedFileError, zlib.error, ValueError, KeyError, TypeError, RecursionError) as error:
        raise DamagedModelError("the model is damaged: its contents are malformed") from error


def _named_builtin(model_id: memoryview, notes: Mapping[str, Any]) -> Model:
    if len(model_id) != ID_BYTES:
        raise ValueError(model_id)
    if not (path := builtin_path(model_id.hex())).is_file():
        raise NewerFormatError(
            f"the model stands for a built-in one, {path.stem}, that this release lacks; "
            "upgrade imgcomp"
        )
    builtin = load_model(path)
    return Model(builtin.method, builtin.kind, builtin.arrays, notes)


def _file_bytes(version: int, notes: Mapping[str, Any], contents: bytes) -> bytes:
    body = MAGIC + bytes([version]) + join_parts([_canonical_json(notes), contents])
    return body + zlib.crc32(body).to_bytes(4, "little")


def _canonical_json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _byte_planes(array: np.ndarray) -> bytes:
    """All the low bytes, then the next: high bytes repeat, so they compress well together."""
    little = array.astype(_ARRAY_TYPES[array.dtype.name]).reshape(-1, 1)
    return little.view(np.uint8).T.tobytes()


def _read_array(source: ByteReader, type_name: str, shape: list[int]) -> np.ndarray:
    dtype = np.dtype(_ARRAY_TYPES[type_name])
    if not all(type(length) is int and 0 <= length <= MAX_BYTES for length in shape):
        raise ValueError(shape)
    planes = np.frombuffer(source.take(math.prod(shape) * dtype.itemsize), np.uint8)
    interleaved = np.stack(np.split(planes, dtype.itemsize), axis=1)
    return interleaved.view(dtype).reshape(shape)


def _frozen(array: np.ndarray) -> np.ndarray:
    copy = np.array(array, order="C")
    copy.flags.writeable = False
    return copy
