"""Which `gjc` to run and in what surroundings."""

from __future__ import annotations

import asyncio
import logging
import os
import re
import shlex
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.paths import program_path, user_path
from gjc_sdk._base.text import excerpt, printable
from gjc_sdk._base.time import Deadline
from gjc_sdk.errors import GjcError, SetupError, UsageError
from gjc_sdk.transport import envelope, process
from gjc_sdk.transport.dialect import NEWEST, Dialect, dialect_of

StrPath = str | os.PathLike[str]
Command = StrPath | Sequence[StrPath]

MAX_REPLY_BYTES = 256 * 2**20

VERSION = "gjc --version"

_VERSION_LINE = re.compile(rb"^gjc/([\w.+-]{1,60})\s*$", re.MULTILINE)
_VERSION_SECONDS = 15.0

_log = logging.getLogger("gjc_sdk")


@contextmanager
def logged(verb: str, session_id: str | None = None, argv: Sequence[str] = ()) -> Iterator[None]:
    """Log a call's verb, session, time and outcome. Its input and reply never reach the log."""
    start, outcome = time.monotonic(), "interrupted"
    try:
        yield
        outcome = "ok"
    except GjcError as error:
        outcome = error.code
        raise
    finally:
        if _log.isEnabledFor(logging.DEBUG):
            words = ["--cursor=…" if word.startswith("--cursor=") else word for word in argv]
            about = (
                f" (gjc {shlex.join(words)})"
                if argv
                else f" (session {session_id})" * bool(session_id)
            )
            _log.debug(
                "%s: %s in %.3f s%s", verb, outcome, time.monotonic() - start, printable(about)
            )


def _failed(result: object) -> bool:
    return isinstance(result, GjcError)


class Program:
    """The `gjc` executable, as one client runs it.

    Attributes:
        notes: Harmless oddities of its output so far, such as a launcher's banner.
        dialect_so_far: Its dialect if the version has been read, and until then the newest.
        creating: Is held by a task while its session is made, where several must take turns.
    """

    def __init__(
        self,
        gjc: Command | None,
        *,
        cwd: Path,
        agent_dir: StrPath | None = None,
        start_broker: bool = False,
        max_reply_bytes: int = MAX_REPLY_BYTES,
    ) -> None:
        if gjc is None:
            gjc = os.environ.get("GJC_BIN") or "gjc"
        words = [gjc] if isinstance(gjc, str | os.PathLike) else gjc
        self._command = [os.fspath(word) for word in words]
        if not self._command or not self._command[0]:
            raise UsageError("invalid_argument", "gjc must be a path or a list of arguments.")
        # Calls run in the repository, where a relative path would mean another file.
        self._command[0] = program_path(gjc if isinstance(gjc, os.PathLike) else self._command[0])
        if max_reply_bytes < 1:
            raise UsageError("invalid_argument", "max_reply_bytes must be 1 or more.")
        self.cwd = cwd
        self.agent_dir = None if agent_dir is None else user_path(agent_dir)
        self.max_reply_bytes = max_reply_bytes
        self.notes: set[str] = set()
        self.dialect_so_far = NEWEST
        self.creating = asyncio.Lock()
        self._start_broker = start_broker
        self._version: asyncio.Task[str | GjcError | None] | None = None

    def argv(self, *arguments: str) -> list[str]:
        found = shutil.which(self._command[0])
        if found is None:
            raise self.missing("it was not found, or is not executable")
        return [str(Path(found).absolute()), *self._command[1:], *arguments]

    @property
    def path(self) -> Path | None:
        """The file that is run, unless it is missing or takes arguments before GJC's own."""
        found = shutil.which(self._command[0])
        return Path(found).absolute() if found and len(self._command) == 1 else None

    def environment(self, *, start_broker: bool = False) -> dict[str, str]:
        env = dict(os.environ)
        if not (start_broker or self._start_broker):
            env["GJC_SDK_BROKER_AUTOSTART"] = "0"
        if self.agent_dir is not None:
            env["GJC_CODING_AGENT_DIR"] = str(self.agent_dir)
        return env

    def ask_version(self) -> asyncio.Task[str | GjcError | None]:
        """Start reading the version, beside other work. A failure is not kept."""
        task = self._version
        if task is None or (task.done() and (task.cancelled() or _failed(task.result()))):
            task = self._version = asyncio.create_task(self._read_version())
        return task

    async def version(self, deadline: Deadline) -> str | None:
        """Return the program's version, or `None` if it gives none that can be read."""
        task = self.ask_version()
        if not task.done():
            await asyncio.wait([task], timeout=deadline.remaining)
        if not task.done() or task.cancelled():
            raise process.timed_out(VERSION)
        if isinstance(found := task.result(), GjcError):
            raise found
        return found

    async def dialect(self, deadline: Deadline) -> Dialect:
        """Return the program's dialect. A GJC that does not say its version gets the newest."""
        with suppress(GjcError):
            await self.version(deadline.share(0.5))
        return self.dialect_so_far

    async def aclose(self) -> None:
        if self._version is not None:
            self._version.cancel()
            await asyncio.wait([self._version])

    async def _read_version(self) -> str | GjcError | None:
        try:
            with logged("version"):
                deadline = Deadline(_VERSION_SECONDS)
                output = await self.run(["--version"], verb=VERSION, deadline=deadline)
        except GjcError as error:
            return error
        found = _VERSION_LINE.search(output.stdout) if output.status == 0 else None
        version = found[1].decode() if found else None
        self.dialect_so_far = dialect_of(version)
        return version

    async def not_understood(
        self, verb: str, error: GjcError, needs: Callable[[Dialect], bool], deadline: Deadline
    ) -> SetupError:
        """Say why GJC did not understand a command. Only its version can show it to be too old."""
        dialect = await self.dialect(deadline)
        if needs(dialect):
            code, cause = (
                "gjc_incompatible",
                "and is not known to be too old. Its command line may have changed, or a launcher "
                "may be in the way. Check `gjc --version`, upgrade gjc-sdk, or change transport",
            )
        else:
            remedy = "" if dialect.has_cli else ", or leave the transport on auto"
            code, cause = "gjc_too_old", f"since GJC {dialect.name} lacks it. Upgrade GJC{remedy}"
        return SetupError(
            code,
            f"GJC did not understand {verb}, {cause}.",
            certainty=error.certainty,
            stderr_tail=error.stderr_tail,
        )

    def missing(self, cause: object) -> SetupError:
        return SetupError(
            "gjc_missing",
            f"Cannot run {excerpt(self._command[0])}: {cause}. "
            "Install GJC, or name it with GJC_BIN, --gjc or gjc=.",
            certainty="not-applied",
        )

    async def run(
        self,
        arguments: Sequence[str],
        *,
        verb: str,
        deadline: Deadline,
        stdin: bytes = b"",
        start_broker: bool = False,
        cwd: Path | None = None,
    ) -> process.Finished:
        """Run one `gjc` command to its end."""
        try:
            return await process.run(
                self.argv(*arguments),
                verb=verb,
                cwd=cwd or self.cwd,
                env=self.environment(start_broker=start_broker),
                stdin=stdin,
                deadline=deadline,
                max_bytes=self.max_reply_bytes,
            )
        except OSError as error:
            raise self.missing(error) from error

    async def call(
        self,
        arguments: Sequence[str],
        *,
        verb: str,
        deadline: Deadline,
        stdin: bytes = b"",
        start_broker: bool = False,
    ) -> JsonObject:
        """Run one `gjc` command, and return its successful JSON reply or raise its failure."""
        with logged(verb, argv=arguments):
            output = await self.run(
                arguments, verb=verb, deadline=deadline, stdin=stdin, start_broker=start_broker
            )
            try:
                return envelope.decode(output, verb, self.notes)
            except envelope.NotUnderstoodError as error:
                is_session = arguments[1] == "session" and "--help" not in arguments
                raise await self.not_understood(
                    verb, error, lambda d: d.has_cli if is_session else d.has_help, deadline
                ) from None
