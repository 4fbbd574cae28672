"""Every file of configs/, jobs/ and infra/ is loaded, and every command in them is parsed by its own program."""

import gzip
import importlib
import os
import re
import shlex
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.support.data import grey_rows, python_model, write_dataset

ROOT = Path(__file__).parents[1]
MANIFESTS = {path.name: yaml.safe_load(path.read_text()) for path in (ROOT / "infra" / "kubernetes").iterdir()}


class ParsedError(Exception):
    pass


@pytest.fixture
def parsed(cli, monkeypatch):
    """The config that a `python -m raypad.NAME` line comes to."""

    def parse(words):
        name = words[2].removeprefix("raypad.")
        assert words[:2] == ["python", "-m"]

        def stop(config):
            raise ParsedError(config)

        monkeypatch.setattr(importlib.import_module(words[2]), name, stop)
        monkeypatch.chdir(ROOT / "configs")
        with pytest.raises(ParsedError) as stopped:
            pytest.fail(cli(name, *(word.removeprefix("/configs/") for word in words[3:])).err)
        return stopped.value.args[0]

    return parse


@pytest.mark.parametrize("path", sorted((ROOT / "configs").iterdir()), ids=lambda path: path.name)
def test_each_config_is_valid_for_the_command_that_it_names(path, parsed):
    name = re.search(rf"raypad (\w+) --config configs/{path.name}", path.read_text())[1]
    assert parsed(["python", "-m", f"raypad.{name}", "--config", path.name]).out.startswith("s3://")


def test_the_gates_that_are_commented_out_are_valid_too(parsed, tmp_path):
    (tmp_path / "c.yaml").write_text(
        re.sub(r"# (- \{|pinned:)", r"\1", (ROOT / "configs" / "rescore.yaml").read_text())
    )
    assert len(parsed(["python", "-m", "raypad.rescore", "--config", str(tmp_path / "c.yaml")]).gates) == 5


def after_submit(words):
    from ray.dashboard.modules.job.cli import submit

    assert words[:3] == ["ray", "job", "submit"]
    return list(submit.make_context("submit", words[3:]).params["entrypoint"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["evaluate", "train", "sweep", "rescore"])
def test_each_job_script_submits_a_valid_command(name, parsed):
    words = shlex.split((ROOT / "jobs" / f"{name}.sh").read_text().splitlines()[-1])[1:-1]
    assert type(parsed(after_submit(words))).__module__ == f"raypad.{name}"


def test_a_job_script_runs_and_uploads_only_code_and_configs(cluster, tmp_path):
    # The model reports where raypad came from, and what came with it.
    body = f"""
        import glob, raypad
        open('{tmp_path}/seen', 'w').write(str(glob.glob(raypad.__path__[0] + '/../../../*_files/*/*')))
        return level
    """
    places = ["--dataset", write_dataset(tmp_path / "d", grey_rows(8)), "--model", python_model(tmp_path / "m", body)]
    places += ["--dev", "d", "--out", tmp_path / "store", "--no-tracking"]
    subprocess.run(
        [ROOT / "jobs" / "sweep.sh", *places],
        env=os.environ | {"RAY_API_SERVER_ADDRESS": cluster.dashboard},
        check=True,
    )
    uploaded = {Path(path).name for path in yaml.safe_load((tmp_path / "seen").read_text())}
    assert uploaded == {"raypad", *(path.name for path in (ROOT / "configs").iterdir())}
    assert len(list((tmp_path / "store").glob("runs/*/matrix.csv"))) == 1


def strict(schema):
    """Kubernetes drops unknown fields silently, so a misspelt one must fail here."""
    if isinstance(schema, list):
        return list(map(strict, schema))
    if not isinstance(schema, dict):
        return schema
    closed = {key: strict(value) for key, value in schema.items()}
    if schema.get("type") == "object" and "properties" in schema:
        closed["additionalProperties"] = False
    return closed


def schema_of(shared, kind):
    text = gzip.decompress((shared / "data" / "kuberay" / f"ray.io_{kind.lower()}s.yaml.gz").read_bytes())
    (version,) = (each for each in yaml.load(text, yaml.CSafeLoader)["spec"]["versions"] if each["name"] == "v1")
    return strict(version["schema"]["openAPIV3Schema"])


@pytest.mark.parametrize(("name", "longest"), [("cluster.yaml", 53), ("job.yaml", 47)])
def test_kuberay_manifests_fit_their_schemas(shared, name, longest):
    manifest = MANIFESTS[name]
    validator = jsonschema.Draft4Validator(schema_of(shared, manifest["kind"]))
    validator.validate(manifest)
    assert not validator.is_valid(manifest | {"spec": manifest["spec"] | {"entrypiont": "x"}})
    assert len(manifest["metadata"]["name"]) <= longest


@pytest.mark.slow
def test_the_schedule_and_the_job_fit_the_cluster(shared, parsed):
    cluster, schedule = MANIFESTS["cluster.yaml"], MANIFESTS["schedule.yaml"]["spec"]
    pod = schedule["jobTemplate"]["spec"]["template"]
    jsonschema.Draft4Validator(
        schema_of(shared, "RayJob")["properties"]["spec"]["properties"]["submitterPodTemplate"]
    ).validate(pod)
    (container,) = pod["spec"]["containers"]
    variables = {each["name"]: each for each in container["env"]}
    assert schedule["concurrencyPolicy"] == "Forbid"
    assert (
        variables["RAY_AUTH_TOKEN"]["valueFrom"]["secretKeyRef"]["name"] == cluster["spec"]["authOptions"]["secretName"]
    )
    scheduled = parsed(after_submit(container["command"]))
    job = parsed(shlex.split(MANIFESTS["job.yaml"]["spec"]["entrypoint"]))
    assert scheduled.gates
    assert job.dev == "dev"
    assert scheduled.device == job.device == "cuda"
    assert f"ray=={cluster['spec']['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    assert set(MANIFESTS) == {"cluster.yaml", "job.yaml", "schedule.yaml"}


@pytest.mark.slow
def test_the_compose_files_commands_parse_and_its_ports_are_on_loopback():
    from mlflow.cli import server
    from ray.scripts.scripts import start

    services = yaml.safe_load((ROOT / "infra" / "compose.yaml").read_text())["services"]
    for name, program in (("head", start), ("worker", start), ("mlflow", server)):
        assert program.make_context(name, services[name]["command"][2:]).params
    assert all(port.startswith("127.0.0.1:") for each in services.values() for port in each.get("ports", ()))


def test_the_image_copies_only_files_that_exist_and_are_let_in():
    sources = re.findall(r"^COPY (?!--from)(.*) \S+$", (ROOT / "infra" / "Dockerfile").read_text(), re.M)
    copied = " ".join(sources).split()
    allowed = re.findall(r"^!(.*)", (ROOT / "infra" / "Dockerfile.dockerignore").read_text(), re.M)
    assert sorted(copied) == sorted(allowed)
    assert all((ROOT / name).exists() for name in copied)
