"""Choosing the device, the precision and the decoder of a run."""

from dataclasses import replace
from importlib.util import find_spec
from typing import Literal

from raypad._models.protocol import Profile
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import say
from raypad._runtime.nodes import this_machine
from raypad._runtime.options import Device
from raypad._scoring.options import ScoringOptions
from raypad.errors import InputError


def settle_device(options: ScoringOptions, cluster: Cluster) -> Device:
    """A joined cluster is taken at the user's word, since it may add GPUs that it does not have yet."""
    wants_gpu = options.device == "cuda" or options.gpus_per_actor is not None
    if options.device == "cpu":
        if wants_gpu:
            raise InputError("--gpus-per-actor contradicts --device cpu. Leave one out.")
        return "cpu"

    can_grow = options.executor != "local" and not cluster.is_fixed
    if wants_gpu and can_grow:
        return "cuda"
    nodes = cluster.nodes() if can_grow else [this_machine()]
    if any(node.gpus for node in nodes):
        return "cuda"
    if wants_gpu:
        raise InputError("A GPU was asked for, but this machine has none. Use --device cpu.")
    has_workers = len(nodes) > 1 and any(node.cpus for node in nodes)
    if can_grow and not has_workers:
        say("No worker node is up, so --device cpu is assumed. If the cluster can add GPUs, give --device cuda.")
    return "cpu"


def settle_profile(options: ScoringOptions, cluster: Cluster, previous: Profile | None = None) -> Profile:
    """What the options leave open follows the `previous` profile, if there is one."""
    if options.mode == "reference" and (options.compile or options.decoder != "auto"):
        raise InputError("--compile and --decoder are for --mode fast. Leave them out.")
    if previous and options.device in ("auto", previous.device):
        device = previous.device
    else:
        device = settle_device(options, cluster)

    if options.mode == "reference" or device == "cpu":
        return replace(Profile.reference(device), compiled=options.compile)
    if options.decoder == "auto" and previous and previous.decoder != "pillow":
        return replace(previous, compiled=options.compile)
    return replace(fast_gpu_profile(options.decoder), compiled=options.compile)


def fast_gpu_profile(decoder: Literal["auto", "nvimgcodec", "torchvision"]) -> Profile:
    """`auto` goes by what the driver has installed."""
    if decoder == "auto":
        has_nvimgcodec = find_spec("nvidia") and find_spec("nvidia.nvimgcodec")
        decoder = "nvimgcodec" if has_nvimgcodec else "torchvision"
    return Profile("cuda", "float16", decoder)
