"""The one loop that follows a turn, a session or a journal until there is something to say.

Theory of operation
-------------------

A follower takes *looks*. Whoever uses the loop supplies the look, which reads what it cares about
and names what it saw as one `Sight`. A look that raises gets its sight from the error. `RULES`
then says whether that sight ends the wait, and after how long. Nothing else decides.

*Passing or final.* A failure is final if asking again cannot help: a refusal, a mistake of the
caller's, a session that is not ours. Every other failure is passing, as a timeout or a restarting
broker is, and ends the wait only once nothing else has been seen for `Limits.failing`.

*Not live.* The broker calls a session not live when it has ended, and also when it has missed a
heartbeat. So a session that we have seen at work gets `Limits.lapse` to come back. One that was
never seen live is lost at once.

*Ended is not at rest.* A turn has ended when GJC's record of it says so. The agent may run on all
the same, for a goal, a queued message or a job's result. It is at rest when its turn has ended, it
is not streaming, nothing is queued, no goal is active, no job is awaited and no question waits.

*Quiet.* A turn can stay open, or a goal active, while nothing is at work. That may be the moment
between two runs, so it counts as stalled only after `Limits.stall`.

*Unchanged since.* Each look names its signs of change, such as the tokens used. A sign that could
not be read does not count as a change. The time is that of the first look that saw the signs as
they are now.

*The deadline.* Our own deadline can spoil the last look. The look before it is then the result.

Spans are measured on the monotonic clock. `advance` is pure; `follow` adds only the pauses.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from datetime import datetime
from enum import Enum, auto
from typing import Any, Generic, NamedTuple, TypeVar

import attrs

from gjc_sdk._base.time import Deadline, now, pauses
from gjc_sdk.discover.presence import NOT_LIVE
from gjc_sdk.errors import CommandError, DeadlineError, GjcError, ProtocolError, SelectionError

T = TypeVar("T")


class Sight(Enum):
    """What one look showed."""

    WORKING = auto()
    ASKING = auto()
    QUIET = auto()
    RUNNING_ON = auto()
    """The turn has ended, and the agent is not at rest, or is not known to be."""
    DONE = auto()
    """The agent is at rest, or whatever else was waited for is there."""
    FAILING = auto()
    NOT_LIVE = auto()
    REFUSED = auto()


class Verdict(Enum):
    """Why a wait is over."""

    DONE = auto()
    ASKED = auto()
    STALLED = auto()
    LOST = auto()
    REFUSED = auto()
    TIMED_OUT = auto()


@attrs.frozen(kw_only=True)
class Limits:
    """For how many seconds on end a follower puts up with a sight. Infinity means for ever.

    Attributes:
        look: The time for one look.
        question: With 0 a question ends the wait.
        seen_live: Whether the session was seen live just before the first look.
    """

    look: float
    question: float = 0.0
    stall: float = math.inf
    failing: float = 300.0
    lapse: float = attrs.field(factory=lambda: LAPSE_SECONDS)
    seen_live: bool = False


LAPSE_SECONDS = 10.0

HEARTBEAT_LAPSE_SECONDS = 90.0
"""The lapse for a host whose process is still there. GJC records a heartbeat once a minute."""


class Rule(NamedTuple):
    verdict: Verdict | None
    after: Callable[[Limits], float] = lambda _: 0.0


RULES: Mapping[Sight, Rule] = {
    Sight.WORKING: Rule(None),
    Sight.ASKING: Rule(Verdict.ASKED, lambda limits: limits.question),
    Sight.QUIET: Rule(Verdict.STALLED, lambda limits: limits.stall),
    Sight.RUNNING_ON: Rule(None),
    Sight.DONE: Rule(Verdict.DONE),
    Sight.FAILING: Rule(Verdict.LOST, lambda limits: limits.failing),
    Sight.NOT_LIVE: Rule(Verdict.LOST, lambda limits: limits.lapse),
    Sight.REFUSED: Rule(Verdict.REFUSED),
}

_PASSING_SELECTIONS = frozenset({"listing_incomplete", "no_endpoint", "not_answering"})
_FINAL_FAILURES = frozenset(
    {
        "adapter_operation_prohibited",
        "authorization_denied",
        "forbidden",
        "invalid_input",
        "invalid_request",
        "operation_prohibited",
        "reply_too_large",
        "unauthorized",
        "unknown_operation",
        "unknown_tool",
        "usage",
    }
)


def sight_of(error: GjcError) -> Sight:
    """Say whether a failed read is passing, final, or of a session that is not live."""
    # A session that is not listed at all will not come back.
    if error.code in NOT_LIVE and error.code != "no_such_session":
        return Sight.NOT_LIVE
    if isinstance(error, SelectionError):
        is_passing = error.code in _PASSING_SELECTIONS
    elif isinstance(error, CommandError):
        is_passing = error.retryability != "no"
    else:
        is_passing = isinstance(error, ProtocolError | DeadlineError)
    return Sight.FAILING if is_passing and error.code not in _FINAL_FAILURES else Sight.REFUSED


@attrs.frozen
class Look(Generic[T]):
    """What one look found.

    Attributes:
        signs: The signs of change that could be read, by name.
        whole: False if a part could not be read.
        pause: The seconds until the next look, for one that knows better than a growing pause.
    """

    value: T
    sight: Sight
    signs: Mapping[str, object] = attrs.field(factory=dict)
    whole: bool = True
    pause: float | None = None


@attrs.frozen(kw_only=True)
class Progress(Generic[T]):
    """How a wait stands.

    Attributes:
        value: What the last look that worked found.
        error: Why the newest look failed, or `None` if it worked.
        sight_since: Since when every look has shown this `sight`.
        verdict: Why the wait is over, or `None` while it goes on.
    """

    value: T | None = None
    error: GjcError | None = None
    sight: Sight | None = None
    sight_since: datetime | None = None
    signs: Mapping[str, object] = attrs.field(factory=dict)
    unchanged_since: datetime | None = None
    verdict: Verdict | None = None
    _sight_began: float = 0.0


def advance(
    before: Progress[T], seen: Look[T] | GjcError, limits: Limits, clock: float, at: datetime
) -> Progress[T]:
    """Apply the rules to one more look, made at `clock` on the monotonic clock."""
    changes: dict[str, Any]
    if isinstance(seen, GjcError):
        sight, changes = sight_of(seen), {"error": seen}
    else:
        sight, changes = seen.sight, {"error": None, "value": seen.value}
        changes["signs"] = {**before.signs, **seen.signs}
        moved = any(before.signs.get(name, sign) != sign for name, sign in seen.signs.items())
        if moved or (seen.signs and before.unchanged_since is None):
            changes["unchanged_since"] = at
    if sight is not before.sight:
        changes |= {"sight_since": at, "sight_began": clock}
    after = attrs.evolve(before, sight=sight, **changes)
    rule = RULES[sight]
    was_never_live = sight is Sight.NOT_LIVE and after.value is None and not limits.seen_live
    is_over = was_never_live or clock - after._sight_began >= rule.after(limits)
    return attrs.evolve(after, verdict=rule.verdict if is_over else None)


async def follow(
    look: Callable[[Deadline], Awaitable[Look[T]]],
    deadline: Deadline,
    limits: Limits | Callable[[], Limits],
    rest: Callable[[float], Awaitable[object]] = asyncio.sleep,
) -> AsyncGenerator[Progress[T], None]:
    """Yield how the wait stands after each look. The last one has a verdict.

    Args:
        limits: The limits, or a function that gives them as they are now.
        rest: Waits for at most these seconds between looks. It may return early, on news.
    """
    progress: Progress[T] = Progress()
    waits = pauses()
    while True:
        current = limits() if callable(limits) else limits
        seen: Look[T] | GjcError
        try:
            seen = await look(deadline.within(current.look))
        except GjcError as error:
            seen = error
        is_cut = seen.code == "timeout" if isinstance(seen, GjcError) else not seen.whole
        advanced = advance(progress, seen, current, time.monotonic(), now())
        if advanced.verdict or not (is_cut and progress.sight and deadline.nearly_expired):
            progress = advanced
        if not progress.verdict and deadline.expired:
            break
        yield progress
        if progress.verdict:
            return
        pause = None if isinstance(seen, GjcError) else seen.pause
        await rest(min(next(waits) if pause is None else pause, deadline.remaining))
        if deadline.expired:
            break
    yield attrs.evolve(progress, verdict=Verdict.TIMED_OUT)


class Alarm:
    """A `rest` for `follow` that news can cut short."""

    # What is announced, such as a question, can take a moment to show in a query.
    _QUICK_PAUSES = (0.003, 0.01, 0.03, 0.1, 0.1)

    def __init__(self) -> None:
        self._news = asyncio.Event()
        self._quick: list[float] = []

    @property
    def has_just_rung(self) -> bool:
        return len(self._quick) >= len(self._QUICK_PAUSES) - 1

    def ring(self) -> None:
        """Take the next look now."""
        self._quick = list(self._QUICK_PAUSES)
        self._news.set()

    async def rest(self, seconds: float) -> None:
        seconds = min(seconds, self._quick.pop(0)) if self._quick else seconds
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()
        self._news.clear()


async def to_the_end(steps: AsyncGenerator[Progress[T], None]) -> Progress[T]:
    """Follow without looking at the steps, and return the last."""
    async with aclosing(steps):
        async for progress in steps:
            if progress.verdict:
                break
    return progress
