"""A command of the user's, such as a set-up or a check, run in a directory."""

from __future__ import annotations

import asyncio
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gjc_sdk._base.text import printable, scrub
from gjc_sdk._base.time import Deadline
from gjc_sdk.core import Child, git_environment

MAX_OUTPUT = 16_000
"""How many characters are kept of the end of a command's output."""

# More is masked than is kept, so that no secret has lost the word that marks it.
_READ_BYTES = 8 * MAX_OUTPUT
_CANNOT_RUN = 126
# Its stdin closes when we end, even if we are killed, and then its whole group is ended. One pipe
# for stdout and stderr keeps their lines in order.
_TIED = 'exec 3<&0 </dev/null; ( (read _ <&3; kill -9 0) >/dev/null 2>&1 & ); exec "$@" 2>&1 3<&-'
# `sh -e` goes on after `false && true`. This does not, and keeps `$?` for one who has set `+e`.
_PRELUDE = '_gjc_status() { return "$1"; }; '
_STOP_IF_FAILED = '_gjc_status "$?"\n'


class Ran(NamedTuple):
    """How a command ended.

    Attributes:
        status: Its exit status, or `None` if its time ran out. A signal's is negative.
        output: The end of its stdout and stderr, masked and safe to print.
    """

    status: int | None
    output: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def ending(self) -> str:
        """The predicate of a sentence about it."""
        if self.status is None:
            return "did not end in time"
        return f"exited with {self.status}" if self.status >= 0 else f"got signal {-self.status}"


async def run_command(command: str, directory: Path, deadline: Deadline) -> Ran:
    """Run a shell command with no input. At the deadline it is ended, with all it started."""
    if "\n" not in command.strip():
        return await run_program([*_shell(), "-c", command], directory, deadline)
    script = await _stopping_at_a_failure(command, directory, deadline)
    return await run_program([*_shell(), "-ec", script], directory, deadline)


def _shell() -> list[str]:
    """`pytest | tail` must fail if `pytest` does, and Debian's `sh` has no option for that."""
    return [shutil.which("bash") or "/bin/sh", "-o", "pipefail"]


async def _stopping_at_a_failure(command: str, directory: Path, deadline: Deadline) -> str:
    """Test the status after each line that ends a command, which only the shell can tell."""
    script, pending = _PRELUDE, ""
    for line in command.split("\n"):
        pending += f"{line}\n"
        if (await run_program([*_shell(), "-nc", f"{{ :\n{pending}}}"], directory, deadline)).ok:
            script, pending = script + pending + _STOP_IF_FAILED, ""
    return script + pending


async def run_program(argv: Sequence[str], directory: Path, deadline: Deadline) -> Ran:
    tail = bytearray()

    def keep(data: bytes) -> None:
        tail.extend(data)
        del tail[:-_READ_BYTES]

    child = Child(keep)
    try:
        await child.start(
            ["/bin/sh", "-c", _TIED, "sh", *argv], cwd=directory, env=git_environment()
        )
        await asyncio.wait([child.exited], timeout=deadline.remaining)
        status = await child.finished() if child.exited.done() else None
    except OSError as error:
        return Ran(_CANNOT_RUN, printable(f"Cannot run it in {directory}: {error.strerror}."))
    finally:
        await child.stop()
    text = printable(scrub(tail.decode(errors="replace")), multiline=True).rstrip()
    return Ran(status, end_of(text, MAX_OUTPUT))


def end_of(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"…{text[1 - limit :]}"
