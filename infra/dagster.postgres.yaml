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
# A run that a crash or a restart cut off is failed after 12 hours at most, and tried again. A refusal is not.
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
