"""The supervised process: it loads one model and answers batches over a socket."""

import json
from multiprocessing.connection import Connection

from raypad._scoring.runners.attempts import StartError
from raypad._scoring.runners.in_process import Engine


def serve(descriptor: int) -> None:
    """Requests are pickles. Answers are not, because the parent does not trust what runs here."""
    connection = Connection(descriptor)
    description, folder, profile = connection.recv()
    engine = Engine(threads=1, limits=None)
    try:
        scorer = engine.load(description, folder, profile)
    except StartError as error:
        print(error.log, flush=True)
        connection.send_bytes(str(error).encode())
        return
    connection.send_bytes(b"")
    while True:
        samples = connection.recv()
        engine.decode(samples, profile)
        connection.send_bytes(json.dumps(engine.score(scorer, samples, len(samples))).encode())
