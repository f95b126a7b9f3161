import pickle
from contextlib import nullcontext

import numpy as np

from imgcomp.api.recipe import Recipe
from imgcomp.batch.jobs.encoding import EncodeSettings, encode_task, plan_encoding
from imgcomp.inputs.walk import Selection
from imgcomp.options import TrainOptions
from imgcomp.training import train_model


def test_a_job_runs_from_pickles(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    np.save(tmp_path / "a.npy", pixels)
    model = train_model([pixels], TrainOptions("pca"), threads=1)
    recipe = Recipe.of(model, {"bpp": 4})
    [task] = plan_encoding(Selection([str(tmp_path)]), None, recipe)
    sent = encode_task, task, EncodeSettings(recipe)
    job, *arguments = pickle.loads(pickle.dumps(sent))
    report = pickle.loads(pickle.dumps(job(*arguments, lambda size: nullcontext(1))))
    sent[2].writer.publish(report)
    assert report.bytes == (tmp_path / "a.npy.imgc").stat().st_size
    assert (tmp_path / f"{model.id}.imgm").exists()
