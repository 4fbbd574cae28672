# Baseline 3 of PAD-IDCard 2024: bona fide images come from your private set, and attacks from it and from public ones.
#
#   raypad train --config configs/baseline3.yaml --architecture mobilevitv2_100 --out models/baseline3
#
# The other two architectures are tf_efficientnetv2_s and mobilenetv3_large_100. Change the locations here, or give
# them all again as --dataset NAME=LOCATION.
architecture: mobilevitv2_100
size: 384
dataset:
  private: s3://pad/datasets/private
  midv500: s3://pad/datasets/midv500
  midv_holo: s3://pad/datasets/midv-holo
take:
  # The competition counts PVC cards as prints.
  private: ["*", "pvc:print"]
  # The competition did not publish how it mapped the public sets. This mapping is raypad's.
  # MIDV-500's cards are printed specimens.
  midv500: ["*:print"]
  # MIDV-Holo's copies are prints, and its replaced photos composites. Its originals are not used.
  midv_holo:
    - copy_without_holo:print
    - pseudo_holo_copy:print
    - photo_holo_copy:print
    - photo_replacement:composite
out: s3://pad/models/baseline3
