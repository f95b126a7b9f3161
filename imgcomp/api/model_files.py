"""Keep a model beside the files that need it, and find it there again."""

import os
from pathlib import Path

from imgcomp.batch.outputs.writer import Writer
from imgcomp.errors import (
    DamagedModelError,
    Error,
    MissingModelError,
    OutputError,
    WrongModelError,
)
from imgcomp.formats.builtin import is_builtin
from imgcomp.formats.model import Model, load_model
from imgcomp.formats.names import MODEL_SUFFIX, is_kept_model_name
from imgcomp.inputs.item import Input
from imgcomp.inputs.members import reader_of


def load_kept_model(path: Path) -> Model:
    """Load a model, and check it against its name if that is a hash."""
    model = load_model(path)
    if is_kept_model_name(path.name) and path.stem != model.id:
        raise WrongModelError(f"{path} is the wrong model: it holds {model.id}")
    return model


class ModelKeeper:
    """Leaves `HASH.imgm` in each output folder, once."""

    def __init__(self, model: Model, force: bool) -> None:
        self._model = model
        self._force = force
        self._kept: set[Path] = set()

    def path_in(self, folder: str) -> Path:
        return Path(folder, self._model.id + MODEL_SUFFIX)

    def keep_in(self, folder: str) -> None:
        path = self.path_in(folder)
        if path not in self._kept and not self._is_at(path):
            # Threads that race here write the same bytes, so either may win.
            with Writer(force=True).open(str(path)) as file:
                file.write(self._model.to_bytes())
        self._kept.add(path)

    def _is_at(self, path: Path) -> bool:
        if not os.path.lexists(path):
            return False
        try:
            load_kept_model(path)
        except (DamagedModelError, WrongModelError) as error:
            if not self._force:
                raise OutputError(f"{error}; --force replaces it") from error
            return False
        return True


class ModelFinder:
    """Finds a file's model: the given one, or `HASH.imgm` in its folder or one above."""

    def __init__(self, given_path: str | None) -> None:
        self._given = None if given_path is None else load_model(given_path)
        self._by_folder: dict[tuple[Path, str], Model] = {}
        self._by_path: dict[Path, Model] = {}
        self._by_id: dict[str, Model] = {}  # many copies on disk take the memory of one

    def find(self, model_id: str, item: Input) -> Model | None:
        """None stands for a built-in model."""
        if self._given is not None and self._given.id == model_id:
            return self._given
        if is_builtin(model_id):
            return None
        if item.member is not None:
            return self._packed(reader_of(item.member).model, model_id)
        path = Path(item.path)
        key = (path if path.is_symlink() else path.parent, model_id)
        if key not in self._by_folder:
            self._by_folder[key] = self._search(path, model_id)
        return self._by_folder[key]

    def _packed(self, model: Model | None, model_id: str) -> Model:
        if model is None or model.id != model_id:
            raise MissingModelError(f"its model {model_id} is not in the pack; name it with -m")
        return self._by_id.setdefault(model_id, model)

    def _search(self, path: Path, model_id: str) -> Model:
        name = model_id + MODEL_SUFFIX
        faults: list[Error] = []
        for folder in dict.fromkeys([*path.absolute().parents, *path.resolve().parents]):
            if os.path.lexists(folder / name):
                try:
                    return self._load(folder / name)
                except Error as error:
                    faults.append(error)
        if faults:
            raise faults[0]
        if self._given is not None:
            raise WrongModelError(
                f"wrong model: it was encoded with {model_id}, but -m gives {self._given.id}"
            )
        raise MissingModelError(
            f"its model is missing: {name} is not in its folder or one above; name it with -m"
        )

    def _load(self, path: Path) -> Model:
        if path not in self._by_path:
            model = load_kept_model(path)
            self._by_path[path] = self._by_id.setdefault(model.id, model)
        return self._by_path[path]
