"""The steps of a run over models by datasets, which `evaluate`, `sweep` and `rescore` share."""
