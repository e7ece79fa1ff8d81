# Dagster and the scorer for one workspace. docs/operating.md lists the variables.
name: eanbs

x-gpu: &gpu
  resources:
    reservations:
      devices:
        - {driver: nvidia, count: 1, capabilities: [gpu]}

x-dagster: &dagster
  build: {context: .., dockerfile: infra/Dockerfile, target: pipeline, args: {MEDIA: "${EANBS_MEDIA:-}"}}
  init: true
  restart: unless-stopped
  depends_on:
    postgres: {condition: service_healthy}
  environment:
    EANBS_WORKSPACE: /data/${EANBS_WORKSPACE_NAME:-work}
    EANBS_DEVICE: ${EANBS_DEVICE:-auto}
    EANBS_CACHE_GB: ${EANBS_CACHE_GB:-}
    POSTGRES_HOST: postgres
    POSTGRES_PORT: "5432"
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set a password for Dagster's database}
  volumes:
    - ${EANBS_DATA:?Name the folder that holds the workspace and its sources}:/data
    - cache:/home/eanbs/.cache
    - logs:/opt/dagster/storage
    # The webserver ends a run through a socket that the daemon keeps here.
    - sockets:/tmp

services:
  postgres:
    image: postgres:17
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: dagster
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set a password for Dagster's database}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, dagster]
      interval: 5s

  webserver:
    <<: *dagster
    command: [dagster-webserver, -m, eanbs_orchestration.definitions, --host, 0.0.0.0, --port, "3000"]
    ports:
      - 127.0.0.1:3000:3000

  # It evaluates the sensors and runs every job.
  daemon:
    <<: *dagster
    command: [dagster-daemon, run, -m, eanbs_orchestration.definitions]
    deploy: *gpu

  scorer:
    build: {context: .., dockerfile: infra/Dockerfile, target: scorer, args: {MEDIA: "${EANBS_MEDIA:-}"}}
    init: true
    # Until the first release exists, it stops and is started again.
    restart: unless-stopped
    stop_grace_period: 60s
    read_only: true
    tmpfs: [/tmp]
    environment:
      EANBS_TOKEN: ${EANBS_TOKEN:?Set a token for the scorer}
      EANBS_DEVICE: ${EANBS_DEVICE:-auto}
    volumes:
      - type: bind
        source: ${EANBS_DATA}/${EANBS_WORKSPACE_NAME:-work}/releases
        target: /releases
        read_only: true
    ports:
      - 127.0.0.1:8000:8000
    deploy: *gpu

volumes:
  cache:
  logs:
  sockets:
  postgres:
