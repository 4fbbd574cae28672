"""Taking a person or some images out of datasets, a store and MLflow, and the per-image data out of old runs."""
