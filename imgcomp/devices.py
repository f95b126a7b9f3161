"""Where the block methods do their heavy work. Nothing imports CUDA until `cuda` is asked for."""

from imgcomp.errors import OptionError
from imgcomp.extras import needs_extra
from imgcomp.options import DEVICES


def check_device(name: str) -> None:
    """Raise the one error that says why the device cannot be used."""
    if name not in DEVICES:
        raise OptionError(f"`device` must be one of {', '.join(DEVICES)}, not {name!r}")
    if name == "cuda":
        with needs_extra("cuda", "`device='cuda'`"):
            from imgcomp.jit.cuda.runtime import start
        start()


def uses_gpu(name: str) -> bool:
    """`auto` means the CPU, because the GPU has not been measured to win."""
    check_device(name)
    return name == "cuda"
