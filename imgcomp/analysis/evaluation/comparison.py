"""Run every model and peer on a sample of each collection."""

from dataclasses import replace
from itertools import chain, islice, zip_longest
from pathlib import Path

from imgcomp.analysis.evaluation.collection import Collection
from imgcomp.analysis.evaluation.findings import Findings
from imgcomp.analysis.evaluation.measurement import EvalSettings, evaluate_file
from imgcomp.analysis.evaluation.repacking import installed_repackers
from imgcomp.analysis.running import Runner
from imgcomp.batch.tasks import Task
from imgcomp.images.extensions import extension_of, format_of_extension
from imgcomp.inputs.item import Input

_PICTURED_IMAGES = 6


def with_repackers(settings: EvalSettings, collections: list[Collection]) -> EvalSettings:
    """Settings that compare exact coding of JPEG files with the peers that can do that too."""
    formats = {
        format_of_extension(extension_of(item.path))
        for group in collections
        for item in group.chosen
    }
    if settings.options.error_bound != 0 or "jpeg" not in formats:
        return settings
    return replace(settings, peers=tuple(dict.fromkeys([*settings.peers, *installed_repackers()])))


def with_crops(settings: EvalSettings, collections: list[Collection]) -> EvalSettings:
    """Settings that gather what the page needs: curves, and crops from each collection in turn."""
    in_turn = filter(None, chain(*zip_longest(*(group.chosen for group in collections))))
    pictured = frozenset(Path(item.path).absolute() for item in islice(in_turn, _PICTURED_IMAGES))
    return replace(settings, with_curves=True, pictured=pictured)


def evaluate(
    found: list[Input],
    collections: list[Collection],
    model_names: list[str],
    settings: EvalSettings,
    runner: Runner,
) -> Findings:
    """Of the inputs `found`, those that are not files are only reported."""
    chosen = {item.path: item for group in collections for item in group.chosen}
    tasks = [Task(item) for item in (*(i for i in found if not i.is_file), *chosen.values())]
    findings = Findings(model_names, settings, collections)
    on_gpu = settings.options.device == "cuda"
    runner.run("Evaluating", evaluate_file, tasks, settings, findings.add, uses_gpu=on_gpu)
    return findings
