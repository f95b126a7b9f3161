import numpy as np

from imgcomp.api.exactness import is_label_mask, loss_pays


def runs(length, values, dtype=np.uint16):
    page = np.arange(values).astype(dtype).repeat(length).reshape(1, -1, 1)
    return [page], page.size - 1


def test_a_mask_has_long_runs_of_few_values():
    assert is_label_mask(*runs(10, 256))
    assert is_label_mask(*runs(10, 256, np.uint8))
    assert not is_label_mask(*runs(10, 257))
    assert not is_label_mask(*runs(9, 256))
    assert not is_label_mask(*runs(1, 1))


def test_loss_must_save_a_quarter():
    assert loss_pays(75, 100) and not loss_pays(76, 100)
