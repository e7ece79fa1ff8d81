# Settings for a Dagster instance that you run yourself: copy this file into DAGSTER_HOME.
telemetry:
  enabled: false
nux:
  enabled: false
