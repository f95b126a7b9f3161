"""Frozen JPEG containers keep giving their files' bytes, and format-jpeg.md suffices for that."""

import os
import subprocess
import sys
from itertools import product, starmap
from pathlib import Path

import golden
import numpy as np
import pytest
from jpeg_components import assert_same, random_components, random_model
from reference import container, jpeg

import imgcomp
from imgcomp.coders.jpeg import zigzag
from imgcomp.coders.jpeg.coefficients import BUILTIN_NETWORKS, encode_coefficients
from imgcomp.formats.model import builtin_path

FROZEN = golden.Folder("jpeg")
# What the plain decoder must meet in each file.
COVERS = {
    "small": {"network 1", "3 components"},
    "medium": {"network 2", "lead shrunk by 2 × 2", "narrow runs"},
    "large": {"network 3", "lead shrunk by 1 × 2", "wide runs", "progressive"},
    "trained": {"network 0", "4 components", "lead shrunk by 1 × 1"},
    "tall": {"1 components", "3 bands"},
    "deep": {"escape"},
    "twice": {"quantised twice"},
}
TOO_LARGE_TO_DECODE_PLAINLY = {"stripes"}
DECODE_ALL = """
import hashlib, sys, imgcomp
from pathlib import Path
model = imgcomp.load_model(Path(sys.argv[1], "trained.imgm"))
for path in Path(sys.argv[1]).glob("*.imgc"):
    if not path.name.startswith("large"):  # its kernels differ only in width
        source = imgcomp.decode_file(path.read_bytes(), model)
        assert path.stem.endswith(hashlib.sha256(source).hexdigest()[:16]), path
"""


@pytest.fixture(scope="module")
def models():
    paths = [*map(builtin_path, BUILTIN_NETWORKS.values()), FROZEN.path / "trained.imgm"]
    return [container.read_model(path.read_bytes()) for path in paths]


def test_every_golden_file_is_listed():
    assert {*FROZEN.files} == {*COVERS} | TOO_LARGE_TO_DECODE_PLAINLY


def test_the_page_names_the_built_in_networks():
    page = (Path(__file__).parents[2] / "docs/format-jpeg.md").read_text("utf-8")
    assert BUILTIN_NETWORKS == jpeg.BUILT_IN
    assert all(f"| {number} | `{id}` |" in page for number, id in BUILTIN_NETWORKS.items())


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", FROZEN.files)
def test_the_package_gives_the_source_of_a_golden_file(name, threads):
    model = imgcomp.load_model(FROZEN.path / "trained.imgm") if name == "trained" else None
    source = imgcomp.decode_file(FROZEN[name], model, threads=threads)
    assert golden.short_hash(source) == FROZEN.hash_of(name)


@pytest.mark.parametrize("name", COVERS)
def test_the_documents_suffice_to_give_the_source_of_a_golden_file(name, models):
    source = container.decode(FROZEN[name], models, met := set())
    assert golden.short_hash(source) == FROZEN.hash_of(name)
    assert met >= COVERS[name]


def test_a_processor_without_extensions_gives_the_same_sources():
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run(
        [sys.executable, "-c", DECODE_ALL, FROZEN.path], env=os.environ | settings, check=True
    )


@pytest.mark.parametrize("seed", range(24))
def test_the_decoders_agree_where_sums_wrap_and_saturate(seed):
    random = np.random.default_rng(seed)
    components, model = random_components(random, (3, 3)), random_model(random)
    data = encode_coefficients(components, model, 3, 1)
    plain = [c._replace(coefficients=np.ones(c.coefficients.shape, np.int64)) for c in components]
    plain_model = container.read_model(model.to_bytes())
    jpeg.decode(data, plain, plain_model.id, [plain_model], set())
    assert_same(plain, components)


def test_the_matrices_that_come_from_cosines_are_the_frozen_ones():
    shrinking = starmap(zigzag.shrinking_matrices, product((1, 2, 4), repeat=2))
    matrices = zigzag.PIXEL_MATRIX, zigzag.RIM_MATRIX, zigzag.BAND_MATRIX, *shrinking
    assert golden.short_hash(b"".join(map(bytes, matrices))) == "5573a17c93a3abd2"
