"""What the loop is to teach: a detector of attacks, or the card finder that comes before it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch

from raypad._images.learned_finder import SIDE
from raypad._models.building import build
from raypad._models.kinds.timm import TorchNetworkConfig
from raypad._reduction.compare import of_table
from raypad._training import finder
from raypad._training.options import Schedule
from raypad._training.selection import Selection
from raypad.method import Method

Weights = Mapping[str, torch.Tensor]
# From the validation images' outputs and targets to rates and thresholds.
Judge = Callable[[Method, torch.Tensor, torch.Tensor], tuple[dict[str, float], dict[str, float | None]]]


@dataclass(frozen=True)
class TrainingTask:
    """Without `class_weights`, the targets are quads. `finder` holds the weights of the one that aligns the images."""

    title: str
    schedule: Schedule
    model: TorchNetworkConfig
    judge: Judge
    class_weights: Sequence[float] = ()
    finder: Weights | None = None


def class_weights(counts: Sequence[int]) -> list[float]:
    """Bona fide, which comes first, weighs as much as all attacks, and each species as much as any other."""
    shares = [0.5, *[0.5 / (len(counts) - 1)] * (len(counts) - 1)]
    return [share * sum(counts) / count for share, count in zip(shares, counts, strict=True)]


def of_attacks(
    schedule: Schedule, model: TorchNetworkConfig, selection: Selection, aligner: Weights | None
) -> TrainingTask:
    title = (schedule.method or schedule.architecture or "").rpartition("/")[2]
    return TrainingTask(title, schedule, model, _rates, class_weights(list(selection.counts.values())), aligner)


def _rates(
    method: Method, outputs: torch.Tensor, targets: torch.Tensor
) -> tuple[dict[str, float], dict[str, float | None]]:
    method.fit(outputs, targets)
    with torch.no_grad():
        scores = method.score(outputs).tolist()
    if (pooled := of_table({"score": scores, "label": targets.clamp(max=1).tolist()}).overall.pooled) is None:
        return {}, {}
    return pooled.values(), {name: point.threshold for name, point in pooled.points.items()}


def of_cards(epochs: int, seed: int) -> tuple[TrainingTask, Method]:
    """With the network to start from."""
    schedule = Schedule(method="finder", size=SIDE, align=False, epochs=epochs, batch_size=8, learning_rate=8e-3)
    model = TorchNetworkConfig(kind="finder", classes=("bona_fide", "card"), size=SIDE)
    torch.manual_seed(seed)
    return TrainingTask("the card finder", schedule, model, finder.judge), build(finder.CardMarking, model)
