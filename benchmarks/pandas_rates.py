"""What one would write without raypad: python benchmarks/pandas_rates.py SCORES.parquet

It prints the EER of every slice and view as JSON, and checks nothing.
"""

import json
import sys

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve


def eer(is_attack: np.ndarray, scores: np.ndarray) -> float:
    bpcer, caught, _ = roc_curve(is_attack, scores, drop_intermediate=False)
    return float(np.interp(0, bpcer + caught - 1, bpcer))


def eer_by_view(rows: pd.DataFrame) -> dict[str, float]:
    scores = rows["score"].to_numpy()
    is_attack = (rows["label"] != "bona_fide").to_numpy()
    eers = {"pooled": eer(is_attack, scores)}
    for species in set(rows["label"].unique()) - {"bona_fide"}:
        in_view = ~is_attack | (rows["label"] == species).to_numpy()
        eers[species] = eer(is_attack[in_view], scores[in_view])
    return eers


if __name__ == "__main__":
    frame = pd.read_parquet(sys.argv[1])
    eers_by_slice = {"overall": eer_by_view(frame)}
    for country, country_rows in frame.groupby("country"):
        eers_by_slice[country] = eer_by_view(country_rows)
    print(json.dumps(eers_by_slice))
