"""The promise about stored data: frozen files keep their pixels, and the documents suffice."""

import json
import os
import subprocess
import sys

import golden
import numpy as np
import pytest
from reference import container, pack

import imgcomp
from imgcomp.formats import builtin
from imgcomp.formats.model import BUILTIN_FOLDER
from imgcomp.formats.pack.reader import PackReader
from imgcomp.images import Description
from imgcomp.training.mixture.trainable import TrainableMixture, with_classes
from imgcomp.training.mixture.weight_scales import to_floats

# What the plain decoder must meet in each file.
COVERS = {
    "basis_colour": {"basis", "uint8", "3 channels", "own matrix", "entropy coded"},
    "basis_fixed_rate": {"basis", "fixed rate"},
    "basis_odd_block": {"basis", "block size 5", "1 channels"},
    "basis_stripes": {"basis", "2 stripes"},
    "basis_uint16": {"basis", "uint16"},
    "bounded_colour": {"predicted", "bound 0", "related", "uint8"},
    "bounded_error": {"predicted", "bound 3", "bound 0", "2 groups"},
    "bounded_int16": {"predicted", "int16", "escape"},
    "bounded_long": {"not thorough"},
    "bounded_ranked": {"ranked", "skips", "bound 1"},
    "bounded_raw": {"raw", "int16"},
    "bounded_runs": {"run", "west", "second"},
    "bounded_tiles": {"18 channels", "2 tiles"},
    "bounded_webp": {"WebP", "3 channels"},
    "bounded_webp_four": {"WebP", "4 channels", "1 groups"},
    "bounded_webp_grey": {"WebP", "1 channels"},
    "bounded_wide": {"1 channels", "2 tiles", "bound 2"},
    "builtin": {"mixture", "3 channels", "restored"},
    "codebook_colour": {"codebook", "3 channels", "entropy coded"},
    "codebook_fixed_rate": {"codebook", "fixed rate"},
    "codebook_uint16": {"codebook", "uint16"},
    "embedded_model": {"embedded model", "block size 6"},
    "masked_bounded": {"masked", "bound 3", "mask of 0", "mask of 2"},
    "masked_lossy": {"masked", "mixture"},
    "mixture_alpha": {"mixture", "4 channels", "bound 0"},
    "mixture_bands": {"mixture", "uint16", "5 groups"},
    "mixture_colour": {"own matrix", "follower with follower_arrays", "restored"},
    "mixture_corrections": {"correction", "scale 2", "scale 3", "mixed switches", "area steps"},
    "mixture_grey": {"mixture", "1 channels"},
    "mixture_grey_model": {"follower with lead_arrays", "mixed switches", "restored"},
    "mixture_halved": {"scale 1", "restored"},
    "mixture_hot_pixels": {"mixture", "int16", "patched"},
    "mixture_pages": {"mixture", "int16", "3 pages"},
    "mixture_perceptual": {"area steps", "weighting", "follower_offset"},
    "mixture_split_planes": {"2 stripes", "scale 0", "scale 1", "mixed switches"},
    "mixture_stripes": {"mixture", "2 stripes", "restored"},
    "network_colour": {"network", "3 channels", "entropy coded"},
    "network_fixed_rate": {"network", "fixed rate"},
    "network_int16": {"network", "int16"},
    "stored": {"stored"},
    "tiles_listed": {"listed", "run 3", "3 parts of 3 pages", "1 parts of 1 pages", "promise 3"},
    "tiles_lossy": {"indexed", "seam uint8", "hole at a seam"},
    "tiles_lossy_int16": {"indexed", "seam int16"},
    "tiles_repaired": {"indexed", "losses", "missing"},
}
PACKED_IMAGES = {
    "colour.png": "uint8 27x43x3 7d91212a3258097946c78e3a9aa254f71f951921f77a969f7909b858459f7e67",
    "deep.npy": "uint16 9x14 5b3dd9dea05efde6db014ba966b4122d4906eb3dfca31b9f2e281dc21a110128",
    "grey é.png": "uint8 28x28 0b70e0b2c113b56ced7287fa5e1a1c7a7c0ddc61e5957f2134c58aecc47e0701",
    "own/model.png": (
        "uint8 27x43x3 f2d988fe551d4eb8d413ba1b62e976895e8e010a5056e3e12cceda48de8606f2"
    ),
}
DECODE_ALL = """
import json, golden
print(json.dumps({name: golden.described(golden.decoded(name)) for name in golden.MANIFEST}))
"""


@pytest.fixture(scope="module")
def models():
    built_in = [container.read_model(path.read_bytes()) for path in BUILTIN_FOLDER.glob("*.imgm")]
    paths = golden.FOLDER.glob("*.imgm")
    return built_in + [container.read_model(path.read_bytes(), built_in) for path in paths]


def test_a_model_file_that_names_a_built_in_model_stands_for_it(models):
    path = golden.FOLDER / "named_builtin.imgm"
    model, plain = imgcomp.load_model(path), container.read_model(path.read_bytes(), models)
    assert (model.id, model.notes, model.to_bytes()) == ("94ab1308", {"gain": 0}, path.read_bytes())
    data = golden.contents("builtin")
    assert np.array_equal(container.decode(data, [plain], set()), imgcomp.decode(data, model))


def test_every_golden_file_is_listed():
    assert (
        {path.stem for path in golden.FOLDER.glob("*.imgc")} == set(golden.MANIFEST) == set(COVERS)
    )


@pytest.mark.filterwarnings("ignore:the file is incomplete")
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", COVERS)
def test_the_package_decodes_a_golden_file(name, threads):
    assert golden.described(golden.decoded(name, threads)) == golden.MANIFEST[name]["pixels"]


@pytest.mark.parametrize("name", COVERS)
def test_the_documents_suffice_to_decode_a_golden_file(name, models):
    decoded = container.decode(golden.contents(name), models, met := set())
    if name == "stored":
        decoded = np.frombuffer(decoded.removeprefix(b"P6 14 9 255\n"), np.uint8).reshape(9, 14, 3)
    assert golden.described(decoded) == golden.MANIFEST[name]["pixels"]
    assert met >= COVERS[name]


def test_the_package_and_the_documents_agree_on_the_golden_pack():
    path = golden.FOLDER / "collection.imgp"
    opened, plain = imgcomp.open_pack(path), pack.decode(path.read_bytes(), [], met := set())
    assert met >= {f"kind {kind}" for kind in range(7)}
    for name, expected in PACKED_IMAGES.items():
        assert golden.described(opened[name]) == golden.described(plain.pop(name)) == expected
    assert opened.read_bytes("stored.jpg") == plain.pop("stored.jpg")
    assert plain == {"empty": None, "labels.txt": b"cat\n" * 50, "short.txt": b"dog"}
    assert all(opened.read_bytes(name) == plain[name] for name in opened.other_names)


def test_the_package_and_the_documents_agree_on_the_golden_pack_of_version_2():
    path, details = golden.FOLDER / "collection_2.imgp", {}
    opened = imgcomp.open_pack(path)
    plain = pack.decode(path.read_bytes(), [], met := set(), details)
    assert met >= {f"form bit {bit}" for bit in range(7)}
    assert opened.read_bytes("images/stored") == plain["images/stored"] == b"dog"
    for name in opened.names[:-1]:
        expected = golden.MANIFEST[name.removeprefix("images/")]["pixels"]
        assert golden.described(opened[name]) == golden.described(plain[name]) == expected
    assert details["empty"] is None and details["labels.txt"] == (0o600, [0o755], -1)
    last = (0o640, [0o755, 0o700], 1_800_000_000_123_456_761)
    traits, time = PackReader(path).details[6]
    assert details["images/stored"] == (traits.mode, list(traits.folder_modes), time) == last


def test_the_package_and_the_documents_agree_on_the_golden_pack_with_links():
    opened = imgcomp.open_pack(path := golden.FOLDER / "duplicates.imgp")
    plain = pack.decode(path.read_bytes(), [], met := set())
    assert "link" in met and opened.names == ["image", "again/image"]
    expected = golden.MANIFEST["bounded_colour"]["pixels"]
    assert golden.described(opened[1]) == golden.described(plain["again/image"]) == expected
    assert opened.read_bytes("again/labels") == plain["again/labels"] == b"cat\n" * 50
    assert opened.read_bytes("again/note") == plain["again/note"] == b"a dog"


def test_the_documents_describe_a_record_of_segments(tmp_path):
    file = b"P5 4 4 255 " + bytes(range(16)) + b"trailer" * 50
    with imgcomp.create_pack(tmp_path / "a.imgp") as new:
        new.add("a.pgm", file)
    plain = pack.decode((tmp_path / "a.imgp").read_bytes(), [], met := set())
    assert plain == {"a.pgm": file} and "form bit 8" in met


def test_a_processor_without_extensions_decodes_the_same_pixels():
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    output = subprocess.check_output(
        [sys.executable, "-c", DECODE_ALL], cwd=golden.FOLDER.parent, env=os.environ | settings
    )
    assert json.loads(output) == {name: entry["pixels"] for name, entry in golden.MANIFEST.items()}


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (None, {"quality": 100}),
        (None, {"quality": 10, "tune": "perceptual"}),
        (None, {"lossless": True}),
        (None, {"max_error": 5}),
        ("basis_5", {"quality": 100}),
        ("network", {"quality": 40}),
        ("network", {"fixed_rate": True}),
        ("codebook", {"quality": 80}),
    ],
)
def test_the_decoders_agree_on_a_fresh_harsh_image(model, options, dtype, models, sample, random):
    limits = np.iinfo(dtype)
    pixels = (
        sample("coffee")[200:219, 300:321].astype(int) * 257 ** (limits.bits // 16) + limits.min
    )
    pixels[:9, 10:] = random.choice([limits.min, limits.max], (9, 11, 3))
    model = imgcomp.load_model(golden.FOLDER / f"{model}.imgm") if model else None
    data = imgcomp.encode(pixels.astype(dtype), model, **options)
    plain = container.decode(data, models, set())
    assert golden.described(plain) == golden.described(imgcomp.decode(data, model))


def test_the_decoders_agree_on_a_model_of_the_largest_shapes(sample, random):
    arrays = TrainableMixture(
        with_classes(to_floats(builtin.builtin_model().arrays), np.arange(1024) % 128, 2)
    )
    arrays = dict(arrays.model().arrays)
    arrays["lead_class_biases"] = random.integers(-99, 99, 1024).astype(np.int16)
    for names, times in (
        ({"trunk": 1, "embeddings": 1, "first_state": 0}, 16),
        ({"restorer_mixing": 2, "restorer_gates": 1}, 32),
    ):
        for name, axis in names.items():
            wide = np.concatenate([arrays[f"lead_{name}"]] * times, axis)
            arrays[f"lead_{name}"] = wide // times if name.endswith(("state", "gates")) else wide
    model = imgcomp.Model("mixture", "mixture", arrays)
    data = imgcomp.encode(pixels := sample("astronaut")[100:124, 200:240], model)
    plain = container.decode(data, [container.read_model(model.to_bytes())], set())
    assert np.array_equal(plain, imgcomp.decode(data, model))
    assert np.abs(plain.astype(int) - pixels).mean() < 4


def test_what_a_later_release_adds_is_refused_unless_it_is_safe_to_skip():
    model = golden.model_of("basis_colour")

    def with_array(name):
        return imgcomp.Model(model.method, model.kind, {**model.arrays, name: np.zeros(1, "i2")})

    pixels = np.arange(64, dtype=np.uint8).reshape(8, 8)
    assert imgcomp.encode(pixels, with_array("extra_hint"))
    with pytest.raises(imgcomp.NewerFormatError):
        imgcomp.encode(pixels, with_array("second_basis"))
    assert Description.from_bytes(b"\0_new\0").records == ((b"_new", b""),)
    with pytest.raises(imgcomp.NewerFormatError):
        Description.from_bytes(b"\0.new\0")
