"""Every command and example in the docs runs."""

import os
import re
import shutil
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These install, test or time the project, need a GPU, or only show a command's form.
NOT_RUN = re.compile(r"scripts/|tests/|pip install|--device cuda|MODEL -o")
RUN_ELSEWHERE = ("eval.md", "integrations.md")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


@pytest.fixture
def workplace(tmp_path, monkeypatch, sample, trained):
    """Small stand-ins for all that the examples name."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name in ("astronaut", "camera", "chelsea", "coffee", "grass"):
        Image.fromarray(sample(name)[100:228, 150:278]).save(f"photos/{name}.png")
    Path("photos/CREDITS.txt").write_text("credits")
    for folder in ("sample_images", "scans", "new", "collection", "clean", "noisy", "digits"):
        shutil.copytree("photos", folder)
    for name in ("a.png", "photo.png", "scan.png", "digits/0013.png"):
        shutil.copy("photos/camera.png", name)
    Image.fromarray(np.eye(128, dtype=bool)).save("scratches.png")
    trained("pca").save("model.imgm")


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if page.name not in RUN_ELSEWHERE
        and any(not NOT_RUN.search(block) for block in blocks(page, "(?:sh|python)"))
    ],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, workplace):
    script = "".join(block for block in blocks(page, "sh") if not NOT_RUN.search(block))
    if "jq " in script and not shutil.which("jq"):
        pytest.skip("jq is not installed")
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = script.replace("8786", str(server.getsockname()[1]))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    cleanup = "trap 'kill $(jobs -p) 2> /dev/null || true' EXIT\n"
    command = ["bash", "-e", "-o", "pipefail", "-c", cleanup + script]
    environment = os.environ | {"PATH": path}
    subprocess.run(command, check=True, env=environment, timeout=900, start_new_session=True)
    for example in blocks(page, "python"):
        if all(map(find_spec, re.findall(r"^import (torch|webdataset|datasets)", example, re.M))):
            exec(example, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
