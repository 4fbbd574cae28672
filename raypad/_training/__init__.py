"""Training: choose the images (`selection`), crop them once (`cropping`), then run the epochs (`loop`).

`stage` ties those steps together. Only `executors/` knows where they run.
"""
