# Ray, an S3 server and MLflow on one machine, reachable from that machine only.
#
#   export RAY_AUTH_TOKEN=$(openssl rand -hex 32) S3_PASSWORD=$(openssl rand -hex 16) DB_PASSWORD=$(openssl rand -hex 16)
#   docker compose -f infra/compose.yaml up
name: raypad

x-variables: &variables
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?}
  AWS_ENDPOINT_URL: http://s3:9000
  AWS_ACCESS_KEY_ID: raypad
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?}
  AWS_EC2_METADATA_DISABLED: "true"
  MLFLOW_TRACKING_URI: http://mlflow:5000

x-raypad: &raypad
  build: {context: .., dockerfile: infra/Dockerfile}
  environment: *variables

services:
  head:
    <<: *raypad
    command: [ray, start, --head, --block, --num-cpus=0, --dashboard-host=0.0.0.0]
    ports: ["127.0.0.1:8265:8265"]
    shm_size: 2gb

  worker:
    <<: *raypad
    command: [ray, start, --block, "--address=head:6379"]
    depends_on: [head]
    restart: on-failure
    shm_size: 4gb
    # For GPUs, add: gpus: all

  s3:
    build:
      dockerfile_inline: |
        FROM mambaorg/micromamba:2
        RUN micromamba install -y -n base -c conda-forge minio-server
    user: root
    command: [sh, -c, "mkdir -p /data/pad /data/mlflow && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: raypad
      MINIO_ROOT_PASSWORD: ${S3_PASSWORD:?}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["objects:/data"]

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${DB_PASSWORD:?}
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, mlflow], interval: 2s, retries: 30}
    volumes: ["database:/var/lib/postgresql/data"]

  mlflow:
    <<: *raypad
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
      - --backend-store-uri=postgresql+psycopg2://mlflow@database/mlflow
      - --artifacts-destination=s3://mlflow
    environment:
      <<: *variables
      PGPASSWORD: ${DB_PASSWORD:?}
    depends_on:
      database: {condition: service_healthy}
      s3: {condition: service_started}
    ports: ["127.0.0.1:5000:5000"]

volumes:
  objects:
  database:
