"""What only a real process shows: pipes, terminals, signals and imports."""

import io
import os
import pty
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

from imgcomp import __version__

PROGRAM = [sys.executable, "-m", "imgcomp"]


def call(words, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([*PROGRAM, *words.split()], check=False, **options)


def test_version_and_completion():
    assert call("--version").stdout.decode() == f"imgcomp {__version__}\n"
    request = {"_IMGCOMP_COMPLETE": "complete_bash", "COMP_WORDS": "imgcomp en", "COMP_CWORD": "1"}
    assert call("", env=os.environ | request).stdout.split() == [b"encode"]


@pytest.mark.parametrize(
    ("words", "heavy"), [("encode --help", {"numba", "numpy", "PIL"}), ("info .", {"numba"})]
)
def test_light_commands_import_nothing_heavy(run, photo, model, words, heavy):
    photo("a.png")
    run("encode a.png -m m.imgm")
    result = call(words, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()}
    assert result.returncode == 0 and "typer" in imported and not heavy & imported


def test_a_pipe_carries_its_own_model(photo, model):
    photo("a.png")
    encoded = call("encode - -o - -m m.imgm --bpp 12", input=Path("a.png").read_bytes()).stdout
    Path("m.imgm").unlink()
    decoded = call("decode - -o - --format tif", input=encoded).stdout
    assert Image.open(io.BytesIO(decoded)).size == (128, 96)
    assert [path.name for path in Path().iterdir()] == ["a.png"]


def test_binary_data_never_goes_to_a_terminal(photo):
    photo("a.png")
    screen, terminal = pty.openpty()
    result = call("encode a.png -o -", stdout=terminal)
    os.close(screen)
    os.close(terminal)
    assert result.returncode == 2 and b"terminal" in result.stderr


def test_a_write_that_fails_leaves_nothing(tree):
    Path("in").mkdir()
    Path("in/large.bin").write_bytes(bytes(2_000_000))
    Path("in/small.bin").write_bytes(b"1")
    result = call(
        "encode in -o out",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)),
    )
    assert result.returncode == 1 and b"cannot write out/large.bin" in result.stderr
    assert tree("out") == {"small.bin": b"1"}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_resume_finishes_a_stopped_run(run, photo, model, tree, stop):
    photo("in/0.png")
    for index in range(1, 150):
        Path(f"in/{index}.png").symlink_to("0.png")
    words = "encode in -o out -m m.imgm -j 2 --json"
    with subprocess.Popen(
        [*PROGRAM, *words.split()],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        process.send_signal(stop)
        sent = time.monotonic()
        assert process.wait() == (130 if stop == signal.SIGINT else -stop)
        assert time.monotonic() - sent < 2
    statuses = {report["status"] for report in run(f"{words} --resume").reports.values()}
    assert statuses == {"skipped", "ok"}
    assert len(tree("out")) == 151
