# A re-implementation of the team Secure-ID (docs/methods.md): raypad train --config configs/secure-id.yaml
method: secure_id
size: 224
dataset:
  private: s3://pad/datasets/private
take:
  private: [bona_fide, print, screen]
out: s3://pad/models/secure-id
