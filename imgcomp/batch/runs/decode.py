"""A run of `decode`."""

from collections.abc import Generator
from dataclasses import replace

from imgcomp.api.model_files import ModelFinder
from imgcomp.batch.jobs.decoding import DecodeSettings, asked_extension, decode_task, plan_decoding
from imgcomp.batch.outputs.writer import Writer, prepare_writer, remove_leftovers
from imgcomp.batch.plan import choose_place
from imgcomp.batch.report import Report
from imgcomp.batch.tasks import Place
from imgcomp.batch.workers.runner import run_tasks
from imgcomp.errors import OptionError
from imgcomp.formats.model import load_model
from imgcomp.formats.names import DECODED_SUFFIXES
from imgcomp.formats.spool import spooling_beside
from imgcomp.inputs.walk import Selection
from imgcomp.options import Excerpt


class DecodeRun:
    """Making one only plans: `results` does the work."""

    def __init__(
        self,
        selection: Selection,
        output: str | None,
        format: str | None,
        model_path: str | None,
        max_pixels: int,
        excerpt: Excerpt,
        *,
        keeps_names: bool = False,
    ) -> None:
        if keeps_names and format is not None:
            raise OptionError("give --keep-names or --format, not both")
        self._output, self._model_path = output, model_path
        self.place = choose_place(selection, output, Place.ARCHIVE)
        extension = asked_extension(format, output, self.place)
        finder = ModelFinder(None if model_path is None else load_model(model_path))
        self._settings = DecodeSettings(
            finder,
            extension=extension,
            max_pixels=max_pixels,
            excerpt=excerpt,
            keeps_names=keeps_names,
        )
        with spooling_beside(None if self.place is Place.STREAM else output):  # what a pipe holds
            self.tasks = plan_decoding(selection, output, self._settings)

    def results(
        self, threads: int, scheduler: str | None, *, force: bool, resume: bool
    ) -> Generator[Report | None, None, None]:
        tasks, extension = self.tasks, self._settings.extension
        suffixes = [extension] if extension else DECODED_SUFFIXES
        writer = prepare_writer(tasks, suffixes, force=force, resume=resume, model=self._model_path)
        if self.place is Place.ARCHIVE:
            if resume:
                raise OptionError("--resume does not apply to an archive, which is written whole")
            yield from self._archived(writer, threads, scheduler)
            return
        if self.place is Place.BESIDE:
            advice = "it may be the original, so only a decode with -o replaces it"
            writer = replace(writer, force=False, advice=advice)
        settings = replace(self._settings, writer=writer)
        yield from run_tasks(
            decode_task, tasks, settings, threads, scheduler, publish=writer.publish
        )
        if scheduler is not None:  # a worker may have died
            remove_leftovers(tasks, suffixes)

    def _archived(
        self, rules: Writer, threads: int, scheduler: str | None
    ) -> Generator[Report | None, None, None]:
        from imgcomp.batch.outputs.archiving import Archiver

        archiver = Archiver(str(self._output), self.tasks, rules)
        with archiver.staging() as stager:
            settings = replace(self._settings, writer=stager)
            yield from archiver.gather(
                run_tasks(decode_task, self.tasks, settings, threads, scheduler)
            )
