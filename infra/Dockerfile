# Two images, built from the repository's root:
#   docker build -f infra/Dockerfile --target scorer .
#   docker build -f infra/Dockerfile --target pipeline .
# Add --build-arg MEDIA=1 for video and HEIC, whose wheels hold codecs under the GPL.
# CUDA's libraries come as wheels at the locked versions, so the host needs only NVIDIA's driver and container toolkit.

FROM python:3.11-slim AS source
RUN pip install --no-cache-dir "uv==0.14.0"
ENV UV_PROJECT_ENVIRONMENT=/opt/eanbs UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
COPY eanbs eanbs
COPY export export
COPY orchestration orchestration

FROM source AS scorer-packages
ARG MEDIA=
RUN uv sync --frozen --no-dev --no-editable --extra cuda ${MEDIA:+--extra media}

FROM source AS pipeline-packages
ARG MEDIA=
RUN uv sync --frozen --no-dev --no-editable --extra cuda --extra pipeline --extra postgres --extra s3 \
    ${MEDIA:+--extra media}

FROM python:3.11-slim AS base
RUN useradd --uid 1000 --create-home eanbs
ENV PATH=/opt/eanbs/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM base AS scorer
COPY --from=scorer-packages /opt/eanbs /opt/eanbs
USER 1000
EXPOSE 8000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request as http; http.urlopen('http://127.0.0.1:8000/health')"]
CMD ["eanbs", "serve", "--model", "/releases/current", "--host", "0.0.0.0", "--device", "cuda"]

FROM base AS pipeline
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o eanbs -g eanbs /opt/dagster /opt/dagster/storage /home/eanbs/.cache
COPY --from=pipeline-packages /opt/eanbs /opt/eanbs
COPY infra/dagster.postgres.yaml /opt/dagster/dagster.yaml
ENV DAGSTER_HOME=/opt/dagster DAGSTER_DISABLE_TELEMETRY=1
USER 1000
WORKDIR /home/eanbs
CMD ["eanbs", "--help"]
