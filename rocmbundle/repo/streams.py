"""Streams of byte chunks: checking and reading them in bounded memory."""

from __future__ import annotations

import hashlib
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator

from rocmbundle.model.errors import TransferError

_CHUNKS_AHEAD = 3


class FormatError(Exception):
    """A stream is not what it should be. Whoever knows which file it came from adds that."""


class Reader:
    """Takes exact numbers of bytes from a stream of chunks. Raises FormatError when it ends too soon."""

    def __init__(self, chunks: Iterable[bytes | memoryview]) -> None:
        self._chunks = iter(chunks)
        self._held = memoryview(b"")
        self.position = 0

    def at_end(self) -> bool:
        while not self._held:
            chunk = next(self._chunks, None)
            if chunk is None:
                return True
            self._held = memoryview(chunk)
        return False

    def take(self, most: int | None = None) -> memoryview:
        """Whatever is at hand, but at least one byte."""
        if self.at_end():
            raise FormatError("it is cut short")
        piece = self._held[:most]
        self._held = self._held[len(piece) :]
        self.position += len(piece)
        return piece

    def put_back(self, data: bytes) -> None:
        self._held = memoryview(data + self._held)
        self.position -= len(data)

    def peek(self, most: int) -> bytes:
        start = b""
        while len(start) < most and not self.at_end():
            start += self.take(most - len(start))
        self.put_back(start)
        return start

    def pieces(self, size: int) -> Iterator[memoryview]:
        while size:
            piece = self.take(size)
            size -= len(piece)
            yield piece

    def read(self, size: int) -> bytes:
        return b"".join(self.pieces(size))

    def skip(self, size: int) -> None:
        drain(self.pieces(size))

    def skip_zeros(self) -> None:
        while not self.at_end():
            if rest := bytes(self.take()).lstrip(b"\0"):
                self.put_back(rest)
                return

    def rest(self) -> Iterator[memoryview]:
        while not self.at_end():
            yield self.take()


class Ahead:
    """Runs a stream in a thread of its own, a few chunks ahead. Any thread may read from it, or close it."""

    def __init__(self, chunks: Generator[bytes]) -> None:
        self._ready: deque[bytes] = deque()
        self._changed = threading.Condition()
        self._ending: BaseException | None = None
        threading.Thread(target=self._produce, args=(chunks,), daemon=True).start()

    def __iter__(self) -> Ahead:
        return self

    def __next__(self) -> bytes:
        with self._changed:
            self._changed.wait_for(lambda: self._ready or self._ending)
            if self._ending and not self._ready:
                raise self._ending
            self._changed.notify_all()
            return self._ready.popleft()

    def close(self) -> None:
        self._end(FormatError("it was not read to its end"))

    def _produce(self, chunks: Generator[bytes]) -> None:
        try:
            for chunk in chunks:
                with self._changed:
                    self._changed.wait_for(lambda: len(self._ready) < _CHUNKS_AHEAD or self._ending)
                    if self._ending:
                        break
                    self._ready.append(chunk)
                    self._changed.notify_all()
            chunks.close()
            self._end(StopIteration())
        except BaseException as error:  # noqa: BLE001 - raised again in whoever reads
            self._end(error)

    def _end(self, ending: BaseException) -> None:
        with self._changed:
            self._ending = self._ending or ending
            self._changed.notify_all()


def drain(chunks: Iterable[object]) -> None:
    for _ in chunks:
        pass


def is_web_page(start: bytes) -> bool:
    """What a proxy or a captive portal sends in place of a file."""
    return start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<") and b"<html" in start[:4096].lower()


def checked(chunks: Iterable[bytes], size: int | None, checksum: str, where: str) -> Iterator[bytes]:
    """Pass a stream on, and raise TransferError at its end unless it had this size and checksum."""
    algorithm, _, expected = checksum.partition(":")
    digest = hashlib.new(algorithm)
    received = 0
    for chunk in chunks:
        if not received and is_web_page(chunk):
            raise TransferError(f"{where} is an HTML page: a proxy or a log-in page may be in the way")
        received += len(chunk)
        if size is not None and received > size:
            raise TransferError(f"{where} is longer than the expected {size} bytes, so its checksum is wrong")
        digest.update(chunk)
        yield chunk
    if digest.hexdigest() != expected:
        length = "" if size in (None, received) else f" ({received} of {size} bytes)"
        raise TransferError(
            f"{where} has the wrong checksum:\n"
            f"  expected {checksum}\n  received {algorithm}:{digest.hexdigest()}{length}"
        )
