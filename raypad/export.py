"""`raypad export`: a model as ONNX, with its threshold, its measured rates and a check of its scores."""

from contextlib import closing
from pathlib import Path

from raypad._exporting import converting, instructions, measuring, preprocessing
from raypad._exporting.checking import check_export
from raypad._exporting.interface import BATCH, input_shape
from raypad._exporting.options import ThresholdOptions
from raypad._exporting.thresholds import threshold_and_rates
from raypad._models import export_record
from raypad._models.export_record import Exported
from raypad._models.folder import Model, content_digest, open_model
from raypad._pipeline.photos import find_photos
from raypad._pipeline.publishing import timestamp
from raypad._runtime import files
from raypad._runtime.console import say, some
from raypad._runtime.names import named
from raypad._runtime.options import Location, option
from raypad._runtime.outputs import require_outside
from raypad._scoring.sandbox.processes import Scratch
from raypad._store.fingerprints import versions
from raypad.errors import InputError

__all__ = ["ExportConfig", "Exported", "export"]


class ExportConfig(ThresholdOptions):
    """Write a model as ONNX, with its threshold and what a deployer must know, and check its scores."""

    model: Location = option(..., "MODEL", "A model of your own, as `raypad evaluate` takes it.")
    out: Location = option(..., "FOLDER", "A new or empty folder, or an earlier export: a path or a URI.")
    count: int = option(64, "N", "On how many images to check the export.", ge=4)
    tolerance: float = option(
        0.001, "X", "Exit 3 if a score differs by more than this share of it, or by more than this under 1.", ge=0
    )


def export(config: ExportConfig) -> Exported:
    """The folder is written even if the check fails, and then says so."""
    out = files.output(config.out)
    ((name, uri),) = named([config.model]).items()
    model = open_model(name, uri, content_digest, tracking_uri=config.tracking_uri)
    converting.require_exportable(model)
    _require_free(out, model)
    dataset = find_photos(config.dataset, config._renames()).dataset if config.dataset else None
    run_results = measuring.results_of_run(model, config.run, config.run_dataset) if config.run else []

    with closing(Scratch()) as scratch:
        source = scratch.path / "source"
        draft = scratch.path / "export"
        say(f"Converting {model.name} to ONNX")
        model.copy_to(source)
        own_scorer = converting.load(model.config, source, f"The model {model.location}")
        onnx_config = converting.convert(model, source, draft)
        exported_scorer = converting.load(onnx_config, draft, f"The ONNX graph that was made of {model.location}")

        threshold, rates = threshold_and_rates(model, config.model, config, run_results, dataset, out)
        check = check_export(
            own_scorer, exported_scorer, dataset, count=config.count, tolerance=config.tolerance, threshold=threshold
        )
        exported = Exported(
            model=model.name,
            model_digest=model.digest,
            input_shape=[BATCH, *input_shape(onnx_config)],
            preprocessing=preprocessing.steps_for(onnx_config),
            higher=onnx_config.higher,
            threshold=threshold,
            rates=rates,
            check=check,
            created=timestamp(),
            versions=versions(),
        )
        (draft / "README.md").write_text(instructions.readme(exported, onnx_config), encoding="utf-8")
        _publish(draft, exported, out)
    return exported


def _require_free(out: str, model: Model) -> None:
    """A folder's every file is part of its model, and an export would overwrite some."""
    place = files.redacted(out)
    require_outside(out, model.location, "--out")
    if config_file := model.contents.listed_files.get(converting.CONFIG_FILE):  # A YAML file may have pointed there.
        require_outside(out, config_file.uri.rpartition("/")[0], "--out")
    if files.stat(out):
        raise InputError(f"--out names the file {place}. Give a folder.")
    present = [name for name in files.list_files(out) if not files.is_hidden(name)]
    if present and not export_record.is_export(out):
        raise InputError(f"{place} holds {some(present, len(present))}, and is no export. Give a new or empty folder.")


def _publish(draft: Path, exported: Exported, out: str) -> None:
    """A folder is a model while it has `model.yaml`, so that is removed first and written last."""
    files.remove(f"{out}/{converting.CONFIG_FILE}")
    files.remove(f"{out}/{converting.FINDER_FILE}")  # An earlier export may have had one.
    files.write(f"{out}/{export_record.FILE}", exported.model_dump_json(indent=1).encode())
    for path in sorted(draft.iterdir(), key=lambda path: path.name == converting.CONFIG_FILE):
        files.write(f"{out}/{path.name}", path.read_bytes())


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("export")
