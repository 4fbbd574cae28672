"""Gates: the limits that a run is held to. A run that fails one still writes its results, and exits with 3.

`builtin` has those of every run: failed images, drift, and models or datasets that could not be used.
`rules` has the limits on rates that a user writes for `rescore`, and `judging` holds results to them.
"""
