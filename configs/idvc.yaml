# A re-implementation of the team IDVC (docs/methods.md): raypad train --config configs/idvc.yaml
method: idvc
size: 224
# The card detector is trained first, on the rows that have a quad.
finder: learn
dataset:
  private: s3://pad/datasets/private
out: s3://pad/models/idvc
