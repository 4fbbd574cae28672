# From the repository's root: docker build -f infra/Dockerfile -t raypad .
# torch brings its own CUDA libraries, so one image serves CPU and GPU nodes.
FROM python:3.11-slim-bookworm

# KubeRay's probes use wget.
RUN apt-get update && apt-get install -y --no-install-recommends bubblewrap wget && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /src/
COPY raypad /src/raypad
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[onnx]' psycopg2-binary && rm -rf /src

RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
# Without this file, a Ray head asks the cloud's metadata addresses about its host.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1/ MLFLOW_DISABLE_TELEMETRY=true
