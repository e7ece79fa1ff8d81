import os
import subprocess
import sys

PROGRAM = """
import contextlib, sys
from eanbs.cli import main
sys.argv = ["eanbs", "--version"]
with contextlib.suppress(SystemExit):
    main()
import numpy, pyarrow, threadpoolctl
from eanbs.cores import CORES
print(CORES, pyarrow.cpu_count(), max(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))
"""


def test_a_command_keeps_every_pool_of_threads_within_the_cores_that_it_may_use():
    """loky takes the least of this variable, the affinity and the container's quota, which a test cannot set."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    environment["LOKY_MAX_CPU_COUNT"] = "1"
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True)
    assert output.splitlines()[-1] == "1 1 1"
