# From the repository's root: docker build -f infra/Dockerfile -t raypad .
# torch brings its own CUDA libraries, so one image serves CPU and GPU nodes.
FROM python:3.11-slim-bookworm

# bubblewrap confines submissions, torch.compile needs g++, and KubeRay's probes use wget.
RUN apt-get update && apt-get install -y --no-install-recommends bubblewrap g++ wget && rm -rf /var/lib/apt/lists/*
# It builds the environments of submissions that come with a conda file.
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/micromamba

COPY pyproject.toml constraints.txt README.md /src/
COPY raypad /src/raypad
# The extra `gpu` is nvImageCodec. onnxruntime-gpu runs ONNX models on GPUs and on CPUs.
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[gpu]' onnxruntime-gpu psycopg2-binary \
    && rm -rf /src

# nvJPEG's hardware decoder needs `video`. GKE mounts the driver under /usr/local/nvidia.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video \
    PATH=${PATH}:/usr/local/nvidia/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64

RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
# Without this file, a Ray head asks the cloud's metadata addresses about its host.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1/ MLFLOW_DISABLE_TELEMETRY=true
