"""Scoring a few pictures as a worker does, and making the files of models from elsewhere."""

import io
import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from raypad._images.samples import ImageSample
from raypad._models.folder import content_digest, open_model
from raypad._models.protocol import Profile
from raypad._runtime.names import named
from raypad._scoring.runners.in_process import Engine
from tests.support.data import write_files

CPU = Profile.reference("cpu")


def _picture(seed, size):
    random = np.random.default_rng(seed)
    blotches = Image.fromarray(random.integers(0, 200, (4, 4, 3), np.uint8)).resize(size, Image.Resampling.BICUBIC)
    return Image.fromarray(np.clip(blotches, 0, 215) + random.integers(0, 40, (size[1], size[0], 3), np.uint8))


PICTURES = [_picture(seed, size) for seed, size in enumerate([(97, 64), (50, 81), (64, 64), (120, 47), (33, 40)])]


def as_png(picture):
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()


def opened(location, **options):
    ((name, uri),) = named([str(location)]).items()
    return open_model(name, uri, content_digest, **options)


def described(folder, source, keys=""):
    """Open the model at `source` by way of a YAML file with these keys."""
    return opened(write_files(folder, {"pad.yaml": f"from: {source}\n{keys}"}) / "pad.yaml")


def scores_of(model, profile=CPU):
    """Of `PICTURES`, in one batch."""
    engine = Engine(threads=1, limits=None)
    samples = [ImageSample(as_png(picture)) for picture in PICTURES]
    with tempfile.TemporaryDirectory() as folder:
        model.copy_to(Path(folder))
        scorer = engine.load(model.config, Path(folder), profile)
        engine.decode(samples, profile)
        return [outcome.failure or outcome.score for outcome in engine.score(scorer, samples, len(samples))]


def transformers_files(labels=("fake", "real"), **config):
    """Enough to describe a classifier, but not to load one."""
    config = {"model_type": "vit", "architectures": ["ViTForImageClassification"], **config}
    config["id2label"] = dict(enumerate(labels))
    return {"config.json": json.dumps(config), "preprocessor_config.json": "{}", "model.safetensors": "weights"}
