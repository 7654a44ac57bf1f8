"""How many cores this process is meant to use."""

import math
import os
from functools import cache
from pathlib import Path, PurePosixPath


def usable_cores() -> int:
    """The least of the processors allowed, `OMP_NUM_THREADS` and the container's CPU quota."""
    cores = min(os.process_cpu_count() or 1, _own_quota())
    # OpenMP takes a count for each level of nesting, and ignores a value that is not one.
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        cores = min(cores, int(requested))
    return math.ceil(cores)


@cache
def _own_quota() -> float:
    return cpu_quota(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))


def cpu_quota(memberships: Path, mount: Path) -> float:
    """The cores' worth of time that Linux's control groups allow, or infinity.

    Every ancestor of a group limits it too, and a container sees its own group at the root.
    """
    quota = math.inf
    for line in _read(memberships).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            root, files = mount, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, files = mount / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = PurePosixPath(name.lstrip("/"))
        for folder in (group, *group.parents):
            match " ".join(_read(root / folder / file) for file in files).split():
                case [time, period] if time.isdecimal():  # no limit is written "max" or -1
                    quota = min(quota, int(time) / int(period))
    return quota


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
