"""Refuses every address but loopback: in the test process, and through PYTHONPATH in its children."""

import sys


def _refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost"):
        raise RuntimeError(f"a test tried to reach {host}")


sys.addaudithook(_refuse_other_hosts)
