import json
import shutil
import signal
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import fsspec
import pytest
import yaml

from raypad._reporting import page
from raypad._runtime import files
from raypad.rescore import RescoreConfig, rescore
from raypad.results import Run
from tests.support.commands import Ran, command, rates_of, run_apart
from tests.support.data import grey, grey_rows, python_model, write_dataset, write_shard
from tests.support.evaluating import stored_scores
from tests.support.servers import kill_tree, wait_until

pytestmark = pytest.mark.usefixtures("scoring_here")


@contextmanager
def webhook():
    """Yields its URL, and the list that it adds each post to."""
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/HOOKSECRET", posts
        finally:
            server.shutdown()


def attacks(label, level, count, country="PER"):
    names = [f"{label}{level}-{number}.png" for number in range(count)]
    return [{"filename": name, "image": grey(level, name=name), "label": label, "country": country} for name in names]


# Six of these eight pass for bona fide.
PVC_CARDS = attacks("pvc", 20, 6) + attacks("pvc", 250, 2)
PVC_GATE = {"rate": "apcer", "at": "pinned_eer", "species": "*", "worse_by": "5%"}


# A watch on S3, with MLflow and a webhook, in which a new species has just arrived.


@dataclass(frozen=True)
class Alarm:
    """`first` is the pinned run, and `tick` the one that met the new shard. Tests change nothing in the bucket."""

    bucket: str
    config_file: Path
    tracking_uri: str
    first: Run
    tick: Ran
    posts: list

    @property
    def failed_gate(self):
        (gate,) = [gate for gate in self.tick.json["gates"] if not gate["passed"]]
        return gate

    @property
    def mlflow(self):
        from mlflow import MlflowClient

        return MlflowClient(self.tracking_uri)

    def tracked_runs(self):
        experiment = self.mlflow.get_experiment_by_name("watch")
        return self.mlflow.search_runs([experiment.experiment_id], order_by=["start_time"])

    def pooled_eers(self):
        """Before the new shard, and with it."""
        return [self.first.results[0].overall.pooled.eer, self.tick.result["overall"]["pooled"]["eer"]]


@pytest.fixture(scope="module")
def alarm(minio, mlflow_server, tmp_path_factory):
    bucket = f"s3://b{uuid.uuid4().hex[:12]}"
    fsspec.filesystem("s3", use_listings_cache=False).mkdir(bucket)
    config = {
        "model": python_model(f"{bucket}/m"),
        "dataset": {"field": [write_dataset(f"{bucket}/d", grey_rows(60), 3), f"{bucket}/new"]},
        "out": f"{bucket}/store",
        "tracking_uri": mlflow_server,
        "experiment": "watch",
        "bootstrap": 0,
        "actors": 1,
    }
    first = rescore(RescoreConfig(**config))

    write_shard(f"{bucket}/new/june.parquet", PVC_CARDS)
    files.write(f"{bucket}/new/july.parquet", b"PAR1 still on its way")
    config_file = tmp_path_factory.mktemp("alarm") / "config.yaml"
    with webhook() as (url, posts):
        config_file.write_text(yaml.safe_dump(config | {"pinned": first.run, "gates": [PVC_GATE], "webhook": url}))
        tick = run_apart("rescore", "--config", config_file, "--json")
        yield Alarm(bucket, config_file, mlflow_server, first, tick, posts)


def test_only_the_new_shard_is_scored_and_an_unfinished_one_waits(alarm):
    execution = alarm.tick.result["execution"]
    assert (execution["scored"], execution["reused"]) == (8, 60)
    assert "Waiting for" in alarm.tick.err


def test_a_tick_names_what_is_new(alarm):
    (change,) = alarm.tick.json["changes"]
    assert change["shards_added"] == [f"{alarm.bucket}/new/june.parquet"]
    assert change["new_species"] == ["pvc"]
    assert change["new_countries"] == ["PER"]
    assert change["new_images"]["eer"]["species"] == {"pvc": 0.75}


def test_a_tick_says_how_a_rate_moved(alarm):
    (change,) = alarm.tick.json["changes"]
    before, after = alarm.pooled_eers()
    movements = [movement for movement in change["movements"] if movement["slice"] == "" and movement["rate"] == "eer"]
    pooled = [movement for movement in movements if movement["view"] == "pooled"]
    assert [(movement["before"], movement["after"]) for movement in pooled] == [(before, after)]


def test_a_new_species_trips_a_gate(alarm):
    assert alarm.tick.code == 3
    assert alarm.failed_gate["name"] == "APCER of pvc at pinned_eer"
    assert alarm.failed_gate["value"] == 0.75


def test_mlflow_has_each_ticks_status_and_the_rates_so_far(alarm):
    runs = alarm.tracked_runs()
    assert [run.data.tags["raypad.status"] for run in runs] == ["ok", "ok", "gate_failed", "gate_failed"]
    history = alarm.mlflow.get_metric_history(runs[-1].info.run_id, "history/eer")
    assert [metric.value for metric in history] == alarm.pooled_eers()


def test_an_idle_tick_repeats_the_verdict_but_not_the_alarm_and_imports_nothing_heavy(alarm):
    arguments = ["-X", "importtime", "-m", "raypad", "rescore", "--config", alarm.config_file]
    idle = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert idle.returncode == 3
    assert "Nothing is new" in idle.stderr
    assert "APCER of pvc" in idle.stdout
    imported = {line.rpartition("|")[2].strip() for line in idle.stderr.splitlines()}
    assert "pyarrow" in imported
    assert not imported & {"ray", "torch", "mlflow"}
    assert len(alarm.tracked_runs()) == 4
    assert [post["gates"] for post in alarm.posts] == [[alarm.failed_gate]]


def test_the_run_folder_shows_the_change_and_keeps_the_webhook_secret(alarm):
    stored = files.list_files(f"{alarm.bucket}/store/runs/{alarm.tick.json['run']}")
    assert not any(b"HOOKSECRET" in files.read(file.uri) for file in stored.values())
    report = files.read_text(stored["report.html"].uri)
    assert "New species: pvc" in report
    assert "run by run" in report


def test_a_tick_equals_a_run_from_scratch(cli, alarm, tmp_path):
    datasets = ("--dataset", f"field={alarm.bucket}/d", "--dataset", f"field={alarm.bucket}/new/june.parquet")
    options = ("--model", f"{alarm.bucket}/m", "--out", tmp_path, "--no-tracking", "--bootstrap", 0, "--actors", 1)
    scratch = cli("sweep", *datasets, *options, "--json").result
    assert scratch["overall"]["species"] == alarm.tick.result["overall"]["species"]
    assert scratch["overall"]["pooled"] == alarm.tick.result["overall"]["pooled"]


# Watches on the local disk. Each is made once, and put back as it was for every test.


@dataclass(frozen=True)
class Watch:
    """A folder with a dataset `d`, a model `m` and a `store`, whose first run is `first`."""

    folder: Path
    first: str

    @property
    def tick(self):
        """The command line of a tick."""
        places = ("--dataset", self.folder / "d", "--model", self.folder / "m", "--out", self.folder / "store")
        return ("rescore", *places, "--no-tracking", "--bootstrap", 0)

    def tick_with(self, gate):
        """The same with a gate, and with the first run pinned."""
        config_file = self.folder / "config.yaml"
        config_file.write_text(yaml.safe_dump({"pinned": self.first, "gates": [gate]}))
        return (*self.tick, "--config", config_file)

    def score_count(self):
        return len(stored_scores(self.folder))


def rescore_in(folder, **options):
    places = {"dataset": folder / "d", "model": folder / "m", "out": folder / "store"}
    return rescore(RescoreConfig(**places, tracking=False, bootstrap=0, actors=1, **options))


def restore(snapshot, folder):
    """To the same path, so that runs name the same shards."""
    shutil.rmtree(folder)
    shutil.copytree(snapshot, folder)


@pytest.fixture(scope="module")
def first_tick(tmp_path_factory):
    """The watch after one tick on two shards, and a snapshot of its folder."""
    folder = tmp_path_factory.mktemp("watch")
    write_dataset(folder / "d", grey_rows(60))
    python_model(folder / "m")
    watch = Watch(folder, rescore_in(folder).run)
    return watch, shutil.copytree(folder, tmp_path_factory.mktemp("snapshot") / "first")


@pytest.fixture
def watch(first_tick):
    watch, snapshot = first_tick
    restore(snapshot, watch.folder)
    return watch


@pytest.fixture(scope="module")
def worse_tick(first_tick, tmp_path_factory):
    """A second run, pinned to the first, in which a worse model met a shard of easy attacks. And its snapshot."""
    watch, snapshot = first_tick
    restore(snapshot, watch.folder)
    python_model(watch.folder / "m", "return level - 15 * (level < 200)")
    write_shard(watch.folder / "d" / "easy.parquet", attacks("print", 250, 300))
    gate = {"rate": "apcer", "at": "pinned_eer", "worse_by": 0.01}
    run = rescore_in(watch.folder, pinned=watch.first, gates=[gate])
    return run, shutil.copytree(watch.folder, tmp_path_factory.mktemp("snapshot") / "worse")


@pytest.fixture
def worse_watch(first_tick, worse_tick):
    watch, _ = first_tick
    _, snapshot = worse_tick
    restore(snapshot, watch.folder)
    return watch


@pytest.mark.slow
def test_too_many_new_images_are_refused(cli, watch):
    write_shard(watch.folder / "d" / "june.parquet", PVC_CARDS)
    assert cli(*watch.tick, "--max-new-images", 7).refused("8 images", "--max-new-images")


@pytest.mark.slow
def test_a_failed_gate_passes_again_when_its_shard_is_removed(cli, watch):
    shard = watch.folder / "d" / "june.parquet"
    write_shard(shard, PVC_CARDS)
    assert cli(*watch.tick_with(PVC_GATE)).code == 3
    shard.unlink()
    mended = cli(*watch.tick_with(PVC_GATE))
    assert mended.code == 0
    assert "1 shard removed: 'june.parquet'" in mended.out


@pytest.mark.slow
def test_a_pinned_run_of_other_rows_is_refused(cli, watch):
    assert cli(*watch.tick_with(PVC_GATE), "--where", "country=PAN").refused("pinned run had another --where")


@pytest.mark.slow
def test_a_known_shard_that_is_not_whole_stops_the_tick_and_is_announced(cli, watch):
    shard = watch.folder / "d" / "part-1.parquet"
    shard.write_bytes(shard.read_bytes()[:100])
    shutil.rmtree(watch.folder / "store" / "memo")
    with webhook() as (url, posts):
        assert cli(*watch.tick, "--webhook", url).code == 1
    (post,) = posts
    assert post["status"] == "error"
    assert "part-1.parquet is being replaced" in post["text"]


@pytest.mark.slow
def test_a_failed_gate_is_announced_though_the_report_cannot_be_made(watch, monkeypatch):
    def faulty_page(*arguments, **options):
        raise ZeroDivisionError("a bug in a template")

    monkeypatch.setattr(page, "render", faulty_page)
    with webhook() as (url, posts), pytest.raises(ZeroDivisionError):
        rescore_in(watch.folder, gates=[{"rate": "eer", "max": 0}], webhook=url)
    assert [post["status"] for post in posts] == ["gate_failed"]


@pytest.mark.slow
def test_easy_new_attacks_do_not_hide_a_worse_model(worse_tick):
    run, _ = worse_tick
    verdicts = {gate.name: gate.passed for gate in run.gates if gate.name != "max_failures"}
    assert verdicts == {"APCER at pinned_eer": True, "APCER at pinned_eer on the pinned run's images": False}


@pytest.mark.slow
def test_a_changed_model_is_named_and_not_held_to_the_previous_runs_thresholds(worse_tick):
    run, _ = worse_tick
    assert run.changes[0].model_changed
    assert run.changes[0].new_images == {}
    assert "The model has changed since" in run.gates[-1].message


@pytest.mark.slow
def test_pruning_keeps_the_pinned_runs_scores(cli, worse_watch):
    assert cli("store", worse_watch.folder / "store", "--keep", 1, "--prune").code == 0
    assert worse_watch.score_count() == 60 + 360


@pytest.mark.slow
def test_pruning_keeps_an_unfinished_runs_scores(cli, worse_watch):
    store = worse_watch.folder / "store"
    assert cli(*worse_watch.tick).code == 0  # This run pins nothing.
    (store / "runs" / worse_watch.first / "results.json").unlink()  # As if it still ran.
    assert cli("store", store, "--keep", 1, "--prune").code == 0
    assert worse_watch.score_count() == 60 + 360


@pytest.mark.slow
def test_pruning_removes_only_what_the_kept_runs_do_not_use_and_only_when_asked(cli, worse_watch):
    last = cli(*worse_watch.tick, "--json").result
    show_sizes = ("store", worse_watch.folder / "store", "--keep", 1)
    assert "--prune" in cli(*show_sizes).out
    assert worse_watch.score_count() == 60 + 360

    assert cli(*show_sizes, "--prune").code == 0
    assert worse_watch.score_count() == 360
    again = cli(*worse_watch.tick, "--json", "--seed", 1).result
    assert again["execution"]["scored"] == 0
    assert rates_of(again) == rates_of(last)


@pytest.mark.slow
def test_a_threshold_of_minus_infinity_keeps_its_sign_on_new_images(tmp_path):
    """Higher means bona fide, and no bona fide image gets a score. Only -inf then reaches the end of the curve."""

    def shard(name, bona_fide_level):
        rows = attacks("bona_fide", bona_fide_level, 3) + attacks("print", bona_fide_level + 2, 1)
        rows += attacks("print", bona_fide_level + 100, 1)
        write_shard(tmp_path / "d" / name, rows)

    python_model(tmp_path / "m", "return level if level > 100 else float('nan')", higher="bona_fide")
    options = {"ap": 1, "max_failures": 1}
    shard("old.parquet", 10)
    first = rescore_in(tmp_path, **options)
    assert first.results[0].thresholds["bpcer1"].infinity == "-inf"

    shard("new.parquet", 20)
    gate = {"rate": "apcer", "at": "bpcer1", "images": "new", "max": "10%"}
    second = rescore_in(tmp_path, **options, pinned=first.run, gates=[gate])
    # It accepts every image that has a score, which is half of the attacks. +inf would accept none.
    assert second.changes[0].new_images["bpcer1"].apcer == 0.5
    assert second.results[0].overall.at["pinned_bpcer1"].apcer == 0.5
    assert second.gates[-1].name == "APCER at bpcer1 on the new images"
    assert second.gates[-1].value == 0.5


@pytest.mark.slow
def test_every_survives_a_bad_tick_overlaps_harmlessly_and_stops_on_sigterm(tmp_path):
    places = ("--dataset", tmp_path / "d", "--model", python_model(tmp_path / "m"), "--out", tmp_path / "store")
    loop = command("rescore", *places, "--no-tracking", "--actors", 1, "--every", "1s")
    logs = [tmp_path / "first.log", tmp_path / "second.log"]
    processes = [subprocess.Popen(loop, stderr=log.open("w"), stdout=subprocess.DEVNULL) for log in logs]
    try:
        wait_until(lambda: all("exit code 2" in log.read_text() for log in logs), "a bad tick")
        write_dataset(tmp_path / "next", grey_rows(40), 4).rename(tmp_path / "d")
        wait_until(lambda: all("Nothing is new" in log.read_text() for log in logs), "an idle tick")
        for process in processes:
            process.send_signal(signal.SIGTERM)
        assert [process.wait(30) for process in processes] == [0, 0]
    finally:
        for process in processes:
            kill_tree(process)

    runs = [json.loads(path.read_text()) for path in tmp_path.glob("store/runs/*/results.json")]
    all_rates = [rates_of(run["results"][0]) for run in runs]
    assert all_rates[0]["images"]["total"] == 40
    assert all(rates == all_rates[0] for rates in all_rates)
    assert not any("Traceback" in log.read_text() for log in logs)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("gates: [{rate: eer}]", "either max or worse_by"),
        ("gates: [{rate: apcer, max: 1%}]", "`at`"),
        ("gates: [{rate: eer, max: 5}]", "cannot be '5'"),
        ("gates: [{rate: bpcer0, max: 1%}]", "cannot be 'bpcer0'"),
        ("gates: [{rate: eer, worse_by: 1%}]", "--pinned"),
        ("gates: [{rate: eer, max: 1%, model: n}]", "'n'"),
        ("gates: [{rate: eer, max: 1%, dataset: e}]", "'e'"),
        ("gates: [{rate: apcer, at: 1, max: 1%, slice: device=*}]", "--by device"),
        ("gates: [{rate: bpcer50, max: 1%}]", "--ap 50"),
        ("gates: [{rate: apcer, at: dev_bpcer50, max: 1%}]", "--ap 50"),
        ("pinned: yesterday", "'yesterday'"),
        ("every: often", "'often'"),
    ],
)
def test_a_gate_or_a_duration_that_makes_no_sense_is_refused(cli, tmp_path, config, words):
    places = ("--dataset", write_dataset(tmp_path / "d", grey_rows(4)), "--model", python_model(tmp_path / "m"))
    (tmp_path / "c.yaml").write_text(config)
    ran = cli("rescore", *places, "--out", tmp_path / "store", "--device", "cpu", "--config", tmp_path / "c.yaml")
    assert ran.refused(words)
