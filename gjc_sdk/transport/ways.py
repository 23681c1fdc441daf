"""Which of the two transports a client's calls take."""

from __future__ import annotations

import asyncio
import time
from typing import Any, Literal, get_args

from gjc_sdk._base.time import Deadline, uninterrupted
from gjc_sdk.errors import CommandError, DeadlineError, GjcError, SetupError, UsageError
from gjc_sdk.transport.base import Rows, Transport
from gjc_sdk.transport.cli import CliTransport
from gjc_sdk.transport.program import Program
from gjc_sdk.transport.resident import ResidentTransport

TransportName = Literal["auto", "cli", "resident"]


class Ways:
    """The choice between a client's transports.

    A named transport is kept for every call that it can make. `auto` starts with `cli`, and
    moves to `resident` for good if this GJC has no `cli` that we can speak. It moves only on a
    listing or on the version, and so never in the middle of a write.

    Attributes:
        name: What the caller asked for.
        way: The transport that calls take now.
    """

    def __init__(
        self, program: Program, name: TransportName, cli: CliTransport, resident: ResidentTransport
    ) -> None:
        if name not in get_args(TransportName):
            raise UsageError("invalid_argument", "transport must be auto, cli or resident.")
        self.program = program
        self.name = name
        self.cli = cli
        self.resident = resident
        self.way: Transport = resident if name == "resident" else cli
        self._other: Transport | None = resident if name == "auto" else None
        self._listing_seconds = 0.0

    def for_many(self) -> Ways:
        """Return the choice for reading many sessions at once, where `auto` prefers `resident`."""
        if self._other is None:
            return self
        ways = Ways(self.program, self.name, self.cli, self.resident)
        ways.way, ways._other = self.resident, self.cli
        return ways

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

    def allowing_for_load(self, seconds: float) -> float:
        """Stretch a host's time to answer. Where even a listing is slow, the machine is."""
        return max(seconds, 3 * self._listing_seconds)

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
