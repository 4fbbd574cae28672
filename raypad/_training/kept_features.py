"""Scoring with a probe that was just trained, from the features that its store keeps. No image is read."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa

from raypad._models.folder import Model
from raypad._models.kinds.method import MethodConfig
from raypad._models.protocol import Outcome, scored
from raypad._runtime import files
from raypad._runtime.workers import Workers
from raypad._store.feature_tables import FeatureStore, ImageFeatures
from raypad._store.fingerprints import ResolvedModel, record_model
from raypad._store.image_index import IMAGE, QUAD
from raypad._store.layout import Store
from raypad._store.plan import Unit
from raypad._store.score_tables import ScoreStore
from raypad._store.unit_rows import rows_by_unit

_IMAGES_PER_TABLE = 8192


def score_from_features(
    resolved: ResolvedModel, units: Sequence[Unit], kept_in: Store, store: Store, readers: Workers
) -> None:
    """For a probe with no scores yet, in reference mode. Images without features are left to be scored as usual."""
    record = resolved.model.training
    scores = ScoreStore(store)
    if record is None or record.features is None or scores.folder(resolved.fingerprint).tables():
        return

    features = FeatureStore(kept_in, record.features.rpartition("/")[2], with_quads=resolved.uses_quads)
    keys = {key for rows in rows_by_unit(units, (), store, readers) for key in features.keys_of(rows)}
    usable = (image for _, image in features.read(keys) if image.values is not None)
    head = _head_of(resolved.model)
    record_model(store, resolved)
    while images := list(islice(usable, _IMAGES_PER_TABLE)):
        rows = pa.table({IMAGE: [image.image for image in images], QUAD: [image.quad for image in images]})
        values = np.stack([np.asarray(image.values) for image in images])
        outcomes = map(_outcome, images, head(values))
        scores.commit(resolved.fingerprint, rows, dict(enumerate(outcomes)))


def _head_of(model: Model) -> Callable[[np.ndarray], list[float]]:
    """From features to scores. Only this imports torch, which a run with nothing to score does without."""
    import safetensors.torch
    import torch

    from raypad._models.linear_head import LinearHead

    assert isinstance(model.config, MethodConfig)
    file = model.contents.members[model.config.weights]
    assert isinstance(file, files.File)
    weights = safetensors.torch.load(files.read(file.uri))
    head = LinearHead(model.config.classes, width=len(weights["head.mean"]))
    head.load_state_dict({name: weights[f"head.{name}"] for name in head.state_dict()})
    return lambda features: head.score(head(torch.from_numpy(features))).tolist()


def _outcome(image: ImageFeatures, score: float) -> Outcome:
    return scored(score)._replace(
        seconds=image.seconds, whole_frame=image.whole_frame, decoder="pillow", crop_confidence=image.confidence
    )
