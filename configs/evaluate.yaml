# A competition: raypad evaluate --config configs/evaluate.yaml
# Every flag is a key here, and flags win.
dataset: test=s3://pad/datasets/test
submission: s3://pad/submissions/*
model: s3://pad/models/baseline1
baseline: baseline1
out: s3://pad/store

# Each group gets a leaderboard of its own.
group:
  ICAO-compliant: [CHL, PAN]
  not ICAO-compliant: [GUA, MEX]
  seen in training: [CHL]
  not seen in training: [GUA, MEX, PAN]

# What a complete report states. What is left out shows as not stated.
report:
  title: ID card presentation attack detection
  evaluation_type: Technology
  design: Each team sent one model, which was run once on a test set that no team has seen.
