"""The steps of a run of models on datasets, in order: `planning`, `execution`, `reducing` and `publishing`."""
