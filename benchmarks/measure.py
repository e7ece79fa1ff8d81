"""Time a command."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent


@dataclass
class Measured:
    seconds: float
    gigabytes: float
    """The peak resident memory of the largest process."""
    error: str


# A child's peak starts at its parent's size, so a small process in between does the starting.
_LAUNCHER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


def measure(*command, may_fail=False):
    start = time.perf_counter()
    result = subprocess.run([sys.executable, "-c", _LAUNCHER, *map(str, command)], capture_output=True, text=True)
    if result.returncode and not may_fail:
        sys.exit(result.stderr[-3000:])
    gigabytes = int(result.stdout) * (1 if sys.platform == "darwin" else 1024) / 1e9
    return Measured(time.perf_counter() - start, gigabytes, result.stderr.splitlines()[-1] if result.returncode else "")
