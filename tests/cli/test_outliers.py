import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imgcomp
from imgcomp.formats.model import Model


@pytest.fixture
def lawn(sample):
    """Tiles of grass: in train/, and others in new/ with two strangers among them."""
    grass = sample("grass")
    tiles = [grass[y : y + 64, x : x + 64] for y in range(0, 512, 64) for x in range(0, 512, 64)]
    files = {f"{'train' if i % 3 else 'new'}/{i}.png": tile for i, tile in enumerate(tiles)}
    files |= {"new/sky.png": sample("camera")[:64, :64], "new/blank.png": grass[:64, :64] * 0}
    for name, pixels in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(name)
    return {"new/sky.png", "new/blank.png"}


def flagged(outcome):
    return {name for name, report in outcome.reports.items() if report["outlier"]}


@pytest.mark.parametrize("method", ["pca", "kmeans --codebook-size 16", "mixture --epochs 2"])
def test_strangers_rank_first_and_few_others_are_flagged(run, lawn, method):
    run(f"train train -o m.imgm --method {method}")
    outcome = run("outliers new -m m.imgm --json")
    scores = [report["score"] for report in outcome.reports.values()]
    assert len(scores) == 24 and scores == sorted(scores, reverse=True)
    assert set(list(outcome.reports)[:2]) == lawn
    assert lawn <= flagged(outcome) and len(flagged(outcome)) <= 4
    assert "learned in training" in outcome.err
    alone = run("outliers new/sky.png -m m.imgm --json").reports["new/sky.png"]
    assert alone == outcome.reports["new/sky.png"]


def test_the_built_in_model_compares_the_images_with_each_other(run, lawn):
    outcome = run("outliers new --json")
    assert lawn <= flagged(outcome) and "set by these images" in outcome.err
    outcome = run("outliers new/sky.png new/0.png --json")
    assert not flagged(outcome) and "too few" in outcome.err


@pytest.mark.parametrize(
    "change",
    [{"centre": "x"}, {"threshold": float("nan")}, {"excess": [0, 0]}, {"reference": "../m"}],
)
def test_a_crafted_threshold_is_not_used(run, lawn, change):
    model = imgcomp.train("train", method="pca")
    notes = {"outliers": model.notes["outliers"] | change}
    Model(model.method, model.kind, model.arrays, notes).save("m.imgm")
    assert "set by these images" in run("outliers new -m m.imgm").err


def test_heat_maps_are_of_the_listed_images_and_replace_nothing(run, lawn, tree):
    run("train train -o m.imgm --method pca")
    lines = run("outliers new -m m.imgm --top 2 --heat-maps new/heat").out.decode().splitlines()
    assert {line.split()[-1] for line in lines} == lawn
    assert set(before := tree("new/heat")) == {"sky.png.heat.png", "blank.png.heat.png"}
    assert "exists" in run("outliers new -m m.imgm --top 2 -o new/heat", status=1).err
    assert tree("new/heat") == before
    assert "among 24 images" in run("outliers new -m m.imgm --top 2 -o new/heat -f").err
    listed = run("outliers new -m m.imgm --flagged --json")
    assert lawn <= set(listed.reports) == flagged(listed)


def test_a_bad_file_costs_no_other(run, lawn, model):
    Path("new/bad.png").write_text("no image")
    reports = run("outliers new -m m.imgm --json", status=1).reports
    assert len(reports) == 25
    assert [reports["new/bad.png"][key] for key in ("status", "score")] == ["error", None]
    assert "no readable image" in run("outliers new/bad.png", status=1).err
    run("outliers new --force", status=2)


def test_every_kind_of_image_gets_a_finite_score(run, model, sample, random):
    camera = sample("camera")[:70, :45]
    np.save("dot.npy", camera[:1, :1])
    np.save("line.npy", sample("camera")[:1])
    np.save("signed.npy", camera.astype(np.int16) * 9 - 900)
    np.save("bands.npy", random.integers(0, 4096, (20, 30, 5), np.uint16))
    np.save("stack.npy", np.stack([camera[..., None]] * 20))
    for options in "", "-m m.imgm -o heat":
        lines = run(f"outliers . --json {options}").out.splitlines()
        assert np.isfinite([json.loads(line)["score"] for line in lines]).sum() == 5
    assert len(list(Path("heat").iterdir())) == 5
