"""What every kind of runner is given, and the one watchdog over them."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from gjc_sdk._base.time import Deadline
from gjc_sdk.afk.attempt import Ending
from gjc_sdk.afk.log import Log
from gjc_sdk.afk.verdict import Tail

_TICK = 0.1


class Limits(NamedTuple):
    """In seconds: for the whole run, after a sentinel, and without a sign of life."""

    timeout: float
    grace: float
    silence: float


class Job(NamedTuple):
    worktree: Path
    prompt: str
    limits: Limits
    log: Log


@attrs.define
class Run:
    """What a runner has done so far. The attributes are those of `Attempt`, and these.

    Attributes:
        message: Its words, which decide the verdict.
        complaints: Its stderr.
        questions: What GJC asked.
    """

    ending: Ending = Ending.FINISHED
    message: Tail = attrs.field(factory=Tail)
    complaints: Tail = attrs.field(factory=Tail)
    questions: list[str] = attrs.field(factory=list)
    exit_code: int | None = None
    session_id: str | None = None
    stopped: bool = True
    warnings: list[str] = attrs.field(factory=list)


class Watchdog:
    """Decides when a run has had its time. Ending it is the business of whoever started it."""

    def __init__(self, limits: Limits, message: Tail, *, minds_silence: bool = True) -> None:
        self.deadline = Deadline(limits.timeout)
        self._limits = limits
        self._message = message
        self._minds_silence = minds_silence
        self._clocks = {Ending.DEADLINE: self.deadline}
        self.notice()

    def notice(self) -> None:
        """Take a sign of life, after adding any words that came with it to the message."""
        if self._message.claim:
            self._clocks.pop(Ending.SILENT, None)
            self._clocks.setdefault(Ending.LINGERED, Deadline(self._limits.grace))
            return
        # A sentinel that more words follow was a quotation, and the work goes on.
        self._clocks.pop(Ending.LINGERED, None)
        if self._minds_silence:
            self._clocks[Ending.SILENT] = Deadline(self._limits.silence)

    async def watch(
        self, work: asyncio.Future[Any], each_tick: Callable[[], Awaitable[None]] | None = None
    ) -> Ending | None:
        """Wait for the work to be done, or return the limit that it met first."""
        while not work.done():
            ending, clock = min(self._clocks.items(), key=lambda item: item[1].remaining)
            if clock.expired:
                return ending
            await asyncio.wait([work], timeout=min(clock.remaining, _TICK))
            if each_tick:
                await each_tick()
        return None
