"""The options that shape a trained model."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from raypad._images import finders
from raypad._models.methods import LORA, NAMES, PROBE
from raypad._runtime.options import ColumnOptions, Location, Many, Options, Pair, Share, option

# What `--finder` takes in place of a file.
LEARN_FINDER = "learn"

# Defaults that replace those of `Schedule` for one method. DINOv2 needs a size that 14 divides, which 384 is not.
_DEFAULTS_BY_METHOD: dict[str, dict[str, int]] = {
    PROBE: {"size": 224, "epochs": 30},
    LORA: {"size": 224, "batch_size": 16},
}


class Recipe(ColumnOptions):
    """Which images train, and which validate."""

    dataset: Many[Location] = option(..., "[NAME=]DATASET", "Parquet shards to learn from.", min_length=1)
    take: Many[Pair] = option(
        (), "NAME=LABEL[:CLASS]", "Use only these labels of a dataset, each as CLASS if given. * is any other label."
    )
    where: Many[Pair] = option(
        (), "COLUMN[!]=VALUE", "Keep only these rows, or with != all others. Values of one column are alternatives."
    )
    validation: Share = option(0.15, "SHARE", "Of the subjects, where no `split` column names any.", gt=0, lt=1)
    seed: int = option(0, "N", "Of the split, the order, the augmentations and new weights.", ge=0, lt=2**31)


class ThresholdOptions(Options):
    """Which threshold a trained model comes with: that of the first --bpcer, else of the first --ap, else the EER's."""

    bpcer: Many[Share] = option((), "RATE", "Fix the threshold where BPCER is at most RATE, as 0.01 or 1%.")
    ap: Many[Annotated[int, Field(ge=1)]] = option((), "N", "Fix the threshold where APCER is at most 1/N.")


class Schedule(Options):
    """What is trained, and how. The fields name the checkpoint, so adding one would orphan every checkpoint."""

    architecture: str | None = option(
        None, "TIMM_NAME", "Such as mobilevitv2_100, tf_efficientnetv2_s or mobilenetv3_large_100."
    )
    method: Location | None = option(
        None, "NAME|FILE.py", f"In place of a plain classifier: {', '.join(NAMES)}, or your own."
    )
    weights: Location = option(
        "imagenet", "imagenet|random|FILE", "What to start from. imagenet is timm's pretrained weights, from the hub."
    )
    size: int = option(384, "N", "The side of the network's input, in pixels. 224 for probe and lora.", ge=32, le=2048)
    align: bool = option(True, "", "Find the card and rectify it first.")
    finder: Location | None = option(
        None,
        "NAME|learn|FILE",
        f"What finds cards: {' or '.join(finders.NAMES)}, one learnt from the quad column first, or a model's. "
        f"Else {finders.DEFAULT}.",
    )
    finder_epochs: int = option(20, "N", "Of a finder that is learnt.", ge=1)
    epochs: int = option(10, "N", "Passes over the training images. 30 for probe.", ge=1)
    batch_size: int = option(32, "N", "Images per step, on each worker. 16 for lora.", ge=2)
    learning_rate: float = option(5e-4, "RATE", "AdamW's, at its peak.", gt=0)
    weight_decay: float = option(0.02, "RATE", "AdamW's.", ge=0)

    @property
    def _finder_name(self) -> str | None:
        """That of one of raypad's. None for one that is learnt or comes in a file, and with --no-align."""
        if not self.align:
            return None
        name = self.finder or finders.DEFAULT
        return name if name in finders.NAMES else None

    @model_validator(mode="before")
    @classmethod
    def _with_defaults_of_method(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return _DEFAULTS_BY_METHOD.get(str(values.get("method")), {}) | values

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if not (self.architecture or self.method):
            raise ValueError("--architecture or --method is required")
        if self.finder and not self.align:
            raise ValueError("--finder contradicts --no-align. Leave one out")
        return self


class JobOptions(ThresholdOptions, Schedule, Recipe):
    """All that one training needs to know, wherever it runs."""

    features: Location | None = option(
        None, "STORE", "Where a probe keeps its features, for later ones to use. Else raypad-features beside OUT."
    )

    @model_validator(mode="after")
    def _only_a_probe_has_features(self) -> Self:
        if self.features and self.method != PROBE:
            raise ValueError("--features is for --method probe. Leave it out")
        return self
