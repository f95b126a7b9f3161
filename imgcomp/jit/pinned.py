"""Pass a large tuple of arrays to a kernel for the price of one number.

Numba takes a tenth of a microsecond to examine and unpack each array, which adds up to more than
a thumbnail's worth of decoding. A pinned value is unpacked once.
"""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from imgcomp.jit.decorators import kernel

_MOST_BYTES = 1 << 14


class PinnedType(types.Type):
    def __init__(self, inner: Any) -> None:
        self.inner = inner
        super().__init__(f"pinned({inner})")

    @property
    def key(self) -> Any:
        """Not the name, which leaves out what a named tuple's fields are called."""
        return self.inner


@register_model(PinnedType)
class _PinnedModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pinned: PinnedType) -> None:
        super().__init__(manager, pinned, manager.lookup(types.intp).get_value_type())


class Pinned:
    """Keeps the value's arrays alive. In a kernel, `unpin` gives the value."""

    def __init__(self, value: Any) -> None:
        self._value, self._memory = value, np.empty(_MOST_BYTES // 8, np.int64)
        self.address = self._memory.ctypes.data
        self._numba_type_ = PinnedType(numba.typeof(value))
        _copy_to(self.address, value)


@unbox(PinnedType)
def _unbox(pinned: PinnedType, instance: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(instance, "address")
    value = c.pyapi.number_as_ssize_t(address)
    c.pyapi.decref(address)
    return NativeValue(value, is_error=c.pyapi.c_api_error())


@intrinsic
def unpin(typing: Any, pinned: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        layout = context.get_value_type(pinned.inner)
        return builder.load(builder.inttoptr(values[0], layout.as_pointer()), typ=layout)

    return pinned.inner(pinned), generate


@intrinsic
def _write(typing: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        assert context.get_abi_sizeof(values[1].type) <= _MOST_BYTES
        builder.store(values[1], builder.inttoptr(values[0], values[1].type.as_pointer()))

    return types.none(address, value), generate


@kernel
def _copy_to(address: int, value: Any) -> None:
    """Store `value`, as a kernel sees it, in the _MOST_BYTES at `address`."""
    _write(address, value)
