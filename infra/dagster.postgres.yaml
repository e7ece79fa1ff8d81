# The settings of the Dagster instance in compose.yaml.
telemetry:
  enabled: false
nux:
  enabled: false
storage:
  postgres:
    postgres_db:
      hostname: {env: POSTGRES_HOST}
      port: {env: POSTGRES_PORT}
      username: dagster
      password: {env: POSTGRES_PASSWORD}
      db_name: dagster
# A run that a crash or a restart cut off is failed and tried again, as is one that takes 12 hours. A refusal is not.
run_launcher:
  module: eanbs_orchestration.launcher
  class: WatchfulLauncher
run_monitoring:
  enabled: true
  max_runtime_seconds: 43200
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false
concurrency:
  runs:
    max_concurrent_runs: 4
