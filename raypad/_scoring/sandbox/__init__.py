"""Child processes, their confinement and their environments."""
