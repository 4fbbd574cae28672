"""Calling a network that raypad did not build, in the way that it was saved to be called."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from raypad._models.network import blank_batch, outputs
from raypad._models.opaque_config import OpaqueConfig
from raypad._runtime.memory import is_allocation_failure
from raypad.errors import InputError

_TRIAL_IMAGES = 3
_LONGEST_REASON = 300


class OpaqueNetwork(torch.nn.Module):
    """From a batch of any length to its logits. `network` itself takes from `least` to `most` images at once."""

    def __init__(
        self, network: Callable[[torch.Tensor], Any], config: OpaqueConfig, *, least: int = 1, most: int | None = None
    ) -> None:
        super().__init__()
        self.network = network
        self._config = config
        self._least = least
        self._most = most
        self._gives_probabilities = False

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self._config.layout == "nhwc":
            images = images.permute(0, 2, 3, 1)
        # An export traces a small batch. A split in that trace would drop all but the first part of a large one.
        parts = images.split(self._most) if self._most and images.shape[0] > self._most else [images]
        values = torch.cat([self._call(part) for part in parts])
        if self._gives_probabilities:  # Their logarithms are logits.
            return values.clamp(min=torch.finfo(values.dtype).tiny).log()
        return values

    @torch.inference_mode()
    def try_out(self, device: str) -> None:
        """Learn from noise how it is to be called, and refuse one whose scores could not be trusted."""
        shape = blank_batch(_TRIAL_IMAGES, self._config, "cpu").shape
        images = torch.rand(shape, generator=torch.Generator().manual_seed(0))
        others = torch.cat([images[:1], -images[1:]])
        values = self._first_outputs(images.to(device))
        again = outputs(self, others.to(device), half=False)
        if not torch.allclose(values[0], again[0], rtol=1e-3, atol=1e-3, equal_nan=True):
            raise training_mode_error(self._config.weights)
        sum_to_one = torch.allclose(values.sum(dim=1), torch.ones_like(values[:, 0]), atol=1e-4)
        self._gives_probabilities = bool(self._config.classes and sum_to_one and values.min() >= 0)

    def _first_outputs(self, images: torch.Tensor) -> torch.Tensor:
        """A network that was traced with one image may take no more."""
        try:
            return outputs(self, images, half=False)
        except Exception as error:
            if is_allocation_failure(error):
                raise
            if self._most is None and self._least == 1:
                self._most = 1
                return self._first_outputs(images)
            if isinstance(error, InputError):
                raise
            reason = str(error).strip().rpartition("\n")[2][:_LONGEST_REASON]
            shape = self._config.input_shape
            raise InputError(
                f"The network fails on float32 images of {shape.height} x {shape.width} pixels, laid out as "
                f"{self._config.layout} ({reason}). Check 'size' and 'layout'."
            ) from None

    def _call(self, images: torch.Tensor) -> torch.Tensor:
        count = images.shape[0]
        if self._least > 1 and count < self._least:
            missing = self._least - int(count)  # A constant in a trace, where it could else become negative.
            images = torch.cat([images, images.new_zeros(missing, *images.shape[1:])])
        # A saved `view` fails on any other order in memory.
        return self._logits_among(self.network(images.contiguous()), images.shape[0])[:count].float()

    def _logits_among(self, answer: Any, images: int) -> torch.Tensor:
        """A network may give features or maps too."""
        if isinstance(answer, Mapping):
            answer = [answer["logits"]] if "logits" in answer else list(answer.values())
        candidates = answer if isinstance(answer, tuple | list) else [answer]
        tensors = [each for each in candidates if isinstance(each, torch.Tensor)]
        count = self._config.output_count
        fitting = [each for each in tensors if each.numel() == images * count and each.is_floating_point()]
        if len(fitting) != 1:
            given = ", ".join(f"{list(each.shape)} {str(each.dtype).removeprefix('torch.')}" for each in tensors)
            raise InputError(
                f"The network must give one tensor of floats in the shape {[images, count]}, and gives "
                f"{given or 'no tensor'}. Check 'classes', or save a network that gives its logits alone."
            )
        return fitting[0].reshape(images, count)


def training_mode_error(file: str) -> InputError:
    return InputError(
        f"{file} was saved in training mode, so an image's score would depend on chance or on the other images. "
        "Call .eval() on the network, and save it again."
    )
