# A re-implementation of the team Anonymous (docs/methods.md): raypad train --config configs/anonymous.yaml
architecture: mobilenetv3_large_100
size: 384
dataset:
  private: s3://pad/datasets/private
take:
  private: [bona_fide, print, screen]
out: s3://pad/models/anonymous
