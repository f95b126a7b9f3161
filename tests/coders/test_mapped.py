import numpy as np
import pytest

import imgcomp
from imgcomp.coders.mapped.fields import Fields
from imgcomp.coders.mapped.lattice import Lattice
from imgcomp.coders.mapped.lattice_search import find_lattice
from imgcomp.coders.mapped.levels import Levels
from imgcomp.coders.mapped.masks import decode_mask, encode_mask
from imgcomp.formats.layout import SAMPLE_TYPES

F32 = np.float32
ROWS, COLUMNS = np.mgrid[:96, :112]
COAST = ROWS + 20 * np.sin(COLUMNS / 9) > 70
# Ways in which programs make floats of integers.
DISGUISES = {
    "whole": lambda k: k.astype(F32),
    "share of 65535": lambda k: k.astype(F32) / F32(65535),
    "hundredths": lambda k: (k / 100).astype(F32),
    "scaled in singles": lambda k: k.astype(F32) * F32(0.0137),
    "scaled in doubles": lambda k: (k * 0.0018310546 + 271.3).astype(F32),
    "shifted in singles": lambda k: k.astype(F32) * F32(0.0137) + F32(-3.3),
    "normalised": lambda k: (k.astype(F32) / 255 - F32(0.485)) / F32(0.229),
    "tiny": lambda k: (k * 1.7e-25).astype(F32),
    "doubles": lambda k: k / 1000,
    "shifted doubles": lambda k: k * 0.37 + 0.1,
    "far int64": lambda k: k.astype(np.int64) + 2**50,
}
ROUNDED_TWICE = ("shifted in singles", "normalised", "shifted doubles")


@pytest.fixture
def field(random):
    """Smooth, with a little noise, and on both sides of zero."""
    waves = np.sin(ROWS / 17) * np.cos(COLUMNS / 23) + 0.3 * np.sin((ROWS + COLUMNS) / 11)
    return (100 * waves + random.normal(0, 0.5, waves.shape)).astype(F32)


def size_of_exact(samples):
    data = imgcomp.encode(samples, alpha=False)
    decoded = imgcomp.decode(data)
    assert (decoded.shape, decoded.dtype) == (samples.shape, samples.dtype)
    assert decoded.tobytes() == samples.tobytes()
    return len(data)


def decoded_within(samples, bound, **options):
    decoded = imgcomp.decode(imgcomp.encode(samples, max_error=bound, alpha=False, **options))
    is_finite = np.isfinite(samples)
    assert decoded[~is_finite].tobytes() == samples[~is_finite].tobytes()
    for dtype in np.float32, np.float64:
        errors = np.abs(decoded[is_finite].astype(dtype) - samples[is_finite].astype(dtype))
        assert float(errors.max(initial=0)) <= bound
    return decoded


@pytest.mark.parametrize("dtype", SAMPLE_TYPES, ids=str)
@pytest.mark.parametrize("shape", [(1, 1), (3, 1), (20, 31), (3, 17, 18, 2)], ids=str)
def test_any_bits_come_back(random, dtype, shape):
    raw = random.integers(0, 2 if dtype.kind == "b" else 256, (*shape, dtype.itemsize), np.uint8)
    assert size_of_exact(raw.view(dtype)[..., 0]) < 1.1 * raw.size + 150


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_odd_floats_keep_their_bits_among_any_others(field, dtype):
    form = np.finfo(dtype)
    odd = np.array([0, -0.0, np.inf, -np.inf, form.max, form.min, form.smallest_subnormal], dtype)
    payloads = (np.array([np.inf, -np.inf], dtype).view(f"u{odd.itemsize}") + 5).view(dtype)
    denormals = field.astype(np.float64) / 50 * float(form.smallest_normal)
    for others in field, np.rint(field), np.sign(field), denormals, np.full_like(field, np.nan):
        samples = others.astype(dtype)
        samples[5, :9], samples[40:50, 3:12] = (np.concatenate([odd, payloads]),) * 2
        size_of_exact(samples)


@pytest.mark.parametrize("disguise", DISGUISES)
@pytest.mark.parametrize("gain", [2, 40])
def test_integers_in_disguise_cost_about_what_they_do_plain(field, disguise, gain):
    integers = np.rint(field * gain).astype(np.int16)
    rounding = np.ptp(integers) / 4 * (disguise in ROUNDED_TWICE)  # two bits for each level
    assert (
        size_of_exact(DISGUISES[disguise](integers))
        < 1.05 * size_of_exact(integers) + rounding + 60
    )


def test_a_few_exceptions_do_not_hide_a_lattice(field, random):
    samples = DISGUISES["hundredths"](np.rint(field * 10) + 0.0)
    plain = size_of_exact(samples)
    is_odd = random.random(samples.shape) < 0.01
    samples[is_odd] = field[is_odd]
    assert size_of_exact(samples) < plain + 7 * is_odd.sum()


def test_each_page_may_have_a_lattice_of_its_own(field):
    integers = np.rint([field * 3, field.T[:96, :96].repeat(2, 1)[:, :112], -field * 2])[..., None]
    scaled = (integers * np.reshape([0.731, 1.177, 0.0313], (3, 1, 1, 1)) + 5).astype(F32)
    assert size_of_exact(scaled) < 1.15 * size_of_exact(integers.astype(np.int16))


def test_uneven_levels_go_in_a_table(field):
    integers = np.rint(field).astype(np.int16)
    assert size_of_exact(np.log(integers + F32(200))) < size_of_exact(integers) + 3 * 260 + 100


def test_floats_that_were_narrower_cost_what_they_did(field):
    for narrow, wide in ("f2", "f4"), ("f4", "f8"):
        samples = field.astype(narrow)
        assert size_of_exact(samples.astype(wide)) < 1.03 * size_of_exact(samples)


def test_crossing_zero_costs_only_the_finer_bits_there(field):
    finer_bits = np.log2(256 / np.abs(field)).astype(int).sum() + field.size
    assert size_of_exact(field) < size_of_exact(field + F32(384)) + 1.15 * finer_bits / 8


@pytest.mark.parametrize("bound", [0, 0.05])
@pytest.mark.parametrize("marker", [np.nan, np.inf, -9999, -3.4028235e38, 9.96921e36])
def test_holes_stay_exact_and_cost_next_to_nothing(field, marker, bound):
    samples = np.where(COAST, F32(marker), field)
    decoded = decoded_within(samples, bound)
    assert decoded[COAST].tobytes() == samples[COAST].tobytes()
    whole, holed = (len(imgcomp.encode(one, max_error=bound)) for one in (field, samples))
    assert holed < 1.05 * whole * (~COAST).mean() + 150


@pytest.mark.parametrize("bound", [1e-46, 1e-9, 3e-6, 1e-4, 0.1, 0.5, 7, 1e6, 1e300])
def test_a_bound_holds_whatever_the_range(field, random, bound):
    any_bits = random.integers(0, 2**32, field.shape, np.uint32).view(F32)
    outliers = np.where(random.random(field.shape) < 0.003, any_bits, field)
    decimals = np.round(field, 1)
    for samples in field, outliers, any_bits, np.exp(field / 2), field * F32(1e-40), decimals:
        decoded_within(samples, bound)


def test_a_wider_bound_is_never_larger(field):
    for samples in field, np.rint(field):
        sizes = [len(imgcomp.encode(samples, max_error=e)) for e in (0, 1e-5, 1e-3, 0.3, 1, 4)]
        assert sizes == sorted(sizes, reverse=True)


def test_whole_floats_use_all_of_a_bound_as_integers_do(field):
    decoded = decoded_within(np.rint(field), 1)
    assert np.array_equal(np.unique(np.diff(np.unique(decoded))), [3])


@pytest.mark.parametrize("target", [{"max_error": 2.5}, {"max_error": 1e-6}, {"quality": 40}])
@pytest.mark.parametrize("nodata", [0, 1.1])
def test_declared_no_data_among_floats_appears_nowhere_else(field, nodata, target):
    samples = np.where(COAST, F32(nodata), field)
    decoded = imgcomp.decode(imgcomp.encode(samples, nodata=nodata, **target))
    assert np.array_equal(decoded == F32(nodata), COAST)


@pytest.mark.parametrize("dtype", ["i1", "u4", "i4"])
def test_integers_round_a_bound_down(field, dtype):
    samples = (field * 0.9 if dtype == "i1" else field.astype(float) * 1e3 + 2e9).astype(dtype)
    for bound in 0.9, 2.9:
        decoded = imgcomp.decode(imgcomp.encode(samples, max_error=bound))
        assert np.abs(decoded.astype(int) - samples).max() == int(bound)


@pytest.mark.parametrize("dtype", ["i1", "u4", "i4", "f4"])
def test_lossy_targets_are_met_and_spare_holes(field, dtype):
    scale, shift, marker = {"i1": (0.9, 0, -128), "f4": (1e-12, 0, np.nan)}.get(
        dtype, (1e4, 1e9, 0)
    )
    samples = np.where(COAST, marker, field * scale + shift).astype(dtype)
    decoded = imgcomp.decode(data := imgcomp.encode(samples, psnr=40, nodata=marker))
    assert decoded[COAST].tobytes() == samples[COAST].tobytes()
    data_samples = samples[~COAST].astype(float)
    peak = 255 if dtype == "i1" else np.ptp(data_samples)
    error = np.mean((decoded[~COAST] - data_samples) ** 2)
    assert 40 <= 10 * np.log10(peak**2 / error) < 41.6  # a search's allowance after three trials
    assert len(data) < len(imgcomp.encode(samples)) / 3
    assert len(imgcomp.encode(samples, bpp=0.5)) <= samples.size * 0.5 / 8


def test_loss_keeps_floats_within_their_range(field):
    samples = np.dstack([np.maximum(field + shift, 0) for shift in (0, 10, 30)])
    decoded = imgcomp.decode(imgcomp.encode(samples, quality=20))
    assert decoded.min() == 0 and decoded.max() <= samples.max()
    assert 0 < np.abs(decoded - samples).mean() < 3


@pytest.mark.parametrize("dtype", ["?", "f2", "f8", "i8", "c8"])
@pytest.mark.parametrize("target", [{"quality": 10}, {"max_error": 9}, {"psnr": 20}], ids=str)
def test_the_other_types_stay_exact_whatever_is_asked(field, dtype, target):
    samples = np.maximum(field, 0).astype(dtype)
    assert imgcomp.decode(imgcomp.encode(samples, **target)).tobytes() == samples.tobytes()


def test_labels_of_64_bits_cost_what_small_ones_do(random):
    labels = (ROWS // 13 * 9 + (COLUMNS + ROWS // 3) // 17).astype(np.uint8)
    identities = random.integers(0, 2**64, 256, np.uint64)
    plain = size_of_exact(labels)
    assert size_of_exact(labels.astype(np.int64)) < plain + 30
    assert size_of_exact(identities[labels]) < 2 * plain + 10 * len(np.unique(labels))


def test_points_are_those_of_plain_arithmetic(random):
    integers = random.integers(-(2**31), 2**31, 5000, np.int32)
    for dtype in np.float32, np.float64:
        lattice = Lattice(*random.random(2), 1 + random.random())
        plain = (integers * lattice.scale + lattice.offset) / lattice.divisor
        assert np.array_equal(lattice.points(integers, np.empty(5000, dtype)), plain.astype(dtype))


def test_fields_count_units_below_the_knee(field):
    integers, _, _ = Fields(knee=127 + 9).split(field, np.zeros(field.shape, bool))
    magnitudes = (np.abs(field) * 2**14).astype(int) + 1
    assert np.array_equal(integers, np.where(field < 0, ~magnitudes, magnitudes))


def test_noise_has_no_lattice(field):
    assert find_lattice(Levels.of(field)) is None


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (2, 9, 70, 3), (1, 3, 20_000, 1), (3, 40, 1, 1)])
@pytest.mark.parametrize("share", [0, 0.001, 0.1, 0.5, 0.999, 1])
def test_any_mask_comes_back(random, shape, share):
    mask = random.random(shape) < share
    assert np.array_equal(decode_mask(data := encode_mask(mask), shape), mask)
    assert len(data) < 20 + mask.size * min(0.2, 4 * min(share, 1 - share) + 0.01)


def test_smooth_fields_are_rounded_within_the_coder(field, monkeypatch):
    smooth = (np.sin(ROWS / 40) * np.cos(COLUMNS / 50) + (field % 1) / 50).astype(F32)
    decoded_within(smooth, 0.04)
    size = len(imgcomp.encode(smooth, max_error=0.04))
    monkeypatch.setattr("imgcomp.coders.mapped.rounding._SLACK", 0)
    assert size < 0.9 * len(imgcomp.encode(smooth, max_error=0.04))


@pytest.mark.parametrize("target", [{"max_error": 3e4}, {"quality": 50}], ids=str)
@pytest.mark.parametrize("shift", [0, 2e7])
def test_a_customary_marker_is_known_among_far_larger_data(field, shift, target):
    samples = np.where(COAST, F32(-9999), field * F32(1e5) + F32(shift))
    assert (imgcomp.decode(imgcomp.encode(samples, **target))[COAST] == -9999).all()
