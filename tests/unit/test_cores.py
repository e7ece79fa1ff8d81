import os
import subprocess
import sys

import pytest

from eanbs.cores import usable_cores

ON_ONE_CORE = """
import contextlib, sys
from eanbs import cores
from eanbs.cli import main
cores.CORES, sys.argv = 1, ["eanbs", "--version"]
with contextlib.suppress(SystemExit):
    main()
import numpy, pyarrow, threadpoolctl
print(pyarrow.cpu_count(), max(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))
"""


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000"}, 16),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "9900000 100000"}, 16),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_the_cores_follow_a_containers_quota(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(16), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(f"{content}\n")
    assert usable_cores(tmp_path) == cores


def test_a_command_sizes_the_native_pools_before_any_is_made():
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    assert subprocess.check_output([sys.executable, "-c", ON_ONE_CORE], env=environment, text=True).endswith("\n1 1\n")
