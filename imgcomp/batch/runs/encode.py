"""A run of `encode`."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from imgcomp.api.model_files import ModelKeeper
from imgcomp.api.recipe import Recipe
from imgcomp.batch.jobs.encoding import EncodeSettings, encode_task, plan_encoding
from imgcomp.batch.outputs.writer import prepare_writer, remove_leftovers
from imgcomp.batch.plan import choose_place
from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Place
from imgcomp.batch.workers.runner import run_tasks
from imgcomp.errors import OptionError
from imgcomp.formats.names import CONTAINER_SUFFIX
from imgcomp.formats.spool import spooling_beside
from imgcomp.formats.urls import as_given, is_url, shown
from imgcomp.inputs.walk import Selection
from imgcomp.permissions import NEW_FILE, access_of

if TYPE_CHECKING:
    from imgcomp.batch.outputs.packing import Packer


class EncodeRun:
    """Making one only plans: `results` does the work."""

    def __init__(
        self, selection: Selection, output: str | None, recipe: Recipe, *, append: bool = False
    ) -> None:
        self._location = output and as_given(output)
        self.output = output = self._location and shown(self._location)
        self.place = choose_place(selection, output, Place.PACK)
        if self.place is Place.PACK and recipe.options.embed_model:
            raise OptionError("--embed-model does not apply to a pack, which holds its model once")
        if append and self.place is not Place.PACK:
            raise OptionError("--append adds to a pack, so -o must end in .imgp")
        self._append = append
        self.recipe = recipe.embedding() if self.place is Place.STREAM else recipe
        is_on_disk = self.place is not Place.STREAM and not is_url(output or "")
        with spooling_beside(output if is_on_disk else None):  # what a pipe holds
            self.tasks = plan_encoding(selection, output, recipe)
        self.packer: Packer | None = None

    def warnings(self) -> Iterator[Report]:
        """A misspelt glob would leave its files to be coded with loss."""
        for glob in self.recipe.lossless_for:
            if not any(task.input.matches([glob]) for task in self.tasks):
                flag = f"--lossless-for {glob}"
                yield Report(flag, Status.SKIPPED, "it matches no file", is_warning=True)

    def results(
        self,
        threads: int,
        scheduler: str | None,
        model_path: str | None,
        *,
        force: bool,
        resume: bool,
    ) -> Generator[Report | None, None, None]:
        tasks, recipe, suffixes = self.tasks, self.recipe, [CONTAINER_SUFFIX]
        writer = prepare_writer(tasks, suffixes, force=force, resume=resume, model=model_path)
        access = NEW_FILE if model_path is None else access_of(model_path)
        settings = EncodeSettings(recipe, writer, ModelKeeper(force), access)
        uses_gpu = recipe.options.device == "cuda"
        if self.place is Place.PACK:
            from imgcomp.api.pack_target import pack_target
            from imgcomp.batch.outputs.packing import Packer

            self.packer = packer = Packer(
                pack_target(str(self._location)),
                tasks,
                recipe,
                replace(writer, sources=access),
                append=self._append,
            )
            settings = replace(settings, writer=replace(writer, protected=set()))
            yield from packer.gather(
                run_tasks(
                    encode_task, packer.tasks, settings, threads, scheduler, uses_gpu=uses_gpu
                )
            )
        else:
            yield from run_tasks(
                encode_task,
                tasks,
                settings,
                threads,
                scheduler,
                publish=writer.publish,
                uses_gpu=uses_gpu,
            )
        if scheduler is not None:  # a worker may have died
            remove_leftovers(tasks, suffixes)
