"""The steps of `raypad crossval`: cutting images into folds, testing on one, and summing the folds up."""
