from contextlib import nullcontext

from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Task
from imgcomp.batch.workers.job import HandBack, run_batch
from imgcomp.errors import ImageError
from imgcomp.inputs.item import Input


def pausing_job(task, steps, reserve):
    name = task.input.path
    with reserve(len(name)):
        steps.append(f"read {name}")
    if name != "c":
        yield
    if name == "b":
        raise ImageError("it is bad")
    steps.append(f"write {name}")
    return Report(name)


def reserve_little(size):
    if size > 1:
        raise HandBack
    return nullcontext(1)


def run(*names):
    tasks, steps = [Task(Input(name, name)) for name in names], []
    reports = run_batch(pausing_job, tasks, steps, lambda task: reserve_little)
    return [(report.input, report.status) for report in reports], steps


def test_a_batch_takes_each_step_together_and_a_late_failure_costs_one_file():
    results, steps = run("a", "b", "c", "d")
    assert steps == ["read a", "read b", "read c", "write c", "read d", "write a", "write d"]
    assert results == [("a", Status.OK), ("b", Status.ERROR), ("c", Status.OK), ("d", Status.OK)]


def test_jobs_that_have_paused_finish_when_a_later_one_is_handed_back():
    assert run("a", "large", "d") == ([("a", Status.OK)], ["read a", "write a"])
