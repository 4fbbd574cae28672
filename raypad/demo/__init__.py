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

__all__ = ["DemoConfig", "demo"]

_PACKAGE = Path(__file__).parent
# Each detector's name, and its function in detector/detector.py.
_DETECTORS = {"forensic": "forensic", "one-design": "one_design", "spectrum": "spectrum"}
# Small shards give every actor something to score.
_SHARD_MB = 2
# Far from the holders that are tested, also those that a run with more --subjects left in the folder.
_FIRST_TRAINING_SUBJECT = 1_000_000


class DemoConfig(Options):
    """Draw fictitious cards and attacks on them, ingest them, and evaluate four detectors on Ray."""

    out: Location = option("raypad-demo", "DIR", "A local folder for everything that it makes.")
    subjects: int = option(10, "N", "Card holders per country to test on. Each gives five photos.", ge=2)
    tracking: bool = option(True, "", "Log the run to an MLflow database in that folder.")
    train: bool = option(False, "", "Also train a baseline on Ray Train, on other card holders. It takes minutes.")


def demo(config: DemoConfig) -> Run:
    if not files.is_local(config.out):
        raise InputError(f"The demo writes to a local folder, not to {files.redacted(config.out)}.")
    out = Path(files.output(config.out))
    files.write(str(out / "SYNTHETIC.txt"), b"Every image here is drawn. Its figures say nothing of real cards.\n")
    (out / "store").mkdir(exist_ok=True)

    dataset = _draw_dataset(out, "dataset", range(config.subjects))
    models = _copy_detectors(out)
    submission = _copy_starter(out)
    # One private cluster serves both training and scoring.
    with Cluster("local") as cluster:
        cluster.connect()
        if config.train:
            models.append(_train_baseline(config, out))
        evaluation = EvaluateConfig(
            dataset=f"synthetic specimens={dataset}",
            model=models,
            baseline=["baseline"] if config.train else [],
            submission=submission,
            describe=out / "starter.yaml",
            sandbox=_can_confine(),
            out=out / "store",
            executor="ray",
            device="cpu",
            tracking=config.tracking,
            tracking_uri=_tracking_uri(out),
            report={"title": "Demo on synthetic specimens", "evaluation_type": "Technology, on synthetic images"},
        )
        return evaluate(evaluation)


def _draw_dataset(out: Path, name: str, subjects: range) -> Path:
    manifest = write_specimens(out / "photos" / name, subjects)
    ingest(IngestConfig(source=manifest, out=out / name, shard_mb=_SHARD_MB))
    return out / name


def _copy_detectors(out: Path) -> list[Path]:
    """Each becomes a model folder, like one that a user would write."""
    for name, function in _DETECTORS.items():
        files.write(str(out / name / "detector.py"), (_PACKAGE / "detector" / "detector.py").read_bytes())
        description = f"kind: python\nentry: detector.py:{function}\nhigher: attack\n"
        files.write(str(out / name / "model.yaml"), description.encode())
    return [out / name for name in _DETECTORS]


def _copy_starter(out: Path) -> Path:
    shutil.copytree(_PACKAGE / "starter", out / "starter", dirs_exist_ok=True)
    # The starter's conda file would need the network, so here it runs on raypad's Python.
    (out / "starter.yaml").write_text("kind: script\ncommand: [python, evaluate.py]\n")
    return out / "starter"


def _train_baseline(config: DemoConfig, out: Path) -> Path:
    """A very small network from random weights, so that it needs no download. It sees twice as many card holders."""
    from raypad.train import TrainConfig, train

    subjects = range(_FIRST_TRAINING_SUBJECT, _FIRST_TRAINING_SUBJECT + 2 * config.subjects)
    training = TrainConfig(
        dataset=_draw_dataset(out, "training", subjects),
        out=out / "baseline",
        architecture="test_efficientnet",
        weights="random",
        size=224,
        epochs=8,
        batch_size=16,
        learning_rate=3e-3,
        executor="ray",
        device="cpu",
        tracking=config.tracking,
        tracking_uri=_tracking_uri(out),
    )
    train(training)
    return out / "baseline"


def _tracking_uri(out: Path) -> str:
    return f"sqlite:///{out}/store/mlflow.db"


def _can_confine() -> bool:
    try:
        require_bubblewrap()
    except InputError:
        say("bubblewrap does not work here, so the starter submission, which is raypad's own, runs unconfined.")
        return False
    return True


def _where_next(config: DemoConfig, run: Run) -> str:
    """The demo's last words on the terminal."""
    out = Path(files.absolute(config.out))
    lines = [
        "forensic looks for halftone dots, moire and the seam of a pasted portrait. The report shows the others' gaps:",
        "one-design seeks the seam only on the left, spectrum seeks none, and starter looks only for moire.",
        "These figures are synthetic: they show that the pipeline works, and say nothing about real cards.",
        f"Report:  {out}/store/runs/{run.run}/report.html",
    ]
    if config.tracking:
        mlflow = Path(sys.executable).with_name("mlflow")
        lines.append(f"MLflow:  {shlex.join([str(mlflow), 'ui', '--backend-store-uri', _tracking_uri(out)])}")
    return "\n".join(lines)
