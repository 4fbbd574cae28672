"""Trainings that the first release began. They go on under its rules, since their checkpoints are named by those."""

from raypad._runtime import files

# That release left checkpoints to Ray Train, which names its latest one in this file.
RAY_TRAIN_INDEX = "checkpoint_manager_snapshot.json"


def holds_format1(checkpoints: str) -> bool:
    return any(name.endswith(RAY_TRAIN_INDEX) for name in files.list_files(checkpoints))
