"""The kinds that a `model.yaml` can name, a file for each."""
