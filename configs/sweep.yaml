# Checkpoints by datasets: raypad sweep --config configs/sweep.yaml
model: s3://pad/models/*
dataset:
  dev: s3://pad/datasets/dev
  test: s3://pad/datasets/test
  # A list is a union. Public sets of attacks need bona fide images from elsewhere.
  recaptures: [s3://pad/datasets/bona-fide, s3://pad/datasets/midv500]
# Thresholds are chosen on this dataset, and carried to the others unchanged.
dev: dev
out: s3://pad/store
