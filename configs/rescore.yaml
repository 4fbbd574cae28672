# Watching a deployed model: raypad rescore --config configs/rescore.yaml
model: deployed=s3://pad/models/baseline3
dataset:
  field: [s3://pad/datasets/test, s3://pad/datasets/new-attacks]
out: s3://pad/store
max_new_images: 200000

gates:
  - {rate: av_rank, max: 20%}
  # Each species on its own, at the threshold that is deployed, so that easy attacks cannot hide hard ones.
  - {rate: apcer, at: 0.5, species: "*", max: 5%}

  # These need a run to compare with. Name the one that you accepted below, and take the comments away.
  # - {rate: eer, worse_by: 1%}
  # - {rate: apcer, at: pinned_bpcer100, slice: country=*, worse_by: 2%}
  # - {rate: apcer, at: pinned_bpcer100, images: new, max: 5%}
# pinned: 20260105-090000-000-0a1b
