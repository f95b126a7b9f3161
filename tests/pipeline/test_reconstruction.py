"""Reports and targets rely on the encoder's own planes being what decoding gives."""

import numpy as np
import pytest
from PIL import Image

from imgcomp.channels import usual_channels
from imgcomp.coders.exact import ExactCoder
from imgcomp.formats.builtin import builtin_model
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.group_decoder import decode_run
from imgcomp.pipeline.lossy_page import lossy_page_encoder
from imgcomp.pipeline.registry import coder_for


@pytest.fixture
def pages(sample):
    cat, grey = sample("chelsea"), sample("camera")[:131, :203, None]
    deep = cat[:99, :140].astype(np.int16) * 9 - 700
    hot = deep.copy()
    hot[5, 5] = 32767
    return [
        cat[:1, :1] // 2,
        cat[:28, :28],
        grey,
        np.tile(cat[:, :101], (6, 1, 1)),
        np.asarray(Image.fromarray(cat[90:120, 150:190]).resize((403, 1100))),
        np.dstack([cat[:131, :203], grey]),
        np.dstack([deep, deep[:, :, :1] * 0, deep[:, :, 1:2] // 3]),
        hot,
        np.dstack([hot, deep[:, :, :1] * 0, deep[:, :, ::-1] // 3])[:40, :50],
    ]


@pytest.mark.parametrize("options", [{}, {"effort": 1}, {"effort": 5}, {"tune": "perceptual"}])
def test_reconstruction_equals_decoding(pages, random, options):
    coder = coder_for(builtin_model())
    for page in pages:
        channels = usual_channels(page.shape[2])
        encode = lossy_page_encoder(page, channels, coder, 2)
        for code in random.integers(1500, 3000, 3).tolist():
            rebuilt, decoded = np.zeros_like(page), np.ones_like(page)
            (coded := encode(code, EncodeOptions(**options))).reconstruct(rebuilt)
            decode_run(coded.data, coder, ExactCoder(), decoded[None], 1)
            assert np.array_equal(rebuilt, decoded)
