"""Which way each call takes to GJC."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.time import Deadline
from gjc_sdk.errors import DeadlineError, GjcError
from gjc_sdk.transport.base import Rows, Target, Transport
from gjc_sdk.transport.cli import CliTransport
from gjc_sdk.transport.program import Program
from gjc_sdk.transport.resident import ResidentTransport
from gjc_sdk.transport.stream import OnFrame, Stream
from gjc_sdk.transport.ways import TransportName as TransportName
from gjc_sdk.transport.ways import Ways

T = TypeVar("T")

BeforeContact = Callable[[str, Deadline], Awaitable[None]]

ANSWER_SECONDS = 12.0
"""How long a host has to answer one read. GJC itself would wait 40 s for a frozen one."""

NOT_ANSWERING = "not_answering"

# A new host first asks each provider that the user is logged in to.
_SLOW_READS = {"models.list/current": 40.0}


class Router:
    """Sends each call over a session's stream if it has one, and else by the client's transport.

    Attributes:
        before_contact: Given a session's directory before the session is contacted, since even
            a read makes its host write there.
        stream: An attachment that this router's calls for its session take, while it lasts.
        owners: By session, the client's attachment that sent its running turn, and so can stop it.
    """

    def __init__(
        self,
        ways: Ways,
        before_contact: BeforeContact,
        owners: dict[str, Stream],
        attached: WeakSet[Stream],
        stream: Stream | None = None,
    ) -> None:
        self._ways = ways
        self.program, self.name = ways.program, ways.name
        self.cli, self.resident = ways.cli, ways.resident
        self.before_contact = before_contact
        self.owners = owners
        self._attached = attached
        self.stream = stream

    @classmethod
    def of(
        cls,
        program: Program,
        name: TransportName,
        idle_timeout: float,
        before_contact: BeforeContact,
    ) -> Router:
        """Make a client's first router, which is the one to close."""
        ways = Ways(program, name, CliTransport(program), ResidentTransport(program, idle_timeout))
        return cls(ways, before_contact, {}, WeakSet())

    def for_one(self, stream: Stream | None = None) -> Router:
        """Return a router of the same client that has a `stream` of its own."""
        return Router(self._ways, self.before_contact, self.owners, self._attached, stream)

    def for_many(self) -> Router:
        """Return a router of the same client for reading many sessions at once."""
        return Router(self._ways.for_many(), self.before_contact, self.owners, self._attached)

    @property
    def way(self) -> Transport:
        return self._ways.way

    async def settled(self, deadline: Deadline) -> Transport:
        return await self._ways.settled(deadline)

    async def rows(self, deadline: Deadline) -> Rows:
        return await self._ways.rows(deadline)

    def allowing_for_load(self, seconds: float) -> float:
        return self._ways.allowing_for_load(seconds)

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

    async def attach_own(self, target: Target, deadline: Deadline, on_frame: OnFrame) -> Stream:
        """As `attach`, and from now on this router's calls for that session take the stream."""
        self.stream = await self.attach(target, deadline, on_frame)
        return self.stream

    async def aclose(self) -> None:
        await asyncio.gather(*(stream.aclose() for stream in self._attached))
        await self.resident.aclose()
        await self.program.aclose()
