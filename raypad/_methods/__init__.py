"""Kept for the one import that users' methods may have. raypad's own are in `_models/methods`."""
