# For a cluster whose image has raypad's dependencies, as infra/Dockerfile makes it.
# This file and a job's arguments show in Ray's dashboard, so credentials belong in the nodes' environment.
# The job carries the package and configs/, and nothing else of the checkout.
py_modules: [raypad]
working_dir: configs
env_vars:
  MLFLOW_DISABLE_TELEMETRY: "true"
