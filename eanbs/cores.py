"""How many threads to use."""

import os

import loky

CORES = loky.cpu_count()
"""The cores that this process may use, within its affinity and its container's CPU quota."""


def limit_native_threads() -> None:
    """Size the pools of OpenMP, OpenBLAS and Arrow, and make idle threads sleep. Each reads this as it is imported."""
    os.environ.setdefault("OMP_NUM_THREADS", str(CORES))
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # The least: it spins for 2⁴ cycles.
