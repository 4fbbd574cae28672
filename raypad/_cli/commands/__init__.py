"""One file for each command, with a function `build` that gives it. Only the chosen one is imported."""
