"""The time and peak memory of one call."""

import ctypes
import math
import os
import platform
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_HAS_GLIBC = platform.libc_ver()[0] == "glibc"


@dataclass
class Run:
    result: Any
    seconds: float
    #: Growth of the resident set at its highest, the result included. NaN where unknown.
    peak_bytes: float = math.nan


class SelfTimed(Run):
    """Returned by a contender that times itself, to leave out start-up and file transfer."""


def measure(call: Callable[[], Any], repeats: int = 1, *, cpu_time: bool = False) -> Run:
    """The mean time of `repeats` calls."""
    clock = _cpu_seconds if cpu_time else time.perf_counter
    _wait_for_idle_threads()
    resident = _reset_peak()
    start = clock()
    for _ in range(repeats - 1):
        call()
    result = call()
    seconds = (clock() - start) / repeats
    if isinstance(result, SelfTimed):
        return result
    return Run(result, seconds, _status_bytes("VmHWM") - resident)


def _cpu_seconds() -> float:
    """Of this process, and of its children that have ended."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _wait_for_idle_threads() -> None:
    """BLAS and OpenMP threads spin on after a call, and would slow the next contender."""
    pause = 0.01
    for _ in range(50):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return


def _reset_peak() -> float:
    if _HAS_GLIBC:
        # Memory that an earlier call freed would otherwise be reused without being counted.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    return _status_bytes("VmRSS")


def _status_bytes(name: str) -> float:
    if not _HAS_GLIBC:
        return math.nan
    (kilobytes,) = re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes)
