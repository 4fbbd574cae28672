"""A relay on loopback in front of the tests' MinIO, which counts requests and can delay or answer them."""

import http.client
import os
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import NamedTuple
from unittest import mock
from urllib.parse import urlsplit


class RelayedRequest(NamedTuple):
    method: str
    path: str
    headers: http.client.HTTPMessage


class Refusal(NamedTuple):
    """An answer in the form of S3's errors."""

    status: HTTPStatus
    code: str

    def as_bytes(self):
        body = f"<Error><Code>{self.code}</Code><Message>{self.code}</Message></Error>"
        status_line = f"HTTP/1.1 {self.status.value} {self.status.phrase}"
        return f"{status_line}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


class S3Relay(socketserver.ThreadingTCPServer):
    """`intercept` is called with each request, on its connection's thread. It may wait, and may return a Refusal."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, minio_url):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.minio_address = ("127.0.0.1", urlsplit(minio_url).port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests = []
        self.intercept = lambda request: None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with socket.create_connection(self.server.minio_address) as minio, suppress(OSError):
            minio.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self._pass_answers, args=(minio,), daemon=True)
            answers.start()
            while request_line := self.rfile.readline():
                self._pass_request(request_line, minio)
            minio.shutdown(socket.SHUT_RDWR)
            answers.join()

    def _pass_request(self, request_line, minio):
        method, path, _ = request_line.decode().split()
        headers = http.client.parse_headers(self.rfile)
        if "Expect" in headers:
            del headers["Expect"]
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = self.rfile.read(int(headers.get("Content-Length", 0)))

        request = RelayedRequest(method, path, headers)
        self.server.requests.append(request)
        if refusal := self.server.intercept(request):
            self.wfile.write(refusal.as_bytes())
        else:
            header_lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            minio.sendall(request_line + header_lines.encode() + b"\r\n" + body)

    def _pass_answers(self, minio):
        buffer = memoryview(bytearray(1 << 20))
        with suppress(OSError):
            while size := minio.recv_into(buffer):
                self.connection.sendall(buffer[:size])
            self.connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def relayed_s3():
    """Send this process's requests to S3 through a relay, which is yielded."""
    from s3fs import S3FileSystem

    with S3Relay(os.environ["AWS_ENDPOINT_URL"]) as relay, mock.patch.dict(os.environ, AWS_ENDPOINT_URL=relay.url):
        S3FileSystem.clear_instance_cache()  # A filesystem keeps the endpoint that it was made with.
        try:
            yield relay
        finally:
            S3FileSystem.clear_instance_cache()
