"""What raypad itself runs in a workspace's child process: one model that answers batches, or the probe."""

import json
import sys
from multiprocessing.connection import Connection

from raypad._models.programs import StartError
from raypad._models.protocol import Profile
from raypad._scoring import probe
from raypad._scoring.runners.in_process import Engine


def serve(descriptor: str) -> None:
    """Requests are pickles. Answers are not, because the parent does not trust what runs here.

    For the same reason a MachineError just ends this process: the parent runs a probe of its own.
    """
    connection = Connection(int(descriptor))
    config, folder, profile = connection.recv()
    engine = Engine(threads=1, limits=None)
    try:
        scorer = engine.load(config, folder, profile)
    except StartError as error:
        print(error.log, flush=True)
        connection.send_bytes(str(error).encode())
        return
    connection.send_bytes(b"")
    while True:
        samples = connection.recv()
        engine.decode(samples, profile)
        outcomes = engine.score(scorer, samples, len(samples))
        connection.send_bytes(json.dumps(outcomes).encode())


def prove(profile_json: str, model_kind: str) -> None:
    """A fault is the last line that is printed. None of the model's code runs."""
    try:
        probe.prove(Profile(**json.loads(profile_json)), model_kind)
    except probe.MachineError as error:
        sys.exit(str(error))
