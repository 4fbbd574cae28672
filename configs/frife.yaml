# A re-implementation of the team FRIFE (docs/methods.md): raypad train --config configs/frife.yaml
method: frife
size: 299
dataset:
  private: s3://pad/datasets/private
out: s3://pad/models/frife
