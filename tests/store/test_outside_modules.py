"""A model's scores depend on the user's modules that it imports from outside its folder."""

import pytest

from raypad._models.folder import content_digest, open_model
from raypad._models.outside_modules import OutsideModule
from raypad._models.protocol import Profile
from raypad._store.fingerprints import Limits, ResolvedModel
from raypad._store.imported_modules import record_modules, with_changed_modules
from raypad._store.layout import Store
from raypad.errors import RunError
from tests.support.data import grey_rows, python_model, write_dataset, write_files
from tests.support.evaluating import arguments, scored_and_reused

CONFIG = "kind: python\nentry: net.py:load\n"
LOAD = "def load(device):\n    return lambda images: [weigh(image.mean()) for image in images]\n"


def pending(cli, folder):
    entries = cli(*arguments(folder, "--model", folder / "other", "--model", folder / "alone", "--dry-run")).json
    return {entry["model"]: entry["reason"] for entry in entries["pending"] if entry["images"]}


@pytest.mark.slow
def test_a_changed_module_is_noticed_by_each_model_that_imports_it_and_no_other(cli, tmp_path, monkeypatch):
    write_dataset(tmp_path / "d", grey_rows(4), shards=1)
    project = {"lab/__init__.py": "", "lab/heads.py": "from .tuning import weigh", "lab/tuning.py": "weigh = abs"}
    write_files(tmp_path / "project", project)
    write_files(tmp_path / "elsewhere", {"extra.py": "BIAS = 0"})
    monkeypatch.syspath_prepend(tmp_path / "project")
    importing = f"import sys\nsys.path.append('{tmp_path}/elsewhere')\n__import__('extra')\n"
    write_files(tmp_path / "m", {"model.yaml": CONFIG, "net.py": f"{importing}from lab.heads import weigh\n{LOAD}"})
    write_files(tmp_path / "other", {"model.yaml": CONFIG, "net.py": f"from lab.heads import weigh\n{LOAD}"})
    write_files(tmp_path / "alone", {"model.yaml": CONFIG, "net.py": f"weigh = abs\n{LOAD}"})
    everything = arguments(tmp_path, "--model", tmp_path / "other", "--model", tmp_path / "alone")
    first_eer = cli(*everything).json["results"][0]["overall"]["pooled"]["eer"]
    assert pending(cli, tmp_path) == {}

    write_files(tmp_path / "elsewhere", {"extra.py": "BIAS = 1"})
    assert pending(cli, tmp_path) == {"m": "its imported modules changed"}

    write_files(tmp_path / "project", {"lab/tuning.py": "weigh = lambda level: -level"})
    results = {result["model"]: result for result in cli(*everything).json["results"]}
    assert [scored_and_reused(results[name]) for name in ("m", "other", "alone")] == [(4, 0), (4, 0), (0, 4)]
    assert results["m"]["overall"]["pooled"]["eer"] == 1 - first_eer
    assert pending(cli, tmp_path) == {}

    write_files(tmp_path / "project", project)
    write_files(tmp_path / "elsewhere", {"extra.py": "BIAS = 0"})
    assert pending(cli, tmp_path) == {}


@pytest.mark.usefixtures("scoring_here")
def test_a_new_version_is_scored_again_and_named_in_the_result(cli, tmp_path):
    write_dataset(tmp_path / "d", grey_rows(4), shards=1)
    for version in ("1.10", "1.1"):
        write_files(tmp_path / "m", {"model.yaml": f"{CONFIG}version: {version}", "net.py": f"weigh = abs\n{LOAD}"})
        result = cli(*arguments(tmp_path)).result
        assert (scored_and_reused(result), result["provenance"]["model_version"]) == ((4, 0), version)


def test_a_worker_refuses_to_add_scores_with_a_changed_module_that_the_driver_cannot_see(tmp_path):
    model = open_model("m", str(python_model(tmp_path / "m")), content_digest)
    resolved = ResolvedModel(model, Profile.reference("cpu"), Limits(30, 300))
    store = Store(str(tmp_path / "store"))
    record_modules(store, resolved, {"lab": OutsideModule("/only/on/workers/lab.py", None, "before")})
    assert with_changed_modules(store, resolved) is resolved
    with pytest.raises(RunError, match="`version`"):
        record_modules(store, resolved, {"lab": OutsideModule("/only/on/workers/lab.py", None, "after")})
