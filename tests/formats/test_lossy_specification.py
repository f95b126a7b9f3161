"""The frozen files of the later built-in mixtures, of pixels coded as a JPEG, and of bands."""

import io
import pickle

import golden
import numpy as np
import pytest
from reference import container

import imgcomp
from imgcomp.formats.builtin import MIXTURES, builtin_model
from imgcomp.formats.model import read_model

FROZEN = golden.Folder("lossy")
COVERS = {
    "small": {"mixture"},
    "medium": {"share of the lead", "restored"},
    "large": {"share of the lead", "restored"},
    "differences": {"share of the lead"},
    "jpeg_grey": {"JPEG", "1 components"},
    "jpeg_444": {"JPEG", "chroma over 1 × 1"},
    "jpeg_422": {"JPEG", "chroma over 1 × 2"},
    "jpeg_420": {"JPEG", "chroma over 2 × 2"},
    "bands_uint8": {"2 components of 5 bands"},
    "bands_uint16": {"3 components of 6 bands", "reordered"},
    "bands_int16": {"5 components of 6 bands", "reordered", "masked", "patched"},
}


@pytest.mark.parametrize("name", COVERS)
def test_the_package_and_the_documents_agree_on_a_golden_file(name):
    data, file = FROZEN[name], (FROZEN.path / "differences.imgm").read_bytes()
    decoded = imgcomp.decode_file(data, read_model(file), format="npy")
    assert golden.short_hash(decoded) == FROZEN.hash_of(name)
    models = [container.read_model(file), *map(container.built_in_model, MIXTURES.values())]
    plain = container.decode(data, models, met := set())
    assert np.array_equal(plain, np.load(io.BytesIO(decoded))) and met >= COVERS[name]


def test_differences_restore_arrays_of_every_type_and_any_values(random):
    base = builtin_model()
    arrays = {
        name: random.integers(
            np.iinfo(own.dtype).min, np.iinfo(own.dtype).max, own.shape, own.dtype
        )
        for name, own in base.arrays.items()
        if own.size < 5000
    }
    arrays |= {"lead_scales": np.array([-32768, 32767], np.int16), "extra_own": np.uint16([65535])}
    model = imgcomp.Model("mixture", "mixture", arrays, {"seed": 1}, base)
    for copy in (read_model(model.to_embedded_bytes()), pickle.loads(pickle.dumps(model))):
        assert copy.id == model.id == imgcomp.Model("mixture", "mixture", arrays).id
        assert copy.to_embedded_bytes() == model.to_embedded_bytes()
    assert container.read_model(model.to_bytes()).id.hex() == model.id


def test_a_model_that_changes_little_of_its_base_is_small():
    base = builtin_model()
    arrays = {**base.arrays, "lead_trunk": base.arrays["lead_trunk"] + np.int16(1)}
    assert imgcomp.Model("mixture", "mixture", arrays, base=base).file_size < 10_000
