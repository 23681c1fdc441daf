"""Which way each call takes to GJC."""

from __future__ import annotations

import asyncio
import copy
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, get_args
from weakref import WeakSet

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.time import Deadline, uninterrupted
from gjc_sdk.errors import CommandError, DeadlineError, GjcError, SetupError, UsageError
from gjc_sdk.transport.base import Rows, Target, Transport
from gjc_sdk.transport.cli import CliTransport
from gjc_sdk.transport.program import Program
from gjc_sdk.transport.resident import ResidentTransport
from gjc_sdk.transport.stream import OnFrame, Stream

T = TypeVar("T")

TransportName = Literal["auto", "cli", "resident"]
BeforeContact = Callable[[str, Deadline], Awaitable[None]]

ANSWER_SECONDS = 12.0
"""How long a host has to answer one read. GJC itself would wait 40 s for a frozen one."""

NOT_ANSWERING = "not_answering"

# A new host first asks each provider that the user is logged in to.
_SLOW_READS = {"models.list/current": 40.0}


class Router:
    """One client's ways to GJC.

    A named transport is kept for every call that it can make. `auto` starts with `cli`, and
    moves to `resident` for good if this GJC has no `cli` that we can speak. It moves only on a
    listing or on the version, and so never in the middle of a write.

    Attributes:
        name: What the caller asked for.
        before_contact: Given a session's directory before the session is contacted, since even
            a read makes its host write there.
        way: The transport that calls take now.
        stream: An attachment that this router's calls for its session take, while it lasts.
        owners: By session, the attachment that sent its running turn, and so can stop it.
    """

    def __init__(
        self,
        program: Program,
        name: TransportName,
        idle_timeout: float,
        before_contact: BeforeContact,
    ) -> None:
        if name not in get_args(TransportName):
            raise UsageError("invalid_argument", "transport must be auto, cli or resident.")
        self.program = program
        self.name = name
        self.before_contact = before_contact
        self.cli = CliTransport(program)
        self.resident = ResidentTransport(program, idle_timeout)
        self.way: Transport = self.resident if name == "resident" else self.cli
        self._other: Transport | None = self.resident if name == "auto" else None
        self._listing_seconds = 0.0
        self.stream: Stream | None = None
        self.owners: dict[str, Stream] = {}
        self._attached: WeakSet[Stream] = WeakSet()

    def for_one(self) -> Self:
        """Return a router of the same client that can be given a `stream` of its own."""
        return copy.copy(self)

    def for_many(self) -> Self:
        """Return the router for reading many sessions at once, where `auto` prefers `resident`."""
        router = copy.copy(self)
        if self._other is not None:
            router.way, router._other = self.resident, self.cli
        return router

    async def settled(self, deadline: Deadline) -> Transport:
        """Return the way for a call that no listing went before."""
        if not (await self.program.dialect(deadline)).has_cli and self.name == "auto":
            self.way, self._other = self.resident, None
        return self.way

    async def rows(self, deadline: Deadline) -> Rows:
        """List the sessions. The first listing also finds out which way works."""
        started = time.monotonic()
        if self.name != "cli":
            self.program.ask_version()
        way, other = self.way, self._other
        try:
            rows = await (way.rows(deadline) if other is None else self._trying(way, deadline))
        except GjcError as error:
            if other is None or not await self._cannot_work(way, error, deadline):
                raise
            rows = None
        if rows is None:
            assert other is not None
            rows = await other.rows(deadline)
            self.way, self._other = other, None
        self._listing_seconds = time.monotonic() - started
        return rows

    async def query(
        self,
        target: Target,
        name: str,
        deadline: Deadline,
        input: Mapping[str, Any] | None = None,
        cursor: str | None = None,
    ) -> JsonObject:
        """Run a read query, and return its whole frame."""

        async def read(own: Deadline) -> JsonObject:
            if stream := self.stream_to(target):
                try:
                    return await stream.query(name, own, input, cursor)
                except GjcError:
                    if stream.usable:
                        raise
            return await self.way.query(target, name, own, input, cursor)

        await self.before_contact(target.cwd, deadline)
        return await self.answered(name, read, deadline)

    def stream_to(self, target: Target) -> Stream | None:
        stream = self.stream
        return stream if stream and stream.usable and stream.session_id == target.id else None

    def allowing_for_load(self, seconds: float) -> float:
        """Stretch a host's time to answer. Where even a listing is slow, the machine is."""
        return max(seconds, 3 * self._listing_seconds)

    async def answered(
        self, verb: str, read: Callable[[Deadline], Awaitable[T]], deadline: Deadline
    ) -> T:
        """Make one read of a host, and tell a host that does not answer from a lack of time."""
        seconds = self.allowing_for_load(_SLOW_READS.get(verb, ANSWER_SECONDS))
        if deadline.remaining <= seconds:
            return await read(deadline)
        try:
            return await read(deadline.within(seconds))
        except DeadlineError:
            raise DeadlineError(
                NOT_ANSWERING,
                f"The session's host did not answer {verb} within {seconds:.0f} s. It may be "
                "frozen, as by Ctrl-Z or SIGSTOP, or overloaded. Look at its process.",
            ) from None

    async def attach(
        self, target: Target, deadline: Deadline, on_frame: OnFrame | None = None
    ) -> Stream:
        """Return a stream to a live session. The caller closes it."""
        await self.before_contact(target.cwd, deadline)
        anywhere = (await self.program.dialect(deadline)).reaches_every_session
        cwd = self.program.cwd if anywhere else Path(target.cwd)
        self._attached.add(stream := Stream(self.program, target, cwd, on_frame))
        return stream

    async def aclose(self) -> None:
        await asyncio.gather(*(stream.aclose() for stream in self._attached))
        await self.resident.aclose()
        await self.program.aclose()

    async def _trying(self, way: Transport, deadline: Deadline) -> Rows | None:
        """List while the version is read, and give up as soon as that rules this way out."""
        if way is not self.cli:
            return await way.rows(deadline)
        if not self.program.dialect_so_far.has_cli:
            return None
        listing = asyncio.create_task(way.rows(deadline))
        try:
            both: list[asyncio.Task[Any]] = [listing, self.program.ask_version()]
            await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
            return await listing if self.program.dialect_so_far.has_cli else None
        finally:
            listing.cancel()
            await uninterrupted(asyncio.gather(listing, return_exceptions=True))

    async def _cannot_work(self, way: Transport, error: GjcError, deadline: Deadline) -> bool:
        if error.code == "gjc_missing" or isinstance(error, DeadlineError | UsageError):
            return False
        has_cli = (await self.program.dialect(deadline)).has_cli
        if way is self.cli:
            return isinstance(error, SetupError) or not has_cli
        # A refusal shows that the adapter runs.
        return has_cli and (not isinstance(error, CommandError) or error.code == "internal")
