"""What a network takes and gives, as its `model.yaml` says."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from raypad._datasets.labels import is_bona_fide
from raypad._images.input_shapes import CropRounding, InputShape, Interpolation
from raypad._models.aligning_config import AligningConfig
from raypad._models.protocol import Profile, require_file

_LEAST_SIDE = 8
_MOST_SIDE = 4096

_Positive = Annotated[float, Field(gt=0)]
_Side = Annotated[int, Field(ge=_LEAST_SIDE, le=_MOST_SIDE)]
_Size = _Side | tuple[_Side, _Side]


def _as_number(value: Any) -> Any:
    """YAML's scalars arrive as text, which a Literal of numbers would refuse."""
    return int(value) if isinstance(value, str) and value.isdecimal() else value


class NetworkConfig(AligningConfig):
    """The keys that all kinds of network share.

    A network gives a logit for each of `classes`. With none, it gives one number, whose direction `higher` says.
    The keys from `resize` to `antialias` are those of `InputShape`, and None stands for its default.
    With `patches`, the input is one tall picture: the crop, and below it that many pieces of the photo of its size.
    """

    weights: str
    classes: tuple[str, ...] = ()
    size: _Size = 384
    resize: _Size | None = None
    keep_proportions: bool | None = None
    crop_rounding: CropRounding | None = None
    interpolation: Interpolation | None = None
    antialias: bool | None = None
    patches: Annotated[Literal[1, 4, 9, 16], BeforeValidator(_as_number)] | None = None
    mean: tuple[float, float, float] | None = None
    std: tuple[_Positive, _Positive, _Positive] | None = None

    @field_validator("classes")
    @classmethod
    def _one_is_bona_fide(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if len(classes) == 1:
            raise ValueError("for a single logit, leave `classes` out, and say with `higher` what a high one means")
        if classes and sum(is_bona_fide(name) for name in classes) != 1:
            raise ValueError("exactly one class must be bona_fide")
        return classes

    @field_validator("size", "resize", mode="wrap")
    @classmethod
    def _one_message_for_both_forms(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(
                f"give a number of pixels from {_LEAST_SIDE} to {_MOST_SIDE}, or two as [height, width]"
            ) from None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.classes and self.higher != "attack":
            raise ValueError("with classes, the score is the log-odds of attack, so leave `higher` out")
        if self.interpolation == "lanczos" and self.antialias is False:
            raise ValueError("lanczos always antialiases, so leave `antialias` out")
        return self

    @property
    def input_shape(self) -> InputShape:
        height, width = (self.size, self.size) if isinstance(self.size, int) else self.size
        keys = {"resize", "keep_proportions", "crop_rounding", "interpolation", "antialias"}
        return InputShape(height, width, **self.model_dump(include=keys, exclude_none=True))

    @property
    def output_count(self) -> int:
        """How many numbers the network gives for an image."""
        return len(self.classes) or 1

    def check(self, files: Collection[str], place: str) -> None:
        require_file(self.weights, files, place)
        super().check(files, place)

    def default_batch_size(self, profile: Profile) -> int:
        # On one core, two images stay in the cache and run several times as fast as thirty-two.
        return 2 if profile.device == "cpu" else 128
