"""A run of `eval`: every model and peer on a sample of each collection."""

from dataclasses import replace
from importlib import import_module
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from imgcomp.analysis.arguments import lossy_model
from imgcomp.analysis.evaluation.collection import Collection, collect
from imgcomp.analysis.evaluation.curves import Window
from imgcomp.analysis.evaluation.findings import Findings
from imgcomp.analysis.evaluation.json_and_csv import csv_text
from imgcomp.analysis.evaluation.measurement import EvalSettings, evaluate_file
from imgcomp.analysis.evaluation.repacking import installed_repackers
from imgcomp.analysis.running import Runner
from imgcomp.api.sources import find_images
from imgcomp.batch.outputs.writer import writer_sparing
from imgcomp.batch.tasks import Task
from imgcomp.devices import check_device
from imgcomp.formats.model import Model, load_model
from imgcomp.formats.names import refuse_unsupported_output
from imgcomp.images.extensions import extension_of, format_of_extension
from imgcomp.inputs.walk import Selection
from imgcomp.options import EncodeOptions

_PICTURED_IMAGES = 6


class EvalOutputs(NamedTuple):
    csv_path: str | None
    html_path: str | None
    force: bool
    list_path: str | None  # of the list of inputs, which no output may replace


class EvalRun:
    """Making one loads the models and checks the outputs: `measure` does the work."""

    def __init__(
        self,
        selection: Selection,
        model_paths: dict[str, str | None],
        options: EncodeOptions,
        outputs: EvalOutputs,
    ) -> None:
        """`model_paths` are by the models' names. None stands for the built-in one."""
        if outputs.html_path is not None:  # so that a missing extra costs no work
            import_module("imgcomp.analysis.evaluation.html_page")
        self._options, self._outputs = options, outputs
        self._models = {name: _model_for(path, options) for name, path in model_paths.items()}
        check_device(options.device)
        self._found = find_images(selection)
        self._writer = writer_sparing(self._found, [*model_paths, outputs.list_path], outputs.force)
        for path in filter(None, (outputs.csv_path, outputs.html_path)):
            refuse_unsupported_output(path)
            self._writer.check(path)

    def measure(
        self,
        peers: tuple[str, ...],
        metrics: tuple[str, ...],
        window: Window | None,
        sample: int | None,
        seed: int,
        max_pixels: int,
        runner: Runner,
    ) -> Findings:
        """Inputs that are not files are only reported."""
        collections = collect((item for item in self._found if item.is_file), sample, seed)
        models = tuple(self._models.values())
        settings = EvalSettings(
            models,
            peers,
            self._options,
            bool(peers),
            window,
            max_pixels=max_pixels,
            metrics=metrics,
        )
        settings = _with_repackers(settings, collections)
        if self._outputs.html_path is not None:
            settings = _with_crops(settings, collections)
        chosen = {item.path: item for group in collections for item in group.chosen}
        others = [item for item in self._found if not item.is_file]
        tasks = [Task(item) for item in (*others, *chosen.values())]
        findings = Findings(list(self._models), settings, collections)
        on_gpu = self._options.device == "cuda"
        runner.run("Evaluating", evaluate_file, tasks, settings, findings.add, uses_gpu=on_gpu)
        return findings

    def write(self, findings: Findings) -> None:
        if self._outputs.csv_path is not None:
            with self._writer.open(self._outputs.csv_path) as file:
                file.write(csv_text(findings).encode(errors="backslashreplace"))
        if self._outputs.html_path is not None:
            from imgcomp.analysis.evaluation.html_page import html_page

            with self._writer.open(self._outputs.html_path) as file:
                file.write(html_page(findings).encode())


def _model_for(path: str | None, options: EncodeOptions) -> Model:
    """Only exact coding can use a model that is not lossy."""
    if path is not None and options.error_bound == 0:
        return load_model(path)
    model = lossy_model(path, options.effort)
    if options.error_bound is None:
        options.check_method(model.method)
    return model


def _with_repackers(settings: EvalSettings, collections: list[Collection]) -> EvalSettings:
    """Settings that compare exact coding of JPEG files with the peers that can do that too."""
    formats = {
        format_of_extension(extension_of(item.path))
        for group in collections
        for item in group.chosen
    }
    if settings.options.error_bound != 0 or "jpeg" not in formats:
        return settings
    return replace(settings, peers=tuple(dict.fromkeys([*settings.peers, *installed_repackers()])))


def _with_crops(settings: EvalSettings, collections: list[Collection]) -> EvalSettings:
    """Settings that gather what the page needs: curves, and crops from each collection in turn."""
    in_turn = filter(None, chain(*zip_longest(*(group.chosen for group in collections))))
    pictured = frozenset(Path(item.path).absolute() for item in islice(in_turn, _PICTURED_IMAGES))
    return replace(settings, with_curves=True, pictured=pictured)
