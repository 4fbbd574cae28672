"""Runs inside the sandbox: starts a server, and carries connections from a Unix socket outside to its port.

python relay.py DESCRIPTOR PORT COMMAND...
"""

import socket
import subprocess
import sys
import threading
from contextlib import suppress


def _pump(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 18):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _carry(client: socket.socket, port: int) -> None:
    with client, suppress(OSError), socket.create_connection(("localhost", port)) as server:
        threading.Thread(target=_pump, args=(client, server), daemon=True).start()
        _pump(server, client)


def _listen(listener: socket.socket, port: int) -> None:
    while True:
        threading.Thread(target=_carry, args=(listener.accept()[0], port), daemon=True).start()


if __name__ == "__main__":
    descriptor, port, *command = sys.argv[1:]
    threading.Thread(target=_listen, args=(socket.socket(fileno=int(descriptor)), int(port)), daemon=True).start()
    code = subprocess.call(command)
    sys.exit(code if code >= 0 else 128 - code)
