"""A folder, served on loopback."""

import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(SimpleHTTPRequestHandler):
    server: "Server"

    def do_GET(self) -> None:
        self.server.requests.append(self.path)
        if not self.server.intercept(self):
            super().do_GET()

    def log_message(self, format: str, *arguments: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    """`intercept` may answer a request itself, and then returns True."""

    def __init__(self, folder: Path, tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=str(folder)))
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests: list[str] = []
        self.intercept: Callable[[Handler], bool] = lambda _: False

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
