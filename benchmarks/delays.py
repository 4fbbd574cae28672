"""Making MinIO as far away as S3."""

import multiprocessing
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from tests.support.relay import S3Relay


class DelayingRelay:
    """In front of MinIO, and in a process of its own, so that its CPU time is not counted."""

    def __init__(self) -> None:
        self.delay_seconds = multiprocessing.Value("d", 0)
        self.requests = multiprocessing.Value("i", 0)

    @contextmanager
    def in_front_of_minio(self) -> Iterator[None]:
        relay = S3Relay(os.environ["AWS_ENDPOINT_URL"])
        relay.intercept = self._count_and_delay
        process = multiprocessing.get_context("fork").Process(target=relay.serve_forever)
        process.start()
        try:
            with mock.patch.dict(os.environ, AWS_ENDPOINT_URL=relay.url):
                yield
        finally:
            process.kill()
            relay.server_close()

    def _count_and_delay(self, _: object) -> None:
        with self.requests.get_lock():
            self.requests.value += 1
        time.sleep(self.delay_seconds.value)
