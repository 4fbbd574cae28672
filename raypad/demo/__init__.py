"""`raypad demo`: the whole job on synthetic cards, with no network and no GPU."""

import shlex
import shutil
import sys
from pathlib import Path

from raypad._datasets.synthetic.scenes import write_specimens
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import say
from raypad._runtime.options import Location, Options, option
from raypad._scoring.sandbox.bubblewrap import require_bubblewrap
from raypad.errors import InputError
from raypad.evaluate import EvaluateConfig, evaluate
from raypad.ingest import IngestConfig, ingest
from raypad.results import Run
from raypad.train import TrainConfig, train

__all__ = ["DemoConfig", "demo"]

# A very small network from random weights, so that it needs no download and trains in a minute.
_BASELINE = {
    "architecture": "test_efficientnet",
    "weights": "random",
    "size": 224,
    "epochs": 8,
    "batch_size": 16,
    "learning_rate": 3e-3,
}


class DemoConfig(Options):
    """Draw fictitious cards and attacks on them, ingest them, train a baseline and evaluate three detectors."""

    out: Location = option("raypad-demo", "DIR", "A local folder for everything that it makes.")
    subjects: int = option(20, "N", "Card holders per country, to train on and again to test on.", ge=2)
    tracking: bool = option(True, "", "Log the run to an MLflow database in that folder.")


def demo(config: DemoConfig) -> Run:
    if not files.is_local(config.out):
        raise InputError(f"The demo writes to a local folder, not to {files.redacted(config.out)}.")
    out = Path(files.output(config.out))
    files.write(str(out / "SYNTHETIC.txt"), b"Every image here is drawn. Its figures say nothing of real cards.\n")
    for name, first in (("training", config.subjects), ("dataset", 0)):
        manifest = write_specimens(out / "photos" / name, range(first, first + config.subjects))
        ingest(IngestConfig(source=manifest, out=out / name, shard_mb=8))
    for folder, name in (("detector", "spectrum"), ("starter", "starter")):
        shutil.copytree(Path(__file__).with_name(folder), out / name, dirs_exist_ok=True)
    # The starter's conda file would need the network, so here it runs on raypad's Python.
    (out / "starter.yaml").write_text("kind: script\ncommand: [python, evaluate.py]\n")
    shared = {"device": "cpu", "tracking": config.tracking, "tracking_uri": f"sqlite:///{out}/store/mlflow.db"}
    statement = {"title": "Demo on synthetic specimens", "evaluation_type": "Technology, on synthetic images"}
    (out / "store").mkdir(exist_ok=True)
    with Cluster("local") as cluster:
        cluster.connect()
        train(TrainConfig(dataset=out / "training", out=out / "baseline", **_BASELINE, **shared))
        return evaluate(
            EvaluateConfig(
                dataset=f"synthetic specimens={out / 'dataset'}",
                model=[out / "baseline", out / "spectrum"],
                baseline="baseline",
                submission=out / "starter",
                describe=out / "starter.yaml",
                sandbox=_can_confine(),
                out=out / "store",
                report=statement,
                **shared,
            )
        )


def _can_confine() -> bool:
    try:
        require_bubblewrap()
    except InputError:
        say("bubblewrap does not work here, so the starter submission, which is raypad's own, runs unconfined.")
        return False
    return True


def _where_next(config: DemoConfig, run: Run) -> str:
    store = f"{files.absolute(config.out)}/store"
    mlflow = Path(sys.executable).with_name("mlflow")
    lines = [
        "These figures are synthetic: they show that the pipeline works, and say nothing about real cards.",
        f"Report:  {store}/runs/{run.run}/report.html",
        f"MLflow:  {shlex.join([str(mlflow), 'ui', '--backend-store-uri', f'sqlite:///{store}/mlflow.db'])}",
    ]
    return "\n".join(lines[: 2 + config.tracking])
