"""Recipes, augmentation and the Ray Train loop."""
