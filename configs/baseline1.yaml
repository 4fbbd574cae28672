# Baseline 1 of PAD-IDCard 2024: bona fide images and attacks both come from your private set.
#
#   raypad train --config configs/baseline1.yaml --architecture mobilevitv2_100 --out models/baseline1
#
# The other two architectures are tf_efficientnetv2_s and mobilenetv3_large_100. Change the locations here, or give
# them all again as --dataset NAME=LOCATION.
architecture: mobilevitv2_100
size: 384
dataset:
  private: s3://pad/datasets/private
take:
  # The competition counts PVC cards as prints.
  private: ["*", "pvc:print"]
out: s3://pad/models/baseline1
