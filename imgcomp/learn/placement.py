"""Put the learners' input on the device that was asked for."""

from typing import cast

import numpy as np

from imgcomp.devices import uses_gpu


def placed(x: np.ndarray, device: str, threads: int) -> np.ndarray:
    """`x`, or its stand-in on the GPU."""
    if not uses_gpu(device):
        return x
    from imgcomp.learn.cuda import GpuTable

    return cast(np.ndarray, GpuTable(x, threads))
