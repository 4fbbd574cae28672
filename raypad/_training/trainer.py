"""A Ray Train trainer that leaves nothing behind."""

from contextlib import suppress
from typing import Any

import ray
from ray.train.torch import TorchTrainer


class Trainer(TorchTrainer):
    """Ctrl-C raises KeyboardInterrupt, as it does everywhere else.

    Ray's own handler ends the program without a word. It also stays after the training, and keeps the controller's
    process alive.
    """

    _controller: Any = None

    def _register_sigint_handler(self, controller: Any) -> None:
        self._controller = controller

    def fit(self) -> Any:
        try:
            return super().fit()
        except KeyboardInterrupt:
            if self._controller:  # It frees the workers' CPUs and GPUs, and then exits instead of answering.
                with suppress(ray.exceptions.RayActorError):
                    ray.get(self._controller.abort.remote())
            raise
        finally:
            self._controller = None
