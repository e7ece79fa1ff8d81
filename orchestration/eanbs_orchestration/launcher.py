"""Dagster's usual run launcher, which also notices that a run's process is gone, as it is after a reboot."""

from contextlib import suppress

import dagster as dg
import psutil

# Dagster exports no launcher that checks a local process, and neither the types of that check's answer.
from dagster._core.launcher.base import CheckRunHealthResult, WorkerStatus


class WatchfulLauncher(dg.DefaultRunLauncher):
    @property
    def supports_check_run_worker_health(self) -> bool:
        return True

    def check_run_worker_health(self, run: dg.DagsterRun) -> CheckRunHealthResult:
        start = self._instance.all_logs(run.run_id, dg.DagsterEventType.RUN_START)[-1]
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(start.get_dagster_event().pid)
            # A process that began after the run did has only been given the same id.
            if process.create_time() <= start.timestamp + 1 and process.status() != psutil.STATUS_ZOMBIE:
                return CheckRunHealthResult(WorkerStatus.RUNNING)
        return CheckRunHealthResult(WorkerStatus.NOT_FOUND, "The run's process is gone.")
