from pathlib import Path

import pytest

from imgcomp.atomic import atomic_output, remove_partials
from imgcomp.batch.outputs.writer import Writer
from imgcomp.errors import OutputError


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    path = tmp_path / "a"
    with pytest.raises(OutputError), Writer().open(str(path)) as file:
        file.write(b"ours")
        path.write_text("theirs")
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["theirs"]


def test_force_does_not_replace_this_runs_own_output(tmp_path):
    writer, output = Writer(force=True), str(tmp_path / "a")
    with writer.open(output) as file:
        file.write(b"first")
    with pytest.raises(OutputError), writer.open(output) as file:
        file.write(b"second")
    assert Path(output).read_text() == "first"


def test_only_leftovers_of_the_given_outputs_are_removed(tmp_path):
    with atomic_output(tmp_path / "a") as file:
        leftover = Path(file.name)
    leftover.touch()
    remove_partials(tmp_path, [tmp_path / "b"])
    assert leftover.exists()
    remove_partials(tmp_path, [tmp_path / "a"])
    assert not leftover.exists()
