"""The script that someone would write in place of raypad: python -m benchmarks.plain_script MANIFEST MODEL_FOLDER

It scores a manifest's photos in batches of 32, and prints the seconds of that loop alone.
"""

import csv
import sys
import time
from pathlib import Path

import safetensors.torch
import timm
import torch
import yaml
from PIL import Image
from torchvision import transforms

if __name__ == "__main__":
    manifest, folder = map(Path, sys.argv[1:])
    config = yaml.safe_load((folder / "model.yaml").read_text())
    network = timm.create_model(config["architecture"], num_classes=len(config["classes"])).eval()
    network.load_state_dict(safetensors.torch.load_file(folder / "model.safetensors"))
    prepare = transforms.Compose([transforms.Resize((384, 384)), transforms.ToTensor()])
    paths = [manifest.parent / row["filename"] for row in csv.DictReader(manifest.open())]

    started = time.perf_counter()
    scores = []
    with torch.inference_mode():
        for first in range(0, len(paths), 32):
            batch = torch.stack([prepare(Image.open(path).convert("RGB")) for path in paths[first : first + 32]])
            scores += network(batch).softmax(1)[:, 0].tolist()
    print(time.perf_counter() - started)
