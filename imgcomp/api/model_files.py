"""Keep a model beside the files that need it, and find it there again."""

import os
from pathlib import Path

from imgcomp.api.container import Container
from imgcomp.atomic import atomic_output
from imgcomp.errors import (
    DamagedModelError,
    Error,
    MissingModelError,
    OutputError,
    WrongModelError,
)
from imgcomp.formats.model import Model, load_model, read_model
from imgcomp.formats.names import MODEL_SUFFIX, is_kept_model_name
from imgcomp.formats.urls import shown
from imgcomp.inputs.entry import Store
from imgcomp.inputs.item import Input
from imgcomp.permissions import NEW_FILE, Access, destination_of


def load_kept_model(path: Path) -> Model:
    return _as_named(load_model(path), path)


def kept_model_in(item: Input) -> Model:
    path = Path(item.path)
    return load_kept_model(path) if item.entry is None else _as_named(read_model(item.read()), path)


def _as_named(model: Model, path: Path) -> Model:
    """Check a model against its file's name, if that is a hash."""
    if is_kept_model_name(path.name) and path.stem != model.id:
        raise WrongModelError(f"{path} is the wrong model: it holds {model.id}")
    return model


class ModelKeeper:
    """Leaves `HASH.imgm` in each output folder that needs it, once."""

    def __init__(self, force: bool = False) -> None:
        self._force = force
        self._kept: set[Path] = set()

    def keep(self, model: Model, folder: str, access: Access = NEW_FILE) -> None:
        """`access` is that of the file which the model came from."""
        path = Path(folder, model.id + MODEL_SUFFIX)
        if path not in self._kept and not self._is_at(path):
            try:
                with atomic_output(path, access.mode_in(destination_of(folder)) | 0o600) as file:
                    file.write(model.to_bytes())
            except OutputError:
                # Workers race here with the same bytes, and on Windows one may have the file open.
                if not self._is_at(path):
                    raise
        self._kept.add(path)

    def _is_at(self, path: Path) -> bool:
        if not os.path.lexists(path):
            return False
        try:
            load_kept_model(path)
        except (DamagedModelError, WrongModelError) as error:
            if not self._force:
                raise OutputError(f"{error}; `force` replaces it") from error
            return False
        return True


class ModelFinder:
    """Finds a container's model: the given one, its pack's, or `HASH.imgm` in a folder above it."""

    def __init__(self, given: Model | None = None) -> None:
        self._given = given
        self._paths: dict[tuple[Path, str], Path] = {}
        self._by_path: dict[Path, Model] = {}
        self._by_id: dict[str, Model] = {}  # many copies on disk take the memory of one

    def find(self, container: Container, item: Input) -> Model | None:
        """None if it needs no model from outside."""
        if (model_id := container.model_id) is None or not container.needs_model:
            return None
        if self._given is not None and self._given.id == model_id:
            return self._given
        if container.names_builtin:  # which no folder holds; decoding asks for an upgrade
            return None
        if item.entry is not None:
            return self._stored(model_id, item.entry.store)
        if item.member is None:
            return self._load(self.path_of(model_id, item))
        if (model := item.member.reader.model_named(model_id)) is None or model.id != model_id:
            raise MissingModelError(f"its model {model_id} is not in the pack; give it as `model`")
        return self._by_id.setdefault(model_id, model)

    def path_of(self, model_id: str, item: Input) -> Path:
        path = Path(item.path)
        key = (path if path.is_symlink() else path.parent, model_id)
        if key not in self._paths:
            self._paths[key] = self._search(path, model_id)
        return self._paths[key]

    def _stored(self, model_id: str, store: Store) -> Model:
        name = model_id + MODEL_SUFFIX
        if (path := Path(shown(store.location), name)) not in self._by_path:
            if (file := store.model_file(name)) is None:
                raise self._missing(model_id)
            model = _as_named(read_model(file), path)
            self._by_path[path] = self._by_id.setdefault(model_id, model)
        return self._by_path[path]

    def _search(self, path: Path, model_id: str) -> Path:
        name = model_id + MODEL_SUFFIX
        faults: list[Error] = []
        # Not `absolute`, whose parents of `../out` would include the working directory.
        whole = Path(os.path.abspath(path))  # noqa: PTH100
        for folder in dict.fromkeys([*whole.parents, *path.resolve().parents]):
            if os.path.lexists(folder / name):
                try:
                    self._load(folder / name)
                except Error as error:
                    faults.append(error)
                else:
                    return folder / name
        raise faults[0] if faults else self._missing(model_id)

    def _missing(self, model_id: str) -> Error:
        name = model_id + MODEL_SUFFIX
        if self._given is not None:
            return WrongModelError(
                f"wrong model: it was encoded with {model_id}, but `model` is {self._given.id}"
            )
        return MissingModelError(
            f"its model is missing: {name} is not in its folder or one above; give it as `model`"
        )

    def _load(self, path: Path) -> Model:
        if path not in self._by_path:
            model = load_kept_model(path)
            self._by_path[path] = self._by_id.setdefault(model.id, model)
        return self._by_path[path]
