name: starter
channels:
  - conda-forge
dependencies:
  - python=3.8
  - numpy
  - pillow
