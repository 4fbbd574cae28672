"""Tables of comparison scores for the tests of matching."""

from itertools import product

import numpy as np

PLAIN_HEADER = "probe_subject,reference_subject,score"

# At the threshold 0.5. An empty score is a failure to acquire.
ATTEMPTS = (
    "transaction,probe_subject,reference_subject,score",
    # Genuine: three attempts, and none matches.
    "t1,a,a,0.1",
    "t1,a,a,0.2",
    "t1,a,a,0.3",
    # Genuine: only the third matches.
    "t2,b,b,",
    "t2,b,b,0.1",
    "t2,b,b,0.8",
    # Genuine: a match, just.
    "t3,c,c,0.5",
    # Genuine: never acquired.
    "t4,c,c,",
    # An impostor whose second attempt matches.
    "t5,a,b,0.2",
    "t5,a,b,0.6",
    # An impostor who fails.
    "t6,b,a,0.1",
)


def write_lines(path, *lines):
    path.write_text("\n".join(lines))
    return path


def errors_and_total(proportion):
    return proportion["errors"], proportion["total"]


def is_genuine(row):
    return row["probe_subject"] == row["reference_subject"]


def random_comparisons(seed, users=12, steps_per_unit=1e9, failure_rate=0.0):
    """Each user has two probes, and each probe meets the gallery twice. The last two users are not in the gallery.

    Scores are rounded to `steps_per_unit`, so few steps give many ties.
    """
    random = np.random.default_rng(seed)
    rows = []
    for _attempt, user, probe, reference in product(range(2), range(users), range(2), range(users - 2)):
        score = None
        if random.random() >= failure_rate:
            mean = 2 if user == reference else 0
            score = round(random.normal(mean) * steps_per_unit) / steps_per_unit
        rows.append(
            {
                "probe_subject": f"u{user}",
                "reference_subject": f"u{reference}",
                "probe": f"p{probe}",
                "transaction": f"{user}-{probe}",
                "country": "AB"[user % 2],
                "score": score,
            }
        )
    return rows
