import time
from concurrent.futures import ThreadPoolExecutor

from imgcomp.batch.workers.resources import Resources


def test_threads_follow_the_share_of_the_batch_or_of_the_memory():
    resources = Resources(8)
    for share, page_bytes, expected in [(1, 100, 8), (0.5, 100, 4), (0, 100, 1), (0, 10**10, 8)]:
        with resources.reserve(share, page_bytes) as threads:
            assert threads == expected


def test_large_jobs_wait_for_each_other():
    resources, running = Resources(4), []

    def job(index):
        with resources.reserve(0, 300_000_000):
            running.append(index)
            time.sleep(0.01)
            alongside = len(running)
            running.remove(index)
        return alongside

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(6))) == [1] * 6


def test_a_memory_limit_shrinks_the_budget_and_the_number_of_processes(monkeypatch):
    def under(limit):
        monkeypatch.setattr("imgcomp.batch.workers.resources.memory_limit", lambda: limit)
        resources = Resources(64)
        return resources.memory.size >> 20, resources.most_processes

    assert under(None) == under(2**63) == (16384, 64)
    assert under(2 << 30) == (864, 2)
    assert under(100 << 20) == (0, 0)
    with Resources(64).reserve(0, 10**9) as threads:
        assert threads == 64
