"""The shape of a network's input, and how a picture is brought to it. It imports no torch."""

from dataclasses import dataclass
from typing import Literal, Self

Interpolation = Literal["bilinear", "bicubic", "lanczos", "nearest"]
# Where a centre crop starts if that falls between two pixels. torchvision and timm take the even one, and Hugging Face
# the lower.
CropRounding = Literal["even", "down"]
# A height and a width, or one number.
Size = int | tuple[int, int]


@dataclass(frozen=True)
class InputShape:
    """A picture is resized, and its middle `height` x `width` pixels are the input.

    `resize` is the length of the resized picture's shorter side, or its height and width. By default those are the
    input's own. With `keep_proportions` the picture is not stretched to them, but scaled until it covers them.
    """

    height: int
    width: int
    resize: Size | None = None
    keep_proportions: bool = False
    crop_rounding: CropRounding = "even"
    interpolation: Interpolation = "bilinear"
    antialias: bool = True

    @classmethod
    def of(cls, shape: int | Self) -> Self:
        """A number stands for a square that the picture is stretched to."""
        return cls(shape, shape) if isinstance(shape, int) else shape

    @property
    def longest_side(self) -> int:
        """Of the input, or of what `resize` asks for."""
        resize = (self.resize,) if isinstance(self.resize, int) else self.resize or ()
        return max(self.height, self.width, *resize)

    @property
    def stretches(self) -> bool:
        """Whether a picture's own proportions are lost."""
        return not (self.keep_proportions or isinstance(self.resize, int))

    def resized_size(self, height: int, width: int) -> tuple[int, int]:
        """What a picture of this size is resized to. The roundings are those of torchvision and timm."""
        if isinstance(self.resize, int):
            if height <= width:
                return self.resize, int(self.resize * width / height)
            return int(self.resize * height / width), self.resize
        target_height, target_width = self.resize or (self.height, self.width)
        if self.stretches:
            return target_height, target_width
        ratio = min(height / target_height, width / target_width)
        return round(height / ratio), round(width / ratio)

    def crop_start(self, spare_pixels: int) -> int:
        """Along a side that is this much longer than the input's."""
        return round(spare_pixels / 2) if self.crop_rounding == "even" else spare_pixels // 2
