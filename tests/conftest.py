"""Real servers, each started once and only when a test asks for it."""

import gc
import os
import shutil
import signal
import tempfile
import uuid
from collections import defaultdict
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import pytest

from tests.support import servers
from tests.support.startup import sitecustomize

# Set before Ray is imported, and inherited by every process that a test starts.
_RAY_FOLDER = tempfile.mkdtemp(prefix="rp")
os.environ.update(servers.environment(_RAY_FOLDER))
for _name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "AWS_PROFILE", "AWS_SESSION_TOKEN"):
    os.environ.pop(_name, None)
# Idle threads would spin, on cores that the other test process needs.
os.environ.update(OMP_WAIT_POLICY="PASSIVE", OPENBLAS_NUM_THREADS="1")
_search_path = [str(Path(sitecustomize.__file__).parent), os.environ.get("PYTHONPATH")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _search_path))
# A shell's background jobs ignore Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

_SLOW_FIXTURES = {"cluster", "minio", "mlflow_server", "browser", "bubblewrap", "latex"}
# These take long to start, so one process of pytest-xdist runs all the tests of each.
_SHARED_SERVERS = ("cluster", "mlflow_server", "browser")
_cluster_lifetime = ExitStack()


@pytest.hookimpl(tryfirst=True)  # pytest-xdist reads the marks in this same hook.
def pytest_collection_modifyitems(items):
    for item in items:
        if _SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if server := _server_of([item]):
            item.add_marker(pytest.mark.xdist_group(server))
    _group_by_module_fixtures(items)
    # The cluster lives for as long as the tests that use it run in a row.
    items.sort(key=lambda item: "cluster" in item.fixturenames)


def _server_of(items):
    fixtures = {name for item in items for name in item.fixturenames}
    return next((server for server in _SHARED_SERVERS if server in fixtures), None)


def _group_by_module_fixtures(items):
    """Or each process of pytest-xdist would make them. They follow a server that some of their tests need."""
    sharing_by_file = defaultdict(list)
    for item in items:
        definitions = chain.from_iterable(item._fixtureinfo.name2fixturedefs.values())
        if any(definition.scope == "module" for definition in definitions):
            sharing_by_file[item.path].append(item)
    for file, sharing in sharing_by_file.items():
        group = _server_of(sharing) or file.stem
        for item in sharing:
            if not item.get_closest_marker("xdist_group"):
                item.add_marker(pytest.mark.xdist_group(group))


def pytest_runtest_setup():
    gc.collect()  # What is frozen is never freed.
    gc.freeze()  # Or each search for garbage would go through torch, Ray and MLflow again.


def pytest_runtest_teardown(nextitem):
    """A process that has joined the cluster would send every job there. Even idle, it takes a sixth of a core."""
    if not (nextitem and "cluster" in nextitem.fixturenames):
        _cluster_lifetime.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"In CI only GPU tests may skip: {report.longrepr}"
    return report


def pytest_unconfigure():
    shutil.rmtree(_RAY_FOLDER, ignore_errors=True)


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the real data in ../shared")
    return folder


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Two nodes of one CPU each, started with `ray start`, and joined by this process."""
    import ray

    # Ray would keep one idle worker a CPU, and each new one takes seconds to import torch.
    starting = servers.ray_cluster(tmp_path_factory.mktemp("ray"), num_workers_soft_limit=6)
    started = _cluster_lifetime.enter_context(starting)
    _cluster_lifetime.enter_context(ray.init(started.address, logging_level="ERROR", log_to_driver=False))
    return started


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if not shutil.which("minio"):
        pytest.skip("needs minio on PATH (conda-forge: minio-server)")
    with servers.Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def bucket(minio):
    import fsspec

    name = f"b{uuid.uuid4().hex[:12]}"
    fsspec.filesystem("s3", use_listings_cache=False).mkdir(name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory):
    with servers.mlflow(tmp_path_factory.mktemp("mlflow")) as uri:
        yield uri


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs `raypad` in this process."""
    from tests.support.commands import run_here

    return lambda *arguments: run_here(arguments, capsys, monkeypatch)


@pytest.fixture
def scoring_here(monkeypatch):
    """For tests of what is scored, rather than of how: the worker runs in this process."""
    from raypad._scoring.executors import local
    from tests.support.evaluating import run_pool_here

    monkeypatch.setattr(local, "run_pool", run_pool_here)


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture(scope="session")
def bubblewrap():
    if not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")


@pytest.fixture(scope="session")
def micromamba():
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba on PATH, and conda-forge")


@pytest.fixture(scope="session")
def latex():
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext on PATH (Debian: texlive-latex-recommended, poppler-utils)")
