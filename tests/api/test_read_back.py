import io

import numpy as np
import pytest
import zarr
from PIL import Image

import imgcomp
import imgcomp.pillow
from imgcomp.coders.exact import ExactCoder
from imgcomp.zarr import ImgcompCodec

PIXELS = np.random.default_rng(0).integers(200, size=(40, 40), dtype=np.uint8)


def to_pack(folder):
    with imgcomp.create_pack(folder / "set.imgp") as pack:
        pack.add("a.png", PIXELS)


def to_pillow(folder):
    Image.fromarray(PIXELS).save(io.BytesIO(), "imgc")


def to_zarr(folder):
    zarr.create_array(folder / "a.zarr", data=PIXELS, serializer=ImgcompCodec())


@pytest.mark.parametrize("store", [to_pack, to_pillow, to_zarr])
def test_a_faulty_coder_stores_no_array(store, monkeypatch, tmp_path):
    encode = ExactCoder.encode

    def faulty(self, samples, *more, **named):
        return encode(self, samples ^ 1, *more, **named)

    monkeypatch.setattr(ExactCoder, "encode", faulty)
    with pytest.raises(imgcomp.Error, match="off by up to 1"):
        store(tmp_path)
