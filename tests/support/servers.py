"""Ray, MinIO and MLflow on loopback. Each is ended by the ids of the processes that were started for it."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

BIN = Path(sys.executable).parent

# The setting that keeps Ray on loopback also makes `ray start` refuse a second node.
_SECOND_NODE = """
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER, services.get_node_ip_address = True, lambda address=None: "127.0.0.1"
main()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def environment(ray_folder):
    """No telemetry, no cloud look-ups, no cluster of the user's, and S3 at the port that MinIO will take."""
    return {
        "RAY_TMPDIR": str(ray_folder),
        "RAYPAD_CACHE": f"{ray_folder}/cache",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:1/",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
        "AWS_ACCESS_KEY_ID": "raypad-tests",
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        "AWS_DEFAULT_REGION": "us-east-1",
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
    }


def wait_until(condition, what, seconds=120, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(pause)
    return found


def answers(url):
    try:
        urllib.request.urlopen(url, timeout=2).close()
    except urllib.error.HTTPError as error:
        return error.code < 500
    except OSError:
        return False
    return True


def command_line(process):
    """Empty once the process has ended, which it may do at any moment."""
    with suppress(psutil.Error):
        return process.cmdline()
    return []


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for each in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


@contextmanager
def running(command, log, **variables):
    with log.open("ab") as output:
        process = subprocess.Popen(
            list(map(str, command)), env=os.environ | variables, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            kill_tree(process)


@dataclass
class RayCluster:
    address: str
    dashboard: str
    folder: Path
    processes: list
    # A head writes its address here. Its own jobs look it up, and tests of a private cluster must not find it.
    ray_folder: str = field(default_factory=lambda: tempfile.mkdtemp(prefix="", dir=os.environ["RAY_TMPDIR"]))

    def actors(self, name, *other_nodes):
        """The processes of the actors of one class."""
        nodes = [psutil.Process(node.pid) for node in (*self.processes, *other_nodes)]
        family = [process for node in nodes for process in node.children(recursive=True)]
        return [process for process in family if name in " ".join(command_line(process))]

    @contextmanager
    def node(self, *arguments, **variables):
        log = self.folder / f"node-{secrets.token_hex(3)}.log"
        ports = [f"--dashboard-agent-listen-port={free_port()}", "--min-worker-port=0", "--max-worker-port=0"]
        program = [BIN / "ray"] if "--head" in arguments else [sys.executable, "-c", _SECOND_NODE]
        # A log monitor would poll the files of every worker that there has been, and no driver listens to it.
        settings = ["--num-cpus=1", "--num-gpus=0", "--include-log-monitor=false"]
        command = [*program, "start", "--block", *settings, *ports, *arguments]
        variables |= {"HOME": str(self.folder), "HF_HOME": _hub_cache(), "RAY_TMPDIR": self.ray_folder}
        with running(command, log, **variables) as process:
            wait_until(lambda: "Ray runtime started" in log.read_text() or process.poll() is not None, "a Ray node")
            assert process.poll() is None, log.read_text()
            yield process


def _hub_cache():
    return os.environ.get("HF_HOME") or str(Path.home() / ".cache" / "huggingface")


@contextmanager
def ray_cluster(folder, store_bytes=500_000_000, **settings):
    """`settings` override Ray's system config, on every node."""
    # Without this file in its home, a head asks the cloud's metadata addresses about its host.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    port = free_port()
    dashboard = free_port()
    cluster = RayCluster(f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}", folder, [])
    head = ["--head", f"--port={port}", f"--dashboard-port={dashboard}", f"--ray-client-server-port={free_port()}"]
    head += [f"--system-config={json.dumps(settings)}"]
    with ExitStack() as nodes:
        for role in (head, [f"--address={cluster.address}"]):
            cluster.processes.append(nodes.enter_context(cluster.node(*role, f"--object-store-memory={store_bytes}")))
        yield cluster


class Minio:
    def __init__(self, folder):
        self._folder = folder
        self._stack = ExitStack()

    def __enter__(self):
        url = os.environ["AWS_ENDPOINT_URL"]
        settings = {
            "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "HOME": str(self._folder),
        }
        command = ["minio", "server", self._folder / "data", "--address", url.removeprefix("http://")]
        self._stack.enter_context(running(command, self._folder / "log", **settings))
        wait_until(lambda: answers(f"{url}/minio/health/cluster"), "MinIO")
        return self

    def __exit__(self, *_):
        self._stack.close()


@contextmanager
def mlflow(folder):
    port = free_port()
    command = [BIN / "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    command += [f"--backend-store-uri=sqlite:///{folder}/mlflow.db", f"--artifacts-destination={folder}/artifacts"]
    with running(command, folder / "log", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"):
        wait_until(lambda: answers(f"http://127.0.0.1:{port}/health"), "MLflow")
        yield f"http://127.0.0.1:{port}"
