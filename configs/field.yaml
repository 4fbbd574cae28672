# The field of PAD-IDCard 2024 on your own data: raypad sweep --config configs/field.yaml
#
# Train the models first, each with the config of its name.
model:
  - s3://pad/models/anonymous
  - s3://pad/models/idvc
  - s3://pad/models/frife
  - s3://pad/models/secure-id
  - s3://pad/models/asmodeus
  - s3://pad/models/baseline1
  - s3://pad/models/baseline2
  - s3://pad/models/baseline3
# As in the competition, these are listed without a rank.
baseline: [baseline1, baseline2, baseline3]
dataset: s3://pad/datasets/test
report:
  title: PAD-IDCard 2024, re-staged
  deviations: The methods are re-implementations from short descriptions, and not the detectors that were submitted.
out: s3://pad/store
