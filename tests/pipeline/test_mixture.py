import subprocess
import sys

import numpy as np
import pytest

import imgcomp
from imgcomp.coders.mixture.encoder.beam_search import Beam
from imgcomp.coders.mixture.encoder.picture_encoder import EFFORTS
from imgcomp.coders.mixture.encoder.stripe_encoder import Choices
from imgcomp.coders.mixture.header import Layer, Setting, read_layers
from imgcomp.coders.mixture.stripe_decoder import decode_stripe
from imgcomp.formats.builtin import DEFAULT_ID, MIXTURES, builtin_model
from imgcomp.formats.container import Section, read_container
from imgcomp.formats.fields import BitReader, ByteReader
from imgcomp.formats.layout import read_layout
from imgcomp.formats.model import BUILTIN_FOLDER
from imgcomp.pipeline.registry import coder_for
from imgcomp.primitives.colour import read_colour_map
from imgcomp.primitives.picture import new_picture
from imgcomp.primitives.steps import step_code, step_size


def layers_of(data):
    reader = ByteReader(read_container(data)[Section.PIXELS])
    layout, _ = read_layout(reader)
    reader.take(layout.channels > 1)
    header = BitReader(reader)
    header.get(2)
    colour = read_colour_map(header, layout.channels, layout.dtype)
    return read_layers(header, colour, layout.page_shape, layout.dtype)


def sky():
    y, x = np.mgrid[:256, :320]
    return np.dstack([90 + y / 9, 130 + y / 14 + x / 40, 220 - x / 25]).round().astype(np.uint8)


def test_built_in_models_are_small_and_named_by_their_ids():
    paths = list(BUILTIN_FOLDER.glob("*.imgm"))
    assert all(imgcomp.load_model(path).id == path.stem for path in paths)
    assert sum(path.stat().st_size for path in paths) < 22_000_000
    assert builtin_model().id == DEFAULT_ID


def test_each_effort_names_its_model_and_asks_an_old_release_to_upgrade(sample):
    for effort, size in enumerate(("small", "medium", "medium", "large", "large"), 1):
        data = imgcomp.encode(sample("coffee")[:40, :40], quality=50, effort=effort)
        pixels = bytes(read_container(data)[Section.PIXELS])
        assert read_layout(ByteReader(pixels))[1] == MIXTURES[size] and pixels[0] & 0x40


def test_a_pack_holds_images_of_several_built_in_models(sample, tmp_path):
    pixels, path = sample("coffee")[:40, :40], tmp_path / "a.imgp"
    efforts = {"a": 5, "b": 1, "c": 3}
    for name, effort in efforts.items():
        with imgcomp.create_pack(path, quality=50, effort=effort, append=name != "a") as pack:
            pack.add(name, pixels)
    pack = imgcomp.open_pack(path)
    for name, effort in efforts.items():
        alone = imgcomp.decode(imgcomp.encode(pixels, quality=50, effort=effort))
        assert np.array_equal(pack[name], alone)
    assert path.stat().st_size < 2000


@pytest.mark.parametrize("effort", [1, 3])
@pytest.mark.parametrize("background", [(0,), (255,), (0, 0, 0), (255, 255, 255)])
def test_a_pure_background_stays_pure_at_a_low_rate(sample, background, effort):
    y, x = np.mgrid[:256, :256]
    is_outside = np.hypot(y - 120, x - 130) > 70
    pixels = sample("coffee")[100:356, 150:406, : len(background)].copy()
    pixels[is_outside] = background
    decoded = imgcomp.decode(imgcomp.encode(pixels, quality=15, effort=effort))
    assert np.mean(decoded[is_outside] != background) < 0.02


def test_chroma_is_reduced_only_where_it_has_no_detail(sample):
    def scale_of_chroma(pixels):
        layers = [header.setting.layer for header in layers_of(imgcomp.encode(pixels, quality=60))]
        return next(layer.scale_bits for layer in layers if 1 in layer.planes)

    grey = sample("grass")[:128, :128, None].repeat(3, axis=2)
    assert scale_of_chroma(grey) == 3
    assert scale_of_chroma(np.dstack([grey[..., 0], grey[::-1, :, 1], grey[..., 2].T])) == 0


def test_the_encoder_reconstructs_what_the_decoder_does(sample):
    coder = coder_for(builtin_model())
    planes = new_picture(sample("coffee")[:72, :88]).planes(slice(None), 8)
    setting = Setting(
        Layer(step_code(5), (0, 1, 2), follower_offset=3, weighting=2), [5, 0, -9], False
    )
    coded = coder.stripe_encoder.encode(planes, setting, Choices(EFFORTS[3].blocks))
    decoded = decode_stripe(coded.data, coder.mixture, setting, (9, 11))
    assert np.array_equal(coded.stripe.interior, decoded.interior)


@pytest.mark.parametrize("size", [(8, 8), (8, 64), (48, 8), (96, 128)])
def test_a_beam_of_one_path_is_the_plain_search_and_a_wide_one_costs_less(sample, size):
    stripes, effort = coder_for(builtin_model()).stripe_encoder, EFFORTS[3].blocks
    planes = new_picture(sample("camera")[150:, 200:, None][: size[0], : size[1]]).planes(
        slice(None), 8
    )
    setting = Setting(Layer(code := step_code(12), (0,)), [0], False)
    plain, narrow, wide = (
        stripes.encode(planes, setting, Choices(effort, beam=beam))
        for beam in (None, Beam(1, 0.0, effort), Beam(6, 6.0, effort))
    )

    def bits(coded):
        errors = (coded.stripe.interior - planes[..., : size[1]]) * (16 / step_size(code))
        return 8 * len(coded.data) + np.square(errors).sum() / effort.lagrangian

    assert narrow.data == plain.data and wide.is_sound
    assert min(size) == 8 or bits(wide) < 0.995 * bits(plain)


def test_decoding_imports_nothing_of_the_encoder(sample):
    program = (
        "import sys, imgcomp; imgcomp.decode(sys.stdin.buffer.read());"
        "print(*(name for name in sys.modules if '.mixture.' in name))"
    )
    data = imgcomp.encode(sample("coffee")[:100, :100], quality=70)
    modules = subprocess.check_output([sys.executable, "-c", program], input=data)
    assert b"mixture.decoder" in modules and b"mixture.encoder" not in modules


def test_more_effort_and_the_mixture_itself_save_bytes(sample, trained):
    pixels = sample("coffee")[100:356, 150:406]
    sizes = [len(imgcomp.encode(pixels, psnr=36, effort=effort)) for effort in (1, 2, 5)]
    assert sizes[0] > sizes[1] > sizes[2]
    assert sizes[2] < 0.75 * len(imgcomp.encode(pixels, trained("pca"), psnr=36))


def test_a_smooth_picture_is_coded_small_and_without_a_cast(psnr):
    data = imgcomp.encode(pixels := sky(), quality=50)
    decoded = imgcomp.decode(data)
    assert any(layer.setting.layer.scale_bits for layer in layers_of(data))
    assert psnr(pixels, decoded) > 45 and len(data) < 200


def test_stripes_leave_no_seam(sample):
    pixels = np.tile(sample("chelsea")[:, 100:300], (4, 1, 1))[:1100]
    errors = np.diff(
        imgcomp.decode(imgcomp.encode(pixels, quality=20)) - pixels.astype(int), axis=0
    )
    jumps = np.abs(errors).mean(axis=(1, 2))
    assert jumps[511] < 1.25 * jumps[[211, 811]].mean()  # the same row of the picture


def test_perceptual_tuning_spares_calm_areas(sample, psnr):
    pixels = np.hstack([sample("grass")[:256, :128], sample("camera")[:256, 384:]])
    plain, tuned = (
        imgcomp.decode(imgcomp.encode(pixels, bpp=1, tune=tune)) for tune in ("psnr", "perceptual")
    )
    calm = np.s_[:, 128:]
    assert psnr(pixels[calm], tuned[calm]) > psnr(pixels[calm], plain[calm]) + 1


@pytest.mark.parametrize(("quality", "decibels"), [(0, 26), (50, 36), (100, 46)])
def test_quality_follows_its_scale(sample, psnr, quality, decibels):
    pictures = [sample(name)[:300, :448] for name in ("coffee", "chelsea", "camera")]
    scores = [psnr(p, imgcomp.decode(imgcomp.encode(p, quality=quality))) for p in pictures]
    assert np.mean(scores) == pytest.approx(decibels, abs=2.5)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1), (1, 3, 0, 2)])
def test_the_order_in_which_stripes_finish_changes_nothing(sample, monkeypatch, order):
    pixels = np.tile(sample("coffee")[:, 200:300], (6, 1, 1))
    data = imgcomp.encode(pixels, quality=30)
    decoded = imgcomp.decode(data)
    monkeypatch.setattr(
        "imgcomp.coders.mixture.schedule.map_threads",
        lambda work, numbers, _: [work(number) for number in sorted(numbers, key=order.index)],
    )
    assert imgcomp.encode(pixels, quality=30, threads=1) == data
    assert np.array_equal(imgcomp.decode(data, threads=1), decoded)


def test_the_height_of_a_band_changes_nothing(sample, monkeypatch):
    for pixels in (sky()[:251, :315], sample("chelsea")[:203, :250], sample("camera")[:203, :250]):
        decoded = imgcomp.decode(data := imgcomp.encode(pixels, quality=30))
        with monkeypatch.context() as patch:
            patch.setattr("imgcomp.coders.mixture.decoder._BAND_PIXELS", 7000)
            assert np.array_equal(imgcomp.decode(data), decoded)
