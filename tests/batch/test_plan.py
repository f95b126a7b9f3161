import pickle
from pathlib import Path

import pytest

from imgcomp.batch.plan import plan_tasks
from imgcomp.errors import OptionError
from imgcomp.inputs.walk import Selection, read_list


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    for name in ("outside.png", "here/a.png", "here/in/b.png", "here/in/raw/c.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path / "here")


def outputs(output, arguments=(), listed=None, exclude=()):
    return [task.output for task in plan_tasks(Selection(arguments, listed, exclude), output)]


def test_a_folder_is_mirrored_and_several_files_keep_their_paths():
    assert outputs("out", ["in/"]) == ["out/b.png", "out/raw/c.png"]
    assert outputs("out", ["a.png", "in/b.png"]) == ["out/a.png", "out/in/b.png"]
    assert outputs("out/", ["in/b.png"]) == ["out/b.png"]
    assert outputs("out", ["in/b.png"]) == ["out"]
    assert outputs(None, ["in"]) == ["in/b.png", "in/raw/c.png"]


def test_listed_paths_never_leave_the_output_folder(tmp_path):
    listed = ["../outside.png", str(tmp_path / "here/a.png"), "in/raw/../b.png"]
    assert outputs("out", listed=listed) == [
        f"out{tmp_path}/outside.png",
        "out/a.png",
        "out/in/b.png",
    ]


@pytest.mark.parametrize("output", ["out", None])
def test_a_file_reached_twice_counts_once(output):
    assert len(outputs(output, listed=[".", "./in", "./in/b.png", "a.png"])) == 3


@pytest.mark.parametrize("glob", ["raw", "raw/", "raw/*", "c.*", "in/raw", "./in/raw/*.png"])
def test_exclude(glob):
    assert outputs("out", ["in"], exclude=[glob]) == ["out/b.png"]
    assert outputs("out", listed=["in/b.png", "in/raw/c.png"], exclude=[glob]) == ["out/in/b.png"]


def test_lists_as_editors_save_them():
    path = Path("list")
    path.write_bytes(b"\xef\xbb\xbfa b.png\r\n \r\n\xff.png")
    assert read_list("list", False) == ["a b.png", "\udcff.png"]
    path.write_bytes(b"a\nb\0c\0")
    assert read_list("list", True) == ["a\nb", "c"]
    with pytest.raises(OptionError, match="`null=True`"):
        read_list("list", False)
    path.write_text("a.png", "utf-16")
    with pytest.raises(OptionError, match="UTF-16"):
        read_list("list", False)


def test_tasks_pickle():
    tasks = plan_tasks(Selection(["in"]), "out")
    assert pickle.loads(pickle.dumps(tasks)) == tasks
