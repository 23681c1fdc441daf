"""Putting a write to the person behind an MCP client, which the protocol calls elicitation."""

from __future__ import annotations

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.text import excerpt, printable, quoted
from gjc_sdk._base.time import Deadline
from gjc_sdk.errors import ConsentError

Ask = Callable[[str, float], Awaitable[None]]
"""Shows a message, waits up to these seconds, and raises a `ConsentError` unless it is accepted."""

ASK_SECONDS = 300.0

# With no fields the client asks only yes or no, which is all that Hermes can.
_FORM: JsonObject = {"type": "object", "properties": {}}
_KEY = "approval"
_TITLE_CHARS = 40


def message_for(
    tool: str, target: str, title: str | None, question: str | None, arguments: JsonObject
) -> str:
    """Word a write for a person. Some chats show only the start, so each text has its length."""
    lines = [f"Allow {tool} on {printable(target)}?"]
    lines += [f"Session title: {excerpt(title, _TITLE_CHARS)}"] if title else []
    lines += shown(arguments)
    lines += ["The session asked:", quoted(question)] if question else []
    return "\n".join(lines)


def shown(arguments: JsonObject) -> list[str]:
    lines = []
    for name, value in arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines += [f"{name} ({len(text):,} characters):", quoted(text)]
    return lines


def cannot_ask(cause: str = "it does not offer elicitation") -> ConsentError:
    return ConsentError(
        "cannot_ask",
        f"This server asks the user before each write, and this MCP client cannot ask: {cause}. "
        "Nothing was sent. Tell the user to use another client, or to start the server without "
        "--ask.",
        certainty="not-applied",
    )


def can_ask(capabilities: Any) -> bool:
    """A client that names no mode of elicitation has the form mode."""
    offer = capabilities and capabilities.elicitation
    return offer is not None and (offer.form is not None or offer.url is None)


def by_request(session: Any, request_id: object) -> Ask:
    """Ask with a request to the client, as the protocol does up to 2025-11-25."""

    async def ask(message: str, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                reply = await session.elicit_form(message, _FORM, request_id)
        except TimeoutError:
            raise _unanswered() from None
        except Exception as error:  # Each version of the package has its own classes.
            raise cannot_ask(f"it failed with '{excerpt(str(error))}'") from error
        need_acceptance(getattr(reply, "action", None))

    return ask


class InputNeededError(Exception):
    """Ends a call before its write, with a result that has the client ask and call again."""

    def __init__(self, message: str, state: str) -> None:
        super().__init__()
        form = {"mode": "form", "message": message, "requestedSchema": _FORM}
        requests = {_KEY: {"method": "elicitation/create", "params": form}}
        self.result = {"inputRequests": requests, "requestState": state}


class OpenQuestions:
    """Asks as the protocol does from 2026-07-28, in which a server makes no requests."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[str, Deadline]] = {}

    def by_result(self, call: Any) -> Ask:
        """A reply counts once, and only for the very message that was shown."""

        async def ask(message: str, seconds: float) -> None:
            asked, deadline = self._open.pop(call.request_state, (None, Deadline(0)))
            reply = (call.input_responses or {}).get(_KEY)
            if asked == message and reply is not None:
                if deadline.expired:
                    raise _unanswered()
                return need_acceptance(getattr(reply, "action", None))
            self._open = {key: held for key, held in self._open.items() if not held[1].expired}
            self._open[state := secrets.token_hex(16)] = (message, Deadline(seconds))
            raise InputNeededError(message, state)

        return ask


def need_acceptance(action: object) -> None:
    if action == "decline":
        raise ConsentError(
            "not_approved",
            "The write was declined, and nothing was sent. Do not try it in another way.",
            certainty="not-applied",
        )
    if action != "accept":
        raise _unanswered()


def _unanswered() -> ConsentError:
    return ConsentError(
        "not_approved",
        "The user gave no answer in time, so nothing was sent. Ask them before you try again.",
        certainty="not-applied",
    )
