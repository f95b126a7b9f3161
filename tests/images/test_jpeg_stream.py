import io
import re
from contextlib import suppress

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from imgcomp import ImageError
from imgcomp.images import read_array
from imgcomp.images.jpeg_stream import check_stream

KINDS = {
    "baseline": {},
    "best": {"quality": 100, "subsampling": 0, "optimize": True},
    "restarts": {"restart_marker_blocks": 3, "subsampling": 1},
    "progressive": {"progressive": True, "quality": 92},
    "progressive restarts": {"progressive": True, "restart_marker_rows": 1, "quality": 20},
    "12 bits": {"bitspersample": 12},
    "lossless": {"bitspersample": 12, "lossless": True},
}


def jpeg_of(pixels, kind):
    if "bitspersample" in KINDS[kind]:
        return bytes(imagecodecs.jpeg8_encode(pixels * np.uint16(16), **KINDS[kind]))
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", **KINDS[kind])
    return file.getvalue()


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def jpeg(sample, kind):
    return jpeg_of(sample("astronaut")[100:175, 150:251], kind)


def test_intact_files_of_any_size_are_regular(sample, random, kind):
    for name in ("astronaut", "camera") * 10:
        height, width = random.integers(1, 90, 2)
        assert check_stream(jpeg_of(sample(name)[200:, 200:][:height, :width], kind), 10**6) is None


def test_every_scan_that_ends_early_is_an_error(jpeg):
    ends = [found.start() for found in re.finditer(rb"\xff[\xc4\xda\xd9]", jpeg)]
    for end in (end for end in ends if end > jpeg.index(b"\xff\xda")):
        if jpeg[end : end + 2] != b"\xff\xda" or jpeg[:end].rfind(b"\xff\xda") > jpeg[:end].rfind(
            b"\xff\xc4"
        ):
            with pytest.raises(ImageError, match="damaged"):
                check_stream(jpeg[: end - 2] + jpeg[end:], 10**6)


def test_spare_bytes_are_irregular_but_padding_is_not(jpeg):
    assert "irregular" in check_stream(jpeg[:-2] + b"spare" + jpeg[-2:], 10**6)
    assert "irregular" in check_stream(jpeg.replace(b"\xff\xc4", b"?\xff\xc4", 1), 10**6)
    assert check_stream(jpeg[:-2] + b"\xff" * 9 + jpeg[-2:], 10**6) is None


def test_a_motion_jpeg_frame_needs_no_tables(sample):
    whole = jpeg_of(sample("astronaut")[:64, :64], "baseline")
    bare = whole[: whole.index(b"\xff\xc4")] + whole[whole.index(b"\xff\xda") :]
    assert check_stream(bare, 10**6) is None


def test_swapped_restart_markers_are_an_error(sample):
    data = jpeg_of(sample("astronaut")[:64, :64], "restarts")
    with pytest.raises(ImageError, match="out of order"):
        check_stream(data.replace(b"\xff\xd2", b"\xff\xd3", 1), 10**6)


def test_changed_bytes_raise_only_image_errors(jpeg, random, tmp_path):
    opened = 0
    for _ in range(150):
        data = bytearray(jpeg)
        data[random.integers(2, random.choice([700, len(data)]))] = random.integers(256)
        (path := tmp_path / "a.jpg").write_bytes(data)
        with suppress(ImageError):
            opened += read_array(path).size > 0
    assert 0 < opened < 150
