"""Dagster's default run launcher, with a health check that detects a dead run process, as after a reboot."""

from contextlib import suppress

import dagster as dg
import psutil

# Dagster exports neither a launcher that checks a local process, nor the result types of that check.
from dagster._core.launcher.base import CheckRunHealthResult, WorkerStatus


class WatchfulLauncher(dg.DefaultRunLauncher):
    @property
    def supports_check_run_worker_health(self) -> bool:
        return True

    def check_run_worker_health(self, run: dg.DagsterRun) -> CheckRunHealthResult:
        start = self._instance.all_logs(run.run_id, dg.DagsterEventType.RUN_START)[-1]
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(start.get_dagster_event().pid)
            # Guard against PID reuse: a process created after the run started is not the run's.
            if process.create_time() <= start.timestamp + 1 and process.status() != psutil.STATUS_ZOMBIE:
                return CheckRunHealthResult(WorkerStatus.RUNNING)
        return CheckRunHealthResult(WorkerStatus.NOT_FOUND, "The run's process is gone.")
