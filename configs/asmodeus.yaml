# A re-implementation of the team Asmodeus (docs/methods.md): raypad train --config configs/asmodeus.yaml
method: asmodeus
size: 256
# It starts from random weights.
epochs: 30
learning_rate: 3e-3
dataset:
  private: s3://pad/datasets/private
out: s3://pad/models/asmodeus
