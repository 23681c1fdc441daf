"""Child processes, bounded in time and output, and never left behind."""

from __future__ import annotations

import asyncio
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, cast

from gjc_sdk._base.text import printable, scrub
from gjc_sdk._base.time import Deadline, uninterrupted
from gjc_sdk.errors import DeadlineError, ProtocolError

STDERR_TAIL_BYTES = 4096
_GRACE = 0.2
_REAPING = 5.0
_OUR_SECRETS = ("GJC_SDK_WEBHOOK_URL", "GJC_SDK_WEBHOOK_SECRET", "GJC_SDK_RELAY_SECRET")


class Child(asyncio.SubprocessProtocol):
    """A process in a group of its own, so that ending it ends its helpers too.

    What detaches itself from that group, as GJC's broker does, is not ours and survives.
    Whoever calls `start` must call `stop`, whether or not `start` succeeded.
    """

    def __init__(
        self,
        on_stdout: Callable[[bytes], None],
        on_stderr: Callable[[bytes], None] | None = None,
    ) -> None:
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[int] = loop.create_future()
        self._drained: asyncio.Future[None] = loop.create_future()
        self._on_stdout = on_stdout
        self._on_stderr = on_stderr
        self._stderr = b""
        self._transport: asyncio.SubprocessTransport | None = None

    async def start(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str] | None = None
    ) -> None:
        """Start the process, or raise `OSError`. `env` replaces our own environment."""
        inherited = os.environ if env is None else env
        await uninterrupted(
            asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                *argv,
                cwd=cwd,
                env={name: value for name, value in inherited.items() if name not in _OUR_SECRETS},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            ),
            to_the_end=True,
        )

    @property
    def pid(self) -> int | None:
        """The id of the process, of its group and of its session, once it has started."""
        return self._transport.get_pid() if self._transport else None

    @property
    def stderr_tail(self) -> str:
        tail = self._stderr
        if len(tail) == STDERR_TAIL_BYTES:
            # A cut line may have lost the word that marks its secret.
            tail = tail.partition(b"\n")[2]
        return printable(scrub(tail.decode(errors="replace")), multiline=True)

    def write(self, data: bytes) -> None:
        if data and (stdin := self._stdin()):
            stdin.write(data)

    def close_stdin(self) -> None:
        if stdin := self._stdin():
            stdin.close()

    async def finished(self) -> int:
        """Wait for the exit and the last output, but not for a helper that holds the pipes."""
        status = await asyncio.shield(self.exited)
        await asyncio.wait([self._drained], timeout=_GRACE)
        return status

    async def stop(self) -> None:
        """End the group, TERM before KILL, and reap it. Cancellation does not cut this short."""
        await uninterrupted(self._stop(), to_the_end=True)

    async def _stop(self) -> None:
        if (transport := self._transport) is None:
            return
        if not self._drained.done():
            self._signal(transport, signal.SIGTERM)
            try:
                await asyncio.wait([self._drained], timeout=_GRACE)
            finally:  # A loop that is shut down, as by a second Ctrl-C, cancels even this task.
                self._signal(transport, signal.SIGKILL)
            await asyncio.wait([self.exited], timeout=_REAPING)
        stdin = cast("asyncio.WriteTransport", transport.get_pipe_transport(0))
        if stdin.get_write_buffer_size():
            stdin.abort()
        transport.close()
        await asyncio.wait([self._drained], timeout=_REAPING)

    @staticmethod
    def _signal(transport: asyncio.SubprocessTransport, number: int) -> None:
        # macOS refuses to signal a group that holds only zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), number)

    def _stdin(self) -> asyncio.WriteTransport | None:
        pipe = self._transport and self._transport.get_pipe_transport(0)
        return cast("asyncio.WriteTransport", pipe) if pipe and not pipe.is_closing() else None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.SubprocessTransport", transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self._on_stdout(data)
            return
        self._stderr = (self._stderr + data)[-STDERR_TAIL_BYTES:]
        if self._on_stderr:
            self._on_stderr(data)

    def process_exited(self) -> None:
        assert self._transport is not None
        self.exited.set_result(cast("int", self._transport.get_returncode()))

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set_result(None)
        # A listener holds its child, and the cycle would keep both until a full collection.
        self._on_stdout, self._on_stderr = lambda _: None, None


class Finished(NamedTuple):
    status: int
    stdout: bytes
    stderr_tail: str


def too_large(verb: str, limit: int) -> ProtocolError:
    return ProtocolError(
        "reply_too_large",
        f"The output of {verb} passed max_reply_bytes ({limit:,}). Raise it if that is expected.",
    )


def timed_out(verb: str, *, started: bool = True) -> DeadlineError:
    if started:
        return DeadlineError("timeout", f"{verb} did not answer in time. Allow a longer timeout.")
    message = f"No time was left to start {verb}. Allow a longer timeout."
    return DeadlineError("timeout", message, certainty="not-applied")


async def run(
    argv: Sequence[str],
    *,
    verb: str,
    cwd: Path,
    deadline: Deadline,
    max_bytes: int,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
) -> Finished:
    """Run a command to its end. `verb` names it in errors; `OSError` means it never started."""
    if deadline.expired:
        raise timed_out(verb, started=False)
    stdout = bytearray()
    overflow: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def collect(data: bytes) -> None:
        if len(stdout) <= max_bytes:
            stdout.extend(data)
            if len(stdout) > max_bytes:
                overflow.set_result(None)

    child = Child(collect)
    try:
        await child.start(argv, cwd=cwd, env=env)
        child.write(stdin)
        child.close_stdin()
        endings: list[asyncio.Future[int] | asyncio.Future[None]] = [child.exited, overflow]
        await asyncio.wait(endings, timeout=deadline.remaining, return_when=asyncio.FIRST_COMPLETED)
        status = await child.finished() if child.exited.done() else None
        if overflow.done():
            raise too_large(verb, max_bytes)
        if status is None:
            raise timed_out(verb)
        return Finished(status, bytes(stdout), child.stderr_tail)
    finally:
        await child.stop()
