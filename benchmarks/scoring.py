"""Images per second through `raypad evaluate`: python -m benchmarks.scoring FOLDER [--images N]

The images are 1920x1080 JPEGs of about 400 KB. The models have random weights, which costs the same.
"""

import argparse
import io
import tempfile
from pathlib import Path

import safetensors.torch
import timm

from raypad._cluster.connection import Cluster
from raypad._specimens.scenes import LABELS, specimen
from raypad.evaluate import EvaluateConfig, evaluate
from tests.support.data import write_dataset, write_files

ARCHITECTURES = ("mobilevitv2_100", "tf_efficientnetv2_s", "mobilenetv3_large_100")


def dataset(folder: Path, images: int) -> None:
    photos = []
    for at in range(8):
        specimen("Arvenia", at, LABELS[at % 4], size=(1920, 1080))[0].save(data := io.BytesIO(), "JPEG", quality=90)
        photos.append(data.getvalue())
    print(f"{sum(map(len, photos)) / len(photos) / 1000:.0f} KB an image")
    rows = [{"filename": str(at), "image": photos[at % 8], "label": LABELS[at % 4]} for at in range(images)]
    write_dataset(folder, rows, shards=max(8, images // 256))


def main(folder: Path, images: int) -> None:
    dataset(folder / "data", images)
    with Cluster("local") as cluster:
        cluster.connect()
        for name, align in (*((name, False) for name in ARCHITECTURES), (ARCHITECTURES[0], True)):
            weights = safetensors.torch.save(timm.create_model(name, num_classes=4).state_dict())
            description = f"kind: timm\narchitecture: {name}\nclasses: {list(LABELS)}\nalign: {align}"
            model = write_files(folder / "model", {"model.yaml": description, "model.safetensors": weights})
            config = EvaluateConfig(
                dataset=folder / "data", model=model, out=folder / "store", tracking=False, bootstrap=0
            )
            done = evaluate(config).results[0].execution
            print(
                f"{name}{', finding the card' * align}: {done.images_per_second:.1f} images/s with start-up "
                f"({done.seconds:.0f} s); {1000 * done.seconds_per_image:.0f} ms an image in the model",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=400)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as temporary:
        main(Path(temporary), arguments.images)
