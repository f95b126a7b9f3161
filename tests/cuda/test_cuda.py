"""The simulator has to be chosen before numba starts, so the twins get a process of their own."""

import importlib
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import imgcomp
from imgcomp import learn
from imgcomp.errors import DeviceError, MissingExtraError

ROOT = Path(__file__).parents[2]


def python(*arguments, **variables):
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "0", **variables}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """The outcome of twins.py, and the file in which it left the arguments of its launches."""
    pytest.importorskip("numba_cuda")
    no_gpu = python("-c", "from imgcomp.devices import *; check_device('cuda')").returncode
    launches = tmp_path_factory.mktemp("cuda") / "launches"
    variables = {"NUMBA_ENABLE_CUDASIM": "1" if no_gpu else "0", "LAUNCHES": str(launches)}
    return python("-m", "pytest", "-q", "--tb=short", "tests/cuda/twins.py", **variables), launches


def test_every_kernel_matches_its_twin(twins):
    assert twins[0].returncode == 0, twins[0].stdout + twins[0].stderr


@pytest.mark.parametrize("capability", [(8, 0), (9, 0)])
def test_every_kernel_compiles_to_ptx(twins, capability, monkeypatch):
    from numba import cuda
    from numba.cuda.typing.typeof import typeof

    device = SimpleNamespace(compute_capability=capability)  # which device functions ask for
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    launches = pickle.loads(twins[1].read_bytes())
    sources = "".join(path.read_text() for path in ROOT.glob("imgcomp/**/cuda/*.py"))
    assert len({name for name, _ in launches}) == sources.count("@gpu_kernel")
    for (module, name), arguments in launches:
        kernel = getattr(importlib.import_module(module), name)
        types = tuple(map(typeof, arguments))
        ptx, _ = cuda.compile_ptx(
            kernel.function, types, cc=capability, launch_bounds=kernel.bounds
        )
        assert ".target sm_{}{}".format(*capability) in ptx
        assert sum(map(int, re.findall(r"\.shared .*\[(\d+)\]", ptx))) <= 48 << 10, name
        assert ".local" not in ptx, f"{name} keeps an array out of the registers"
        assert "fma.rn.f64" not in ptx or name != "_search", "its choices would not be the CPU's"


def test_a_cpu_run_never_imports_cuda():
    script = """if True:
        import sys
        at_start = set(sys.modules)  # cuda-bindings leaves an empty package in every process
        import numpy, imgcomp
        pixels = numpy.random.default_rng(0).integers(256, size=(64, 64), dtype="B")
        imgcomp.decode(imgcomp.encode(pixels, method="kmeans", codebook_size=4, device="auto"))
        print([name for name in set(sys.modules) - at_start if "cuda" in name.split(".")])
    """
    result = python("-c", script)
    assert result.stdout == "[]\n", result.stderr


def test_no_gpu_is_a_clear_error():
    pytest.importorskip("numba_cuda")
    script = "import numpy, imgcomp.learn; imgcomp.learn.pca(numpy.eye(2), 1, device='cuda')"
    result = python("-c", script, CUDA_VISIBLE_DEVICES="")
    assert f"{DeviceError.__name__}: `device='cuda'` found no usable NVIDIA GPU" in result.stderr


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "imgcomp.jit.cuda.runtime", raising=False)
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(MissingExtraError, match=r"imgcomp\[cuda\]"):
        learn.kmeans(np.eye(2), 1, device="cuda")


def test_an_unknown_device_is_an_option_error():
    with pytest.raises(imgcomp.OptionError, match="auto, cpu, cuda"):
        learn.som(np.eye(2), (1, 2), device="tpu")


def test_a_gpu_kernel_comes_back_from_the_cache(monkeypatch, tmp_path):
    """Compiled for a pretended GPU, and never launched."""
    pytest.importorskip("numba_cuda")
    from imgcomp.jit.cuda.runtime import Kernel
    from imgcomp.learn.cuda.rows import _sum_columns

    device = SimpleNamespace(compute_capability=(8, 0))
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    monkeypatch.setattr("numba.cuda.dispatcher._Kernel.bind", lambda kernel: None)
    context = SimpleNamespace(device=device)
    monkeypatch.setattr("numba.cuda.cudadrv.devices.get_context", lambda: context)

    def was_loaded():
        dispatcher = Kernel(_sum_columns.function, 512)._compiled
        compiled = dispatcher.compile((numba.typeof(np.eye(2)),) * 2)
        assert compiled.entry_name in compiled.inspect_asm(device.compute_capability)
        return bool(dispatcher.stats.cache_hits)

    assert [was_loaded(), was_loaded()] == [False, True]
    device.compute_capability = 9, 0
    assert not was_loaded()
