"""What a model was shown of each photo: recorded with its run, so that a report can make the same crop again."""

import hashlib
import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import TypeAdapter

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
    shape = asdict(config.input_shape) if isinstance(config, NetworkConfig) else None
    if (shape is None and not config.align) or (config.finder_file and not model.trusted):
        return None
    return ModelInput(
        shape=shape,
        align=config.align,
        uses_quads=config.uses_quads and model.trusted,
        finder=config.finder_name or config.finder_file,
        finder_digest=_digest_of_start(model.contents, config.finder_file) if config.finder_file else None,
    )


def _digest_of_start(contents: Contents, name: str) -> str:
    """Training moves all weights, so the start of their file tells two finders apart."""
    return hashlib.sha256(dict(contents.heads([name]))[name]).hexdigest()


def cropper_for(model_input: ModelInput, model_location: str) -> Callable[[ImageSample], Crop]:
    """From a decoded photo to the model's input. The model's folder is read only for a finder of its own."""
    from raypad._models.cropper import crops_of, load_finder  # It imports torch, which takes seconds.

    config = AligningConfig.model_construct(align=model_input.align, finder=model_input.finder)
    shape = TypeAdapter(InputShape).validate_python(model_input.shape) if model_input.shape else None
    with tempfile.TemporaryDirectory() as folder:
        if config.finder_file:
            _own_finder(model_location, config.finder_file, model_input.finder_digest).copy_to(Path(folder))
        finder = load_finder(config, Path(folder))

    def crop(sample: ImageSample) -> Crop:
        # A sample keeps its crops, and other models may have had the row's corners or not.
        quad = sample.quad if model_input.uses_quads else None
        return crops_of([ImageSample(sample.source, quad=quad, pixels=sample.pixels)], shape, finder)[0]

    return crop


def _own_finder(model_location: str, name: str, digest: str | None) -> Contents:
    contents = list_contents(model_location, trusted=True)
    if name not in contents.members or _digest_of_start(contents, name) != digest:
        raise InputError(f"{model_location} no longer has the {name} of this run. Evaluate it again.")
    return replace(contents, members={name: contents.members[name]})
