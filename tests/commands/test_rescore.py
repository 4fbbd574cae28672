import json
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import yaml

from raypad._runtime import files
from tests.support.commands import command, rates_of
from tests.support.data import grey, grey_rows, python_model, write_dataset, write_shard
from tests.support.servers import kill_tree, wait_until


@contextmanager
def webhook():
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/HOOKSECRET", posts
        server.shutdown()


def attacks(label, level, count, country="PER"):
    return [
        {"filename": f"{label}{level}-{at}.png", "image": grey(level), "label": label, "country": country}
        for at in range(count)
    ]


def test_a_shard_with_a_new_species_is_scored_named_and_trips_a_gate(cli, cluster, bucket, mlflow_server, tmp_path):
    from mlflow import MlflowClient

    def tracked():
        client = MlflowClient(mlflow_server)
        return client, client.search_runs(
            [client.get_experiment_by_name("watch").experiment_id], order_by=["start_time"]
        )

    def tick(*flags, **more):
        (tmp_path / "c.yaml").write_text(yaml.safe_dump(config | more))
        return cli("rescore", "--config", tmp_path / "c.yaml", *flags)

    config = {
        "model": python_model(f"{bucket}/m"),
        "dataset": {"field": [write_dataset(f"{bucket}/d", grey_rows(60), 3), f"{bucket}/new"]},
        "out": f"{bucket}/store",
        "tracking_uri": mlflow_server,
        "experiment": "watch",
        "bootstrap": 0,
    }
    first = tick("--json").json
    config |= {
        "pinned": first["run"],
        "gates": [{"rate": "apcer", "at": "pinned_eer", "species": "*", "worse_by": "5%"}],
    }
    write_shard(f"{bucket}/new/june.parquet", attacks("pvc", 20, 6) + attacks("pvc", 250, 2))
    files.write(f"{bucket}/new/july.parquet", b"PAR1 still on its way")
    assert tick("--max-new-images", 7).refused("8 images", "--max-new-images")

    with webhook() as (url, posts):
        ran = tick("--json", webhook=url)
        (change,), (failed,) = ran.json["changes"], [gate for gate in ran.json["gates"] if not gate["passed"]]
        assert (ran.code, ran.result["execution"]["scored"], ran.result["execution"]["reused"]) == (3, 8, 60)
        assert "Waiting for" in ran.err
        assert (change["shards_added"], change["new_species"], change["new_countries"]) == (
            [f"{bucket}/new/june.parquet"],
            ["pvc"],
            ["PER"],
        )
        assert change["new_images"]["eer"]["species"] == {"pvc": 0.75}
        (moved,) = (
            each for each in change["movements"] if (each["slice"], each["view"], each["rate"]) == ("", "pooled", "eer")
        )
        assert (moved["before"], moved["after"]) == (
            first["results"][0]["overall"]["pooled"]["eer"],
            ran.result["overall"]["pooled"]["eer"],
        )
        assert (failed["name"], failed["value"]) == ("APCER of pvc at pinned_eer", 0.75)
        client, runs = tracked()
        assert [run.data.tags["raypad.status"] for run in runs] == ["ok", "ok", "gate_failed", "gate_failed"]
        assert [each.value for each in client.get_metric_history(runs[-1].info.run_id, "history/eer")] == [
            moved["before"],
            moved["after"],
        ]

        idle = subprocess.run(
            [sys.executable, "-X", "importtime", *command("rescore", "--config", tmp_path / "c.yaml")[1:]],
            capture_output=True,
            text=True,
        )
        assert (idle.returncode, "Nothing is new" in idle.stderr, "APCER of pvc" in idle.stdout) == (3, True, True)
        assert not {line.rpartition("|")[2].strip() for line in idle.stderr.splitlines()} & {"ray", "torch", "mlflow"}
        assert len(tracked()[1]) == 4
    assert [post["gates"] for post in posts] == [[failed]]
    stored = files.list_files(f"{bucket}/store/runs/{ran.json['run']}")
    assert not any(b"HOOKSECRET" in files.read(file.uri) for file in stored.values())
    assert all(text in files.read_text(stored["report.html"].uri) for text in ("New species: pvc", "run by run"))

    files.remove(f"{bucket}/new/july.parquet")
    places = ("--dataset", f"field={bucket}/d", "--dataset", f"field={bucket}/new", "--model", f"{bucket}/m")
    scratch = cli("sweep", *places, "--out", tmp_path / "other", "--no-tracking", "--bootstrap", 0, "--json").result
    assert scratch["overall"]["species"] == ran.result["overall"]["species"]
    assert scratch["overall"]["pooled"] == ran.result["overall"]["pooled"]

    files.remove(f"{bucket}/new/june.parquet")
    mended = tick()
    assert (mended.code, "1 shard removed: 'june.parquet'" in mended.out) == (0, True)


def test_easy_new_attacks_do_not_hide_a_worse_model_and_pruning_keeps_the_pinned_run(cli, cluster, tmp_path):
    places = ("--dataset", write_dataset(tmp_path / "d", grey_rows(60)), "--model", python_model(tmp_path / "m"))
    tick = ("rescore", *places, "--out", tmp_path / "store", "--no-tracking", "--bootstrap", 0, "--json")
    first = cli(*tick).json
    python_model(tmp_path / "m", "return level - 15 * (level < 200)")
    write_shard(tmp_path / "d" / "easy.parquet", attacks("print", 250, 300))
    (tmp_path / "c.yaml").write_text(
        f"pinned: {first['run']}\ngates: [{{rate: apcer, at: pinned_eer, worse_by: 0.01}}]"
    )
    ran = cli(*tick, "--config", tmp_path / "c.yaml")
    verdicts = {gate["name"]: gate["passed"] for gate in ran.json["gates"] if gate["name"] != "max_failures"}
    assert verdicts == {"APCER at pinned_eer": True, "APCER at pinned_eer on the pinned run's images": False}
    assert (ran.json["changes"][0]["model_changed"], ran.json["changes"][0]["new_images"]) == (True, {})

    assert "The model has changed since" in ran.json["gates"][-1]["message"]
    assert cli(*tick, "--config", tmp_path / "c.yaml", "--where", "country=PAN").refused(
        "pinned run had another --where"
    )
    whole = (shard := tmp_path / "d" / "easy.parquet").read_bytes()
    shard.rename(tmp_path / "whole")
    shard.write_bytes(whole[:100])
    shutil.rmtree(tmp_path / "store" / "memo")
    with webhook() as (url, posts):
        assert cli(*tick, "--webhook", url).code == 1
    assert [(post["status"], "easy.parquet is being replaced" in post["text"]) for post in posts] == [("error", True)]
    (tmp_path / "whole").replace(shard)

    def tables():
        return len(list((tmp_path / "store").glob("scores/*/*.arrow")))

    prune = ("store", tmp_path / "store", "--keep", 1)
    assert (cli(*prune, "--prune").code, tables()) == (0, 5)
    last = cli(*tick)
    assert ("--prune" in cli(*prune).out, tables()) == (True, 5)
    (tmp_path / "store" / "runs" / first["run"] / "results.json").rename(tmp_path / "aside")  # As if it still ran.
    assert (cli(*prune, "--prune").code, tables()) == (0, 5)
    (tmp_path / "aside").rename(tmp_path / "store" / "runs" / first["run"] / "results.json")
    assert (cli(*prune, "--prune").code, tables()) == (0, 3)
    again = cli(*tick, "--seed", 1).result
    assert (again["execution"]["scored"], rates_of(again)) == (0, rates_of(last.result))


def test_every_survives_a_bad_tick_overlaps_harmlessly_and_stops_on_sigterm(cluster, tmp_path):
    places = ("--dataset", tmp_path / "d", "--model", python_model(tmp_path / "m"), "--out", tmp_path / "store")
    loop = command("rescore", *places, "--no-tracking", "--address", cluster.address, "--actors", 1, "--every", "1s")
    logs = [tmp_path / f"{at}.log" for at in range(2)]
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
    results = [
        rates_of(json.loads(path.read_text())["results"][0]) for path in tmp_path.glob("store/runs/*/results.json")
    ]
    assert results[0]["images"]["total"] == 40
    assert all(each == results[0] for each in results)
    assert not any("Traceback" in log.read_text() for log in logs)


def test_a_gate_or_a_duration_that_makes_no_sense_is_refused(cli, tmp_path):
    places = ("--dataset", write_dataset(tmp_path / "d", grey_rows(4)), "--model", python_model(tmp_path / "m"))
    tick = ("rescore", *places, "--out", tmp_path / "store", "--device", "cpu", "--config", tmp_path / "c.yaml")
    refusals = {
        "gates: [{rate: eer}]": "either max or worse_by",
        "gates: [{rate: apcer, max: 1%}]": "`at`",
        "gates: [{rate: eer, max: 5}]": "cannot be '5'",
        "gates: [{rate: eer, worse_by: 1%}]": "--pinned",
        "gates: [{rate: eer, max: 1%, model: n}]": "'n'",
        "gates: [{rate: apcer, at: 1, max: 1%, slice: device=*}]": "--by device",
        "gates: [{rate: bpcer50, max: 1%}]": "--ap 50",
        "pinned: yesterday": "'yesterday'",
        "every: often": "'often'",
    }
    for text, words in refusals.items():
        (tmp_path / "c.yaml").write_text(text)
        assert cli(*tick).refused(words), text
