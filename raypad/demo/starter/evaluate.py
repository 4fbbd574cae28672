"""A starter submission. Replace `score` with your detector, and list its packages in environment.yml."""

import argparse
import csv

import numpy as np
from PIL import Image, ImageOps

# From this score up, an image is called an attack.
THRESHOLD = 4.0
PATCH = 256


def score(path: str) -> float:
    """Higher means attack. A screen's moire is a regular ripple of colour, which makes a peak in the spectrum."""
    photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    left = (photo.width - PATCH) // 2
    top = (photo.height - PATCH) // 2
    middle = np.asarray(photo.crop((left, top, left + PATCH, top + PATCH)), np.float32)

    red_against_blue = middle[..., 0] - middle[..., 2]
    # Clipping takes most of the contrast of text and edges away.
    ripple = np.clip(red_against_blue[:, 3:] - red_against_blue[:, :-3], -4, 4)
    amplitudes = np.abs(np.fft.rfft2(ripple - ripple.mean()))
    return float(np.log1p(amplitudes.max()) - np.log1p(amplitudes.mean()))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--evaluation", required=True, help="a CSV with the column filename")
    parser.add_argument("--output", required=True, help="the CSV to write: filename,score,class")
    arguments = parser.parse_args()
    with open(arguments.evaluation, newline="") as listing, open(arguments.output, "w", newline="") as output:
        writer = csv.writer(output)
        writer.writerow(["filename", "score", "class"])
        for row in csv.DictReader(listing):
            value = score(row["filename"])
            writer.writerow([row["filename"], value, int(value >= THRESHOLD)])


if __name__ == "__main__":
    main()
