"""The `.imgm` model file: named integer arrays, identified by a hash of their contents."""

import hashlib
import json
import math
import os
import zlib
from collections.abc import Callable, Mapping
from functools import cache, cached_property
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
from imgcomp.formats.urls import is_url, shown
from imgcomp.model_kinds import KINDS, kind_named

MAGIC = b"\x8dIMGM"
BUILTIN_FOLDER = Path(__file__).parents[1] / "models"
_WITH_ARRAYS, _NAMING_A_BUILTIN, _WITH_DIFFERENCES = _VERSIONS = 1, 2, 3  # the file's versions
ID_BYTES = 4
MAX_BYTES = 1 << 28  # unpacked; bounds what a crafted model can make us allocate
_ARRAY_TYPES = {"uint8": "<u1", "int8": "<i1", "uint16": "<u2", "int16": "<i2", "int32": "<i4"}

Derived = TypeVar("Derived")


class Model:
    """A trained codec. Immutable, so one model serves any number of threads.

    `method` names the learner and `kind` the coder that reads `arrays`. `notes` describe the
    training; they take no part in coding or in the id. Nor does `base`, a built-in model from
    which the file holds only the differences.
    """

    def __init__(
        self,
        method: str,
        kind: str,
        arrays: Mapping[str, np.ndarray],
        notes: Mapping[str, Any] | None = None,
        base: "Model | None" = None,
    ) -> None:
        self.base = base
        self.method = method
        self.kind = kind
        self.arrays = MappingProxyType({name: _frozen(arrays[name]) for name in sorted(arrays)})
        self.notes = dict(notes or {})
        self._derived: dict[Callable[[Model], Any], Any] = {}

    @cached_property
    def id(self) -> str:
        """The content hash by which a container names this model."""
        return hashlib.sha256(self._contents(self.arrays)).digest()[:ID_BYTES].hex()

    @property
    def is_lossy(self) -> bool:
        return self.kind not in KINDS or KINDS[self.kind].is_lossy

    def derived(self, make: Callable[["Model"], Derived]) -> Derived:
        """`make(self)`, such as a coder: it is made once, and lasts as long as the model."""
        if make not in self._derived:
            self._check_known()
            self._derived[make] = make(self)
        return self._derived[make]

    def has_part(self, part: str) -> bool:
        """One of an exact model's, from `model_kinds.EXACT_PARTS`."""
        return any(name.startswith(f"{part}_") for name in self.arrays)

    def _check_known(self) -> None:
        kind = kind_named(self.kind)
        for name in self.arrays:
            if not kind.knows(name):
                raise NewerFormatError(f"the model has an unknown array {name!r}; upgrade imgcomp")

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
        return _file_bytes(self._version, self.notes, self._packed_contents)

    @cached_property
    def file_size(self) -> int:
        return len(self.to_bytes())

    def to_embedded_bytes(self) -> bytes:
        """The model file without its notes."""
        return _file_bytes(self._version, {}, self._packed_contents)

    def save(self, path: str | os.PathLike[str]) -> None:
        _refuse_url(path)
        with atomic_output(Path(path)) as file:
            file.write(self.to_bytes())

    @property
    def _version(self) -> int:
        return _WITH_ARRAYS if self.base is None else _WITH_DIFFERENCES

    @cached_property
    def _packed_contents(self) -> bytes:
        if (base := self.base) is None:
            return zlib.compress(self._contents(self.arrays))
        changes = {name: _folded(own, base.arrays.get(name)) for name, own in self.arrays.items()}
        return bytes.fromhex(base.id) + zlib.compress(self._contents(changes))

    def _contents(self, arrays: Mapping[str, np.ndarray]) -> bytes:
        index = [[name, array.dtype.name, array.shape] for name, array in arrays.items()]
        head = _canonical_json({"arrays": index, "kind": self.kind, "method": self.method})
        return join_parts([head, b"".join(map(_byte_planes, arrays.values()))])

    def __reduce__(self) -> tuple[Any, ...]:
        if self.base is not None:  # which need not travel, since every process has it
            return read_model, (self.to_bytes(),)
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
    _refuse_url(path)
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


def _refuse_url(path: object) -> None:
    if isinstance(path, str) and is_url(path):
        raise OptionError(f"a model is given by its path, and {shown(path)} is a URL")


def read_model(data: Buffer) -> Model:
    view = memoryview(data)
    if view[: len(MAGIC)] != MAGIC:
        raise DamagedModelError("not an imgcomp model")
    if zlib.crc32(view[:-4]) != int.from_bytes(view[-4:], "little"):
        raise DamagedModelError("the model is damaged or cut short: its checksum does not match")
    try:
        reader = ByteReader(view[len(MAGIC) : -4])
        if (version := reader.byte()) not in _VERSIONS:
            raise NewerFormatError(f"the model has format version {version}; upgrade imgcomp")
        notes, packed = reader.parts(2)
        if version == _NAMING_A_BUILTIN:
            named = _named_builtin(packed)
            return Model(named.method, named.kind, named.arrays, json.loads(bytes(notes)))
        base = None
        if version == _WITH_DIFFERENCES:
            base, packed = _named_builtin(packed[:ID_BYTES]), packed[ID_BYTES:]
        head, values = ByteReader(zlib.decompressobj().decompress(packed, MAX_BYTES)).parts(2)
        index = json.loads(bytes(head))
        if set(index) > {"arrays", "kind", "method"}:
            raise NewerFormatError("the model has unknown fields; upgrade imgcomp")
        source = ByteReader(values)
        arrays = {str(name): _read_array(source, *form) for name, *form in index["arrays"]}
        if base is not None:
            arrays = {name: _unfolded(own, base.arrays.get(name)) for name, own in arrays.items()}
        method, kind = str(index["method"]), str(index["kind"])
        return Model(method, kind, arrays, json.loads(bytes(notes)), base)
    except (DamagedFileError, zlib.error, ValueError, KeyError, TypeError, RecursionError) as error:
        raise DamagedModelError("the model is damaged: its contents are malformed") from error


@cache
def builtin_with_id(model_id: str) -> Model:
    if not builtin_path(model_id).is_file():
        raise NewerFormatError(
            f"it needs a built-in model, {model_id}, that this release lacks; upgrade imgcomp"
        )
    return load_model(builtin_path(model_id))


def _named_builtin(model_id: memoryview) -> Model:
    if len(model_id) != ID_BYTES:
        raise ValueError(model_id)
    return builtin_with_id(model_id.hex())


def _folded(array: np.ndarray, base: np.ndarray | None) -> np.ndarray:
    """The differences from the base as 0, −1, 1, −2… → 0, 1, 2, 3…, so high bytes stay zero."""
    signed = np.asarray(np.subtract(array, _if_alike(base, array))).view(f"i{array.itemsize}")
    return np.asarray(signed << 1 ^ signed >> 8 * array.itemsize - 1).view(array.dtype)


def _unfolded(folded: np.ndarray, base: np.ndarray | None) -> np.ndarray:
    unsigned = folded.view(f"u{folded.itemsize}")
    differences = np.asarray(np.where(unsigned & 1, ~(unsigned >> 1), unsigned >> 1))
    return np.asarray(np.add(differences.view(folded.dtype), _if_alike(base, folded)))


def _if_alike(base: np.ndarray | None, array: np.ndarray) -> np.ndarray:
    if base is None or (base.dtype, base.shape) != (array.dtype, array.shape):
        return np.zeros_like(array)
    return base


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
