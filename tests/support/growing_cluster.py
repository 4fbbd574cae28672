"""A Ray cluster that scales from zero under Ray's real autoscaler. Its "cloud" starts nodes as local processes."""

from contextlib import contextmanager

import yaml

from tests.support.servers import RayCluster, free_port

# The names that Ray's provider for such nodes expects of the head.
_HEAD_ID = "f" * 51 + "00000"
_HEAD_TYPE = "ray.head.default"
_PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
_STORE_BYTES = 200_000_000
_COMMANDS = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")


def _autoscaling_config(address, most_workers):
    return {
        "cluster_name": "tests",
        "max_workers": most_workers,
        "idle_timeout_minutes": 10,
        "upscaling_speed": 1.0,
        "provider": {
            "type": "external",
            "module": _PROVIDER,
            "gcs_address": address,
            "head_node_id": _HEAD_ID,
            "launch_multiple": True,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": _HEAD_TYPE,
        "available_node_types": {
            _HEAD_TYPE: {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "worker": {
                "resources": {"CPU": 1, "object_store_memory": _STORE_BYTES},
                "node_config": {},
                "min_workers": 0,
                "max_workers": most_workers,
            },
        },
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{name}_commands": [] for name in _COMMANDS},
    }


@contextmanager
def growing_cluster(folder, most_workers=2):
    """A head with a dashboard and no CPUs. Workers are its descendants, and end with it."""
    port = free_port()
    dashboard_port = free_port()
    cluster = RayCluster(f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard_port}", folder, [])
    # Without this file in its home, a head asks the cloud's metadata addresses about its host.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    (folder / "cluster.yaml").write_text(yaml.safe_dump(_autoscaling_config(cluster.address, most_workers)))
    flags = [
        "--head",
        "--num-cpus=0",
        f"--port={port}",
        f"--dashboard-port={dashboard_port}",
        f"--ray-client-server-port={free_port()}",
        f"--object-store-memory={_STORE_BYTES}",
        f"--autoscaling-config={folder / 'cluster.yaml'}",
    ]
    variables = {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": _HEAD_ID,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": _HEAD_ID,
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    }
    with cluster.node(*flags, **variables) as head:
        cluster.processes.append(head)
        yield cluster
