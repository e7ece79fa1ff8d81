"""How many threads to use.

joblib can count cores too, but imports NumPy, which would size its thread pool before we could limit it.
"""

import math
import os
from contextlib import suppress
from pathlib import Path

_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])
"""The files with the CPU quota and its period, in cgroup v2 and v1."""


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Count the cores that this process may use, within its affinity and its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in _QUOTA_FILES:
        with suppress(OSError):
            quota, period = " ".join((cgroup / name).read_text() for name in files).split()
            if quota.isdigit():  # Without a limit it is "max" or -1.
                return min(cores, math.ceil(int(quota) / int(period)))
    return cores


CORES = usable_cores()


def limit_native_threads() -> None:
    """Size the OpenMP, OpenBLAS and Arrow thread pools, and make idle threads sleep. Call before importing them."""
    if (os.cpu_count() or 1) > CORES:
        os.environ.setdefault("OMP_NUM_THREADS", str(CORES))
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # The minimum: spin for 2⁴ cycles.
