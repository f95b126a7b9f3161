"""Kernels are compiled for the CPU at hand, and a file's bytes must not depend on which that is."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite.binding import get_host_cpu_features

ENCODE = """
import hashlib, imgcomp, numpy, PIL.Image
pixels = numpy.asarray(PIL.Image.open("sample_images/chelsea.png"))[:200, :260]
cases = [(None, {"quality": 70, "effort": effort}) for effort in (1, 3, 5)]
cases += [(None, {"quality": 40, "tune": "perceptual"}), (None, {"psnr": 38})]
cases += [(None, {"lossless": True}), (None, {"max_error": 2})]
cases += [(None, {"max_error": bound, "effort": 5}) for bound in (0, 2)]
for name in ("basis_5", "network", "codebook"):
    model = imgcomp.load_model(f"tests/golden/{name}.imgm")
    cases += [(model, {"quality": 70}), (model, {"quality": 70, "fixed_rate": True})]
for model, options in cases:
    print(model, options, hashlib.sha256(imgcomp.encode(pixels, model, **options)).hexdigest())
"""
BUILDS = {"haswell": "+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt", "generic": ""}


def digests(**variables):
    command, root = [sys.executable, "-c", ENCODE], Path(__file__).parents[2]
    output = subprocess.check_output(command, cwd=root, env=os.environ | variables, text=True)
    return output.splitlines()


@pytest.mark.skipif(not get_host_cpu_features().get("avx512bw"), reason="needs AVX-512")
@pytest.mark.parametrize("cpu", BUILDS)
def test_narrower_builds_encode_the_same_bytes_as_avx512(cpu):
    narrower = digests(NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=BUILDS[cpu])
    assert len(narrower) == 15 and narrower == digests()


@pytest.mark.skipif(not get_host_cpu_features().get("ssse3"), reason="needs x86")
@pytest.mark.parametrize("features", ["", "+sse2,+ssse3"])
def test_operations_match_numpy_without_avx2(features):
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("test_kernels.py")]
    variables = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    subprocess.run(command, env=os.environ | variables, check=True)
