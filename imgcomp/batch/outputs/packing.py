"""Gather the results of `encode` into a pack."""

import hashlib
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from imgcomp.api.pack_target import PackTarget
from imgcomp.api.recipe import Recipe
from imgcomp.atomic import discard_partial, partial_output, remove_partials
from imgcomp.batch.outputs.earlier_pack import (
    Earlier,
    has_record,
    held_names,
    interleaved,
    joined,
    refuse_losses,
    refuse_unreadable,
)
from imgcomp.batch.outputs.partial_pack import PartialPack
from imgcomp.batch.outputs.writer import Writer
from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Task, Tasks
from imgcomp.batch.workers.job import failure
from imgcomp.errors import DamagedFileError, Error, InputError, OutputError
from imgcomp.formats.blobs import Buffer
from imgcomp.formats.builtin import FIRST_MIXTURE
from imgcomp.formats.names import PARTIAL_SUFFIX
from imgcomp.formats.pack.details import Details, Traits, pack_mode, recipe_id
from imgcomp.formats.pack.duplicates import is_link
from imgcomp.formats.pack.frames import framed_size
from imgcomp.formats.pack.framing import Catalogue
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.pack.records import Kind, Record, head_of
from imgcomp.formats.pack.writer import PackWriter, gather_models
from imgcomp.formats.urls import is_url
from imgcomp.inputs.item import Input
from imgcomp.inputs.item import Kind as InputKind
from imgcomp.permissions import (
    EVERYONE,
    OWNER,
    Access,
    make_folder,
    mode_replacing,
    modes_in,
    narrowest,
)
from imgcomp.system import flush_to_disk

_OTHER_WORK = "is from another source, model or options"
Results = Generator[Report | None, None, None]


class Packer:
    """Run the jobs on `tasks`, and pass their results through `gather`.

    After that, `size` is the pack's bytes. Among them, `model_bytes` are those of its models, and
    `earlier_bytes` those of the records that it kept though no task named them.
    """

    def __init__(
        self,
        target: PackTarget,
        tasks: Tasks,
        recipe: Recipe,
        rules: Writer,
        *,
        append: bool = False,
    ) -> None:
        self.size = self.model_bytes = self.earlier_bytes = 0
        self._target, self._name, self._rules, self._append = target, target.name, rules, append
        self._recipe = _id_of(recipe)
        self._same_recipes = {_id_of(unsaid)} if (unsaid := recipe.with_quality_unsaid()) else set()
        self._traits_of = lru_cache(self._new_traits)
        self._corrections: dict[int, Details] = {}  # by record, where the catalogue proved wrong
        partial = Path(f"{target.path}{PARTIAL_SUFFIX}")
        is_new = not os.path.lexists(partial)
        if not (is_new or rules.resume or rules.force):
            raise OutputError(f"{partial} exists; --resume continues it, and --force starts again")
        self._destination = make_folder(str(partial.parent))
        all_traits, packs = set(), {}
        for item in (task.input for task in tasks if has_record(task)):
            all_traits.add(self._details_of(item).traits)
            if item.member is not None:
                packs[item.member.pack] = item.member
        self._recipes = {traits.recipe for traits in all_traits} | self._same_recipes
        widest = mode_replacing(target.path, self._destination.group) or EVERYONE
        sources = [member.reader for member in packs.values()]
        model_files = [held.pack_access for held in packs.values() if held.reader.catalogue.models]
        model_files += [rules.sources] if recipe.model else []
        widest &= narrowest(model_files).mode_in(self._destination)
        self._mode = pack_mode(all_traits) & (widest | OWNER)
        with self._writing():  # first, since its lock keeps other runs from changing the pack
            self._partial = PartialPack(partial, self._mode, resume=rules.resume)
        try:
            self._finished = self._finished_pack(tasks)
            self._unfinished = self._unfinished_pack()
            self._vanishing = self._replaced_names()
            if self._vanishing:
                refuse_unreadable(self._name, tasks)
            self.tasks = joined(self._finished, tasks) if self._finished and append else tasks
            model_id, models = gather_models(
                self._finished, recipe.model, recipe.builtin_id, sources
            )
            self._catalogue, self._count = Catalogue.of(model_id, self._entries(), models)
        except Error:
            if is_new:
                partial.unlink()
            self._partial.close()
            raise
        if self._finished or self._unfinished:
            self.tasks = Tasks(map(self._with_packed_source, self.tasks))

    def gather(self, results: Results) -> Results:
        """An error in writing ends the run, and leaves the partial file to be continued."""
        with closing(results), closing(self._partial):
            with self._writing():
                writer = PackWriter(self._partial.write, self._catalogue, self._count)
            for entry in self._in_order():
                if isinstance(entry, int):
                    self._keep(writer, entry)
                    continue
                report = next(results)
                if has_record(entry):
                    with self._writing():
                        report = self._add(writer, entry, report)
                    if writer.heads[-1]:
                        self._vanishing.discard(entry.output)
                yield report
            next(results, None)  # so that the workers end as they do after any other run
            with self._writing():
                writer.finish()
                self._partial.finish()
                self._publish(writer.unused_models)
        for name in sorted(self._vanishing):
            reason = "dropped from the pack, which --force replaced"
            yield Report(f"{self._name}/{name}", Status.SKIPPED, reason, is_warning=True)

    def _finished_pack(self, tasks: Tasks) -> PackReader | None:
        """The pack that is there, if the new one is to build on it."""
        target, force = self._target, self._rules.force
        if self._append and target.is_file():
            return target.open_for_growth()
        if self._rules.resume and target.is_file():
            try:
                reader = target.open_for_growth()
            except Error:
                if not force:
                    raise
            else:
                if not force:
                    refuse_losses(self._name, reader, tasks)
                if self._shares_recipe(reader):
                    return reader
        advice = "--append adds to it, and --force replaces it, with all that it holds"
        rules = replace(self._rules, advice=advice)
        if not is_url(target.name):
            rules.check(target.name)
        elif target.exists() and not force:
            raise rules.refusal(target.name)
        return None

    def _unfinished_pack(self) -> PackReader | None:
        reader = self._partial.earlier
        with suppress(Error):
            if reader is None or (self._shares_recipe(reader) and reader.names is not None):
                return reader
            if self._finished and reader.names == self._finished.names:
                return None  # an append with no new name: all of it is in the finished pack
        if self._rules.force:
            return None
        raise OutputError(f"{self._partial.path} {_OTHER_WORK}; --force starts again")

    def _shares_recipe(self, reader: PackReader) -> bool:
        recipes = {traits.recipe for traits in reader.details.traits}
        return not recipes or not self._recipes.isdisjoint(recipes)

    def _replaced_names(self) -> set[str]:
        if self._rules.force and not self._append:
            if self._finished:
                return held_names(self._finished)
            with suppress(Error, OSError), closing(PackReader(self._target.location)) as reader:
                return held_names(reader)
        return set()

    def _in_order(self) -> Iterable[Task | int]:
        """A number stands for one of the finished pack's records, which stays as it is."""
        if self._finished and self._append:
            return interleaved(self._finished, self.tasks)
        return self.tasks

    def _entries(self) -> Iterator[tuple[str, Details]]:
        for entry in self._in_order():
            if isinstance(entry, int):
                assert self._finished is not None
                yield self._finished.names[entry], self._finished.details[entry]
            elif has_record(entry):
                yield entry.output, self._expected_details(entry)

    def _expected_details(self, task: Task) -> Details:
        """Most likely a record that is there will stay, and with it its recipe."""
        details, finished = self._details_of(task.input), self._finished
        if finished and not self._rules.force:
            number = finished.number_of(task.output)
            if number is not None and finished.kind(number) > Kind.FOLDER:
                return details.with_recipe_of(finished.details[number])
        return details

    def _details_of(self, item: Input) -> Details:
        member = item.member
        before = b"" if member is None else member.reader.details[member.number].traits.recipe
        traits = self._traits_of(item.access, item.folders, before)
        if item.mtime_ns is None:
            return Details(traits._replace(mode=None))
        return Details(traits, item.mtime_ns)

    def _new_traits(self, access: Access, folders: tuple[Access, ...], before: bytes) -> Traits:
        """The modes that copies would get beside the pack. `before` made a member of another."""
        recipe = self._recipe
        if before:
            recipe = hashlib.sha256(recipe + before).digest()[: len(recipe)]
        return Traits(recipe, *modes_in(self._destination, access, folders))

    def _earlier(self, task: Task) -> Earlier | None:
        finished = Earlier.find(self._finished, task.output)
        if finished and not self._rules.force:
            return finished
        unfinished = Earlier.find(self._unfinished, task.output)
        return unfinished if unfinished and self._is_same_recipe(unfinished, task) else finished

    def _is_same_recipe(self, earlier: Earlier, task: Task) -> bool:
        found = earlier.details.traits.recipe
        return found == self._details_of(task.input).traits.recipe or found in self._same_recipes

    def _with_packed_source(self, task: Task) -> Task:
        earlier = self._earlier(task) if has_record(task) else None
        takes_any_recipe = self._append and not self._rules.force
        if earlier and (takes_any_recipe or self._is_same_recipe(earlier, task)):
            task.packed_source = earlier.source_hash
        return task

    def _keep(self, writer: PackWriter, number: int) -> None:
        assert self._finished is not None
        try:
            with self._writing():
                writer.copy(self._finished, number)
            self.earlier_bytes += framed_size(writer.heads[-1])
        except DamagedFileError as error:
            name = f"{self._name}/{self._finished.names[number]}"
            raise OutputError(f"{name}: {error}; run `imgcomp repair` on it first") from error

    def _add(self, writer: PackWriter, task: Task, report: Report | None) -> Report | None:
        earlier = self._earlier(task) if self._finished or self._unfinished else None
        is_held = earlier is not None and earlier.reader is self._finished
        if earlier and is_held and not self._rules.force:
            report = self._without_replacing(earlier, task, report)
        details = self._details_of(task.input)
        if earlier and report and report.status is Status.SKIPPED:
            writer.copy(*earlier)
            report, details = earlier.skipped(report), details.with_recipe_of(earlier.details)
        elif earlier and report and report.status is Status.ERROR and is_held:
            writer.copy(*earlier)
            if report.record is not None:  # the copy of a damaged image, as its reason ends
                damage = str(report.reason).rpartition("; ")[0]
                report.reason = f"{damage}; its earlier copy was kept"
            report.record, details = None, earlier.details
        elif report and (report.record is not None or report.status is Status.COPIED):
            report = self._add_result(writer, task.input, report)
        else:
            is_folder = task.input.kind is InputKind.EMPTY_FOLDER
            writer.add(Record(Kind.FOLDER if is_folder else Kind.ABSENT))
        if self._finished and details != self._expected_details(task):
            self._corrections[len(writer.heads) - 1] = details
        if report and (report.status is not Status.ERROR or report.record is not None):
            report.output, report.record = f"{self._name}/{task.output}", None
            if is_link(head := writer.heads[-1]):
                report.is_duplicate, report.container_bytes = True, report.bytes
                report.bytes = framed_size(head)
        return report

    def _without_replacing(self, earlier: Earlier, task: Task, report: Report | None) -> Report:
        if report and report.status in (Status.SKIPPED, Status.ERROR):
            return report
        if report and earlier.holds(task, report):
            report.status = Status.SKIPPED
            return report
        state = "is from another source" if self._append else _OTHER_WORK
        reason = f"its copy in {self._name} {state}; --force replaces it"
        return Report(task.input.path, Status.ERROR, reason)

    def _add_result(self, writer: PackWriter, item: Input, report: Report) -> Report:
        """A large file may be read only now, to be carried or stored."""
        size = report.source_bytes or 0
        try:
            if report.record is None:
                writer.add_stream(head_of(Kind.FILE, size), lambda: _exact_chunks(item, size))
            else:
                writer.add(report.record)
                report.bytes = framed_size(writer.heads[-1])
        except InputError as error:
            self._partial.cut(writer.size)
            writer.add(Record(Kind.ABSENT))
            return failure(item, error)
        return report

    def _publish(self, unused_models: set[str]) -> None:
        whole = self._partial.path
        if unused_models or self._corrections:
            whole = self._rewritten(unused_models)
        self.size = whole.stat().st_size
        self.model_bytes = sum(map(len, self._catalogue.models.values()))
        try:
            self._target.publish(whole, self._finished, force=self._rules.force)
        except OutputError as error:
            if whole != self._partial.path:
                discard_partial(whole)
            kept = f"the work is kept in {self._partial.path}, for --resume"
            raise OutputError(f"{error}; {kept}") from error
        if whole != self._partial.path:
            self._partial.path.unlink()

    def _rewritten(self, unused_models: set[str]) -> Path:
        """The catalogue comes first, so putting it right takes a copy of the whole pack."""
        path, draft = self._target.path, PackReader(self._partial.path)
        details = (self._corrections.get(n) or draft.details[n] for n in range(self._count))
        kept = self._catalogue.without(unused_models)
        entries = zip(draft.names, details, strict=True)
        self._catalogue, _ = Catalogue.of(kept.model_id, entries, kept.models)
        remove_partials(path.parent, [path])
        with closing(draft), partial_output(path, self._mode, self._destination) as file:
            writer = PackWriter(file.write, self._catalogue, self._count)
            for number in range(self._count):
                writer.copy(draft, number)
            writer.finish()
            flush_to_disk(file)
        return Path(file.name)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OutputError(
                f"cannot write {self._name}: {error.strerror or error}; --resume continues it"
            ) from error


def _id_of(recipe: Recipe) -> bytes:
    summary = recipe.summary + repr(recipe.lossless_for).encode()
    # Release 0.1.0's mixture stands for any built-in one, so that earlier work can be resumed.
    return recipe_id(summary, recipe.model.id if recipe.model else FIRST_MIXTURE)


def _exact_chunks(item: Input, size: int) -> Iterator[Buffer]:
    """A fault in reading must not pass for one in writing."""
    try:
        for chunk in item.chunks():
            size -= len(chunk)
            yield chunk
    except (Error, OSError) as error:
        raise InputError(failure(item, error).reason) from error
    if size:
        raise InputError("it changed while it was being read")
