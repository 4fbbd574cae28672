"""The supervised process: it loads one model and answers batches over a socket."""

import json
import sys
from multiprocessing.connection import Connection

from raypad._scoring.attempts import StartError
from raypad._scoring.in_process import Engine


def serve(connection: Connection) -> None:
    """Requests are pickles. Answers are JSON, because the parent does not trust what runs here."""
    description, folder, profile = connection.recv()
    engine = Engine(profile, threads=1, image_seconds=None)
    try:
        scorer = engine.load(description, folder)
    except StartError as error:
        print(error.log, flush=True)
        connection.send_bytes(json.dumps(str(error)).encode())
        return
    connection.send_bytes(b"null")
    while True:
        photos = connection.recv()
        engine.decode(photos)
        connection.send_bytes(json.dumps(engine.score(scorer, photos, len(photos))).encode())


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
