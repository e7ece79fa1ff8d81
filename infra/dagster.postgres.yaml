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
concurrency:
  runs:
    max_concurrent_runs: 2
