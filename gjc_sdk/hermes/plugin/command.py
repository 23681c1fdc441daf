"""`/gjc`. Hermes gives a command only its arguments, so a hook notes who sent the message."""

from __future__ import annotations

import asyncio
import time
from contextvars import ContextVar
from typing import Any, NamedTuple

from . import link
from .runs import Run, origin_of

_CONFIRM_SECONDS = 300
_FAILED = (
    "gjc-sdk gave no result. If this was an answer, it may have been sent: the same command again "
    "tells, and sends nothing twice. Run `gjc-sdk hermes check`."
)


class _Proposal(NamedTuple):
    """A write that was shown under `--ask`. No run is going on, so Hermes has no prompt for it."""

    arguments: str
    shown: str
    at: float


_event: ContextVar[Any] = ContextVar("event", default=None)
_proposals: dict[tuple[str | None, ...], _Proposal] = {}


def note_message(event: Any = None, **_: Any) -> None:
    _event.set(event)


def _sender(ctx: Any, arguments: str) -> tuple[str | None, ...]:
    """Return the origin, and what tells one person in one place from all others."""
    event = _event.get()
    # A message that Hermes makes up passes no hook, and may inherit the note of another.
    _event.set(None)
    try:
        if event is None:
            return (origin_of("cli", "") if ctx._manager._cli_ref else None,)
        if (event.get_command(), event.get_command_args().strip()) != ("gjc", arguments):
            return (None,)
        source = event.source
        origin = origin_of(source.platform.value, str(source.user_id))
        return origin, source.chat_id, source.thread_id, source.user_id
    except AttributeError:  # Another Hermes.
        return (None,)


async def handle(ctx: Any, arguments: str) -> str:
    # The gateway calls this on the loop that serves every chat.
    return await asyncio.to_thread(_reply, _sender(ctx, arguments), arguments)


def _reply(sender: tuple[str | None, ...], arguments: str) -> str:
    proposal, confirmed, shown = _proposals.pop(sender, None), None, []
    if proposal and arguments.casefold() == "no":
        return "That answer is cancelled, and was not sent."
    if arguments.casefold() == "yes":
        if proposal is None or time.time() - proposal.at > _CONFIRM_SECONDS:
            return "Nothing awaits your yes, so nothing was sent."
        arguments, confirmed = proposal.arguments, proposal.shown

    def ask(message: str) -> str:
        if message == confirmed:
            return "accept"
        shown.append(message)
        return "cancel"

    reply = link.request("command", Run(sender[0]), ask, arguments=arguments)
    if not shown:
        return _FAILED if reply == link.FAILED else reply
    _proposals[sender] = _Proposal(arguments, shown[0], time.time())
    return f"{shown[0]}\nNothing is sent until you reply: /gjc yes"
