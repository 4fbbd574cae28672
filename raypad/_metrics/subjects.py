"""How much evidence a slice's images are, given that those of one subject tend to be right or wrong together."""

from collections.abc import Mapping, Sequence

import numpy as np

from raypad._metrics.bootstrap import Sample
from raypad._metrics.curve import Floats

# The attacks that count as the hardest are as many as this number of subjects have.
_SUBJECTS_IN_TAIL = 2


class ImagesBySubject:
    """Counts the images of a slice's samples by subject, or in binned samples by group of subjects."""

    def __init__(self, samples: Mapping[str, Sample]) -> None:
        self._samples = samples
        self._subjects = np.unique(np.concatenate([sample.subjects for sample in samples.values()]))
        self._columns = {label: self._subjects.searchsorted(sample.subjects) for label, sample in samples.items()}
        self.totals = {label: self.lowest(label, [sample.images])[0] for label, sample in samples.items()}

    def lowest(self, label: str, image_counts: Sequence[int]) -> Floats:
        """A row for each count: how many of that many lowest scores each subject has. A bin is taken whole."""
        sample = self._samples[label]
        columns = self._columns[label]
        counts = np.zeros((len(image_counts), len(self._subjects)))
        if sample.binned_before is None:
            for row, images in enumerate(image_counts):
                counts[row] = np.bincount(columns[:images], minlength=len(self._subjects))
        else:
            counts[:, columns] = sample.binned_before[sample.images_before.searchsorted(image_counts)]
        return counts

    def effective_attacks(self, labels: Sequence[str], subjects: int) -> float:
        """How many independent attacks would show as well as these how low an attack can score.

        That is between the number of subjects, if the hardest attacks are of the same few, and the number of images.
        """
        samples = [self._samples[label] for label in labels]
        images = sum(sample.images for sample in samples)
        if images <= subjects:
            return images
        tail_end = min(sample.quantile(_SUBJECTS_IN_TAIL / subjects) for sample in samples)
        hardest = np.zeros((1, len(self._subjects)))
        totals = np.zeros(len(self._subjects))
        for label, sample in zip(labels, samples, strict=True):
            hardest += self.lowest(label, [sample.images_up_to(tail_end)])
            totals += self.totals[label]
        return float(effective_sizes(hardest, totals, subjects)[0])


def effective_sizes(counts: Floats, totals: Floats, subjects: Floats | int) -> Floats:
    """The number of independent images whose share would vary as much as that of `counts` in `totals` does.

    The last axis of both has each subject. A share of 0 or 1 shows no variation, and gets the number of subjects.
    """
    images = totals.sum(axis=-1)
    shares = counts.sum(axis=-1) / images
    residuals = counts - shares[..., None] * totals
    variances = np.square(residuals).sum(axis=-1) / images**2
    with np.errstate(invalid="ignore", divide="ignore"):
        sizes: Floats = np.minimum(np.fmax(shares * (1 - shares) / variances, subjects), images)
    return sizes
