import json
import os
import re
import shutil
import subprocess

import pytest

from tests.support.commands import command


@pytest.mark.slow
def test_the_demo_runs_on_a_private_cluster_that_talks_to_loopback_only(tmp_path):
    if not shutil.which("strace") or not shutil.which("bwrap"):
        pytest.skip("needs strace and bubblewrap")
    # The switches that keep other tests quiet are taken away. A network of its own keeps a mistake harmless.
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("RAY_", "MLFLOW_", "AWS_"))}
    kept |= {"HOME": str(tmp_path), "RAY_TMPDIR": os.environ["RAY_TMPDIR"]}
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net"]
    traced = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto", "-o", tmp_path / "calls"]
    demo = command("demo", "--subjects", 4, "--out", tmp_path / "demo")
    done = subprocess.run([*offline, *traced, *demo], env=kept, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "These figures are synthetic" in done.stdout
    assert "mlflow ui --backend-store-uri" in done.stdout

    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', (tmp_path / "calls").read_text()))
    assert "127.0.0.1" in " ".join(addresses)
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}

    (results,) = (tmp_path / "demo").glob("store/runs/*/results.json")
    by_model = {result["model"]: result for result in json.loads(results.read_text())["results"]}
    assert {name: result["baseline"] for name, result in by_model.items()} == {
        "spectrum": False,
        "starter": False,
        "baseline": True,
    }
    assert not any(result["unranked"] or result["images"]["seen_in_training"] for result in by_model.values())
    assert len(by_model["spectrum"]["by"]["country"]) == 4
    assert by_model["spectrum"]["overall"]["species"]["screen"]["auc"] > 0.8
