"""One pipeline, run by DVC and shown by Dagster."""

import eanbs  # noqa: F401  Switches telemetry off before either is imported.
