import pytest

from imgcomp import threads
from imgcomp.cgroups import cpu_quota, memory_limit

V2 = "30 20 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"
V1 = (
    "31 20 0:27 {0} /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
    "32 20 0:28 {0} /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
)


def version_1(folder, quota, limit):
    return {
        f"cpu,cpuacct/{folder}/cpu.cfs_quota_us": quota,
        f"cpu,cpuacct/{folder}/cpu.cfs_period_us": 100000,
        f"memory/{folder}/memory.limit_in_bytes": limit,
    }


SYSTEMS = {
    "docker, version 2": ("0::/", V2, {"cpu.max": "150000 100000", "memory.max": 900}, 2, 900),
    "no limits": ("0::/", V2, {"cpu.max": "max 100000", "memory.max": "max"}, None, None),
    "nested, version 2": (
        "0::/pod/job",
        V2,
        {"pod/cpu.max": "5000 10000", "pod/job/cpu.max": "max 10000", "other/memory.max": 1}
        | {"pod/memory.max": 900, "pod/job/memory.max": 2000, "pod/job/memory.high": 800},
        1,
        800,
    ),
    "docker, version 1": (
        "4:cpu,cpuacct:/docker/a\n3:memory:/docker/a",
        V1.format("/docker/a"),
        version_1(".", 300000, 900),
        3,
        900,
    ),
    "nested, both versions": (
        "4:cpu,cpuacct:/slurm/job\n3:memory:/slurm/job\n0::/",
        V2 + V1.format("/"),
        version_1("slurm", 400000, 900) | version_1("slurm/job", -1, 2**63 - 4096),
        4,
        900,
    ),
    "nonsense": ("what", "else", {}, None, None),
}


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_tightest_limit_above_the_process_counts(tmp_path, system):
    groups, mounts, files, cores, memory = SYSTEMS[system]
    files = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    for name, value in (
        files | {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}".strip() + "\n")
    assert (cpu_quota(tmp_path), memory_limit(tmp_path)) == (cores, memory)


def test_a_system_without_control_groups_has_no_limits(tmp_path):
    assert (cpu_quota(tmp_path), memory_limit(tmp_path)) == (None, None)


def test_the_quota_caps_the_default_but_not_a_given_count(monkeypatch):
    monkeypatch.setattr(threads, "cpu_quota", lambda: 1)
    assert (threads.thread_count(None), threads.thread_count(6)) == (1, 6)
