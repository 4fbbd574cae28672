"""Steps from scores to scores, which come before the merge. The merge knows none of them.

A new step is a class with an `apply` method in a file of its own. `label_join.LabelJoin` is an example.
`combining` has the steps that come last, and those that take several models.
"""

from collections.abc import Iterable
from typing import Protocol

from raypad._reduction.scores import Scores
from raypad._runtime.workers import Workers


class ScoreTransform(Protocol):
    def apply(self, scores: Scores, workers: Workers) -> Scores:
        """New scores, whose `provenance` and `notes` say what was done. Rows stay with the workers."""
        ...


def apply_transforms(scores: Scores, transforms: Iterable[ScoreTransform], workers: Workers) -> Scores:
    """Each transform gets what the one before it made."""
    for transform in transforms:
        scores = transform.apply(scores, workers)
    return scores
