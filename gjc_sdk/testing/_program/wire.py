"""The way out of the process, whatever the transport."""

from __future__ import annotations

import os
from _thread import RLock

from .codec import encode, utf8

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .errors import GjcError


class Stdout:
    """Standard output, shared by the threads of one process."""

    def __init__(self) -> None:
        self.lock = RLock()
        self._banner = ""

    def write(self, data: bytes, descriptor: int = 1) -> None:
        rest = memoryview(data)
        with self.lock:
            try:
                while rest:
                    rest = rest[os.write(descriptor, rest) :]
            except BrokenPipeError:
                os._exit(1)

    def announce(self, banner: str) -> None:
        """Print a banner once, as a launcher would."""
        if banner and banner != self._banner:
            self._banner = banner
            self.write(utf8(banner.removesuffix("\n") + "\n"))


class Wire:
    """How the reply to one call is framed. Each transport has a subclass."""

    transport: str

    def __init__(self, output: Stdout) -> None:
        self.output = output

    def render(self, reply: object) -> bytes:
        """The text of a true reply."""
        return encode(reply)

    def send(self, text: bytes, status: int) -> None:
        """Deliver a reply's text, valid or not. A `status` other than 0 marks a failure."""
        raise NotImplementedError

    def refuse(self, error: GjcError) -> None:
        self.send(encode(error.frame()), 1)


def status_of(reply: object) -> int:
    """The exit status that goes with a reply."""
    if not isinstance(reply, dict) or reply.get("ok") is not False:
        return 0
    error = reply.get("error")
    return 2 if isinstance(error, dict) and error.get("category") == "usage" else 1
