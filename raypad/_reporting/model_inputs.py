"""What a model was shown of each photo: recorded with its run, so that a report can make the same crop again."""

import hashlib
import math
import tempfile
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path, PurePosixPath

from raypad._images.samples import Crop, ImageSample
from raypad._metrics.detail import ModelInput
from raypad._models.aligning_config import AligningConfig
from raypad._models.contents import Contents
from raypad._models.descriptions import describe_own
from raypad._models.folder import Model
from raypad._models.kinds.transformers import TransformersConfig
from raypad._models.network_config import NetworkConfig
from raypad.errors import InputError

_SHAPE_KEYS = {"size", "resize", "keep_proportions", "crop_rounding", "interpolation", "antialias", "patches"}
_KEYS = {"align", "finder", "processor", *_SHAPE_KEYS}


def input_of(model: Model) -> ModelInput | None:
    """None for a model that gets the whole photo, and for a submission whose files only its sandbox may load."""
    config = model.config
    is_network = isinstance(config, NetworkConfig)
    if not isinstance(config, AligningConfig) or not (is_network or config.align):
        return None

    needed = [config.finder_file] if config.finder_file else []
    processor = config.processor if isinstance(config, TransformersConfig) else None
    if processor:
        # transformers may look in the second for the kind of processor.
        needed += [processor, str(PurePosixPath(processor).with_name("config.json"))]
    if needed and not model.trusted:
        return None
    return ModelInput(
        # A processor decides the keys that are not set.
        keys=config.model_dump(mode="json", include=_KEYS, exclude_none=True, exclude_unset=bool(processor)),
        is_network=is_network,
        uses_quads=config.uses_quads and model.trusted,
        files=_digests(model.contents, needed),
    )


def _digests(contents: Contents, names: Collection[str]) -> dict[str, str]:
    """Of the start of each of these files that is there. Training moves all weights, so that tells finders apart."""
    heads = contents.heads([name for name in names if name in contents.members])
    return {name: hashlib.sha256(head).hexdigest() for name, head in heads}


def cropper_for(
    model_input: ModelInput, model_location: str, tracking_uri: str | None = None
) -> Callable[[ImageSample], Crop]:
    """From a decoded photo to the model's input, with any patches laid out beside the crop."""
    # These take seconds to import.
    from torchvision.utils import make_grid

    from raypad._models.cropper import crops_of, load_finder, network_inputs

    with tempfile.TemporaryDirectory() as folder:
        if model_input.files:
            _unchanged_files(model_input, model_location, tracking_uri).copy_to(Path(folder))
        config = _config(model_input, Path(folder))
        finder = load_finder(config, Path(folder))

    def crop(sample: ImageSample) -> Crop:
        # A sample keeps its crops, and other models may have had the row's corners or not.
        own = ImageSample(sample.source, quad=sample.quad if model_input.uses_quads else None, pixels=sample.pixels)
        if not isinstance(config, NetworkConfig):
            return crops_of([own], None, finder)[0]
        (seen,) = network_inputs([own], config, finder)
        if not config.patches:
            return seen
        views = seen.pixels.chunk(1 + config.patches, dim=1)
        return seen._replace(pixels=make_grid(list(views), nrow=math.isqrt(config.patches) + 1, pad_value=255))

    return crop


def _unchanged_files(model_input: ModelInput, model_location: str, tracking_uri: str | None) -> Contents:
    contents = describe_own(model_location, tracking_uri).contents
    if _digests(contents, model_input.files) != model_input.files:
        raise InputError(
            f"{model_location} no longer has this run's {', '.join(model_input.files)}. Evaluate it again."
        )
    return replace(contents, members={name: contents.members[name] for name in model_input.files})


def _config(model_input: ModelInput, folder: Path) -> AligningConfig:
    """One that serves only to crop, so its kind, direction and weights do not matter."""
    keys = {"kind": "", "higher": "attack", **model_input.keys}
    if "processor" in keys:
        from raypad._models.transformers_network import with_processor_keys

        config, _ = with_processor_keys(TransformersConfig.model_validate(keys), folder)
        return config
    if model_input.is_network:
        return NetworkConfig.model_validate(keys | {"weights": ""})
    return AligningConfig.model_validate(keys)
