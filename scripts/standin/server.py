"""A folder, served on loopback."""

import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import BinaryIO

_STEP = 1 << 19


class Handler(SimpleHTTPRequestHandler):
    server: "Server"

    def do_GET(self) -> None:
        self.server.requests.append(self.path)
        if not self.server.intercept(self):
            super().do_GET()

    def copyfile(self, source: BinaryIO, outputfile: BinaryIO) -> None:
        while sent := self.connection.sendfile(source, source.tell(), _STEP):
            self.server.pace(sent)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    """`intercept` may answer a request itself, and then returns True. Connections share `rate`, in B/s."""

    def __init__(self, folder: Path, tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=str(folder)))
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests: list[str] = []
        self.intercept: Callable[[Handler], bool] = lambda _: False
        self.rate: float | None = None
        self._free_at = 0.0
        self._pacing = threading.Lock()

    def pace(self, size: int) -> None:
        if self.rate:
            with self._pacing:
                # A little credit makes up for oversleeping, but idle time is not saved up.
                self._free_at = due = max(self._free_at, time.monotonic() - 0.01) + size / self.rate
            time.sleep(max(due - time.monotonic(), 0))

    def handle_error(self, request: object, client_address: object) -> None:
        """A client may hang up at any time."""


@contextmanager
def serve(folder: Path, *, tls: ssl.SSLContext | None = None) -> Iterator[Server]:
    with Server(folder, tls) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
