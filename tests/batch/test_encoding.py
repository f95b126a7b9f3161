import pickle
from contextlib import nullcontext

import numpy as np

from imgcomp.api.forms import Recipe
from imgcomp.api.model_files import ModelKeeper
from imgcomp.batch.jobs.encoding import EncodeSettings, encode_file, plan_encoding
from imgcomp.inputs.walk import Selection
from imgcomp.options import EncodeOptions, TrainOptions
from imgcomp.training import train_model


def test_a_job_runs_from_pickles(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    np.save(tmp_path / "a.npy", pixels)
    model = train_model([pixels], TrainOptions("pca"), threads=1)
    [task] = plan_encoding(Selection([str(tmp_path)]), None)
    recipe = Recipe(EncodeOptions(bpp=4), model=model)
    sent = encode_file, task, EncodeSettings(recipe, keeper=ModelKeeper(model, False))
    job, *arguments = pickle.loads(pickle.dumps(sent))
    report = pickle.loads(pickle.dumps(job(*arguments, lambda size: nullcontext(1))))
    sent[2].writer.publish(report)
    assert report.bytes == (tmp_path / "a.npy.imgc").stat().st_size
    assert (tmp_path / f"{model.id}.imgm").exists()
