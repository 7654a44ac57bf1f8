import math
import os

import pytest
from malocate import _cores
from malocate._runtime import thread_count


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    monkeypatch.setattr(_cores, "_own_quota", lambda: math.inf)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(
    ("value", "threads"),
    [("1", 1), (" 3 ", 3), ("4,2", 4), ("64", 8), ("", 8), ("0", 8), ("-2", 8), ("many", 8)],
)
def test_omp_num_threads_limits_the_default_alone(eight_cores, monkeypatch, value, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert thread_count(None) == threads
    assert thread_count(5) == 5


@pytest.mark.parametrize(("quota", "threads"), [(0.2, 1), (2, 2), (2.5, 3), (100, 8)])
def test_a_quota_limits_the_default(eight_cores, monkeypatch, quota, threads):
    monkeypatch.setattr(_cores, "_own_quota", lambda: quota)
    assert thread_count(None) == threads


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({}, math.inf),
        ({"groups": "0::/", "cpu.max": "max 100000"}, math.inf),
        ({"groups": "0::/", "cpu.max": "150000 100000"}, 1.5),
        ({"groups": "0::/pod/job", "pod/cpu.max": "200 100", "pod/job/cpu.max": "400 100"}, 2),
        ({"groups": "0::/pod/job", "other/cpu.max": "200 100"}, math.inf),
        (
            {
                "groups": "5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n0::/",
                "cpu/cpu.cfs_quota_us": "300000",
                "cpu/cpu.cfs_period_us": "100000",
            },
            3,
        ),
        (
            {"groups": "4:cpu:/", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"},
            math.inf,
        ),
    ],
)
def test_quotas_are_read_from_both_versions_of_control_groups(tmp_path, files, quota):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert _cores.cpu_quota(tmp_path / "groups", tmp_path) == quota
