"""A starter submission. Replace `score` with your detector, and list its packages in environment.yml."""

import argparse
import csv

import numpy as np
from PIL import Image, ImageOps

THRESHOLD = 1.1


def score(path: str) -> float:
    """Higher means attack. Halftone dots and moire make colour vary from pixel to pixel."""
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    pixels = np.asarray(image, np.float32)
    chroma = pixels[..., 0] - pixels[..., 1]
    return float(np.minimum(np.abs(chroma[3:] - chroma[:-3]), 10).mean())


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
