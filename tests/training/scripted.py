"""A small detector that a test can stop after a chosen epoch, and images that it learns in a few steps."""

import json
from dataclasses import dataclass
from pathlib import Path

from raypad._runtime import files
from tests.support.data import grey, grey_rows

SMALL = ("--weights", "random", "--size", 32, "--batch-size", 8, "--no-align", "--learning-rate", 0.01)

_SOURCE = """
import os
import signal
import time
from pathlib import Path

import torch

from raypad.method import Classifier


class Scripted(Classifier):
    architecture = "test_resnet"

    def __init__(self, setting):
        super().__init__(setting)
        self.register_buffer("epochs_done", torch.tensor(0))

    def fit(self, outputs, targets):
        self.epochs_done += 1

    def loss(self, outputs, targets):
        orders = Path(FOLDER, f"after-epoch-{int(self.epochs_done)}")
        if (orders / "interrupt").exists():
            (orders / "interrupt").unlink()
            raise KeyboardInterrupt
        if (orders / "kill-second-worker").exists() and os.environ["RANK"] == "1":
            (orders / "kill-second-worker").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        while (orders / "wait").exists():
            time.sleep(0.05)
        return super().loss(outputs, targets)
"""


@dataclass(frozen=True)
class ScriptedMethod:
    """Orders lie in files beside the method's own, which stays the same, as the checkpoint's name requires."""

    folder: Path

    def flags(self):
        file = self.folder / "scripted.py"
        file.write_text(_SOURCE.replace("FOLDER", repr(str(self.folder))))
        return ("--method", file, *SMALL)

    def order(self, action, *, after_epoch):
        """Gives the order's file. It is gone once the order has been carried out, and deleting it ends a wait."""
        file = self.folder / f"after-epoch-{after_epoch}" / action
        file.parent.mkdir(exist_ok=True)
        file.touch()
        return file


def separable(count, seed=0):
    """Dark bona fide and bright attacks, sorted so that a shard has hardly more than one label."""
    rows = []
    for index, row in enumerate(grey_rows(count, seed, f"{seed}-")):
        level = row["level"] // 4
        if row["label"] != "bona_fide":
            level += 150
        # A size of its own gives each image a digest of its own.
        rows.append(row | {"image": grey(level, size=(20 + seed, 12 + index))})
    return sorted(rows, key=lambda row: row["label"])


def training_record(model_folder):
    return json.loads(files.read(f"{model_folder}/training.json"))
