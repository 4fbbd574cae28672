"""What a model was shown of each photo: recorded with its run, so that a report can make the same crop again."""

import hashlib
import math
import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import TypeAdapter

from raypad._images.hardware import UNSHARED
from raypad._images.input_shapes import InputShape
from raypad._images.samples import Crop, ImageSample
from raypad._metrics.detail import ModelInput
from raypad._models.aligning_config import AligningConfig
from raypad._models.contents import Contents, list_contents
from raypad._models.folder import Model
from raypad._models.network_config import NetworkConfig
from raypad.errors import InputError


def input_of(model: Model) -> ModelInput | None:
    """None for a model that gets the whole photo, and for a submission whose finder only its sandbox may load."""
    config = model.config
    if not isinstance(config, AligningConfig):
        return None
    network = config if isinstance(config, NetworkConfig) else None
    if not (network or config.align) or (config.finder_file and not model.trusted):
        return None
    return ModelInput(
        shape=asdict(network.input_shape) if network else None,
        patches=(network and network.patches) or 0,
        align=config.align,
        uses_quads=config.uses_quads and model.trusted,
        finder=config.finder_name or config.finder_file,
        finder_digest=_digest_of_start(model.contents, config.finder_file) if config.finder_file else None,
    )


def _digest_of_start(contents: Contents, name: str) -> str:
    """Training moves all weights, so the start of their file tells two finders apart."""
    return hashlib.sha256(dict(contents.heads([name]))[name]).hexdigest()


def cropper_for(model_input: ModelInput, model_location: str) -> Callable[[ImageSample], Crop]:
    """From a decoded photo to the model's input, with any patches laid out beside the crop.

    The model's folder is read only for a finder of its own.
    """
    # These take seconds to import.
    from torchvision.utils import make_grid

    from raypad._images.patches import with_patches
    from raypad._images.transfers import planes_on
    from raypad._models.cropper import crops_of, load_finder

    config = AligningConfig.model_construct(align=model_input.align, finder=model_input.finder)
    shape = TypeAdapter(InputShape).validate_python(model_input.shape) if model_input.shape else None
    with tempfile.TemporaryDirectory() as folder:
        if config.finder_file:
            _own_finder(model_location, config.finder_file, model_input.finder_digest).copy_to(Path(folder))
        finder = load_finder(config, Path(folder))

    def crop(sample: ImageSample) -> Crop:
        # A sample keeps its crops, and other models may have had the row's corners or not.
        own = ImageSample(sample.source, quad=sample.quad if model_input.uses_quads else None, pixels=sample.pixels)
        (seen,) = crops_of([own], shape, finder)
        if not model_input.patches:
            return seen
        (photo,) = planes_on("cpu", [own], UNSHARED, "model")
        views = with_patches(seen.pixels, photo, seen.quad, model_input.patches).chunk(1 + model_input.patches, dim=1)
        return seen._replace(pixels=make_grid(list(views), nrow=math.isqrt(model_input.patches) + 1, pad_value=255))

    return crop


def _own_finder(model_location: str, name: str, digest: str | None) -> Contents:
    contents = list_contents(model_location, trusted=True)
    if name not in contents.members or _digest_of_start(contents, name) != digest:
        raise InputError(f"{model_location} no longer has the {name} of this run. Evaluate it again.")
    return replace(contents, members={name: contents.members[name]})
