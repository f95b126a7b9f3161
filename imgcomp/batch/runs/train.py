"""A run of `train`."""

from collections.abc import Callable, Iterator

from imgcomp.api.training import learn, sample_inputs
from imgcomp.api.training_examples import Example, ExampleReader
from imgcomp.batch.outputs.writer import writer_sparing
from imgcomp.batch.report import Report
from imgcomp.batch.workers.job import failure, report_of_non_file
from imgcomp.formats.model import Model
from imgcomp.inputs.walk import Selection
from imgcomp.options import TrainOptions


class TrainRun:
    """Making one only finds the files: `train` reads those in `sample`, and writes the model."""

    def __init__(self, selection: Selection, options: TrainOptions, max_pixels: int) -> None:
        self._options, self._max_pixels = options, max_pixels
        self.found, self.sample = sample_inputs(selection, options)
        self.images = self.source_bytes = 0

    def train(
        self,
        output: str,
        threads: int,
        force: bool,
        on_file: Callable[[Report | None], None],
        progress: Callable[[float], None],
    ) -> Model:
        """`on_file` gets a report of each bad file, which is left out, and None for the others."""
        # First, so that a bad output costs no training time.
        with writer_sparing(self.found, [], force).open(output) as file:
            model = learn(self._examples(threads, on_file), self._options, threads, progress)
            file.write(model.to_bytes())
        return model

    def _examples(
        self, threads: int, on_file: Callable[[Report | None], None]
    ) -> Iterator[Example]:
        reader = ExampleReader(self._options, self._max_pixels, threads)
        for item, examples in reader.of_files(self.sample):
            if not item.is_file:
                on_file(report_of_non_file(item))
                continue
            try:
                yield from examples
            except Exception as error:
                on_file(failure(item, error))
            else:
                self.images, self.source_bytes = self.images + 1, self.source_bytes + item.size
                on_file(None)
