"""Dask workers that die. Every cluster here is on the loopback interface."""

import pytest
from distributed import LocalCluster

from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Task
from imgcomp.batch.workers import cluster as cluster_module
from imgcomp.batch.workers.runner import run_tasks
from imgcomp.errors import DeviceError
from imgcomp.inputs.item import Input

JOB = """
import os, time
from imgcomp.batch.report import Report
def job(task, log, reserve):
    time.sleep(0.02)
    if "killer" in task.input.path:
        with open(log, "a") as file:
            file.write("x")
        os._exit(1)
    return Report(task.input.path)
"""


def large_report(task, size, reserve):
    return Report(task.input.path, details={"data": bytes(size)})


def local_cluster(**options):
    return LocalCluster(
        host="127.0.0.1", dashboard_address=None, silence_logs=100, n_workers=1, **options
    )


def test_a_file_that_kills_workers_fails_alone(tmp_path, monkeypatch):
    (tmp_path / "deadly.py").write_text(JOB)
    monkeypatch.syspath_prepend(tmp_path)
    from deadly import job

    names = [f"{index}.png" for index in range(600)]
    names[20] = "killer.png"
    tasks = [Task(Input(name, name, size=10)) for name in names]
    with local_cluster(threads_per_worker=8) as cluster:
        reports = list(run_tasks(job, tasks, tmp_path / "deaths", 1, cluster.scheduler_address))
    assert [report.input for report in reports] == names
    assert [report.input for report in reports if report.status is Status.ERROR] == ["killer.png"]
    assert (tmp_path / "deaths").read_text() == "xxx"


def test_losing_every_worker_ends_with_an_error(monkeypatch, caplog):
    monkeypatch.setattr(cluster_module, "_SECONDS_FOR_NEW_WORKER", 0.3)
    monkeypatch.setattr(cluster_module, "_POLL_SECONDS", 0.1)
    caplog.set_level("INFO", "imgcomp")
    with (
        local_cluster(processes=False, protocol="tcp://") as cluster,
        cluster_module.Cluster(cluster.scheduler_address, print, None) as workers,
    ):
        cluster.sync(cluster.workers[0].close)
        with pytest.raises(DeviceError, match="no worker for"):
            workers.run([Task(Input("a.png", "a.png"))])
    assert "waiting up to" in caplog.text


def test_a_result_may_take_longer_to_arrive_than_a_poll(monkeypatch):
    monkeypatch.setattr(cluster_module, "_POLL_SECONDS", 1e-4)
    with (
        local_cluster(processes=False, protocol="tcp://") as cluster,
        cluster_module.Cluster(cluster.scheduler_address, large_report, 10**7) as workers,
    ):
        (report,) = workers.run([Task(Input("a.png", "a.png"))])
    assert len(report.details["data"]) == 10**7
