from pkgutil import resolve_name

import pytest
from PIL import Image

import imgcomp
from imgcomp.cli import main
from imgcomp.model_kinds import KINDS, ModelKind, kind_trained_by
from imgcomp.options import METHODS


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_each_part_of_a_kind_lies_in_its_own_layer(kind):
    parts = {"training": kind.trainer, "coders": kind.coder, "analysis": kind.portrait}
    for layer, name in parts.items():
        assert name is None or resolve_name(name).__module__.startswith(f"imgcomp.{layer}.")


def test_every_method_trains_a_kind():
    assert all(method in KINDS[kind_trained_by(method)].methods for method in METHODS)


@pytest.mark.parametrize(
    "command",
    [
        "inspect m.imgm -o b.png",
        "eval a.png -m m.imgm",
        "outliers a.png -m m.imgm",
        "map a.png -m m.imgm -o b.png",
        "restore a.png -m m.imgm -o b.png",
    ],
)
def test_commands_that_need_loss_refuse_an_exact_model(command, monkeypatch, tmp_path, capsys):
    exact = ModelKind(("tidy",), "", trainer="", coder=None)
    monkeypatch.setitem(KINDS, "tidy", exact)
    monkeypatch.chdir(tmp_path)
    model = imgcomp.Model("tidy", "tidy", {})
    model.save("m.imgm")
    Image.new("L", (16, 16)).save("a.png")
    with pytest.raises(SystemExit, match="1"):
        main(command.split())
    (line,) = capsys.readouterr().err.splitlines()
    assert "tidy model" in line and not (tmp_path / "b.png").exists()
