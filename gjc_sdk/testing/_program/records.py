"""The record that a host keeps of each prompt. A key with `_` is private."""

from __future__ import annotations

from .codec import cut, utf8, uuid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import Session

_CONTENT_BYTES = 16 * 1024
_KEPT = 256
_FAILED = "Prompt submission failed."
_INTERRUPTED = "Prompt did not complete before process restart."


def admit(
    session: Session, client_ref: str | None = None, sender: str | None = None
) -> dict[str, Any]:
    """Make the record of a prompt that has not started. `sender` is a connection's id."""
    record: dict[str, Any] = {"status": "accepted", "kind": "prompt", "receiptState": "absent"}
    record |= {"commandId": uuid(), "turnId": uuid(), "acceptedAt": session.tick()}
    record["_sender"] = sender
    if client_ref is not None:
        record["clientRef"] = client_ref
    session.note(prompts=[*session.data["prompts"][-_KEPT:], record])
    return record


def of_turn(session: Session, turn_id: str | None) -> dict[str, Any]:
    # A turn that no client started has no record.
    return next((record for record in session.data["prompts"] if record["turnId"] == turn_id), {})


def shown(session: Session, record: dict[str, Any]) -> dict[str, Any]:
    """A record without what this version or kind of host leaves out."""
    hidden = ["_sender", "_unlisted"]
    hidden += ["kind", "receiptState", "content"] if session.store.legacy else []
    hidden += ["outcome"] if session.bare else []
    public = {key: record[key] for key in record if key not in hidden}
    if outcome := public.get("outcome"):
        later = [] if session.store.since(0, 18) else ["providerDiagnostic"]
        later += [] if session.store.current else ["phase", "category"]
        public["outcome"] = {key: outcome[key] for key in outcome if key not in later}
    return public


def recover(session: Session) -> None:
    """A new host finds the saved records, and fails those whose turns had not ended."""
    error = {"code": "prompt_failed", "message": _INTERRUPTED}
    outcome = {"kind": "failed", **error, "provenance": "agent_failed"}
    for record in session.data["prompts"]:
        if "terminalAt" not in record:
            record.update(status="failed", terminalAt=session.tick(), outcome=outcome, error=error)


def ending(play: dict[str, Any], reply: str) -> dict[str, Any]:
    if play.get("error") is not None:
        outcome: dict[str, Any] = {"kind": "failed", "code": "prompt_failed", "message": _FAILED}
        outcome |= {"provenance": "agent_failed", "phase": "post_start"}
        outcome["category"] = "provider_rejected"
        if status := play.get("http_status"):
            outcome["providerDiagnostic"] = _diagnostic(status)
        error = {"code": play.get("code", "agent_error"), "message": _FAILED}
        return {"status": "failed", "receiptState": "missing", "outcome": outcome, "error": error}
    provenance = "client_cancel" if play["reason"] == "cancelled" else "agent"
    outcome = {"kind": "stopped", "reason": play["reason"], "provenance": provenance}
    end: dict[str, Any] = {
        "status": "terminal_ok",
        "receiptState": "missing",
        "outcome": outcome,
    }
    if reply:
        data = utf8(reply)
        text, size = cut(data, 0, _CONTENT_BYTES)
        content = {"version": 1, "type": "text", "text": text, "byteLength": size}
        end |= {"receiptState": "present", "content": content | {"truncated": size < len(data)}}
    return end


def _diagnostic(status: int) -> dict[str, Any]:
    """GJC never reads the provider's words, so a status alone seldom names a category."""
    category = "auth" if status == 401 else "provider_unavailable" if status >= 500 else "unknown"
    return {"category": category, "httpStatus": status, "evidence": "structured_status"}
