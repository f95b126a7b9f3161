import json
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

from imgcomp.cli import main
from imgcomp.options import TrainOptions
from imgcomp.training import train_model

SAMPLES = Path(__file__).parents[2] / "sample_images"


class Outcome(NamedTuple):
    status: int
    out: bytes
    err: str

    @property
    def reports(self):
        return {report["input"]: report for report in map(json.loads, self.out.splitlines())}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capfdbinary):
    """Run a command, given as words and then further arguments, and check its exit status."""

    def run(words, *more, status=0):
        with pytest.raises(SystemExit) as leaving:
            main([*words.split(), *map(str, more)])
        out, err = capfdbinary.readouterr()
        outcome = Outcome(leaving.value.code, out, err.decode())
        assert outcome.status == status, outcome.err
        assert "a fault in imgcomp" not in outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def astronaut():
    return np.asarray(Image.open(SAMPLES / "astronaut.png"))


@pytest.fixture
def photo(astronaut):
    """Save a small photograph, a different one for each index, and return its pixels."""

    def photo(name, index=0, **save_options):
        pixels = astronaut[40 + 8 * index :][:96, 160:288]
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(name, **save_options)
        return pixels

    return photo


@pytest.fixture(scope="session")
def models(astronaut):
    options = TrainOptions("pca")
    return [train_model([part], options, threads=1) for part in (astronaut, astronaut[:256])]


@pytest.fixture
def model(models, in_scratch_folder):
    """A model, saved as m.imgm."""
    models[0].save("m.imgm")
    return models[0]


@pytest.fixture
def tree():
    """The bytes of every file below a folder, by relative name."""

    def tree(folder):
        files = (path for path in Path(folder).rglob("*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}

    return tree


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    from distributed import LocalCluster

    home, before = tmp_path_factory.mktemp("cluster"), Path.cwd()
    os.chdir(home)  # workers do not share the command's working directory
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(home)}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        os.chdir(before)
        yield cluster
