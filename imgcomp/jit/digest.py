"""A hash of everything that goes into a kernel's machine code.

Numba compiles a function's bytecode, freezes the globals that it names, and does the same for its
callees. The digest follows the same trail through the live objects. So it does not matter how a
callee was imported, where the package lies, or what else the modules hold.
"""

import enum
import hashlib
import pickle
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

# What comes from these is known by its name; the cache's key holds their versions.
_LIBRARIES = {"numba", "numba_cuda", "llvmlite", "numpy", *sys.stdlib_module_names}
_SCALARS = {type(None), bool, int, float, str, bytes}
# This package is known by its source: it teaches numba types and operators that no kernel names.
_OWN_SOURCE = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).digest()


def code_digest(value: object) -> bytes:
    """Raises if something that `value` depends on cannot be described."""
    return hashlib.sha256(_OWN_SOURCE + repr(_Walk().describe(value)).encode()).digest()


class _Walk:
    """Turns objects into nested lists of scalars that are the same in every process."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}  # by the `id` of each function that has been described

    def describe(self, value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if isinstance(value, tuple | list):
            return [self.describe(type(value)), *map(self.describe, value)]
        if isinstance(value, numba.types.Type):
            return [type(value).__name__, self.describe(value.key)]
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, FunctionType):
            return _name(value) if _is_library(value.__module__) else self._function(value)
        if hasattr(value, "py_func"):  # a compiled function, for the CPU or the GPU
            if value.py_func.__closure__:
                # Numba tells closures' symbols apart by a counter, which each process starts anew.
                raise ValueError("a closure's machine code could be taken for another's")
            return self.describe([value.py_func, value.targetoptions, getattr(value, "locals", {})])
        if hasattr(value, "__wrapped__"):  # such as an intrinsic
            return [_name(type(value)), self.describe(value.__wrapped__)]
        if isinstance(value, dict):
            return self.describe(list(value.items()))
        if isinstance(value, set | frozenset):
            return sorted(repr(self.describe(member)) for member in value)
        if isinstance(value, partial):
            return self.describe([value.func, value.args, value.keywords])
        if isinstance(value, CodeType):
            names = value.co_names, value.co_varnames, value.co_freevars
            return [value.co_code, names, self.describe(value.co_consts)]
        if isinstance(value, np.ndarray):
            layout = value.dtype.descr, value.shape, value.strides
            return [layout, hashlib.sha256(value.tobytes()).digest()]
        if isinstance(value, ModuleType) and _is_library(value.__name__):
            return value.__name__
        return [self.describe(type(value)), pickle.dumps(value)]

    def _class(self, cls: type) -> Any:
        if _is_library(cls.__module__):
            return _name(cls)
        if issubclass(cls, enum.Enum):
            return [_name(cls), self.describe({member.name: member.value for member in cls})]
        defaults = self.describe(getattr(cls, "_field_defaults", None))
        return [_name(cls), getattr(cls, "_fields", None), defaults]

    def _function(self, function: FunctionType) -> Any:
        if id(function) in self._numbers:
            return self._numbers[id(function)]
        self._numbers[id(function)] = len(self._numbers)
        code = function.__code__
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        if function.__module__.rpartition(".")[0] == __package__:
            return [_name(function), code.co_firstlineno, self.describe(cells)]
        own = self.describe([code, function.__defaults__, function.__kwdefaults__, cells])
        return [_name(function), own, self._members(function.__globals__, list(_names_in(code)))]

    def _members(self, namespace: dict[str, Any], names: Iterable[str]) -> Any:
        """What these names mean here, and in the modules that they lead to, as in `v.load`."""
        found = {}
        for name in filter(namespace.__contains__, dict.fromkeys(names)):
            value = namespace[name]
            if isinstance(value, ModuleType) and not _is_library(value.__name__):
                found[name] = self._members(vars(value), [n for n in names if n != name])
            else:
                found[name] = self.describe(value)
        return found


def _names_in(code: CodeType) -> Iterator[str]:
    """Globals and attributes alike, those of nested functions included."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _name(value: type | FunctionType) -> str:
    return f"{value.__module__}.{value.__qualname__}"


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
