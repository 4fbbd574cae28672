"""What the loop is to teach: a detector of attacks, or the card finder that comes before it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import torch

from raypad._models.kinds.timm import TorchNetworkConfig
from raypad._models.network import Forward, normaliser
from raypad._models.training_record import Epoch
from raypad._training import finder
from raypad._training.options import Schedule
from raypad._training.selection import Selection
from raypad._training.threshold import ValidationScores, thresholds_of
from raypad.method import Method

Weights = Mapping[str, torch.Tensor]
# From the validation images' outputs and targets to rates and thresholds, each by name.
Measure = Callable[[Method, torch.Tensor, torch.Tensor], tuple[dict[str, float], dict[str, float | None]]]


class TargetKind(Enum):
    """What the network is to say of an image."""

    CLASS = auto()
    CORNERS = auto()


@dataclass(frozen=True)
class TrainingTask:
    """`finder` holds the weights of the learned finder that aligns the images, if one does.

    A probe's head learns `from_features`. It has one optimum, so its last epoch is its best.
    """

    title: str
    schedule: Schedule
    model: TorchNetworkConfig
    targets: TargetKind
    measure: Measure
    class_weights: Sequence[float] = ()
    finder: Weights | None = None
    from_features: bool = False

    def best_of(self, history: Sequence[Epoch]) -> Epoch:
        return history[-1] if self.from_features else min(history, key=Epoch._merit)

    def as_input(self, device: torch.device) -> Forward:
        """From a batch as it is kept to what the network takes."""
        if self.from_features:
            return torch.nn.Identity()
        normalise = normaliser(self.model, device)
        return lambda images: normalise(images.permute(0, 3, 1, 2))


def class_weights(counts: Sequence[int]) -> list[float]:
    """Bona fide, which comes first, weighs as much as all attacks, and each species as much as any other."""
    species = len(counts) - 1
    shares = [0.5] + [0.5 / species] * species
    return [share * sum(counts) / count for share, count in zip(shares, counts, strict=True)]


def detector_task(
    schedule: Schedule, model: TorchNetworkConfig, selection: Selection, finder_weights: Weights | None
) -> TrainingTask:
    name_or_path = schedule.method or schedule.architecture or ""
    return TrainingTask(
        title=name_or_path.rpartition("/")[2],
        schedule=schedule,
        model=model,
        targets=TargetKind.CLASS,
        measure=_pad_rates,
        class_weights=class_weights(list(selection.counts.values())),
        finder=finder_weights,
    )


def _pad_rates(
    method: Method, outputs: torch.Tensor, targets: torch.Tensor
) -> tuple[dict[str, float], dict[str, float | None]]:
    """With all attacks pooled. They are empty if only one class is left to validate."""
    method.fit(outputs, targets)
    pooled = validation_scores(method, outputs, targets).rates()
    if pooled is None:
        return {}, {}
    return pooled.values(), thresholds_of(pooled)


def validation_scores(method: Method, outputs: torch.Tensor, targets: torch.Tensor) -> ValidationScores:
    with torch.no_grad():
        return ValidationScores(scores=method.score(outputs).tolist(), is_attack=(targets > 0).tolist())


def finder_task(epochs: int) -> TrainingTask:
    size = finder.SIDE
    return TrainingTask(
        title="the card finder",
        schedule=Schedule(method="finder", size=size, align=False, epochs=epochs, batch_size=8, learning_rate=2e-4),
        model=TorchNetworkConfig(kind="finder", classes=("bona_fide", "card"), size=size),
        targets=TargetKind.CORNERS,
        measure=finder.mean_overlap,
    )
