import json
import os
import re
import runpy
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from tests.support.commands import command

pytestmark = pytest.mark.slow

DETECTORS = Path(__file__).parents[2] / "raypad" / "demo" / "detector" / "detector.py"


@dataclass
class TracedDemo:
    output: str
    progress: str
    addresses: set[str]
    results: dict[str, dict]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """One run with training, so that Ray Train's connections are traced too."""
    if not shutil.which("strace") or not shutil.which("bwrap"):
        pytest.skip("needs strace and bubblewrap")
    folder = tmp_path_factory.mktemp("demo")
    # The switches that keep other tests quiet are taken away. A network of its own keeps a mistake harmless.
    variables = {key: value for key, value in os.environ.items() if not key.startswith(("RAY_", "MLFLOW_", "AWS_"))}
    variables |= {"HOME": str(folder), "RAY_TMPDIR": os.environ["RAY_TMPDIR"]}
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net"]
    # strace stops a new thread at every call until it makes a traced one. Each begins with the last of these.
    calls = "trace=connect,bind,sendto,set_robust_list"
    traced = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", calls, "-o", folder / "calls"]
    raypad = command("demo", "--subjects", 2, "--train", "--out", folder / "demo")

    done = subprocess.run([*offline, *traced, *raypad], env=variables, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    addresses = re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', (folder / "calls").read_text())
    (results_file,) = (folder / "demo").glob("store/runs/*/results.json")
    results = json.loads(results_file.read_text())["results"]
    return TracedDemo(done.stdout, done.stderr, set(addresses), {result["model"]: result for result in results})


def test_its_private_cluster_talks_to_loopback_only(demo):
    assert "127.0.0.1" in " ".join(demo.addresses)
    assert demo.addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_its_steps_know_that_their_cluster_cannot_grow(demo):
    assert "Scoring 40 images" in demo.progress
    assert "if the cluster grows" not in demo.progress


def test_it_ends_by_saying_where_to_look(demo):
    assert "These figures are synthetic" in demo.output
    assert "mlflow ui --backend-store-uri" in demo.output


def test_it_ranks_four_detectors_beside_a_baseline_that_saw_other_cards(demo):
    is_baseline = {name: result["baseline"] for name, result in demo.results.items()}
    assert is_baseline == {
        "forensic": False,
        "one-design": False,
        "spectrum": False,
        "starter": False,
        "baseline": True,
    }
    for result in demo.results.values():
        assert not result["unranked"]
        assert not result["images"]["seen_in_training"]


def test_the_forensic_detector_is_good_and_comes_first(demo):
    assert demo.results["forensic"]["rank"] == 1
    assert demo.results["forensic"]["overall"]["worst_species"]["eer"] < 0.1


@pytest.mark.parametrize("name", ["spectrum", "starter"])
def test_two_detectors_see_screens_and_are_blind_to_composites(demo, name):
    species = demo.results[name]["overall"]["species"]
    assert species["screen"]["auc"] > 0.8
    assert species["composite"]["auc"] < 0.8
    assert len(demo.results[name]["by"]["country"]) == 4


def test_one_detector_is_weak_where_the_portrait_is_on_the_right(demo):
    countries = demo.results["one-design"]["by"]["country"]
    aucs = {name: rates["species"]["composite"]["auc"] for name, rates in countries.items()}
    assert min(aucs["Arvenia"], aucs["Corvessa"]) > max(aucs["Brumaland"], aucs["Duskmoor"])


@pytest.mark.parametrize("shape", [(600, 800), (12, 16), (4, 900)])
def test_a_picture_with_no_card_still_gets_a_score(shape):
    predict = runpy.run_path(str(DETECTORS))["forensic"]("cpu")
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    assert np.isfinite(predict([noise, np.zeros_like(noise)])).all()
