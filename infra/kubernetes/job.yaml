# One sweep on the cluster of cluster.yaml.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raypad-sweep
spec:
  clusterSelector: {ray.io/cluster: raypad}
  # While no worker is up, nothing tells raypad that the cluster can add GPUs.
  entrypoint: python -m raypad.sweep --config /configs/sweep.yaml --device cuda
