"""What every kind of runner is given and gives back, and the one watchdog over them."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from gjc_sdk._base.files import writing_to
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.afk.checkout import Worktree
from gjc_sdk.afk.verdict import OutputTail
from gjc_sdk.core import Field, Gate, Judgement, Reason, Status, recipe

MAX_LOG_BYTES = 2**30
_TICK = 2.0


class Log:
    """Takes a runner's output as it comes. It appends, as the orchestrator writes there too.

    Attributes:
        warning: Why the log stops short, if it does. That never ends an attempt.
    """

    def __init__(self, path: Path) -> None:
        self.warning: str | None = None
        self._room = MAX_LOG_BYTES
        with writing_to(path):
            # Private, since a runner may print anything that it reads.
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._file = os.fdopen(descriptor, "ab", buffering=0)

    def write(self, data: bytes) -> None:
        if self.warning:
            return
        rest = data[: self._room]
        self._room -= len(data)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self.warning = f"The log stops short: {error.strerror}."
        if self._room < 0:
            self.warning = f"The log stops at its limit of {MAX_LOG_BYTES:,} bytes."

    def close(self) -> None:
        self._file.close()


class AttemptLimits(NamedTuple):
    """In seconds: for the whole run, after a sentinel, and without a sign of life."""

    timeout: float
    grace: float
    silence: float


class Assignment(NamedTuple):
    worktree: Worktree
    prompt: str
    limits: AttemptLimits
    log: Log


@attrs.frozen(kw_only=True)
class Run:
    """What a runner did. The attributes are those of `Attempt`, and these.

    Attributes:
        message: Its words, which decide the verdict.
        end: How it was over, whatever those words claim.
        leftover: A warning, if a process or the session was not seen to stop.
        cut_off: The programs that it left running when it exited, and that had to be ended.
    """

    end: Judgement
    message: OutputTail
    stderr: OutputTail = attrs.field(factory=OutputTail)
    text: str | None = None
    resets_at: datetime | None = None
    cost: Field[float] = attrs.Factory(lambda: Field.unknown("session.stats", now(), Reason.ABSENT))
    pending: Field[tuple[Gate, ...]] = attrs.Factory(
        lambda: Field.unknown(recipe.GATES, now(), Reason.ABSENT)
    )
    exit_code: int | None = None
    session_id: str | None = None
    leftover: str | None = None
    cut_off: tuple[str, ...] = ()


class Watchdog:
    """Decides when a run has had its time. Ending it is the business of whoever started it."""

    def __init__(
        self, limits: AttemptLimits, message: OutputTail, *, minds_silence: bool = True
    ) -> None:
        self._limits = limits
        self._message = message
        self._minds_silence = minds_silence
        self._late = _ended("timeout", f"passed its deadline of {limits.timeout:g} s")
        self._lingered = _ended("lingered", f"lingered for {limits.grace:g} s after its sentinel")
        self._silent = _ended("silent", f"was silent for {limits.silence:g} s")
        self._clocks = {self._late: Deadline(limits.timeout)}
        self.notice()

    def notice(self) -> None:
        """Take a sign of life, after adding any words that came with it to the message."""
        if self._message.claim:
            self._clocks.pop(self._silent, None)
            self._clocks.setdefault(self._lingered, Deadline(self._limits.grace))
            return
        # A sentinel that more words follow was a quotation, and the work goes on.
        self._clocks.pop(self._lingered, None)
        if self._minds_silence:
            self._clocks[self._silent] = Deadline(self._limits.silence)

    def extend(self, limit: Judgement) -> bool:
        """Start the time for silence or for lingering again, and say whether it was one of them."""
        seconds = {self._silent: self._limits.silence, self._lingered: self._limits.grace}
        if limit in seconds:
            self._clocks[limit] = Deadline(seconds[limit])
        return limit in seconds

    async def watch(
        self, work: asyncio.Future[Any], each_tick: Callable[[], None] = lambda: None
    ) -> Judgement | None:
        """Wait for the work to be done, or return the limit that it met first."""
        while not work.done():
            limit, clock = min(self._clocks.items(), key=lambda item: item[1].remaining)
            if clock.expired:
                return limit
            # A sentinel can come at any moment, so no wait is longer than the grace.
            await asyncio.wait([work], timeout=min(clock.remaining, self._limits.grace, _TICK))
            each_tick()
        return None


def _ended(reason: str, cause: str) -> Judgement:
    return Judgement(Status.TIMED_OUT, reason, f"The runner {cause}, so the watchdog ended it.")
