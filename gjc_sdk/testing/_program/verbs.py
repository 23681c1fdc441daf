"""What each `gjc sdk session` verb does."""

from __future__ import annotations

import time

from . import broker, host
from .errors import GjcError
from .paging import Connection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .calls import Call
    from .store import Store

_TERMINAL = ("terminal_ok", "failed")
_POLL_SECONDS = 0.01


def run(store: Store, verb: str, call: Call, flags: dict[str, Any]) -> dict[str, Any]:
    broker.connect(store, attach_only="attach-only" in flags)
    session_id = call.session_id or ""
    match verb:
        case "list":
            listing = broker.scoped(store, flags.get("scope", "repo"), flags.get("repo", "."))
            return _wrapped(store, {"source": "broker", **listing})
        case "inspect":
            return _wrapped(store, {"source": "broker", "session": broker.row(store, session_id)})
        case "send":
            return _wrapped(store, _send(store, session_id, call.input, flags))
        case "status":
            ref = call.input["clientRef"]
            record = _record(store, session_id, ref)
            summary = {"completed": record["status"] in _TERMINAL}
            return _wrapped(store, {"operationRef": ref, "status": record, "summary": summary})
        case "tail":
            from .tail import tail

            return _wrapped(store, tail(store, session_id, flags))
        case "query":
            from .queries import query

            return query(
                store, Connection("cli"), session_id, call.name, call.input, flags.get("cursor")
            )
        case "control":
            from .controls import control

            confirm, key = "confirm" in flags, flags.get("idempotency-key")
            return control(
                store,
                Connection("cli"),
                session_id,
                call.name,
                call.input,
                confirm=confirm,
                key=key,
            )
    return _global(store, verb, call, flags)


def _wrapped(store: Store, result: dict[str, Any]) -> dict[str, Any]:
    return {"ok": True, "result": {"version": 2 if store.since(0, 16) else 1, **result}}


def _record(store: Store, session_id: str, ref: str) -> dict[str, Any]:
    from .queries import prompt_status

    with host.attached(store, session_id) as session:
        return prompt_status(session, {"clientRef": ref})


def _send(
    store: Store, session_id: str, given: dict[str, Any], flags: dict[str, Any]
) -> dict[str, Any]:
    from .controls import control

    receipt = control(store, Connection("cli"), session_id, "turn.prompt", given)["result"]
    result = {"operationRef": receipt["clientRef"], "status": "accepted", "receipt": receipt}
    if "wait" not in flags:
        return result
    deadline = time.monotonic() + flags.get("timeout-ms", 30_000) / 1000
    while True:
        try:
            record = _record(store, session_id, receipt["clientRef"])
        except GjcError as error:
            raise GjcError(error.code, certainty="applied") from None
        if record["status"] in _TERMINAL:
            return result | {"status": record["status"], "statusDetail": record}
        if time.monotonic() >= deadline:
            raise GjcError("wait_timeout")
        time.sleep(_POLL_SECONDS)


def _global(store: Store, verb: str, call: Call, flags: dict[str, Any]) -> dict[str, Any]:
    if call.name == "session.list":
        if flags.get("limit", 100) > 100:
            raise GjcError("usage")
        if "page" in flags:
            return broker.page(store, flags.get("limit", 100), flags.get("cursor"))
        return broker.listing(store, call.input)

    from .lifecycle import KEYED, perform

    key = flags.get("idempotency-key")
    if verb == "close" and key is None:
        row = broker.row(store, call.session_id or "")
        key = f"{row['sessionId']}:{row.get('hostIncarnation')}"
    if not key and call.name in KEYED:
        raise GjcError("usage", "--idempotency-key is required for lifecycle operations.")
    return perform(store, "cli", call.name, call.input, key)
