"""The mathematics: NumPy and SciPy, no I/O."""
