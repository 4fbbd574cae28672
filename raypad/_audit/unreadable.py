"""Images that do not decode."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._audit.images import each_dataset
from raypad._audit.named_images import named_images
from raypad._runtime.console import counted
from raypad._store.measure_tables import UNREADABLE
from raypad.audit_results import Finding


def unreadable_findings(all_images: pa.Table) -> Iterator[Finding]:
    for dataset, images in each_dataset(all_images):
        rows = np.flatnonzero(pc.is_valid(images[UNREADABLE]).to_numpy())
        if not len(rows):
            continue
        reasons = images[UNREADABLE].take(rows).to_pylist()
        kinds = Counter(reason.partition(":")[0] for reason in reasons)
        listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
        details = named_images(images, rows, reason=reasons)
        yield Finding(
            check="unreadable",
            severity="warning",
            message=(
                f"In {dataset}, {len(rows):,} of {counted(len(images), 'image')} cannot be read ({listed}). "
                "Models will fail on those, which counts as a rejection. Replace or remove them."
            ),
            datasets=[dataset],
            images=[image.filename for image in details],
            details=details,
        )
