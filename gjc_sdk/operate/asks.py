"""Answering the question on a terminal's screen, which GJC takes one key press at a time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gjc_sdk._base.json import JsonObject, object_at, text_at
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, pauses
from gjc_sdk.classify.field import items_of
from gjc_sdk.discover.rows import Session
from gjc_sdk.errors import CommandError, GjcError
from gjc_sdk.inspect.asks import AskRequest, read_requests
from gjc_sdk.inspect.paging import Pager
from gjc_sdk.transport.router import Router

ASK = "ask.answer"

_LEAVES_OPEN = ("toggle", "other_transition", "clarification_transition")
_TAKEN = (*_LEAVES_OPEN, "clarification_submitted", "empty_navigation", "back_navigation")
_REDRAW_SECONDS = 5.0


def refusal_in(settlement: JsonObject) -> str | None:
    """Say why a key press was not taken, although GJC answered `ok`."""
    kind, cause = text_at(settlement, "kind"), text_at(settlement, "reason")
    is_taken = kind == "commit" or (kind == "resolve_without_commit" and cause in _TAKEN)
    return None if is_taken else cause or kind or "no cause given"


async def submit(
    router: Router, row: Session, request_id: str, response: Mapping[str, Any], deadline: Deadline
) -> Any:
    """Work the dialog until it has this answer, and return GJC's reply to the last key press."""
    async with Pager(router, row, deadline) as pager:
        request = next((r for r in await _listed(pager) if r.id == request_id), None)
        if request is None:
            raise CommandError("stale_request", "It is over.", certainty="not-applied")
        presses = _presses(request, response)
        while True:
            input = {"id": request.id, "answer": presses.pop(0)}
            result = await router.way.control(row, ASK, input, deadline)
            if object_at(result, "settlement").get("reason") not in _LEAVES_OPEN:
                return result
            if not presses:
                raise _left_open("it asked for more")
            request = await _redrawn(pager, request)


def _presses(request: AskRequest, response: Mapping[str, Any]) -> list[JsonObject]:
    if (words := response.get("custom") or response.get("question")) is not None:
        editors = request.options[len(request.choices) :]
        values = [editors["custom" not in response], words] if editors else [words]
    elif request.multi:
        wanted = response["selected"]
        values = [c for c in request.choices if (c in wanted) is not (c in request.selected)]
    else:
        values = response["selected"]
    presses: list[JsonObject] = [{"kind": "value", "value": value} for value in values]
    if request.multi and words is None:
        presses.append({"kind": "control", "controlId": "navigation_forward"})
    return presses


async def _redrawn(pager: Pager, before: AskRequest) -> AskRequest:
    waiting, waits = pager.deadline.within(_REDRAW_SECONDS), pauses()
    while not waiting.expired:
        for request in await _listed(pager):
            if request.question_id == before.question_id and request.id != before.id:
                return request
        await waiting.pause(next(waits))
    raise _left_open("its next step did not appear")


async def _listed(pager: Pager) -> tuple[AskRequest, ...]:
    try:
        return items_of(await read_requests(pager))
    except GjcError as error:
        raise _left_open(f"it could not be read ({excerpt(error.code)})") from error


def _left_open(why: str) -> GjcError:
    return CommandError(
        "rejected",
        f"The question's dialog did not take the answer: {why}. Look at the session again.",
        certainty="not-applied",
        retryability="no",
    )
